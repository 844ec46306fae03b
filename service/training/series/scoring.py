"""Scores a time series on another table: each row is forecast one step ahead, from the true rows before it."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.features.schema import UNKNOWN
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.report import TableMetrics
from service.model.series.estimator import Series
from service.model.series.timeline import Timeline
from service.numerics.arrays import Array
from service.tabular.table import Table
from service.training.groups.keys import with_key_levels
from service.training.series.backtest import LEVEL, OneStep
from service.training.series.ordering import Ordered, check_cells, check_on_calendar, in_order
from service.training.series.reading import read_values


def series_of(model: FittedModel) -> Series:
    assert isinstance(model.estimator, Series)
    return model.estimator


def read_rows(model: FittedModel, table: Table, limits: Limits) -> tuple[Array, Array, Array]:
    """A table's values, each row's series or -1, and in order the rows that have a time and a known series."""
    keys, schema = model.groups.features if model.groups else (), model.schema
    check_cells(table.info.rows, len(schema.features) + 2, limits)
    columns = read_values(schema, with_key_levels(table, [key.name for key in keys]))
    series = model.groups.keys.find(columns[-2 - len(keys) : -2]) if model.groups else np.zeros(table.info.rows, int)
    for feature, values in zip(schema.features, columns, strict=False):
        if feature.levels:
            values[values == UNKNOWN] = np.nan
    return columns, series, in_order(schema, columns, series)


def joined(model: FittedModel, columns: Array, series: Array, rows: Array) -> Ordered:
    """Those rows, after the model's own that come before them in their series. Its own are numbered -1."""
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
    check_on_calendar(model.schema, timeline, ordered.place)
    return ordered


def forecast_rows(model: FittedModel, timeline: Timeline, rows: Array, limits: Limits) -> OneStep:
    """Those of the rows whose lags and inputs are known, and whose series has an equation."""
    recurrence = series_of(model).recurrence
    check_cells(timeline.count_steps(max(recurrence.reach, timeline.season)), len(timeline.names), limits)
    rows = rows[~model.groups.failed(timeline.series[rows])] if model.groups else rows
    steps, series = timeline.steps(recurrence.reach), timeline.series[rows]
    return OneStep.of(timeline, rows, recurrence.one_step(steps, steps.positions[rows], series, series, LEVEL))


def one_step(model: FittedModel, table: Table, limits: Limits) -> OneStep:
    """`table` was read through the model's schema. Lags come from it, and before its first row from the model."""
    ordered = joined(model, *read_rows(model, table, limits))
    return forecast_rows(model, ordered.timeline, np.flatnonzero(ordered.rows >= 0), limits)


def evaluate_series(model: FittedModel, table: Table, limits: Limits) -> TableMetrics:
    with np.errstate(all="ignore"):
        metrics = one_step(model, table, limits).metrics()
    if metrics is None:
        detail = (
            "No row can be scored: each lacks a value, or the steps before it are neither in the table nor the model."
        )
        raise Invalid("no_usable_rows", detail)
    return TableMetrics(**dict(metrics), rows_dropped=table.info.rows - metrics.rows)
