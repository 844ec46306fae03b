"""Tries equations on the rows that they were fitted to, from many origins and over the whole horizon."""

from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.timeseries.equation import Equations, Past, history
from service.numerics.timeseries.panel import GOLDEN, Windows, carried, every_tick, mean_present
from service.numerics.timeseries.smoothing import Smoothed, Smoothers, memory

# The origins lie in a series' last eight horizons, or 60 steps, but never in its first two fifths.
HORIZONS, _FEWEST_STEPS, _MOST_SHARE = 8, 60, 0.6
# A short horizon gets more origins, for about this many forecasts.
_FORECASTS, _FEWEST_ORIGINS, _MOST_ORIGINS = 60, 10, 60


@dataclass(frozen=True)
class Trials:
    """The same number of origins in each window, with what followed them: paths × steps on the fitted scale.

    `smoothed` is the smoothers' state at each origin, and `expected` their forecast of each step of the windows.
    `worth` is how many horizons the origins span.
    """

    windows: Windows
    series: Array
    origins: Array
    actual: Array
    ticks: Array
    inputs: Array
    smoothed: Smoothed
    expected: Array
    worth: Array

    @staticmethod
    def of(windows: Windows, base: Array, smoothers: Smoothers, horizon: int, horizons: Array) -> "Trials":
        """The `windows` are on the fitted scale. `horizons` are the `horizon`, or less for a short series."""
        (count, length), period = base.shape, int(smoothers.period.max())
        each = np.arange(np.clip(_FORECASTS // horizon, _FEWEST_ORIGINS, _MOST_ORIGINS))
        span = np.minimum(_MOST_SHARE * np.isfinite(base).sum(axis=1), np.maximum(HORIZONS * horizons, _FEWEST_STEPS))
        # Uneven, so that they do not all fall at one place in the season.
        origins = (
            length - np.ceil(span[:, None] * (each + 1 - 0.9 * (each * GOLDEN % 1)) / len(each)).astype(int).ravel()
        )
        series, steps = np.arange(count).repeat(len(each)), np.arange(horizons.max())
        places = series[:, None], np.minimum(origins[:, None] + steps, length - 1)
        is_tried = steps < np.minimum(horizons[series], length - origins)[:, None]
        actual = np.where(is_tried, windows.values[places], np.nan)
        ticks = every_tick(windows.ticks, np.isfinite(windows.values))[places]
        inputs = carried(windows.inputs.transpose(0, 2, 1)).transpose(0, 2, 1)
        inputs = np.concatenate([inputs[series, origins - 1, None], inputs[places]], axis=1)

        skipped = max(length - 2 * int(memory(period)) - HORIZONS * horizon, 0)
        recent = base[:, skipped:], windows.ticks[:, skipped:]
        expected, smoothed = smoothers.follow(*recent, series, origins - skipped, ticks[:, 0])
        expected = np.pad(expected, [(0, 0), (skipped, 0)], constant_values=np.nan)
        return Trials(windows, series, origins, actual, ticks, inputs, smoothed, expected, span / horizons)

    def misses(self, equations: Equations, base: Array) -> Array:
        """series × origins × steps: the errors of equations that have this base."""
        past = Past(
            history(carried(base), self.series, self.origins, equations.reach), self.inputs[:, 0], self.smoothed
        )
        errors = self.actual - equations[self.series].centres(past, self.inputs[:, 1:], self.ticks)
        return np.asarray(errors.reshape(len(base), -1, errors.shape[1]))

    def residuals(self, equations: Equations, base: Array) -> Array:
        """series × steps: their errors one step ahead."""
        return np.asarray(base - equations.fitted(self.windows, base, self.expected))

    def losses(self, *misses: Array) -> Array:
        """The mean square of each one's errors, on the steps that all have. Those that are exact come out equal."""
        errors = np.reshape(misses, (len(misses), len(self.worth), -1))
        exact = (1e-9 * np.fmax.reduce(np.abs(self.windows.values), axis=1)) ** 2 + 1e-300
        return np.asarray(np.maximum(mean_present(errors**2, np.isfinite(errors).all(axis=0)), exact))
