"""Parameters and shapes that several resources share."""

import hashlib
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Header, Path, Query, Request
from pydantic import BaseModel, Field

from service.store.idempotency import Ticket

_Item = TypeVar("_Item")

MAX_WAIT = 3_600
WAIT_HELP = "Seconds to wait for the job to end before answering."

Wait = Annotated[float, Query(ge=0, le=MAX_WAIT, description=WAIT_HELP)]
Cursor = Annotated[str | None, Query(max_length=1_000, description="The `next_cursor` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1_000, description="Most items on the page.")]
ModelName = Annotated[str, Path(description="A model's name.", examples=["stock"])]
ModelReference = Annotated[
    str, Path(description="`stock` for the live version, `stock@3` or `stock@staging`.", examples=["stock"])
]
DatasetReference = Annotated[
    str, Path(description="An id, or a name for the newest upload of that name.", examples=["prices"])
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="For a day, a repeat of the request with this key gets what the first one made.",
    ),
]


async def _sees_rows(request: Request) -> bool:
    return bool(request.scope["caller"].sees_rows)


SeesRows = Annotated[bool, Depends(_sees_rows)]
"""Whether the caller's key may see single rows of data."""


class Page(BaseModel, Generic[_Item]):
    items: list[_Item]
    next_cursor: str | None = Field(description="Null on the last page.")


def ticket_for(request: Request, key: str, content: bytes) -> Ticket:
    """Keys are each caller's own. A retry may wait for a different time and still be the same request."""
    query = sorted(item for item in request.query_params.multi_items() if item[0] != "wait")
    owned = ascii([request.scope["caller"].key_id, key]).encode()
    asked = ascii([request.scope["path"], query]).encode() + content
    return Ticket(hashlib.sha256(owned).hexdigest(), hashlib.sha256(asked).hexdigest())
