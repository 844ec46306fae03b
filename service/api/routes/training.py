"""The ways to make a version: fit, refit, update and import; and scoring one on other data."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from service.api.http.bodies import read_body
from service.api.http.parameters import MAX_WAIT, WAIT_HELP, ModelReference, SeesRows, Wait
from service.api.http.repeats import IdempotencyKey, once
from service.api.http.routing import new_router, requires
from service.api.http.state import Service, ServiceDep
from service.api.http.uploads import TABLE_BODY, read_as_table, scratch_folder, spool
from service.api.routes.importing import read_import
from service.api.routes.jobs import SUBMITTED, answer_with_job
from service.errors import Invalid, NotFound, quoted
from service.jobs.requests import UpdateRequest
from service.jobs.tasks import training as tasks
from service.model.decisions import ThresholdField
from service.model.report import TableMetrics
from service.monitoring.figures import FEWEST_ROWS
from service.store.idempotency import Ticket
from service.store.records import Job, ModelVersion
from service.store.references import LIVE
from service.store.store import Store
from service.tabular.options import ReadOptions
from service.tabular.schema import TableInfo
from service.training.catalog import SolverInfo, describe_solvers
from service.training.promotion import check_same_target
from service.training.request import FitRequest, request_of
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


class RefitRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str | None = Field(
        default=None, description="An id or a name. By default, the newest upload with the name of the fit's dataset."
    )
    promote: StrictBool | Literal["if_better"] | None = Field(
        default=None, description="As in a fit. By default the request's own, but a live version's `false` is dropped."
    )


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str = Field(description="A dataset's id or name.", examples=["prices"])
    threshold: ThresholdField = None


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
    submit = partial(_submit_fit, service, request, fit, None)
    job = await once(request, key, fit.model_dump_json(exclude_unset=True).encode, submit, service.store.jobs.get)
    return await answer_with_job(service, response, job, wait)


@router.post("/models/{model}/refit", status_code=202, responses=SUBMITTED)
async def refit_model(
    service: ServiceDep,
    request: Request,
    response: Response,
    model: ModelReference,
    body: RefitRequest | None = None,
    promote: Annotated[Literal["true", "false", "if_better"] | None, Query(description="As in the body.")] = None,
    wait: Wait = 0,
    key: IdempotencyKey = None,
) -> Job:
    """Queue a version's request again, on newer data. Its features stay the same, so its callers keep working."""
    store, asked = service.store, body or RefitRequest()
    name, version = await asyncio.to_thread(store.models.resolve, model)
    fitted = (await service.cache.load(f"{name}@{version}"))[2].model
    if fitted.request is None:
        detail = f"Version {version} of {quoted(name)} was made from coefficients, so it has no request to repeat."
        raise Invalid("no_request", f"{detail} Fit it with POST /models.")
    if promote and asked.promote is not None:
        raise Invalid("invalid_request", "Give `promote` in the query or in the body, not in both.")

    def again() -> FitRequest:
        dataset = _name_of_dataset(store, (fitted.request or {})["dataset"]) if asked.dataset is None else asked.dataset
        fit = request_of(fitted, store.datasets.get(dataset))
        wanted = {"true": True, "false": False}.get(promote, promote) if promote else asked.promote
        if wanted is None and (fit.promote is not False or store.models.find_version(name, LIVE) != version):
            wanted = fit.promote
        changed = fit.model_copy(update={"name": name, "dataset": dataset, "promote": wanted})
        return FitRequest.model_validate(changed.model_dump(exclude_defaults=True))

    base = version if fitted.updates and fitted.estimator.keeps_rows else None

    async def submit(ticket: Ticket | None) -> Job:
        return await _submit_fit(service, request, await asyncio.to_thread(again), base, ticket)

    job = await once(request, key, asked.model_dump_json().encode, submit, store.jobs.get)
    return await answer_with_job(service, response, job, wait)


async def _submit_fit(
    service: Service, request: Request, fit: FitRequest, base: int | None, ticket: Ticket | None
) -> Job:
    def submit(store: Store) -> Job:
        dataset = store.datasets.get(fit.dataset)
        plan = check_fit(fit, dataset, service.settings, store.models.has_where(fit.name, LIVE, fit.where))
        check_same_target(fit, plan.schema.target.name, store.models.target_of(fit.name, LIVE))
        asked = fit.model_dump_json(exclude_unset=True)
        return store.jobs.submit_fit(fit.name, dataset.id, asked, request.scope["request_id"], ticket, base)

    return await asyncio.to_thread(submit, service.store)


def _name_of_dataset(store: Store, reference: str) -> str:
    if not reference:
        detail = "This is one group of another model, with no dataset of its own. Name one in the body, as `dataset`."
        raise Invalid("invalid_request", detail)
    try:
        return store.datasets.get(reference).name
    except NotFound as error:
        error.detail = f"The fit's dataset, {quoted(reference)}, is gone. Name another in the body, as `dataset`."
        raise


@router.post("/models/import", status_code=201, openapi_extra=_IMPORT_BODY)
async def import_model(
    service: ServiceDep, request: Request, response: Response, key: IdempotencyKey = None
) -> ModelVersion:
    """Make the next version of `name` from coefficients or from a `json` export."""
    models = service.store.models
    body = await read_body(request.scope, request.receive, service.settings)

    async def add(ticket: Ticket | None) -> str:
        new = await service.pool.run(read_import, body)
        return f"{new.name}@{await asyncio.to_thread(models.add, new, ticket)}"

    reference = await once(request, key, lambda: body, add, str)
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
    expected = await service.pool.run(tasks.expected_columns, *await asyncio.to_thread(store.models.resolve, model))

    def queue(path: Path, info: TableInfo, ticket: Ticket | None) -> Job:
        asked = UpdateRequest(forgetting=query.forgetting, table=info, promote=query.promote, force=query.force)
        with store.loose_files.adding(path, service.scratch.owner) as file_id:
            return store.jobs.submit_update(
                model, file_id, asked.model_dump_json(), request.scope["request_id"], ticket
            )

    async def submit(ticket: Ticket | None) -> Job:
        return await asyncio.to_thread(queue, *await read_as_table(service, upload, query, expected), ticket)

    async with scratch_folder(service) as folder:
        upload = await spool(request, service, folder)
        job = await once(request, key, upload.digest, submit, store.jobs.get)
    return await answer_with_job(service, response, job, query.wait)


@router.post("/models/{model}/evaluate")
@requires("read")
async def evaluate_model(
    service: ServiceDep, model: ModelReference, body: EvaluationRequest, sees_rows: SeesRows
) -> Evaluation:
    """Score a version on any dataset that has its features and target."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    dataset = await asyncio.to_thread(service.store.datasets.get, body.dataset)
    metrics = await service.pool.run(tasks.score, name, version, dataset, body.threshold)
    if metrics.rows_excluded and metrics.rows < FEWEST_ROWS and not sees_rows:
        detail = f"`where` leaves fewer than {FEWEST_ROWS} rows to score. Figures of so few need the scope `rows`."
        raise Invalid("forbidden", detail)
    return Evaluation(**dict(metrics), model=name, version=version, dataset=dataset.id)


@router.get("/solvers")
def list_solvers() -> list[SolverInfo]:
    """When to use each solver, and its options."""
    return describe_solvers()
