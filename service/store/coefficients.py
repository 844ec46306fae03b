"""A version's coefficients as plain rows, written a column at a time."""

import math
from collections.abc import Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

import numpy as np
import orjson
from sqlalchemy import Connection, select

from service.model.report import FIGURES, Coefficient
from service.store.backend import Backend
from service.store.checksums import CHECKSUM_BYTES, checksum, require
from service.store.tables import coefficients, storable

_TEXTS = ("term", "label")
_FIELDS = (*_TEXTS, *FIGURES)
_BLOCK = 200
"""The rows under one checksum. Read together, they are gone before the garbage collector has to look at them."""
_READ = select(*(coefficients.c[name] for name in _FIELDS)).order_by(coefficients.c.position)


class CoefficientRows:
    """The rows for a report's coefficients."""

    def __init__(self, entries: Sequence[Coefficient]) -> None:
        self._count = len(entries)
        columns: dict[str, Any] = {name: list(map(attrgetter(name), entries)) for name in _FIELDS}
        self.exact = True
        """Whether the rows give the coefficients back as they were: not so for complex numbers, or text with a NUL."""
        for name in _TEXTS:
            if storable(joined := "".join(filter(None, columns[name]))) != joined:
                self.exact = False
                columns[name] = [text and storable(text) for text in columns[name]]
        if str in set(map(type, columns["estimate"])):
            self.exact = False
            estimates = np.array(
                [np.nan if value is None else complex(value) for value in columns["estimate"]], complex
            )
            columns["estimate"] = estimates.real.tolist()
            columns["estimate_imaginary"] = _finite(np.where(np.isnan(estimates), np.nan, estimates.imag).tolist())
        columns |= {name: _finite(columns[name]) for name in FIGURES}
        blocks = range(0, self._count, _BLOCK) if self.exact else ()
        self.checksums = b"".join(_checksum([columns[name][at : at + _BLOCK] for name in _FIELDS]) for at in blocks)
        # Drivers are slow to bind a null, and most solvers leave whole columns empty.
        self._columns = {name: values for name, values in columns.items() if values.count(None) < self._count}

    def insert(self, backend: Backend, connection: Connection, name: str, version: int) -> None:
        if count := self._count:
            columns: dict[str, Any] = {"position": range(count)} | self._columns
            backend.insert_columns(connection, coefficients, columns, {"model": name, "version": version})


def read_coefficients(
    connection: Connection, name: str, version: int, checksums: bytes, term: str | None, page: slice
) -> list[Coefficient]:
    """A page of all of them, or of one term's. Each block that is read is verified."""
    first, last, _ = (page if term is None else slice(None)).indices(len(checksums) // CHECKSUM_BYTES * _BLOCK)
    blocks = range(first // _BLOCK, math.ceil(last / _BLOCK))
    within = coefficients.c.position.between(blocks.start * _BLOCK, blocks.stop * _BLOCK - 1)
    stored = connection.execute(_READ.filter_by(model=name, version=version).where(within)).partitions(_BLOCK)
    found: list[Coefficient] = []
    for block, rows in zip(blocks, stored, strict=True):
        expected = checksums[block * CHECKSUM_BYTES : (block + 1) * CHECKSUM_BYTES]
        require(_checksum(list(zip(*rows, strict=True))) == expected)
        found += starmap(Coefficient, rows if term is None else (row for row in rows if row.term == term))
    skipped = blocks.start * _BLOCK
    return found[first - skipped : last - skipped] if term is None else found[page]


def _checksum(columns: Sequence[Sequence[Any]]) -> bytes:
    """Adding zero takes the sign off a zero, as SQLite does."""
    return checksum(orjson.dumps(columns[: len(_TEXTS)]) + (np.array(columns[len(_TEXTS) :], "<f8") + 0.0).tobytes())


def _finite(values: list[Any]) -> list[float | None]:
    """Null for what is not a finite number, as in the API's answers."""
    if math.isfinite(sum(filter(None, values))):
        return values
    return [value if value is not None and math.isfinite(value) else None for value in values]
