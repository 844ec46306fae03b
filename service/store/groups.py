"""A grouped version's groups, coefficients and metrics as plain rows, for users' own SQL. Nothing reads them back."""

from typing import Any

import numpy as np
import orjson
from sqlalchemy import Connection, Table

from service.model.groups.results import Groups, nullable
from service.model.report import FIGURES
from service.numerics.arrays import Array
from service.store.backend import Backend
from service.store.tables import group_coefficients, group_metrics, model_groups, storable

# Python's objects for this many rows stay in the processor's cache until the driver has read them.
_ROWS_AT_ONCE = 2_000


def insert_groups(backend: Backend, connection: Connection, name: str, version: int, groups: Groups) -> None:
    def insert(table: Table, numbers: Array, columns: dict[str, Array], **constants: str) -> None:
        # Drivers are slow to bind a null, so an empty column is left out.
        columns = {"group_number": numbers} | {column: v for column, v in columns.items() if _has_values(v)}
        for start in range(0, len(numbers), _ROWS_AT_ONCE):
            part = {column: _cells(values[start : start + _ROWS_AT_ONCE]) for column, values in columns.items()}
            backend.insert_columns(connection, table, part, {"model": name, "version": version} | constants)

    insert(model_groups, np.arange(len(groups)), {"group_key": _keys(groups)} | _failures(groups))
    table = groups.coefficients
    texts = np.array([[text and storable(text) for text in named] for named in table.names], object).reshape(-1, 2)
    named = {"term": texts[table.terms, 0]} | ({"label": texts[table.terms, 1]} if texts[:, 1].any() else {})
    positions = np.arange(len(table.groups)) - table.groups.searchsorted(np.arange(len(groups)))[table.groups]
    figures = dict(zip(FIGURES, table.figures, strict=True))
    insert(group_coefficients, table.groups, {"position": positions} | named | figures)
    for split, metrics in groups.metrics.items():
        scored = np.flatnonzero(metrics["rows"] > 0)
        columns = {metric: values[scored] for metric, values in metrics.items() if metric in group_metrics.c}
        insert(group_metrics, scored, columns | {"rows": columns["rows"].astype(int)}, split=split)


def delete_groups(connection: Connection, name: str, version: int) -> None:
    for table in (group_metrics, group_coefficients, model_groups):
        connection.execute(table.delete().filter_by(model=name, version=version))


def _keys(groups: Groups) -> Array:
    """As JSON objects."""
    columns = groups.key_columns()
    template = b"{%s}" % b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%s" for name in columns)
    keys = map(template.__mod__, zip(*(map(orjson.dumps, values) for values in columns.values()), strict=True))
    return np.array(list(map(bytes.decode, keys)), object)


def _failures(groups: Groups) -> dict[str, Array]:
    codes, details = np.full((2, len(groups)), None)
    for group, notice in groups.failures.items():
        codes[group], details[group] = storable(notice.code), storable(notice.message)
    return {"error_code": codes, "error_detail": details} if groups.failures else {}


def _has_values(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(np.isfinite(values).any())


def _cells(values: Array) -> list[Any]:
    return nullable(values) if values.dtype.kind == "f" else values.tolist()
