"""What a model's features do to its predictions, and the value of one that gives a wanted prediction."""

import asyncio
from typing import Annotated

from fastapi import Query

from service.analysis.effects.report import Effects, FeaturesQuery, ScenarioRequest
from service.analysis.solve import Solution, SolveRequest
from service.api.http.parameters import ModelReference, SeesRows
from service.api.http.routing import new_router, requires
from service.api.http.state import Service, ServiceDep
from service.api.routes.group_query import KEYS_IN_QUERY, keys_beside
from service.errors import NotFound
from service.jobs.tasks import analysis
from service.serving.choosing import GroupQuery

router = new_router("analysis")


class ModelEffects(Effects):
    model: str
    version: int


class ModelSolution(Solution):
    model: str
    version: int


@router.get("/models/{model}/effects", openapi_extra=KEYS_IN_QUERY)
async def get_effects(
    service: ServiceDep,
    model: ModelReference,
    query: Annotated[FeaturesQuery, Query()],
    keys: Annotated[GroupQuery, keys_beside(*FeaturesQuery.model_fields)],
) -> ModelEffects:
    """Each feature's average slope, or each level against its baseline, in the target's units or as a probability."""
    return await _effects(service, model, query, keys)


@router.post("/models/{model}/effects", openapi_extra=KEYS_IN_QUERY)
@requires("read")
async def compare_scenarios(
    service: ServiceDep, model: ModelReference, body: ScenarioRequest, keys: Annotated[GroupQuery, keys_beside()]
) -> ModelEffects:
    """The mean or the total prediction with some values set, less that with others, or less the actual target."""
    return await _effects(service, model, body, keys)


@router.post("/models/{model}/solve")
@requires("read")
async def solve_for(
    service: ServiceDep, model: ModelReference, body: SolveRequest, sees_rows: SeesRows
) -> ModelSolution:
    """The value of one feature that gives a wanted prediction, with bounds from inverting the interval."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    found = await service.pool.run(analysis.solve_for, name, version, body, sees_rows)
    return ModelSolution(**dict(found), model=name, version=version)


async def _effects(
    service: Service, model: str, request: FeaturesQuery | ScenarioRequest, keys: GroupQuery
) -> ModelEffects:
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    dataset = None if request.dataset is None else await asyncio.to_thread(service.store.datasets.get, request.dataset)
    try:
        found = await service.pool.run(analysis.estimate_effects, name, version, request, dataset, keys)
    except NotFound as error:
        if error.code == "training_data_gone":
            error.detail += " Name a `dataset` to average over."
        raise
    return ModelEffects(**dict(found), model=name, version=version)
