"""The quick way to the answers of a model with smooths: a look into each one's table, and a sum."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from service.features.encoder import Encoder
from service.features.schema import UNKNOWN
from service.features.transforms import Program
from service.model.estimators.shortcuts.term_sums import TermSums
from service.numerics.arrays import Array
from service.numerics.smoothing.priors import Axis

if TYPE_CHECKING:
    from service.model.estimators.linear import Linear

# Up to this many rows, Python's own arithmetic beats the calls of NumPy.
_FEW_ROWS = 8
# So many values at a time stay in the processor's cache; so many even steps seldom hold two knots.
_CHUNK_VALUES, _STEPS = 1 << 15, 512


class _Line:
    """Straight pieces through some heights at an axis' cells, level beyond its ends. Levels stand at whole numbers."""

    __slots__ = ("gap", "heights", "knots", "place", "slopes")

    def __init__(self, place: int, axis: Axis, heights: Array, nowhere: float) -> None:
        """`place` is the input's, and `nowhere` the height of a value that has no cell."""
        self.place, self.gap = place, heights.item(-1) if axis.gap else nowhere
        knots, heights = axis.knots, heights[: axis.count]
        if knots is None:
            knots, heights = np.arange(UNKNOWN, axis.count), np.append(nowhere, heights)
        self.knots: list[float] = knots.tolist()
        self.heights: list[float] = heights.tolist()
        self.slopes: list[float] = [*(np.diff(heights) / np.diff(knots)).tolist(), 0.0]

    def at_one(self, row: list[float]) -> float:
        x, knots = row[self.place], self.knots
        if x != x:
            return self.gap
        cell = bisect_right(knots, x) - 1
        return self.heights[0] if cell < 0 else self.slopes[cell] * (x - knots[cell]) + self.heights[cell]


class _Lines:
    """Many lines, read at once and to the same bits. A table of even steps finds each value's knot without a search."""

    def __init__(self, lines: list[_Line]) -> None:
        def joined(values: Iterable[list[float]]) -> Array:
            return np.array([*chain.from_iterable(values)])

        self.places = np.array([line.place for line in lines], np.intp)
        self._knots, self._heights = joined(line.knots for line in lines), joined(line.heights for line in lines)
        self._slopes = joined(line.slopes for line in lines)
        self._next = joined([*line.knots[1:], math.inf] for line in lines)
        ends = np.reshape([(line.knots[0], line.knots[-1], line.gap) for line in lines], (-1, 3))
        self._low, self._high, self._gaps = ends.T[..., None]
        self._scales = _STEPS / np.where(self._high > self._low, self._high - self._low, 1)
        self._starts = np.arange(len(lines))[:, None] * (_STEPS + 1)
        below, first = [], 0
        for line, low, scale in zip(lines, self._low, self._scales, strict=True):
            steps = ((np.array(line.knots) - low) * scale).astype(np.intp)
            below.append((first + steps.searchsorted(np.arange(_STEPS + 1)).clip(1) - 1).tolist())
            first += len(line.knots)
        self._below = joined(below).astype(np.intp)

    def at(self, x: Array) -> Array:
        """The heights at lines × rows of values, which it overwrites."""
        gaps = np.isnan(x)
        np.fmin(np.fmax(x, self._low, out=x), self._high, out=x)
        cells = self._below.take(((x - self._low) * self._scales).astype(np.intp) + self._starts, mode="clip")
        flat, values = cells.reshape(-1), x.reshape(-1)
        past = np.flatnonzero(values >= self._next.take(flat, mode="clip"))
        while len(past):
            flat[past] += 1
            past = past[values[past] >= self._next[flat[past]]]
        x -= self._knots.take(cells, mode="clip")
        x *= self._slopes.take(cells, mode="clip")
        x += self._heights.take(cells, mode="clip")
        return np.where(gaps, self._gaps, x) if gaps.any() else x


@dataclass(frozen=True, slots=True)
class _Pair:
    """A table over two axes, each with a line that gives a row's position on it."""

    down: _Line
    across: _Line
    cells: Array
    """With zeros all round, so that a position of -1 has a cell, and the last cell has a next."""
    rows: list[list[float]]

    def at(self, down: Array, across: Array) -> Array:
        i, j, flat, width = np.floor(down), np.floor(across), self.cells.ravel(), self.cells.shape[1]
        corner, onward = (i * width + j + (width + 1)).astype(np.intp), across - j
        upper, right, lower, last = (flat[step:].take(corner, mode="clip") for step in (0, 1, width, width + 1))
        upper += (right - upper) * onward
        lower += (last - lower) * onward
        heights: Array = upper + (lower - upper) * (down - i)
        return heights

    def at_one(self, row: list[float]) -> float:
        down, across = self.down.at_one(row), self.across.at_one(row)
        i, j = int(down), int(across)
        above, below, onward = self.rows[i + 1], self.rows[i + 2], across - j
        upper = above[j + 1] + (above[j + 2] - above[j + 1]) * onward
        return upper + (below[j + 1] + (below[j + 2] - below[j + 1]) * onward - upper) * (down - i)


@dataclass(frozen=True, slots=True)
class TableSums:
    """The `Shortcut` of a linear model with smooths, whose other terms are each one variable."""

    encoder: Encoder
    linear: "Linear"
    program: Program | None
    """Makes the smooths' inputs, unless they are all features as those come."""
    tables: list[_Line | _Pair]
    lines: _Lines
    """Those of the tables in order, two for a pair."""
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
                cells = np.pad(cells, 1)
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
            _Lines([one for t in tables for one in ((t.down, t.across) if isinstance(t, _Pair) else (t,))]),
            0.0 if others else float(coefficients[0] + spec.response.centre.real),
            others,
            [at for at, feature in enumerate(schema.features) if feature.is_open and feature.levels],
        )

    @property
    def nbytes(self) -> int:
        return 20 * self.linear.coefficients.nbytes + 8 * _STEPS * len(self.lines.places)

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
            sums, inputs = np.full(len(values), self.constant), np.asarray(inputs)
            size = max(_CHUNK_VALUES // max(len(self.lines.places), 1), 1_000)
            for start in range(0, len(sums), size):
                rows = slice(start, start + size)
                heights = iter(self.lines.at(np.ascontiguousarray(inputs[self.lines.places, rows])))
                for table in self.tables:
                    sums[rows] += table.at(next(heights), next(heights)) if isinstance(table, _Pair) else next(heights)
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
