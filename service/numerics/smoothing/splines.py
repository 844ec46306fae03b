"""The prior of `s(x)` in a formula: a natural cubic spline under a penalty on its squared second derivative.

It is mgcv's `bs = "cr"`. The spline is kept as its values at many close knots, like every other curve.
"""

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.smoothing.priors import Prior

DEFAULT_RANK = 10
"""How many knots the spline has, as in mgcv."""
WIDE_RANK = 37
"""For a curve that the default plainly cannot follow."""
# Twelve straight steps between two of the default knots stay within 0.3% of a wave that four of those span.
_STEPS = 12 * (DEFAULT_RANK - 1)


def close_knots(distinct: Array, rank: int) -> Array:
    """Evenly spaced among the distinct values, in order, and including all of them where they are few."""
    steps, gaps = max(_STEPS, 4 * (rank - 1)), len(distinct) - 1
    steps = steps // gaps * gaps if gaps <= steps else steps
    knots: Array = np.unique(np.interp(np.arange(steps + 1) * gaps / steps, np.arange(len(distinct)), distinct))
    return knots


def spline_prior(knots: Array, shares: Array, rank: int) -> Prior:
    """A straight line that is not penalised, and the bends at right angles to it over the rows, smoothest first.

    `shares` is how much of the rows' weight lies at each knot.
    """
    unit = (knots - knots[0]) / (knots[-1] - knots[0])
    joints = np.unique(np.quantile(unit, np.linspace(0, 1, min(rank, len(knots)))))
    steps = np.diff(joints)
    # The penalty is m'Rm in the second derivatives m at the inner joints, and Rm is each one's change of slope.
    roughness = np.diag((steps[:-1] + steps[1:]) / 3) + np.diag(steps[1:-1] / 6, 1) + np.diag(steps[1:-1] / 6, -1)
    turns = np.linalg.cholesky(roughness)
    slopes = np.pad(turns.cumsum(axis=0), ((1, 0), (0, 0)))
    heights = np.pad((slopes * steps[:, None]).cumsum(axis=0), ((1, 0), (0, 0)))
    bends = scipy.interpolate.CubicSpline(joints, heights, bc_type="natural")(unit)
    line = unit - shares @ unit
    line /= np.sqrt(shares @ line**2)
    bends -= shares @ bends + np.outer(line, (shares * line) @ bends)
    _, sizes, axes = np.linalg.svd(bends * np.sqrt(shares)[:, None], full_matrices=False)
    # Scaled so that the first guess leaves about half of the bends free, and the search starts from a rough curve.
    scale = sizes[: np.count_nonzero(sizes > 1e-7 * sizes[0])]
    basis = np.column_stack([line, bends @ axes.T / scale[len(scale) // 2]])
    return Prior(basis, np.append(0, np.ones(len(sizes)))[None])
