"""Connections and transactions, alike on SQLite and Postgres."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from time import monotonic

from sqlalchemy import URL, Connection, exc, make_url

from service.logs import log_warning
from service.settings import Settings
from service.store.backend import (
    LOCK_SECONDS,
    PATIENCE_SECONDS,
    Backend,
    DatabaseDown,
    damaged,
    disk_full,
    invalid_url,
    not_answering,
)
from service.store.sqlite import Sqlite

_GLANCE_SECONDS = 0.25
_STUCK_SECONDS = 2
_MOST_STUCK_WRITERS = 16
_LOG_SECONDS = 60


def new_id() -> str:
    return secrets.token_hex(12)


def now() -> datetime:
    return datetime.now(UTC)


def announce(connection: Connection, message: str) -> None:
    """Tell every listening process, once the transaction has committed."""
    connection.info["messages"].append(message)


class Database:
    """A pool of connections. Every call ends in bounded time, with DatabaseDown if it cannot be served."""

    def __init__(self, settings: Settings) -> None:
        self.backend = _backend(settings)
        self.engine, self.signals, self.clock = self.backend.engine, self.backend.signals, self.backend.clock
        self._silent = False
        self._probe = threading.Lock()
        self._turn = threading.Lock()
        self._turn_began = monotonic()
        self._stuck_writers = threading.Semaphore(_MOST_STUCK_WRITERS)
        self._logged: set[str] = set()
        self._logged_since = monotonic()

    @contextmanager
    def read(self, patience: float = PATIENCE_SECONDS) -> Iterator[Connection]:
        """A connection, on which Postgres may take `patience` seconds to answer a statement."""
        with self._connected(patience) as connection, self.backend.reading(connection):
            yield connection

    @contextmanager
    def write(self, patience: float = PATIENCE_SECONDS) -> Iterator[Connection]:
        """A durable transaction. Writers take turns, so what one has checked stays true until it commits."""
        deadline = monotonic() + max(LOCK_SECONDS, patience)
        try:
            with self._own_turn(deadline), self._connected(PATIENCE_SECONDS) as connection:
                while not self.backend.begin(connection):
                    if monotonic() > deadline:
                        raise _locked()
                messages = connection.info["messages"] = []
                with self.backend.waiting(connection, patience):
                    yield connection
                    with self.signals.sending(connection, messages):
                        connection.commit()
                if isinstance(self.backend, Sqlite):
                    self.backend.after_commit(connection)
        except DatabaseDown as error:
            if error.code == "disk_full":  # What the failed write put in the log would keep the disk full.
                self.empty_log()
            raise

    @contextmanager
    def deleting(self) -> Iterator[Connection]:
        """A write that frees space. It may take long, and goes through on a full disk."""
        if isinstance(self.backend, Sqlite):
            with self.read() as connection:
                self.backend.use_reserve(connection)
        with self.write(patience=LOCK_SECONDS) as connection:
            yield connection

    def check_version(self) -> None:
        if isinstance(self.backend, Sqlite):
            self.backend.check_version()

    def keep_reserve(self) -> None:
        if isinstance(self.backend, Sqlite):
            self.backend.keep_reserve()

    def shrink(self) -> bool:
        """Give the disk a little of the space of deleted rows; False if there is none. Postgres needs no help."""
        if not isinstance(self.backend, Sqlite):
            return False
        with self.read() as connection:
            if not self.backend.can_shrink(connection):
                return False
        with self.deleting() as connection:
            self.backend.shrink(connection)
        self.empty_log()
        return True

    def empty_log(self) -> None:
        if isinstance(self.backend, Sqlite):
            with suppress(DatabaseDown), self.read() as connection:
                self.backend.empty_log(connection)

    @contextmanager
    def _connected(self, patience: float) -> Iterator[Connection]:
        try:
            if self._silent:
                self._probe_server()
            with self.engine.connect() as connection, self.backend.waiting(connection, patience):
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            self._log(self.backend.cause_of(cause))
            if self.backend.is_disk_full(cause):
                raise disk_full() from error
            if self.backend.is_damage(cause):
                raise damaged() from error
            if not isinstance(error, exc.OperationalError | exc.InterfaceError | exc.InternalError | exc.TimeoutError):
                raise
            self._silent |= self.backend.is_silence(cause)
            raise not_answering() from error

    def _log(self, cause: str) -> None:
        """Each cause once a minute, since every call fails alike while the database is down."""
        if monotonic() > self._logged_since + _LOG_SECONDS:
            self._logged, self._logged_since = set(), monotonic()
        if cause not in self._logged:
            self._logged.add(cause)
            log_warning("database error", cause=cause)

    def _probe_server(self) -> None:
        """After a silence, one caller at a time waits to see whether it has ended. The others fail at once."""
        if not self._probe.acquire(timeout=_GLANCE_SECONDS):
            raise not_answering()
        try:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("SELECT 1")
            self._silent = False
        finally:
            self._probe.release()

    @contextmanager
    def _own_turn(self, deadline: float) -> Iterator[None]:
        """This process's writers queue here, without a connection. Behind one that is stuck, only a few may."""
        with ExitStack() as place:
            counted = False
            while not self._turn.acquire(timeout=_GLANCE_SECONDS):
                if self._silent:
                    raise not_answering()
                if not counted and monotonic() > self._turn_began + _STUCK_SECONDS:
                    if not (counted := self._stuck_writers.acquire(blocking=False)):
                        raise _locked()
                    place.callback(self._stuck_writers.release)
                if monotonic() > deadline:
                    raise _locked()
        self._turn_began = monotonic()
        try:
            yield
        finally:
            self._turn.release()


def _locked() -> DatabaseDown:
    return DatabaseDown("database_unavailable", "Another writer is holding the database's lock. Try again shortly.")


def _backend(settings: Settings) -> Backend:
    run = settings.data_dir / "run"
    if settings.database_url is None:
        return Sqlite(URL.create("sqlite", database=str(settings.data_dir.absolute() / "fitline.db")), run)
    text = settings.database_url.get_secret_value()
    if text.startswith("postgres"):
        from service.store.postgres import Postgres  # Its driver is slow to import.

        return Postgres(text)
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(text)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return Sqlite(url.set(drivername="sqlite"), run)
    raise invalid_url()
