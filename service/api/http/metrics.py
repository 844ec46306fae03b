"""Counts kept in plain numbers on the event loop, and their Prometheus text.

With several API processes, each writes its counts to a shared folder and a scrape adds the files up.
"""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import orjson
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from service.api.http.lanes import in_lane
from service.serving.cache import ModelCache
from service.store.backend import DatabaseDown
from service.store.database import new_id
from service.store.jobs import JOB_SECONDS
from service.store.store import Store

REQUEST_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_PATIENCE_SECONDS = 2

Snapshot = dict[str, Any]


class RouteCounts:
    __slots__ = ("statuses", "times")

    def __init__(self) -> None:
        self.statuses: dict[int, int] = defaultdict(int)
        self.times: list[float] = [0] * (len(REQUEST_SECONDS) + 2)
        """The requests in each bucket, then those past the last, then their seconds."""


class Metrics:
    """One API process's counts of requests and predictions."""

    def __init__(self, store: Store, cache: ModelCache, shared: Path | None) -> None:
        self._store = store
        self._cache = cache
        self._file = shared and shared / f"{new_id()}.counts"
        self._publishing = asyncio.Lock()
        self.routes: dict[tuple[str, str], RouteCounts] = defaultdict(RouteCounts)
        self.predictions: dict[str, int] = defaultdict(int)
        """Rows predicted, by model name. Handlers add to it."""

    async def publish(self) -> None:
        if self._file:
            async with self._publishing:
                await asyncio.to_thread(_replace, self._file, orjson.dumps(self._snapshot()))

    async def render(self) -> bytes:
        jobs = await self._stored_families()
        if self._file is None:
            return await asyncio.to_thread(_render, [self._snapshot()], jobs)
        # Its own counts are read from its file too, or the next scrape could find them lower.
        await self.publish()
        files = self._file.parent.glob("*.counts")
        return await asyncio.to_thread(_render, (orjson.loads(file.read_bytes()) for file in files), jobs)

    async def _stored_families(self) -> list[Metric]:
        """A scrape matters most when the database hangs, so it does not wait long for it."""
        families: list[Metric] = []
        with suppress(DatabaseDown, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                families = await in_lane("health", lambda: _read_stored_families(self._store))
        return [*families, GaugeMetricFamily("fitline_database_up", "Whether the database answers.", bool(families))]

    def _snapshot(self) -> Snapshot:
        return {
            "pid": os.getpid(),
            "routes": [
                [*route, list(counts.statuses.items()), list(counts.times)]
                for route, counts in self.routes.items()
                if counts.statuses
            ],
            "predictions": dict(self.predictions),
            "cache": [len(self._cache), self._cache.nbytes],
        }


def _render(snapshots: Iterable[Snapshot], jobs: list[Metric]) -> bytes:
    return generate_latest(_Collected([*_process_families(list(snapshots)), *jobs]))


class _Collected:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(file)


def _process_families(snapshots: list[Snapshot]) -> list[Metric]:
    statuses: Counter[tuple[str, ...]] = Counter()
    rows: Counter[str] = Counter()
    times: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    for snapshot in snapshots:
        rows.update(snapshot["predictions"])
        for method, route, counted, timed in snapshot["routes"]:
            statuses.update({(method, route, str(status)): count for status, count in counted})
            times[method, route].append(timed)
    requests = CounterMetricFamily("fitline_requests", "Requests answered.", labels=["method", "route", "status"])
    for labels, count in statuses.items():
        requests.add_metric(labels, count)
    latency = HistogramMetricFamily("fitline_request_seconds", "Time to answer.", labels=["method", "route"])
    for labels, parts in times.items():
        _add_histogram(latency, labels, REQUEST_SECONDS, [sum(part) for part in zip(*parts, strict=True)])
    predictions = CounterMetricFamily("fitline_predictions", "Rows predicted.", labels=["model"])
    for name, count in rows.items():
        predictions.add_metric([name], count)
    caches = [snapshot["cache"] for snapshot in snapshots if _is_running(snapshot["pid"])]
    return [
        requests,
        latency,
        predictions,
        GaugeMetricFamily("fitline_cached_models", "Versions in memory.", sum(cache[0] for cache in caches)),
        GaugeMetricFamily("fitline_cache_bytes", "Memory that they take.", sum(cache[1] for cache in caches)),
    ]


def _read_stored_families(store: Store) -> list[Metric]:
    depth = GaugeMetricFamily("fitline_jobs", "Jobs that have not ended.", labels=["status"])
    times = HistogramMetricFamily("fitline_job_seconds", "Time that ended jobs ran for.", labels=["status"])
    for status, count in store.jobs.depth().items():
        depth.add_metric([status], count)
    for status, counts in store.jobs.times().items():
        _add_histogram(times, [status], JOB_SECONDS, counts)
    stale = GaugeMetricFamily("fitline_model_stale", "Whether the live version has gone stale.", labels=["model"])
    for name, verdict in store.performance.stale().items():
        stale.add_metric([name], verdict)
    return [depth, times, stale]


def _add_histogram(
    family: HistogramMetricFamily, labels: Sequence[str], bounds: Sequence[float], counts: list[float]
) -> None:
    names = [*(str(float(bound)) for bound in bounds), "+Inf"]
    family.add_metric(labels, list(zip(names, accumulate(counts[:-1]), strict=True)), counts[-1])


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
