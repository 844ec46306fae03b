"""Jobs as workers see them.

A worker holds a job on a lease that its heartbeats renew, by the database's clock. Each claim raises the
job's attempt number, and only the holder of the current attempt can end it, so it ends exactly once.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic

import orjson
from sqlalchemy import Connection, Executable, bindparam, exists, select

from service.errors import FitlineError
from service.settings import Settings
from service.store.aliases import find_version
from service.store.damaged_rows import RecordDamaged, naming_damaged_row
from service.store.database import Database, announce, now
from service.store.jobs import JobRow, end_job
from service.store.loose_files import release
from service.store.performance import NewRecord, record_update
from service.store.records import PENDING, JobKind
from service.store.signals import QUEUED
from service.store.tables import datasets, jobs
from service.store.versions import NewVersion, VersionRows

_earlier = jobs.alias("earlier")
# One model's jobs run in the order in which they came, so that each update builds on the one before.
_READY = select(jobs.c.seq).where(
    jobs.c.status == "queued",
    ~exists().where(_earlier.c.model == jobs.c.model, _earlier.c.status.in_(PENDING), _earlier.c.seq < jobs.c.seq),
)
_NEXT = _READY.order_by(jobs.c.seq).limit(1)
_IS_HELD = (jobs.c.id == bindparam("job")) & (jobs.c.attempt == bindparam("held")) & (jobs.c.status == "running")
_HELD = select(jobs).where(_IS_HELD)
_SMALL_ROWS = 100_000
_IS_SMALL = (jobs.c.kind == "update") | exists().where(datasets.c.id == jobs.c.dataset, datasets.c.rows <= _SMALL_ROWS)
_NEWEST_SMALL = _READY.where(_IS_SMALL).order_by(jobs.c.seq.desc()).limit(1)

GRACE_SECONDS = 0.9
"""How long the database must have been taking writes before an expired lease counts as lost."""
_PROMPT_SECONDS = 0.5


@dataclass(frozen=True)
class Lease:
    job: str
    attempt: int
    kind: JobKind
    model: str
    dataset: str | None
    base: str | None
    """For an update, the alias or version number that it goes on from."""
    request: str
    request_id: str


class AliasMoved(Exception):
    """The version that a result was based on, or compared with, no longer has its alias."""


class Leases:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._lease_end = database.clock + settings.lease_seconds
        self._max_attempts = settings.max_job_attempts
        self._claim = (
            jobs.update()
            .values(status="running", attempt=jobs.c.attempt + 1, lease_until=self._lease_end)
            .returning(jobs)
        )
        self._claim_next = self._claim.where(jobs.c.seq == _NEXT.correlate(None).scalar_subquery())
        self._overdue_since: dict[tuple[str, float], float] = {}

    def claim(self) -> Lease | None:
        """The job that has waited longest."""
        return self._take(_NEXT, self._claim_next)

    def claim_small(self, skip: Collection[str]) -> Lease | None:
        """The newest update or fit of a small table, apart from the jobs in `skip`."""
        query = _NEWEST_SMALL.where(jobs.c.id.not_in(skip))
        return self._take(query, self._claim.where(jobs.c.seq == query.correlate(None).scalar_subquery()))

    def _take(self, candidate: Executable, claim: Executable) -> Lease | None:
        with self._database.read() as connection:
            # An idle worker never takes the write lock.
            if connection.scalar(candidate) is None:
                return None
        row = None
        with self._failing_damaged(), self._database.write() as connection:
            row = connection.execute(claim, {"started_at": now()}).first()
        if row is None:
            return None
        return Lease(row.id, row.attempt, row.kind, row.model, row.dataset, row.base, row.request, row.request_id)

    def heartbeat(self, lease: Lease, progress: float, stage: str | None = None) -> bool:
        """False once the job has ended, by cancellation too, or has gone to another worker."""
        renewed = jobs.update().where(_IS_HELD).values(lease_until=self._lease_end, progress=progress, stage=stage)
        with self._database.write() as connection:
            return connection.execute(renewed, _held(lease)).rowcount == 1

    def has_succeeded(self, lease: Lease) -> bool:
        """Whether this very attempt has stored its version."""
        ours = select(jobs.c.status).where(jobs.c.id == lease.job, jobs.c.attempt == lease.attempt)
        with self._database.read() as connection:
            return bool(connection.scalar(ours) == "succeeded")

    def succeed(
        self, lease: Lease, new: NewVersion, expected: dict[str, int | None], record: NewRecord | None = None
    ) -> None:
        """Store the version and end the job, together or not at all, if aliases point where `expected`."""
        rows = VersionRows(self._database, new)
        with self._database.write() as connection:
            if row := _held_row(connection, lease):
                if any(find_version(connection, new.name, alias) != was for alias, was in expected.items()):
                    raise AliasMoved
                version = rows.insert(connection, lease.job)
                if record:
                    record_update(connection, record, version)
                outcome = {"promoted": new.alias is not None, "warnings": orjson.dumps(new.report.warnings).decode()}
                end_job(connection, row, "succeeded", version=version, progress=1, **outcome)

    def fail(self, lease: Lease, error: FitlineError) -> None:
        with self._database.write() as connection:
            if row := _held_row(connection, lease):
                _fail(connection, row, error)

    def give_back(self, lease: Lease) -> None:
        """Queue the job again, through no fault of its own."""
        with self._database.write() as connection:
            if row := _held_row(connection, lease):
                _requeue(connection, row, row.crashes)

    def crashed(self, lease: Lease, reason: str) -> None:
        with self._database.write() as connection:
            if row := _held_row(connection, lease):
                self._count_crash(connection, row, reason)

    def recover_expired(self) -> None:
        """Queue again the jobs of silent workers. To be called about once a second.

        While the database is locked or down no worker can renew its lease, so a lease must be found expired twice,
        some time apart, with no failure or wait for the lock in between.
        """
        expired = select(jobs).where(jobs.c.status == "running", jobs.c.lease_until < self._database.clock)
        earlier, self._overdue_since = self._overdue_since, {}
        asked = monotonic()
        with self._database.read() as connection:
            if connection.scalar(expired.with_only_columns(jobs.c.seq)) is None:
                return
        with self._failing_damaged(), self._database.write() as connection:
            found = monotonic()
            for row in connection.execute(expired).all():
                key = (row.id, row.lease_until)
                since = self._overdue_since[key] = earlier.get(key, found) if found < asked + _PROMPT_SECONDS else found
                if found >= since + GRACE_SECONDS:
                    self._count_crash(connection, row, "its worker stopped answering")

    @contextmanager
    def _failing_damaged(self) -> Iterator[None]:
        """On meeting damage, fails the pending jobs that cannot be read, as they would hold up those behind them."""
        try:
            with naming_damaged_row("a job"):
                yield
        except RecordDamaged:
            with self._database.read() as connection:
                pending = connection.scalars(select(jobs.c.seq).where(jobs.c.status.in_(PENDING))).all()
            for seq in pending:
                try:
                    with naming_damaged_row("this job"), self._database.read() as connection:
                        connection.execute(select(jobs).filter_by(seq=seq)).all()
                except RecordDamaged as error:
                    self._fail_unread(seq, error)

    def _fail_unread(self, seq: int, error: RecordDamaged) -> None:
        """As `end_job`, which needs the row. Only its number is sure to be read."""
        failed = jobs.update().filter_by(seq=seq).values(status="failed", ended_at=now(), promoted=False)
        with self._database.write() as connection:
            connection.execute(failed.values(_error_columns(error)))
        with suppress(RecordDamaged), naming_damaged_row("its id"), self._database.write() as connection:
            if file_id := connection.scalar(select(jobs.c.id).filter_by(seq=seq, kind="update")):
                release(connection, file_id)

    def _count_crash(self, connection: Connection, row: JobRow, reason: str) -> None:
        if row.crashes + 1 < self._max_attempts:
            _requeue(connection, row, row.crashes + 1)
            return
        detail = (
            f"The job was cut short {row.crashes + 1} times; the last time, {reason}. The usual cause is too"
            " little memory: give the worker more, or fit fewer terms."
        )
        _fail(connection, row, FitlineError("worker_died", detail))


def _held(lease: Lease) -> dict[str, object]:
    return {"job": lease.job, "held": lease.attempt}


def _held_row(connection: Connection, lease: Lease) -> JobRow | None:
    return connection.execute(_HELD, _held(lease)).first()


def _requeue(connection: Connection, row: JobRow, crashes: int) -> None:
    queued = jobs.update().values(status="queued", progress=0, stage=None, crashes=crashes)
    connection.execute(queued.filter_by(id=row.id))
    announce(connection, QUEUED)


def _fail(connection: Connection, row: JobRow, error: FitlineError) -> None:
    end_job(connection, row, "failed", **_error_columns(error))


def _error_columns(error: FitlineError) -> dict[str, str]:
    return {"error_kind": kind_of(error), "error_code": error.code, "error_detail": error.detail}


def kind_of(error: FitlineError) -> str:
    """The name of its class in errors.py, whatever subclass it is."""
    return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == FitlineError.__module__)
