"""Finds what is damaged among a store's versions and files, by reading all of them once."""

from pathlib import Path

from sqlalchemy import Connection, inspect, select

from service.errors import Conflict
from service.store.checksums import Damage, ModelDamaged, checksum
from service.store.database import Database
from service.store.models import Models
from service.store.paging import read_batches
from service.store.parts import PartKey, verify_parts
from service.store.performance import Performance
from service.store.records import PENDING
from service.store.tables import datasets, jobs, layouts, model_parts, versions

_PARTS_AT_ONCE = 256


def needed_files(database: Database) -> dict[str, str]:
    """By id, what each file is."""
    updates = select(jobs.c.id).where(jobs.c.kind == "update", jobs.c.status.in_(PENDING))
    with database.read() as connection:
        needed = {
            id: f"dataset {name} ({id})" for id, name in connection.execute(select(datasets.c.id, datasets.c.name))
        }
        return needed | {id: f"the rows of update {id}" for id in connection.scalars(updates)}


def is_intact(path: Path) -> bool:
    """Whether the file of a table, or of a registered dataset's manifest, is as it was written."""
    from service.tabular.external.registered import Manifest
    from service.tabular.stored import verify_table

    try:
        if not Manifest.verify(path):
            verify_table(path)
    except Conflict:
        return False
    return True


def damaged_versions(database: Database) -> list[str]:
    """Each in words. A database from before there were checksums has none to find."""
    with database.read() as connection:
        if not inspect(connection).has_table(layouts.name):
            return []
        stored = connection.execute(select(versions.c.model, versions.c.version)).all()
    models, performance, found, read = Models(database), Performance(database), [], None
    for name, version in sorted(stored):
        try:
            label = f"model {name}@{version}"
            with database.read() as connection:
                if name != read:
                    read, checksums = name, _checksums_of_parts(connection, name)
                verify_parts(connection, name, version, checksums)
            models.get(f"{name}@{version}")
            label = f"the verdict on {label}"
            performance.monitor_to_show(name, version)
        except (Damage, ModelDamaged):
            found.append(label)
    return found


def _checksums_of_parts(connection: Connection, name: str) -> dict[PartKey, bytes]:
    """A part is read once, however many versions share it."""
    key = model_parts.c.version, model_parts.c.part
    batches = read_batches(connection, select(*key, model_parts.c.data).filter_by(model=name), key, _PARTS_AT_ONCE)
    return {(version, part): checksum(data) for rows in batches for version, part, data in rows if type(data) is bytes}
