"""Leaves out of storage what sparse cross-products give back: their factor, and the root of the covariance.

With many levels those two are dense, and nearly all of a model's bytes.
"""

from contextlib import suppress

import numpy as np
from msgspec import Struct

from service.numerics.arrays import Array
from service.numerics.summary import Summary

_FEWEST_TERMS = 100
# Up to here a factor made from the cross-products is good to ten digits.
_MOST_CONDITION = 1e3


class StoredFactors(Struct):
    """What it takes, beside the cross-products, to make both again."""

    kept: list[int]
    residual: float
    """The root of the residual sum of squares, which cross-products hold only roughly."""
    sigma: float | None
    """None where the covariance is not the classical one, so that only the factor is made again."""


def shed_factors(summary: Summary, root: Array | None, sigma: float | None) -> tuple[Array, StoredFactors] | None:
    """The cross-products and that record; None unless `restore_factors` would give the same model back."""
    if len(summary.gram) < _FEWEST_TERMS or summary.factor is None or np.iscomplexobj(summary.gram):
        return None
    norms = np.sqrt(summary.gram.diagonal())
    # QR leaves rounding where the rows had exact zeros.
    gram = np.where(np.abs(summary.gram) > 4e-15 * np.outer(norms, norms), summary.gram, 0)
    if 2 * np.count_nonzero(gram) > gram.size:
        return None
    if root is not None and sigma:
        kept = np.flatnonzero(root.any(axis=1))
        if (residual := _residual(summary.factor, norms, kept, root[kept] / sigma)) is not None:
            return gram, StoredFactors(kept.tolist(), residual, sigma)
    kept = np.flatnonzero(norms[:-1])
    with suppress(np.linalg.LinAlgError):
        if (residual := _residual(summary.factor, norms, kept, _inverse_factor(gram, kept))) is not None:
            return gram, StoredFactors(kept.tolist(), residual, None)
    return None


def _residual(factor: Array, norms: Array, kept: Array, inverse: Array) -> float | None:
    """The target's distance from the kept terms; None unless `inverse` makes them orthonormal, and stably so."""
    if (
        inverse.shape[1] != len(kept)
        or (norms[kept] * np.linalg.norm(inverse, axis=1)).max(initial=0) > _MOST_CONDITION
    ):
        return None
    columns = factor[:, kept] @ inverse
    if np.abs(columns.T @ columns - np.eye(len(kept))).max(initial=0) > 1e-10:
        return None
    target = factor[:, -1]
    return float(np.linalg.norm(target - columns @ (target @ columns)))


def _inverse_factor(gram: Array, kept: Array) -> Array:
    return np.triu(np.linalg.inv(np.linalg.cholesky(gram[np.ix_(kept, kept)], upper=True)))


def restore_factors(gram: Array, stored: StoredFactors) -> tuple[Array, Array | None]:
    kept = np.array(stored.kept, np.intp)
    inverse = _inverse_factor(gram, kept)
    factor, root = np.zeros_like(gram), np.zeros((len(gram) - 1, len(kept)))
    factor[kept] = inverse.T @ gram[kept]
    factor[-1, -1], root[kept] = stored.residual, inverse * (stored.sigma or 0)
    return np.triu(factor), root if stored.sigma else None
