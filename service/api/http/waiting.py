"""Holds a request until its job ends."""

import asyncio
import threading
from collections import defaultdict
from contextlib import suppress
from functools import partial
from time import monotonic

from service.api.http.departure import unless_client_leaves
from service.api.http.lanes import in_lane
from service.serving.cache import ModelCache
from service.store.backend import DatabaseDown
from service.store.records import PENDING, Job
from service.store.store import Store

_POLL_SECONDS = 0.5
"""In case the signal that a job has ended is lost."""


class JobWaits:
    """The requests that wait for jobs. A client that leaves ends its wait, but not its job."""

    def __init__(self, store: Store, cache: ModelCache, draining: threading.Event, drain_seconds: float) -> None:
        self._store = store
        self._cache = cache
        self._draining = draining
        self._drain_seconds = drain_seconds
        self._waiting: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._polling = asyncio.Semaphore(2)  # However many wait, other reads find a thread and a connection.

    def wake(self, job_id: str) -> None:
        for ended in self._waiting.get(job_id, ()):
            ended.set()

    async def until_ended(self, job: Job, seconds: float) -> Job:
        """The job once it has ended, or as it stands after `seconds`."""
        if seconds and job.status in PENDING:
            ended = asyncio.Event()
            self._waiting[job.id].add(ended)
            try:
                job = await unless_client_leaves(self._watch(job, ended, monotonic() + seconds))
            finally:
                self._waiting[job.id].remove(ended)
                if not self._waiting[job.id]:
                    del self._waiting[job.id]
        if job.status == "succeeded":
            # Whoever is told of a version must get it from the next prediction.
            with suppress(DatabaseDown):
                await self._cache.refresh()
        return job

    async def _watch(self, job: Job, ended: asyncio.Event, deadline: float) -> Job:
        while True:
            ended.clear()
            # The job is stored, so a 503 now would only make the caller submit it twice.
            with suppress(DatabaseDown):
                async with self._polling:
                    job = await in_lane("reads", partial(self._store.jobs.get, job.id))
            if self._draining.is_set():
                grace = self._drain_seconds - 2 * _POLL_SECONDS if job.status == "running" else 0
                deadline = min(deadline, monotonic() + grace)
            if job.status not in PENDING or monotonic() >= deadline:
                return job
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_POLL_SECONDS, deadline - monotonic())):
                    await ended.wait()
