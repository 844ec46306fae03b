"""New rows of a time series, read as its first ones were and joined to the rows that it keeps."""

from dataclasses import dataclass, replace

import numpy as np

from service.features.schema import UNKNOWN
from service.limits import Limits
from service.model.estimators.series.estimator import series_of
from service.model.estimators.series.rows import Aggregation, SeriesRows
from service.model.estimators.series.timeline import Timeline
from service.model.fitted import FittedModel
from service.numerics.calendars.aggregation import Activity
from service.numerics.calendars.calendar import DAY
from service.rows.series.derived import Derived
from service.rows.series.filling import LONGEST_HOLIDAY, complete_steps, idle_days, pauses, steps_between, with_zeros
from service.rows.series.limit import check_cells
from service.rows.series.ordering import Ordered, check_on_calendar, in_order
from service.rows.series.reading import read_values
from service.rows.series.transactions import summed
from service.tabular.table import Table


@dataclass(frozen=True)
class NewRows:
    """A table with a row a step, and in order those of its rows that have a time and one of the model's series."""

    table: Table
    rows: SeriesRows
    activity: Activity | None
    """Of the transactions that its steps were made of."""


def read_rows(model: FittedModel, table: Table, limits: Limits) -> NewRows:
    """The table was read through the model's schema."""
    schema, timeline, activity = model.schema, series_of(model).timeline, None
    counted = timeline.aggregation is not None and timeline.aggregation.how == "count"
    table = Derived(timeline.time_parts, schema.target.name if counted else None, schema.time).applied(table)
    if aggregation := timeline.aggregation:
        steps = summed(schema, table, aggregation.how, aggregation.bins, limits)
        table, activity = steps.table, steps.aggregation.activity
    check_cells(table.info.rows, len(schema.columns), limits)
    rows = read_values(schema, model.groups, table)
    for feature, values in zip(schema.features, rows.columns, strict=False):
        if feature.levels:
            values[values == UNKNOWN] = np.nan
    return NewRows(table, in_order(schema.columns[-2], rows), activity)


def joined(model: FittedModel, new: NewRows, recent: SeriesRows | None = None) -> Ordered:
    """A timeline of the new rows that have a step, after the earlier ones, which are numbered -1.

    Those are the model's own, and any `recent` ones that it was shown without learning them.
    """
    old, rows = series_of(model).timeline, new.rows
    known = old.rows if recent is None else _followed_by(old, old.rows, recent)
    if old.aggregation and new.activity:
        rows = _with_steps(old, old.aggregation, known, rows, new.activity)
    else:
        rows = _followed_by(old, known, _with_a_step(old, rows))
    ordered = Ordered.of(old.with_rows(rows), rows.places)
    check_on_calendar(model.schema.columns[-2], ordered)
    return ordered


def continues(timeline: Timeline, aggregation: Aggregation, new: Activity) -> bool:
    """Whether the transactions all follow those that the model has had. A day that was cut short may go on."""
    bins, old = aggregation.bins, aggregation.sound
    is_daily = bins.unit == "millisecond" and bins.step <= DAY
    cut_short = is_daily and old.ticks[-1] > bins.containing(timeline.times).max()
    return bool(new.earliest[0] > old.latest[-1] or (cut_short and new.earliest[0] == old.latest[-1]))


def _with_a_step(timeline: Timeline, rows: SeriesRows) -> SeriesRows:
    """Without the rows at times when their series is closed, or in the second of an hour that repeats."""
    calendars = timeline.calendars
    return rows[~calendars.is_closed(rows.times, rows.series) & ~calendars.is_repeat(rows.times, rows.series)]


def _followed_by(timeline: Timeline, earlier: SeriesRows, later: SeriesRows) -> SeriesRows:
    """In each series, the `later` rows take the place of those from their first step on."""
    first = np.full(len(timeline.stops), np.iinfo(np.int64).max)
    np.minimum.at(first, later.series, timeline.calendars.ticks(later.times, later.series))
    return (earlier[timeline.calendars.ticks(earlier.times, earlier.series) < first[earlier.series]] + later).in_order()


def _with_steps(
    timeline: Timeline, aggregation: Aggregation, known: SeriesRows, rows: SeriesRows, new: Activity
) -> SeriesRows:
    """The `known` rows, and then the complete steps of new transactions, with their zeros."""
    bins, old, count = aggregation.bins, aggregation.activity, len(timeline.stops)
    new = new.without_slips(bins)
    goes_on = continues(timeline, aggregation, new)
    if goes_on:
        rows = _completed(rows, timeline.rows + timeline.aside, bins.times(new.ticks[:1])[0], aggregation, count)
    activity = Activity.merged([old[old.ticks < new.ticks[0] + goes_on], new])
    # Few rows may be the very change that is watched for, so here only their times can show a step incomplete.
    first, last = complete_steps(aggregation, activity, int(activity.ticks.searchsorted(new.ticks[0])), False)
    if bins.unit != "number" and idle_days(old, new) >= LONGEST_HOLIDAY:  # Part of the step was never learned.
        first = int(new.ticks[0]) + 1
    since, until = bins.times(np.array([first, last + 1]))
    rows = _with_a_step(timeline, rows[(rows.times >= since) & (rows.times < until)])
    if not aggregation.fills:
        return _followed_by(timeline, known, rows)
    # Each series keeps a row, so that one which starts later is not lost.
    known = known[(known.times < since) | (known.times == known.earliest(count)[known.series])]
    before = known.times[known.times < since]
    if first == new.ticks[0] and before.size:
        end = bins.containing(before.max(keepdims=True))
        if not pauses(timeline.calendars.usual, aggregation, end, new.ticks[:1])[0].any():
            since = bins.times(end + 1)[0]
    rows = _followed_by(timeline, known, rows)
    since_each = np.maximum(rows.earliest(count), since)
    return with_zeros(rows, timeline.calendars, *steps_between(timeline.calendars, since_each, until))


def _completed(rows: SeriesRows, old: SeriesRows, time: float, aggregation: Aggregation, count: int) -> SeriesRows:
    """The rows, with what the `old` ones already hold of the step at that time."""
    begun, going_on = old[(old.times == time) & (old.counts > 0)], (rows.times == time) & rows.has_target
    held, weights = (
        np.bincount(begun.series, values, count)[rows.series] * going_on for values in (begun.columns[-1], begun.counts)
    )
    columns, counts = rows.columns.copy(), rows.counts + weights
    columns[-1] += held if aggregation.fills else (held - columns[-1]) * weights / np.maximum(counts, 1)
    alone = begun[~np.isin(begun.series, rows.series[rows.times == time])]
    return (replace(rows, columns=columns, counts=counts) + replace(alone, places=np.zeros(len(alone), int))).in_order()
