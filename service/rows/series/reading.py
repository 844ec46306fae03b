"""A table's columns as the values of a time series' schema."""

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import Binding
from service.features.schema import InputSchema
from service.model.estimators.series.rows import SeriesRows
from service.model.groups import Groups
from service.numerics.arrays import Array
from service.rows.grouping import with_key_levels
from service.rows.series.tables import ROWS, read_columns
from service.tabular.table import Table


def read_values(schema: InputSchema, groups: Groups, table: Table) -> SeriesRows:
    """The table's rows in its own order. A level that the schema lacks is `UNKNOWN`, and such a group is -1."""
    table, count = with_key_levels(table, [key.name for key in schema.keys]), table.info.rows
    bindings = [Binding.of(f, table.info.column(f.name), count) for f in schema.columns]
    stored = read_columns(table, [binding.column for binding in bindings])
    columns = np.array([binding.convert(column) for binding, column in zip(bindings, stored, strict=True)], np.float64)
    counts = read_columns(table, [ROWS])[0] if table.info.find(ROWS) else np.ones(count)
    return SeriesRows(columns, groups.keys.find(columns[len(schema.inputs) : -2], count), np.arange(count), counts)


def refuse_missing(schema: InputSchema, table: Table, planned_after: float) -> None:
    """Refuses the first row that lacks a value. One that is planned, for after that time, needs no target."""
    columns = table.info.match([feature.name for feature in schema.columns])
    for partition in table.partitions if any(column and column.missing for column in columns) else ():
        stored = partition.read([column.name for column in columns if column])
        gaps: Array = np.array([values < 0 if values.dtype.kind == "i" else np.isnan(values) for values in stored])
        gaps[-1] &= ~(stored[-2] > planned_after)
        if gaps.any():
            row = gaps.any(axis=0).argmax()
            name = quoted(schema.columns[gaps[:, row].argmax()].name)
            detail = (
                f"Data row {partition.first_row + row + 1}: {name} is missing. Fill it in, or set `missing` to drop."
            )
            raise Invalid("missing_value", detail)
