"""The quick way to the answers of a model with smooths: a look into each one's table, and a sum."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import UNKNOWN
from service.features.transforms import Program
from service.model.estimators.shortcut import TermSums
from service.numerics.arrays import Array
from service.numerics.smoothing.priors import Axis

if TYPE_CHECKING:
    from service.model.estimators.linear import Linear

# Up to this many rows, Python's own arithmetic beats the calls of NumPy.
_FEW_ROWS = 8


class _Line:
    """Straight pieces through some heights at an axis' cells, level beyond its ends."""

    __slots__ = ("axis", "gap", "heights", "knots", "place", "slopes", "table")

    def __init__(self, place: int, axis: Axis, heights: Array, nowhere: float) -> None:
        """`place` is the input's, and `nowhere` the height of a value that has no cell."""
        self.place, self.axis, self.table = place, axis, np.append(heights[: axis.count], nowhere)
        self.gap: float = heights.item(-1) if axis.gap else nowhere
        self.heights: list[float] = self.table.tolist()
        self.knots: list[float] = [] if axis.knots is None else axis.knots.tolist()
        self.slopes: list[float] = [*(np.diff(self.table[: len(self.knots)]) / np.diff(self.knots)).tolist(), 0.0]

    def at(self, inputs: Array | list[Array]) -> Array:
        x, knots = inputs[self.place], self.axis.knots
        gaps = np.isnan(x) if math.isnan(x.sum()) else None
        x = x if gaps is None else np.where(gaps, 0, x)
        heights: Array = self.table.take(x.astype(np.intp)) if knots is None else np.interp(x, knots, self.table[:-1])
        return heights if gaps is None else np.where(gaps, self.gap, heights)

    def at_one(self, row: list[float]) -> float:
        """The same bits as `at`."""
        x, knots = row[self.place], self.knots
        if x != x:
            return self.gap
        if not knots:
            return self.heights[int(x)]
        cell = bisect_right(knots, x) - 1
        return self.heights[0] if cell < 0 else self.slopes[cell] * (x - knots[cell]) + self.heights[cell]


@dataclass(frozen=True, slots=True)
class _Pair:
    """A table over two axes, each with a line that gives a row's position on it."""

    down: _Line
    across: _Line
    cells: Array
    """With two more rows and columns, of zeros: a position of -1 reads the last, and the last cell has a next."""
    rows: list[list[float]]

    def at(self, inputs: Array | list[Array]) -> Array:
        down, across = self.down.at(inputs), self.across.at(inputs)
        i, j, flat, width = down.astype(np.intp), across.astype(np.intp), self.cells.ravel(), self.cells.shape[1]
        corner, onward = i % len(self.cells) * width + j % width, across - j
        upper, right, lower, last = (flat.take(corner + step, mode="clip") for step in (0, 1, width, width + 1))
        upper += (right - upper) * onward
        lower += (last - lower) * onward
        heights: Array = upper + (lower - upper) * (down - i)
        return heights

    def at_one(self, row: list[float]) -> float:
        down, across = self.down.at_one(row), self.across.at_one(row)
        i, j = int(down), int(across)
        above, below, onward = self.rows[i], self.rows[i + 1], across - j
        upper = above[j] + (above[j + 1] - above[j]) * onward
        return upper + (below[j] + (below[j + 1] - below[j]) * onward - upper) * (down - i)


@dataclass(frozen=True, slots=True)
class TableSums:
    """The `Shortcut` of a linear model with smooths, whose other terms are each one variable."""

    encoder: Encoder
    linear: "Linear"
    program: Program | None
    """Makes the smooths' inputs, unless they are all features as those come."""
    tables: list[_Line | _Pair]
    constant: float
    others: TermSums | None
    """The terms that are no smooths, with the constant and any offset."""
    open_levels: list[int]
    """The features that may hold a level which training never saw."""

    @staticmethod
    def of(encoder: Encoder, linear: "Linear") -> "TableSums | None":
        spec, schema, coefficients = encoder.spec, encoder.schema, linear.coefficients
        inner = list(dict.fromkeys(v.expression.arguments[0] for v in spec.variables if v.axis))
        is_direct = all(expression.function == "column" for expression in inner)

        def line(index: int, heights: Array | None = None) -> _Line:
            expression, axis = spec.variables[index].expression.arguments[0], spec.variables[index].axis
            assert axis
            place = schema.places[expression.text] if is_direct else inner.index(expression)
            if heights is None:
                return _Line(place, axis, np.arange(float(axis.size)), UNKNOWN)
            return _Line(place, axis, heights, 0.0)

        tables: list[_Line | _Pair] = []
        for smooth in spec.smooths:
            cells = coefficients[smooth.terms].reshape(smooth.shape)
            if cells.ndim == 2:
                cells = np.pad(cells, (0, 2))
                tables.append(_Pair(line(smooth.variables[0]), line(smooth.variables[1]), cells, cells.tolist()))
            elif cells.any():
                tables.append(line(smooth.variables[0], cells))
        rest, others = spec.without({at for smooth in spec.smooths for at in smooth.variables}), None
        if rest.effects or rest.offset:
            plain = replace(linear, coefficients=coefficients[spec.plain_terms])
            if (others := TermSums.of(Encoder(schema, rest), plain, [])) is None:
                return None
        return TableSums(
            encoder,
            linear,
            None if is_direct else Program.of(inner, schema),
            tables,
            0.0 if others else float(coefficients[0] + spec.response.centre.real),
            others,
            [at for at, feature in enumerate(schema.features) if feature.is_open and feature.levels],
        )

    @property
    def nbytes(self) -> int:
        return 8 * self.linear.coefficients.nbytes

    def __call__(self, values: Array, groups: Array | list[int]) -> Array | None:
        if self.encoder.schema.target.levels:
            return None
        if isinstance(groups, list) and any(row[at] == UNKNOWN for row in values.tolist() for at in self.open_levels):
            return None
        if (eta := self.linear_predictor(values, usual_only=True)) is None:
            return None
        if self.linear.family is None and self.encoder.spec.is_plain_target:
            return eta
        with np.errstate(all="ignore"):
            predictions = self.linear.in_target_units(self.encoder, eta)
            return predictions if math.isfinite(predictions.dot(predictions)) else None

    def linear_predictor(self, values: Array, usual_only: bool = False) -> Array | None:
        """The sums. With `usual_only`, None where a row has no answer."""
        inputs: Array | list[Array] = values.T
        if self.program:
            inputs, faults = self.program(inputs, len(values), gaps=self.encoder.schema.is_open)
            if faults and usual_only:
                return None
        if len(values) <= _FEW_ROWS:
            sums = np.array(list(map(self._sum, np.transpose(inputs).tolist() if self.program else values.tolist())))
        else:
            sums = np.full(len(values), self.constant)
            for table in self.tables:
                sums += table.at(inputs)
            sums = self.linear.within_limits(sums)
        if self.others is None:
            return sums
        with np.errstate(all="ignore"):
            more = self.others.linear_predictor(values, usual_only)
        return None if more is None or (usual_only and not np.isfinite(more).all()) else sums + more

    def _sum(self, row: list[float]) -> float:
        total, (floor, ceiling) = self.constant, self.linear.limits
        for table in self.tables:
            total += table.at_one(row)
        return floor if floor is not None and total < floor else total if ceiling is None else min(total, ceiling)
