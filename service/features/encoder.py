"""Feature values in, design matrix out: the same code in training and in serving."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from service.features.faults import RowFault, unseen_level
from service.features.schema import UNKNOWN, InputSchema, number_text, positions_among
from service.features.spec import ModelSpec, Term, Variable, term_key
from service.features.terms import NONE
from service.features.transforms import INVERSES, Program
from service.numerics import exact
from service.numerics.arrays import Array
from service.numerics.design import Design
from service.numerics.grids import Grid
from service.numerics.smoothing.priors import Axis
from service.tabular.table import Columns

# With more levels than this, looking a level up beats writing out a column for each.
_MOST_DENSE_LEVELS = 8
# With fewer rows than this, a call for each term costs more than gathering the factors of all terms at once.
_FEW_ROWS = 512


class Recipes(NamedTuple):
    """A term's column is the product of its factors, each less its shift, and then less its offset."""

    shifts: Array
    """As the spec's `TermTable`: terms × factors."""
    offsets: Array


class Variables(NamedTuple):
    """Some rows' values of a spec's variables."""

    values: Columns
    """A category's are positions among its levels."""
    offset: Array | None
    """Less its centre."""
    faults: list[RowFault]


@dataclass(slots=True)
class Encoded:
    """Rows as an estimator takes them."""

    encoder: "Encoder"
    columns: Columns
    """features × rows, with gaps filled."""
    design: Design
    offset: Array | None = None
    weights: Array | None = None
    absorbed: tuple[Array, ...] = ()
    """During a fit, the table's codes of each absorbed column."""
    groups: Any = None
    """Each row's group, when a model answers."""


_Factor = tuple[int, int, complex]
"""A variable, its level or `NONE`, and its shift."""


@dataclass(frozen=True)
class _Layout:
    """Which terms are written out, and the distinct factors that those are made of. The first stands for none."""

    dense_terms: Array
    lookups: dict[int, Array]
    """For each large category, the term of each of its levels."""
    variables: Array
    levels: Array
    shifts: Array
    slots: Array
    """The most factors × dense terms: which factor each has there."""
    offsets: Array

    @cached_property
    def steps(self) -> list[tuple[list[_Factor], complex, bool]]:
        """Of each dense term after the constant: factors, offset, and whether it is the last one times a factor."""
        factors = list(zip(self.variables.tolist(), self.levels.tolist(), self.shifts.tolist(), strict=True))
        terms = [[factors[at] for at in slots if at] for slots in self.slots.T.tolist()]
        offsets = self.offsets.tolist()
        return [
            (term, offsets[at], len(term) > 2 and term[:-1] == terms[at - 1] and not (offsets[at] or offsets[at - 1]))
            for at, term in enumerate(terms[1:], 1)
        ]

    def gathered(self, variables: Array) -> Array:
        """The dense terms of a matrix of variables, by a few calls for all of them."""
        factors = variables.take(self.variables, axis=0)
        places, levels = self._indicators
        if len(places):
            factors[places] = factors[places] == levels
        factors -= self.shifts[:, None]
        factors[0] = 1
        dense: Array = factors.take(self.slots[0], axis=0)
        if len(self.slots) > 1:
            for slots in self.slots[1:]:
                dense *= factors.take(slots, axis=0)
            dense -= self.offsets[:, None]
        return dense

    def term_by_term(self, variables: Columns, dense: Array) -> None:
        """The same bits as `gathered`, with no copies."""
        dense[0] = 1
        for row, (term, offset, continues) in enumerate(self.steps, 1):
            out, (variable, level, shift) = dense[row], term[0]
            if continues:
                np.multiply(dense[row - 1], _values(term[-1], variables) - term[-1][2], out=out)
                continue
            if level == NONE:
                np.subtract(variables[variable], shift, out=out)
            else:
                out[:] = variables[variable] == level
            for factor in term[1:]:
                out *= _values(factor, variables) - factor[2] if factor[2] else _values(factor, variables)
            if offset:
                out -= offset

    @cached_property
    def _indicators(self) -> tuple[Array, Array]:
        places = np.flatnonzero(self.levels != NONE)
        return places, self.levels[places, None]


@dataclass(frozen=True)
class Encoder:
    """Evaluates a spec's terms on a schema's features.

    It keeps the columns near zero, so that years and timestamps lose no digits. `Uncentring` turns
    coefficients of these columns into the data's own units.
    """

    schema: InputSchema
    spec: ModelSpec

    def __getstate__(self) -> dict[str, Any]:
        return {"schema": self.schema, "spec": self.spec}

    @cached_property
    def width(self) -> int:
        return len(self.spec.table.effects)

    @cached_property
    def dense_width(self) -> int:
        return self.width if self.plain_shifts is not None else len(self._layout.dense_terms)

    @cached_property
    def is_direct(self) -> bool:
        """Whether the variables are just the features."""
        variables, features = self.spec.variables, self.schema.features
        return (
            self.spec.offset is None
            and len(variables) == len(features)
            and all(
                v.name == f.name and v.expression.function == "column" and v.categorical == (f.type == "category")
                for v, f in zip(variables, features, strict=True)
            )
        )

    @cached_property
    def plain_shifts(self) -> Array | None:
        """variables × 1, if the terms are just the variables."""
        table = self.spec.table
        plain = np.array_equal(table.variables[1:], np.arange(len(self.spec.variables))[:, None])
        return self.recipes.shifts[1:] if plain and table.levels.max() == NONE else None

    @cached_property
    def recipes(self) -> Recipes:
        """Factors are shifted only where earlier terms make up for it, so that the model stays the same."""
        spec, table = self.spec, self.spec.table
        centres = np.array([*(variable.centre for variable in spec.variables), 1], self.schema.dtype)[table.variables]
        shifted = (table.variables != NONE) & (table.orders == 1)[:, None] & spec.intercept
        whole = (table.orders > 1) & spec.intercept

        @cache
        def last_part(fixed: Term, moved: Term) -> float:
            """The position of the last of the terms that lack some of the `moved` factors."""
            rests = {moved[:at] + moved[at + 1 :] for at in range(len(moved))}
            places = {spec.positions.get(term_key(fixed + rest), math.inf) for rest in rests}
            return math.inf if math.inf in places else max([0, *places, *(last_part(fixed, rest) for rest in rests)])

        for at in np.flatnonzero(table.orders > 1).tolist() if spec.centred_products else ():
            # Shifting every factor would bring a constant into a model that has none.
            free = [
                factor.level is None and (place > 0 or spec.intercept) for place, factor in enumerate(spec.terms[at])
            ]
            fixed, moved = (
                term_key(f for f, is_free in zip(spec.terms[at], free, strict=True) if is_free == want)
                for want in (False, True)
            )
            if last_part(fixed, moved) < at:
                shifted[at, : len(free)], whole[at] = free, False
        return Recipes(np.where(shifted, centres, 0), np.where(whole, centres.prod(axis=1), 0))

    def offsets(self) -> Array:
        """What was taken from each term's column, where that is a constant."""
        return np.where(self.spec.table.orders == 1, self.recipes.shifts[:, 0], self.recipes.offsets)

    def linear_terms(self) -> Array:
        """terms × factors: for each numeric factor, the term that is it alone, or else this term. Otherwise 0."""
        table = self.spec.table
        is_number = (table.variables != NONE) & (table.levels == NONE)
        singles = np.flatnonzero(is_number[:, 0] & (table.orders == 1))
        alone = np.zeros(len(self.spec.variables) + 1, np.intp)
        alone[table.variables[singles, 0]] = singles
        found = alone[table.variables]
        return np.where(found, found, np.arange(self.width)[:, None] * is_number)

    def variables(self, columns: Columns, rows: int) -> Variables:
        """A category that is made by a function, and has no levels yet, gives that function's values."""
        if self.is_direct:
            return Variables(columns, None, [])
        values, faults = self._program(columns, rows, self.schema.is_open)
        for index, numbers in self._derived_levels.items():
            variable, made = self.spec.variables[index], values[index]
            positions = positions_among(numbers, made)
            faults += RowFault.where(positions == UNKNOWN, "unknown_category", _unseen(variable, made))
            values[index] = np.maximum(positions, 0)
        offset = None if self.spec.offset is None else values.pop() - self.spec.offset.centre
        return Variables(values, offset, faults)

    def response(self, y: Array) -> tuple[Array, list[RowFault]]:
        """The target on the fitted scale."""
        if self.spec.is_plain_target:
            return y, []
        (values,), faults = Program([self.spec.response.expression], {self.schema.target.name: 0})([y], len(y))
        return values, faults

    def inverse_response(self, fitted: Array) -> Array:
        """Values on the fitted scale, in the target's own units."""
        return INVERSES[self.spec.response.expression.function](fitted)

    def encode(self, columns: Columns, rows: int, weights: Array | None = None) -> tuple[Encoded, list[RowFault]]:
        values, offset, faults = self.variables(columns, rows)
        return Encoded(self, columns, self.design(values, rows), offset, weights), faults

    def design(self, variables: Columns, rows: int) -> Design:
        few = bool(len(variables)) and 0 < rows < _FEW_ROWS
        if self.plain_shifts is not None and (few or isinstance(variables, np.ndarray)):
            dense = np.empty((self.width, rows), self.schema.dtype)
            dense[0] = 1
            np.subtract(variables, self.plain_shifts, out=dense[1:])
            return Design(len(dense), dense, self._every_term)
        layout = self._layout
        if few and not self.spec.smooths:
            dense = layout.gathered(np.asarray(variables, self.schema.dtype))
        else:
            dense = np.empty((self.dense_width, rows), self.schema.dtype)
            layout.term_by_term(variables, dense)
        indicators = tuple(terms[variables[index].real.astype(np.intp)] for index, terms in layout.lookups.items())
        places = {index: axis.places(variables[index]) for index, axis in self.axes.items()}
        grids = tuple(Grid(s.terms.start, tuple(map(places.__getitem__, s.variables))) for s in self.spec.smooths)
        return Design(self.width, dense, layout.dense_terms, indicators, grids)

    @cached_property
    def axes(self) -> dict[int, Axis]:
        """Those of the variables that are smooths."""
        return {at: axis for at, v in enumerate(self.spec.variables) if v.categorical and (axis := v.axis)}

    def rounding(self, variables: Columns, design: Design) -> Array:
        """What each entry of `design.dense` lost to float64."""
        lost = np.zeros_like(design.dense)
        for row, (term, offset, _) in enumerate(self._layout.steps, 1):
            if len(term) == 1 and not term[0][2]:
                continue
            factors = (exact.two_sum(_values(factor, variables), -factor[2]) for factor in term)
            high, low = reduce(exact.multiply, factors)
            lost[row] = low if len(term) == 1 else (high - offset - design.dense[row]) + low
        return lost

    def contributions(self, design: Design, coefficients: Array) -> Array:
        """rows × features: what each adds to Z·c. Large categories and smooths are not written out."""
        padded = np.append(coefficients, 0)
        effects = [padded[terms] for terms in design.indicators]
        effects += [grid.times(coefficients[grid.terms]) for grid in design.grids]
        # All the terms of one have the same factors, so any can stand for it.
        others = [terms.min(initial=self.width) for terms in design.indicators] + [grid.first for grid in design.grids]
        dense = design.dense * coefficients[design.dense_terms, None]
        return self.by_feature(np.vstack([dense, *effects]), [*design.dense_terms, *others] if others else None)

    def by_feature(self, effects: Array, only: list[int] | None = None) -> Array:
        """From terms × rows, or `only` these terms, to rows × features. Each goes to its factors in equal parts."""
        terms, features, shares = self._shares
        if only is not None:
            places = np.full(self.width + 1, NONE)
            places[only] = np.arange(len(only))
            terms, features, shares = (part[places[terms] != NONE] for part in (places[terms], features, shares))
        totals = np.zeros((len(self.schema.features), effects.shape[1]), effects.dtype)
        np.add.at(totals, features, effects[terms] * shares[:, None])
        return totals.T

    @cached_property
    def _shares(self) -> tuple[Array, ...]:
        places, sources = self.schema.places, self.spec.sources
        shares = [
            (at, places[name], 1 / len(term) / len(sources[factor.variable]))
            for at, term in enumerate(self.spec.terms)
            for factor in term
            for name in sources[factor.variable]
        ]
        return tuple(np.array([share[part] for share in shares], kind) for part, kind in enumerate((int, int, float)))

    def is_feature(self, variable: Variable) -> bool:
        """Whether it is a feature as that comes, and not made from one."""
        function, _, _, name = variable.expression
        return function == "column" and variable.categorical == (self.schema.feature(name).type == "category")

    @cached_property
    def _every_term(self) -> Array:
        return np.arange(self.width)

    @cached_property
    def _program(self) -> Program:
        return Program.of((variable.expression for variable in self.spec.variables_and_offset), self.schema)

    @cached_property
    def _derived_levels(self) -> dict[int, Array]:
        return {
            index: np.array(variable.levels, np.float64)
            for index, variable in enumerate(self.spec.variables)
            if variable.levels and not self.is_feature(variable) and index not in self.axes
        }

    @cached_property
    def _layout(self) -> _Layout:
        table, (shifts, offsets) = self.spec.table, self.recipes
        counts = np.array([*(len(variable.levels) for variable in self.spec.variables), 0])
        counts *= counts > _MOST_DENSE_LEVELS
        counts[list(self.axes)] = 0
        first, ends, terms = table.variables[:, 0], counts.cumsum(), np.full(counts.sum(), self.width)
        looked_up = (table.orders == 1) & (counts[first] > 0)
        terms[((ends - counts)[first] + table.levels[:, 0])[looked_up]] = np.flatnonzero(looked_up)
        lookups = {index: terms[ends[index] - counts[index] : ends[index]] for index in np.flatnonzero(counts).tolist()}
        dense = self.spec.plain_terms[~looked_up[self.spec.plain_terms]]
        keys = (2 * table.codes + (shifts != 0))[dense]
        _, examples, slots = np.unique(keys, return_index=True, return_inverse=True)
        variables, levels, shifts = (part[dense].ravel()[examples] for part in (table.variables, table.levels, shifts))
        return _Layout(dense, lookups, variables, levels, shifts, slots.reshape(keys.shape).T.copy(), offsets[dense])


def _values(factor: _Factor, variables: Columns) -> Array:
    variable, level, _ = factor
    column: Array = variables[variable]
    return column if level == NONE else (column == level).astype(np.float64)


def _unseen(variable: Variable, values: Array) -> Callable[[int], str]:
    return lambda row: unseen_level(variable.name, number_text(float(values[row])), variable.levels)
