"""The pages. They only read, through the API's own operations; the browser sends changes to the API itself."""

import asyncio
from typing import Annotated

from fastapi import Query, Request, Response

from service.api.console import forms, wording
from service.api.console.rendering import Page, page, static_file
from service.api.http.parameters import Cursor
from service.api.http.routing import new_router, requires
from service.api.http.state import ServiceDep
from service.api.routes import datasets, jobs, models, training
from service.plots.catalog import OF_ROWS, plots_of

router = new_router("console", include_in_schema=False)

_LIST_LENGTH = 20
_VERSIONS_SIDE_BY_SIDE = 5


@router.get("/")
@page
async def home(service: ServiceDep, request: Request, after_model: Cursor = None, after_dataset: Cursor = None) -> Page:
    def read() -> Page:
        running, queued = (jobs.list_jobs(service, status, limit=3).items for status in ("running", "queued"))
        return "home.html", {
            "models": models.list_models(service, after_model, _LIST_LENGTH),
            "datasets": datasets.list_datasets(service, None, after_dataset, _LIST_LENGTH),
            "jobs": running + queued,
        }

    return await asyncio.to_thread(read)


@router.get("/console/datasets/{dataset}")
@page
async def dataset_page(
    service: ServiceDep, request: Request, dataset: str, like: Annotated[str | None, Query()] = None
) -> Page:
    """`like` names a version whose request fills in the form."""
    table = await asyncio.to_thread(datasets.get_dataset, service, dataset)
    earlier = await asyncio.to_thread(models.get_model, service, like) if like else None
    return "dataset.html", {
        "dataset": table,
        "usable": forms.usable_columns(table),
        "asked": forms.fit_defaults(table, earlier.request if earlier else None),
        "solvers": training.list_solvers(),
    }


@router.get("/console/models/{model}")
@page
async def model_page(service: ServiceDep, request: Request, model: str) -> Page:
    name, number, predictor = await service.cache.load(model)
    version = await asyncio.to_thread(models.get_model, service, f"{name}@{number}")
    dataset = await asyncio.to_thread(service.store.datasets.find, version.dataset) if version.dataset else None
    return "model.html", {
        "model": version,
        "dataset": dataset,
        "equations": wording.equations(version),
        "features": predictor.schema.features,
        "interval": forms.offered_interval(predictor),
        "plots": [plot for plot in plots_of(predictor.model) if dataset or plot not in OF_ROWS],
    }


@router.get("/console/models/{name}/versions")
@page
async def versions_page(service: ServiceDep, request: Request, name: str, cursor: Cursor = None) -> Page:
    def read() -> Page:
        listed = models.list_versions(service, name, cursor, _VERSIONS_SIDE_BY_SIDE)
        versions = [models.get_model(service, f"{name}@{item.version}") for item in listed.items]
        return "versions.html", {
            "name": name,
            "versions": versions,
            "estimates": wording.estimates_by_term(versions),
            "next_cursor": listed.next_cursor,
            "changes": models.list_alias_changes(service, name, None, 10).items,
        }

    return await asyncio.to_thread(read)


@router.get("/console/static/{name}")
@requires("public")
async def console_file(name: str) -> Response:
    return static_file(name)
