"""Feature values in, design matrix out."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from service.features.feature import Feature
from service.features.terms import Factor, Term, list_terms, term_name
from service.numerics import exact
from service.numerics.arrays import Array
from service.numerics.design import Design
from service.tabular.table import Columns

# With more levels than this, looking a level up beats writing out a column for each.
_MOST_DENSE_LEVELS = 12


@dataclass(frozen=True)
class _Layout:
    dense_terms: Array
    lookups: dict[int, Array]
    """For each large category, the term of each of its levels."""
    recipes: list[tuple[Term, list[complex], complex]]
    """For each dense term after the constant: its factors, their shifts and its offset."""


@dataclass(frozen=True)
class Encoder:
    """A term's column is the product of its factors, each less its `shifts`, less its `offset`.

    Those keep the columns near zero, so that years and timestamps lose no digits, in training or in
    serving. `Expansion` turns coefficients of these columns into the data's own units.
    """

    features: tuple[Feature, ...]
    intercept: bool = True
    degree: int = 1
    interactions: bool = False
    centred_products: bool = True
    """Powers and products are of x - centre rather than of x."""
    is_complex: bool = False

    def __getstate__(self) -> dict[str, Any]:
        # The cached layout is far larger than what it is made from.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def terms(self) -> list[Term]:
        return list_terms(self.features, self.intercept, self.degree, self.interactions)

    @cached_property
    def names(self) -> list[str]:
        return [term_name(term, self.features) for term in self.terms]

    @cached_property
    def positions(self) -> dict[Term, int]:
        return {term: position for position, term in enumerate(self.terms)}

    @property
    def dtype(self) -> type[np.inexact]:
        return np.complex128 if self.is_complex else np.float64

    @property
    def dense_width(self) -> int:
        return len(self._layout.dense_terms)

    @cached_property
    def plain_shifts(self) -> Array | None:
        """features × 1, if the terms are just the features."""
        if self.terms[1:] != [(Factor(index),) for index in range(len(self.features))]:
            return None
        return np.array([self.shifts(term) for term in self.terms[1:]])

    def shifts(self, term: Term) -> list[complex]:
        if len(term) > 1 and not self.centred_products:
            return [0.0] * len(term)
        shifts = [self.features[factor.feature].centre for factor in term]
        # Shifting every factor would bring a constant into a model that has none.
        return shifts if self.intercept or not term else [0.0, *shifts[1:]]

    def offset(self, term: Term) -> complex:
        if len(term) < 2 or self.centred_products or not self.intercept:
            return 0.0
        return math.prod(self.features[factor.feature].centre for factor in term)

    def linear_terms(self, term: Term) -> list[int]:
        return [self.positions[(factor,)] for factor in term if factor.level is None]

    def design(self, columns: Columns, rows: int) -> Design:
        layout = self._layout
        dense = np.empty((len(layout.dense_terms), rows), self.dtype)
        dense[0] = 1
        if isinstance(columns, np.ndarray) and self.plain_shifts is not None:
            np.subtract(columns, self.plain_shifts, out=dense[1:])
            return Design(len(dense), dense, layout.dense_terms)
        for row, (term, shifts, offset) in enumerate(layout.recipes, 1):
            out = dense[row]
            if len(term) > 2 and not offset:
                np.multiply(dense[row - 1], columns[term[0].feature] - shifts[-1], out=out)
                continue
            if term[0].level is None:
                np.subtract(columns[term[0].feature], shifts[0], out=out)
            else:
                out[:] = columns[term[0].feature] == term[0].level
            for factor, shift in zip(term[1:], shifts[1:], strict=True):
                out *= _values(factor, columns) - shift
            if offset:
                out -= offset
        indicators = tuple(terms[columns[index].real.astype(np.intp)] for index, terms in layout.lookups.items())
        return Design(len(self.terms), dense, layout.dense_terms, indicators)

    def rounding(self, columns: Columns, design: Design) -> Array:
        """What each entry of `design.dense` lost to float64."""
        lost = np.zeros_like(design.dense)
        for row, (term, shifts, offset) in enumerate(self._layout.recipes, 1):
            if len(term) == 1 and not shifts[0]:
                continue
            factors = (exact.two_sum(_values(f, columns), -s) for f, s in zip(term, shifts, strict=True))
            high, low = reduce(exact.multiply, factors)
            lost[row] = low if len(term) == 1 else (high - offset - design.dense[row]) + low
        return lost

    @cached_property
    def _layout(self) -> _Layout:
        width = len(self.terms)
        lookups = {
            index: np.array([self.positions.get((Factor(index, at),), width) for at in range(len(feature.levels))])
            for index, feature in enumerate(self.features)
            if len(feature.levels) > _MOST_DENSE_LEVELS
        }
        dense = [term for term in self.terms if len(term) != 1 or term[0].feature not in lookups]
        recipes = [(term, self.shifts(term), self.offset(term)) for term in dense[1:]]
        return _Layout(np.array([self.positions[term] for term in dense]), lookups, recipes)


def _values(factor: Factor, columns: Columns) -> Array:
    column: Array = columns[factor.feature]
    return column if factor.level is None else (column == factor.level).astype(np.float64)
