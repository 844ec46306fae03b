"""Scoring new rows, as it runs in a work process."""

from functools import partial
from pathlib import Path

from service.errors import Invalid
from service.jobs.context import TaskContext
from service.model.performance.watch import Watch
from service.plots.catalog import ImageFormat
from service.store.performance import NewRecord
from service.tabular.options import ReadOptions

_MOST_DRAWN_RECORDS = 10_000


def first_watch(context: TaskContext, name: str, version: int) -> Watch:
    from service.training.performance.expectation import start_watch

    return start_watch(context.model(name, version))


def score_actuals(context: TaskContext, name: str, version: int, source: Path, options: ReadOptions) -> NewRecord:
    from service.tabular.reading.conform import conform
    from service.tabular.reading.reader import read_table
    from service.tabular.stored import open_table
    from service.training.performance.expectation import start_watch
    from service.training.performance.scoring import score_new_rows

    model, destination = context.model(name, version), source.with_name("table")
    expected = model.schema.expected()
    info = read_table(source, destination, options, context.settings, expected=expected)
    table = conform(open_table(destination, info), expected, context.settings)
    watch = context.store.performance.watch(name, version) or start_watch(model, table.info)
    scored = score_new_rows(model, watch, table, context.passes(), context.settings)
    if scored is None:
        lacks = "the steps before it" if model.schema.time else "a weight"
        detail = f"No row can be scored: each lacks a value or {lacks}, or has a level or group that the model lacks."
        raise Invalid("no_usable_rows", detail)
    return NewRecord(name, version, watch, scored)


def draw_performance(
    context: TaskContext, name: str, version: int, image_format: ImageFormat, fewest_rows: int
) -> bytes:
    from service.plots.canvas import render
    from service.plots.performance import performance
    from service.training.performance.expectation import start_watch

    model, records = context.model(name, version), context.store.performance.page(name, None, _MOST_DRAWN_RECORDS)[0]
    watch = context.store.performance.watch_to_show(name, version) or start_watch(model)
    return render(partial(performance, model, records, watch.verdict(fewest_rows), fewest_rows), image_format)
