"""A look at a dataset before a fit."""

import asyncio
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from service.analysis.preview import ChosenFeatures, FirstRows
from service.api.http.parameters import DatasetReference
from service.api.http.routing import new_router, requires
from service.api.http.state import ServiceDep
from service.jobs.tasks.datasets import choose_features, read_first_rows

router = new_router("datasets")


class FeaturesQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    target: str = Field(examples=["price"])
    exclude: list[str] = Field(default=[], description="Also any column with another role, such as the weights.")
    categorical: list[str] = []
    missing: Literal["drop", "impute", "error"] = "drop"


@router.get("/datasets/{dataset}/rows")
@requires("rows")
async def get_first_rows(
    service: ServiceDep, dataset: DatasetReference, limit: Annotated[int, Query(ge=1, le=100)] = 10
) -> FirstRows:
    """The first rows, as they were read."""
    found = await asyncio.to_thread(service.store.datasets.get, dataset)
    return await service.pool.run(read_first_rows, found, limit)


@router.get("/datasets/{dataset}/features")
async def get_default_features(
    service: ServiceDep, dataset: DatasetReference, query: Annotated[FeaturesQuery, Query()]
) -> ChosenFeatures:
    """The features that a fit with these fields and no `features` would use."""
    found = await asyncio.to_thread(service.store.datasets.get, dataset)
    choice = query.target, query.exclude, query.categorical, query.missing == "drop"
    return await service.pool.run(choose_features, found, *choice)
