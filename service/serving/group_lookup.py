"""Finds the group of a row to predict, and what that group saw in training."""

from operator import le

import numpy as np

from service.features.faults import RowFault, unseen_level
from service.features.schema import UNKNOWN, Feature, positions_among
from service.model.groups.results import Groups
from service.numerics.arrays import Array


class GroupFinder(dict[tuple[float, ...], int]):
    """From one row's keys, its group, if that was fitted. A model without groups has the one group `()`."""

    def __init__(self, groups: Groups | None) -> None:
        keys = list(zip(*groups.keys.values.tolist(), strict=True)) if groups else [()]
        super().__init__(zip(keys, range(len(keys)), strict=True))
        for group in groups.failures if groups else ():
            del self[keys[group]]
        self.nbytes = (130 + 32 * len(keys[0])) * len(keys)


class GroupRanges:
    """Each group's training ranges. A row holds the ranged features, and then the keys."""

    def __init__(self, ends: Array, groups: Groups, finder: GroupFinder) -> None:
        """`ends` is 2 × features × groups: the least and the most."""
        self._ends, self._keys, self._finder, self._count = ends, groups.keys, finder, ends.shape[1]
        self._by_group = np.ascontiguousarray(ends.transpose(2, 0, 1))
        self.nbytes = self._by_group.nbytes

    def plainly_hold(self, values: Array) -> bool:
        """The shortcut for one row."""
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


class GroupLevels:
    """The levels of one category that each group had, from its code and its group in every training row."""

    def __init__(self, feature: Feature, codes: Array, groups: Array) -> None:
        self._feature = feature
        self._pairs = np.unique((groups * len(feature.levels) + codes)[~np.isnan(codes)])
        self.nbytes = self._pairs.nbytes

    def unseen(self, codes: Array, groups: Array) -> list[RowFault]:
        name, levels = self._feature.name, self._feature.levels

        def describe(row: int) -> str:
            own = self._pairs[self._pairs // len(levels) == groups[row]].astype(np.intp) % len(levels)
            return "in its group, " + unseen_level(name, levels[int(codes[row])], [levels[at] for at in own])

        lacking = positions_among(self._pairs, groups * len(levels) + codes) == UNKNOWN
        return RowFault.where(lacking, "unknown_category", describe)
