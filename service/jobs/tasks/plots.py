"""Drawing, as it runs in a work process. Matplotlib is imported there alone."""

from functools import partial

from service.jobs.context import TaskContext
from service.model.groups.estimator import Grouped
from service.plots.catalog import ImageFormat, ModelPlot, check_plot
from service.serving.choosing import choose_groups, named_group
from service.store.records import Dataset


def draw_model(
    context: TaskContext,
    name: str,
    version: int,
    plot: ModelPlot,
    dataset: Dataset | None,
    image_format: ImageFormat,
    single_rows: bool,
    keys: dict[str, str],
    term: str | None,
) -> bytes:
    """Without a `dataset`, on the rows that the version was fitted on."""
    from service.plots.canvas import render
    from service.plots.context import PlotContext
    from service.plots.drawings import DRAWINGS
    from service.plots.forecast import forecast
    from service.plots.groups import across_groups, of_one_group
    from service.plots.privacy import without_single_rows

    open_table = partial(context.table, dataset) if dataset else partial(context.training_table, name, version)
    plotted = PlotContext(context.model(name, version), open_table, dataset is None, context.passes(), context.settings)
    if (groups := plotted.model.groups) and plot == "coefficients":
        chosen = choose_groups(groups, keys)
        if term or chosen.sum() > 1 or not isinstance(plotted.model.estimator, Grouped):
            return render(partial(across_groups, groups, chosen, term), image_format)
    draw = partial(DRAWINGS[plot], plotted)
    if plotted.model.schema.time:
        check_plot(plotted.model, plot)
        draw = partial(forecast, plotted, keys) if plot == "forecast" else draw
    elif (group := named_group(plotted.model, keys)) is not None:
        draw = partial(of_one_group, plot, plotted, group)
    return render(draw if single_rows else lambda: without_single_rows(draw()), image_format)


def draw_correlations(context: TaskContext, dataset: Dataset, image_format: ImageFormat) -> bytes:
    from service.plots.canvas import render
    from service.plots.grids import correlation_map
    from service.training.analysis.profile import profile

    return render(partial(correlation_map, profile(context.table(dataset), context.passes())), image_format)
