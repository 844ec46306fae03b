"""Writes a new version: its row, its encoded model, and its coefficients and metrics as plain rows."""

import math
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam

from service.model.groups.results import Groups
from service.model.report import Report
from service.store.aliases import move_alias
from service.store.backend import Backend, disk_full
from service.store.coefficients import CoefficientRows
from service.store.database import now
from service.store.groups import insert_groups
from service.store.records import Origin
from service.store.tables import metrics, model_parts, models, versions

# Both databases cap one value at about a gigabyte, and a driver copies each value whole.
_PART_BYTES = 4 << 20
_COUNT = (
    models.update()
    .filter_by(name=bindparam("model"))
    .values(last_version=models.c.last_version + 1)
    .returning(models.c.last_version)
)


@dataclass(frozen=True)
class NewVersion:
    """A fitted or imported model, ready to be stored."""

    name: str
    origin: Origin
    report: Report
    encoded: bytes
    alias: str | None
    """The alias that is to point to it."""
    dataset: str | None = None
    parent: int | None = None
    request: str | None = None
    groups: Groups | None = None


def insert_version(backend: Backend, connection: Connection, new: NewVersion, job: str | None) -> int:
    if not backend.has_room(connection, len(new.encoded)):
        raise disk_full()
    rows = CoefficientRows(new.report.coefficients)
    version = _next_number(connection, new.name)
    key = {"model": new.name, "version": version}
    connection.execute(
        versions.insert(),
        {
            **key,
            "origin": new.origin,
            "solver": new.report.solver,
            "target": new.report.target,
            "dataset": new.dataset,
            "parent": new.parent,
            "job": job,
            "created_at": now(),
            "request": new.request,
            "report": new.report.model_dump_json(exclude={"coefficients"} if rows.exact else None),
        },
    )
    for part, start in enumerate(range(0, len(new.encoded), _PART_BYTES)):
        data = new.encoded[start : start + _PART_BYTES]
        connection.execute(model_parts.insert(), {**key, "part": part, "data": data})
    rows.insert(backend, connection, new.name, version)
    if new.groups:
        insert_groups(backend, connection, new.name, version, new.groups)
    metric_rows = [
        {**key, "split": split, "name": name, "value": value}
        for split, figures in new.report.metrics
        for name, value in figures or ()
        if isinstance(value, int | float) and math.isfinite(value)
    ]
    if metric_rows:
        connection.execute(metrics.insert(), metric_rows)
    if new.alias:
        move_alias(connection, new.name, new.alias, version, job)
    return version


def _next_number(connection: Connection, name: str) -> int:
    if version := connection.scalar(_COUNT, {"model": name}):
        return int(version)
    connection.execute(models.insert(), {"name": name, "last_version": 1, "deletions": 0, "revision": 0})
    return 1
