"""Rows that are read without a checksum: one is damaged if it no longer makes a record."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select

from service.errors import Conflict
from service.logs import log_warning
from service.store.backend import DatabaseDamaged
from service.store.database import Database
from service.store.paging import read_page

T = TypeVar("T")


class RecordDamaged(Conflict):
    """A row that cannot be read. Nothing else depends on reading it."""


@contextmanager
def naming_damaged_row(what: str) -> Iterator[None]:
    """Turns text, times and JSON that cannot be decoded into `record_damaged`."""
    try:
        yield
    except (DatabaseDamaged, ValueError, TypeError, OverflowError) as error:
        detail = f"What is stored of {what} is damaged. Other records do not depend on it."
        raise RecordDamaged("record_damaged", detail) from error


def intact_page(
    database: Database,
    query: Select[*tuple[Any, ...]],
    key: ColumnElement[Any],
    cursor: str | None,
    limit: int,
    record: Callable[..., T],
) -> tuple[list[T], str | None]:
    """As `read_page`, with a `record` of the columns of each row that is not damaged."""
    with suppress(RecordDamaged), naming_damaged_row("a page"), database.read() as connection:
        rows, following = read_page(connection, query, key, cursor, limit)
        return [record(**row._asdict()) for row in rows], following
    # The driver gives up a whole query for one row, so each is now read alone.
    with database.read() as connection:
        rows, following = read_page(connection, query.with_only_columns(key), key, cursor, limit)
    records: list[T] = []
    for row in rows:
        try:
            with naming_damaged_row("a row"), database.read() as connection:
                records += [record(**each._asdict()) for each in connection.execute(query.where(key == row.page_key))]
        except RecordDamaged:
            log_warning("damaged record left out", column=str(key), value=row.page_key)
    return records, following
