"""A block of rows of the design matrix.

Sums over rows use `np.dot`, as `@` holds the interpreter's lock for a small result, however long that takes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from service.numerics.arrays import Array, conjugate
from service.numerics.grids import Grid


@dataclass(frozen=True)
class Design:
    """Z, the design matrix, as terms × rows. Term 0 is the constant 1, even in a model that does not use it.

    Large categories stay as `indicators`, so their cost does not grow with their levels: each holds, for
    every row, the one term that is 1 there, or `width` on the baseline level. Smooths stay as `grids`, likewise.
    """

    width: int
    dense: Array
    dense_terms: Array
    indicators: tuple[Array, ...] = ()
    grids: tuple[Grid, ...] = ()

    @property
    def rows(self) -> int:
        return int(self.dense.shape[1])

    def matrix(self) -> Array:
        """Every term written out. Do not write to it."""
        if self._is_dense:
            return self.dense
        full = np.zeros((self.width + 1, self.rows), self.dense.dtype)
        full[self.dense_terms] = self.dense
        for terms in self.indicators:
            full[terms, np.arange(self.rows)] = 1
        for grid in self.grids:
            full[grid.terms] = grid.matrix()
        return full[:-1]

    def written(self, terms: Array) -> Array:
        """These terms written out, none of which is in a grid."""
        if self.indicators and not np.isin(terms, self.dense_terms).all():
            return replace(self, grids=()).matrix().take(terms, axis=0)
        return self.dense.take(self.dense_terms.searchsorted(terms), axis=0)

    def take(self, rows: Array) -> "Design":
        indicators = tuple(terms[rows] for terms in self.indicators)
        grids = tuple(grid.take(rows) for grid in self.grids)
        return Design(self.width, self.dense.take(rows, axis=1), self.dense_terms, indicators, grids)

    def times(self, coefficients: Array, *, repeatable: bool = False) -> Array:
        """Z·c, for one vector or for a stack of them (… × terms gives … × rows).

        `repeatable` sums each row alone, so that its last bit does not depend on the rows around it.
        """
        on_dense = coefficients if self._is_dense else coefficients[..., self.dense_terms]
        result: Array
        if repeatable:
            result = np.vecdot(conjugate(on_dense)[..., None, :], np.ascontiguousarray(self.dense.T))
        else:
            result = on_dense @ self.dense
        for terms in self.indicators:
            if self.rows < self.width:  # Padding the coefficients would cost more than the rows do.
                result += coefficients[..., terms % self.width] * (terms < self.width)
            else:
                result += np.concatenate([coefficients, np.zeros_like(coefficients[..., :1])], -1).take(terms, -1)
        for grid in self.grids:
            result += grid.times(coefficients[..., grid.terms])
        return result

    def adjoint_times(self, values: Array) -> Array:
        """Zᴴ·v, for one vector or for a stack of them (… × rows gives … × terms)."""
        on_dense: Array = np.dot(values, conjugate(self.dense).T)
        if self._is_dense:
            return on_dense
        if not self.indicators:
            sums = np.zeros((*values.shape[:-1], self.width + 1))
        elif values.ndim == 1 and values.dtype.kind == "f":
            sums = np.add.reduce([np.bincount(terms, values, self.width + 1) for terms in self.indicators])
        else:
            sums = values @ self._sparse()
        result: Array = sums[..., :-1].astype(on_dense.dtype)
        result[..., self.dense_terms] = on_dense
        for grid in self.grids:
            result[..., grid.terms] = grid.sums(values) if values.ndim == 1 else np.dot(values, grid.matrix().T)
        return result

    def gram(self, weights: Array | None = None) -> Array:
        """Zᴴ·W·Z, for weights that are not negative."""
        if self.grids:
            return Design(self.width, self.matrix(), np.arange(self.width)).gram(weights)
        scaled = self.dense if weights is None else self.dense * np.sqrt(weights)
        on_dense: Array = np.dot(conjugate(scaled), scaled.T)
        if not self.indicators:
            return on_dense
        size = self.width + 1
        pairs = np.zeros(size * size)
        for first in self.indicators:
            pairs[:: size + 1] += np.bincount(first, weights, size)
            starts = first * size
            for second in self.indicators:
                if second is not first:
                    np.add.at(pairs, starts + second, 1.0 if weights is None else weights)
        result: Array = pairs.reshape(size, size)[:-1, :-1].astype(on_dense.dtype, copy=False)
        across = (self._sparse(weights).T @ self.dense.T)[:-1]
        result[:, self.dense_terms] = across
        result[self.dense_terms] = conjugate(across).T
        result[np.ix_(self.dense_terms, self.dense_terms)] = on_dense
        return result

    @property
    def _is_dense(self) -> bool:
        return not (self.indicators or self.grids)

    def _sparse(self, weights: Array | None = None) -> "scipy.sparse.csr_array":
        count = len(self.indicators)
        entries = np.ones(self.rows * count) if weights is None else np.repeat(weights, count)
        layout = np.stack(self.indicators, axis=1).ravel(), np.arange(0, len(entries) + 1, count)
        return scipy.sparse.csr_array((entries, *layout), shape=(self.rows, self.width + 1))


def _not_kept() -> tuple[Array, Array]:
    raise LookupError("A copied block does not keep what rounding lost.")


@dataclass(frozen=True)
class Block:
    """Consecutive usable rows, encoded: what one step of a pass works on."""

    design: Design
    y: Array
    """The target less its centre. With a family it is the target itself; with classes, each row's as an integer."""
    weights: Array | None
    """All positive: rows of zero weight never get here."""
    positions: Array
    """Where each row stands in the dataset."""
    rounding: Callable[[], tuple[Array, Array]] = _not_kept
    """What float64 lost in `design.dense` and in `y`."""
    offset: Array | None = None
    """Added to the linear predictor under a log or logit link. Otherwise it has been taken from `y`."""
    clusters: tuple[Array, ...] = ()
    """Each row's cluster, from 0, for each way of clustering."""
    absorbed: tuple[Array, ...] = ()
    """Each row's level, from 0, for each absorbed effect."""

    @property
    def weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    def linear_predictor(self, coefficients: Array) -> Array:
        eta = self.design.times(coefficients)
        return eta if self.offset is None else eta + self.offset

    def thinned(self, most: int) -> "Block":
        """At most so many of the rows, evenly spaced."""
        return self.take(np.arange(0, len(self.y), -(-len(self.y) // most)))

    def take(self, rows: Array) -> "Block":
        return Block(
            self.design.take(rows),
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            self.positions[rows],
            offset=None if self.offset is None else self.offset[rows],
            clusters=tuple(codes[rows] for codes in self.clusters),
            absorbed=tuple(codes[rows] for codes in self.absorbed),
        )

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        def one(parts: list[Any]) -> Any:
            return None if parts[0] is None else np.concatenate(parts, axis=-1)

        def each(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
            return tuple(map(np.concatenate, zip(*parts, strict=True)))

        designs = [block.design for block in blocks]
        return Block(
            replace(
                designs[0],
                dense=one([d.dense for d in designs]),
                indicators=each([d.indicators for d in designs]),
                grids=tuple(map(Grid.joined, zip(*(d.grids for d in designs), strict=True))),
            ),
            one([block.y for block in blocks]),
            one([block.weights for block in blocks]),
            one([block.positions for block in blocks]),
            offset=one([block.offset for block in blocks]),
            clusters=each([block.clusters for block in blocks]),
            absorbed=each([block.absorbed for block in blocks]),
        )
