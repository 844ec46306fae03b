"""Whether an autoregression's forecasts settle down or explode."""

import numpy as np

from service.numerics.arrays import Array


def is_stationary(lags: Array, coefficients: Array, radius: float = 1.0) -> Array:
    """For each row of coefficients, whether every root of its autoregression lies within `radius`.

    The Schur–Cohn test: run Levinson–Durbin backwards, and find every partial autocorrelation inside (-1, 1).
    """
    order = int(lags.max(initial=0))
    dense = np.zeros((len(coefficients), order))
    dense[:, lags - 1] = coefficients / radius**lags
    stationary = np.ones(len(coefficients), bool)
    for last in range(order - 1, -1, -1):
        stationary &= np.abs(dense[:, last]) < 1
        partial = np.where(stationary, dense[:, last], 0)[:, None]
        dense = (dense[:, :last] + partial * dense[:, :last][:, ::-1]) / (1 - partial**2)
    return stationary
