"""Ridge by its dual, for fewer rows than terms: the slopes are Xᴴa, where (XXᴴ + alpha / w) a = y."""

import numpy as np

from service.numerics.arrays import Array, conjugate, squared
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import CachedBlocks
from service.numerics.methods.fold_passes import FoldPasses


def dual_path(passes: FoldPasses, alphas: Array) -> tuple[Array, Array, Array]:
    """For each alpha: the working slopes from all rows, all folds' held-out squared error, and the condition number."""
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
        # Centring leaves one direction empty. The target has no part in it, so filling it changes no answer.
        square, roots = centred[used], np.sqrt(weights[used])
        square += shares @ square.diagonal() / len(square)
        values, vectors = np.linalg.eigh(square * np.outer(roots, roots))
        vectors *= roots[:, None]
        raised = values.clip(0) + alphas[:, None]
        duals = (y[used] @ conjugate(vectors) / raised) @ vectors.T
        errors += squared(y[tested] - duals @ centred[tested].T) @ weights[tested]
    # The last fit is on all rows. Taking out the duals' sum centres the columns.
    duals -= np.outer(duals.sum(axis=1), shares)
    return (duals @ conjugate(columns).T)[:, slopes.terms], errors, raised[:, -1] / raised[:, 0]
