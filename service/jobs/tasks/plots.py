"""Drawing, as it runs in a work process. Matplotlib is imported there alone."""

from functools import partial

from service.jobs.context import TaskContext
from service.plots.catalog import ImageFormat, ModelPlot
from service.serving.choosing import choose_group, choose_groups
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
    from service.plots.groups import across_groups, of_one_group
    from service.plots.privacy import without_single_rows

    open_table = partial(context.table, dataset) if dataset else partial(context.training_table, name, version)
    plotted = PlotContext(context.model(name, version), open_table, dataset is None, context.passes(), context.settings)
    groups = plotted.model.groups
    if plot == "coefficients" and (chosen := choose_groups(groups, keys)).sum() > 1:
        return render(partial(across_groups, groups, plotted.model.results.coefficients, chosen, term), image_format)
    group = groups.first_fitted if plot == "forecast" and not keys else choose_group(groups, keys)
    draw = partial(of_one_group, plot, plotted, group)
    season = plotted.model.report.time.season if plotted.model.report.time else 1
    return render(draw if single_rows else lambda: without_single_rows(draw(), season), image_format)


def draw_correlations(context: TaskContext, dataset: Dataset, image_format: ImageFormat) -> bytes:
    from service.analysis.profile import profile
    from service.plots.canvas import render
    from service.plots.grids import correlation_map

    return render(partial(correlation_map, profile(context.table(dataset), context.passes())), image_format)
