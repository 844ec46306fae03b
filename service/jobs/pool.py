"""Runs a request's heavy work in another process, so that predictions never wait for it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from service.errors import Unavailable
from service.jobs.processes import SHORT_SECONDS, P, ProcessDied, T, Task, WarmProcesses, WorkProcess
from service.jobs.served_models import Ask
from service.logs import log_warning
from service.settings import Settings

TABLE_MODULES = ("service.jobs.tasks.training", "service.tabular.reading.reader")
_WATCH_SECONDS = 0.2
_STOPPED = object()


def queue_full(settings: Settings) -> Unavailable:
    return Unavailable(
        "queue_full",
        f"{settings.max_queued_requests} requests like this one are waiting, the limit (FITLINE_MAX_QUEUED_REQUESTS)."
        " Try again shortly.",
    )


@dataclass(eq=False)
class _Call:
    """A task that waits for a place, or has one."""

    may_start: asyncio.Event = field(default_factory=asyncio.Event)
    proved_long: bool = False
    abandoned: bool = False


class Pool:
    """A bounded queue before the work processes. It belongs to one event loop.

    The oldest calls hold the regular places. Nothing tells in advance how long a call will take, so one spare place
    tries the newest; if that proves long while another waits, it is stopped, and starts again in its own turn.
    """

    def __init__(self, settings: Settings, modules: Sequence[str] = (), ask: Ask | None = None) -> None:
        self._settings = settings
        self._processes = WarmProcesses(settings, modules, ask)
        self._threads = ThreadPoolExecutor(settings.pool_processes + 1, "pool")
        self._calls: list[_Call] = []
        self._spare: _Call | None = None
        self._spare_wanted = False

    async def run(self, task: Task[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Calls `task(context, ...)`, a module-level function, and gives its result or raises its error.

        Cancelling this kills the task. A task may also be killed and run again, so it must be safe to repeat.
        """
        if sum(not call.may_start.is_set() for call in self._calls) >= self._settings.max_queued_requests:
            raise queue_full(self._settings)
        call = _Call()
        self._calls.append(call)
        try:
            while True:
                self._assign_places()
                await call.may_start.wait()
                result: T = await self._attempt(call, lambda process: process.start(task, *arguments, **keywords))
                if result is not _STOPPED:
                    return result
                call.proved_long = True
                call.may_start.clear()
        finally:
            self._calls.remove(call)
            self._assign_places()

    def trim(self) -> None:
        self._processes.trim()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._processes.close()

    def _assign_places(self) -> None:
        places = self._settings.pool_processes
        for call in self._calls[:places]:
            call.may_start.set()
        untried = [call for call in self._calls[places:] if not call.proved_long]
        if self._spare not in untried:
            self._spare = untried[-1] if untried and places > 1 else None
        if self._spare:
            self._spare.may_start.set()
        self._spare_wanted = len(untried) > 1

    async def _attempt(self, call: _Call, start: Callable[[WorkProcess], None]) -> Any:
        attempt = asyncio.wrap_future(self._threads.submit(self._supervise, call, start))
        try:
            return await asyncio.shield(attempt)
        except asyncio.CancelledError:
            call.abandoned = True
            await asyncio.gather(attempt, return_exceptions=True)  # Only then may its files be removed.
            raise
        except ProcessDied as death:
            log_warning("pool process died", reason=str(death))
            raise Unavailable(
                "process_died", f"The work was cut short: {death}. The server may be short of memory."
            ) from None

    def _supervise(self, call: _Call, start: Callable[[WorkProcess], None]) -> Any:
        with self._processes.borrow() as process:
            start(process)
            while not process.wait(_WATCH_SECONDS):
                if call.abandoned or (call is self._spare and self._spare_wanted and process.seconds > SHORT_SECONDS):
                    return _STOPPED
            return process.result()
