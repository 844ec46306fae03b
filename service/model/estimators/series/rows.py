"""Rows of time series that are on no calendar yet, and what a model remembers of the transactions behind them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.numerics.arrays import Array
from service.numerics.calendars.aggregation import Activity
from service.numerics.calendars.calendar import Calendar

Aggregate = Literal["sum", "mean", "count"]


@dataclass(frozen=True)
class SeriesRows:
    """Rows of one or more series. `columns` is as in a `Timeline`."""

    columns: Array
    series: Array
    places: Array
    """Which row of a table each was, counted from 0; -1 for one that a model kept."""
    counts: Array
    """How many transactions each stands for: 1 unless they were aggregated, and 0 in a step that had none."""

    @staticmethod
    def kept(columns: Array, series: Array, counts: Array | None = None) -> "SeriesRows":
        count = len(series)
        return SeriesRows(columns, series, np.full(count, -1), np.ones(count) if counts is None else counts)

    @property
    def times(self) -> Array:
        return np.asarray(self.columns[-2])

    @property
    def has_target(self) -> Array:
        return np.asarray(~np.isnan(self.columns[-1]))

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: Array) -> "SeriesRows":
        if rows.dtype == bool and rows.all():
            return self
        return SeriesRows(self.columns[:, rows], self.series[rows], self.places[rows], self.counts[rows])

    def __add__(self, other: "SeriesRows") -> "SeriesRows":
        return SeriesRows(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))

    def in_order(self) -> "SeriesRows":
        """By series and then by time. Rows that tie keep their order."""
        later_series, later_time = np.diff(self.series), np.diff(self.times)
        if ((later_series > 0) | ((later_series == 0) & (later_time >= 0))).all():
            return self
        return self[np.lexsort((self.times, self.series))]

    def earliest(self, count: int, among: Array | None = None) -> Array:
        """The first time of each of so many series, or infinity. Only the rows marked in `among` count."""
        return self._extreme(np.minimum, np.full(count, np.inf), among)

    def latest(self, count: int, among: Array | None = None) -> Array:
        return self._extreme(np.maximum, np.full(count, -np.inf), among)

    def _extreme(self, extreme: np.ufunc, found: Array, among: Array | None) -> Array:
        extreme.at(found, *(values if among is None else values[among] for values in (self.series, self.times)))
        return found


@dataclass(frozen=True)
class Aggregation:
    """How transactions become steps, and when there were any: by that, a step is known to be incomplete."""

    how: Aggregate
    bins: Calendar
    """The steps that rows are gathered in. It is never closed."""
    activity: Activity

    @property
    def fills(self) -> bool:
        """Whether a step without rows is zero."""
        return self.how != "mean"

    @property
    def sound(self) -> Activity:
        """The activity without slips in dates."""
        return self.activity.without_slips(self.bins)
