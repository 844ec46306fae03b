"""Separate threads for each kind of blocking call, so that a queue of one kind holds up no other.

`asyncio.to_thread` runs in the current lane, which the gateway sets from the request's route.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

Lane = Literal["upkeep", "health", "metrics", "aliases", "writes", "reads", "predictions", "decompression"]

# Most of these wait, on the database or the disk. `upkeep` has one for each background chore, and some to spare.
_THREADS: dict[Lane, int] = {
    "upkeep": 8,
    "health": 4,
    "metrics": 2,
    "aliases": 4,
    "writes": 24,
    "reads": 16,
    "predictions": 8,
    "decompression": 1,
}

current_lane: ContextVar[Lane] = ContextVar("current_lane", default="upkeep")


class Lanes(ThreadPoolExecutor):
    """The event loop's default executor, which hands each call to the threads of the current lane."""

    def __init__(self) -> None:
        super().__init__(1)
        self._lanes = {lane: ThreadPoolExecutor(threads, lane) for lane, threads in _THREADS.items()}
        self._calls: dict[Lane, set[Future[Any]]] = {lane: set() for lane in _THREADS}

    def submit(self, call: Callable[_P, _T], /, *arguments: _P.args, **keywords: _P.kwargs) -> Future[_T]:
        lane = current_lane.get()
        future = self._lanes[lane].submit(call, *arguments, **keywords)
        self._calls[lane].add(future)
        future.add_done_callback(self._calls[lane].discard)
        return future

    def queued(self, lane: Lane) -> int:
        return max(len(self._calls[lane]) - _THREADS[lane], 0)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for threads in self._lanes.values():
            threads.shutdown(wait, cancel_futures=cancel_futures)


async def in_lane(lane: Lane, call: Callable[[], _T]) -> _T:
    token = current_lane.set(lane)
    try:
        return await asyncio.to_thread(call)
    finally:
        current_lane.reset(token)
