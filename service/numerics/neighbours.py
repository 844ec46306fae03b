"""Prediction from the nearest training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from service.numerics.arrays import Array
from service.numerics.nearest import Search, search_over

_CANDIDATE_CELLS = 1 << 20
# Squared distances must not overflow.
_FARTHEST = 1e150


@dataclass(frozen=True)
class _Places:
    """The distinct points, so that a mass of equal rows costs no more than one."""

    search: Search
    counts: Array
    weights: Array
    totals: Array
    """places × 1 of weighted targets, or places × classes of weights."""
    extent: float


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

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def places(self) -> _Places:
        """Built on first use, which takes a while for many rows."""
        points, place = _distinct(self.points)
        count, kinds = len(points), self.classes or 1
        weights = np.ones(len(place)) if self.weights is None else self.weights
        if self.classes:
            totals = np.bincount(place * kinds + self.targets, weights, count * kinds)
        else:
            totals = np.bincount(place, weights * self.targets)
        counts, sums = np.bincount(place), np.bincount(place, weights)
        return _Places(search_over(points), counts, sums, totals.reshape(count, kinds), float(np.ptp(points)))

    def predict(self, matrix: Array, own: tuple[Array, Array | None] | None = None) -> Array:
        """Each row's mean target, or classes × rows of probabilities, from `Design.matrix()`.

        Every row as near as the k-th counts, so the order of the training rows plays no part.
        A row too far away to measure gets NaN. Training rows bring their `own` targets and weights, and are left out
        of their own neighbours.
        """
        queries, places = matrix[1:].T / self.scale, self.places
        sizes = np.abs(queries).max(axis=1)
        totals, weights = np.full((len(queries), self.classes or 1), np.nan), np.ones((len(queries), 1))
        k = min(self.k + bool(own), len(self.points))
        waiting, count = np.flatnonzero(sizes < _FARTHEST), k + 1
        while len(waiting):
            count = min(count, len(places.counts))
            size = max(_CANDIDATE_CELLS // (count * totals.shape[1]), 1)
            unsettled = []
            for at in range(0, len(waiting), size):
                rows = waiting[at : at + size]
                totals[rows], weights[rows], settled = self._vote(queries[rows], sizes[rows], k, count)
                unsettled.append(rows[~settled])
            waiting, count = np.concatenate(unsettled), 3 * count
        if own:
            targets, heavy = own[0][:, None], 1 if own[1] is None else own[1][:, None]
            totals, weights = (
                totals - heavy * (targets == np.arange(self.classes) if self.classes else targets),
                weights - heavy,
            )
        results: Array = totals / weights
        return results.T if self.classes else results[:, 0]

    def _vote(self, queries: Array, sizes: Array, k: int, count: int) -> tuple[Array, Array, Array]:
        """The totals and weights of the k nearest rows among `count` places, and whether no farther place counts."""
        places = self.places
        distances, found, beyond = places.search(queries, count)
        last = (places.counts[found].cumsum(axis=1) >= k).argmax(axis=1)
        radii = distances[np.arange(len(queries)), last]
        # Distances that differ only by rounding, as from 0.2 to 0.1 and to 0.3, are tied.
        radii = radii + 1e-10 * np.minimum(radii, places.extent) + 2e-15 * sizes
        # Running sums over sorted places add in one order, however the search came upon them.
        found = np.sort(np.where(distances <= radii[:, None], found, -1), axis=1)
        inside = found >= 0
        totals = (places.totals[found] * inside[:, :, None]).cumsum(axis=1)[:, -1]
        weights = (places.weights[found] * inside).cumsum(axis=1)[:, -1:]
        return totals, weights, (beyond > radii) | (count == len(places.counts))


def _distinct(points: Array) -> tuple[Array, Array]:
    """The distinct points, and which of them each row is."""
    # Sorting by one projection brings equal rows together. Any that it leaves apart are merely tied.
    keys = np.einsum("ij,j->i", points, np.random.default_rng(0).uniform(1, 2, points.shape[1]))
    if np.diff(np.sort(keys)).all():
        return points, np.arange(len(points))
    order = keys.argsort()
    ordered = points[order]
    fresh = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    place = np.empty(len(points), np.intp)
    place[order] = fresh.cumsum() - 1
    return ordered[fresh], place
