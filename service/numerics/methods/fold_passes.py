"""Penalised fits of every fold at once, by passes over the rows: for data with no terms × terms matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from service.numerics.arrays import Array, squared, weighted
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import CachedBlocks, Passable, add_each, by_fold
from service.numerics.methods.conditioned_design import restricted
from service.numerics.methods.penalised import Slopes, training_sets
from service.numerics.problem import Problem
from service.numerics.summary import Summary, cross_products, moments

_CACHED_CELLS = 1 << 24

Assign = Callable[[Block], Array]
Roles = Callable[[Block], tuple[Array, Array]]


@dataclass(frozen=True)
class FoldPasses:
    """Fit `i` is tested on fold `i`, and trains on the other rows or, if `ordered`, the earlier ones.

    The last fit, numbered `folds`, trains on all rows.
    """

    data: Passable
    folds: int
    assign: Assign
    slopes: Slopes
    means: Array
    """fits × (terms + 1): of `[Z y]` over each fit's training rows."""
    weights: Array
    ordered: bool = False

    @staticmethod
    def of(problem: Problem, folds: int, seed: int) -> "FoldPasses":
        data: Passable = CachedBlocks(list(problem.data.blocks())) if fits_in_memory(problem) else problem.data
        ordered = problem.ordered and folds > 0
        assign = problem.data.folds(folds + ordered, seed) if folds else _no_fold
        parts = data.reduce(partial(by_fold, moments, assign, max(folds + ordered, 1)), add_each)
        problem.moments = reduce(add, parts)
        sets = [*training_sets(parts, folds), problem.moments]
        means, weights = np.array([part.means for part in sets]), np.array([part.weight for part in sets])
        return FoldPasses(data, folds, assign, Slopes.of(problem, problem.moments), means, weights, ordered)

    def last_fit(self) -> "FoldPasses":
        return replace(self, folds=0, ordered=False, assign=_no_fold, means=self.means[-1:], weights=self.weights[-1:])

    def coefficients(self, working: Array) -> Array:
        """The coefficients of all terms, from working slopes; both are fits × any × their width."""
        return np.array([self.slopes.coefficients(*pair) for pair in zip(working, self.means, strict=True)])

    def neg_gradients(self, working: Array) -> tuple[Array, Array]:
        """XᴴWr over each fit's training rows, and the held-out squared error of all folds together."""
        neg_gradients, errors = self.data.reduce(
            partial(_neg_gradients, self.roles, self.coefficients(working)), add_each
        )
        return neg_gradients[..., self.slopes.terms] / self.slopes.scale, errors

    def curve(self, directions: Array) -> Array:
        """XᴴWX times one direction for each fit."""
        means = self.means.copy()
        means[:, -1] = 0
        coefficients = replace(self, means=means).coefficients(directions[:, None])[:, 0]
        products = self.data.reduce(partial(_curve, self.roles, coefficients))
        result: Array = products[:, self.slopes.terms] / self.slopes.scale
        return result

    def summaries(self, terms: Array) -> list[Summary]:
        """The summary of each fold (of all rows, where there are no folds), over these terms only."""
        found = self.data.reduce(
            partial(by_fold, partial(_summary, terms), self.assign, max(self.folds + self.ordered, 1)), add_each
        )
        return list(found)

    @property
    def roles(self) -> Roles:
        return partial(_roles, self.assign, self.folds, self.ordered)


def fits_in_memory(problem: Problem) -> bool:
    return problem.rows * problem.width <= _CACHED_CELLS


def _no_fold(block: Block) -> Array:
    return np.zeros(len(block.y), np.int8)


def _roles(assign: Assign, folds: int, ordered: bool, block: Block) -> tuple[Array, Array]:
    """fits × rows, twice: which rows each fit trains on, and which it is tested on."""
    parts, tested = assign(block), np.arange(ordered, folds + ordered + 1)[:, None]
    tested[-1] = folds + 1
    return parts < tested if ordered else parts != tested, parts == tested


def _summary(terms: Array, block: Block) -> Summary:
    return cross_products(restricted(terms, block))


def _neg_gradients(roles: Roles, coefficients: Array, block: Block) -> tuple[Array, ...]:
    neg_gradients, errors = np.empty_like(coefficients), np.zeros(coefficients.shape[1])
    for fit, (used, tested) in enumerate(zip(*roles(block), strict=True)):
        residuals = block.y - block.design.times(coefficients[fit])
        errors += squared(residuals) @ weighted(1.0 * tested, block.weights)
        neg_gradients[fit] = block.design.adjoint_times(residuals * weighted(used, block.weights))
    return neg_gradients, errors


def _curve(roles: Roles, coefficients: Array, block: Block) -> Array:
    weights = weighted(roles(block)[0], block.weights)
    return block.design.adjoint_times(block.design.times(coefficients) * weights)
