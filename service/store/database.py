"""Connections and transactions, alike on SQLite and Postgres."""

import secrets
import select
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    create_engine,
    event,
    exc,
    literal_column,
    make_url,
)

from service.errors import Invalid, Unavailable
from service.settings import Settings
from service.store.signals import PipeSignals, PostgresSignals, Signals

_LOCK_SECONDS = 60
_WRITE_LOCK = int.from_bytes(b"fitline")
_POSTGRES_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "application_name": "fitline",
    "client_encoding": "utf8",
}
# A writer that hangs or loses its network must not hold the lock for ever.
_BEGIN_POSTGRES = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    f" SELECT set_config('lock_timeout', '{_LOCK_SECONDS}s', true),"
    f" set_config('idle_in_transaction_session_timeout', '{_LOCK_SECONDS // 2}s', true),"
    f" pg_advisory_xact_lock({_WRITE_LOCK})"
)


class DatabaseDown(Unavailable):
    """The database did not take the call; the same call may work later."""


def new_id() -> str:
    return secrets.token_hex(12)


def now() -> datetime:
    return datetime.now(UTC)


def announce(connection: Connection, message: str) -> None:
    """Tell every listening process, once the transaction has committed."""
    connection.info["messages"].append(message)


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.drivername == "sqlite"
        self.engine = create_engine(
            url,
            hide_parameters=True,
            isolation_level="AUTOCOMMIT",  # Only `write` begins a transaction, which saves a read two round trips.
            pool_size=5,
            max_overflow=10,
            pool_use_lifo=True,
            connect_args={"timeout": _LOCK_SECONDS} if self.is_sqlite else {},
        )
        self.signals: Signals
        self.clock: ColumnElement[float]
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
            self.signals = PipeSignals(settings.data_dir / "run" / "signals")
            self.clock = literal_column("((julianday('now') - 2440587.5) * 86400)", Double)
        else:
            event.listen(self.engine, "checkout", _refuse_if_closed)
            self.signals = PostgresSignals(self.engine)
            self.clock = literal_column("extract(epoch from clock_timestamp())::float8", Double)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            raise _explain(error) from error

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A durable transaction. Writers take turns, so what one has checked stays true until it commits."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _BEGIN_POSTGRES)
            messages = connection.info["messages"] = []
            yield connection
            with self.signals.sending(connection, messages):
                connection.commit()


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.absolute() / "fitline.db"))
    refusal = Invalid(
        "invalid_setting",
        "FITLINE_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.",
    )
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise refusal from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise refusal


def _configure_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")


def _refuse_if_closed(connection: Any, _record: Any, _proxy: Any) -> None:
    """Postgres speaks on an idle connection only to close it, so this finds a restart without a round trip."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    if poller.poll(0):
        raise exc.InvalidatePoolError


def _explain(error: exc.SQLAlchemyError) -> DatabaseDown:
    cause = getattr(error, "orig", error)
    if getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL" or getattr(cause, "sqlstate", "") == "53100":
        return DatabaseDown("disk_full", "The database's disk is full. Free some space and try again.")
    return DatabaseDown("database_unavailable", "The database is not answering. Try again shortly.")
