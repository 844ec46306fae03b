"""Lines of versions, which share what did not change from one to the next.

A line is a fit or an import and the updates that go back to it, in order of number. A part of an encoded model, or a
group's row, belongs to every version of its line from `version` to `last_version`. So a new version writes only what
differs from the line's newest, and a row can go once no version is left in its range: nothing counts references.
"""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, bindparam, func, select, tuple_

from service.store.references import MAX_VERSION
from service.store.tables import (
    HAS_ENDED,
    layouts,
    model_parts,
    stored_group_coefficients,
    stored_group_metrics,
    stored_groups,
)

OPEN = MAX_VERSION
"""The `last_version` of exactly those rows that the line's newest version has."""

_own = layouts.alias("own")
_LINE = select(_own.c.line).filter_by(model=bindparam("name"), version=bindparam("number")).scalar_subquery()
_IN_LINE = select(layouts.c.line, layouts.c.version).where(
    layouts.c.model == bindparam("name"), layouts.c.line == _LINE
)
_NEWEST = _IN_LINE.order_by(layouts.c.version.desc()).limit(1)
_EARLIER = _IN_LINE.with_only_columns(func.max(layouts.c.version)).where(layouts.c.version < bindparam("number"))
_LATER = _IN_LINE.with_only_columns(func.min(layouts.c.version)).where(layouts.c.version > bindparam("number"))
_NEIGHBOURS = select(_LINE, _EARLIER.scalar_subquery(), _LATER.scalar_subquery())


class Tip(NamedTuple):
    """A line, by the number of its first version, and its newest version."""

    line: int
    version: int


class Place(NamedTuple):
    """Where a new version goes."""

    model: str
    version: int
    line: int
    before: int | None
    """The line's newest version until now."""


def tip_of(connection: Connection, name: str, version: int | None) -> Tip | None:
    """Of the line that this version is in."""
    row = version and connection.execute(_NEWEST, {"name": name, "number": version}).first()
    return Tip(*row) if row else None


def release_rows(connection: Connection, name: str, version: int) -> None:
    """Deletes the rows that only this version has. The version itself must go in the same transaction."""
    line, earlier, later = connection.execute(_NEIGHBOURS, {"name": name, "number": version}).one()

    def ending(table: Table, first: int, last: int) -> ColumnElement[bool]:
        within = and_(table.c.model == name, table.c.line == line, table.c.last_version.between(first, last))
        return within if last == OPEN else and_(within, HAS_ENDED)

    def unshared(table: Table) -> ColumnElement[bool]:
        return ending(table, version, later - 1 if later else OPEN) & (table.c.version > (earlier or 0))

    groups = select(stored_groups.c.model, stored_groups.c.version, stored_groups.c.group_number)
    for table in (stored_group_coefficients, stored_group_metrics):
        of_group = tuple_(table.c.model, table.c.version, table.c.group_number)
        connection.execute(table.delete().where(of_group.in_(groups.where(unshared(stored_groups)))))
    for table in (stored_groups, model_parts):
        connection.execute(table.delete().where(unshared(table)))
        if earlier and not later:
            connection.execute(table.update().where(ending(table, earlier, OPEN - 1)).values(last_version=OPEN))
