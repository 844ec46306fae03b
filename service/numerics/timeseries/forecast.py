"""Forecasts on the scale on which they were fitted, their bounds, and their totals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from service.numerics.arrays import Array

# Gauss–Hermite quadrature, exact for a square and good to a millionth for an exponential of a spread up to 2.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)


@dataclass(frozen=True)
class Forecast:
    """Paths × steps of forecasts, with their standard errors. `df` is infinite for normal errors.

    Two more say how the errors go together. `response` is what one unit of error at the first step does to each step,
    and `drift` is what the error in the equation itself does, in the same unit.
    """

    centre: Array
    spread: Array
    df: Array
    response: Array
    drift: Array

    def bounds(self, level: float) -> tuple[Array, Array]:
        radius = self.spread * self._quantile(level)
        return self.centre - radius, self.centre + radius

    def total(self, level: float, inverse: Callable[[Array], Array], counted: Array) -> Array:
        """3 × paths: the sum of the steps' means in their own units, each `counted` so many times, and its bounds.

        Errors that partly cancel are taken as smaller ones that all go together. That gives the sum the right
        variance and keeps its skew, and for one step it is that step's own interval.
        """

        def moments(spread: Array) -> tuple[Array, Array]:
            """The sum of the steps' means, and each step's standard deviation."""
            middle = inverse(self.centre)
            shift, square = np.zeros((2, *middle.shape))
            for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
                away = inverse(self.centre + node * spread) - middle
                shift, square = shift + weight * away, square + weight * away**2
            deviations = np.sqrt(np.maximum(square - shift**2, 0))
            return summed_up(middle + shift, counted), np.where(counted, counted * deviations, 0)

        mean, deviations = moments(self.spread)
        response, drift = (np.nan_to_num(part) for part in (self.response, self.drift))
        noise = (response**2).cumsum(axis=1)
        units = deviations / np.sqrt(noise + drift**2)
        shocks = convolved(units[:, ::-1], response)
        variance = (shocks**2).sum(axis=1) + (units * drift).sum(axis=1) ** 2
        together = self.spread * (np.sqrt(variance) / np.maximum(deviations.sum(axis=1), 1e-300))[:, None]
        radius, lost = together * self._quantile(level), mean - moments(together)[0]
        lower, upper = (summed_up(inverse(self.centre + side * radius), counted) + lost for side in (-1, 1))
        # Doubt about the equation widens the interval, but is no reason to expect more.
        return np.stack([moments(self.spread * np.sqrt(noise / (noise + drift**2)))[0], lower, upper])

    def _quantile(self, level: float) -> Array:
        distinct, places = np.unique(self.df, return_inverse=True)
        return np.asarray(-scipy.special.stdtrit(distinct, (1 - level) / 2)[places])


def summed_up(values: Array, counts: Array) -> Array:
    """Each path's sum, with each step so many times. One that is not counted may be missing."""
    return np.asarray((values * counts).sum(axis=1, where=counts > 0))


def convolved(impulses: Array, response: Array) -> Array:
    """Paths × steps: what the impulses up to each step do to it. An FFT would lose small ones beside large."""
    total = np.zeros(impulses.shape)
    for lag in range(impulses.shape[1]):
        total[:, lag:] += response[:, lag, None] * impulses[:, : impulses.shape[1] - lag]
    return total
