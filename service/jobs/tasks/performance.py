"""Scoring new rows, as it runs in a work process."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from service.errors import FitlineError
from service.jobs.context import TaskContext
from service.jobs.tasks.training import read_upload
from service.monitoring.monitor import DriftMonitor
from service.monitoring.verdict import verdict
from service.plots.catalog import ImageFormat
from service.store.performance import NewRecord
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo

if TYPE_CHECKING:
    from service.model.fitted import FittedModel

_MOST_DRAWN_RECORDS = 10_000


def blank_monitor(context: TaskContext, name: str, version: int) -> DriftMonitor:
    from service.monitoring.expectation import start_monitor

    return start_monitor(context.model(name, version))


def monitor_for(context: TaskContext, name: str, version: int, model: "FittedModel", rows: TableInfo) -> DriftMonitor:
    """The monitor that is to take these rows: the stored one, or else the version's first."""
    from service.monitoring.training_rows import first_monitor

    if stored := context.store.performance.monitor(name, version):
        return stored
    passes, limits = context.passes(), context.settings
    # New rows must be scored though the training table is gone, damaged, or no longer to be read.
    with suppress(FitlineError), context.rows(model, context.training_table(name, version), own=True) as training:
        return first_monitor(model, rows, training, passes, limits)
    return first_monitor(model, rows, None, passes, limits)


def score_actuals(context: TaskContext, name: str, version: int, source: Path, options: ReadOptions) -> NewRecord:
    from service.evaluation.evaluate import nothing_to_score
    from service.monitoring.scoring import score_new_rows
    from service.tabular.stored import open_table

    model, destination = context.model(name, version), source.with_name("table")
    info = read_upload(context, source, destination, options, model.expected())
    with context.rows(model, open_table(destination, info)) as table:
        monitor = monitor_for(context, name, version, model, table.info)
        scored = score_new_rows(model, monitor, table, context.passes(), context.settings)
    if scored is None:
        raise nothing_to_score()
    return NewRecord(name, version, monitor, scored)


def draw_performance(
    context: TaskContext, name: str, version: int, image_format: ImageFormat, fewest_rows: int
) -> bytes:
    from service.plots.canvas import render
    from service.plots.performance import performance

    model = context.model(name, version)
    records = context.store.performance.of_version(name, version, _MOST_DRAWN_RECORDS)
    monitor = context.store.performance.monitor_to_show(name, version) or blank_monitor(context, name, version)
    return render(partial(performance, model, records, verdict(monitor, fewest_rows), fewest_rows), image_format)
