"""Linear functions of a row's values, one for each group or series, for the quick ways to an answer."""

import math
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array

FEW_VALUES = 60
"""Up to this many, a loop over the values costs less than the calls of NumPy."""
_ONLY = np.zeros(1, np.intp)


class Planes:
    """A plane for each group: height + Σ slope × (value - origin) over a row's first values.

    It adds up from first to last as `Stack.predict` does, so a row's last bit does not depend on the rows around it.
    """

    def __init__(self, heights: Array, slopes: Array, origins: Array) -> None:
        """`slopes` and `origins` are features × groups."""
        self._count = len(slopes)
        self._table = np.vstack([slopes, np.broadcast_to(origins, slopes.shape), heights])
        self._only = self._table[:, 0].tolist() if len(heights) == 1 else None
        self.nbytes = self._table.nbytes

    def at(self, values: Array, groups: Array = _ONLY) -> Array:
        """Each row's height. It may overflow, so callers silence NumPy and check the result."""
        figures, count = self._table if self._only else self._table.take(groups, axis=1), self._count
        terms = np.subtract(values.T[:count], figures[count:-1], order="C")
        terms *= figures[:count]
        # NumPy adds a lone column pairwise.
        heights: Array = terms.cumsum(axis=0)[-1] if len(values) == 1 and count else np.add.reduce(terms)
        heights += figures[-1]
        return heights

    def at_one(self, row: list[float], group: int = 0) -> float:
        if self._count > FEW_VALUES:
            with np.errstate(all="ignore"):
                return float(self.at(np.array([row]), np.array([group]))[0])
        figures, total = self._only or self._table[:, group].tolist(), 0.0
        for slope, origin, value in zip(figures, figures[self._count : -1], row):  # noqa: B905
            total += slope * (value - origin)
        height: float = total + figures[-1]
        return height


@dataclass(frozen=True, slots=True)
class GroupPlanes:
    """The `Shortcut` of a stack whose terms are just the features."""

    fits: Planes
    thin: list[Planes]
    """Each thin direction, over its usual distance."""

    @property
    def nbytes(self) -> int:
        return sum(planes.nbytes for planes in (self.fits, *self.thin))

    def __call__(self, values: Array, groups: Array | list[int]) -> Array | None:
        if len(values) == 1:
            (row,), group = values.tolist(), groups[0]
            if self.thin and any(abs(direction.at_one(row, group)) > 1 for direction in self.thin):
                return None
            return np.array([height]) if math.isfinite(height := self.fits.at_one(row, group)) else None
        with np.errstate(all="ignore"):
            if any((np.abs(direction.at(values, np.asarray(groups))) > 1).any() for direction in self.thin):
                return None
            return heights if np.isfinite(heights := self.fits.at(values, np.asarray(groups))).all() else None
