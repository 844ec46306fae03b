"""The small, mergeable summaries of `[Z y]` that stand in for the rows."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from service.numerics.arrays import Array, conjugate, squared, weighted
from service.numerics.design import Block, Design


def triangular(matrix: Array) -> Array:
    """The square R of a QR factorisation. It may overwrite `matrix`."""
    height, width = matrix.shape
    (factorise,) = scipy.linalg.get_lapack_funcs(["geqrt"], [matrix])
    packed = factorise(min(height, width, 8 if width < 64 else 32), matrix, overwrite_a=True)[0]
    factor = np.zeros((width, width), matrix.dtype)
    factor[:height] = np.triu(packed[:width])
    return factor


@dataclass(frozen=True)
class Summary:
    """Weighted cross-products of `[Z y]`, target last. The encoder has already centred the columns roughly,
    so these lose no digits to a large offset."""

    count: float
    """Rows; fractional once the past has been discounted."""
    gram: Array
    factor: Array | None = None
    """An upper triangular R with RᴴR = `gram`, which holds twice the digits."""

    @staticmethod
    def of(design: Design, y: Array, weights: Array | None) -> "Summary":
        heavy_y = weighted(y, weights)
        across = design.adjoint_times(heavy_y)
        gram = np.empty((design.width + 1, design.width + 1), across.dtype)
        gram[:-1, :-1] = design.gram(weights)
        gram[:-1, -1], gram[-1, :-1], gram[-1, -1] = across, conjugate(across), np.vdot(y, heavy_y)
        return Summary(len(y), gram)

    def __add__(self, other: "Summary") -> "Summary":
        factor = None
        if self.factor is not None and other.factor is not None:
            factor = triangular(np.vstack([self.factor, other.factor]))
        return Summary(self.count + other.count, self.gram + other.gram, factor)

    def discounted(self, share: float) -> "Summary":
        factor = None if self.factor is None else self.factor * np.sqrt(share)
        return Summary(self.count * share, self.gram * share, factor)

    def mapped(self, matrix: Array) -> "Summary":
        """The summary of `[Z y] @ matrix`."""
        factor = None if self.factor is None else triangular(self.factor @ matrix)
        return replace(self, gram=conjugate(matrix).T @ self.gram @ matrix, factor=factor)

    @property
    def weight(self) -> float:
        return float(self.gram[0, 0].real)

    @property
    def moments(self) -> "Moments":
        return Moments(self.gram[0], self.gram.diagonal().real)

    def centred(self) -> Array:
        """Cross-products about the means. Row and column 0 are zero."""
        centred: Array = self.gram - np.outer(self.gram[:, 0], self.gram[0] / self.weight)
        centred[0] = centred[:, 0] = 0
        return centred

    def correlations(self) -> Array:
        """The columns' correlations; NaN beside a column that does not vary."""
        spread = self.moments.deviations * np.sqrt(self.weight)
        spread = np.where(spread > 0, spread, np.nan)
        result: Array = self.centred() / np.outer(spread, spread)
        return result

    def rss(self, coefficients: Array) -> float:
        combination = np.append(-coefficients, 1)
        if self.factor is not None:
            return float(squared(self.factor @ combination).sum())
        return max(float(np.vdot(combination, self.gram @ combination).real), 0.0)


@dataclass(frozen=True)
class Moments:
    """Weighted sums and sums of squares of `[Z y]`: all that very wide data can afford."""

    sums: Array
    squares: Array

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums, self.squares + other.squares)

    @property
    def weight(self) -> float:
        return float(self.squares[0])

    @property
    def means(self) -> Array:
        return self.sums / self.weight

    @property
    def deviations(self) -> Array:
        """Population standard deviations; exactly zero where only rounding is left."""
        mean_squares = self.squares / self.weight
        variances = mean_squares - squared(self.means)
        return np.sqrt(np.where(variances > 1e-14 * mean_squares, variances, 0))


def cross_products(block: Block) -> Summary:
    return Summary.of(block.design, block.y, block.weights)


def qr_factor(block: Block) -> Summary:
    stacked = np.vstack([block.design.matrix(), block.y])
    if block.weights is not None:
        stacked *= np.sqrt(block.weights)
    factor = triangular(stacked.T)
    return Summary(len(block.y), conjugate(factor).T @ factor, factor)


def moments(block: Block) -> Moments:
    design = block.design
    weights = np.ones(design.rows) if block.weights is None else block.weights
    squares = replace(design, dense=squared(design.dense)).adjoint_times(weights)
    return Moments(
        np.append(conjugate(design.adjoint_times(weights)), weights @ block.y),
        np.append(squares, weights @ squared(block.y)),
    )
