"""Passes on a Dask cluster: a task for each partition, whose results are taken in order."""

import asyncio
import io
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import islice, takewhile
from operator import methodcaller
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker
from toolz import compose  # type: ignore[import-untyped]

from service.errors import FitlineError, Invalid, NotFound, Unavailable, quoted
from service.rows.passes import LocalPasses, prepare_for_passes
from service.tabular.table import Partition

T = TypeVar("T")

# Past this, such as with a tree of neighbours, sending the function with each task costs more than the task.
_MOST_FUNCTION_BYTES = 4 << 20
_WAITING_BYTES = 64 << 20
_MOST_TASKS_A_THREAD = 32
_POLL_SECONDS = 0.5
_LOST = (OSError, CancelledError, asyncio.CancelledError)


class ClusterPasses(LocalPasses):
    """Connects when a pass first needs the cluster. A pass over one partition has nothing to share out.

    The scheduler forgets the tasks of a client that has gone, so killing this process cancels them.
    """

    def __init__(
        self, address: str, patience: float, report: Callable[[str, float | None], None] | None = None
    ) -> None:
        super().__init__(report)
        self._address = address
        self._patience = patience
        self._client: Client | None = None

    def close(self) -> None:
        if self._client:
            with suppress(*_LOST):
                self._client.close(timeout=1)

    def map(
        self, function: Callable[[Partition], T], partitions: Sequence[Partition], threaded: bool = True
    ) -> Iterator[T]:
        if len(partitions) == 1 or len(packed := cloudpickle.dumps(function)) > _MOST_FUNCTION_BYTES:
            yield from super().map(function, partitions, threaded)
            return
        prepare_for_passes()  # Merging and solving happen here, and must round as in a local fit.
        calls = (_Call(_release(), packed, pickle.dumps(partition)) for partition in partitions)
        for outcome in map(pickle.loads, self._outcomes(calls, len(packed))):
            if isinstance(outcome, FitlineError):
                raise outcome
            yield outcome

    def _outcomes(self, calls: Iterator["_Call"], call_bytes: int) -> Iterator[bytes]:
        waiting: deque[Future[Any]] = deque()
        largest = 0
        with self._explained():
            client = self._connected()
            threads, counted = self._threads(), time.monotonic()
            while True:
                if time.monotonic() > counted + 10 * _POLL_SECONDS:
                    threads, counted = self._threads(), time.monotonic()
                # A long queue hides the network's delay. Tasks and results wait in memory, so large ones get less.
                at_once = max(1, _WAITING_BYTES // (call_bytes + largest)) if largest else 1
                window = min(max(at_once, 2 * threads), _MOST_TASKS_A_THREAD * threads)
                if len(waiting) <= window * 3 // 4:
                    waiting += _submit(client, islice(calls, window - len(waiting)))
                if not waiting:
                    return
                self._await(waiting[0])
                ready = [waiting[0], *takewhile(lambda future: future.done(), islice(waiting, 1, at_once))]
                try:
                    outcomes = client.sync(client.gather, ready, callback_timeout=self._patience)
                except TimeoutError:
                    continue  # A worker died holding a result, which is being made again.
                for outcome in outcomes:
                    waiting.popleft().release()
                    largest = max(largest, len(outcome))
                    yield outcome

    def _connected(self) -> Client:
        if self._client is None:
            # On a thread, since Dask's own timeout does not cover a scheduler that accepts and stays silent.
            thread = ThreadPoolExecutor(1)
            connecting = thread.submit(Client, self._address, timeout=self._patience, set_as_default=False)
            thread.shutdown(wait=False)
            try:
                self._client = connecting.result(self._patience)
            except (ValueError, TypeError) as error:
                raise self._unreachable("needs tcp://HOST:PORT, or tls://HOST:PORT and Dask's TLS settings") from error
        return self._client

    def _threads(self) -> int:
        """Waits for the cluster to have a worker."""
        deadline = time.monotonic() + self._patience
        while not (workers := self._connected().nthreads(callback_timeout=self._patience)):
            if time.monotonic() > deadline:
                raise Unavailable(
                    "cluster_has_no_workers",
                    f"The Dask scheduler at {quoted(self._address)} had no workers for {self._patience:g} seconds "
                    "(FITLINE_DASK_WAIT_SECONDS). Start one, and ask again.",
                )
            time.sleep(_POLL_SECONDS)
        return sum(workers.values())

    def _await(self, future: Future[Any]) -> None:
        while not future.done():
            try:
                future.exception(timeout=_POLL_SECONDS)
            except TimeoutError:
                self._threads()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise Invalid(
                "out_of_memory",
                "One partition killed each Dask worker that tried it. Give the workers more memory for each "
                "thread, or use fewer terms.",
            ) from error
        except ImportError as error:
            raise _other_release(_release()) from error
        except _LOST as error:
            lost = "stopped answering" if self._client else f"did not answer within {self._patience:g} seconds"
            raise self._unreachable(lost) from error

    def _unreachable(self, how: str) -> Unavailable:
        detail = f"The Dask scheduler at {quoted(self._address)} (FITLINE_DASK_SCHEDULER) {how}."
        return Unavailable("cluster_unavailable", detail)


@dataclass(frozen=True)
class _Call:
    """A task, which runs as it is unpickled."""

    release: str
    function: bytes
    partition: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _carry_out, (self.release, self.function, self.partition)


def _submit(client: Client, calls: Iterable[_Call]) -> list[Future[Any]]:
    """Each call stays packed until it runs. So the scheduler needs no Fitline, a worker that lacks it fails the
    task and lives, and Dask's logs quote no column or level."""
    tasks = [io.BytesIO(pickle.dumps(call)) for call in calls]
    # Not a lambda: its bytecode would crash another Python before `_carry_out` could compare versions.
    unpack = compose(pickle.loads, methodcaller("getvalue"))
    futures: list[Future[Any]] = client.map(unpack, tasks, key="fitline", pure=False)
    return futures


def _carry_out(release: str, function: bytes, partition: bytes) -> bytes:
    """Runs on a Dask worker. An expected error is a result, so that the one in the earliest rows is reported."""
    prepare_for_passes()
    try:
        outcome = pickle.loads(function)(pickle.loads(partition)) if release == _release() else _other_release(release)
    except FitlineError as error:
        outcome = type(error)(error.code, error.detail)  # Without its causes, which may quote data.
    except (FileNotFoundError, PermissionError):
        outcome = NotFound(
            "dataset_file_missing",
            "A Dask worker cannot open the dataset's file. Set FITLINE_DATASET_URL, or give each Dask worker the "
            "data folder at the same path.",
        )
    return pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL)


@cache
def _release() -> str:
    return f"Fitline {version('fitline')} on Python {sys.version_info.major}.{sys.version_info.minor}"


def _other_release(needed: str) -> Unavailable:
    return Unavailable("cluster_mismatch", f"Every Dask worker needs {needed}, as the job has.")
