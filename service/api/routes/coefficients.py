"""A model's coefficients, by the page or as a table."""

import asyncio
import re
from typing import Any

from fastapi import Request, Response

from service.api.http.parameters import Cursor, Limit, ModelReference, Page
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.http.uploads import scratch_folder
from service.api.routes.table_formats import MEDIA_TYPES, TABLE_CONTENT, accepted_format
from service.errors import Invalid
from service.jobs.tasks.coefficients import read_coefficients, write_coefficients
from service.model.report import Coefficient

router = new_router("models")

# A cursor names its version, so that a promotion between two pages cannot mix two fits.
_CURSOR = re.compile(r"([1-9][0-9]{0,8})-([0-9]{1,12})")
_WHOLE: dict[int | str, dict[str, Any]] = {200: {"content": TABLE_CONTENT}}


class CoefficientPage(Page[Coefficient]):
    model: str
    version: int


@router.get("/models/{model}/coefficients", response_model=CoefficientPage, responses=_WHOLE)
async def list_coefficients(
    service: ServiceDep, request: Request, model: ModelReference, cursor: Cursor = None, limit: Limit = 100
) -> CoefficientPage | Response:
    """In the model's order. With `Accept: text/csv`, Parquet or Arrow, all of them as one table."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    if output := accepted_format(request.headers.get("accept", ""), or_json=True):
        async with scratch_folder(service) as folder:
            await service.pool.run(write_coefficients, name, version, folder / "table", output)
            content = await asyncio.to_thread((folder / "table").read_bytes)
        return Response(content, media_type=MEDIA_TYPES[output], headers={"Fitline-Model": f"{name}@{version}"})
    start = 0
    if cursor:
        if not (found := _CURSOR.fullmatch(cursor)):
            raise Invalid("invalid_cursor", "`cursor` must be the `next_cursor` of an earlier page of this list.")
        version, start = map(int, found.groups())
    items = await service.pool.run(read_coefficients, name, version, start, limit + 1)
    following = f"{version}-{start + limit}" if len(items) > limit else None
    return CoefficientPage(items=items[:limit], next_cursor=following, model=name, version=version)
