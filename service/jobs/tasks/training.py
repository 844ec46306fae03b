"""Reading, fitting and scoring."""

from pathlib import Path

from service.jobs.workbench import Workbench
from service.model.report import Metrics
from service.store.leases import Lease
from service.store.records import Dataset
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo


def read_upload(bench: Workbench, source: Path, destination: Path, options: ReadOptions) -> TableInfo:
    from service.tabular.reader import read_table

    return read_table(source, destination, options, bench.settings)


def check_updatable(bench: Workbench, name: str, version: int) -> None:
    from service.training.update import check_update

    check_update(bench.model(name, version))


def score(bench: Workbench, name: str, version: int, dataset: Dataset) -> Metrics:
    from service.training.evaluate import evaluate

    return evaluate(bench.model(name, version), bench.table(dataset), bench.passes())


def run_job(bench: Workbench, lease: Lease) -> None:
    from service.jobs.execute import execute

    execute(bench, lease)
