"""A version's coefficients as plain rows, written a column at a time."""

from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from service.model.report import Coefficient
from service.store.backend import Backend
from service.store.tables import coefficients, storable

_TEXTS = ("term", "label")
_FIGURES = ("estimate", "std_error", "statistic", "p_value", "lower", "upper")
_FIELDS = (*_TEXTS, *_FIGURES)
_READ = select(*(coefficients.c[name] for name in _FIELDS)).order_by(coefficients.c.position)
_validate = TypeAdapter(list[Coefficient]).validate_python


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
            columns["estimate"] = estimates.real
            columns["estimate_imaginary"] = _finite(np.where(np.isnan(estimates), np.nan, estimates.imag))
        columns |= {name: _finite(columns[name]) for name in _FIGURES}
        # Drivers are slow to bind a null, and most solvers leave whole columns empty.
        self._columns = {name: values for name, values in columns.items() if values.count(None) < self._count}

    def insert(self, backend: Backend, connection: Connection, name: str, version: int) -> None:
        if count := self._count:
            columns: dict[str, Any] = {"position": range(count)} | self._columns
            backend.insert_columns(connection, coefficients, columns, {"model": name, "version": version})


def read_coefficients(connection: Connection, name: str, version: int) -> list[Coefficient]:
    found = []
    # In small parts, whose rows are gone before the garbage collector has to look at them.
    for rows in connection.execute(_READ.filter_by(model=name, version=version)).partitions(200):
        found += _validate(list(map(dict, map(zip, repeat(_FIELDS), rows))))
    return found


def _finite(values: Any) -> list[float | None]:
    """Null for what is not a finite number, as in the API's answers."""
    figures = np.array(values, float)
    cells = figures.astype(object)
    cells[~np.isfinite(figures)] = None
    return list(cells)
