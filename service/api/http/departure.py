"""Stops a request's waiting and its heavy work when its client leaves.

Only those are stopped: a change that has begun is carried through.
"""

import asyncio
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect

_T = TypeVar("_T")

client_left: ContextVar[asyncio.Future[None]] = ContextVar("client_left")
"""Ends when the connection of the current request is lost."""


async def unless_client_leaves(work: Coroutine[Any, Any, _T]) -> _T:
    """The result of `work`; or cancels it, lets it unwind, and raises ClientDisconnect."""
    task = asyncio.create_task(work)
    ends: list[asyncio.Future[Any]] = [task, client_left.get()]
    try:
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    finally:
        if task.cancel():
            await asyncio.wait([task])
    if task.cancelled():
        raise ClientDisconnect
    return task.result()
