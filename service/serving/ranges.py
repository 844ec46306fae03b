"""The ranges that a model's features had in training, over all rows or in each group."""

from collections.abc import Sequence
from operator import le

import numpy as np

from service.features.schema import Feature
from service.model.groups.results import Groups
from service.numerics.arrays import Array
from service.serving.group_lookup import GroupFinder
from service.serving.planes import FEW_VALUES


class Ranges:
    """One range for each feature, whatever the row."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._lowest = np.array([[-np.inf if f.minimum is None else f.minimum for f in features]])
        self._highest = np.array([[np.inf if f.maximum is None else f.maximum for f in features]])
        self._bounds = self._lowest[0].tolist(), self._highest[0].tolist()
        self.nbytes = 2 * self._lowest.nbytes

    def plainly_hold(self, values: Array) -> bool:
        """Whether no value is missing or outside, so that the rows need no closer look."""
        if values.size <= FEW_VALUES:
            lowest, highest = self._bounds
            return all(all(map(le, lowest, row)) and all(map(le, row, highest)) for row in values.tolist())
        inside = np.count_nonzero(values >= self._lowest) + np.count_nonzero(values <= self._highest)
        return bool(inside == 2 * values.size)

    def of(self, values: Array) -> tuple[Array, Array]:
        """The least and the most, as one row for all."""
        return self._lowest, self._highest


class GroupRanges:
    """Each group's training ranges. A row holds the ranged features, and then the keys."""

    def __init__(self, ends: Array, groups: Groups, finder: GroupFinder) -> None:
        """`ends` is 2 × features × groups: the least and the most."""
        self._ends, self._keys, self._finder, self._count = ends, groups.keys, finder, ends.shape[1]
        self._by_group = np.ascontiguousarray(ends.transpose(2, 0, 1))
        self.nbytes = self._by_group.nbytes

    def plainly_hold(self, values: Array) -> bool:
        """Only for one row is this quicker than the closer look."""
        if len(values) != 1:
            return False
        (row,) = values.tolist()
        if (group := self._finder.get(tuple(row[self._count :]))) is None:
            return False
        lowest, highest = self._by_group[group].tolist()
        return all(map(le, lowest, row)) and all(map(le, row, highest))

    def of(self, values: Array) -> tuple[Array, Array]:
        """The least and the most for each value; NaN for a key, and in a row without a group."""
        groups = self._keys.find(values.T[self._count : self._count + len(self._keys.values)])
        ends = np.full((2, *values.T.shape), np.nan)
        ends[:, : self._count] = self._ends.take(groups, axis=-1)
        ends[..., groups < 0] = np.nan
        return ends[0].T, ends[1].T
