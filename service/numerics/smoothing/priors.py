"""What an additive model expects of each effect before it sees the target.

A curve is the sum of a straight line, a walk that may jump from knot to knot, a walk whose slope does so, and a value
for a gap. Each has its own variance, so what the rows do not support fades out, and a straight effect is left straight.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.grids import NOWHERE, Places, positions

# The share of a curve's knots that is spread evenly over its range, where the rest follow the rows.
_EVEN_SHARE = 0.3
# How many of a pair's smoothest directions are fitted.
_PAIR_RANK = 64
# Against the longest bend. Tied to it, only a curve that bends elsewhere can bend in its tails.
_TAIL_VARIANCE = 0.3


@dataclass(frozen=True)
class Axis:
    """The cells along one variable: its knots or its levels, and then perhaps one for a missing value."""

    knots: Array | None
    """None for a category."""
    count: int
    """Of the knots or the levels."""
    gap: bool

    @property
    def size(self) -> int:
        return self.count + self.gap

    @property
    def gap_position(self) -> float:
        return self.count if self.gap else NOWHERE

    def positions(self, values: Array) -> Array:
        """Of numbers, or of positions among the levels. NaN is missing."""
        if self.knots is None:
            return np.where(np.isnan(values), self.gap_position, values)
        return positions(self.knots, values, self.gap_position)

    def places(self, positions: Array) -> Places:
        return Places(self.size, positions, self.knots is not None)


@dataclass(frozen=True)
class Prior:
    """One effect's table as a sum of columns, each with its own variance."""

    basis: Array | None
    """cells × columns; None where the columns are the cells."""
    shapes: Array
    """components × columns. A column in no component is not penalised."""

    @property
    def width(self) -> int:
        return int(self.shapes.shape[1])

    @property
    def cells(self) -> int:
        return self.width if self.basis is None else len(self.basis)

    def unpenalised(self) -> "Prior":
        """Its columns that no component holds."""
        free = ~self.shapes.any(axis=0)
        return Prior(self.table(np.eye(self.width)[:, free]), np.zeros((0, int(free.sum()))))

    def table(self, by_column: Array) -> Array:
        """The cells' values from the columns' coefficients (along the first axis)."""
        return by_column if self.basis is None else np.dot(self.basis, by_column)

    def columns(self, by_cell: Array) -> Array:
        """The columns' values or sums from those of the cells (along the first axis)."""
        return by_cell if self.basis is None else np.dot(self.basis.T, by_cell)


class Margin(NamedTuple):
    """One side of a pair: directions over an axis that are centred and at right angles over the rows."""

    directions: Array
    """cells × directions, smoothest first."""
    variances: Array
    """Of each, as a share of the first."""


def spread_knots(distinct: Array, counts: Array, most: int) -> Array:
    """At most so many of the distinct values: most of them where the rows are, and some across thin stretches."""
    if len(distinct) <= most:
        return distinct
    # A value that fills many rows needs only one knot, and so does an empty stretch.
    rows = np.minimum((counts[1:] + counts[:-1]) / 2, counts.sum() / most)
    lengths = np.minimum(np.diff(distinct), (distinct[-1] - distinct[0]) / most)
    way = np.append(0, np.cumsum((1 - _EVEN_SHARE) * rows / rows.sum() + _EVEN_SHARE * lengths / lengths.sum()))
    picks = np.rint(np.interp(np.linspace(0, way[-1], most), way, np.arange(len(way)))).astype(np.intp)
    knots: Array = distinct[np.unique([0, *picks, len(way) - 1])]
    return knots


def main_prior(axis: Axis, shares: Array, inner: tuple[float, float] = (-np.inf, np.inf)) -> Prior:
    """The prior of a curve or a category. `shares` is how much of the rows' weight lies in each cell.

    Few rows lie beyond the `inner` range, so the walks stop there, and the line goes on or stops as those rows say.
    """
    if axis.knots is None:
        return Prior(None, np.ones((1, axis.size)))
    knots, shares, held = axis.knots, _positive(shares[: axis.count]), axis.knots.clip(*inner)
    distinct, places = np.unique(held, return_inverse=True)

    def centred(columns: Array) -> Array:
        return np.pad(columns - shares @ columns, ((0, int(axis.gap)), (0, 0)))

    def line(x: Array) -> tuple[Array, Array]:
        column = centred((x[:, None] - x[0]) / (x[-1] - x[0]))
        return column / np.sqrt(shares @ column[: axis.count] ** 2), np.ones((1, 1))

    parts = [line(knots)] if axis.count > 1 else []
    if 1 < len(distinct) < axis.count:
        parts.append(line(held))
    if len(distinct) > 2:
        waves, variances = _waves(len(distinct))
        tails = np.eye(axis.count)[:, held != knots]
        shapes = np.array([variances, variances**2]), np.outer([0, _TAIL_VARIANCE], np.ones(tails.shape[1]))
        parts.append((centred(np.hstack([waves[places], tails])), np.hstack(shapes)))
    if axis.gap:
        parts.append((np.eye(axis.size)[:, -1:], np.ones((1, 1))))
    basis = np.hstack([np.zeros((axis.size, 0)), *(columns for columns, _ in parts)])
    return Prior(basis, scipy.linalg.block_diag(np.zeros((0, 0)), *(shapes for _, shapes in parts)))


def margin(axis: Axis, shares: Array, alone: Array) -> Margin:
    """`alone` is the variable's own effect in each cell. One often scales another's, as in Tukey's test of additivity,
    so that shape is expected as much as the smoothest wave."""
    covariance, shares = np.eye(axis.size), _positive(shares)
    if axis.knots is not None:
        waves, variances = _waves(axis.count)
        covariance[: axis.count, : axis.count] = (waves * variances) @ waves.T
    centring = np.sqrt(shares)[:, None] * (np.eye(axis.size) - shares)
    covariance, shape = centring @ covariance @ centring.T, centring @ alone
    if (size := np.linalg.norm(shape)) > 1e-9 * np.abs(alone).max():
        covariance += np.linalg.eigvalsh(covariance)[-1] * np.outer(shape / size, shape / size)
    variances, vectors = np.linalg.eigh(covariance)
    return Margin(vectors[:, :0:-1] / np.sqrt(shares)[:, None], variances[:0:-1].clip(0) / variances[-1])


def pair_prior(first: Margin, second: Margin) -> Prior:
    """The products of two margins' directions, which hold nothing that either variable does alone.

    It has a smooth part and a rough one, each with its own variance.
    """
    variances = np.outer(first.variances, second.variances).ravel()
    kept = np.argsort(-variances, kind="stable")[:_PAIR_RANK]
    shapes = np.array([np.sqrt(variances[kept]), variances[kept]])
    return Prior(np.kron(first.directions, second.directions)[:, kept], shapes)


def _waves(count: int) -> tuple[Array, Array]:
    """The cosines into which a walk over so many knots falls apart, and each one's variance against the longest's."""
    orders = np.arange(1, count)
    variances = (np.sin(np.pi / (2 * count)) / np.sin(orders * np.pi / (2 * count))) ** 2
    return np.sqrt(2) * np.cos(np.outer(np.arange(count) + 0.5, orders) * np.pi / count), variances


def _positive(shares: Array) -> Array:
    """Shares that add up to 1, with a little for a cell that a sample missed."""
    raised = shares + 1e-4 / len(shares)
    result: Array = raised / raised.sum()
    return result
