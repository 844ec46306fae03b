"""Prediction intervals under a log link, which do not lie evenly about the prediction."""

import numpy as np
import scipy

from service.model.linear import Linear
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.inference import critical_value


def own_bounds(linear: Linear, mean: Array, radius: Array, weights: Array | None, level: float) -> tuple[Array, Array]:
    """Quantiles of the family's distribution. `radius` is that of the confidence interval, on the link's scale."""
    assert linear.family
    critical = critical_value(level, linear.df)
    # An estimated dispersion widens the tails as it does Student's.
    tail = max(float(scipy.special.ndtr(-critical)), 1e-15)
    dispersion = np.full(len(mean), (linear.sigma or 0) ** 2) / (1 if weights is None else weights)
    lower, upper = (
        linear.family.quantile(share, mean, dispersion, (radius / critical) ** 2) for share in (tail, 1 - tail)
    )
    return lower, upper


def conformal_bounds(family: Family, mean: Array, radius: Array, doubt: Array | float) -> tuple[Array, Array]:
    """`radius` bounds the Pearson residual, and `doubt` what filled-in values may hide on the link's scale."""
    low, high = mean * np.exp(-doubt), mean * np.exp(doubt)
    return (low - radius * np.sqrt(family.variance(low))).clip(0), high + radius * np.sqrt(family.variance(high))
