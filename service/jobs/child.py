"""The inside of a work process: it runs the functions that its parent sends, one at a time."""

import gc
import importlib
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from service.memory import reuse_freed_memory

_PROGRESS_SECONDS = 0.1


def main(handle: int, niceness: int) -> None:
    os.nice(niceness)  # First of all, as threads inherit it.
    reuse_freed_memory()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The work has threads of its own, and idle BLAS threads spin.
    # A terminal or systemd signals the whole group; the parent decides how long work may go on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # Imports make many objects and little garbage.
    with suppress(EOFError, ConnectionError):
        _serve(Connection(handle))


def _exit_with_parent() -> None:
    os.read(0, 1)  # Only the parent holds the other end of this pipe, and it never writes.
    os._exit(1)


def _serve(parent: Connection) -> None:
    # Imported only now, at low priority.
    from service.jobs.context import TaskContext
    from service.logs import configure_logs

    settings, modules = parent.recv()
    configure_logs(settings.log_level)
    progress = _Progress(parent)

    def ask(reference: str, held: Collection[int]) -> Any:
        parent.send(("model", (reference, held)))
        return parent.recv()

    context = TaskContext(settings, progress.report, ask)
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    while True:
        call = parent.recv()
        progress.reset()
        parent.send(("began", None))
        parent.send_bytes(_reply(context, *call))
        del call  # An idle process holds no request's body.


def _reply(
    context: object, task: Callable[..., object], arguments: tuple[object], keywords: dict[str, object]
) -> bytes:
    from service.jobs.failures import as_known_error

    try:
        return pickle.dumps(("result", task(context, *arguments, **keywords)))
    except BaseException as error:  # A panic in a Rust library is no Exception.
        return pickle.dumps(("error", as_known_error(error)))


class _Progress:
    """Sends the parent each new stage, and its share now and then."""

    def __init__(self, parent: Connection) -> None:
        self._parent = parent
        self._lock = threading.Lock()
        self._due = 0.0
        self._stage = ""

    def report(self, stage: str, share: float | None) -> None:
        with self._lock:
            if stage != self._stage or time.monotonic() >= self._due:
                self._stage, self._due = stage, time.monotonic() + _PROGRESS_SECONDS
                self._parent.send(("progress", (stage, float(share or 0))))

    def reset(self) -> None:
        self._stage = ""


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
