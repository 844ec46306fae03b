"""The ways to make a version: fit, update and import; and scoring one on other data."""

import asyncio
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from service.api.http.bodies import read_body
from service.api.http.parameters import MAX_WAIT, WAIT_HELP, IdempotencyKey, ModelReference, Wait, ticket_for
from service.api.http.routing import new_router, requires
from service.api.http.state import ServiceDep
from service.api.http.uploads import TABLE_BODY, read_as_table, scratch_folder, spool
from service.api.routes.importing import read_import
from service.api.routes.jobs import SUBMITTED, answer_with_job
from service.jobs.requests import UpdateRequest
from service.jobs.tasks import training as tasks
from service.model.report import TableMetrics
from service.store.idempotency import Repeated, check_unused
from service.store.records import Job, ModelVersion
from service.store.references import LIVE
from service.tabular.options import ReadOptions
from service.training.catalog import SolverInfo, describe_solvers
from service.training.promotion import check_same_target
from service.training.request import FitRequest
from service.training.resolve import check_fit

router = new_router("models")

_IMPORT_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ImportRequest"}}},
    }
}


class ObservationsQuery(ReadOptions):
    model_config = ConfigDict(extra="forbid")

    forgetting: float = Field(
        default=1, gt=0, le=1, description="The weight that the old rows keep; 1 forgets nothing."
    )
    promote: bool | None = Field(
        default=None,
        description="By default the alias that `model` names moves. `false` moves none; `true` after a number, `live`.",
    )
    force: bool = Field(default=False, description="Take in rows that look implausible, or like a repeat.")
    wait: float = Field(default=0, ge=0, le=MAX_WAIT, description=WAIT_HELP)


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str = Field(description="A dataset's id or name.", examples=["prices"])


class Evaluation(TableMetrics):
    """A version's metrics on a dataset."""

    model: str
    version: int
    dataset: str


@router.post("/models", status_code=202, responses=SUBMITTED)
async def fit_model(
    service: ServiceDep,
    request: Request,
    response: Response,
    fit: FitRequest,
    wait: Wait = 0,
    key: IdempotencyKey = None,
) -> Job:
    """Queue a fit of the next version of `name`. If it fails within `wait`, its problem is the answer."""
    store = service.store
    asked = fit.model_dump_json(exclude_unset=True)
    ticket = ticket_for(request, key, asked.encode()) if key else None

    def submit() -> Job:
        try:
            check_unused(store.database, ticket)
            dataset = store.datasets.get(fit.dataset)
            plan = check_fit(fit, dataset, service.settings)
            check_same_target(fit, plan.schema.target.name, store.models.target_of(fit.name, LIVE))
            return store.jobs.submit_fit(fit.name, dataset.id, asked, request.scope["request_id"], ticket)
        except Repeated as repeated:
            return store.jobs.get(repeated.result)

    return await answer_with_job(service, response, await asyncio.to_thread(submit), wait)


@router.post("/models/import", status_code=201, openapi_extra=_IMPORT_BODY)
async def import_model(
    service: ServiceDep, request: Request, response: Response, key: IdempotencyKey = None
) -> ModelVersion:
    """Make the next version of `name` from coefficients or from a `json` export."""
    models = service.store.models
    body = await read_body(request.scope, request.receive, service.settings)
    ticket = await asyncio.to_thread(ticket_for, request, key, body) if key else None
    new = await service.pool.run(read_import, body)
    try:
        reference = f"{new.name}@{await asyncio.to_thread(models.add, new, ticket)}"
    except Repeated as repeated:
        reference = repeated.result
    await service.cache.refresh()
    response.headers["Location"] = f"/models/{reference}"
    return await asyncio.to_thread(models.get, reference)


@router.post("/models/{model}/observations", status_code=202, responses=SUBMITTED, openapi_extra=TABLE_BODY)
async def add_observations(
    service: ServiceDep,
    request: Request,
    response: Response,
    model: ModelReference,
    query: Annotated[ObservationsQuery, Query()],
    key: IdempotencyKey = None,
) -> Job:
    """Queue an update from new rows alone. The alias that `model` names moves to the new version."""
    store = service.store
    expected = await service.pool.run(tasks.check_updatable, *await asyncio.to_thread(store.models.resolve, model))
    async with scratch_folder(service) as folder:
        upload = await spool(request, service, folder)
        ticket = ticket_for(request, key, await asyncio.to_thread(upload.digest)) if key else None

        def submit() -> Job:
            asked = UpdateRequest(
                forgetting=query.forgetting, table=info, promote=query.promote, force=query.force
            ).model_dump_json()
            with store.loose_files.adding(path, service.scratch.owner) as file_id:
                return store.jobs.submit_update(model, file_id, asked, request.scope["request_id"], ticket)

        try:
            await asyncio.to_thread(check_unused, store.database, ticket)
            path, info = await read_as_table(service, upload, query, expected)
            job = await asyncio.to_thread(submit)
        except Repeated as repeated:
            job = await asyncio.to_thread(store.jobs.get, repeated.result)
    return await answer_with_job(service, response, job, query.wait)


@router.post("/models/{model}/evaluate")
@requires("read")
async def evaluate_model(service: ServiceDep, model: ModelReference, body: EvaluationRequest) -> Evaluation:
    """Score a version on any dataset that has its features and target."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    dataset = await asyncio.to_thread(service.store.datasets.get, body.dataset)
    metrics = await service.pool.run(tasks.score, name, version, dataset)
    return Evaluation(**dict(metrics), model=name, version=version, dataset=dataset.id)


@router.get("/solvers")
def list_solvers() -> list[SolverInfo]:
    """When to use each solver, and its options."""
    return describe_solvers()
