"""Wake-up calls between the processes that share a database.

A signal only saves waiting: one may be lost, so whoever listens also looks for itself now and then.
"""

import errno
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, Engine, func, select

from service.logs import log_warning

QUEUED = "queued"
MODELS = "models"
KEYS = "keys"
ENDED = "ended:"
"""Followed by the job's id."""

Listener = Callable[[str], None]


class Signals(Protocol):
    def sending(self, connection: Connection, messages: list[str]) -> AbstractContextManager[None]:
        """Wraps a commit; the messages arrive after it."""

    def listening(self, listener: Listener) -> AbstractContextManager[None]:
        """Calls the listener, on a thread of its own, with each message."""


class PipeSignals:
    """For SQLite, whose processes share a machine: each listener has a named pipe in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def sending(self, connection: Connection, messages: list[str]) -> Iterator[None]:
        yield
        if messages:
            self._send("".join(f"{message}\n" for message in messages).encode())

    def _send(self, lines: bytes) -> None:
        for path in self._folder.glob("*.pipe"):
            with suppress(OSError):
                try:
                    pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
                except OSError as error:
                    if error.errno == errno.ENXIO:  # Its listener has died.
                        path.unlink()
                    continue
                with os.fdopen(pipe, "wb", buffering=0) as writer:
                    writer.write(lines)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / secrets.token_hex(8)
        try:
            os.mkfifo(path)
        except OSError:
            log_warning("the data folder cannot hold named pipes, so jobs start and report more slowly")
            yield
            return
        pipe = os.open(path, os.O_RDWR)
        # Only now that it has a reader may senders see it, or they would take it for a dead one.
        path = path.rename(path.with_suffix(".pipe"))

        def relay() -> None:
            with os.fdopen(pipe) as lines:
                while message := lines.readline().strip():
                    listener(message)

        thread = threading.Thread(target=relay, name="signals", daemon=True)
        thread.start()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            os.write(pipe, b"\n")
            thread.join()


class PostgresSignals:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @contextmanager
    def sending(self, connection: Connection, messages: list[str]) -> Iterator[None]:
        if messages:
            connection.execute(select(func.pg_notify("fitline", " ".join(messages))))
        yield

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        import psycopg

        stopped = threading.Event()
        arguments, options = self._engine.dialect.create_connect_args(self._engine.url)

        def relay() -> None:
            while not stopped.is_set():
                with suppress(psycopg.Error), psycopg.connect(*arguments, **options, autocommit=True) as link:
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
