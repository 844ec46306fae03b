"""Rolling-origin backtests: which steps are forecast from where, and the naive forecasts beside them."""

from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.timeseries.panel import ranges, taken


@dataclass(frozen=True)
class Folds:
    """Each fold is fitted on its series' positions before its origin, and forecasts from there to its stop."""

    series: Array
    origins: Array
    stops: Array

    @staticmethod
    def of(
        usable: Array, starts: Array, stops: Array, fewest: Array | int, share: float, count: int, wanted: int
    ) -> "Folds":
        """The last `share` of each series' usable positions in up to `count` folds, each with `fewest` to fit on.

        A short series gives up to a third to reach the `wanted` number, since a handful of errors can show nothing.
        """
        positions = np.flatnonzero(usable)
        first, last = np.searchsorted(positions, [starts, stops])
        rows = last - first
        tested = np.minimum(np.maximum(np.round(share * rows), np.minimum(rows // 3, wanted)), rows - fewest).astype(
            int
        )
        counts = tested.clip(0, count)
        fold, series = ranges(np.zeros_like(counts), counts)
        begin, end = ((last - tested)[series] + tested[series] * (fold + more) // counts[series] for more in (0, 1))
        return Folds(series, positions[begin], positions[end - 1] + 1)


def naive_forecasts(values: Array, positions: Array, starts: Array, seasons: Array) -> Array:
    """Two rows: the value a step before each position, and the value a season before. NaN where that is missing."""
    return taken(values, np.array([positions - 1, positions - seasons]), starts)
