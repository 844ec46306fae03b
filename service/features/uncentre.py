"""From coefficients of the encoder's centred columns to coefficients in the data's own units."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np

from service.features.encoder import Encoder
from service.features.spec import Term, term_key
from service.numerics import exact
from service.numerics.arrays import Array

# Twice the digits that refined coefficients have.
_PRECISE = Context(prec=64)


class Uncentring:
    """Multiplies out each term's (x - a)(z - b)…, to many more digits than float64: the parts nearly cancel."""

    def __init__(self, encoder: Encoder, relations: Mapping[int, Array]) -> None:
        """`relations` are the dependent terms, which must end without a coefficient."""
        spec = encoder.spec
        self._dtype, self._relations = encoder.schema.dtype, relations
        self._constants = spec.response.centre, -spec.offset.centre if spec.offset else 0.0
        self._exact: Callable[[Any], Any] = complex if encoder.schema.is_complex else Decimal
        # Most terms give only to the intercept, and a wide model has no others.
        shifts, self._shifts = encoder.recipes.shifts, encoder.offsets()
        products = np.flatnonzero((spec.table.orders > 1) & shifts.any(axis=1)).tolist()
        with localcontext(_PRECISE):
            self._entries = [
                (spec.positions[term_key(monomial)], at, weight)
                for at in products
                for monomial, weight in self._lower_parts(spec.terms[at], shifts[at].tolist()).items()
            ]
        self._rows = np.array([row for row, _, _ in self._entries], np.intp)
        self._columns = np.array([column for _, column, _ in self._entries], np.intp)
        self._weights = np.array([weight for _, _, weight in self._entries], self._dtype)

    def estimates(self, high: Array, low: Array | None) -> Array:
        precise, estimates = self._exact, high if low is None else high + low
        low = np.zeros_like(high) if low is None else low
        with localcontext(_PRECISE):
            touched = {0, *self._rows.tolist(), *self._columns.tolist()}
            centred = {at: precise(high.item(at)) + precise(low.item(at)) for at in touched}
            totals = dict(centred)
            totals[0] += sum(map(precise, [*self._constants, *self._intercept_parts(high, low)]))
            for row, column, weight in self._entries:
                totals[row] += weight * centred[column]
        estimates = estimates.astype(self._dtype)
        estimates[list(totals)] = list(totals.values())
        return self._without_dependents(estimates)

    def apply(self, matrix: Array) -> Array:
        """The same map in float64 and without its constant, on each column of terms × k."""
        return self._without_dependents(self._apply(matrix))

    def _intercept_parts(self, high: Array, low: Array) -> list[complex]:
        """Two floats that add up to what those terms give to the intercept."""
        parts = np.concatenate([*exact.two_product(high, -self._shifts), low * -self._shifts])
        errors = np.zeros(1, parts.dtype)
        while len(parts) > 1:
            parts = np.append(parts, [0] * (len(parts) % 2))
            parts, lost = exact.two_sum(parts[::2], parts[1::2])
            errors += lost.sum()
        return [parts.item(), errors.item()]

    def _apply(self, matrix: Array) -> Array:
        result = matrix.astype(self._dtype)
        result[0] -= self._shifts @ matrix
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

    def _lower_parts(self, term: Term, shifts: list[complex]) -> dict[Term, Any]:
        """The term's column as a polynomial in its factors, less the term itself."""
        polynomial: dict[Term, Any] = {(): self._exact(1)}
        for factor, shift in zip(term, shifts, strict=False):
            grown: dict[Term, Any] = defaultdict(int)
            for monomial, weight in polynomial.items():
                grown[(*monomial, factor)] += weight
                if shift:
                    grown[monomial] -= weight * self._exact(shift)
            polynomial = grown
        del polynomial[term]
        return polynomial
