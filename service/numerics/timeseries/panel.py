"""Many series in flat arrays, so that work on all of them is one array operation."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.numerics.arrays import Array


def ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The ranges laid end to end: each position, and the range that it is from."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + (starts - (lengths.cumsum() - lengths))[owners], owners


def taken(values: Array, positions: Array, starts: Array) -> Array:
    """Values at positions, and NaN where a position comes before its series starts."""
    found: Array = values[np.maximum(positions, 0)]
    found[positions < starts] = np.nan
    return found


@dataclass(frozen=True)
class Panel:
    """Series laid end to end, one position a step, with NaN at the steps that are missing.

    `inputs` has a column for each value that is known ahead. `ticks` number the steps on the calendar, and so give
    each one's place in a season. Series `s` fills positions `starts[s]` to `stops[s]`.
    """

    values: Array
    inputs: Array
    ticks: Array
    starts: Array
    stops: Array

    @cached_property
    def present(self) -> Array:
        result: Array = np.isfinite(self.values) & np.isfinite(self.inputs).all(axis=1)
        return result

    def complete_rows(self, lags: Iterable[int], starts: Array, stops: Array) -> Array:
        """For each window, how many steps are present, and have all those lags present within it."""
        complete, reach = self.present.copy(), 0
        for lag in lags:
            complete[lag:] &= self.present[:-lag]
            reach = max(reach, lag)
        totals = np.append(0, complete.cumsum())
        counts: Array = totals[stops] - totals[np.minimum(starts + reach, stops)]
        return counts
