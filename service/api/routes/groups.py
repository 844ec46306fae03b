"""A grouped model's groups, with their metrics and the reasons why some have no fit."""

import asyncio
from typing import Annotated

from fastapi import Query
from pydantic import Field

from service.api.http.parameters import Cursor, Limit, ModelReference, Page
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.routes.group_query import KEYS_IN_QUERY, WITHHELD_HELP, keys_beside, page_start
from service.jobs.tasks.groups import Group, GroupStatus, read_groups
from service.serving.choosing import GroupQuery

router = new_router("models")

Search = Annotated[
    str | None, Query(max_length=200, description="Text that the keys contain, whatever its case and accents.")
]
Sort = Annotated[
    str | None,
    Query(max_length=50, description="A metric, such as `r2` or `test.rmse`; `-rmse` for the largest first."),
]


class GroupPage(Page[Group]):
    model: str
    version: int
    total: int = Field(description="How many groups match, on all pages.")
    withheld: int = Field(default=0, description=WITHHELD_HELP)


@router.get("/models/{model}/groups", openapi_extra=KEYS_IN_QUERY)
async def list_groups(
    service: ServiceDep,
    model: ModelReference,
    keys: Annotated[GroupQuery, keys_beside("search", "status", "sort", "cursor", "limit")],
    search: Search = None,
    status: GroupStatus | None = None,
    sort: Sort = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> GroupPage:
    """The groups of a model with `group_by`, by default in the order of their keys."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    version, start = page_start(cursor, version)
    page = slice(start, start + limit)
    items, total, withheld = await service.pool.run(read_groups, f"{name}@{version}", keys, search, status, sort, page)
    following = f"{version}-{page.stop}" if total > page.stop else None
    return GroupPage(items=items, next_cursor=following, model=name, version=version, total=total, withheld=withheld)
