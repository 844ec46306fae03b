"""Lists are read a page at a time, from where the last page stopped."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Integer, Row, Select, literal, tuple_

from service.errors import Invalid


def read_page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    key: ColumnElement[Any],
    cursor: str | None,
    limit: int,
) -> tuple[list[Row[*tuple[Any, ...]]], str | None]:
    """Rows and the next page's cursor. Numbered things come newest first, and names in order."""
    numbered = isinstance(key.type, Integer)
    if cursor:
        last = _decode(cursor, numbered)
        query = query.where(key < literal(last, BigInteger) if numbered else key > last)
    query = query.add_columns(key.label("page_key")).order_by(key.desc() if numbered else key)
    rows = list(connection.execute(query.limit(limit + 1)))
    if len(rows) <= limit:
        return rows, None
    return rows[:limit], base64.urlsafe_b64encode(str(rows[limit - 1].page_key).encode()).decode().rstrip("=")


def read_batches(
    connection: Connection, query: Select[*tuple[Any, ...]], key: Sequence[Column[Any]], size: int
) -> Iterator[Sequence[Row[*tuple[Any, ...]]]]:
    """All of a query's rows, which include their `key`, so many at a time."""
    query = batch = query.order_by(*key).limit(size)
    while rows := connection.execute(batch).all():
        yield rows
        batch = query.where(tuple_(*key) > tuple(rows[-1]._mapping[column] for column in key))


def _decode(cursor: str, numbered: bool) -> int | str:
    try:
        text = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True).decode()
        if not numbered:
            return text
        if 0 <= int(text) < 1 << 63:
            return int(text)
    except ValueError:
        pass
    raise Invalid("invalid_cursor", "`cursor` must be the `next_cursor` of an earlier page of this list.")
