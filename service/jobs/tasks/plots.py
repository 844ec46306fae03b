"""Drawing, as it runs in a work process. Matplotlib is imported there alone."""

from functools import partial

from service.jobs.context import TaskContext
from service.plots.catalog import ImageFormat, ModelPlot
from service.store.records import Dataset


def draw_model(
    context: TaskContext, name: str, version: int, plot: ModelPlot, dataset: Dataset | None, image_format: ImageFormat
) -> bytes:
    """Without a `dataset`, on the rows that the version was fitted on."""
    from service.plots.canvas import render
    from service.plots.context import PlotContext
    from service.plots.drawings import DRAWINGS

    open_table = partial(context.table, dataset) if dataset else partial(context.training_table, name, version)
    plotted = PlotContext(context.model(name, version), open_table, dataset is None, context.passes(), context.settings)
    return render(partial(DRAWINGS[plot], plotted), image_format)


def draw_correlations(context: TaskContext, dataset: Dataset, image_format: ImageFormat) -> bytes:
    from service.plots.canvas import render
    from service.plots.grids import correlation_map
    from service.training.analysis.profile import profile

    return render(partial(correlation_map, profile(context.table(dataset), context.passes())), image_format)
