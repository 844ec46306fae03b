"""Reading, fitting and scoring."""

from collections.abc import Sequence
from pathlib import Path

from service.jobs.context import TaskContext
from service.memory import collecting_seldom
from service.model.report import TableMetrics
from service.store.leases import Lease
from service.store.records import Dataset
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo
from service.tabular.spelling import ExpectedColumn


def read_upload(
    context: TaskContext, source: Path, destination: Path, options: ReadOptions, expected: Sequence[ExpectedColumn] = ()
) -> TableInfo:
    from service.tabular.reading.reader import read_table

    return read_table(source, destination, options, context.settings, expected=expected)


def check_updatable(context: TaskContext, name: str, version: int) -> list[ExpectedColumn]:
    """With how its new rows are to be read."""
    from service.training.update import check_update

    model = context.model(name, version)
    if not (model.schema.time and model.request):
        check_update(model)
    return model.schema.expected()


def score(context: TaskContext, name: str, version: int, dataset: Dataset) -> TableMetrics:
    from service.tabular.reading.conform import conform
    from service.training.evaluate import evaluate
    from service.training.series.scoring import evaluate_series

    model = context.model(name, version)
    table = conform(context.table(dataset), model.schema.expected(), context.settings)
    if model.schema.time:
        return evaluate_series(model, table, context.settings)
    return evaluate(model, table, context.passes())


def run_job(context: TaskContext, lease: Lease) -> None:
    from service.jobs.execute import execute

    with collecting_seldom():
        execute(context, lease)
