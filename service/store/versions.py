"""Writes a new version: its row, its encoded model, and its coefficients and metrics as plain rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam

from service.model.groups import ONE_GROUP, Groups
from service.model.report import Report
from service.model.results import Results
from service.store.aliases import move_alias
from service.store.backend import DatabaseDamaged, disk_full
from service.store.checksums import Damage, checksum
from service.store.coefficients import CoefficientRows
from service.store.database import Database, now
from service.store.groups import GroupRows, StoredGroups, read_groups
from service.store.lines import Place, Tip, tip_of
from service.store.parts import PartRows, StoredParts, read_parts
from service.store.records import Origin
from service.store.tables import layouts, metrics, models, storable, versions

_CHECKED = ("origin", "solver", "target", "dataset", "parent", "job", "request", "report")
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
    groups: Groups = ONE_GROUP
    by_group: Results | None = None


class VersionRows:
    """All the rows of a new version. They are worked out before the write begins, while other writers can go on."""

    def __init__(self, database: Database, new: NewVersion) -> None:
        self._backend, self._new = database.backend, new
        self._coefficients = CoefficientRows(new.report.coefficients)
        self._report = new.report.model_dump_json(exclude={"coefficients"} if self._coefficients.exact else None)
        if not (new.parent and self._follow_parent(database)):
            self._follow(None, StoredParts(), {})

    def insert(self, connection: Connection, job: str | None) -> int:
        new, backend = self._new, self._backend
        if self._tip and self._tip != tip_of(connection, new.name, self._tip.version):  # It was deleted meanwhile.
            self._follow(None, StoredParts(), {})
        if not backend.has_room(connection, self._parts.new_bytes):
            raise disk_full()
        version = _next_number(connection, new.name)
        key, place = {"model": new.name, "version": version}, Place(new.name, version, *self._tip or (version, None))
        row = {
            "origin": new.origin,
            "solver": new.report.solver,
            "target": storable(new.report.target),
            "dataset": new.dataset,
            "parent": new.parent,
            "job": job,
            "request": new.request,
            "report": self._report,
        }
        connection.execute(versions.insert(), {**key, **row, "created_at": now()})
        checksums = row_checksum(row) + self._coefficients.checksums
        layout = {"line": place.line, "checksums": checksums, "extents": self._parts.extents(version)}
        connection.execute(
            layouts.insert(), {**key, **layout, "has_test": bool(self._groups and self._groups.has_test)}
        )
        self._parts.insert(backend, connection, place)
        self._coefficients.insert(backend, connection, new.name, version)
        if self._groups:
            self._groups.insert(backend, connection, place)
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

    def _follow_parent(self, database: Database) -> bool:
        """False if the parent has been deleted, or its line's newest version is damaged."""
        name = self._new.name
        try:
            with database.read() as connection:
                if not (tip := tip_of(connection, name, self._new.parent)):
                    return False
                parts = read_parts(connection, name, tip.version)
                groups = read_groups(connection, name, tip.line) if self._new.by_group else {}
        except (Damage, DatabaseDamaged):
            return False
        self._follow(tip, parts, groups)
        return True

    def _follow(self, tip: Tip | None, parts: StoredParts, groups: StoredGroups) -> None:
        """With no `tip` the version starts a line of its own, which depends on nothing that is stored."""
        self._tip, self._parts = tip, PartRows(self._new.encoded, parts)
        self._groups = GroupRows(self._new.groups, self._new.by_group, groups) if self._new.by_group else None


def row_checksum(row: Mapping[Any, Any]) -> bytes:
    """Of a row of `versions`."""
    return checksum("\0".join(str(row[column]) for column in _CHECKED).encode())


def _next_number(connection: Connection, name: str) -> int:
    if version := connection.scalar(_COUNT, {"model": name}):
        return int(version)
    connection.execute(models.insert(), {"name": name, "last_version": 1, "deletions": 0, "revision": 0})
    return 1
