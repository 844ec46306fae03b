"""Postgres, directly or behind a pooler: nothing here outlasts a transaction, except the optional LISTEN."""

import re
import select
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import ColumnElement, Connection, Double, Table, create_engine, event, exc, func, literal_column

from service.store.backend import ENGINE_OPTIONS, LOCK_SECONDS, PATIENCE_SECONDS, Backend, invalid_url
from service.store.signals import Listener

T = TypeVar("T")

_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "application_name": "fitline",
    "client_encoding": "utf8",
}
# A port, a name and a query with an `@` in it are no password.
_URL_START = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?:([^:/@]*):(?!\d+/[^@]*\?)([^@]*)@)?")
_SEARCH_PATH = re.compile(r"(?:-c\s*|--)search[_-]path=((?:\\.|\S)+)", re.IGNORECASE)
_WRITE_LOCK = int.from_bytes(b"fitline")
# The lock is asked for in short waits, which tell a busy server from a frozen one. A writer that hangs or loses its
# network must not hold it for ever.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '2s';"
    f" SELECT pg_advisory_xact_lock({_WRITE_LOCK}); SET LOCAL lock_timeout = '{LOCK_SECONDS}s';"
    f" SET LOCAL idle_in_transaction_session_timeout = '{LOCK_SECONDS // 2}s'"
)


class Postgres(Backend):
    """The `Backend` for a Postgres database."""

    def __init__(self, url: str) -> None:
        self.parameters: dict[str, Any] = {**_DEFAULTS, **_parse(url)}
        """libpq's, for a connection."""
        self._set_path = _take_search_path(self.parameters)
        self.name = self.parameters.get("dbname", "the default database")
        self.engine = create_engine("postgresql+psycopg://", **ENGINE_OPTIONS)
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "checkout", _refuse_if_closed)
        self.signals = _Notifications(self.parameters)
        self.clock = literal_column("extract(epoch from clock_timestamp())::float8", Double)

    @contextmanager
    def reading(self, connection: Connection) -> Iterator[None]:
        if self._set_path:
            connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL READ COMMITTED{self._set_path}")
        yield
        connection.commit()

    def begin(self, connection: Connection) -> bool:
        try:
            connection.exec_driver_sql(_BEGIN + self._set_path)
        except exc.OperationalError as error:
            if not isinstance(error.orig, psycopg.errors.LockNotAvailable):
                raise
            connection.rollback()
            return False
        return True

    @contextmanager
    def waiting(self, connection: Connection, seconds: float) -> Iterator[None]:
        link = cast(_WatchedConnection, connection.connection.driver_connection)
        link.patience = seconds
        try:
            yield
        finally:
            link.patience = PATIENCE_SECONDS

    def insert_columns(
        self, connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]], constants: dict[str, Any]
    ) -> None:
        names = ", ".join(f'"{name}"' for name in (*constants, *columns))
        link = cast(_WatchedConnection, connection.connection.driver_connection)
        try:
            with link.cursor().copy(f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(
                    [table.c[name].type.compile(connection.dialect).lower() for name in (*constants, *columns)]
                )
                for row in zip(*map(repeat, constants.values()), *columns.values(), strict=False):
                    copy.write_row(row)
        except psycopg.Error as error:
            raise exc.DBAPIError.instance(None, None, error, psycopg.Error) from error

    def by_code_point(self, text: ColumnElement[str]) -> ColumnElement[str]:
        return text.collate("C")

    def is_silence(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.ConnectionTimeout)

    def is_disk_full(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.DiskFull)

    def is_damage(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted)

    def cause_of(self, error: BaseException) -> str:
        # Further lines, and the first of an error in data, quote values.
        words = "" if isinstance(error, psycopg.DataError) else str(error).partition("\n")[0]
        return f"{type(error).__name__} {words}".strip()

    def _connect(self, _dialect: Any, _record: Any, _arguments: Any, options: dict[str, Any]) -> "_WatchedConnection":
        # A pooler gives each transaction another session, which would not know a prepared statement.
        return _WatchedConnection.connect(**options | self.parameters, prepare_threshold=None)


class _WatchedConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server. A frozen server's kernel still answers TCP's keepalives."""

    patience = PATIENCE_SECONDS

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() > heard + self.patience:
                    self.pgconn.finish()
                    raise psycopg.errors.ConnectionTimeout(f"no answer for {self.patience:g} seconds")
                wanted = steps.send(ready)
        except StopIteration as end:
            return cast(T, end.value)


class _Notifications:
    """`Signals` by NOTIFY and LISTEN."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters

    @contextmanager
    def sending(self, connection: Connection, messages: list[str]) -> Iterator[None]:
        if messages:
            connection.execute(func.pg_notify("fitline", " ".join(messages)).select())
        yield

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        stopped = threading.Event()

        def relay() -> None:
            while not stopped.is_set():
                with suppress(psycopg.Error), psycopg.connect(**self._parameters, autocommit=True) as link:
                    link.execute("LISTEN fitline")
                    for notice in link.notifies():
                        if stopped.is_set():
                            return
                        for message in notice.payload.split():
                            listener(message)
                time.sleep(0.5)

        threading.Thread(target=relay, name="signals", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _parse(url: str) -> dict[str, Any]:
    """libpq reads the URL, so several hosts and socket folders work. A password may also hold a bare `/` or `%`."""
    if not (start := _URL_START.match(url)):
        raise invalid_url()
    account = "" if start[1] is None else f"{start[1]}:{quote(unquote(start[2]), safe='')}@"
    try:
        return conninfo_to_dict(f"postgresql://{account}{url[start.end() :]}")
    except psycopg.Error:
        raise invalid_url() from None  # Its message would quote the password.


def _take_search_path(parameters: dict[str, Any]) -> str:
    """Moves `search_path` from the options to a statement for each transaction. A pooler refuses or drops options."""
    if not (found := _SEARCH_PATH.search(parameters.get("options", ""))):
        return ""
    if others := _SEARCH_PATH.sub("", parameters.pop("options")).strip():
        parameters["options"] = others
    names = re.findall(r'"(?:[^"]|"")+"|[^,"\s]+', re.sub(r"\\(.)", r"\1", found[1]))
    path = ", ".join(name if name[0] == '"' else f'"{name.lower()}"' for name in names)
    return f"; SET LOCAL search_path = {path}".replace("%", "%%")


def _refuse_if_closed(connection: Any, _record: Any, _proxy: Any) -> None:
    """Postgres speaks on an idle connection only to close it, so this finds a restart without a round trip."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    if poller.poll(0):
        raise exc.InvalidatePoolError
