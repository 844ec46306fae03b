"""The automatic model's result, one linear equation for each series, and its forecasts."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import scipy

from service.numerics.arrays import Array


def waves(ticks: Array, frequencies: Array) -> Array:
    """A cosine and a sine of each frequency, in cycles a step, along a new last axis."""
    distinct, places = np.unique(ticks, return_inverse=True)
    angles = 2 * np.pi * (distinct[:, None] * frequencies % 1)
    table = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(distinct), -1)
    table[np.abs(table) < 1e-12] = 0  # The sine of half a cycle a step is no regressor, only rounding.
    result: Array = table[places]
    return result


@dataclass(frozen=True)
class Forecast:
    """Forecasts on the fitted scale, with their standard errors. `df` is infinite for normal errors."""

    centre: Array
    spread: Array
    df: Array

    def bounds(self, level: float) -> tuple[Array, Array]:
        distinct, places = np.unique(self.df, return_inverse=True)
        radius = self.spread * -scipy.special.stdtrit(distinct, (1 - level) / 2)[places]
        return self.centre - radius, self.centre + radius


@dataclass(frozen=True)
class Equations:
    """One autoregression a row: z[t] = intercept + Σ ar·z[t - lag] + seasonal·waves(t) + inputs·(x[t], x[t - 1]).

    z is the series, or its square root where `root` is set. `sigma` is the error's recent standard deviation, with
    `df` degrees of freedom, and `rows` is how many steps were fitted. `floor` is 0 where the series was never below it.
    """

    lags: Array
    frequencies: Array
    intercept: Array
    ar: Array
    seasonal: Array
    inputs: Array
    root: Array
    floor: Array
    sigma: Array
    df: Array
    rows: Array

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[2:]})

    @staticmethod
    def joined(parts: list["Equations"]) -> "Equations":
        """The parts' rows in turn, over all their lags and each one's frequencies."""
        lags = np.unique(np.concatenate([part.lags for part in parts]))
        whole = {
            f.name: np.concatenate([getattr(p, f.name) for p in parts])
            for f in fields(Equations)
            if f.name not in ("lags", "ar", "seasonal")
        }
        ar = np.vstack([part.ar @ (part.lags[:, None] == lags) for part in parts])
        return Equations(lags=lags, ar=ar, seasonal=scipy.linalg.block_diag(*(p.seasonal for p in parts)), **whole)

    def __len__(self) -> int:
        return len(self.intercept)

    @property
    def reach(self) -> int:
        """How many past steps a forecast needs."""
        return int(self.lags.max(initial=1))

    def without_unused_lags(self) -> Self:
        used = self.ar.any(axis=0)
        return replace(self, lags=self.lags[used], ar=self.ar[:, used])

    def in_own_units(self, fitted: Array, owners: Array) -> Array:
        """Values of z, each from the equation that `owners` names, as values of the series."""
        bounded = np.maximum(fitted, self.floor[owners])
        return np.where(self.root[owners], bounded * bounded, bounded)

    def ahead(self, history: Array, inputs: Array, ticks: Array) -> Forecast:
        """Recursive forecasts for the steps at `ticks`, a row of them for each equation.

        A row of `history` is the last `reach` values. A row of `inputs` has the last step's, then those to come.
        """
        reach, horizon = self.reach, ticks.shape[1]
        known = self.intercept[:, None] + _dot(self.seasonal[:, None], waves(ticks, self.frequencies))
        known += _dot(self.inputs[:, None, 0], inputs[:, 1:]) + _dot(self.inputs[:, None, 1], inputs[:, :-1])
        # The forecast, and beside it the response to one unit of error at the first step.
        paths = np.zeros((2, len(self), reach + horizon))
        paths[0, :, :reach] = np.where(self.root[:, None], np.sqrt(np.maximum(history, 0)), history)
        paths[0, :, reach:], paths[1, :, reach] = known, 1
        for step in range(reach, reach + horizon):
            paths[..., step] += _dot(self.ar, paths[..., step - self.lags])
        centre, response = paths[..., reach:]
        return Forecast(centre, self._spread(response), self.df[:, None])

    def _spread(self, response: Array) -> Array:
        """Errors add up through the impulse response. So does the error in the intercept, which is repeated at every
        step. Real drifts wander, so its variance counts three times, which calibrates public series of many kinds.
        """
        variance = (response**2).cumsum(axis=1) + 3 * response.cumsum(axis=1) ** 2 / self.rows[:, None]
        result: Array = self.sigma[:, None] * np.sqrt(np.maximum.accumulate(variance, axis=1))
        return result


def _dot(coefficients: Array, values: Array) -> Array:
    """Along the last axis. A value whose coefficient is 0 may be missing."""
    result: Array = np.where(coefficients == 0, 0, coefficients * values).sum(axis=-1)
    return result
