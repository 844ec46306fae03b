"""Everything that is kept, behind one object."""

from service.settings import Settings
from service.store import idempotency
from service.store.aliases import Aliases
from service.store.database import Database
from service.store.datasets import Datasets
from service.store.deletion import delete_old_updates, give_back_space
from service.store.files import TableFiles
from service.store.jobs import Jobs, forget_ended
from service.store.keys import Keys
from service.store.leases import Leases
from service.store.loose_files import LooseFiles
from service.store.migrate import migrate
from service.store.models import Models
from service.store.performance import Performance, forget_records
from service.store.scratch import Scratch, remove_folder


class Store:
    """Every method blocks, so call it off the event loop."""

    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (settings.data_dir / "run").mkdir(exist_ok=True)
        self._settings = settings
        self.database = Database(settings)
        self.files = TableFiles(settings)
        self.loose_files = LooseFiles(self.database, self.files)
        self.datasets = Datasets(self.database, self.loose_files)
        self.models = Models(self.database)
        self.aliases = Aliases(self.database)
        self.performance = Performance(self.database)
        self.jobs = Jobs(self.database, settings.max_queued_jobs)
        self.leases = Leases(self.database, settings)
        self.keys = Keys(self.database)

    def migrate(self) -> None:
        self.database.check_version()
        migrate(self.database)

    def tidy(self, scratch: Scratch) -> None:
        """Remove what dead processes left behind, and records past their time."""
        self.database.keep_reserve()
        abandoned = scratch.abandoned()
        self.loose_files.disown([folder.name for folder in abandoned])
        for folder in abandoned:
            remove_folder(folder)
        self.loose_files.remove_released()
        with self.database.write() as connection:
            idempotency.forget_old(connection)
            forget_ended(connection, self._settings.job_retention_days)
            forget_records(connection, self._settings.performance_retention_days)
        if self._settings.update_retention_days is not None:
            delete_old_updates(self.database, self._settings.update_retention_days)
        give_back_space(self.database)

    def close(self) -> None:
        self.database.engine.dispose()
