"""Tests and intervals, whatever factorisation or solver gave the estimates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.spread import Spread
from service.numerics.summary import triangular

_KEPT_RESIDUALS = 4096


@lru_cache(maxsize=256)
def critical_value(level: float, df: float | None) -> float:
    """The two-sided quantile of Student's t, or of the normal distribution where `df` is None."""
    tail = (1 - level) / 2
    return -float(scipy.special.ndtri(tail) if df is None else scipy.special.stdtrit(df, tail))


def critical_values(level: float, df: Array) -> Array:
    """The same for degrees of freedom that mostly repeat, and may be infinite. NaN where there are none."""
    found, places = np.unique(df, return_inverse=True)
    values: Array = -scipy.special.stdtrit(np.where(found > 0, found, np.nan), (1 - level) / 2)[places]
    return values


def p_values(statistics: Array, df: Array | float | None) -> Array:
    below = -np.abs(statistics)
    result: Array = 2 * (scipy.special.ndtr(below) if df is None else scipy.special.stdtr(df, below))
    return result


def wald_statistic(estimates: Array, root: Array, tested: Sequence[int], given: Sequence[int]) -> float | None:
    """The χ² that the `tested` coefficients are zero, in the model where the `given` ones already are.

    It is None where their covariance, `root @ root.T`, is singular, as with fewer clusters than coefficients.
    """
    order = [*given, *tested]
    errors = np.linalg.norm(root[order], axis=1)
    if len(order) > root.shape[1] or not errors.all():
        return None
    triangle = triangular(root[order].T / errors)
    if np.abs(triangle.diagonal()).min() < 1e-12:
        return None
    whitened = scipy.linalg.solve_triangular(triangle, estimates[order] / errors, "T")[len(given) :]
    return float(whitened @ whitened)


def wald_p_value(statistic: float, tested: int, df: float | None) -> float:
    """The p-value of `statistic / tested` under F, or of `statistic` under χ² where `df` is None."""
    special = scipy.special
    return float(special.chdtrc(tested, statistic) if df is None else special.fdtrc(tested, df, statistic / tested))


@dataclass(frozen=True)
class Conformal:
    """Order statistics of held-out |residuals|, which bound a new one whatever their distribution."""

    count: int
    ranks: Array
    sizes: Array
    spread: Spread | None = None
    """What each was divided by."""

    @staticmethod
    def of(predicted: Array, sizes: Array) -> "Conformal":
        if spread := Spread.of(predicted, sizes):
            # Each row had a say in its own divisor, which a new row will not have.
            sizes = sizes / spread(predicted) * (1 + len(spread.knots) / len(sizes))
        ranks = np.unique(np.linspace(1, len(sizes), _KEPT_RESIDUALS).round().astype(np.int64))
        return Conformal(len(sizes), ranks, np.sort(sizes)[ranks - 1], spread)

    def variance(self, predicted: Array) -> Array:
        """The mean square of a new residual, at each of these predictions."""
        usual = np.mean(np.interp(np.arange(1, self.count + 1), self.ranks, self.sizes) ** 2)
        return np.asarray(usual * (self.spread(predicted) ** 2 if self.spread else np.ones(len(predicted))))

    def radius(self, level: float) -> float | None:
        """The bound on a new residual's size; None where too few rows were held out to promise that level."""
        rank = math.ceil((self.count + 1) * level - 1e-9)
        return None if rank > self.count else float(self.sizes[np.searchsorted(self.ranks, rank)])
