"""Newton steps on curvatures that may be singular to working precision."""

from collections.abc import Callable

import numpy as np
import scipy

from service.numerics.arrays import Array


def definite_solver(matrix: Array) -> Callable[[Array], Array]:
    """Solves with a real, positive semi-definite matrix, whose diagonal is raised just enough to factor it.

    Callers iterate on true residuals, so the raise changes their steps and not their answer.
    """
    if not len(matrix):
        return lambda vector: vector
    diagonal = matrix.diagonal()
    sizes = np.where(diagonal > 0, diagonal, 1.0)
    for damping in (1e-15, 1e-13, 1e-11, 1e-8, 1e-4, 1.0):
        raised = matrix.copy()
        raised.flat[:: len(matrix) + 1] += damping * sizes
        factor, failed = scipy.linalg.lapack.dpotrf(raised.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            break
    return lambda vector: scipy.linalg.lapack.dpotrs(factor, vector, lower=True)[0]
