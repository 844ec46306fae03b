"""Effects that are tables of values, which a row reads at one cell or between neighbouring cells.

A curve is a table along one axis of knots, a category is one along its levels, and a pair has two axes. Each cell is a
term. A row's *position* on an axis is its level, or the number of the knot below it plus how far it is on to the next.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.numerics.arrays import Array

NOWHERE = -1.0
"""The position of a value that training never saw. Every term of its effects is zero there."""

# From this many rows, comparing with each knot in turn beats a binary search, whose branches cannot be predicted.
_MANY_ROWS = 4_000
_FEW_KNOTS = 48
# With more tables than this, one matrix product beats looking each up.
_MANY_TABLES = 32

Corner = tuple[Array, Array | None]
"""For each row, a cell and its share of the row's value; None where every share is 1."""


def positions(knots: Array, x: Array, gap: float = NOWHERE) -> Array:
    """Where values stand among rising knots. Those beyond an end stand at that end, and a missing one at `gap`."""
    found: Array
    if len(x) < _MANY_ROWS or not 1 < len(knots) <= _FEW_KNOTS:
        found = np.interp(x, knots, np.arange(len(knots), dtype=np.float64))
    else:
        passed = np.zeros(len(x), np.uint8)
        for knot in knots[1:].tolist():
            passed += (x >= knot).view(np.uint8)
        cells = passed.astype(np.intp)
        found = x - knots.take(cells, mode="clip")
        found *= np.append(1 / np.diff(knots), 0).take(cells, mode="clip")
        found.clip(0, 1, out=found)
        found += passed
    found[np.isnan(x)] = gap
    return found


@dataclass(frozen=True)
class Places:
    """Some rows' positions on one axis."""

    size: int
    positions: Array
    between: bool
    """Whether a row may stand between two cells, as on a curve."""

    def take(self, rows: Array) -> "Places":
        return Places(self.size, self.positions[rows], self.between)

    @cached_property
    def corners(self) -> list[Corner]:
        known = None if self.positions.min(initial=0) >= 0 else (self.positions >= 0).astype(np.float64)
        inside = self.positions if known is None else self.positions * known
        cells = inside.astype(np.intp)
        if not self.between or self.size == 1:
            return [(cells, known)]
        np.minimum(cells, self.size - 2, out=cells)
        onward = inside - cells
        return [(cells, (1 if known is None else known) - onward), (cells + 1, onward)]

    def binned(self, steps: int) -> tuple[Array, "Places"]:
        """Each row's bin, when there are `steps` of them from one knot to the next; and where the bins stand."""
        steps = steps if self.between else 1
        bins = (self.positions * steps + 0.5).astype(np.intp)
        centres = np.arange((self.size - 1) * steps + 1) / steps
        if bins.min(initial=0) < 0 or self.positions.min(initial=0) < 0:
            bins[self.positions < 0], centres = len(centres), np.append(centres, NOWHERE)
        return bins, Places(self.size, centres, self.between)


@dataclass(frozen=True)
class Grid:
    """One effect's part of a design matrix. Its terms are consecutive, and the last axis changes fastest."""

    first: int
    axes: tuple[Places, ...]

    @cached_property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def terms(self) -> slice:
        return slice(self.first, self.first + self.size)

    @cached_property
    def corners(self) -> list[Corner]:
        corners = self.axes[0].corners
        for axis in self.axes[1:]:
            corners = [
                (cells * axis.size + more, share if other is None else other if share is None else share * other)
                for cells, share in corners
                for more, other in axis.corners
            ]
        return corners

    def take(self, rows: Array) -> "Grid":
        return Grid(self.first, tuple(axis.take(rows) for axis in self.axes))

    def times(self, table: Array) -> Array:
        """Each row's value in a table of the cells, or in each of a stack of them (… × cells gives … × rows)."""
        if table.size > _MANY_TABLES * self.size:
            products: Array = np.dot(table, self.matrix())
            return products
        total = None
        for cells, shares in self.corners:
            values: Array = table.take(cells, axis=-1, mode="clip")
            if shares is not None:
                values *= shares
            total = values if total is None else np.add(total, values, out=total)
        assert total is not None
        return total

    def sums(self, values: Array) -> Array:
        """For each cell, the sum of the rows' values by their shares in it."""
        parts = [np.bincount(cells, values if s is None else values * s, self.size) for cells, s in self.corners]
        sums: Array = np.add.reduce(parts)
        return sums

    def matrix(self) -> Array:
        """cells × rows."""
        rows = np.arange(len(self.axes[0].positions))
        written = np.zeros((self.size, len(rows)))
        for cells, shares in self.corners:
            written[cells, rows] = 1 if shares is None else shares
        return written

    @staticmethod
    def joined(grids: "tuple[Grid, ...]") -> "Grid":
        axes = (
            Places(same[0].size, np.concatenate([axis.positions for axis in same]), same[0].between)
            for same in zip(*(grid.axes for grid in grids), strict=True)
        )
        return Grid(grids[0].first, tuple(axes))
