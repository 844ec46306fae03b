"""The rows of a time series' backtest, by the page or as a table."""

import asyncio
from typing import Annotated
from urllib.parse import quote

from fastapi import Request, Response

from service.api.http.parameters import Cursor, Limit, ModelReference, Page
from service.api.http.routing import new_router, requires
from service.api.http.state import ServiceDep
from service.api.http.uploads import ScratchResponse
from service.api.routes.group_query import KEYS_IN_QUERY, keys_beside, page_start
from service.api.routes.table_formats import MEDIA_TYPES, TABLE_CONTENT, accepted_format
from service.jobs.tasks.backtest import BacktestRow, read_backtest, write_backtest
from service.serving.choosing import GroupQuery

router = new_router("models")


class BacktestPage(Page[BacktestRow]):
    model: str
    version: int


@router.get(
    "/models/{model}/backtest",
    response_model=BacktestPage,
    responses={200: {"content": TABLE_CONTENT}},
    openapi_extra=KEYS_IN_QUERY,
)
@requires("rows")
async def list_backtest(
    service: ServiceDep,
    request: Request,
    model: ModelReference,
    keys: Annotated[GroupQuery, keys_beside("cursor", "limit")],
    cursor: Cursor = None,
    limit: Limit = 100,
) -> BacktestPage | Response:
    """The rows behind `metrics.horizon`. With `Accept: text/csv`, Parquet or Arrow, all of them as one table."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    if output := accepted_format(request.headers.get("accept", ""), or_json=True):
        async with ScratchResponse.written(service) as response:
            await service.pool.run(write_backtest, f"{name}@{version}", keys, response.file, output)
            response.headers.update({"Content-Type": MEDIA_TYPES[output], "Fitline-Model": f"{quote(name)}@{version}"})
        return response
    version, start = page_start(cursor, version)
    items = await service.pool.run(read_backtest, f"{name}@{version}", keys, slice(start, start + limit + 1))
    following = f"{version}-{start + limit}" if len(items) > limit else None
    return BacktestPage(items=items[:limit], next_cursor=following, model=name, version=version)
