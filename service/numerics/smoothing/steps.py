"""Finds where a curve jumps between two of its knots, as at a threshold in a rule, from a fit's residuals."""

import numpy as np

from service.numerics.arrays import Array

# Within one stretch, chance passes this about once in 10,000 times.
_LEAST_SQUARE = 20.0
_MOST_STEPS = 4


def step_knots(knots: Array, x: Array, scores: Array, weights: Array) -> Array:
    """The values on either side of the plainest jumps. `scores` are over the root of the dispersion.

    Between two knots the running sum of the scores is a Brownian bridge, unless a jump pulls it aside.
    """
    rows = np.flatnonzero((knots[0] <= x) & (x < knots[-1]))
    rows = rows[x[rows].argsort()]
    if len(rows) < 2:
        return knots[:0]
    x, scores = x[rows], scores[rows]
    # Half is what the family expects and half what the rows show, so that one wild row is no jump.
    variances = (weights[rows] + scores**2) / 2
    cells = knots.searchsorted(x, "right") - 1
    totals = np.bincount(cells, variances)[cells].clip(1e-300)
    bridge = np.cumsum(scores - variances * np.bincount(cells, scores)[cells] / totals)
    squares = np.where(np.diff(x) > 0, (4 * bridge**2 / totals)[:-1], 0)
    plainest = np.flatnonzero(squares > _LEAST_SQUARE)
    plainest = plainest[np.argsort(-squares[plainest])]
    chosen = plainest[np.sort(np.unique(cells[plainest], return_index=True)[1])[:_MOST_STEPS]]
    return np.concatenate([x[chosen], x[chosen + 1]])
