"""Reading, fitting and scoring."""

from pathlib import Path

from service.jobs.context import TaskContext
from service.model.report import Metrics
from service.store.leases import Lease
from service.store.records import Dataset
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo


def read_upload(context: TaskContext, source: Path, destination: Path, options: ReadOptions) -> TableInfo:
    from service.tabular.reader import read_table

    return read_table(source, destination, options, context.settings)


def check_updatable(context: TaskContext, name: str, version: int) -> None:
    from service.training.update import check_update

    check_update(context.model(name, version))


def score(context: TaskContext, name: str, version: int, dataset: Dataset) -> Metrics:
    from service.training.evaluate import evaluate

    return evaluate(context.model(name, version), context.table(dataset), context.passes())


def run_job(context: TaskContext, lease: Lease) -> None:
    from service.jobs.execute import execute

    execute(context, lease)
