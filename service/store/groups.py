"""A grouped version's groups, coefficients and metrics as plain rows, for users' own SQL. Nothing reads them back."""

from typing import Any

import numpy as np
import orjson
from sqlalchemy import Connection, Table

from service.model.groups.results import FIGURES, Groups, nullable
from service.numerics.arrays import Array
from service.store.backend import Backend
from service.store.tables import group_coefficients, group_metrics, model_groups, storable


def insert_groups(backend: Backend, connection: Connection, name: str, version: int, groups: Groups) -> None:
    def insert(table: Table, numbers: Array, columns: dict[str, Any]) -> None:
        if len(numbers):
            key = {"model": name, "version": version}
            backend.insert_columns(connection, table, {"group_number": numbers.tolist()} | columns, key)

    insert(model_groups, np.arange(len(groups)), _keys(groups) | _failures(groups))
    table = groups.coefficients
    terms, labels = (np.array([text and storable(text) for text in texts], object) for texts in _unzipped(table.names))
    named = {"term": terms[table.terms].tolist()} | ({"label": labels[table.terms].tolist()} if any(labels) else {})
    positions = np.arange(len(table.groups)) - table.groups.searchsorted(table.groups)
    figures = _figures(dict(zip(FIGURES, table.figures, strict=True)))
    insert(group_coefficients, table.groups, {"position": positions.tolist()} | named | figures)
    for split, metrics in groups.metrics.items():
        scored = np.flatnonzero(metrics["rows"] > 0)
        columns = {metric: values[scored] for metric, values in metrics.items() if metric in group_metrics.c}
        rows = {"split": [split] * len(scored), "rows": columns.pop("rows").astype(int).tolist()}
        insert(group_metrics, scored, rows | _figures(columns))


def _unzipped(names: tuple[tuple[str, str | None], ...]) -> tuple[list[str], list[str | None]]:
    return [term for term, _ in names], [label for _, label in names]


def _keys(groups: Groups) -> dict[str, list[str]]:
    columns = groups.key_columns()
    keys = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return {"group_key": [key.decode() for key in map(orjson.dumps, keys)]}


def _failures(groups: Groups) -> dict[str, list[str | None]]:
    codes: list[str | None] = [None] * len(groups)
    details = codes.copy()
    for group, notice in groups.failures.items():
        codes[group], details[group] = storable(notice.code), storable(notice.message)
    return {"error_code": codes, "error_detail": details} if groups.failures else {}


def _figures(columns: dict[str, Array]) -> dict[str, list[Any]]:
    """Drivers are slow to bind a null, so an empty column is left out."""
    return {name: nullable(values) for name, values in columns.items() if np.isfinite(values).any()}
