"""New rows of a time series, read through its schema and joined to the rows that it keeps."""

from dataclasses import replace

import numpy as np

from service.features.schema import UNKNOWN
from service.limits import Limits
from service.model.estimators.series.estimator import series_of
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.rows.grouping import with_key_levels
from service.rows.series.ordering import Ordered, check_cells, check_on_calendar, in_order
from service.rows.series.reading import read_values
from service.tabular.table import Table


def read_rows(model: FittedModel, table: Table, limits: Limits) -> tuple[Array, Array, Array]:
    """A table's values, each row's series or -1, and in order the rows that have a time and a known series."""
    keys, schema = model.schema.keys, model.schema
    check_cells(table.info.rows, len(schema.features) + 2, limits)
    columns = read_values(schema, with_key_levels(table, [key.name for key in keys]))
    series = model.groups.keys.find(columns[len(schema.inputs) : -2], table.info.rows)
    for feature, values in zip(schema.features, columns, strict=False):
        if feature.levels:
            values[values == UNKNOWN] = np.nan
    return columns, series, in_order(schema.columns[-2], columns, series)


def joined(model: FittedModel, columns: Array, series: Array, rows: Array) -> Ordered:
    """A timeline of those rows, after the model's earlier ones, which are numbered -1."""
    old, times = series_of(model).timeline, columns[-2]
    ticks = old.calendar.ticks
    first = np.full(len(old.stops), np.iinfo(np.int64).max)
    np.minimum.at(first, series[rows], ticks(times[rows]))
    kept = np.flatnonzero(ticks(old.times) < first[old.series])
    owners = np.append(old.series[kept], series[rows])
    order = np.argsort(owners, kind="stable")
    merged = np.hstack([old.columns[:, kept], columns[:, rows]])[:, order]
    timeline = replace(old, columns=merged, stops=np.bincount(owners).cumsum())
    ordered = Ordered(timeline, np.append(np.full(len(kept), -1), rows)[order])
    check_on_calendar(model.schema.columns[-2], timeline, ordered.place)
    return ordered
