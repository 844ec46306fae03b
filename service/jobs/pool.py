"""Runs a request's heavy work in another process, so that predictions never wait for it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from service.errors import Unavailable
from service.jobs.processes import P, ProcessDied, T, Task, WarmProcesses
from service.logs import log_warning
from service.settings import Settings

_WARM_MODULES = ("service.jobs.tasks.training", "service.tabular.reader")


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._processes = WarmProcesses(settings, _WARM_MODULES)
        self._threads = ThreadPoolExecutor(settings.pool_processes, "pool")

    async def run(self, task: Task[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Calls `task(workbench, ...)`, a module-level function, and gives its result or raises its error."""

        def call() -> T:
            with self._processes.borrow() as process:
                process.start(task, *arguments, **keywords)
                result: T = process.result()
                return result

        try:
            return await asyncio.wrap_future(self._threads.submit(call))
        except ProcessDied as death:
            log_warning("pool process died", reason=str(death))
            raise Unavailable(
                "process_died", f"The work was cut short: {death}. The server may be short of memory."
            ) from None

    def trim(self) -> None:
        self._processes.trim()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._processes.close()
