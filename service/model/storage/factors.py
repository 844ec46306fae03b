"""Leaves out of storage what sparse cross-products give back: their factor, and the root of the covariance.

With many levels those two are dense, and nearly all of a model's bytes.
"""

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
    sigma: float


def shed_factors(summary: Summary, root: Array | None, sigma: float | None) -> tuple[Array, StoredFactors] | None:
    """The cross-products and that record; None unless `restore_factors` would give the same model back."""
    if len(summary.gram) < _FEWEST_TERMS or summary.factor is None or root is None or not sigma:
        return None
    norms = np.sqrt(summary.gram.diagonal())
    # QR leaves rounding where the rows had exact zeros.
    gram = np.where(np.abs(summary.gram) > 4e-15 * np.outer(norms, norms), summary.gram, 0)
    kept = np.flatnonzero(root.any(axis=1))
    if 2 * np.count_nonzero(gram) > gram.size or root.shape[1] != len(kept):
        return None
    if (norms[kept] * np.linalg.norm(root[kept], axis=1)).max() > _MOST_CONDITION * sigma:
        return None
    columns = summary.factor[:, kept] @ (root[kept] / sigma)
    if np.abs(columns.T @ columns - np.eye(len(kept))).max() > 1e-10:
        return None
    target = summary.factor[:, -1]
    return gram, StoredFactors(kept.tolist(), float(np.linalg.norm(target - columns @ (target @ columns))), sigma)


def restore_factors(gram: Array, stored: StoredFactors) -> tuple[Array, Array]:
    kept = np.array(stored.kept, np.intp)
    inverse = np.triu(np.linalg.inv(np.linalg.cholesky(gram[np.ix_(kept, kept)], upper=True)))
    factor, root = np.zeros_like(gram), np.zeros((len(gram) - 1, len(kept)))
    factor[kept] = inverse.T @ gram[kept]
    factor[-1, -1], root[kept] = stored.residual, inverse * stored.sigma
    return np.triu(factor), root
