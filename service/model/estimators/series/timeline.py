"""A time series' rows in order, and the same rows laid out one position a step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from service.model.estimators.series.rows import Aggregation, SeriesRows
from service.model.report import TimeAxis
from service.numerics.arrays import Array
from service.numerics.calendars.by_series import Calendars
from service.numerics.calendars.calendar import Calendar
from service.numerics.runs import places_in_runs, ranges, taken
from service.numerics.timeseries.panel import carried


@dataclass(frozen=True)
class Timeline:
    """The rows of one or more series, sorted by series and then by time. Series `s` ends before row `stops[s]`.

    `columns` has the values of the schema's features, then the time, then the target; NaN is missing.
    """

    calendars: Calendars
    given_season: int | None
    """The request's, which holds in place of the calendars' own."""
    names: tuple[str, ...]
    columns: Array
    stops: Array
    aside: SeriesRows
    """The rows that are kept without being steps: planned ones, strays, and those of an incomplete step."""
    aggregation: Aggregation | None = None
    counts: Array | None = None
    """With an `aggregation`, how many transactions each row stands for."""
    time_parts: tuple[str, ...] = ()
    """The columns that a table has the time in, if several."""

    @property
    def times(self) -> Array:
        return np.asarray(self.columns[-2])

    @property
    def target(self) -> Array:
        return np.asarray(self.columns[-1])

    @cached_property
    def starts(self) -> Array:
        return np.append(0, self.stops[:-1])

    @cached_property
    def series(self) -> Array:
        """The series of each row."""
        return ranges(self.starts, self.stops)[1]

    @cached_property
    def ticks(self) -> Array:
        return self.calendars.ticks(self.times, self.series)

    @cached_property
    def seasons(self) -> Array:
        """The steps in each series' main cycle."""
        return self.calendars.seasons(self.given_season)

    @cached_property
    def longest_season(self) -> int:
        return int(self.seasons.max())

    @cached_property
    def missing(self) -> Array:
        """How many ticks of its series are missing just before each row."""
        return self.calendars.gaps(Calendar.missing, self.ticks, self.series)

    @cached_property
    def absent(self) -> Array:
        """The same, without the steps that the clock skips in spring."""
        if not any(calendar.skips_hours for calendar in self.calendars.distinct):
            return self.missing
        return self.calendars.gaps(Calendar.absent, self.times, self.series)

    @cached_property
    def latest(self) -> Array:
        """Each series' last time, which may be in the second of an hour that repeats."""
        aside = self.aside
        repeats = self.calendars.is_repeat(aside.times, aside.series) & aside.has_target
        return np.asarray(np.maximum(self.times[self.stops - 1], aside.latest(len(self.stops), repeats)))

    @cached_property
    def is_empty(self) -> Array:
        """Which series have no target yet. Each has one row, which only stands in for those to come."""
        return np.asarray(np.isnan(self.target[self.stops - 1]) & (self.stops - self.starts == 1))

    @property
    def end(self) -> float:
        """The last time of any series that has rows of its own."""
        return float(self.latest.max(where=~self.is_empty, initial=-np.inf))

    @property
    def rows(self) -> SeriesRows:
        return SeriesRows.kept(self.columns, self.series, self.counts)

    @cached_property
    def planned(self) -> SeriesRows:
        """The rows without a target that are their series' next steps, as far as they have every input."""
        rows = self.aside[~self.aside.has_target & (self.aside.times > self.latest[self.aside.series])]
        if not len(rows := rows[~self.calendars.is_closed(rows.times, rows.series)]):
            return rows
        series, starts, owners = np.unique(rows.series, return_index=True, return_inverse=True)
        steps = places_in_runs(owners)
        due = self.following(series, int(steps.max()) + 1)[0][owners, steps]
        unfit = self.calendars.ticks(rows.times, rows.series) != self.calendars.ticks(due, rows.series)
        faults = np.append(0, (unfit | np.isnan(rows.columns[:-2]).any(axis=0)).cumsum())
        return rows[faults[1:] == faults[starts[owners]]]

    def following(self, series: Array, count: int) -> tuple[Array, Array]:
        """The next so many times of each of those series, and how many ticks past its last each is."""
        return self.calendars.following(self.latest[series], series, count)

    def written(self, rows: Array | list[int]) -> Array:
        return self.calendars.written(self.times[rows], self.series[rows])

    def with_rows(self, rows: SeriesRows) -> "Timeline":
        """The same series with other rows, in order."""
        return replace(self, columns=rows.columns, stops=np.bincount(rows.series).cumsum(), counts=None)

    def of_series(self, series: int, inputs: int) -> "Timeline":
        """One series' rows, with the first so many columns, the time and the target."""
        kept, rows = [*range(inputs), -2, -1], slice(self.starts[series], self.stops[series])
        aside = self.aside[self.aside.series == series]
        return replace(
            self,
            calendars=Calendars((self.calendars[series],), np.zeros(1, np.intp)),
            names=tuple(self.names[at] for at in kept),
            columns=self.columns[kept, rows],
            stops=np.array([rows.stop - rows.start]),
            aside=replace(aside, columns=aside.columns[kept], series=aside.series * 0),
            counts=None if self.counts is None else self.counts[rows],
        )

    def usual(self, values: Array, levels: int) -> Array:
        """Each series' mean of one of the columns or, of a category with so many levels, its commonest."""
        known, count = ~np.isnan(values), len(self.stops)
        series, values = self.series[known], values[known]
        if not levels:
            return np.asarray(np.bincount(series, values, count) / np.bincount(series, minlength=count).clip(1))
        pairs = np.bincount(series * levels + values.astype(np.intp), minlength=count * levels)
        return np.asarray(pairs.reshape(count, levels).argmax(axis=1), np.float64)

    def axis(self) -> TimeAxis:
        """The first and last time of any series, the soonest next of those that end last, and the usual step."""
        calendar, ends = self.calendars.usual, np.flatnonzero(self.latest == self.end)
        coming = self.following(ends, 1)[0][:, 0]
        earliest = np.where(self.is_empty, np.inf, self.times[self.starts])
        times = np.array([earliest.min(), self.end, coming.min()])
        series = np.array([earliest.argmin(), ends[0], ends[coming.argmin()]])
        first, last, following = self.calendars.written(times, series).tolist()
        season = calendar.cycles(self.given_season).season
        return TimeAxis(
            column=self.names[-2], step=calendar.name, season=season, first=first, last=last, next=following
        )

    def checks(self, dated: bool) -> Iterator[tuple[str, bool]]:
        """Whether the calendars and the rows beside them, from outside, can be used. Each rests on those before."""
        count, aside, chosen = len(self.stops), self.aside, self.calendars.chosen
        bins = [self.aggregation.bins] if self.aggregation else []
        yield "calendar", all(c.is_sound() and (c.unit != "number") == dated for c in (*self.calendars.distinct, *bins))
        yield "calendar", _are_places(chosen, count, len(self.calendars.distinct)) and (self.given_season or 1) >= 1
        yield (
            "aside",
            _are_places(aside.series, len(aside), count) and aside.columns.shape == (len(self.names), len(aside)),
        )
        yield "aside", aside.counts.shape == aside.places.shape == (len(aside),) and not np.isinf(aside.columns).any()
        yield "times", bool((np.abs(np.append(self.times, aside.times)) <= (3e6 if dated else 2**53)).all())
        yield "times", bool((self.missing >= 0).all())
        if self.aggregation:
            ticks, *figures = vars(self.aggregation.activity).values()
            yield "transactions", self.counts is not None and self.counts.shape == self.times.shape
            yield "transactions", ticks.ndim == 1 and ticks.dtype.kind == "i" and len(ticks) > 0
            yield "transactions", all(own.shape == ticks.shape and np.isfinite(own).all() for own in figures)

    def count_steps(self, reach: int) -> int:
        return len(self.times) + int(np.minimum(self.missing, reach).sum())

    def steps(self, reach: int) -> "Steps":
        """The timeline laid out for lags of up to `reach` steps, which is as long as any gap then needs to be."""
        ticks = self.ticks
        positions = np.arange(len(ticks)) + np.minimum(self.missing, reach).cumsum()
        columns, every_tick = self.columns, ticks
        if positions[-1] >= len(positions):
            columns, every_tick = np.full((len(columns), positions[-1] + 1), np.nan), np.zeros(positions[-1] + 1, int)
            columns[:, positions], every_tick[positions] = self.columns, ticks
        return Steps(
            columns, every_tick, positions[self.starts], positions[self.stops - 1] + 1, positions, self.calendars
        )


@dataclass(frozen=True)
class Steps:
    """A timeline with NaN in place of its missing steps. `positions` says where each of its rows is."""

    columns: Array
    ticks: Array
    starts: Array
    stops: Array
    positions: Array
    calendars: Calendars

    def days(self, times: Array, series: Array) -> tuple[Array, Array]:
        """The first day of the step at each time, and the first day after it."""
        first, following = (
            self.calendars.each(partial(Calendar.days, after=on), times, series) for on in (False, True)
        )
        return first, following

    def before(self, positions: Array, series: Array, count: int) -> Array:
        """The `count` steps before each position: columns × positions × steps."""
        earlier = positions[:, None] + np.arange(-count, 0)
        return np.moveaxis(taken(self.columns.T, earlier, self.starts[series, None]), -1, 0)

    @cached_property
    def carried(self) -> "Steps":
        """These steps with each missing value replaced by the one before it."""
        columns = carried(self.columns, self.starts)
        return self if columns is self.columns else replace(self, columns=columns)


def _are_places(places: Array, count: int, among: int) -> bool:
    return places.shape == (count,) and places.dtype.kind == "i" and bool(((places >= 0) & (places < among)).all())
