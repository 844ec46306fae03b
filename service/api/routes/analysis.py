"""A dataset's profile and a model's diagnostics and tests."""

import asyncio
from typing import Annotated

from fastapi import Query

from service.analysis.anova import Anova
from service.analysis.diagnostics_report import Diagnostics
from service.analysis.profile_report import Profile
from service.api.http.parameters import DatasetReference, ModelReference, SeesRows
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.routes.group_query import KEYS_IN_QUERY, keys_beside
from service.jobs.tasks import analysis
from service.serving.choosing import GroupQuery

router = new_router("analysis")

Keys = Annotated[GroupQuery, keys_beside()]


class DatasetProfile(Profile):
    dataset: str


class ModelDiagnostics(Diagnostics):
    model: str
    version: int


class ModelAnova(Anova):
    model: str
    version: int


@router.get("/datasets/{dataset}/profile")
async def get_profile(service: ServiceDep, dataset: DatasetReference, sees_rows: SeesRows) -> DatasetProfile:
    """Each column's range, mean, spread and levels, and the correlation matrix."""
    found = await asyncio.to_thread(service.store.datasets.get, dataset)
    profile = await service.pool.run(analysis.profile_dataset, found)
    for column in profile.columns:
        if not sees_rows and (declared := found.find(column.name)) and declared.identifier:
            column.levels = None
    return DatasetProfile(**dict(profile), dataset=found.id)


@router.get("/models/{model}/diagnostics", openapi_extra=KEYS_IN_QUERY)
async def get_diagnostics(
    service: ServiceDep, model: ModelReference, sees_rows: SeesRows, keys: Keys
) -> ModelDiagnostics:
    """Checks of a version's assumptions on the rows that it was fitted on, each with advice."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    diagnostics = await service.pool.run(analysis.diagnose_model, name, version, keys)
    if diagnostics.influence.rows and not sees_rows:
        diagnostics.influence.rows = []
        diagnostics.influence.advice += " Listing the rows needs the scope `rows`."
    return ModelDiagnostics(**dict(diagnostics), model=name, version=version)


@router.get("/models/{model}/anova", openapi_extra=KEYS_IN_QUERY)
async def get_anova(
    service: ServiceDep,
    model: ModelReference,
    keys: Annotated[GroupQuery, keys_beside("terms")],
    terms: Annotated[str | None, Query(max_length=2_000, description="Test these together, such as `a,b`.")] = None,
) -> ModelAnova:
    """A type II test of each term as a whole, under the model's own standard errors."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    tests = await service.pool.run(analysis.analyse_terms, name, version, keys, terms)
    return ModelAnova(**dict(tests), model=name, version=version)
