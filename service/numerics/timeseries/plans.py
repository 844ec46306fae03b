"""Which lags, seasons and waves a series has rows enough to try."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from service.numerics.arrays import Array
from service.numerics.calendars.calendar import Cycles
from service.numerics.timeseries.candidates import Search
from service.numerics.timeseries.panel import Panel

# The time of year can be learned once half of it has recurred.
_YEARLY_HARMONICS, _FEWEST_YEARS = 6, 1.5
_SEASONAL_CHANGE_LAGS = 2


@dataclass(frozen=True)
class Plan:
    """What some windows have rows enough for. `searches` has levels first, then changes, then any seasonal changes.

    `cycles` are the lengths of those that were seen to repeat. `waves` and `annual` index those waves of the
    `frequencies` that can be fitted.
    """

    searches: tuple[Search, ...]
    cycles: tuple[int, ...]
    waves: tuple[int, ...]
    annual: tuple[int, ...]
    frequencies: Array

    @property
    def lags(self) -> Array:
        """All that its equations may use."""
        searched = (lag for search in self.searches for lag in _own_lags(search))
        return np.unique([1, *self.cycles, self.searches[-1].difference + 1, *searched])


def frequencies_of(cycles: Cycles) -> Array:
    """The season's harmonics and then the year's, in cycles a step."""
    yearly = np.arange(1, _YEARLY_HARMONICS + 1) / cycles.year if cycles.year else np.zeros(0)
    return np.append(np.arange(1, cycles.harmonics + 1) / cycles.period, yearly)


def _own_lags(search: Search) -> set[int]:
    return {lag + shift for lag in (0, *search.lags, *search.seasonal_lags) for shift in (0, search.difference)} - {0}


def plans_for(panel: Panel, starts: Array, stops: Array, cycles: Cycles, inputs: int) -> Iterator[tuple[Plan, Array]]:
    """Windows by the searches that they have rows for. No lag may cost most of a window's rows through its gaps."""
    rows = panel.complete_rows((), starts, stops)
    spare = 2 * inputs
    order = np.zeros(len(starts), np.int64)
    for lag in range(1, (3 if cycles.season in (1, 4) else 6) + 1):
        order += panel.complete_rows(range(1, lag + 2), starts, stops) >= np.maximum(5 * lag + spare, rows / 2)
    traits = [order, stops - starts >= _FEWEST_YEARS * (cycles.year or np.inf)]
    for cycle in (cycles.season, cycles.week or 1):
        left = np.zeros(len(starts), np.int64)
        for count in np.unique(order) if cycle > 1 else ():
            lags = (*range(1, max(count + 1, _SEASONAL_CHANGE_LAGS) + 1), cycle, cycle + 1, cycle + 2)
            left[order == count] = panel.complete_rows(lags, starts[order == count], stops[order == count])
        seen = (cycle > 1) & (rows >= 1.5 * cycle)
        traits += [seen, seen & (left >= np.maximum(6, rows / 5)), left >= np.maximum(3 * cycle + spare, rows / 3)]
    distinct, places = np.unique(np.stack(traits, axis=1), axis=0, return_inverse=True)
    for place, plan in enumerate(distinct.tolist()):
        yield _plan(cycles, *plan), np.flatnonzero(places == place)


def _plan(cycles: Cycles, order: int, yearly: int, *by_cycle: int) -> Plan:
    seen, differenced, lagging = by_cycle[0::3], by_cycle[1::3], by_cycle[2::3]
    lengths = (cycles.season, cycles.week or 1)
    short = tuple(range(1, order + 1))
    far = {cycle + more for cycle, enough in zip(lengths, lagging, strict=True) if enough for more in (0, 1)}
    harmonics = cycles.harmonics
    counts = sorted({min(count, harmonics) for count in (0, 1, 2, 4, harmonics)}) if seen[0] else [0]
    wave_sets = tuple(tuple(range(min(2 * count, cycles.season - 1))) for count in counts)
    searches = [Search(step, short, tuple(sorted(far - set(short))), wave_sets) for step in (0, 1)]
    searches += [Search(cycle, short[:_SEASONAL_CHANGE_LAGS]) for cycle in compress(lengths, differenced)]
    annual = tuple(range(2 * harmonics, 2 * (harmonics + _YEARLY_HARMONICS))) if yearly else ()
    return Plan(tuple(searches), tuple(compress(lengths, seen)), wave_sets[-1], annual, frequencies_of(cycles))
