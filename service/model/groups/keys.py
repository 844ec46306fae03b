"""The combinations of key values that make a model's groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from service.numerics.arrays import Array
from service.numerics.grouped import RisingIndex, distinct
from service.tabular.table import Columns


@dataclass(frozen=True)
class GroupKeys:
    """The distinct keys in rising order. A group is known by its position here."""

    values: Array
    """key columns × groups, each as its feature's value."""

    @staticmethod
    def of(columns: Columns) -> "GroupKeys":
        """Of the rows that lack no value."""
        found = distinct(columns[0])[None]
        for at, column in enumerate(columns[1:], 1):
            own = RisingIndex(distinct(column))
            before, ranks, count = GroupKeys(found).find(columns[:at]), own.find(column), max(len(own.numbers), 1)
            codes = distinct((before * count + ranks)[(before >= 0) & (ranks >= 0)])
            found = np.vstack([found[:, codes // count], own.numbers[codes % count]])
        return GroupKeys(found)

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values}

    @property
    def nbytes(self) -> int:
        """With the indices."""
        return 4 * self.values.nbytes

    def find(self, columns: Columns) -> Array:
        """Each row's group, or -1."""
        first, further = self._indices
        groups = first.find(columns[0])
        for (own, combined), column in zip(further, columns[1:], strict=True):
            ranks = own.find(column)
            groups = combined.find(np.where((groups < 0) | (ranks < 0), -1, groups * len(own.numbers) + ranks))
        return groups

    @cached_property
    def _indices(self) -> tuple[RisingIndex, list[tuple[RisingIndex, RisingIndex]]]:
        """Each further column's own index, and that of its combinations with the columns before."""
        first, further = RisingIndex(distinct(self.values[0])), []
        groups = first.find(self.values[0])
        for column in self.values[1:]:
            own = RisingIndex(distinct(column))
            codes = groups * len(own.numbers) + own.find(column)
            further.append((own, RisingIndex(distinct(codes))))
            groups = further[-1][1].find(codes)
        return first, further
