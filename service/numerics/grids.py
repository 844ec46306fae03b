"""Effects that are tables of values, which a row reads at one cell or between neighbouring cells.

A curve is a table along one axis of knots, a category is one along its levels, and a pair has two axes. Each cell is a
term. A row's *position* on an axis is its level, or the number of the knot below it plus how far it is on to the next.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from service.numerics.arrays import Array

NOWHERE = -1.0
"""The position of a value that training never saw. Every term of its effects is zero there."""

# From this many rows, a table of even steps beats a binary search, whose branches cannot be predicted.
_MANY_ROWS = 8_000
_STEPS = 4_096
# With more tables than this, one matrix product beats looking each up.
_MANY_TABLES = 32

Corner = tuple[Array, Array | None]
"""For each row, a cell and its share of the row's value; None where every share is 1."""


def positions(knots: Array, x: Array, gap: float = NOWHERE) -> Array:
    """Where values stand among rising knots. Those beyond an end stand at that end, and a missing one at `gap`."""
    gaps = np.isnan(x)
    found: Array
    if len(x) < _MANY_ROWS or len(knots) < 2:
        found = np.interp(x, knots, np.arange(len(knots), dtype=np.float64))
    else:
        found = np.where(gaps, knots[0], x) if gaps.any() else x
        found = found.clip(knots[0], knots[-1])
        cells = _cells(knots, found)
        found -= knots.take(cells, mode="clip")
        found *= np.append(1 / np.diff(knots), 0).take(cells, mode="clip")
        found += cells
    found[gaps] = gap
    return found


def _cells(knots: Array, x: Array) -> Array:
    """The last knot at or below each value, for values between the ends."""
    scale = _STEPS / (knots[-1] - knots[0])
    steps = ((knots - knots[0]) * scale).astype(np.intp)
    # Of each even step: the last knot in an earlier one. A value may be past the knots in its own step too.
    below = steps.searchsorted(np.arange(_STEPS + 2)).clip(1) - 1
    cells: Array = below.take(((x - knots[0]) * scale).astype(np.intp), mode="clip")
    cells += x >= np.append(knots[1:], np.inf).take(cells, mode="clip")
    if not np.diff(steps).all():
        rows = np.flatnonzero(x >= np.append(knots[1:], np.inf).take(cells, mode="clip"))
        cells[rows] = knots.searchsorted(x[rows], "right") - 1
    return cells


@dataclass(slots=True)
class Places:
    """Some rows' positions on one axis."""

    size: int
    positions: Array
    between: bool
    """Whether a row may stand between two cells, as on a curve."""
    # Not a `cached_property`, whose one lock would make the threads of a pass take turns.
    _split: tuple[Array, Array | None, Array | None] | None = field(default=None, repr=False)

    def take(self, rows: Array) -> "Places":
        return Places(self.size, self.positions[rows], self.between)

    def split(self) -> tuple[Array, Array | None, Array | None]:
        """Each row's cell; how far it is on to the next; and 0 where it is nowhere, else 1. None where needless."""
        if self._split is None:
            known = None if self.positions.min(initial=0) >= 0 else (self.positions >= 0).astype(np.float64)
            inside = self.positions if known is None else self.positions * known
            whole = np.floor(inside) if self.between else inside
            self._split = whole.astype(np.intp), inside - whole if self.between else None, known
        return self._split

    def corners(self) -> list[Corner]:
        cells, onward, known = self.split()
        if onward is None:
            return [(cells, known)]
        return [(np.minimum(cells + 1, self.size - 1), onward), (cells, (1 if known is None else known) - onward)]

    def binned(self, steps: int) -> tuple[Array, "Places"]:
        """Each row's bin, when there are `steps` of them from one knot to the next; and where the bins stand."""
        steps = steps if self.between else 1
        bins = (self.positions * steps + 0.5).astype(np.intp)
        centres = np.arange((self.size - 1) * steps + 1) / steps
        if self.split()[2] is not None:
            bins[self.positions < 0], centres = len(centres), np.append(centres, NOWHERE)
        return bins, Places(self.size, centres, self.between)


@dataclass(frozen=True, slots=True)
class Grid:
    """One effect's part of a design matrix. Its terms are consecutive, and the last axis changes fastest."""

    first: int
    axes: tuple[Places, ...]

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def terms(self) -> slice:
        return slice(self.first, self.first + self.size)

    def take(self, rows: Array) -> "Grid":
        return Grid(self.first, tuple(axis.take(rows) for axis in self.axes))

    def times(self, table: Array) -> Array:
        """Each row's value in a table of the cells, or in each of a stack of them (… × cells gives … × rows)."""
        if table.size > _MANY_TABLES * self.size:
            return np.asarray(np.dot(table, self.matrix()))
        if len(self.axes) > 1:
            parts = (
                table.take(cells, axis=-1) * (1 if shares is None else shares) for cells, shares in self._corners()
            )
            return np.asarray(sum(parts))
        cells, onward, known = self.axes[0].split()
        values: Array = table.take(cells, axis=-1, mode="clip")
        if onward is not None:
            rises = np.diff(table, append=0).take(cells, axis=-1, mode="clip")
            values += np.multiply(rises, onward, out=rises)
        return values if known is None else values * known

    def sums(self, values: Array) -> Array:
        """For each cell, the sum of the rows' values by their shares in it."""
        if len(self.axes) > 1:
            parts = (np.bincount(cells, values if s is None else values * s, self.size) for cells, s in self._corners())
            return np.asarray(sum(parts))
        cells, onward, known = self.axes[0].split()
        sums = np.bincount(cells, values if known is None else values * known, self.size)
        return sums if onward is None else sums - np.diff(np.bincount(cells, values * onward, self.size), prepend=0)

    def matrix(self) -> Array:
        """cells × rows."""
        rows = np.arange(len(self.axes[0].positions))
        written = np.zeros((self.size, len(rows)))
        # At an axis' last cell two corners fall together, and the one with the share comes last.
        for cells, shares in self._corners():
            written.ravel()[cells * len(rows) + rows] = 1 if shares is None else shares
        return written

    def _corners(self) -> list[Corner]:
        corners = self.axes[0].corners()
        for axis in self.axes[1:]:
            across = axis.corners()
            corners = [
                (cells * axis.size + more, share if other is None else other if share is None else share * other)
                for cells, share in corners
                for more, other in across
            ]
        return corners

    @staticmethod
    def joined(grids: "tuple[Grid, ...]") -> "Grid":
        axes = (
            Places(same[0].size, np.concatenate([axis.positions for axis in same]), same[0].between)
            for same in zip(*(grid.axes for grid in grids), strict=True)
        )
        return Grid(grids[0].first, tuple(axes))
