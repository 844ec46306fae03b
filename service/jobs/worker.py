"""Takes jobs off the queue and watches over the processes that run them."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from service.errors import FitlineError, Invalid
from service.jobs.processes import SHORT_SECONDS, ProcessDied, WarmProcesses
from service.jobs.tasks.training import run_job
from service.logs import log, log_error
from service.settings import Settings
from service.store.backend import DatabaseDown
from service.store.leases import Lease
from service.store.signals import QUEUED
from service.store.store import Store

_WARM_MODULES = ("service.jobs.execute", "service.tabular.stored", "scipy.linalg", "scipy.special", "scipy.sparse")
_HEARTBEAT_SECONDS = 0.3
_POLL_SECONDS = 0.5
_RECOVERY_SECONDS = 1.0
_BUSY_SECONDS = 0.5
"""Until its jobs have run this long, a worker expects a place to be free sooner than a process could start."""


@dataclass(eq=False)
class _Run:
    """A job that this worker holds."""

    lease: Lease
    claimed_at: float = field(default_factory=time.monotonic)
    proved_long: bool = False
    displaced: bool = False


class Worker:
    """Runs the oldest jobs in its regular places.

    While those are all busy, a spare place tries the newest job on a small table. If that proves long and another
    such job comes, it goes back to the queue, to start again in its own turn.
    """

    def __init__(
        self, settings: Settings, store: Store, draining: threading.Event, alive_file: Path | None = None
    ) -> None:
        self._settings = settings
        self._store = store
        self._draining = draining
        self._alive_file = alive_file
        if settings.dask_scheduler and not find_spec("distributed"):
            raise Invalid("invalid_setting", "FITLINE_DASK_SCHEDULER needs Fitline's extra `dask`.")
        cluster = ["service.rows.cluster"] if settings.dask_scheduler else []
        self._processes = WarmProcesses(settings, [*_WARM_MODULES, *cluster])
        self._wake = threading.Event()
        self._running: set[_Run] = set()
        self._spare: _Run | None = None
        self._tried: set[str] = set()
        self._give_up_at = math.inf
        self._recover_at = 0.0

    @contextmanager
    def in_background(self) -> Iterator[None]:
        thread = threading.Thread(target=self.run, name="worker", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._draining.set()
            self._wake.set()
            thread.join()

    def run(self) -> None:
        """Work until draining starts; then let running jobs end, and queue again those that take too long."""
        with self._store.database.signals.listening(self._hear):
            while not self._draining.is_set():
                self._wake.clear()
                self._look_for_work()
                self._wake.wait(_POLL_SECONDS)
        log("draining", jobs=len(self._running))
        self._give_up_at = time.monotonic() + self._settings.drain_seconds
        while self._running and time.monotonic() < self._give_up_at + 5:
            time.sleep(0.02)
        self._processes.close()

    def _hear(self, message: str) -> None:
        if message == QUEUED:
            self._wake.set()

    def _look_for_work(self) -> None:
        try:
            while not self._draining.is_set() and (run := self._claim()):
                self._running.add(run)
                threading.Thread(target=self._attend, args=[run], name="job", daemon=True).start()
            if time.monotonic() >= self._recover_at:
                self._recover_at = time.monotonic() + _RECOVERY_SECONDS
                self._store.leases.recover_expired()
                self._processes.trim()
                if self._alive_file:
                    self._alive_file.touch()
        except DatabaseDown:
            pass
        except Exception as error:
            log_error("could not look for work", error)

    def _claim(self) -> _Run | None:
        places, running = self._settings.job_concurrency, self._running.copy()
        spare = self._spare if self._spare in running else None
        regular = [run for run in running if run is not spare and not run.displaced]
        if len(regular) < places:
            if lease := self._store.leases.claim():
                self._tried.discard(lease.job)
                return _Run(lease)
            self._spare = None  # No job waits for the free place, so one in the spare place takes it.
            self._tried.clear()
            return None
        busy = all(time.monotonic() - run.claimed_at > _BUSY_SECONDS for run in regular)
        if places == 1 or not busy or (spare and not spare.proved_long):
            return None
        if (lease := self._store.leases.claim_small(self._tried)) is None:
            return None
        if spare:
            self._tried.add(spare.lease.job)
            spare.displaced = True
        self._spare = _Run(lease)
        return self._spare

    def _attend(self, run: _Run) -> None:
        lease = run.lease
        fields = {
            "job": lease.job,
            "model": lease.model,
            "attempt": lease.attempt,
            "request_id": lease.request_id,
        }
        started = time.monotonic()
        log("job started", **fields)
        try:
            outcome = self._see_through(run)
            log("job stopped", **fields, outcome=outcome, seconds=round(time.monotonic() - started, 3))
            if lease.kind == "update":
                with suppress(DatabaseDown):
                    self._store.loose_files.remove_released()
        except Exception as error:
            log_error("could not attend to a job", error, **fields)
        finally:
            self._running.remove(run)
            self._wake.set()

    def _see_through(self, run: _Run) -> str:
        leases, lease = self._store.leases, run.lease
        try:
            if self._supervise(run):
                return "finished"
            self._record(partial(leases.give_back, lease))
            return "interrupted"
        except ProcessDied as death:
            self._record(partial(leases.crashed, lease, str(death)))
            return str(death)
        except FitlineError as error:
            passing = error.code == "database_unavailable"
            self._record(partial(leases.give_back, lease) if passing else partial(leases.fail, lease, error))
            return error.code

    def _supervise(self, run: _Run) -> bool:
        """False if the process was stopped: the job is no longer ours, has been displaced, or is out of time."""
        with self._processes.borrow() as process:
            process.start(run_job, run.lease)
            while not process.wait(_HEARTBEAT_SECONDS):
                run.proved_long = process.seconds > SHORT_SECONDS
                if run.displaced or time.monotonic() > self._give_up_at:
                    return False
                stage, share = process.progress
                with suppress(DatabaseDown):
                    held = self._store.leases.heartbeat(run.lease, min(max(share, 0), 0.99), stage)
                    # After a large commit the process still has SQLite's log to copy.
                    if not (held or self._store.leases.has_succeeded(run.lease)):
                        return False
            process.result()
        return True

    def _record(self, change: Callable[[], None]) -> None:
        while True:
            with suppress(DatabaseDown):
                return change()
            if time.monotonic() > self._give_up_at:
                return None
            time.sleep(_POLL_SECONDS)
