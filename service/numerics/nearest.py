"""Finds the points nearest to each query: by a k-d tree in few dimensions, by matrix products in many."""

from collections.abc import Callable

import numpy as np
import scipy

from service.numerics.arrays import Array

Search = Callable[[Array, int], tuple[Array, Array, Array]]
"""From queries and a count: rising distances to about the nearest points, which points they are, and for each
query a distance that no other point is within."""

_MOST_TREE_DIMENSIONS = 9
_SCANNED_CELLS = 1 << 22
_GROUP = 32
# Few enough to stay in the processor's cache.
_TRANSPOSED_ROWS = 2_048


def search_over(points: Array) -> Search:
    sample = points[:: max(len(points) // 2_000, 1)]
    if points.shape[1] > _MOST_TREE_DIMENSIONS and len(points) > _GROUP:
        # A tree does well wherever the points spread in only a few directions, however many columns they have.
        centred = (sample - sample.mean(axis=0)) / (np.ptp(sample) or 1)
        spread = centred.T @ centred if len(centred) > centred.shape[1] else centred @ centred.T
        if np.trace(spread) ** 2 > _MOST_TREE_DIMENSIONS / 2 * (spread**2).sum():
            return _Scan(points)
    tree = scipy.spatial.cKDTree(points, balanced_tree=False, compact_nodes=False)

    def search(queries: Array, count: int) -> tuple[Array, Array, Array]:
        distances, found = (part.reshape(len(queries), count) for part in tree.query(queries, count))
        return distances, found, distances[:, -1]

    return search


class _Scan:
    """Ranks all points by a float32 lower bound on their distance, then measures the best exactly."""

    def __init__(self, points: Array) -> None:
        count, width = points.shape
        self._points, self._centre = points, np.full(count, 1 / count) @ points
        self._unit = float(np.ptp(points))
        # Shrinking the squared lengths by this much outweighs all that float32 can lose.
        self._shrink = 1 - 4 * (width + 4) * float(np.finfo(np.float32).eps)
        self._table = np.zeros((width + 1, -(-count // _GROUP) * _GROUP), np.float32)
        scaled = self._table[:-1, :count]
        for at in range(0, count, _TRANSPOSED_ROWS):
            rows = slice(at, at + _TRANSPOSED_ROWS)
            scaled[:, rows] = ((points[rows] - self._centre) / self._unit).T
        self._table[-1] = 1e30
        self._table[-1, :count] = self._shrink * np.einsum("ij,ij->j", scaled, scaled)

    def __call__(self, queries: Array, count: int) -> tuple[Array, Array, Array]:
        size = max(_SCANNED_CELLS // max(self._table.shape[1], count * queries.shape[1]), 1)
        parts = [self._search(queries[at : at + size], count) for at in range(0, len(queries), size)]
        distances, found, beyond = map(np.concatenate, zip(*parts, strict=True))
        return distances, found, beyond

    def _search(self, queries: Array, count: int) -> tuple[Array, Array, Array]:
        scaled = (queries - self._centre) / self._unit
        lengths = np.einsum("ij,ij->i", scaled, scaled)
        # Past this, float32 says nothing, and the caller asks for more until it has every point.
        usable = lengths < 1e20
        left = np.column_stack([-2 * scaled * usable[:, None], np.ones(len(queries))]).astype(np.float32)
        bounds = left @ self._table
        rows, groups = np.arange(len(queries))[:, None], bounds.shape[1] // _GROUP
        if count < groups:
            # The best `count` points lie in the `count` groups whose own best is best.
            best = bounds.reshape(len(queries), _GROUP, groups).min(axis=1).argpartition(count - 1)[:, :count]
            among = (best[:, :, None] + groups * np.arange(_GROUP)).reshape(len(queries), -1)
            found = among[rows, bounds[rows, among].argpartition(count - 1)[:, :count]]
        else:
            found = bounds.argpartition(count - 1)[:, :count]
        floor = usable * (bounds[rows, found].max(axis=1) + self._shrink * lengths).clip(0)
        gaps = self._points[found] - queries[:, None]
        distances = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps))
        order = distances.argsort(axis=1)
        return distances[rows, order], found[rows, order], np.sqrt(floor) * self._unit
