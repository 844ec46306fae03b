"""Passes on a Dask cluster: a task for each partition, whose results are taken in order."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import islice, takewhile
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker

from service.errors import FitlineError, Invalid, NotFound, Unavailable, quoted
from service.tabular.table import Partition
from service.training.passes import LocalPasses, use_one_blas_thread

T = TypeVar("T")

# Past this, such as with a tree of neighbours, sending the function with each task costs more than the task.
_MOST_FUNCTION_BYTES = 4 << 20
_WAITING_BYTES = 64 << 20
_MOST_TASKS_A_THREAD = 8
_POLL_SECONDS = 0.5


class ClusterPasses(LocalPasses):
    """Connects when a pass first needs the cluster. A pass over one partition has nothing to share out.

    The scheduler forgets the tasks of a client that has gone, so killing this process cancels them.
    """

    def __init__(self, address: str, patience: float, progress: Callable[[float], None] | None = None) -> None:
        super().__init__(progress)
        self._address = address
        self._patience = patience
        self._client: Client | None = None

    def close(self) -> None:
        if self._client:
            with suppress(OSError):
                self._client.close(timeout=1)

    def _run(self, function: Callable[[Partition], T], partitions: Sequence[Partition]) -> Iterator[T]:
        if len(partitions) == 1 or len(packed := cloudpickle.dumps(function)) > _MOST_FUNCTION_BYTES:
            yield from super()._run(function, partitions)
            return
        use_one_blas_thread()  # Merging and solving happen here, and must round as in a local fit.
        tasks = (_Task(_release(), packed, pickle.dumps(partition)) for partition in partitions)
        for outcome in self._outcomes(tasks):
            if isinstance(outcome, FitlineError):
                raise outcome
            yield pickle.loads(outcome)

    def _outcomes(self, tasks: Iterator["_Task"]) -> Iterator[bytes | FitlineError]:
        waiting: deque[Future[Any]] = deque()
        largest = 0
        with self._explained():
            client = self._connected()
            threads, counted = self._threads(), time.monotonic()
            while True:
                if time.monotonic() > counted + 10 * _POLL_SECONDS:
                    threads, counted = self._threads(), time.monotonic()
                # Results wait on the workers for their turn, so large ones get a short queue.
                at_once = max(1, _WAITING_BYTES // largest) if largest else 1
                window = threads * min(at_once + 1, _MOST_TASKS_A_THREAD)
                if len(waiting) <= window * 3 // 4:
                    waiting += client.map(_carry_out, list(islice(tasks, window - len(waiting))), pure=False)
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
                    largest = max(largest, len(outcome) if isinstance(outcome, bytes) else 0)
                    yield outcome

    def _connected(self) -> Client:
        if self._client is None:
            try:
                self._client = Client(self._address, timeout=self._patience, set_as_default=False, name="fitline")
            except ValueError as error:
                raise self._unreachable("is not an address such as tcp://HOST:8786") from error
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
            raise _other_release() from error
        except (OSError, CancelledError) as error:
            lost = "stopped answering" if self._client else f"did not answer within {self._patience:g} seconds"
            raise self._unreachable(lost) from error

    def _unreachable(self, how: str) -> Unavailable:
        detail = f"The Dask scheduler at {quoted(self._address)} (FITLINE_DASK_SCHEDULER) {how}."
        return Unavailable("cluster_unavailable", detail)


@dataclass(frozen=True, repr=False)
class _Task:
    """Packed, so that the scheduler opens no file, and Dask's logs quote no column or level."""

    release: str
    function: bytes
    partition: bytes


def _carry_out(task: _Task) -> bytes | FitlineError:
    """Runs on a Dask worker. An expected error is a result, so that the one in the earliest rows is reported."""
    if task.release != _release():
        return _other_release()
    use_one_blas_thread()
    try:
        return pickle.dumps(pickle.loads(task.function)(pickle.loads(task.partition)), pickle.HIGHEST_PROTOCOL)
    except FitlineError as error:
        return type(error)(error.code, error.detail)  # Without its causes, which may quote data.
    except (FileNotFoundError, PermissionError):
        return NotFound(
            "dataset_file_missing",
            "A Dask worker cannot open the dataset's file. Give the cluster the service's AWS_* variables or, "
            "without FITLINE_DATASET_URL, its data folder at the same path.",
        )


@cache
def _release() -> str:
    return version("fitline")


def _other_release() -> Unavailable:
    return Unavailable("cluster_mismatch", f"The Dask scheduler and its workers need Fitline {_release()} installed.")
