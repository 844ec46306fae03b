"""Reading, fitting and scoring."""

from collections.abc import Sequence
from pathlib import Path

from service.jobs.context import TaskContext
from service.memory import collecting_seldom
from service.model.report import TableMetrics
from service.serving.batch.request import BatchRequest, BatchSummary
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


def expected_columns(context: TaskContext, name: str, version: int) -> list[ExpectedColumn]:
    """How a version's new rows are to be read. One that takes none is refused."""
    from service.training.update import check_updatable

    model = context.model(name, version)
    check_updatable(model)
    return model.expected()


def score(context: TaskContext, name: str, version: int, dataset: Dataset, threshold: float | None) -> TableMetrics:
    from service.evaluation.evaluate import evaluate

    model = context.model(name, version)
    with context.rows(model, context.table(dataset)) as table:
        return evaluate(model, table, context.passes(), context.settings, threshold)


def score_batch(context: TaskContext, name: str, version: int, request: BatchRequest) -> BatchSummary:
    from service.serving.batch.scoring import score_table

    return score_table(context.served.get(f"{name}@{version}").predictor, request, context.settings)


def run_job(context: TaskContext, lease: Lease) -> None:
    from service.jobs.execute import execute

    with collecting_seldom():
        execute(context, lease)
