"""What one API process holds, and the background work that keeps it current."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from service.api.http.access import Gate
from service.api.http.access_log import AccessLog
from service.api.http.departure import unless_client_leaves
from service.api.http.lanes import Lanes, current_lane
from service.api.http.metrics import Metrics
from service.api.http.waiting import JobWaits
from service.jobs.pool import TABLE_MODULES, Pool
from service.jobs.processes import P, T, Task
from service.jobs.served_models import ModelLender
from service.logs import log, log_error, log_warning
from service.serving.answer import Serving
from service.serving.cache import Loaded, ModelCache
from service.settings import Settings
from service.store import signals
from service.store.backend import DatabaseDown
from service.store.scratch import Scratch
from service.store.store import Store

_REFRESH_SECONDS = 0.5
_TIDY_SECONDS = 15
_LOAD_SECONDS = 120
_PREDICTION_MODULES = ("service.api.routes.forecast", "service.api.routes.inference_protocol")


@dataclass(frozen=True)
class Deployment:
    """How this process was started."""

    loopback: bool
    shared: Path | None = None
    """A folder that it shares with the server's other API processes, if there are any."""


class _RequestPool(Pool):
    """A pool whose work stops when the client that asked for it leaves."""

    async def run(self, task: Task[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await unless_client_leaves(super().run(task, *arguments, **keywords))


class Service:
    """The parts of an API process that routes use."""

    def __init__(self, settings: Settings, store: Store, deployment: Deployment, draining: threading.Event) -> None:
        self.settings = settings
        self.store = store
        self.draining = draining
        self.scratch = Scratch(settings.data_dir)
        self.lanes = Lanes()
        self._lender = ModelLender(self._load_from_thread)
        self.pool = _RequestPool(settings, TABLE_MODULES, self._lender.hand_over)
        self._prediction_pool: Pool | None = None
        self.prediction_bytes = 0
        """Of the bodies that the `prediction_pool` holds."""
        self.cache = ModelCache(store, settings.cache_bytes)
        self.gate = Gate(settings, store, deployment.shared, deployment.loopback)
        self.metrics = Metrics(store, self.cache, deployment.shared)
        self.serving = Serving(self.cache, settings, self.metrics.predictions, on_loop=True)
        self.access_log = AccessLog(settings.access_log and settings.log_level in ("debug", "info"))
        self.waits = JobWaits(store, self.cache, draining, settings.drain_seconds)
        self._stale = {signals.MODELS: asyncio.Event(), signals.KEYS: asyncio.Event()}
        self._database_up = True

    def prediction_pool(self) -> Pool:
        """For large predictions, which then never wait behind tables. A server that does not predict has none."""
        if self._prediction_pool is None:
            self._prediction_pool = _RequestPool(self.settings, _PREDICTION_MODULES, self._lender.hand_over)
        return self._prediction_pool

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = self._loop = asyncio.get_running_loop()
        loop.set_default_executor(self.lanes)
        await self.gate.refresh()
        await self.cache.refresh()
        chores = [
            loop.create_task(_repeat(self._refresh_models, _REFRESH_SECONDS, self._stale[signals.MODELS])),
            loop.create_task(_repeat(self.gate.refresh, _REFRESH_SECONDS, self._stale[signals.KEYS])),
            loop.create_task(_repeat(self.metrics.publish, _REFRESH_SECONDS, asyncio.Event())),
            loop.create_task(_repeat(self._tidy, _TIDY_SECONDS, asyncio.Event())),
        ]

        def relay(message: str) -> None:
            loop.call_soon_threadsafe(self._hear, message)

        try:
            with self.store.database.signals.listening(relay):
                yield
        finally:
            for chore in chores:
                chore.cancel()
            self.pool.close()
            if self._prediction_pool:
                self._prediction_pool.close()
            self.access_log.close()
            self.scratch.close()

    def _load_from_thread(self, reference: str) -> Loaded:
        async def load() -> Loaded:
            current_lane.set("predictions")
            return await self.cache.load(reference)

        return asyncio.run_coroutine_threadsafe(load(), self._loop).result(_LOAD_SECONDS)

    def _hear(self, message: str) -> None:
        if message in self._stale:
            self._stale[message].set()
        elif message.startswith(signals.ENDED):
            self.waits.wake(message.removeprefix(signals.ENDED))

    async def _refresh_models(self) -> None:
        was_up, self._database_up = self._database_up, True
        try:
            await self.cache.refresh()
        except DatabaseDown:
            self._database_up = False
        if was_up and not self._database_up:
            log_warning("database is down")
        elif self._database_up and not was_up:
            log("database is back")

    async def _tidy(self) -> None:
        await asyncio.to_thread(self.pool.trim)
        if self._prediction_pool or self.metrics.predictions:
            await asyncio.to_thread(self.prediction_pool().trim)
        await asyncio.to_thread(self.store.tidy, self.scratch)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float, sooner: asyncio.Event) -> None:
    while True:
        sooner.clear()
        try:
            await chore()
        except DatabaseDown:
            pass
        except Exception as error:
            log_error("background work failed", error)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await sooner.wait()


async def _service(request: Request) -> Service:
    service: Service = request.scope["service"]
    return service


ServiceDep = Annotated[Service, Depends(_service)]
