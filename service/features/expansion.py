"""From coefficients of the encoder's centred columns to coefficients in the data's own units."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np

from service.features.encoder import Encoder
from service.features.terms import Term
from service.numerics.arrays import Array

# Twice the digits that refined coefficients have.
_PRECISE = Context(prec=64)


class Expansion:
    """Multiplies out each term's (x - a)(z - b)…, to many more digits than float64: the parts nearly cancel."""

    def __init__(self, encoder: Encoder, relations: Mapping[int, Array]) -> None:
        """`relations` are the dependent terms, which must end without a coefficient."""
        self._dtype = encoder.dtype
        self._exact: Callable[[Any], Any] = complex if encoder.is_complex else Decimal
        with localcontext(_PRECISE):
            self._entries = [
                (encoder.positions[monomial], column, weight)
                for column, term in enumerate(encoder.terms)
                for monomial, weight in self._multiply_out(encoder, term).items()
            ]
        rows, columns, weights = zip(*self._entries, strict=True)
        self._rows, self._columns = np.array(rows), np.array(columns)
        self._weights = np.array(weights, self._dtype)
        self._relations = relations

    def estimates(self, high: Array, low: Array | None, target_centre: complex) -> Array:
        exact = self._exact
        centred = [exact(value) for value in high.tolist()]
        totals = [exact(target_centre)] + [exact(0)] * (len(centred) - 1)
        with localcontext(_PRECISE):
            if low is not None:
                centred = [value + exact(rest) for value, rest in zip(centred, low.tolist(), strict=True)]
            for row, column, weight in self._entries:
                totals[row] += weight * centred[column]
        return self._without_dependents(np.array(totals, self._dtype))

    def apply(self, matrix: Array) -> Array:
        """The same linear map in float64, on each column of terms × k."""
        return self._without_dependents(self._apply(matrix))

    def _apply(self, matrix: Array) -> Array:
        result = np.zeros(matrix.shape, self._dtype)
        np.add.at(result, self._rows, (matrix[self._columns].T * self._weights).T)
        return result

    def _without_dependents(self, values: Array) -> Array:
        """Multiplying out b² gives b a share; if b is dependent, the terms that it equals take it over."""
        for term in sorted(self._relations, reverse=True):
            if np.any(values[term]):
                nothing = -self._relations[term].astype(self._dtype)
                nothing[term] = 1
                values = values - np.multiply.outer(self._apply(nothing), values[term])
        return values

    def _multiply_out(self, encoder: Encoder, term: Term) -> dict[Term, Any]:
        polynomial: dict[Term, Any] = {(): self._exact(1)}
        for factor, shift in zip(term, encoder.shifts(term), strict=True):
            grown: dict[Term, Any] = defaultdict(int)
            for monomial, weight in polynomial.items():
                grown[(*monomial, factor)] += weight
                if shift:
                    grown[monomial] -= weight * self._exact(shift)
            polynomial = grown
        if offset := encoder.offset(term):
            polynomial[()] = -self._exact(offset)
        return polynomial
