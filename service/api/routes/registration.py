"""Datasets made from Parquet files that stay where they are."""

import asyncio
from typing import Annotated, Literal

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, Field

from service.api.http.parameters import IdempotencyKey, ticket_for
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.http.uploads import scratch_folder
from service.api.routes.datasets import check_name
from service.jobs.tasks.registration import read_in_place
from service.store.idempotency import Repeated, check_unused
from service.store.records import Dataset
from service.tabular.options import ReadOptions

router = new_router("datasets")

_AS_IN_UPLOADS = ReadOptions.model_fields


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


@router.post("/datasets/register", status_code=201)
async def register_dataset(
    service: ServiceDep, request: Request, response: Response, body: RegistrationRequest, key: IdempotencyKey = None
) -> Dataset:
    """Make a dataset of Parquet files under a prefix that the operator allows, without copying them."""
    check_name(body.name)
    store = service.store
    options = ReadOptions(**body.model_dump(exclude={"path", "name"}))
    ticket = ticket_for(request, key, body.model_dump_json().encode()) if key else None
    async with scratch_folder(service) as folder:
        manifest = folder / "manifest"

        def keep() -> Dataset:
            with store.loose_files.adding(manifest, service.scratch.owner) as file_id:
                return store.datasets.add(file_id, body.name or file_id, info, ticket)

        try:
            await asyncio.to_thread(check_unused, store.database, ticket)
            info = await service.pool.run(read_in_place, body.path, manifest, options)
            dataset = await asyncio.to_thread(keep)
        except Repeated as repeated:
            dataset = await asyncio.to_thread(store.datasets.get, repeated.result)
    response.headers["Location"] = f"/datasets/{dataset.id}"
    return dataset
