"""Drawing, as it runs in a work process. Matplotlib is imported there alone."""

from functools import partial

from service.jobs.workbench import Workbench
from service.plots.catalog import ImageFormat, ModelPlot
from service.store.records import Dataset


def draw_model(
    bench: Workbench, name: str, version: int, plot: ModelPlot, dataset: Dataset | None, image_format: ImageFormat
) -> bytes:
    """Without a `dataset`, on the rows that the version was fitted on."""
    from service.plots.canvas import render
    from service.plots.drawings import DRAWINGS
    from service.plots.subject import Subject

    open_table = partial(bench.table, dataset) if dataset else partial(bench.training_table, name, version)
    subject = Subject(bench.model(name, version), open_table, dataset is None, bench.passes(), bench.settings)
    return render(partial(DRAWINGS[plot], subject), image_format)


def draw_correlations(bench: Workbench, dataset: Dataset, image_format: ImageFormat) -> bytes:
    from service.plots.canvas import render
    from service.plots.grids import correlation_map
    from service.training.analysis.profile import profile

    return render(partial(correlation_map, profile(bench.table(dataset), bench.passes())), image_format)
