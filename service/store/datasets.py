"""Datasets: a row each, beside a file with the same id."""

from contextlib import suppress
from datetime import datetime

from sqlalchemy import Connection, bindparam, select

from service.errors import Conflict, NotFound, quoted
from service.store.backend import DatabaseDown
from service.store.damaged_rows import intact_page
from service.store.database import Database, now
from service.store.idempotency import Ticket, redeem
from service.store.loose_files import LooseFiles, keep, release
from service.store.records import PENDING, Dataset, DatasetSummary
from service.store.tables import datasets, jobs
from service.tabular.schema import TableInfo

_SUMMARY = select(datasets.c.id, datasets.c.name, datasets.c.rows, datasets.c.created_at)
_WHOLE = select(datasets).filter_by(id=bindparam("id"))
_NEWEST = [
    select(datasets.c.id).where(column == bindparam("reference")).order_by(datasets.c.seq.desc()).limit(1)
    for column in (datasets.c.id, datasets.c.name)
]


class Datasets:
    """The stored datasets, found by id or by name."""

    def __init__(self, database: Database, loose_files: LooseFiles) -> None:
        self._database = database
        self._loose_files = loose_files

    def add(self, file_id: str, name: str, info: TableInfo, ticket: Ticket | None) -> Dataset:
        dataset = _record(file_id, name, now(), info)
        row = {"rows": info.rows, "created_at": dataset.created_at, "info": info.model_dump_json(exclude_defaults=True)}
        with self._database.write() as connection:
            redeem(connection, ticket, file_id)
            keep(connection, file_id)
            connection.execute(datasets.insert(), {"id": file_id, "name": name, **row})
        return dataset

    def get(self, reference: str) -> Dataset:
        """By id, or the newest of that name."""
        with self._database.read() as connection:
            found = _read(connection, _resolve(connection, reference))
        if found is None:
            raise unknown_dataset(reference)
        return found

    def find(self, dataset_id: str) -> Dataset | None:
        with self._database.read() as connection:
            return _read(connection, dataset_id)

    def page(self, name: str | None, cursor: str | None, limit: int) -> tuple[list[DatasetSummary], str | None]:
        query = _SUMMARY if name is None else _SUMMARY.where(datasets.c.name == name)
        return intact_page(self._database, query, datasets.c.seq, cursor, limit, DatasetSummary)

    def delete(self, reference: str) -> None:
        with self._database.deleting() as connection:
            dataset_id = _resolve(connection, reference)
            readers = select(jobs.c.id).where(jobs.c.status.in_(PENDING), jobs.c.dataset == dataset_id)
            if job := connection.scalar(readers.limit(1)):
                raise Conflict(
                    "dataset_in_use",
                    f"Job {job} still needs dataset {quoted(reference)}. Wait for it to end, or cancel it.",
                )
            connection.execute(datasets.delete().where(datasets.c.id == dataset_id))
            release(connection, dataset_id)
        with suppress(DatabaseDown):
            self._loose_files.remove_released()


def unknown_dataset(reference: str) -> NotFound:
    return NotFound(
        "dataset_not_found", f"No dataset has the id or name {quoted(reference)}. GET /datasets lists them."
    )


def _resolve(connection: Connection, reference: str) -> str:
    for newest in _NEWEST:
        if found := connection.scalar(newest, {"reference": reference}):
            return str(found)
    raise unknown_dataset(reference)


def _read(connection: Connection, dataset_id: str) -> Dataset | None:
    row = connection.execute(_WHOLE, {"id": dataset_id}).first()
    if row is None:
        return None
    return _record(row.id, row.name, row.created_at, TableInfo.from_json(row.info))


def _record(file_id: str, name: str, created_at: datetime, info: TableInfo) -> Dataset:
    return Dataset(
        id=file_id, name=name, created_at=created_at, **{f: getattr(info, f) for f in TableInfo.model_fields}
    )
