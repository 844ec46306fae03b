"""Models: names with numbered, immutable versions."""

from collections import defaultdict

import orjson
from sqlalchemy import Connection, bindparam, func, select

from service.store.aliases import find_version, require_model, resolve
from service.store.coefficients import read_coefficients
from service.store.database import Database
from service.store.deletion import delete_model, delete_old_versions, delete_version
from service.store.idempotency import Ticket, redeem
from service.store.paging import read_page
from service.store.records import DeletedVersions, ModelSummary, ModelVersion, VersionSummary
from service.store.references import split_reference, unknown_version
from service.store.tables import aliases, model_parts, versions
from service.store.versions import NewVersion, insert_version

_SUMMARY = select(
    versions.c.model.label("name"),
    *(column for column in versions.c if column.name in VersionSummary.model_fields),
)
_TARGET = (
    select(versions.c.target)
    .join(aliases)
    .where(aliases.c.model == bindparam("name"), aliases.c.alias == bindparam("alias"))
)


class Models:
    """The stored versions of every model."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, new: NewVersion, ticket: Ticket | None) -> int:
        with self._database.write() as connection:
            version = insert_version(self._database.backend, connection, new, job=None)
            redeem(connection, ticket, f"{new.name}@{version}")
        return version

    def resolve(self, reference: str) -> tuple[str, int]:
        name, selector = split_reference(reference)
        with self._database.read() as connection:
            return name, resolve(connection, name, selector)

    def find_version(self, name: str, selector: int | str) -> int | None:
        with self._database.read() as connection:
            return find_version(connection, name, selector)

    def target_of(self, name: str, alias: str) -> str | None:
        with self._database.read() as connection:
            target: str | None = connection.scalar(_TARGET, {"name": name, "alias": alias})
        return target

    def get(self, reference: str, term: str | None = None, page: slice = slice(None)) -> ModelVersion:
        """With this page of its coefficients, or of one term's."""
        name, selector = split_reference(reference)
        with self._database.read() as connection:
            version = resolve(connection, name, selector)
            # First, so that a version that is being deleted is not found, rather than found without them.
            coefficients = read_coefficients(connection, name, version, term, page)
            query = _SUMMARY.add_columns(versions.c.request, versions.c.report)
            row = connection.execute(query.filter_by(model=name, version=version)).first()
            pointing = _aliases_by_version(connection, name)[version]
        if row is None:
            raise unknown_version(name, version)
        report = orjson.loads(row.report)
        if "coefficients" in report:
            coefficients = [entry for entry in report["coefficients"] if term in (None, entry["term"])][page]
        report["coefficients"] = coefficients
        request = row.request and orjson.loads(row.request)
        return ModelVersion(**row._asdict() | report | {"request": request}, aliases=pointing)

    def encoded(self, name: str, version: int) -> bytes:
        query = select(model_parts.c.data).filter_by(model=name, version=version).order_by(model_parts.c.part)
        with self._database.read() as connection:
            parts = connection.scalars(query).all()
            if not parts:
                require_model(connection, name)
                raise unknown_version(name, version)
        return b"".join(parts)

    def page(self, cursor: str | None, limit: int, search: str = "") -> tuple[list[ModelSummary], str | None]:
        query = select(
            versions.c.model.label("name"),
            func.max(versions.c.version).label("latest_version"),
            func.count().label("versions"),
            func.max(versions.c.created_at).label("updated_at"),
        ).group_by(versions.c.model)
        if search:
            # No name has a NUL, which Postgres would refuse.
            query = query.where(versions.c.model.icontains(search.replace("\0", " "), autoescape=True))
        pointers: dict[str, dict[str, int]] = defaultdict(dict)
        with self._database.read() as connection:
            rows, following = read_page(connection, query, versions.c.model, cursor, limit)
            if rows:
                on_page = select(aliases).where(aliases.c.model.between(rows[0].name, rows[-1].name))
                for name, alias, version in connection.execute(on_page):
                    pointers[name][alias] = version
        return [ModelSummary(**row._asdict(), aliases=pointers[row.name]) for row in rows], following

    def versions(self, name: str, cursor: str | None, limit: int) -> tuple[list[VersionSummary], str | None]:
        with self._database.read() as connection:
            require_model(connection, name)
            query = _SUMMARY.where(versions.c.model == name)
            rows, following = read_page(connection, query, versions.c.version, cursor, limit)
            pointing = _aliases_by_version(connection, name)
        return [VersionSummary(**row._asdict(), aliases=pointing[row.version]) for row in rows], following

    def delete(self, reference: str) -> None:
        """One version, or for a bare name the whole model."""
        name, selector = split_reference(reference)
        if reference == name:
            delete_model(self._database, name)
        else:
            delete_version(self._database, name, selector)

    def delete_old(self, name: str, keep: int, before: int) -> DeletedVersions:
        deleted = delete_old_versions(self._database, name, keep, before)
        with self._database.read() as connection:
            left = connection.execute(select(func.count()).where(versions.c.model == name)).scalar_one()
        return DeletedVersions(deleted=deleted, remaining=left)


def _aliases_by_version(connection: Connection, name: str) -> dict[int, list[str]]:
    found = defaultdict(list)
    for row in connection.execute(select(aliases).filter_by(model=name).order_by(aliases.c.alias)):
        found[row.version].append(row.alias)
    return found
