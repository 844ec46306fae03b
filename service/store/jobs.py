"""Jobs as callers see them: submitted, read and cancelled. leases.py is the workers' side."""

from bisect import bisect_left
from datetime import timedelta
from typing import Any

import orjson
from sqlalchemy import Connection, Row, bindparam, func, select

from service.errors import Conflict, NotFound, Unavailable, quoted
from service.store.aliases import resolve
from service.store.damaged_rows import intact_page, naming_damaged_row
from service.store.database import Database, announce, new_id, now
from service.store.datasets import unknown_dataset
from service.store.idempotency import Ticket, redeem
from service.store.loose_files import keep, release
from service.store.records import PENDING, Job, JobError, JobStatus
from service.store.references import split_reference
from service.store.signals import ENDED, QUEUED
from service.store.tables import datasets, job_times, jobs

JOB_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)
"""The upper bounds of the histogram's buckets. Stored counts go by position, so these may not change."""

_COLUMNS = [column for column in jobs.c if column.name != "request"]
_BY_ID = select(*_COLUMNS).where(jobs.c.id == bindparam("id"))
_INSERT = jobs.insert().returning(*_COLUMNS)
_QUEUED = select(func.count()).where(jobs.c.status == "queued")
_DATASET = select(datasets.c.id).filter_by(id=bindparam("id"))
_CHANGE = jobs.update().filter_by(id=bindparam("job"))
_COUNT = (
    job_times.update()
    .filter_by(status=bindparam("outcome"), bucket=bindparam("place"))
    .values(jobs=job_times.c.jobs + 1, seconds=job_times.c.seconds + bindparam("took"))
)
JobRow = Row[*tuple[Any, ...]]


class Jobs:
    """The bounded queue of fits and updates, and the jobs that have ended."""

    def __init__(self, database: Database, max_queued: int) -> None:
        self._database = database
        self._max_queued = max_queued

    def submit_fit(
        self, name: str, dataset: str, request: str, request_id: str, ticket: Ticket | None, base: int | None = None
    ) -> Job:
        """`base` is the version whose updates a refit is to keep."""
        with self._database.write() as connection:
            fields = {"kind": "fit", "model": name, "dataset": dataset, "request": request}
            fields |= {"base": str(base)} if base else {}
            job = self._insert(connection, new_id(), request_id, ticket, fields)
            if not connection.scalar(_DATASET, {"id": dataset}):
                raise unknown_dataset(dataset)
        return job

    def submit_update(self, reference: str, file_id: str, request: str, request_id: str, ticket: Ticket | None) -> Job:
        """The job takes the id of the file of new rows, and holds that file until it ends."""
        name, selector = split_reference(reference)
        with self._database.write() as connection:
            fields = {"kind": "update", "model": name, "base": str(selector), "request": request}
            job = self._insert(connection, file_id, request_id, ticket, fields)
            resolve(connection, name, selector)
            keep(connection, file_id)
        return job

    def get(self, job_id: str) -> Job:
        with naming_damaged_row(f"job {quoted(job_id)}"), self._database.read() as connection:
            return _record(**_read(connection, job_id)._asdict())

    def page(
        self, status: JobStatus | None, model: str | None, cursor: str | None, limit: int
    ) -> tuple[list[Job], str | None]:
        wanted = {name: value for name, value in {"status": status, "model": model}.items() if value}
        return intact_page(self._database, select(*_COLUMNS).filter_by(**wanted), jobs.c.seq, cursor, limit, _record)

    def cancel(self, job_id: str) -> Job:
        """The job ends here and now; its worker learns of that with its next heartbeat."""
        with naming_damaged_row(f"job {quoted(job_id)}"), self._database.write() as connection:
            row = _read(connection, job_id)
            if _record(**row._asdict()).status in PENDING:
                end_job(connection, row, "cancelled")
            elif row.status != "cancelled":
                raise Conflict("job_ended", f"Job {row.id} has already {row.status}.")
            return _record(**_read(connection, job_id)._asdict())

    def depth(self) -> dict[str, int]:
        query = select(jobs.c.status, func.count()).where(jobs.c.status.in_(PENDING)).group_by(jobs.c.status)
        with self._database.read() as connection:
            return dict.fromkeys(PENDING, 0) | {row[0]: row[1] for row in connection.execute(query)}

    def times(self) -> dict[str, list[float]]:
        """For each way of ending, the jobs in each bucket, then those past the last, then their seconds."""
        found: dict[str, list[float]] = {}
        with self._database.read() as connection:
            for row in connection.execute(select(job_times)):
                counts = found.setdefault(row.status, [0] * (len(JOB_SECONDS) + 2))
                counts[row.bucket] = row.jobs
                counts[-1] += row.seconds
        return found

    def _insert(
        self,
        connection: Connection,
        job_id: str,
        request_id: str,
        ticket: Ticket | None,
        fields: dict[str, str],
    ) -> Job:
        redeem(connection, ticket, job_id)
        queued = connection.execute(_QUEUED).scalar_one()
        if queued >= self._max_queued:
            raise Unavailable(
                "queue_full",
                f"{queued} jobs are waiting, the limit (FITLINE_MAX_QUEUED_JOBS). Try again later.",
            )
        fresh = {"status": "queued", "progress": 0, "attempt": 0, "crashes": 0, "created_at": now()}
        row = connection.execute(_INSERT, {"id": job_id, "request_id": request_id, **fresh, **fields}).one()
        announce(connection, QUEUED)
        return _record(**row._asdict())


def end_job(connection: Connection, row: JobRow, status: JobStatus, **outcome: object) -> None:
    """The one place where a job ends."""
    ended = now()
    fields = {"status": status, "ended_at": ended, "stage": None, "promoted": False, **outcome}
    connection.execute(_CHANGE, {"job": row.id, **fields})
    if row.kind == "update":
        release(connection, row.id)
    seconds = max((ended - (row.started_at or ended)).total_seconds(), 0)
    bucket = bisect_left(JOB_SECONDS, seconds)
    if not connection.execute(_COUNT, {"outcome": status, "place": bucket, "took": seconds}).rowcount:
        connection.execute(job_times.insert(), {"status": status, "bucket": bucket, "jobs": 1, "seconds": seconds})
    announce(connection, ENDED + row.id)


def forget_ended(connection: Connection, days: float) -> None:
    connection.execute(jobs.delete().where(jobs.c.ended_at < now() - timedelta(days=days)))


def _read(connection: Connection, job_id: str) -> JobRow:
    row = connection.execute(_BY_ID, {"id": job_id}).first()
    if row is None:
        raise NotFound("job_not_found", f"There is no job {quoted(job_id)}. GET /jobs lists them.")
    return row


def _record(**row: Any) -> Job:
    error = row["error_code"] and JobError(kind=row["error_kind"], code=row["error_code"], detail=row["error_detail"])
    return Job(**row | {"warnings": orjson.loads(row["warnings"] or "[]")}, error=error, attempts=row["attempt"])
