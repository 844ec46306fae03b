"""Keeps files and rows in step through crashes.

A file is noted as loose before it is stored, and again in the transaction that lets go of it. Only noted
files are ever removed, so pointing the service at the wrong database cannot cost a dataset.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, select

from service.errors import Unavailable
from service.store.database import Database, DatabaseDown, new_id, now
from service.store.files import TableFiles
from service.store.tables import loose_files


class LooseFiles:
    def __init__(self, database: Database, files: TableFiles) -> None:
        self._database = database
        self._files = files

    @contextmanager
    def adding(self, source: Path, owner: str) -> Iterator[str]:
        """Store a file and give its id. If the block fails, having committed no `keep`, the file goes."""
        file_id = new_id()
        with self._database.write() as connection:
            connection.execute(loose_files.insert().values(id=file_id, owner=owner, created_at=now()))
        try:
            self._files.put(file_id, source)
            yield file_id
        except BaseException:
            with suppress(DatabaseDown):
                self._disown(loose_files.c.id == file_id)
                self.remove_released()
            raise

    def disown(self, dead_owners: list[str]) -> None:
        """Release what dead processes were adding. One on a lost machine is known only by its age."""
        self._disown(loose_files.c.owner.in_(dead_owners) | (loose_files.c.created_at < now() - timedelta(days=1)))

    def remove_released(self) -> None:
        with self._database.read() as connection:
            ids = connection.scalars(select(loose_files.c.id).where(loose_files.c.owner.is_(None))).all()
        removed = []
        with suppress(Unavailable):  # While an object store is down, they stay noted for a later call.
            for file_id in ids:
                self._files.remove(file_id)
                removed.append(file_id)
        if removed:
            with self._database.write() as connection:
                connection.execute(loose_files.delete().where(loose_files.c.id.in_(removed)))

    def _disown(self, condition: ColumnElement[bool]) -> None:
        with self._database.write() as connection:
            connection.execute(loose_files.update().where(condition).values(owner=None))


def keep(connection: Connection, file_id: str) -> None:
    still_owned = (loose_files.c.id == file_id) & loose_files.c.owner.is_not(None)
    if not connection.execute(loose_files.delete().where(still_owned)).rowcount:
        raise Unavailable("upload_expired", "The upload took too long to store. Send it again.")


def release(connection: Connection, file_id: str) -> None:
    connection.execute(loose_files.insert().values(id=file_id, owner=None, created_at=now()))
