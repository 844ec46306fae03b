"""The quick way to the answers of a model with a linear function for each of its groups or series."""

from functools import reduce

import numpy as np

from service.model.groups.results import Groups
from service.numerics.arrays import Array


class Planes:
    """For each group, height + Σ slope × (value - origin) over a row's first values.

    It adds up from first to last as `Stack.predict` does, so a row's last bit is the same by every way.
    """

    def __init__(self, heights: Array, slopes: Array, origins: Array) -> None:
        """`slopes` and `origins` are features × groups."""
        self._count = len(slopes)
        self._table = np.ascontiguousarray(np.vstack([slopes, np.broadcast_to(origins, slopes.shape), heights]).T)
        self.nbytes = self._table.nbytes

    def at(self, values: Array, groups: Array) -> Array:
        figures, count = self._table.take(groups, axis=0), self._count
        with np.errstate(all="ignore"):
            terms = figures[:, :count] * (values[:, :count] - figures[:, count:-1])
            heights: Array = reduce(np.add, terms.T, np.zeros(len(groups))) + figures[:, -1]
        return heights

    def at_one(self, row: list[float], group: int) -> float:
        """For one row, each call of NumPy would cost more than the whole sum."""
        figures, total = self._table[group].tolist(), 0.0
        for slope, origin, value in zip(figures, figures[self._count : -1], row, strict=False):
            total += slope * (value - origin)
        height: float = total + figures[-1]
        return height


class GroupFinder(dict[tuple[float, ...], int]):
    """From one row's keys, its group, if that was fitted. A model without groups has the one group `()`."""

    def __init__(self, groups: Groups | None) -> None:
        keys = list(zip(*groups.keys.values.tolist(), strict=True)) if groups else [()]
        super().__init__(zip(keys, range(len(keys)), strict=True))
        for group in groups.failures if groups else ():
            del self[keys[group]]
        self.nbytes = (130 + 32 * len(keys[0])) * len(keys)
