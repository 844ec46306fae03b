"""Jobs: follow, list and cancel."""

import asyncio
from typing import Annotated, Any

from fastapi import Path, Query, Response

from service.api.http.parameters import Cursor, Limit, Page, Wait
from service.api.http.problems import Refusal, status_of
from service.api.http.routing import new_router
from service.api.http.state import Service, ServiceDep
from service.store.records import Job, JobStatus

router = new_router("jobs")

JobId = Annotated[str, Path(description="A job's id.")]

SUBMITTED: dict[int | str, dict[str, Any]] = {
    201: {"model": Job, "description": "The job succeeded within `wait`."},
    202: {"description": "The job is queued or running; follow `Location`."},
}


class JobPage(Page[Job]):
    pass


async def answer_with_job(service: Service, response: Response, job: Job, wait: float) -> Job:
    """The answer of a route that has submitted a job."""
    job = await service.waits.until_ended(job, wait)
    location = {"Location": f"/jobs/{job.id}"}
    if job.error:
        status = status_of(job.error.kind, job.error.code)
        raise Refusal(status, job.error.code, job.error.detail, location, job.id)
    if job.status == "cancelled":
        raise Refusal(409, "job_cancelled", f"Job {job.id} was cancelled.", location, job.id)
    response.status_code = 201 if job.status == "succeeded" else 202
    response.headers.update(location)
    return job


@router.get("/jobs")
def list_jobs(
    service: ServiceDep,
    status: JobStatus | None = None,
    model: Annotated[str | None, Query(description="Only the jobs of this model.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> JobPage:
    """Newest first."""
    items, next_cursor = service.store.jobs.page(status, model, cursor, limit)
    return JobPage(items=items, next_cursor=next_cursor)


@router.get("/jobs/{id}")
async def get_job(service: ServiceDep, id: JobId, wait: Wait = 0) -> Job:
    """A job's status and progress. One that failed is still a 200, with its `error`."""
    return await service.waits.until_ended(await asyncio.to_thread(service.store.jobs.get, id), wait)


@router.post("/jobs/{id}/cancel")
def cancel_job(service: ServiceDep, id: JobId) -> Job:
    """A running fit stops within a second, and stores nothing. A 409 if it has succeeded or failed."""
    job = service.store.jobs.cancel(id)
    service.store.loose_files.remove_released()
    return job
