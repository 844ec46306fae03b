"""Keeping score: how a model does on new rows, and whether it has gone stale."""

import asyncio
from typing import Annotated

from fastapi import Query, Request
from pydantic import ConfigDict, Field

from service.api.http.parameters import Cursor, Limit, ModelReference, Page, SeesRows
from service.api.http.repeats import IdempotencyKey, once
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.http.uploads import TABLE_BODY, scratch_folder, spool
from service.jobs.tasks import performance as tasks
from service.monitoring.figures import FEWEST_ROWS
from service.monitoring.verdict import Verdict, verdict
from service.store.idempotency import Ticket
from service.store.records import PerformanceRecord
from service.tabular.options import ReadOptions

router = new_router("models")


class ActualsQuery(ReadOptions):
    model_config = ConfigDict(extra="forbid")


class Performance(Page[PerformanceRecord], Verdict):
    """A version's verdict, and the records of all the model's versions, newest first."""

    model: str
    version: int = Field(description="The version that the verdict is about.")


@router.post("/models/{model}/actuals", status_code=201, openapi_extra=TABLE_BODY)
async def add_actuals(
    service: ServiceDep,
    request: Request,
    model: ModelReference,
    query: Annotated[ActualsQuery, Query()],
    key: IdempotencyKey = None,
) -> PerformanceRecord:
    """Score a version on rows that have its inputs and the target, and record the result. It learns nothing."""
    store = service.store
    name, _ = await asyncio.to_thread(store.models.resolve, model)

    async def record(ticket: Ticket | None) -> PerformanceRecord:
        newest = await asyncio.to_thread(store.performance.newest_version, name)
        _, version = await asyncio.to_thread(store.models.resolve, model)
        new = await service.pool.run(tasks.score_actuals, name, version, upload.path, query.plain())
        added = await asyncio.to_thread(store.performance.add, new, newest, ticket)
        if new.scored and new.scored.lags:
            await service.cache.refresh()
        return added

    async with scratch_folder(service) as folder:
        upload = await spool(request, service, folder)
        return await once(request, key, upload.digest, record, lambda found: store.performance.get(name, int(found)))


@router.get("/models/{model}/performance")
async def get_performance(
    service: ServiceDep, sees_rows: SeesRows, model: ModelReference, cursor: Cursor = None, limit: Limit = 100
) -> Performance:
    """Recent error beside what the fit led one to expect. For a `read` key, figures of under 5 rows are null."""
    store, fewest_rows = service.store, 1 if sees_rows else FEWEST_ROWS
    name, version = await asyncio.to_thread(store.models.resolve, model)
    records, next_cursor = await asyncio.to_thread(store.performance.page, name, cursor, limit)
    monitor = await asyncio.to_thread(store.performance.monitor_to_show, name, version)
    monitor = monitor or await service.pool.run(tasks.blank_monitor, name, version)
    items = [record.of_at_least(fewest_rows) for record in records]
    return Performance(
        model=name, version=version, items=items, next_cursor=next_cursor, **dict(verdict(monitor, fewest_rows))
    )
