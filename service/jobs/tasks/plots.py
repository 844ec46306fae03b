"""Drawing, as it runs in a work process. Matplotlib is imported there alone."""

from functools import partial

from service.jobs.context import TaskContext
from service.plots.catalog import ImageFormat, ModelPlot
from service.store.records import Dataset


def draw_model(
    context: TaskContext,
    name: str,
    version: int,
    plot: ModelPlot,
    dataset: Dataset | None,
    image_format: ImageFormat,
    single_rows: bool,
) -> bytes:
    """Without a `dataset`, on the rows that the version was fitted on."""
    from service.plots.canvas import render
    from service.plots.context import PlotContext
    from service.plots.drawings import DRAWINGS
    from service.plots.privacy import without_single_rows

    open_table = partial(context.table, dataset) if dataset else partial(context.training_table, name, version)
    plotted = PlotContext(context.model(name, version), open_table, dataset is None, context.passes(), context.settings)
    draw = partial(DRAWINGS[plot], plotted)
    return render(draw if single_rows else lambda: without_single_rows(draw()), image_format)


def draw_correlations(context: TaskContext, dataset: Dataset, image_format: ImageFormat) -> bytes:
    from service.plots.canvas import render
    from service.plots.grids import correlation_map
    from service.training.analysis.profile import profile

    return render(partial(correlation_map, profile(context.table(dataset), context.passes())), image_format)
