"""Puts a table's rows in time order on a calendar, and refuses times that are on none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features.schema import Feature, InputSchema
from service.limits import Limits
from service.model.estimators.series.timeline import Timeline, shown_times
from service.numerics.arrays import Array
from service.numerics.timeseries.calendar import find_calendar

_REGULAR = "Sum or average the rows to one for each step, or set `time` to a column that numbers them."


@dataclass(frozen=True)
class Ordered:
    """A timeline, and which row of the table each of its rows was, counted from 0."""

    timeline: Timeline
    rows: Array

    def place(self, row: int) -> str:
        return f"Data row {self.rows[row] + 1}"


def in_order(time: Feature, columns: Array, series: Array) -> Array:
    """The rows that have a time and a series, by series and then time. `columns` is as in a `Timeline`."""
    times, name = columns[-2], quoted(time.name)
    rows = np.flatnonzero(~np.isnan(times) & (series >= 0))
    if time.type == "number" and (odd := (times[rows] % 1 != 0) | (np.abs(times[rows]) > 2**53)).any():
        row = rows[odd.argmax()]
        detail = f"Data row {row + 1}: {name} is {times[row]:.15g}, and `time` takes dates or whole numbers."
        raise Invalid("irregular_time", detail)
    rows = rows[np.lexsort((times[rows], series[rows]))]
    if (repeats := (np.diff(times[rows]) == 0) & (np.diff(series[rows]) == 0)).any():
        first, second = rows[repeats.argmax() :][:2]
        raise Invalid(
            "repeated_time",
            f"Data rows {first + 1} and {second + 1} both have {name} {_shown(time, times[first])}. A series has one "
            "row for each time. If the table holds several series, name what tells them apart in `group_by`.",
        )
    return rows


def arrange(schema: InputSchema, columns: Array, series: Array, season: int | None) -> Ordered:
    """The timeline of these columns. Each series runs from its first row with a target to its last, if it has any."""
    time = schema.columns[-2]
    rows = in_order(time, columns, series)
    count = int(series.max(initial=-1)) + 1
    known = np.flatnonzero(~np.isnan(columns[-1, rows]))
    starts, stops = np.searchsorted(series[rows], [np.arange(count), np.arange(count) + 1])
    if (starts == stops).any():
        row = np.isin(series, np.flatnonzero(starts == stops)).argmax()
        detail = f"Data row {row + 1}: {quoted(time.name)} is missing, as in every other row of its series."
        raise Invalid("missing_value", detail)
    begin, end = np.searchsorted(known, [starts, stops])
    known = np.append(known, 0)
    starts, stops = np.where(begin < end, [known[begin], known[end - 1] + 1], [starts, starts + 1])
    rows = rows[(np.arange(len(rows)) >= starts[series[rows]]) & (np.arange(len(rows)) < stops[series[rows]])]
    follows = np.diff(series[rows]) == 0
    if not follows.any():
        raise Invalid("too_few_rows", "No series has two rows with a time and a target, so there is no step to find.")
    if time.type == "datetime" and np.diff(columns[-2, rows])[follows].min() * 86_400_000 < 0.9:
        raise Invalid("irregular_time", f"Some rows are less than a millisecond apart. {_REGULAR}")
    calendar = find_calendar(columns[-2, rows], follows, time.type == "datetime")
    names = tuple(feature.name for feature in schema.columns)
    timeline = Timeline(calendar, calendar.cycles(season).season, names, columns[:, rows], (stops - starts).cumsum())
    ordered = Ordered(timeline, rows)
    check_on_calendar(time, timeline, ordered.place)
    return ordered


def check_on_calendar(time: Feature, timeline: Timeline, place: Callable[[int], str]) -> None:
    calendar, times = timeline.calendar, timeline.times
    shares_step = np.append(False, (np.diff(calendar.ticks(times)) == 0) & (np.diff(timeline.series) == 0))
    if (off := calendar.is_off(times) | shares_step).any():
        row = int(off.argmax())
        raise Invalid(
            "irregular_time",
            f"{place(row)}: {quoted(time.name)} is {_shown(time, times[row])}, which is not a step of its own "
            f"where the other rows come every {calendar.name}. {_REGULAR}",
        )


def check_cells(steps: int, columns: int, limits: Limits) -> None:
    if steps * columns > limits.max_series_cells:
        raise Invalid(
            "series_too_large",
            f"A time series is fitted in memory and keeps its rows, and {steps:,} steps of {columns:,} columns are "
            f"past the limit of {limits.max_series_cells:,} values (FITLINE_MAX_SERIES_CELLS). "
            "Missing steps count too. Use the later rows, or a coarser step.",
        )


def first_gap(timeline: Timeline, missing: Array) -> str:
    """Where the first of the steps that are missing before each row is."""
    row = int((missing > 0).argmax())
    before, after = shown_times(timeline.calendar, timeline.times[row - 1 : row + 1])
    return f"between {before} and {after}"


def about_gaps(timeline: Timeline) -> Iterator[Notice]:
    missing = timeline.missing(timeline.calendar.ticks(timeline.times))
    if total := int(missing.sum()):
        steps = "1 step has no row," if total == 1 else f"{total:,} steps have no row, the first"
        yield Notice(
            "missing_periods",
            f"{steps} {first_gap(timeline, missing)}. No lag reaches across a gap, so the rows that would need one "
            "were left out. If a missing row means zero, add it.",
        )


def _shown(time: Feature, value: float) -> str:
    return str(int(value) if time.type == "number" else time.show(value))
