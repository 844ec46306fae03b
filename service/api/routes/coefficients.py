"""A model's coefficients, by the page or as a table."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import Field

from service.api.http.parameters import Cursor, Limit, ModelReference, Page
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.http.uploads import ScratchResponse
from service.api.routes.group_query import KEYS_IN_QUERY, WITHHELD_HELP, keys_beside, page_start
from service.api.routes.table_formats import MEDIA_TYPES, TABLE_CONTENT, accepted_format
from service.jobs.tasks.coefficients import ListedCoefficient, read_coefficients, write_coefficients
from service.serving.choosing import GroupQuery

router = new_router("models")

_WHOLE: dict[int | str, dict[str, Any]] = {200: {"content": TABLE_CONTENT}}


class CoefficientPage(Page[ListedCoefficient]):
    model: str
    version: int
    withheld: int = Field(default=0, description=WITHHELD_HELP)


@router.get(
    "/models/{model}/coefficients", response_model=CoefficientPage, responses=_WHOLE, openapi_extra=KEYS_IN_QUERY
)
async def list_coefficients(
    service: ServiceDep,
    request: Request,
    model: ModelReference,
    keys: Annotated[GroupQuery, keys_beside("term", "cursor", "limit")],
    term: Annotated[str | None, Query(description="Only this term's.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> CoefficientPage | Response:
    """In the model's order, group by group. With `Accept: text/csv`, Parquet or Arrow, all of them as one table."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    if output := accepted_format(request.headers.get("accept", ""), or_json=True):
        reference = f"{name}@{version}"
        async with ScratchResponse.written(service) as response:
            withheld = await service.pool.run(write_coefficients, reference, keys, term, response.file, output)
            response.headers.update({"Fitline-Model": reference, "Fitline-Withheld": str(withheld)})
            response.headers["Content-Type"] = MEDIA_TYPES[output] + "; charset=utf-8" * (output == "csv")
        return response
    version, start = page_start(cursor, version)
    items, withheld = await service.pool.run(
        read_coefficients, f"{name}@{version}", keys, term, slice(start, start + limit + 1)
    )
    following = f"{version}-{start + limit}" if len(items) > limit else None
    return CoefficientPage(items=items[:limit], next_cursor=following, model=name, version=version, withheld=withheld)
