"""A QR factor at nearly the cost of cross-products, for designs in which only some columns are trouble.

Cholesky is good enough for the columns that stand well apart. A pass takes them out of the other columns
(Gram-Schmidt), and Householder QR runs on what remains: a few columns instead of hundreds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.summary import Summary, triangular

# A column stands apart if this share of its squared length lies outside the span of the others chosen.
_APART = 1e-3


@dataclass(frozen=True)
class _Remainder:
    overlap: Array
    """Its products with every term."""
    triangle: Array

    def __add__(self, other: "_Remainder") -> "_Remainder":
        return _Remainder(self.overlap + other.overlap, triangular(np.vstack([self.triangle, other.triangle])))


def factored(summary: Summary, reduce: Callable[..., _Remainder]) -> Summary:
    """The summary with its `factor`. `reduce` makes a pass over the rows."""
    gram, size = summary.gram, len(summary.gram)
    apart = _apart(gram[:-1, :-1])
    rest = np.setdiff1d(np.arange(size), apart)
    triangle = scipy.linalg.cholesky(gram[np.ix_(apart, apart)])
    solve = partial(scipy.linalg.solve_triangular, triangle)
    combinations = np.eye(size, dtype=gram.dtype)[rest]
    overlap = solve(gram[np.ix_(apart, rest)], "C")
    # The second pass matters where the first left more rounding in a column than there is column.
    for first in (True, False):
        combinations[:, apart] -= solve(overlap).T
        if first:
            combinations = _with_whole_numbers(combinations, rest, np.sqrt(gram.diagonal().real))
        remainder = reduce(partial(_remainder, combinations), dense=len(rest) > 64)
        overlap = solve(remainder.overlap[:, apart].T, "C")
        if (np.linalg.norm(overlap, axis=0) <= 1e-6 * np.abs(remainder.triangle.diagonal())).all():
            break
    factor = np.zeros_like(gram)
    factor[: len(apart), apart] = triangle
    factor[: len(apart), rest] = overlap - triangle @ combinations[:, apart].T
    factor[len(apart) :, rest] = remainder.triangle
    return Summary(summary.count, gram, triangular(factor))


def _with_whole_numbers(combinations: Array, rest: Array, lengths: Array) -> Array:
    """A nested category, or a total, is a sum of other terms. With that sum exact, often nothing at all remains."""
    whole = combinations.round()
    close = np.abs(combinations - whole) * lengths <= 1e-10 * lengths[rest, None]
    return np.where(close.all(axis=1, keepdims=True), whole, combinations)


def _apart(gram: Array) -> Array:
    lengths = np.sqrt(gram.diagonal().real)
    lengths[lengths == 0] = 1
    (pivoted_cholesky,) = scipy.linalg.get_lapack_funcs(["pstrf"], [gram])
    _, order, rank, _ = pivoted_cholesky(gram / np.outer(lengths, lengths), tol=_APART)
    return np.sort(order[:rank] - 1)


def _remainder(combinations: Array, block: Block) -> _Remainder:
    columns = block.design.times(combinations[:, :-1])
    columns[-1] += block.y
    overlap, triangle = np.zeros_like(combinations[:, :-1]), np.zeros((len(columns), len(columns)), columns.dtype)
    if len(left := np.flatnonzero(columns.any(axis=1))):
        columns = columns if len(left) == len(columns) else columns[left]
        overlap[left] = block.design.adjoint_times(weighted(columns, block.weights))
        scaled = columns if block.weights is None else columns * np.sqrt(block.weights)
        triangle[np.ix_(left, left)] = triangular(scaled.T)
    return _Remainder(overlap, triangle)
