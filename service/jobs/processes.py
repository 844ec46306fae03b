"""Warm, low-priority work processes, seen from the parent. child.py is their inside."""

import math
import re
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from service.jobs.context import TaskContext
from service.jobs.failures import out_of_memory
from service.jobs.served_models import Ask
from service.settings import Settings

_IDLE_SECONDS = 120
_PATIENCE_SECONDS = 0.25
"""A new process takes about a second to start, and most tasks end much sooner."""
SHORT_SECONDS = 2
"""Work that runs longer in a spare process must give it up to the next in line, and start again in its own turn."""
_LEAST_ROOM_BYTES = 16 << 20
"""Of address space: about what two more threads need."""
_CRAMPED_SECONDS = 5
"""How long a task may go on without that room. Libraries that are refused memory or a thread may wait for ever."""

P = ParamSpec("P")
T = TypeVar("T")
Task = Callable[Concatenate[TaskContext, P], T]


class ProcessDied(Exception):
    pass


class WorkProcess:
    """A child process that runs one task at a time."""

    def __init__(self, settings: Settings, modules: Sequence[str], ask: Ask | None) -> None:
        self._ask = ask
        ours, theirs = socket.socketpair()
        with theirs:
            # -P, so that a folder named `service` in the working directory is not imported.
            command = [sys.executable, "-P", "-m", "service.jobs.child"]
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno()), str(settings.niceness)],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )
        self._link = Connection(ours.detach())
        self._send((settings, modules))
        self.progress: tuple[str | None, float] = (None, 0.0)
        """The task's stage, and the share of it that is done."""
        self._began = math.inf
        self.busy = False
        self._outcome: tuple[str, Any] | None = None
        self._spent = False
        self._give_up_at = math.inf

    @property
    def alive(self) -> bool:
        return self._process.poll() is None and not self._spent

    @property
    def seconds(self) -> float:
        """How long the task has run, as far as `wait` has seen; the process's own start does not count."""
        return max(time.monotonic() - self._began, 0)

    def start(self, task: Task[P, Any], /, *arguments: P.args, **keywords: P.kwargs) -> None:
        self.progress, self._began, self.busy, self._outcome = (None, 0.0), math.inf, True, None
        self._send((task, arguments, keywords))

    def wait(self, seconds: float) -> bool:
        """Whether the task has ended. One that hangs for lack of memory is given up with `out_of_memory`."""
        deadline = time.monotonic() + seconds
        try:
            while self.busy and self._link.poll(max(deadline - time.monotonic(), 0)):
                kind, value = self._link.recv()
                if kind == "progress":
                    self.progress = value
                elif kind == "model":
                    assert self._ask
                    self._send(self._ask(*value))
                elif kind == "began":
                    self._began = time.monotonic()
                else:
                    self.busy, self._outcome = False, (kind, value)
        except (EOFError, OSError):
            raise ProcessDied(self._cause_of_death()) from None
        if not self._spent and self._has_lacked_room():
            self._spent, self._give_up_at = True, time.monotonic() + _CRAMPED_SECONDS
        if self.busy and time.monotonic() > self._give_up_at:
            raise out_of_memory()
        return not self.busy

    def result(self) -> Any:
        """What the task that has ended returned; or raises what it raised."""
        assert self._outcome
        (kind, value), self._outcome = self._outcome, None
        if kind == "error":
            # A library that could not start its threads stays broken, so a new process takes this one's place.
            self._spent |= value.code == "out_of_memory"
            raise value
        return value

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with self._process:
            self.kill()
        self._link.close()

    def _send(self, message: object) -> None:
        with suppress(OSError):  # Its death shows on the next read.
            self._link.send(message)

    def _has_lacked_room(self) -> bool:
        """Whether it has ever all but reached a limit on its address space. Only Linux tells, or holds it to one."""
        with suppress(OSError, AttributeError):
            if (limit := resource.prlimit(self._process.pid, resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
                peak = re.search(r"VmPeak:\s*(\d+) kB", Path(f"/proc/{self._process.pid}/status").read_text())
                return peak is not None and limit - 1024 * int(peak[1]) < _LEAST_ROOM_BYTES
        return False

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return f"its process {how}"


class WarmProcesses:
    """Keeps one process ready, and starts more when that one stays busy. Without `modules`, none starts unasked."""

    def __init__(self, settings: Settings, modules: Sequence[str], ask: Ask | None = None) -> None:
        self._start = partial(WorkProcess, settings, modules, ask)
        self._wanted = bool(modules)
        self._lock = threading.Condition()
        self._idle = [(self._start(), time.monotonic())] if self._wanted else []
        self._lent: set[WorkProcess] = set()
        self._closed = False

    @contextmanager
    def borrow(self) -> Iterator[WorkProcess]:
        """A process of one's own. If it is given back in the middle of a task, it is killed."""
        with self._lock:
            self._lock.wait_for(lambda: self._idle or not self._lent, _PATIENCE_SECONDS)
            self._drop(lambda process, _since: not process.alive)
            process = self._idle.pop()[0] if self._idle else self._start()
            self._lent.add(process)
            self._wanted = True
        try:
            yield process
        finally:
            with self._lock:
                self._lent.remove(process)
                self._idle.append((process, time.monotonic()))
                self._drop(lambda process, _since: process.busy or self._closed)
                self._lock.notify()
            self.trim()

    def trim(self) -> None:
        """Replace dead processes, and give back the memory of those that a burst of work left over."""
        with self._lock:
            self._drop(lambda process, _since: not process.alive)
            warmest = self._idle[-1][0] if self._idle else None
            stale = time.monotonic() - _IDLE_SECONDS
            self._drop(lambda process, since: since < stale and process is not warmest)
            if self._wanted and not (self._idle or self._lent or self._closed):
                self._idle.append((self._start(), time.monotonic()))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._drop(lambda _process, _since: True)
            for process in self._lent:
                process.kill()

    def _drop(self, unwanted: Callable[[WorkProcess, float], bool]) -> None:
        for entry in [entry for entry in self._idle if unwanted(*entry)]:
            self._idle.remove(entry)
            entry[0].close()
