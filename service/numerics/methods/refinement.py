"""Iterative refinement of a least-squares solution, with residuals carried well past float64."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.numerics import exact
from service.numerics.arrays import Array, conjugate, squared, weighted
from service.numerics.design import Block, Design
from service.numerics.exact import Pair
from service.numerics.problem import Rows

_MOST_STEPS = 12


@dataclass(frozen=True)
class _Residuals:
    gradient: Pair
    rss: float

    def __add__(self, other: "_Residuals") -> "_Residuals":
        return _Residuals(exact.total([*self.gradient, *other.gradient]), self.rss + other.rss)


@dataclass(frozen=True)
class Refined:
    coefficients: Pair
    rss: float
    error: float
    """An estimate, relative to the largest term's share of the fit."""


def refine(data: Rows, start: Array, root: Array, norms: Array, contraction: float, goal: float) -> Refined:
    """Correct `start` by (ZᴴWZ)⁻¹ZᴴWr, where `root @ rootᴴ` is that inverse.

    Each step is expected to leave `contraction` of the error; they stop at `goal`, or when they stall.
    """
    solution = start, np.zeros_like(start)
    sizes: list[float] = []
    while True:
        residuals = data.reduce(partial(_residuals, solution))
        whitened = conjugate(root).T @ residuals.gradient[0]
        step = root @ whitened
        solution = exact.total([*solution, step])
        sizes.append(float(np.abs(step * norms).max() / (np.abs(solution[0] * norms).max() or 1)))
        stalled = len(sizes) > 2 and sizes[-1] > sizes[-3] / 2
        error = sizes[-1] * (1 if stalled else min(contraction, 1))
        if error <= goal or stalled or len(sizes) == _MOST_STEPS:
            return Refined(solution, max(residuals.rss - float(squared(whitened).sum()), 0.0), error)


def _residuals(solution: Pair, block: Block) -> _Residuals:
    design = block.design
    bits = (51 - max(design.rows, design.width).bit_length()) // 2
    dense_low, y_low = block.rounding()
    bounds = np.ones(design.width)
    bounds[design.dense_terms] = exact.ceiling(np.abs(design.dense).max(axis=1))
    first, second, rest = exact.slices(design.dense, bounds[design.dense_terms, None], bits)
    rest += dense_low
    head = replace(design, dense=first)

    # Cut so that every product of a term with its coefficient falls on one grid.
    cuts = _cut(solution, exact.ceiling(np.abs(solution[0] * bounds).max()) / bounds, bits)
    on_dense = cuts[:, design.dense_terms]
    fitted = head.times(cuts), on_dense @ second, on_dense.sum(axis=0) @ rest
    small = y_low - (fitted[0][2] + fitted[1][1] + fitted[1][2] + fitted[2])
    residual = exact.total([block.y, -fitted[0][0], -fitted[0][1], -fitted[1][0], small])

    heavy = residual
    if block.weights is not None:
        heavy = exact.multiply(residual, (block.weights, np.zeros(1)))
    cuts = _cut(heavy, exact.ceiling(np.abs(heavy[0]).max()), bits)
    parts = [*head.adjoint_times(cuts), *_on_dense(design, second, cuts), _on_dense(design, rest, heavy[0])]
    return _Residuals(exact.total(parts), float(weighted(squared(residual[0]), block.weights).sum()))


def _cut(values: Pair, bound: Array, bits: int) -> Array:
    first, second, rest = exact.slices(values[0], bound, bits)
    return np.stack([first, second, rest + values[1]])


def _on_dense(design: Design, dense: Array, values: Array) -> Array:
    result = np.zeros((*values.shape[:-1], design.width), dense.dtype)
    result[..., design.dense_terms] = np.dot(values, conjugate(dense).T)
    return result
