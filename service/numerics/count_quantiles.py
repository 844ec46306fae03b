"""Quantiles of counts, for their prediction intervals."""

from collections.abc import Callable

import numpy as np
import scipy

from service.numerics.arrays import Array


def count_quantile(share: Array | float, mean: Array, spread: float, uncertainty: Array) -> Array:
    """A quantile of a Poisson count whose rate is gamma, of the squared variation `spread` and the estimate's."""
    size = 1 / (spread + uncertainty * (1 + spread)).clip(1e-18)
    deviation = np.sqrt(mean + mean * mean / size)

    def cdf(count: Array, rows: Array) -> Array:
        return np.asarray(scipy.special.betaincc(count + 1, size[rows], (mean / (size + mean))[rows]))

    # The ends that Cantelli's inequality allows.
    below = np.floor(mean - deviation * np.sqrt(1 / share - 1)).clip(0) - 1
    return least_count(cdf, share, below, np.ceil(mean + deviation * np.sqrt(share / (1 - share))))


def least_count(cdf: Callable[[Array, Array], Array], share: Array | float, below: Array, count: Array) -> Array:
    """Each row's least count whose `cdf` reaches its share, by bisection from one that does not and one that does."""
    shares = np.broadcast_to(share, count.shape)
    while len(rows := np.flatnonzero(count - below > np.maximum(1e-9 * count, 1))):
        middle = np.floor((below[rows] + count[rows]) / 2)
        reached = cdf(middle, rows) >= shares[rows]
        count[rows[reached]], below[rows[~reached]] = middle[reached], middle[~reached]
    return count
