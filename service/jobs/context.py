"""What a function has to hand in a work process. Heavy modules are imported here only on use."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING

from service.errors import NotFound, quoted
from service.jobs.served_models import Ask, ServedModels
from service.settings import Settings
from service.store.records import Dataset
from service.store.store import Store
from service.tabular.table import Table

if TYPE_CHECKING:
    from service.model.fitted import FittedModel
    from service.rows.passes import Passes


class TaskContext:
    """The first argument of every task: the settings, the store, and a way to report progress."""

    def __init__(self, settings: Settings, progress: Callable[[str, float | None], None], ask: Ask) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.served = ServedModels(ask, settings.cache_bytes // (2 * settings.pool_processes))
        """In a pool process, models as the API process has them loaded."""
        self._progress = progress

    def report(self, stage: str, share: float | None = None) -> None:
        """Says what a job is doing and, where known, the share of that stage that is done. Cheap, on any thread."""
        self._progress(stage, share)

    def passes(self) -> "Passes":
        """For the work behind a request, which never waits for a cluster."""
        from service.rows.passes import LocalPasses

        return LocalPasses(self._progress)

    @contextmanager
    def job_passes(self) -> Iterator["Passes"]:
        """The one place that chooses where a job's passes over the data run."""
        if self.settings.dask_scheduler is None:
            yield self.passes()
            return
        from service.rows.cluster import ClusterPasses

        address, patience = self.settings.dask_scheduler, self.settings.dask_wait_seconds
        with closing(ClusterPasses(address, patience, self._progress)) as passes:
            yield passes

    def model(self, name: str, version: int) -> "FittedModel":
        return self.store.models.load(name, version)

    def table(self, dataset: Dataset) -> Table:
        return self.store.files.open(dataset.id, dataset)

    def rows(self, model: "FittedModel", table: Table, own: bool = False) -> AbstractContextManager[Table]:
        """`model_rows`, for the work behind a request."""
        from service.rows.chosen import model_rows

        return model_rows(model, table, self.passes(), self.settings, own)

    def training_table(self, name: str, version: int) -> Table:
        """The table that a version was fitted on."""
        dataset_id = self.store.models.get(f"{name}@{version}").dataset
        if dataset := dataset_id and self.store.datasets.find(dataset_id):
            return self.table(dataset)
        cause = "its dataset has been deleted" if dataset_id else "it was imported or updated, not fitted"
        raise NotFound(
            "training_data_gone",
            f"The rows behind version {version} of {quoted(name)} are not kept: {cause}.",
        )
