"""A version's coefficients as plain rows, written a column at a time."""

import math
from collections.abc import Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from service.model.report import FIGURES, Coefficient
from service.store.backend import Backend
from service.store.tables import coefficients, storable

_TEXTS = ("term", "label")
_FIELDS = (*_TEXTS, *FIGURES)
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
        # Drivers are slow to bind a null, and most solvers leave whole columns empty.
        self._columns = {name: values for name, values in columns.items() if values.count(None) < self._count}

    def insert(self, backend: Backend, connection: Connection, name: str, version: int) -> None:
        if count := self._count:
            columns: dict[str, Any] = {"position": range(count)} | self._columns
            backend.insert_columns(connection, coefficients, columns, {"model": name, "version": version})


def read_coefficients(
    connection: Connection, name: str, version: int, term: str | None, page: slice
) -> list[Coefficient]:
    """A page of all of them, or of one term's."""
    query = _READ.filter_by(model=name, version=version, **({} if term is None else {"term": term}))
    found: list[Coefficient] = []
    # In small parts, whose rows are gone before the garbage collector has to look at them.
    for rows in connection.execute(query.slice(page.start, page.stop)).partitions(200):
        found += starmap(Coefficient, rows)
    return found


def _finite(values: list[Any]) -> list[float | None]:
    """Null for what is not a finite number, as in the API's answers."""
    if math.isfinite(sum(filter(None, values))):
        return values
    return [value if value is not None and math.isfinite(value) else None for value in values]
