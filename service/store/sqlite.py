"""SQLite: one file, in write-ahead mode so that reads never wait for a write."""

import fcntl
import shutil
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, Connection, Double, Table, create_engine, event, exc, literal_column

from service.errors import Invalid
from service.store.backend import ENGINE_OPTIONS, PATIENCE_SECONDS, Backend
from service.store.signals import PipeSignals

_OLDEST = (3, 35)  # For RETURNING.
_PAGES_AT_ONCE = 256
_LEAST_SHRINK_BYTES = 1 << 20
# A statement for each row takes twice as long.
_ROWS_AT_ONCE = 100
_RESERVE_BYTES = 8 << 20
_LOG_BYTES = 8 << 20
# A large model is written in two thirds of the time that it takes with SQLite's own 4 KiB.
_PAGE_BYTES = 16 << 10


class Sqlite(Backend):
    """The `Backend` for a SQLite file."""

    def __init__(self, url: URL, run: Path) -> None:
        self.name = str(url.database)
        self.engine = create_engine(url, connect_args={"timeout": PATIENCE_SECONDS}, **ENGINE_OPTIONS)
        event.listen(self.engine, "connect", _configure)
        self.signals = PipeSignals(run / "signals")
        self.clock = literal_column("((julianday('now') - 2440587.5) * 86400)", Double)
        self._run = run
        self._log = Path(f"{Path(self.name).resolve()}-wal")
        self._reserve = Path(self.name).with_name("reserve.fitline")

    def check_version(self) -> None:
        """Refuses a release that is too old to serve from."""
        if sqlite3.sqlite_version_info < _OLDEST:
            raise Invalid(
                "sqlite_too_old",
                f"This Python has SQLite {sqlite3.sqlite_version}, and Fitline needs {_OLDEST[0]}.{_OLDEST[1]} or"
                " later. Use a Python that brings its own, as those of uv and conda do, or set FITLINE_DATABASE_URL"
                " to Postgres.",
            )

    def begin(self, connection: Connection) -> bool:
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        except exc.OperationalError as error:
            if not _error_name(error.orig).startswith("SQLITE_BUSY"):
                raise
            return False
        return True

    def insert_columns(
        self, connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]], constants: dict[str, Any]
    ) -> None:
        names, count = ", ".join(f'"{name}"' for name in (*constants, *columns)), max(map(len, columns.values()))
        shared, width = "".join(f"?{at + 1}, " for at in range(len(constants))), len(columns)
        row = f"({shared}{', '.join('?' * width)})"
        cells: list[Any] = [None] * (count * width)
        for at, values in enumerate(columns.values()):
            cells[at::width] = values
        whole = count - count % _ROWS_AT_ONCE
        for start, stop, size in ((0, whole, _ROWS_AT_ONCE), (whole, count, count - whole)):
            if start < stop:
                # To undo just the one statement, SQLite would have to keep a copy of each page that it changes.
                statement = f"INSERT OR ROLLBACK INTO {table.name} ({names}) VALUES {', '.join([row] * size)}"
                starts = range(start * width, stop * width, size * width)
                batches = [(*constants.values(), *cells[at : at + size * width]) for at in starts]
                connection.exec_driver_sql(statement, batches)

    def after_commit(self, connection: Connection) -> None:
        """Copies a long log into the file. SQLite would do so within the commit, before anyone could be told of it."""
        with suppress(OSError, exc.OperationalError):
            if self._log.stat().st_size > _LOG_BYTES:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def has_room(self, connection: Connection, size: int) -> bool:
        # It is written twice. A commit that fits the log but not the file would leave no way to write again.
        free = self._free_bytes()
        return free >= 2 * size or free >= 2 * size - min(size, _unused_bytes(connection))

    def is_disk_full(self, error: BaseException) -> bool:
        return _error_name(error) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")

    def is_damage(self, error: BaseException) -> bool:
        return _error_name(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or "to UTF-8" in self.cause_of(error)

    def cause_of(self, error: BaseException) -> str:
        return f"{_error_name(error)} {error}".partition(" with text ")[0].strip()

    def set_modes(self, connection: Connection) -> None:
        """The modes that are kept in the file. A copy made with VACUUM INTO has lost the write-ahead log."""
        if connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":
            # SQLite does not wait its turn to change the journal mode.
            with (self._run / "migrate.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                connection.exec_driver_sql(f"PRAGMA page_size = {_PAGE_BYTES}")  # Only a new file takes these two.
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def keep_reserve(self) -> None:
        """Set some of the disk aside, if it has plenty. SQLite must write before it can delete."""
        with suppress(OSError):
            if not self._reserve.exists() and self._free_bytes() > 4 * _RESERVE_BYTES:
                self._reserve.write_bytes(bytes(_RESERVE_BYTES))

    def use_reserve(self, connection: Connection) -> None:
        """If the disk is nearly full."""
        if self._free_bytes() < _RESERVE_BYTES:
            self._reserve.unlink(missing_ok=True)
            self.empty_log(connection)

    def can_shrink(self, connection: Connection) -> bool:
        shrinks = connection.exec_driver_sql("PRAGMA auto_vacuum").scalar()
        return bool(shrinks) and _unused_bytes(connection) >= _LEAST_SHRINK_BYTES

    def shrink(self, connection: Connection) -> None:
        """In a transaction, cut some free pages off the file."""
        driver = cast(sqlite3.Connection, connection.connection.driver_connection)
        try:
            # Python 3.11 stops this statement after one page, and SQLAlchemy would take longer than the page does.
            for _ in range(_PAGES_AT_ONCE):
                driver.execute("PRAGMA incremental_vacuum(1)").fetchall()
        except sqlite3.OperationalError as error:
            raise exc.OperationalError(None, None, error) from error

    def empty_log(self, connection: Connection) -> None:
        """Give back the space of the write-ahead log, unless that means waiting for anyone."""
        connection.exec_driver_sql("PRAGMA busy_timeout = 0")
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {PATIENCE_SECONDS * 1000:.0f}")

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._reserve.parent).free


def _unused_bytes(connection: Connection) -> int:
    query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    return int(connection.exec_driver_sql(query).scalar_one())


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync leaves the data in the drive's cache.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA wal_autocheckpoint = 0")
    # A log that starts again is cut to this size, so a larger file is a long log.
    connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
    # A page that a large write has to spill to the log early is written again at the commit. This is in KiB.
    connection.execute("PRAGMA cache_spill = -65536")
    # Some builds zero every freed page, so that deleting a model writes as much as storing it did.
    connection.execute("PRAGMA secure_delete = FAST")


def _error_name(error: BaseException | None) -> str:
    return getattr(error, "sqlite_errorname", "")
