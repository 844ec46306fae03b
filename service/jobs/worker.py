"""Takes jobs off the queue and watches over the processes that run them."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from service.errors import FitlineError, Invalid
from service.jobs.processes import ProcessDied, WarmProcesses
from service.jobs.tasks.training import run_job
from service.logs import log, log_error
from service.settings import Settings
from service.store.database import DatabaseDown
from service.store.leases import Lease
from service.store.signals import QUEUED
from service.store.store import Store

_WARM_MODULES = ("service.jobs.execute", "service.tabular.stored", "scipy.linalg", "scipy.special", "scipy.sparse")
_HEARTBEAT_SECONDS = 0.3
_POLL_SECONDS = 0.5
_RECOVERY_SECONDS = 1.0


class Worker:
    def __init__(
        self, settings: Settings, store: Store, draining: threading.Event, alive_file: Path | None = None
    ) -> None:
        self._settings = settings
        self._store = store
        self._draining = draining
        self._alive_file = alive_file
        if settings.dask_scheduler and not find_spec("distributed"):
            raise Invalid("invalid_setting", "FITLINE_DASK_SCHEDULER needs Fitline's extra `dask`.")
        cluster = ["service.training.cluster"] if settings.dask_scheduler else []
        self._processes = WarmProcesses(settings, [*_WARM_MODULES, *cluster])
        self._wake = threading.Event()
        self._running: set[Lease] = set()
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
            while len(self._running) < self._settings.job_concurrency and not self._draining.is_set():
                if (lease := self._store.leases.claim()) is None:
                    break
                self._running.add(lease)
                threading.Thread(target=self._attend, args=[lease], name="job", daemon=True).start()
            if time.monotonic() >= self._recover_at:
                self._recover_at = time.monotonic() + _RECOVERY_SECONDS
                self._store.leases.recover_expired()
                self._processes.trim()
                if self._alive_file:
                    self._alive_file.touch()
        except DatabaseDown:
            # Nobody could renew a lease meanwhile, so once it is back they get time to.
            self._recover_at = time.monotonic() + 3 * _RECOVERY_SECONDS
        except Exception as error:
            log_error("could not look for work", error)

    def _attend(self, lease: Lease) -> None:
        fields = {
            "job": lease.job,
            "model": lease.model,
            "attempt": lease.attempt,
            "request_id": lease.request_id,
        }
        started = time.monotonic()
        log("job started", **fields)
        try:
            outcome = self._see_through(lease)
            log("job stopped", **fields, outcome=outcome, seconds=round(time.monotonic() - started, 3))
            if lease.kind == "update":
                with suppress(DatabaseDown):
                    self._store.loose_files.remove_released()
        except Exception as error:
            log_error("could not attend to a job", error, **fields)
        finally:
            self._running.remove(lease)
            self._wake.set()

    def _see_through(self, lease: Lease) -> str:
        leases = self._store.leases
        try:
            if self._supervise(lease):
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

    def _supervise(self, lease: Lease) -> bool:
        """False if the process was stopped, because the job is no longer ours or time has run out."""
        with self._processes.borrow() as process:
            process.start(run_job, lease)
            while not process.wait(_HEARTBEAT_SECONDS):
                if time.monotonic() > self._give_up_at:
                    return False
                stage, share = process.progress
                with suppress(DatabaseDown):
                    if not self._store.leases.heartbeat(lease, min(max(share, 0), 0.99), stage):
                        # It may just have stored its result, and is then worth keeping warm.
                        return process.wait(0.1)
            process.result()
        return True

    def _record(self, change: Callable[[], None]) -> None:
        while True:
            with suppress(DatabaseDown):
                return change()
            if time.monotonic() > self._give_up_at:
                return None
            time.sleep(_POLL_SECONDS)
