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
    for _ in range(2):
        combinations[:, apart] -= solve(overlap).T
        remainder = reduce(partial(_remainder, combinations), dense=len(rest) > 16)
        overlap = solve(remainder.overlap[:, apart].T, "C")
        if (np.linalg.norm(overlap, axis=0) <= 1e-6 * np.abs(remainder.triangle.diagonal())).all():
            break
    factor = np.zeros_like(gram)
    factor[: len(apart), apart] = triangle
    factor[: len(apart), rest] = overlap - triangle @ combinations[:, apart].T
    factor[len(apart) :, rest] = remainder.triangle
    return Summary(summary.count, gram, triangular(factor))


def _apart(gram: Array) -> Array:
    lengths = np.sqrt(gram.diagonal().real)
    lengths[lengths == 0] = 1
    (pivoted_cholesky,) = scipy.linalg.get_lapack_funcs(["pstrf"], [gram])
    _, order, rank, _ = pivoted_cholesky(gram / np.outer(lengths, lengths), tol=_APART)
    return np.sort(order[:rank] - 1)


def _remainder(combinations: Array, block: Block) -> _Remainder:
    columns = block.design.times(combinations[:, :-1])
    columns[-1] += block.y
    overlap = block.design.adjoint_times(weighted(columns, block.weights))
    return _Remainder(overlap, triangular((columns if block.weights is None else columns * np.sqrt(block.weights)).T))
