"""How large a regression's errors are in each series, and how that changes with the level of the series."""

from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.timeseries.stacked import Stacked

# A slope is believed in part from this many standard errors, and the more fully the further it is beyond them.
_EVIDENCE = 1.5
# A line through the errors' sizes would reach zero. It stops at this share of their mean.
_LEAST_SHARE = 0.2
_ROUNDS = 3
# Over n rows, a random walk's own lag comes out this many n-ths below 1 on average.
_FADING_BIAS = 5.4


@dataclass(frozen=True)
class Errors(Stacked):
    """Each series' errors have the standard deviation `sigma` at the level `centre`, and `slope` times that more for
    each unit above it. It has `df` degrees of freedom. `of_fit` is the standard error of an average fitted value.
    """

    sigma: Array
    centre: Array
    slope: Array
    df: Array
    of_fit: Array

    @staticmethod
    def of(residuals: Array, levels: Array, series: Array, parameters: Array) -> "Errors":
        """From each row's residual and fitted level. Large errors vary more, so the line is reweighted."""

        def total(values: Array) -> Array:
            return np.bincount(series, values, len(parameters))

        sizes, shape = np.abs(residuals), np.ones(len(series))
        rows = total(shape)
        centre, df = total(levels) / rows, np.maximum(rows - parameters, 1)
        x = levels - centre[series]
        for _ in range(_ROUNDS):
            weights = shape**-2
            middle, size = (total(weights * part) / total(weights) for part in (x, sizes))
            away = x - middle[series]
            rise = total(weights * away * sizes) / total(weights * away**2)
            noise = total((weights * away * (sizes - size[series] - rise[series] * away)) ** 2) * rows / df
            rise *= np.fmax(1 - _EVIDENCE**2 * noise / (rise * total(weights * away**2)) ** 2, 0)
            slope = np.nan_to_num(rise / (size - rise * middle).clip(size / 2), posinf=0, neginf=0)
            shape = np.maximum(1 + slope[series] * x, _LEAST_SHARE)
        sigma = np.sqrt(total((residuals / shape) ** 2) / df)
        # A series without rows has no equation, and its figures are never used.
        return Errors(*np.nan_to_num([sigma, centre, slope, df, sigma * np.sqrt(parameters / rows)]))

    def lasting(self, response: Array) -> Array:
        """Paths × steps of an equation's response to a shock, as it would be if the shock lasted as it may well do.

        Least squares makes shocks die too soon, so some is given back each time one passes through the main lag.
        """
        steps, sizes = np.arange(response.shape[1]), np.abs(response)
        passes = steps / (sizes * (steps > 0)).argmax(axis=1, keepdims=True).clip(1)
        growth = np.exp(np.minimum(_FADING_BIAS * passes / self.df[:, None], 100))
        return np.asarray(np.copysign(np.minimum(sizes * growth, np.maximum(sizes, 1)), response))

    def spread(self, levels: Array) -> Array:
        return np.asarray(self.sigma * np.maximum(1 + self.slope * (levels - self.centre), _LEAST_SHARE))
