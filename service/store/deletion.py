"""Deletes versions in short transactions, so that other writers get their turns and the log stays small."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Connection, Select, Text, cast, exists, func, select

from service.errors import Conflict, listed, quoted
from service.store.aliases import mark_changed, require_model, resolve
from service.store.backend import DatabaseDown
from service.store.database import Database, now
from service.store.lines import release_rows
from service.store.records import PENDING
from service.store.references import MAX_VERSION
from service.store.tables import alias_changes, aliases, jobs, performance, versions

_TURN_SECONDS = 0.2
_PAUSE_SECONDS = 0.11
"""A process that waits for SQLite's lock looks at it every 0.1 seconds."""
_MOST_AT_ONCE = 1_000
_SHRINK_SECONDS = 3

_PENDING_JOBS = select(jobs.c.id).where(jobs.c.status.in_(PENDING))
_UNUSED = select(versions.c.version).where(
    ~exists().where(aliases.c.model == versions.c.model, aliases.c.version == versions.c.version),
    ~_PENDING_JOBS.where(jobs.c.model == versions.c.model, jobs.c.base == cast(versions.c.version, Text)).exists(),
)


def delete_version(database: Database, name: str, selector: int | str) -> None:
    def check(connection: Connection) -> range:
        version = resolve(connection, name, selector)
        naming = select(aliases.c.alias).filter_by(model=name, version=version)
        if pointing := sorted(connection.scalars(naming)):
            raise Conflict(
                "version_in_use",
                f"Version {version} of {quoted(name)} has the alias {listed(pointing)}. Move that first.",
            )
        _refuse_if_needed(name, connection.scalar(_PENDING_JOBS.filter_by(model=name, base=str(version))))
        return range(version, version + 1)

    _delete(database, name, check)


def delete_model(database: Database, name: str) -> None:
    def unname(connection: Connection) -> range:
        _refuse_if_needed(name, connection.scalar(_PENDING_JOBS.filter_by(model=name)))
        require_model(connection, name)
        for table in (aliases, alias_changes, performance):
            connection.execute(table.delete().filter_by(model=name))
        return range(connection.execute(select(func.max(versions.c.version)).filter_by(model=name)).scalar_one() + 1)

    _delete(database, name, unname)


def delete_old_versions(database: Database, name: str, keep: int, before: int) -> int:
    """Of the versions below `before`, all but the model's newest `keep`, and those in use. Gives their number."""

    def choose(connection: Connection) -> range:
        require_model(connection, name)
        newest = select(versions.c.version).filter_by(model=name).order_by(versions.c.version.desc())
        return range(min(before, connection.scalar(newest.offset(keep - 1).limit(1)) or 0))

    return _delete(database, name, choose)


def delete_old_updates(database: Database, days: float) -> None:
    """Of every model, the updates that are older than this, but for its newest version and those in use."""
    later = versions.alias("later")
    old = _UNUSED.where(
        versions.c.origin == "update",
        versions.c.created_at < now() - timedelta(days=days),
        exists().where(later.c.model == versions.c.model, later.c.version > versions.c.version),
    )
    with database.read() as connection:
        names = connection.scalars(old.with_only_columns(versions.c.model).distinct()).all()
    for name in names:
        _delete(database, name, lambda _: range(MAX_VERSION), old)


def give_back_space(database: Database) -> None:
    """For a few seconds at most; a later call goes on."""
    started = turn_began = time.monotonic()
    with suppress(DatabaseDown):
        while database.shrink() and time.monotonic() < started + _SHRINK_SECONDS:
            if time.monotonic() > turn_began + _TURN_SECONDS:
                time.sleep(_PAUSE_SECONDS)
                turn_began = time.monotonic()


def _delete(database: Database, name: str, begin: Callable[[Connection], range], unused: Select[int] = _UNUSED) -> int:
    """`begin` runs in the first transaction and gives the numbers to delete. Only those in `unused` go."""
    numbers, deleted, seconds = None, 0, _TURN_SECONDS
    while True:
        try:
            with database.deleting() as connection:
                chosen = begin(connection) if numbers is None else numbers
                count, finished = _delete_some(connection, name, unused, chosen, seconds)
        except DatabaseDown as error:
            if error.code != "disk_full" or not seconds:
                raise
            seconds = 0  # One version at a time needs the least room.
            continue
        numbers, deleted = chosen, deleted + count
        if finished:
            give_back_space(database)
            return deleted
        time.sleep(_PAUSE_SECONDS)


def _delete_some(
    connection: Connection, name: str, unused: Select[int], numbers: range, seconds: float
) -> tuple[int, bool]:
    """How many went, and whether that was all."""
    deadline = time.monotonic() + seconds
    query = unused.where(versions.c.model == name, versions.c.version.between(numbers.start, numbers.stop - 1))
    found = connection.scalars(query.order_by(versions.c.version).limit(_MOST_AT_ONCE)).all()
    count = 0
    for version in found:
        release_rows(connection, name, version)
        connection.execute(versions.delete().filter_by(model=name, version=version))
        count += 1
        if time.monotonic() >= deadline:
            break
    if count:
        mark_changed(connection, name, reload=True)
    return count, count == len(found) < _MOST_AT_ONCE


def _refuse_if_needed(name: str, job: str | None) -> None:
    if job:
        raise Conflict("model_in_use", f"Job {job} still needs model {quoted(name)}. Wait for it to end, or cancel it.")
