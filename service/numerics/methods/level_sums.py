"""Sums of values by level, as the result of a pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array

_Piece = tuple[Array, Sequence[Array]]


@dataclass(frozen=True)
class LevelSums:
    """A table of columns × levels that merges by `+`.

    Rows wait until they are as many as the levels, so a block costs its own size and not the table's,
    and the memory held is at most twice the table's.
    """

    levels: int
    table: Array | None
    waiting: tuple[_Piece, ...]

    @staticmethod
    def of(codes: Array, levels: int, columns: Sequence[Array] | Array) -> "LevelSums":
        return LevelSums(levels, None, ((codes, list(columns)),))._settled()

    def __add__(self, other: "LevelSums") -> "LevelSums":
        tables = [table for table in (self.table, other.table) if table is not None]
        table = sum(tables[1:], tables[0]) if tables else None
        return LevelSums(self.levels, table, self.waiting + other.waiting)._settled()

    def total(self) -> Array:
        if not self.waiting:
            assert self.table is not None
            return self.table
        codes, columns = self._waiting_rows()
        sums = np.array([np.bincount(codes, column, self.levels) for column in columns])
        if self.table is not None:
            sums += self.table
        return sums

    def entries(self) -> tuple[Array, list[Array]]:
        """Codes, which may repeat, and their values: for levels far more numerous than the rows."""
        if self.table is None:
            return self._waiting_rows()
        table = self.total()
        codes = np.flatnonzero(table.any(axis=0))
        return codes, list(table[:, codes])

    def present(self) -> Array:
        """The table without most levels that have no rows."""
        if self.table is not None:
            return self.total()
        codes, columns = self._waiting_rows()
        codes = np.unique(codes, return_inverse=True)[1]
        return np.array([np.bincount(codes, column) for column in columns])

    def _settled(self) -> "LevelSums":
        if sum(len(codes) for codes, _ in self.waiting) < self.levels:
            return self
        return LevelSums(self.levels, self.total(), ())

    def _waiting_rows(self) -> tuple[Array, list[Array]]:
        codes, columns = zip(*self.waiting, strict=True)
        if len(codes) == 1:
            return codes[0].astype(np.intp, copy=False), list(columns[0])
        return np.concatenate(codes, dtype=np.intp), list(map(np.concatenate, zip(*columns, strict=True)))
