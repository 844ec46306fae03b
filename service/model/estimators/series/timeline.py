"""A time series' rows in order, and the same rows laid out one position a step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.model.report import TimeAxis
from service.numerics.arrays import Array
from service.numerics.timeseries.calendar import Calendar
from service.numerics.timeseries.panel import ranges, taken


@dataclass(frozen=True)
class Timeline:
    """The rows of one or more series, sorted by series and then by time. Series `s` ends before row `stops[s]`.

    `columns` has the values of the schema's features, then the time, then the target; NaN is missing.
    """

    calendar: Calendar
    season: int
    names: tuple[str, ...]
    columns: Array
    stops: Array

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

    def of_series(self, series: int, inputs: int) -> "Timeline":
        """One series' rows, with the first so many columns, the time and the target."""
        kept = [*range(inputs), -2, -1]
        columns = self.columns[kept, self.starts[series] : self.stops[series]]
        return replace(
            self, names=tuple(self.names[at] for at in kept), columns=columns, stops=np.array(columns.shape[1:])
        )

    def axis(self) -> TimeAxis:
        calendar, last = self.calendar, self.times.max(keepdims=True)
        times = np.concatenate([self.times.min(keepdims=True), last, calendar.times(calendar.ticks(last) + 1)])
        first, latest, following = shown_times(calendar, times).tolist()
        return TimeAxis(
            column=self.names[-2], step=calendar.name, season=self.season, first=first, last=latest, next=following
        )

    def missing(self, ticks: Array) -> Array:
        """How many steps of its series are missing just before each row."""
        counts = np.append(0, self.calendar.missing(ticks))
        counts[self.starts] = 0
        return counts

    def count_steps(self, reach: int) -> int:
        return len(self.times) + int(np.minimum(self.missing(self.calendar.ticks(self.times)), reach).sum())

    def steps(self, reach: int) -> "Steps":
        """The timeline laid out for lags of up to `reach` steps, which is as long as any gap then needs to be."""
        ticks = self.calendar.ticks(self.times)
        positions = np.arange(len(ticks)) + np.minimum(self.missing(ticks), reach).cumsum()
        columns, every_tick = self.columns, ticks
        if positions[-1] >= len(positions):
            columns, every_tick = np.full((len(columns), positions[-1] + 1), np.nan), np.zeros(positions[-1] + 1, int)
            columns[:, positions], every_tick[positions] = self.columns, ticks
        return Steps(columns, every_tick, positions[self.starts], positions[self.stops - 1] + 1, positions)


@dataclass(frozen=True)
class Steps:
    """A timeline with NaN in place of its missing steps. `positions` says where each of its rows is."""

    columns: Array
    ticks: Array
    starts: Array
    stops: Array
    positions: Array

    def before(self, positions: Array, series: Array, count: int) -> Array:
        """The `count` steps before each position: columns × positions × steps."""
        earlier = positions[:, None] + np.arange(-count, 0)
        return np.moveaxis(taken(self.columns.T, earlier, self.starts[series, None]), -1, 0)

    @cached_property
    def carried(self) -> "Steps":
        """These steps with each missing value replaced by the one before it."""
        known = ~np.isnan(self.columns)
        if known.all():
            return self
        known[:, self.starts] = True
        latest = np.maximum.accumulate(np.where(known, np.arange(known.shape[1]), 0), axis=1)
        return Steps(np.take_along_axis(self.columns, latest, 1), self.ticks, self.starts, self.stops, self.positions)


def shown_times(calendar: Calendar, times: Array) -> Array:
    """Whole numbers, or ISO dates in UTC that are as precise as the calendar needs."""
    if calendar.unit == "number":
        return times.astype(np.int64)
    distinct, places = np.unique(np.round(times * 86_400_000).astype(np.int64), return_inverse=True)
    finest = np.gcd.reduce(np.append(distinct, 86_400_000 if calendar.unit == "month" else calendar.step))
    unit = "D" if finest % 86_400_000 == 0 else "s" if finest % 1000 == 0 else "ms"
    return np.asarray(distinct.astype("M8[ms]").astype(f"M8[{unit}]").astype(str)[places])
