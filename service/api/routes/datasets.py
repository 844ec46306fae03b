"""Datasets: upload, register, list, read and delete."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from service.api.http.parameters import Cursor, DatasetReference, Limit, Page, SeesRows
from service.api.http.repeats import IdempotencyKey, once
from service.api.http.routing import new_router
from service.api.http.state import Service, ServiceDep
from service.api.http.uploads import TABLE_BODY, Upload, read_as_table, scratch_folder, spool
from service.errors import Invalid
from service.jobs.tasks.datasets import read_in_place
from service.store.idempotency import Ticket
from service.store.records import Dataset, DatasetSummary
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo

router = new_router("datasets")

_NAME = re.compile(r"(?!\.\.?\Z)[^/\x00-\x1f\x7f]{1,200}")
_AS_IN_UPLOADS = ReadOptions.model_fields


class UploadQuery(ReadOptions):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(
        default=None,
        description="Up to 200 characters, with no slash. Default: the file's name, or else the id.",
        examples=["prices"],
    )


class RegistrationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: str = Field(
        min_length=1,
        max_length=1_000,
        description="A Parquet file or a folder of them: an absolute path on the server, or an `s3://` URL.",
        examples=["s3://warehouse/prices/"],
    )
    name: str | None = Field(
        default=None, description="Up to 200 characters, with no slash. Default: the id.", examples=["prices"]
    )
    types: Annotated[list[str] | None, _AS_IN_UPLOADS["types"]] = None
    missing_values: Annotated[list[str] | None, _AS_IN_UPLOADS["missing_values"]] = None
    decimal: Annotated[Literal[".", ","] | None, _AS_IN_UPLOADS["decimal"]] = None
    date_format: Annotated[str | None, _AS_IN_UPLOADS["date_format"]] = None
    timezone: Annotated[str | None, _AS_IN_UPLOADS["timezone"]] = None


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
    _check_name(query.name)
    async with scratch_folder(service) as folder:
        upload = await spool(request, service, folder)
        read = partial(read_as_table, service, upload, query)
        add = partial(_add, service, read, query.name or _name_of(upload))
        dataset = await once(request, key, upload.digest, add, service.store.datasets.get)
    response.headers["Location"] = f"/datasets/{dataset.id}"
    return dataset


@router.post("/datasets/register", status_code=201)
async def register_dataset(
    service: ServiceDep, request: Request, response: Response, body: RegistrationRequest, key: IdempotencyKey = None
) -> Dataset:
    """Make a dataset of Parquet files under a prefix that the operator allows, without copying them."""
    _check_name(body.name)
    options = ReadOptions(**body.model_dump(exclude={"path", "name"}))
    async with scratch_folder(service) as folder:
        read = partial(service.pool.run, read_in_place, body.path, folder / "manifest", options)
        add = partial(_add, service, read, body.name)
        dataset = await once(request, key, body.model_dump_json().encode, add, service.store.datasets.get)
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


async def _add(
    service: Service, read: Callable[[], Awaitable[tuple[Path, TableInfo]]], name: str | None, ticket: Ticket | None
) -> Dataset:
    path, info = await read()

    def keep() -> Dataset:
        with service.store.loose_files.adding(path, service.scratch.owner) as file_id:
            return service.store.datasets.add(file_id, name or file_id, info, ticket)

    return await asyncio.to_thread(keep)


def _check_name(name: str | None) -> None:
    if name is not None and not _NAME.fullmatch(name):
        raise Invalid("invalid_name", "`name` has 1 to 200 characters, with no slash or control character.")


def _name_of(upload: Upload) -> str | None:
    stem = PurePosixPath(re.sub(r"\.(gz|zst|zip)$", "", upload.filename or "")).stem
    return stem if _NAME.fullmatch(stem) else None
