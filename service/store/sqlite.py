"""SQLite: one file, in write-ahead mode so that reads never wait for a write."""

import fcntl
import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, ColumnElement, Connection, Double, Table, create_engine, event, exc, literal_column

from service.store.backend import ENGINE_OPTIONS, PATIENCE_SECONDS
from service.store.signals import PipeSignals, Signals

_PAGES_AT_ONCE = 256


class Sqlite:
    """The `Backend` for a SQLite file."""

    def __init__(self, url: URL, run: Path) -> None:
        self.name = str(url.database)
        self.engine = create_engine(url, connect_args={"timeout": PATIENCE_SECONDS}, **ENGINE_OPTIONS)
        event.listen(self.engine, "connect", _configure)
        self.signals: Signals = PipeSignals(run / "signals")
        self.clock: ColumnElement[float] = literal_column("((julianday('now') - 2440587.5) * 86400)", Double)
        self._run = run

    def begin(self, connection: Connection) -> bool:
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        except exc.OperationalError as error:
            if not _error_name(error.orig).startswith("SQLITE_BUSY"):
                raise
            return False
        return True

    def waiting(self, connection: Connection, seconds: float) -> AbstractContextManager[None]:
        return nullcontext()

    def insert_columns(self, connection: Connection, table: Table, columns: dict[str, Sequence[Any]]) -> None:
        names, places = ", ".join(f'"{name}"' for name in columns), ", ".join("?" * len(columns))
        rows = list(zip(*columns.values(), strict=True))
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({places})", rows)

    def is_silence(self, error: BaseException) -> bool:
        return False

    def is_disk_full(self, error: BaseException) -> bool:
        return _error_name(error) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")

    def set_modes(self, connection: Connection) -> None:
        """The modes that are kept in the file. A copy made with VACUUM INTO has lost the write-ahead log."""
        if connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":
            # SQLite does not wait its turn to change the journal mode.
            with (self._run / "migrate.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # Only a new file takes this.
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def can_shrink(self, connection: Connection) -> bool:
        query = (
            f"SELECT auto_vacuum AND freelist_count >= {_PAGES_AT_ONCE} FROM pragma_auto_vacuum, pragma_freelist_count"
        )
        return bool(connection.exec_driver_sql(query).scalar())

    def shrink(self, connection: Connection) -> None:
        """In a transaction, cut some free pages off the file."""
        # The driver takes one step of a statement that has no columns, and a step frees one page.
        for _ in range(_PAGES_AT_ONCE):
            connection.exec_driver_sql("PRAGMA incremental_vacuum(1)")

    def empty_log(self, connection: Connection) -> None:
        """Give back the space of the write-ahead log, unless that means waiting for anyone."""
        connection.exec_driver_sql("PRAGMA busy_timeout = 0")
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {PATIENCE_SECONDS * 1000:.0f}")


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA journal_size_limit = {8 << 20}")
    # Some builds zero every freed page, so that deleting a model writes as much as storing it did.
    connection.execute("PRAGMA secure_delete = FAST")


def _error_name(error: BaseException | None) -> str:
    return getattr(error, "sqlite_errorname", "")
