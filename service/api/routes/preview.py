"""A look at a dataset before a fit."""

import asyncio
from typing import Annotated

from fastapi import Query

from service.analysis.preview import ChosenFeatures, FeaturesQuery, FirstRows
from service.api.http.parameters import DatasetReference
from service.api.http.routing import new_router, requires
from service.api.http.state import ServiceDep
from service.jobs.tasks.datasets import choose_features, read_first_rows

router = new_router("datasets")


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
    return await service.pool.run(choose_features, found, query)
