"""Finds the group of a row to predict, and what that group saw in training."""

import numpy as np

from service.features.faults import RowFault, unseen_in_group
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
            return unseen_in_group(name, levels[int(codes[row])], [levels[at] for at in own])

        lacking = positions_among(self._pairs, groups * len(levels) + codes) == UNKNOWN
        return RowFault.where(lacking, "unknown_category", describe)
