"""Drawing, as it runs in a work process. Matplotlib is imported there alone."""

from functools import partial

from service.jobs.context import TaskContext
from service.plots.catalog import ImageFormat, ModelPlot
from service.serving.choosing import GroupQuery, choose_group, choose_groups, first_shown, needs_rows_scope
from service.store.records import Dataset
from service.tabular.table import Table


def draw_model(
    context: TaskContext,
    name: str,
    version: int,
    plot: ModelPlot,
    dataset: Dataset | None,
    image_format: ImageFormat,
    keys: GroupQuery,
    term: str | None,
    feature: str | None,
) -> bytes:
    """Without a `dataset`, on the rows that the version was fitted on."""
    from service.plots.canvas import render
    from service.plots.context import PlotContext
    from service.plots.groups import across_groups, of_one_group
    from service.plots.privacy import without_single_rows

    model, passes, own = context.model(name, version), context.passes(), dataset is None

    def open_table() -> Table:
        table = context.table(dataset) if dataset else context.training_table(name, version)
        with context.rows(model, table, own) as rows:
            return rows

    plotted = PlotContext(model, open_table, own, passes, context.settings, feature)
    if (first := first_shown(model, keys)) is None:
        raise needs_rows_scope()
    if plot == "coefficients" and (chosen := choose_groups(model, keys)).sum() > 1:
        return render(partial(across_groups, model.groups, model.results.coefficients, chosen, term), image_format)
    group = first if plot in ("forecast", "coefficients") and not keys else choose_group(model, keys)
    draw = partial(of_one_group, plot, plotted, group)
    return render(draw if keys.sees_rows else lambda: without_single_rows(draw()), image_format)


def draw_correlations(context: TaskContext, dataset: Dataset, image_format: ImageFormat) -> bytes:
    from service.analysis.profile import profile
    from service.plots.canvas import render
    from service.plots.grids import correlation_map

    return render(partial(correlation_map, profile(context.table(dataset), context.passes())), image_format)
