"""Classes' probabilities from their scores, and how well those rank the rows."""

import numpy as np

from service.numerics.arrays import Array


def log_probabilities(scores: Array) -> Array:
    """classes × rows, from one row of log odds or from a row of scores for each class."""
    if scores.ndim == 1:
        shared = np.log1p(np.exp(-np.abs(scores)))
        return np.stack([np.minimum(-scores, 0) - shared, np.minimum(scores, 0) - shared])
    shifted = scores - scores.max(axis=0)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=0))
    return result


def auc(scores: Array, second: Array, weights: Array | None, groups: Array, size: int) -> Array:
    """In each group, the chance that a row of the `second` class outscores one of the first; ties count half."""
    order = scores.argsort()
    if size > 1:  # Small whole numbers are sorted by radix.
        order = order[groups[order].astype(np.min_scalar_type(size)).argsort(stable=True)]
    groups = np.zeros(len(order), np.intp) if size == 1 else groups[order]
    heavy = np.ones(len(order)) if weights is None else weights[order]
    high = heavy * second[order]
    ties = np.flatnonzero((np.diff(scores[order], prepend=np.nan) != 0) | (np.diff(groups, prepend=-1) != 0))
    low, high, groups = np.add.reduceat(heavy - high, ties), np.add.reduceat(high, ties), groups[ties]
    lows, highs = np.bincount(groups, low, size), np.bincount(groups, high, size)
    beaten = low.cumsum() - low / 2 - (lows.cumsum() - lows)[groups]
    return np.bincount(groups, high * beaten, size) / np.where(lows * highs > 0, lows * highs, np.nan)
