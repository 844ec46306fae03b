"""Rolling-origin backtests: which steps are forecast from where, and the naive forecasts beside them."""

from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.timeseries.panel import GOLDEN, ranges, taken


@dataclass(frozen=True)
class Folds:
    """Each fold is fitted on its series' positions before its origin, and forecasts from there to its stop."""

    series: Array
    origins: Array
    stops: Array

    @staticmethod
    def of(
        usable: Array,
        starts: Array,
        stops: Array,
        fewest: Array | int,
        share: float,
        count: Array | int,
        wanted: Array | int,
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


def spread_origins(first: Array, stops: Array, horizons: Array, most: int) -> tuple[Array, Array]:
    """Up to so many origins in each series, from `first` on and half a horizon before its stop; and their series.

    They are uneven, so that they do not all fall at one place in the season.
    """
    spans = np.where(stops > first, np.maximum(stops - first - (horizons - 1) // 2, 1), 0)
    counts = np.minimum(spans, most)
    each, series = ranges(np.zeros_like(counts), counts)
    begins, ends = (spans[series] * (each + more) // counts[series] for more in (0, 1))
    return first[series] + begins + ((ends - begins) * (each * GOLDEN % 1)).astype(np.int64), series


def naive_forecasts(values: Array, origins: Array, ahead: Array | int, starts: Array, season: Array | int) -> Array:
    """Two rows, for the steps so many after each origin: the last value before it, and the last at that place in the
    season. Where the second is missing, it is the first.
    """
    plain, seasonal = (taken(values, at, starts) for at in (origins - 1, origins - season + ahead % season))
    return np.stack([plain, np.where(np.isnan(seasonal), plain, seasonal)])
