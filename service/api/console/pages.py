"""The pages of lists and datasets. Pages only read; the browser sends changes to the API itself."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Request, Response

from service.api.console import forms
from service.api.console.model_pages import read_version
from service.api.console.rendering import Page, page, static_file
from service.api.http.parameters import Cursor
from service.api.http.routing import new_router, requires
from service.api.http.state import Service, ServiceDep
from service.api.routes import datasets, jobs, models, preview, training
from service.errors import FitlineError
from service.store.records import Job

router = new_router("console", include_in_schema=False)

_LIST_LENGTH = 20
_SHORT_LIST_LENGTH = 5


@router.get("/")
@page
def home(
    service: ServiceDep,
    request: Request,
    search: models.Search = None,
    after_model: Cursor = None,
    after_dataset: Cursor = None,
) -> Page:
    pending = jobs.list_jobs(service, "running", limit=_LIST_LENGTH).items
    pending += jobs.list_jobs(service, "queued", limit=_LIST_LENGTH).items
    return "home.html", {
        "models": models.list_models(service, after_model, _LIST_LENGTH, search),
        "search": search or "",
        "stale": service.store.performance.stale(),
        "datasets": datasets.list_datasets(service, None, after_dataset, _LIST_LENGTH),
        "jobs": pending + _latest_failures(service),
        "unlisted": sum(service.store.jobs.depth().values()) - len(pending),
    }


def _latest_failures(service: Service) -> list[Job]:
    """Of the recent jobs, those that failed and have not been followed by another for their model."""
    latest: dict[str, Job] = {}
    for job in jobs.list_jobs(service).items:
        latest.setdefault(job.model, job)
    return [job for job in latest.values() if job.error][:_SHORT_LIST_LENGTH]


@router.get("/console/jobs")
@page
def jobs_page(
    service: ServiceDep,
    request: Request,
    cursor: Cursor = None,
    ids: Annotated[list[str] | None, Query(alias="id", max_length=2 * _LIST_LENGTH)] = None,
) -> Page:
    """With `id`, just those jobs, for a list that is kept up to date."""
    if ids:
        return "jobs.html", {"jobs": list(map(service.store.jobs.get, ids)), "next_cursor": None}
    listed = jobs.list_jobs(service, None, None, cursor, 2 * _LIST_LENGTH)
    return "jobs.html", {"jobs": listed.items, "next_cursor": listed.next_cursor}


@router.get("/console/datasets/{dataset}")
@page
async def dataset_page(
    service: ServiceDep, request: Request, dataset: str, like: Annotated[str | None, Query()] = None
) -> Page:
    """`like` names a version whose request fills in the form."""
    sees_rows = request.scope["caller"].sees_rows
    table = await asyncio.to_thread(datasets.get_dataset, service, dataset, sees_rows)
    earlier = await read_version(service, like) if like else None
    stale = await asyncio.to_thread(service.store.performance.stale_versions, earlier.name) if earlier else ()
    outgrown = earlier and earlier.dataset == table.id and earlier.version in stale
    recent = await asyncio.to_thread(jobs.list_jobs, service)
    first_rows = None
    if sees_rows:
        # A dataset whose files are gone still has its page, to be deleted from.
        with suppress(FitlineError):
            first_rows = await preview.get_first_rows(service, table.id, _SHORT_LIST_LENGTH)
    return "dataset.html", {
        "dataset": table,
        "first_rows": first_rows,
        "jobs": [job for job in recent.items if job.dataset == table.id][:_SHORT_LIST_LENGTH],
        "outgrown": f"{earlier.name}@{earlier.version}" if earlier and outgrown else None,
        "usable": forms.usable_columns(table),
        "asked": forms.fit_defaults(table, earlier),
        "solvers": training.list_solvers(),
    }


@router.get("/console/static/{name}")
@requires("public")
async def console_file(name: str) -> Response:
    return static_file(name)
