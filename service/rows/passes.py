"""Where passes over the data run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from service.memory import reuse_freed_memory
from service.tabular.table import Partition
from service.threads import ordered_map

T = TypeVar("T")


def merged(parts: Iterable[T | None], merge: Callable[[T, T], T]) -> T | None:
    """Left to right, so that the result never depends on which part was ready first."""
    result = None
    for part in parts:
        if part is not None:
            result = part if result is None else merge(result, part)
    return result


class Passes(ABC):
    """Maps a function over a table's partitions, and tells whoever waits what the work has come to."""

    def __init__(self, report: Callable[[str, float | None], None] | None = None) -> None:
        self._report = report

    def stage(self, name: str, share: float | None = None) -> None:
        """Reports a stage. `share` is how much of the job is done, where that is known."""
        if self._report:
            self._report(name, share)

    @abstractmethod
    def map(
        self, function: Callable[[Partition], T], partitions: Sequence[Partition], threaded: bool = True
    ) -> Iterator[T]:
        """`function` of each partition, in order. Work that is mostly Python is faster if not `threaded`."""


class LocalPasses(Passes):
    def map(
        self, function: Callable[[Partition], T], partitions: Sequence[Partition], threaded: bool = True
    ) -> Iterator[T]:
        pool, threads = _threads()
        if threaded and len(partitions) > 1:
            return ordered_map(pool, function, partitions, ahead=2 * threads)
        return map(function, partitions)


@cache
def prepare_for_passes() -> None:
    reuse_freed_memory()
    # Partitions use the cores. BLAS threads on top would fight them, and make results depend on the machine.
    import_module("scipy.linalg")
    threadpool_limits(1, "blas")


@cache
def _threads() -> tuple[ThreadPoolExecutor, int]:
    prepare_for_passes()
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Results are checked for overflow, and NumPy's own warnings would only clutter the log.
    return ThreadPoolExecutor(count, "pass", partial(np.seterr, all="ignore")), count


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """The function of each item, on this machine's threads: for work on arrays that are in memory."""
    return _threads()[0].map(function, items)
