"""A table's columns as the values of a time series' schema."""

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import Binding
from service.features.schema import InputSchema
from service.numerics.arrays import Array
from service.rows.series.tables import read_columns
from service.tabular.table import Table


def read_values(schema: InputSchema, table: Table) -> Array:
    """The columns of a `Timeline`, in the table's own order of rows. A level that the schema lacks is `UNKNOWN`."""
    bindings = [Binding.of(f, table.info.column(f.name), table.info.rows) for f in schema.columns]
    stored = read_columns(table, [binding.column for binding in bindings])
    return np.array([binding.convert(column) for binding, column in zip(bindings, stored, strict=True)], np.float64)


def refuse_missing(schema: InputSchema, columns: Array) -> None:
    if (gaps := np.isnan(columns)).any():
        row = gaps.any(axis=0).argmax()
        name = quoted(schema.columns[gaps[:, row].argmax()].name)
        raise Invalid("missing_value", f"Data row {row + 1}: {name} is missing. Fill it in, or set `missing` to drop.")
