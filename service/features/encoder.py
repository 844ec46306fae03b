"""Feature values in, design matrix out: the same code in training and in serving."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from service.features.faults import RowFault, unseen_level
from service.features.schema import UNKNOWN, InputSchema, number_text, positions_among
from service.features.spec import Factor, ModelSpec, Term, Variable, term_key
from service.features.transforms import Program
from service.numerics import exact
from service.numerics.arrays import Array
from service.numerics.design import Design
from service.tabular.table import Columns

# With more levels than this, looking a level up beats writing out a column for each.
_MOST_DENSE_LEVELS = 12


class Recipe(NamedTuple):
    """A term's column is the product of its factors, each less its shift, and then less `offset`."""

    shifts: tuple[complex, ...]
    offset: complex = 0.0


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


@dataclass(frozen=True)
class _Layout:
    dense_terms: Array
    lookups: dict[int, Array]
    """For each large category, the term of each of its levels."""
    steps: list[tuple[Term, Recipe, bool]]
    """Each dense term after the constant, and whether it is the one before times its last factor."""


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
        return len(self.spec.terms)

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
                self.is_feature(variable) and variable.name == f.name
                for variable, f in zip(variables, features, strict=True)
            )
        )

    @cached_property
    def plain_shifts(self) -> Array | None:
        """variables × 1, if the terms are just the variables."""
        spec = self.spec
        if spec.terms[1:] != [((index, None),) for index in range(len(spec.variables))]:
            return None
        return np.array([v.centre if spec.intercept else 0.0 for v in spec.variables], self.schema.dtype)[:, None]

    @cached_property
    def recipes(self) -> list[Recipe]:
        """Factors are shifted only where earlier terms make up for it, so that the model stays the same."""
        spec, centres = self.spec, [variable.centre for variable in self.spec.variables]
        made = [Recipe(())]

        @cache
        def has_parts(fixed: Term, shifted: Term) -> bool:
            rests = {shifted[:at] + shifted[at + 1 :] for at in range(len(shifted))}
            earlier = (spec.positions.get(term_key(fixed + rest), math.inf) < len(made) for rest in rests)
            return all(earlier) and all(has_parts(fixed, rest) for rest in rests)

        for term in spec.terms[1:]:
            if len(term) == 1:
                made.append(Recipe((centres[term[0].variable] if spec.intercept else 0.0,)))
                continue
            # Shifting every factor would bring a constant into a model that has none.
            free = [factor.level is None and (at > 0 or spec.intercept) for at, factor in enumerate(term)]
            fixed, shifted = (
                term_key(f for f, is_free in zip(term, free, strict=True) if is_free == want) for want in (False, True)
            )
            shifts = [centres[factor.variable] for factor in term]
            if spec.centred_products and has_parts(fixed, shifted):
                made.append(Recipe(tuple(shift * is_free for shift, is_free in zip(shifts, free, strict=True))))
            else:
                made.append(Recipe((0.0,) * len(term), math.prod(shifts) if spec.intercept else 0.0))
        return made

    def offsets(self) -> Array:
        """What was taken from each term's column, where that is a constant."""
        if self.plain_shifts is not None:
            return np.append(0, self.plain_shifts)
        return np.array(
            [shifts[0] if len(shifts) == 1 else offset for shifts, offset in self.recipes], self.schema.dtype
        )

    def linear_terms(self) -> list[list[int]]:
        """For each term, the terms that are one of its numeric variables alone, or else itself."""
        positions = self.spec.positions
        return [
            [positions.get((factor,), at) for factor in term if factor.level is None]
            for at, term in enumerate(self.spec.terms)
        ]

    def variables(self, columns: Columns, rows: int) -> Variables:
        """A category that is made by a function, and has no levels yet, gives that function's values."""
        if self.is_direct:
            return Variables(columns, None, [])
        values, faults = self._program(columns, rows)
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

    def encode(self, columns: Columns, rows: int, weights: Array | None = None) -> tuple[Encoded, list[RowFault]]:
        values, offset, faults = self.variables(columns, rows)
        return Encoded(self, columns, self.design(values, rows), offset, weights), faults

    def design(self, variables: Columns, rows: int) -> Design:
        dense = np.empty((self.dense_width, rows), self.schema.dtype)
        dense[0] = 1
        if self.plain_shifts is not None and (isinstance(variables, np.ndarray) or 0 < rows < 256 * bool(variables)):
            np.subtract(variables, self.plain_shifts, out=dense[1:])
            return Design(len(dense), dense, self._every_term)
        layout = self._layout
        for row, (term, (shifts, offset), continues) in enumerate(layout.steps, 1):
            out = dense[row]
            if continues:
                np.multiply(dense[row - 1], _values(term[-1], variables) - shifts[-1], out=out)
                continue
            if term[0].level is None:
                np.subtract(variables[term[0].variable], shifts[0], out=out)
            else:
                out[:] = variables[term[0].variable] == term[0].level
            for at in range(1, len(term)):
                out *= _values(term[at], variables) - shifts[at]
            if offset:
                out -= offset
        indicators = tuple(terms[variables[index].real.astype(np.intp)] for index, terms in layout.lookups.items())
        return Design(self.width, dense, layout.dense_terms, indicators)

    def rounding(self, variables: Columns, design: Design) -> Array:
        """What each entry of `design.dense` lost to float64."""
        lost = np.zeros_like(design.dense)
        for row, (term, (shifts, offset), _) in enumerate(self._layout.steps, 1):
            if len(term) == 1 and not shifts[0]:
                continue
            factors = (exact.two_sum(_values(f, variables), -s) for f, s in zip(term, shifts, strict=True))
            high, low = reduce(exact.multiply, factors)
            lost[row] = low if len(term) == 1 else (high - offset - design.dense[row]) + low
        return lost

    def by_feature(self, effects: Array) -> Array:
        """From terms × rows to rows × features: each term's effect goes to its factors in equal parts."""
        terms, features, shares = self._shares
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
        variables = [*self.spec.variables, *filter(None, [self.spec.offset])]
        return Program([variable.expression for variable in variables], self.schema.places)

    @cached_property
    def _derived_levels(self) -> dict[int, Array]:
        return {
            index: np.array(variable.levels, np.float64)
            for index, variable in enumerate(self.spec.variables)
            if variable.levels and not self.is_feature(variable)
        }

    @cached_property
    def _layout(self) -> _Layout:
        spec, width = self.spec, self.width
        lookups = {
            index: np.array([spec.positions.get((Factor(index, at),), width) for at in range(len(variable.levels))])
            for index, variable in enumerate(spec.variables)
            if len(variable.levels) > _MOST_DENSE_LEVELS
        }
        dense = [at for at, term in enumerate(spec.terms) if len(term) != 1 or term[0].variable not in lookups]
        steps = []
        for before, at in pairwise(dense):
            term, recipe = spec.terms[at], self.recipes[at]
            extends = len(term) > 2 and term[:-1] == spec.terms[before] and not recipe.offset
            steps.append((term, recipe, extends and self.recipes[before] == (recipe.shifts[:-1], 0)))
        return _Layout(np.array(dense), lookups, steps)


def _values(factor: Factor, variables: Columns) -> Array:
    column: Array = variables[factor.variable]
    return column if factor.level is None else (column == factor.level).astype(np.float64)


def _unseen(variable: Variable, values: Array) -> Callable[[int], str]:
    return lambda row: unseen_level(variable.name, number_text(float(values[row])), variable.levels)
