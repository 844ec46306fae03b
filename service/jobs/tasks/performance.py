"""Scoring new rows, as it runs in a work process."""

from functools import partial
from pathlib import Path

from service.jobs.context import TaskContext
from service.monitoring.monitor import DriftMonitor
from service.plots.catalog import ImageFormat
from service.store.performance import NewRecord
from service.tabular.options import ReadOptions

_MOST_DRAWN_RECORDS = 10_000


def first_monitor(context: TaskContext, name: str, version: int) -> DriftMonitor:
    from service.monitoring.expectation import start_monitor

    return start_monitor(context.model(name, version))


def score_actuals(context: TaskContext, name: str, version: int, source: Path, options: ReadOptions) -> NewRecord:
    from service.evaluation.evaluate import nothing_to_score
    from service.monitoring.expectation import start_monitor
    from service.monitoring.scoring import score_new_rows
    from service.rows.chosen import model_rows
    from service.tabular.reading.reader import read_table
    from service.tabular.stored import open_table

    model, destination = context.model(name, version), source.with_name("table")
    info = read_table(source, destination, options, context.settings, expected=model.expected())
    with model_rows(model, open_table(destination, info), context.passes(), context.settings) as table:
        monitor = context.store.performance.monitor(name, version) or start_monitor(model, table.info)
        scored = score_new_rows(model, monitor, table, context.passes(), context.settings)
    if scored is None:
        raise nothing_to_score()
    return NewRecord(name, version, monitor, scored)


def draw_performance(
    context: TaskContext, name: str, version: int, image_format: ImageFormat, fewest_rows: int
) -> bytes:
    from service.monitoring.expectation import start_monitor
    from service.plots.canvas import render
    from service.plots.performance import performance

    model = context.model(name, version)
    records = context.store.performance.of_version(name, version, _MOST_DRAWN_RECORDS)
    monitor = context.store.performance.monitor_to_show(name, version) or start_monitor(model)
    return render(partial(performance, model, records, monitor.verdict(fewest_rows), fewest_rows), image_format)
