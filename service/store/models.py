"""Models: names with numbered, immutable versions."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import orjson
from sqlalchemy import Connection, bindparam, func, select

from service.errors import NotFound
from service.store.aliases import find_version, require_model, resolve
from service.store.checksums import CHECKSUM_BYTES, Damage, ModelDamaged, naming_damage, require
from service.store.coefficients import read_coefficients
from service.store.damaged_rows import intact_page
from service.store.database import Database
from service.store.deletion import delete_model, delete_old_versions, delete_version
from service.store.idempotency import Ticket, redeem
from service.store.parts import read_parts
from service.store.records import DeletedVersions, ModelSummary, ModelVersion, VersionSummary
from service.store.references import split_reference
from service.store.tables import aliases, layouts, versions
from service.store.versions import NewVersion, VersionRows, row_checksum

if TYPE_CHECKING:
    from service.model.fitted import FittedModel

_SUMMARY = select(
    versions.c.model.label("name"),
    *(column for column in versions.c if column.name in VersionSummary.model_fields),
)
_WHOLE = (
    _SUMMARY.add_columns(versions.c.request, versions.c.report, layouts.c.checksums)
    .select_from(versions.outerjoin(layouts))
    .where(versions.c.model == bindparam("name"), versions.c.version == bindparam("number"))
)


class Models:
    """The stored versions of every model."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, new: NewVersion, ticket: Ticket | None) -> int:
        rows = VersionRows(self._database, new)
        with self._database.write() as connection:
            version = rows.insert(connection, job=None)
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
        """None if no version is there, or if it is damaged, as its target may then be too."""
        with suppress(NotFound, ModelDamaged):
            return self.get(f"{name}@{alias}", page=slice(0)).target
        return None

    def has_where(self, name: str, alias: str, where: str | None) -> bool:
        """Whether the version at an alias chooses its rows by this very condition."""
        with suppress(NotFound, ModelDamaged):
            return where is not None and self.get(f"{name}@{alias}", page=slice(0)).where == where
        return False

    def get(self, reference: str, term: str | None = None, page: slice = slice(None)) -> ModelVersion:
        """With this page of its coefficients, or of one term's."""
        name, version = self.resolve(reference)
        with self._reading(name, version) as connection:
            row = connection.execute(_WHOLE, {"name": name, "number": version}).first()
            if row is None or not isinstance(row.checksums, bytes):
                raise Damage
            require(row_checksum(row._mapping) == row.checksums[:CHECKSUM_BYTES])
            pointing = _aliases_by_version(connection, name)[version]
            try:
                report = orjson.loads(row.report) | {"request": row.request and orjson.loads(row.request)}
                if "coefficients" in report:
                    listed = [entry for entry in report["coefficients"] if term in (None, entry["term"])][page]
                else:
                    listed = read_coefficients(connection, name, version, row.checksums[CHECKSUM_BYTES:], term, page)
                return ModelVersion(**row._asdict() | report | {"coefficients": listed}, aliases=pointing)
            except (TypeError, ValueError, KeyError) as error:
                # Rows are missing or have other types, or the damage is older than the checksums.
                raise Damage from error

    def encoded(self, name: str, version: int) -> bytes:
        with self._reading(name, version) as connection:
            return read_parts(connection, name, version).encoded

    def load(self, name: str, version: int) -> "FittedModel":
        from service.model.storage.codec import decode  # Too heavy for a process that only reads tables.

        encoded = self.encoded(name, version)
        with naming_damage(name, version):
            try:
                return decode(encoded)
            except (ValueError, LookupError, TypeError, ArithmeticError) as error:
                raise Damage from error  # It is older than the checksums.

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
        by_name = self._database.backend.by_code_point(versions.c.model)
        found, following = intact_page(self._database, query, by_name, cursor, limit, partial(ModelSummary, aliases={}))
        pointers: dict[str, dict[str, int]] = {model.name: {} for model in found}
        with self._database.read() as connection:
            for name, alias, version in sorted(
                connection.execute(select(aliases).where(aliases.c.model.in_(pointers)))
            ):
                pointers[name][alias] = version
        return [each.model_copy(update={"aliases": pointers[each.name]}) for each in found], following

    def versions(self, name: str, cursor: str | None, limit: int) -> tuple[list[VersionSummary], str | None]:
        with self._database.read() as connection:
            require_model(connection, name)
            pointing = _aliases_by_version(connection, name)
        query, summary = _SUMMARY.where(versions.c.model == name), partial(VersionSummary, aliases=[])
        found, following = intact_page(self._database, query, versions.c.version, cursor, limit, summary)
        return [each.model_copy(update={"aliases": pointing[each.version]}) for each in found], following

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

    @contextmanager
    def _reading(self, name: str, version: int) -> Iterator[Connection]:
        """Rows that are missing are damage, unless the version is not there either: it may just have been deleted."""
        try:
            with naming_damage(name, version), self._database.read() as connection:
                yield connection
        except ModelDamaged:
            self.resolve(f"{name}@{version}")
            raise


def _aliases_by_version(connection: Connection, name: str) -> dict[int, list[str]]:
    found = defaultdict(list)
    for row in sorted(connection.execute(select(aliases).filter_by(model=name))):
        found[row.version].append(row.alias)
    return found
