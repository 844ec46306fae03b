"""Rolling-origin backtests: which steps are forecast from where, and how the result compares with naive forecasts."""

from dataclasses import dataclass

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.timeseries.panel import ranges, taken

# A model clearly beats the naive forecast if its error is this much smaller, and chance is this unlikely a cause.
_MARGIN = 0.05
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Folds:
    """Each fold is fitted on its series' positions before its origin, and forecasts from there to its stop."""

    series: Array
    origins: Array
    stops: Array

    @staticmethod
    def of(usable: Array, starts: Array, stops: Array, fewest: int, share: float, count: int, wanted: int) -> "Folds":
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


def naive_forecasts(values: Array, positions: Array, starts: Array, season: int) -> Array:
    """Two rows: the value a step before each position, and the value a season before. NaN where that is missing."""
    return taken(values, positions - np.array([[1], [season]]), starts)


@dataclass(frozen=True)
class Scores:
    """Each series' backtest in numbers, beside the better of the seasonal and the plain naive forecast."""

    rows: Array
    rmse: Array
    mae: Array
    coverage: Array
    naive_rmse: Array
    seasonal: Array
    beats_naive: Array


def score(actual: Array, predicted: Array, covered: Array, naive: Array, series: Array, count: int) -> Scores:
    """`series` says which of `count` series each forecast is of. `naive` is as `naive_forecasts` gives it."""
    rows = np.bincount(series, minlength=count)

    def mean(values: Array) -> Array:
        result: Array = np.bincount(series, values, count) / np.where(rows > 0, rows, np.nan)
        return result

    # Where the value a season ago is missing, the seasonal naive forecast is the plain one.
    plain, seasonal = actual - naive[0], actual - np.where(np.isnan(naive[1]), naive[0], naive[1])
    is_seasonal: Array = mean(seasonal**2) < mean(plain**2)
    errors, naive_errors = actual - predicted, np.where(is_seasonal[series], seasonal, plain)
    rmse, naive_rmse = np.sqrt(mean(errors**2)), np.sqrt(mean(naive_errors**2))
    # Diebold and Mariano's test. A few spikes rob it of power on squared errors, and many zeros on absolute ones.
    significant = np.zeros(count, bool)
    for power in (1, 2):
        gains = np.abs(naive_errors) ** power - np.abs(errors) ** power
        gain, df = mean(gains), np.where(rows > 1, rows - 1, np.nan)
        standard_error = np.sqrt(mean((gains - gain[series]) ** 2) / df)
        significant |= gain > scipy.special.stdtrit(df, 1 - _SIGNIFICANCE) * standard_error
    beats = significant & (rmse < (1 - _MARGIN) * naive_rmse)
    return Scores(rows, rmse, mean(np.abs(errors)), mean(covered), naive_rmse, is_seasonal, beats)
