"""Keeps files and rows in step through crashes.

A file is noted as loose before it is stored, and again in the transaction that lets go of it. Only noted
files are ever removed, so pointing the service at the wrong database cannot cost a dataset.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Connection, exists, select

from service.errors import Unavailable
from service.store.backend import DatabaseDown
from service.store.database import Database, new_id, now
from service.store.files import TableFiles
from service.store.tables import loose_files

_HOLD = "hold-"
_holds = loose_files.alias("holds")
_REMOVABLE = select(loose_files.c.id).where(
    loose_files.c.owner.is_(None), ~exists().where(_holds.c.id.startswith(_HOLD), _holds.c.owner.is_not(None))
)


class LooseFiles:
    """The files that no row holds: those being added, and those that wait to be removed."""

    def __init__(self, database: Database, files: TableFiles) -> None:
        self._database = database
        self._files = files
        self._given_up: set[str] = set()

    @contextmanager
    def adding(self, source: Path, owner: str) -> Iterator[str]:
        """Store a file and give its id. If the block fails, having committed no `keep`, the file goes."""
        file_id = new_id()
        try:
            with self._database.write() as connection:
                connection.execute(loose_files.insert().values(id=file_id, owner=owner, created_at=now()))
            self._files.put(file_id, source)
            yield file_id
        except BaseException:
            self._given_up.add(file_id)
            with suppress(DatabaseDown):  # Only the database knows whether a cut-off commit went through.
                self.disown([])
                self.remove_released()
            raise

    @contextmanager
    def removing_none(self, owner: str) -> Iterator[None]:
        """No process removes a file meanwhile. The hold is noted as a loose file, so it ends if its owner dies."""
        hold = _HOLD + owner
        with self._database.write() as connection:
            connection.execute(loose_files.insert().values(id=hold, owner=owner, created_at=now()))
        try:
            yield
        finally:
            with suppress(DatabaseDown), self._database.write() as connection:
                connection.execute(loose_files.delete().filter_by(id=hold))

    def disown(self, dead_owners: list[str]) -> None:
        """Release what this process gave up on, and what dead ones were adding."""
        given_up = list(self._given_up)
        # A process on a lost machine is known to be dead only by its file's age.
        stale = loose_files.c.created_at < now() - timedelta(days=1)
        unwanted = loose_files.c.id.in_(given_up) | loose_files.c.owner.in_(dead_owners) | stale
        with self._database.write() as connection:
            connection.execute(loose_files.update().where(unwanted).values(owner=None))
        self._given_up.difference_update(given_up)

    def remove_released(self) -> None:
        with self._database.read() as connection:
            ids = connection.scalars(_REMOVABLE).all()
        removed = []
        with suppress(Unavailable):  # While an object store is down, they stay noted for a later call.
            for file_id in ids:
                self._files.remove(file_id)
                removed.append(file_id)
        if removed:
            with self._database.write() as connection:
                connection.execute(loose_files.delete().where(loose_files.c.id.in_(removed)))


def keep(connection: Connection, file_id: str) -> None:
    still_owned = (loose_files.c.id == file_id) & loose_files.c.owner.is_not(None)
    if not connection.execute(loose_files.delete().where(still_owned)).rowcount:
        raise Unavailable("upload_expired", "The upload took too long to store. Send it again.")


def release(connection: Connection, file_id: str) -> None:
    connection.execute(loose_files.insert().values(id=file_id, owner=None, created_at=now()))
