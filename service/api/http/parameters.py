"""Parameters and shapes that several resources share."""

from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, Field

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


async def _sees_rows(request: Request) -> bool:
    return bool(request.scope["caller"].sees_rows)


SeesRows = Annotated[bool, Depends(_sees_rows)]
"""Whether the caller's key may see single rows of data."""


class Page(BaseModel, Generic[_Item]):
    items: list[_Item]
    next_cursor: str | None = Field(description="Null on the last page.")
