"""Array types and the few operations on them that real and complex data share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
EPSILON = float(np.finfo(np.float64).eps)


def conjugate(values: Array) -> Array:
    """Real arrays come back uncopied, which lets BLAS see that `a @ conjugate(a).T` is symmetric."""
    return values.conj() if values.dtype.kind == "c" else values


def squared(values: Array) -> Array:
    result: Array = values.real**2 + values.imag**2 if values.dtype.kind == "c" else values * values
    return result


def weighted(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights


def spectral_norm(matrix: Array) -> float:
    """The largest singular value: exact for small matrices, a close lower estimate for large ones."""
    if len(matrix) <= 64:
        return float(np.linalg.norm(matrix, 2)) if matrix.size else 0.0
    vector: Array = np.random.default_rng(0).standard_normal((matrix.shape[1],))
    for _ in range(12):
        vector = conjugate(conjugate(matrix @ vector) @ matrix)
        vector /= np.linalg.norm(vector)
    return float(np.linalg.norm(matrix @ vector))


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
