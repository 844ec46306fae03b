"""The quadratic form behind a prediction's variance and a row's leverage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.numerics.arrays import Array
from service.numerics.design import Design

# For fewer rows, multiplying the root by itself would not pay.
_MANY_ROWS = 64


@dataclass(frozen=True)
class QuadraticForm:
    """zᵀ·R·Rᵀ·z for each row z of a design, at a cost that does not grow with the levels of its large categories."""

    root: Array

    def __call__(self, design: Design) -> Array:
        if not design.indicators or design.grids or design.rows < _MANY_ROWS:
            return _squared_norms(design.times(self.root.T))
        sizes = _squared_norms(np.linalg.qr(self.root[design.dense_terms].T, "r") @ design.dense)
        forms, across = sizes.copy(), self._products[design.dense_terms]
        for terms in design.indicators:
            forms += 2 * np.einsum("ij,ij->j", design.dense, across.take(terms, axis=1))
            for others in design.indicators:
                forms += self._products[terms, others]
            sizes += self._products[terms, terms]
        # Where terms are nearly dependent the parts cancel, and only the root keeps enough digits.
        if len(cancelled := np.flatnonzero(forms < 1e-5 * sizes)):
            forms[cancelled] = _squared_norms(design.take(cancelled).times(self.root.T))
        return forms

    @cached_property
    def _products(self) -> Array:
        """R·Rᵀ, with a last row and column of zeros for the baseline levels."""
        return np.pad(self.root @ self.root.T, (0, 1))


def _squared_norms(columns: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))
