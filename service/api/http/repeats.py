"""A request that carries an `Idempotency-Key` is carried out once, however often it is sent."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

from fastapi import Header, Request

from service.store.idempotency import Repeated, Ticket, check_unused

_T = TypeVar("_T")

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="For a day, a repeat of the request with this key gets what the first one made.",
    ),
]


async def once(
    request: Request,
    key: str | None,
    content: Callable[[], bytes],
    make: Callable[[Ticket | None], Awaitable[_T]],
    find: Callable[[str], _T],
) -> _T:
    """What `make` stores with the ticket; or, for a repeat of that `content`, what `find` reads of the first."""
    try:
        return await make(await asyncio.to_thread(_unused_ticket, request, key, content) if key else None)
    except Repeated as repeated:
        return await asyncio.to_thread(find, repeated.result)


def _unused_ticket(request: Request, key: str, content: Callable[[], bytes]) -> Ticket:
    """Keys are each caller's own. A retry may wait for a different time and still be the same request."""
    query = sorted(item for item in request.query_params.multi_items() if item[0] != "wait")
    owned = ascii([request.scope["caller"].key_id, key]).encode()
    asked = ascii([request.scope["path"], query]).encode() + content()
    ticket = Ticket(hashlib.sha256(owned).hexdigest(), hashlib.sha256(asked).hexdigest())
    check_unused(request.scope["service"].store.database, ticket)
    return ticket
