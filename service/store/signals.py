"""Wake-up calls between the processes that share a database.

A signal only saves waiting: one may be lost, so whoever listens also looks for itself now and then.
"""

import errno
import os
import secrets
import select
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection

from service.logs import log_warning

QUEUED = "queued"
MODELS = "models"
KEYS = "keys"
ENDED = "ended:"
"""Followed by the job's id."""

Listener = Callable[[str], None]

_PIPE_BYTES = 1 << 20
_REMAKE_MILLISECONDS = 1_000
"""How soon a listener notices that its pipe has been removed."""


class Signals(Protocol):
    """One database's way of passing short messages to all its processes."""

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
        path = self._folder / f"{secrets.token_hex(8)}.pipe"
        stopped = threading.Event()

        def relay(pipe: int) -> None:
            while not stopped.is_set():
                poller = select.poll()
                poller.register(pipe, select.POLLIN)
                if poller.poll(_REMAKE_MILLISECONDS):
                    for message in os.read(pipe, _PIPE_BYTES).decode().split():
                        listener(message)
                elif not path.exists():
                    with suppress(OSError):
                        lost, pipe = pipe, _open_pipe(path)
                        os.close(lost)
            os.close(pipe)

        try:
            thread = threading.Thread(target=relay, args=[_open_pipe(path)], name="signals", daemon=True)
        except OSError:
            log_warning("the data folder cannot hold named pipes, so jobs start and report more slowly")
            yield
            return
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            self._send(b"\n")
            thread.join()
            path.unlink(missing_ok=True)


def _open_pipe(path: Path) -> int:
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    os.mkfifo(draft)
    pipe = os.open(draft, os.O_RDWR)
    # Only now that it has a reader may senders see it, or they would take it for a dead one.
    draft.rename(path)
    return pipe
