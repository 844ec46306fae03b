"""Aliases, their history, and the feed of changes that keeps every API process up to date."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, select

from service.store.damaged_rows import intact_page
from service.store.database import Database, announce, now
from service.store.records import AliasChange
from service.store.references import unknown_model, unknown_version
from service.store.signals import MODELS
from service.store.tables import alias_changes, aliases, models, versions

# Built once, as building a statement takes longer than running it and every fit waits for these.
_NUMBERED = select(versions.c.version).filter_by(model=bindparam("name"), version=bindparam("selector"))
_ALIASED = select(aliases.c.version).filter_by(model=bindparam("name"), alias=bindparam("selector"))
_CHANGED = (
    select(models.c.name, models.c.revision, models.c.deletions, aliases.c.alias, aliases.c.version)
    .outerjoin(aliases, aliases.c.model == models.c.name)
    .where(models.c.revision > bindparam("since"))
)
_UNPOINT = aliases.delete().filter_by(model=bindparam("model"), alias=bindparam("alias"))
# Writers take turns, so revisions commit in order and a reader of the feed misses none.
_MARK = (
    models.update()
    .filter_by(name=bindparam("model"))
    .values(
        revision=select(func.max(models.alias().c.revision) + 1).scalar_subquery(),
        deletions=models.c.deletions + bindparam("deleted"),
    )
)


@dataclass(frozen=True, slots=True)
class ModelState:
    revision: int
    deletions: int
    aliases: dict[str, int]


class Aliases:
    """The names, such as `live`, that point at a model's versions."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, name: str, alias: str, version: int) -> None:
        with self._database.write() as connection:
            move_alias(connection, name, alias, resolve(connection, name, version))

    def delete(self, name: str, alias: str) -> None:
        with self._database.write() as connection:
            resolve(connection, name, alias)
            move_alias(connection, name, alias, None)

    def history(self, name: str, cursor: str | None, limit: int) -> tuple[list[AliasChange], str | None]:
        query = select(alias_changes).where(alias_changes.c.model == name)
        with self._database.read() as connection:
            require_model(connection, name)
        return intact_page(self._database, query, alias_changes.c.seq, cursor, limit, AliasChange)

    def changed_since(self, revision: int) -> dict[str, ModelState]:
        changed: dict[str, ModelState] = {}
        with self._database.read() as connection:
            for name, changed_in, deletions, alias, version in connection.execute(_CHANGED, {"since": revision}):
                state = changed.setdefault(name, ModelState(changed_in, deletions, {}))
                if alias is not None:
                    state.aliases[alias] = version
        return changed


def require_model(connection: Connection, name: str) -> None:
    if connection.scalar(select(versions.c.version).where(versions.c.model == name).limit(1)) is None:
        raise unknown_model(name)


def find_version(connection: Connection, name: str, selector: int | str) -> int | None:
    query = _NUMBERED if isinstance(selector, int) else _ALIASED
    version: int | None = connection.scalar(query, {"name": name, "selector": selector})
    return version


def resolve(connection: Connection, name: str, selector: int | str) -> int:
    version = find_version(connection, name, selector)
    if version is None:
        require_model(connection, name)
        raise unknown_version(name, selector)
    return version


def move_alias(connection: Connection, name: str, alias: str, version: int | None, job: str | None = None) -> None:
    previous = find_version(connection, name, alias)
    if previous == version:
        return
    key = {"model": name, "alias": alias}
    if previous is not None:
        connection.execute(_UNPOINT, key)
    if version is not None:
        connection.execute(aliases.insert(), {**key, "version": version})
    connection.execute(
        alias_changes.insert(),
        {**key, "version": version, "previous": previous, "job": job, "changed_at": now()},
    )
    mark_changed(connection, name)


def mark_changed(connection: Connection, name: str, *, reload: bool = False) -> None:
    """Tells every process. After a deletion, or anything else that asks for a `reload`, they forget its versions."""
    connection.execute(_MARK, {"model": name, "deleted": int(reload)})
    announce(connection, MODELS)
