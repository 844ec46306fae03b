"""Datasets: upload, list, read and delete."""

import asyncio
import re
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import ConfigDict, Field

from service.api.http.parameters import Cursor, DatasetReference, IdempotencyKey, Limit, Page, SeesRows, ticket_for
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.http.uploads import TABLE_BODY, Upload, read_as_table, scratch_folder, spool
from service.errors import Invalid
from service.store.idempotency import Repeated, check_unused
from service.store.records import Dataset, DatasetSummary
from service.tabular.options import ReadOptions

router = new_router("datasets")

_NAME = re.compile(r"(?!\.\.?\Z)[^/\x00-\x1f\x7f]{1,200}")


class UploadQuery(ReadOptions):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(
        default=None,
        description="Up to 200 characters, with no slash. Default: the file's name, or else the id.",
        examples=["prices"],
    )


class DatasetPage(Page[DatasetSummary]):
    pass


@router.post("/datasets", status_code=201, openapi_extra=TABLE_BODY)
async def upload_dataset(
    service: ServiceDep,
    request: Request,
    response: Response,
    query: Annotated[UploadQuery, Query()],
    key: IdempotencyKey = None,
) -> Dataset:
    """Store a table. The answer says how it was read, with each column's type."""
    check_name(query.name)
    store = service.store
    async with scratch_folder(service) as folder:
        upload = await spool(request, service, folder)
        ticket = ticket_for(request, key, await asyncio.to_thread(upload.digest)) if key else None

        def keep() -> Dataset:
            with store.loose_files.adding(path, service.scratch.owner) as file_id:
                return store.datasets.add(file_id, query.name or _name_of(upload) or file_id, info, ticket)

        try:
            await asyncio.to_thread(check_unused, store.database, ticket)
            path, info = await read_as_table(service, upload, query)
            dataset = await asyncio.to_thread(keep)
        except Repeated as repeated:
            dataset = await asyncio.to_thread(store.datasets.get, repeated.result)
    response.headers["Location"] = f"/datasets/{dataset.id}"
    return dataset


@router.get("/datasets")
def list_datasets(
    service: ServiceDep,
    name: Annotated[str | None, Query(description="Only the uploads of this name.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> DatasetPage:
    """Newest first."""
    items, next_cursor = service.store.datasets.page(name, cursor, limit)
    return DatasetPage(items=items, next_cursor=next_cursor)


@router.get("/datasets/{dataset}")
def get_dataset(service: ServiceDep, dataset: DatasetReference, sees_rows: SeesRows = False) -> Dataset:
    """A dataset's columns, and how it was read. The levels of an identifier need a `rows` key."""
    found = service.store.datasets.get(dataset)
    for column in found.columns:
        if column.identifier and not sees_rows:
            column.levels = None
    return found


@router.delete("/datasets/{dataset}", status_code=204)
def delete_dataset(service: ServiceDep, dataset: DatasetReference) -> None:
    """Models fitted on it go on predicting. A 409 while a job still needs it."""
    service.store.datasets.delete(dataset)


def check_name(name: str | None) -> None:
    if name is not None and not _NAME.fullmatch(name):
        raise Invalid("invalid_name", "`name` has 1 to 200 characters, with no slash or control character.")


def _name_of(upload: Upload) -> str | None:
    stem = PurePosixPath(re.sub(r"\.(gz|zst|zip)$", "", upload.filename or "")).stem
    return stem if _NAME.fullmatch(stem) else None
