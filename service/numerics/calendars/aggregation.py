"""Transactions summed into steps. Rows arrive in blocks, and memory grows with the steps alone.

It takes two passes. The first finds the `Activity` of each step and the first and last step of each series, which
say where each series' steps go; the second adds the rows up there, in `Totals`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.calendars.calendar import DAY, WEEK, Calendar
from service.numerics.calendars.odd_times import far_times, stragglers
from service.numerics.runs import ranges

# An end is judged by at most so many steps beside it, and by no fewer than the second.
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 60, 3
# The least share of a step that must lack rows: one day of a month.
_LEAST_LACKING = 0.02


@dataclass(frozen=True)
class Activity:
    """The steps that have rows in any series, in order, with the count and the first and last time of those rows."""

    ticks: Array
    rows: Array
    earliest: Array
    latest: Array

    @staticmethod
    def of(ticks: Array, times: Array) -> "Activity":
        return Activity._by_step(ticks, None, times, times)

    @staticmethod
    def merged(parts: Sequence["Activity"]) -> "Activity":
        return Activity._by_step(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, steps: Array | slice) -> "Activity":
        return Activity(*(values[steps] for values in vars(self).values()))

    def without_slips(self, bins: Calendar) -> "Activity":
        """Without the steps that are there only by a slip in a date."""
        near = self[~stragglers(self.ticks, self.rows)]
        return near[~far_times(bins.times(near.ticks), np.zeros(len(near.ticks), int), bins.unit != "number")]

    def partial_ends(self, bins: Calendar, first: int = 0, by_count: bool = True) -> tuple[bool, bool]:
        """Whether rows clearly start after the step at `first` does, and end before the last step does."""
        if bins.unit == "number" or len(self.ticks) <= _FEWEST_NEIGHBOURS:
            return False, False
        starts, stops = bins.starts(self.ticks), bins.starts(self.ticks + 1)
        late, early = self.earliest - starts, stops - self.latest
        cycle = WEEK // bins.step if bins.unit == "millisecond" and DAY % bins.step == 0 else 1
        length = float(stops[0] - starts[0])
        inward = np.argsort(-np.abs(self.ticks - self.ticks[first]))
        starts_late = _is_partial(self.ticks[inward], self.rows[inward], late[inward], length, cycle, by_count)
        return starts_late, _is_partial(self.ticks, self.rows, early, length, cycle, by_count)

    @staticmethod
    def _by_step(ticks: Array, rows: Array | None, earliest: Array, latest: Array) -> "Activity":
        if len(ticks) and np.ptp(ticks) < 4 * len(ticks):
            distinct, places = np.arange(ticks.min(), ticks.max() + 1), ticks - ticks.min()
        else:
            distinct, places = np.unique(ticks, return_inverse=True)
        first, last = np.full(len(distinct), np.inf), np.full(len(distinct), -np.inf)
        np.minimum.at(first, places, earliest)
        np.maximum.at(last, places, latest)
        counts = np.bincount(places, rows, len(distinct))
        return Activity(distinct, counts.astype(np.float64), first, last)[counts > 0]


def _is_partial(ticks: Array, rows: Array, idle: Array, length: float, cycle: int, by_count: bool) -> bool:
    """Whether the last step is idle at its end for far longer than those before it, or has far fewer rows.

    Where there are enough, it is set against the same step of other weeks, as Saturdays may close early.
    """
    alike = np.flatnonzero((ticks[:-1] - ticks[-1]) % cycle == 0)
    others = (alike if len(alike) >= _FEWEST_NEIGHBOURS else np.arange(len(ticks) - 1))[-_NEIGHBOURS:]
    low, usual, high, most = np.quantile(idle[others], [0.25, 0.5, 0.75, 0.95], method="higher")
    # The wait for a row is about exponential, and passes this in 1 step of 200. Few steps show their spread badly.
    spread = max(high - low, (length - usual) / np.median(rows[others]) if low < high else 0)
    if idle[-1] > max(most, usual + 4 * spread) + _LEAST_LACKING * length:
        return True
    # Dates without a time of day show only by their count that a day was cut short.
    fewest, typical = np.quantile(rows[others[-8:]], [0, 0.5])
    return by_count and bool(rows[-1] < min(fewest / 2, typical - 5 * np.sqrt(typical)))


class Totals:
    """The sums in each step of each series, which lie end to end: series `s` runs from tick `first[s]` to `last[s]`."""

    def __init__(self, first: Array, last: Array, numbers: int, categories: int) -> None:
        self.first, self.lengths = first, np.maximum(last - first + 1, 0)
        self._bases, size = self.lengths.cumsum() - self.lengths - first, int(self.lengths.sum())
        self.rows = np.zeros(size)
        self.sums = [np.zeros(size) for _ in range(numbers)]
        self._lacking: dict[int, Array] = {}
        self._votes = [_Votes() for _ in range(categories)]

    def add(
        self,
        series: Array,
        ticks: Array,
        numbers: Sequence[Array],
        categories: Sequence[Array],
        rows: Array | None = None,
    ) -> None:
        """NaN is missing. An entry may stand for several `rows`; its numbers are then their sums."""
        cells = self._bases[series] + ticks
        np.add.at(self.rows, cells, 1.0 if rows is None else rows)
        for at, values in enumerate(numbers):
            if (gaps := np.isnan(values)).any():
                if at not in self._lacking:
                    self._lacking[at] = np.zeros(len(self.rows))
                np.add.at(self._lacking[at], cells[gaps], 1.0 if rows is None else rows[gaps])
                values = np.where(gaps, 0, values)
            np.add.at(self.sums[at], cells, values)
        for votes, values in zip(self._votes, categories, strict=True):
            known = ~np.isnan(values)
            votes.add(cells[known], values[known], np.ones(known.sum()) if rows is None else rows[known])

    def steps(self) -> tuple[Array, Array]:
        """The tick and the series of each step."""
        return ranges(self.first, self.first + self.lengths)

    def known(self, number: int) -> Array:
        """How many of each step's rows have that number."""
        return self.rows - self._lacking[number] if number in self._lacking else self.rows

    def means(self, number: int) -> Array:
        known = self.known(number)
        return np.asarray(self.sums[number] / np.where(known > 0, known, np.nan))

    def commonest(self, category: int) -> Array:
        """The level that most of each step's rows have, and the first of those that tie."""
        cells, levels, counts = self._votes[category].merged()
        order = np.lexsort((-counts, cells))
        winners = order[np.diff(cells[order], prepend=-1) != 0]
        found = np.full(len(self.rows), np.nan)
        found[cells[winners]] = levels[winners]
        return found


class _Votes:
    """How many rows each level has in each step. Blocks are merged whenever they have doubled what is held."""

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array, Array]] = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]
        self._waiting = 0

    def add(self, cells: Array, levels: Array, counts: Array) -> None:
        self._parts.append((cells, levels, counts))
        self._waiting += len(cells)
        if self._waiting > len(self._parts[0][0]):
            self.merged()

    def merged(self) -> tuple[Array, Array, Array]:
        """The steps, levels and counts, in order of step and then level."""
        cells, levels, counts = map(np.concatenate, zip(*self._parts, strict=True))
        distinct, codes = np.unique(levels, return_inverse=True)
        width = max(len(distinct), 1)
        pairs, places = np.unique(cells * width + codes, return_inverse=True)
        self._parts, self._waiting = [(pairs // width, distinct[pairs % width], np.bincount(places, counts))], 0
        return self._parts[0]
