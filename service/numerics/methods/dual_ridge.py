"""Ridge by its dual, for fewer rows than terms: the slopes are Xᴴa, where (XXᴴ + alpha / w) a = y."""

import numpy as np

from service.numerics.arrays import Array, conjugate, squared
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import CachedBlocks
from service.numerics.methods.fold_passes import FoldPasses


def dual_path(passes: FoldPasses, alphas: Array) -> tuple[Array, Array]:
    """The working slopes from all rows (alphas × slopes), and the held-out squared error of all folds together."""
    assert isinstance(passes.data, CachedBlocks)
    blocks, slopes = passes.data.blocks, passes.slopes
    factors = np.zeros((blocks[0].design.width, 1))
    factors[slopes.terms, 0] = 1 / slopes.scale
    rows = blocks[0] if len(blocks) == 1 else Block.joined(blocks)
    columns = rows.design.matrix() * factors
    kernel = columns.T @ conjugate(columns)
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    errors = np.zeros(len(alphas))
    for used, tested in zip(*np.concatenate(list(map(passes.roles, blocks)), axis=-1), strict=True):
        shares = weights[used] / weights[used].sum() * slopes.intercept
        centred = kernel[:, used]
        centred -= shares @ centred[used]
        centred -= (centred @ shares)[:, None]
        y = rows.y - shares @ rows.y[used]
        duals = _duals(centred[used], y[used], np.sqrt(weights[used]), alphas)
        errors += squared(y[tested] - duals @ centred[tested].T) @ weights[tested]
    # The last fit is on all rows. Taking out the duals' sum centres the columns.
    duals -= np.outer(duals.sum(axis=1), shares)
    return (duals @ conjugate(columns).T)[:, slopes.terms], errors


def _duals(kernel: Array, y: Array, roots: Array, alphas: Array) -> Array:
    """alphas × rows, from the roots of the rows' weights."""
    values, vectors = np.linalg.eigh(kernel * np.outer(roots, roots))
    real = values > 1e-14 * values.max(initial=0)
    vectors = vectors[:, real] * roots[:, None]
    duals: Array = (y @ conjugate(vectors) / (values[real] + alphas[:, None])) @ vectors.T
    return duals
