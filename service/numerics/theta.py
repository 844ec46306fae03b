"""The steps that estimate a negative binomial's θ by maximum likelihood, for one fit or a stack of them."""

from functools import partial
from typing import Any

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.families import tabulated

# The least by which a negative binomial's variance exceeds Poisson's, as a share of that.
_LEAST_EXCESS = 1e-4


def theta_derivatives(theta: float | Array, y: Array, mean: Array) -> tuple[Array, Array]:
    """The log likelihood's slope in log θ, and minus its curvature."""
    rises = tabulated(partial(_polygamma_rises, theta), y)
    inverse = 1 / (mean + theta)
    excess = (mean - y) * inverse
    slope = theta * (rises[0] - np.log1p(mean / theta) + excess)
    return slope, -slope - theta**2 * (rises[1] + (mean / theta - excess) * inverse)


def largest_theta(mean: Array) -> Array:
    """Past this, the variance is Poisson's to four digits in an ordinary row."""
    return np.asarray(np.clip(mean, 1, 1e4) / _LEAST_EXCESS)


def next_theta(theta: Array, slope: Array, curvature: Array, weight: Array, limit: Array) -> tuple[Array, Array]:
    """Theta after Newton's step by the sums of `theta_derivatives`, and whether it has settled without one.

    The step is in log(1 + μ / θ), the log of the variance over Poisson's. In log θ the limit is many steps away.
    """
    mean = limit * _LEAST_EXCESS
    share = mean / (mean + theta)
    bend = curvature - slope * (1 - share)
    step = np.where(bend > 0, -slope * share / bend, -np.sign(slope))
    # Where the variance is too large the likelihood is flatter than a quadratic, whose step would overshoot.
    step = np.where(step < 0, -np.log1p(np.abs(step)), step).clip(-2, 2)
    excess = np.expm1(np.log1p(mean / theta) + step)
    moved = np.where(excess > _LEAST_EXCESS, mean / excess.clip(_LEAST_EXCESS), limit)
    # The slope is a difference of digammas, times theta, and is no more exact than that.
    return moved, (np.abs(moved - theta) < 1e-9 * theta) | (np.abs(slope) < 1e-15 * theta * weight)


def _polygamma_rises(theta: float | Array, y: Array) -> Array:
    """How far digamma and trigamma rise from θ to θ + y."""
    digamma = scipy.special.digamma
    return np.array([digamma(theta + y) - digamma(theta), _trigamma(theta + y) - _trigamma(theta)])


def _trigamma(x: Any) -> Any:
    """Trigamma to four digits or more, by its series at x + 2. That steers as well as SciPy's, which is slow."""
    z = 1 / (x + 2)
    return 1 / x**2 + 1 / (x + 1) ** 2 + z * (1 + z * (1 / 2 + z * (1 / 6 - z * z / 30)))
