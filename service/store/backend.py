"""What differs between SQLite and Postgres, and how either one's failures are reported."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, Table

from service.errors import Conflict, Invalid, Unavailable
from service.store.signals import Signals

PATIENCE_SECONDS = 5.0
"""How long the database may leave a call without any answer."""
LOCK_SECONDS = 60
"""How long a writer waits for its turn."""

ENGINE_OPTIONS: dict[str, Any] = {
    "hide_parameters": True,
    "isolation_level": "AUTOCOMMIT",  # Only `write` begins a transaction, which saves a read two round trips.
    "pool_size": 5,
    "max_overflow": 10,
    "pool_timeout": PATIENCE_SECONDS,
    "pool_use_lifo": True,
}


class DatabaseDown(Unavailable):
    """The database did not take the call; the same call may work later."""


class DatabaseDamaged(Conflict):
    """The database has found that its own files are damaged."""


class Backend(ABC):
    """One kind of database. The defaults suit one that needs no help."""

    name: str
    """The file, or the database's name on its server."""
    engine: Engine
    signals: Signals
    clock: ColumnElement[float]
    """The database's own time, in seconds."""

    @abstractmethod
    def begin(self, connection: Connection) -> bool:
        """Begin a transaction with the write lock. False if another process has it still, after a short wait."""

    @abstractmethod
    def insert_columns(
        self, connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]], constants: dict[str, Any]
    ) -> None:
        """Insert many rows, given by column and by what all of them have. The values go to the driver as they are."""

    @abstractmethod
    def is_disk_full(self, error: BaseException) -> bool: ...

    @abstractmethod
    def is_damage(self, error: BaseException) -> bool: ...

    @abstractmethod
    def cause_of(self, error: BaseException) -> str:
        """The driver's own words, without any stored value that they quote."""

    def is_silence(self, error: BaseException) -> bool:
        """Whether the driver's error came from waiting in vain for an answer."""
        return False

    def reading(self, connection: Connection) -> AbstractContextManager[None]:
        """Readies a connection for statements that belong to no write."""
        return nullcontext()

    def waiting(self, connection: Connection, seconds: float) -> AbstractContextManager[None]:
        """Let each statement take this long."""
        return nullcontext()

    def by_code_point(self, text: ColumnElement[str]) -> ColumnElement[str]:
        """A column that sorts as Python's strings do, whatever the database's collation."""
        return text

    def has_room(self, connection: Connection, size: int) -> bool:
        """False if this many more bytes are known not to fit."""
        return True


def not_answering() -> DatabaseDown:
    return DatabaseDown("database_unavailable", "The database is not answering. Try again shortly.")


def disk_full() -> DatabaseDown:
    return DatabaseDown("disk_full", "The database's disk is full. Delete old versions or datasets, and try again.")


def damaged() -> DatabaseDamaged:
    return DatabaseDamaged("database_damaged", "The database's files are damaged. Restore a backup.")


def invalid_url() -> Invalid:
    return Invalid(
        "invalid_setting",
        "FITLINE_DATABASE_URL must be sqlite:///FILE, or a URL that libpq takes, such as"
        " postgresql://USER:PASSWORD@HOST/NAME.",
    )
