"""Prediction from the nearest training rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from service.numerics.arrays import Array


@dataclass(frozen=True)
class Neighbours:
    points: Array
    """rows × terms, without the constant, each term divided by `scale`."""
    scale: Array
    targets: Array
    """As `Block.y`."""
    weights: Array | None
    k: int
    classes: int

    @cached_property
    def _tree(self) -> "scipy.spatial.cKDTree":
        return scipy.spatial.cKDTree(self.points, balanced_tree=False)

    def predict(self, matrix: Array) -> Array:
        """From `Design.matrix()`: each row's mean target, or classes × rows of probabilities.

        Every row as near as the k-th counts, so the order of the training rows plays no part.
        """
        queries = matrix[1:].T / self.scale
        radii = self._tree.query(queries, [self.k])[0][:, 0] * (1 + 1e-12)
        results = []
        for near in self._tree.query_ball_point(queries, radii):
            weights = np.ones(len(near)) if self.weights is None else self.weights[near]
            targets = self.targets[near]
            votes = np.bincount(targets, weights, self.classes) if self.classes else weights @ targets
            results.append(votes / weights.sum())
        return np.array(results).T
