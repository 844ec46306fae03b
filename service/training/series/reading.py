"""A table's columns as the values of a time series' schema."""

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import Binding
from service.features.schema import Feature, InputSchema
from service.numerics.arrays import Array
from service.tabular.table import Table
from service.training.series.tables import read_columns


def timeline_features(schema: InputSchema) -> tuple[Feature, ...]:
    assert schema.time
    return (*schema.features, schema.time, schema.target)


def read_values(schema: InputSchema, table: Table) -> Array:
    """The columns of a `Timeline`, in the table's own order of rows. A level that the schema lacks is `UNKNOWN`."""
    bindings = [Binding.of(f, table.info.column(f.name), table.info.rows) for f in timeline_features(schema)]
    stored = read_columns(table, [binding.column for binding in bindings])
    return np.array([binding.convert(column) for binding, column in zip(bindings, stored, strict=True)], np.float64)


def refuse_missing(schema: InputSchema, columns: Array) -> None:
    if (gaps := np.isnan(columns)).any():
        row = gaps.any(axis=0).argmax()
        name = quoted(timeline_features(schema)[gaps[:, row].argmax()].name)
        raise Invalid("missing_value", f"Data row {row + 1}: {name} is missing. Fill it in, or set `missing` to drop.")


def with_ranges(schema: InputSchema, columns: Array) -> InputSchema:
    def learned(feature: Feature, values: Array) -> Feature:
        known = values[~np.isnan(values)]
        if not len(known):
            raise Invalid(
                "empty_column", f"Column {quoted(feature.name)} has no values in the rows that have a target."
            )
        ranged = not (feature.levels or feature.is_key)
        return feature._replace(minimum=float(known.min()), maximum=float(known.max())) if ranged else feature

    *features, time, target = map(learned, timeline_features(schema), columns)
    return InputSchema(tuple(features), target, time=time)
