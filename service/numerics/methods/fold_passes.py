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
from service.numerics.methods.penalised import Slopes
from service.numerics.problem import Problem
from service.numerics.summary import Summary, cross_products, moments

_CACHED_CELLS = 1 << 24

Assign = Callable[[Block], Array]


@dataclass(frozen=True)
class FoldPasses:
    """Fit `i` trains on all rows but those of fold `i`. The last fit, numbered `folds`, trains on all rows."""

    data: Passable
    folds: int
    assign: Assign
    slopes: Slopes
    means: Array
    """fits × (terms + 1): of `[Z y]` over each fit's training rows."""
    weights: Array

    @staticmethod
    def of(problem: Problem, folds: int, seed: int) -> "FoldPasses":
        small = problem.rows * problem.width <= _CACHED_CELLS
        data: Passable = CachedBlocks(list(problem.data.blocks())) if small else problem.data
        assign = problem.data.folds(folds, seed) if folds else _no_fold
        parts = data.reduce(partial(by_fold, moments, assign, max(folds, 1)), add_each)
        problem.moments = reduce(add, parts)
        sets = [reduce(add, parts[:fold] + parts[fold + 1 :]) for fold in range(folds)] + [problem.moments]
        means, weights = np.array([part.means for part in sets]), np.array([part.weight for part in sets])
        return FoldPasses(data, folds, assign, Slopes.of(problem, problem.moments), means, weights)

    def last_fit(self) -> "FoldPasses":
        return replace(self, folds=0, assign=_no_fold, means=self.means[-1:], weights=self.weights[-1:])

    def coefficients(self, working: Array) -> Array:
        """Of all terms, from working slopes; both are fits × any × their width."""
        return np.array([self.slopes.coefficients(*pair) for pair in zip(working, self.means, strict=True)])

    def neg_gradients(self, working: Array) -> tuple[Array, Array]:
        """XᴴWr over each fit's training rows, and the held-out squared error of all folds together."""
        neg_gradients, errors = self.data.reduce(
            partial(_neg_gradients, self._others, self.coefficients(working)), add_each
        )
        return neg_gradients[..., self.slopes.terms] / self.slopes.scale, errors

    def curve(self, directions: Array) -> Array:
        """XᴴWX times one direction for each fit."""
        means = self.means.copy()
        means[:, -1] = 0
        coefficients = replace(self, means=means).coefficients(directions[:, None])[:, 0]
        products = self.data.reduce(partial(_curve, self._others, coefficients))
        result: Array = products[:, self.slopes.terms] / self.slopes.scale
        return result

    def summaries(self, terms: Array) -> list[Summary]:
        """Of each fold (of all rows, where there are no folds), over these terms only."""
        found = self.data.reduce(partial(by_fold, partial(_summary, terms), self.assign, max(self.folds, 1)), add_each)
        return list(found)

    @property
    def _others(self) -> Assign:
        return partial(_training_rows, self.assign, self.folds)


def _no_fold(block: Block) -> Array:
    return np.zeros(len(block.y), np.int8)


def _training_rows(assign: Assign, folds: int, block: Block) -> Array:
    result: Array = assign(block) != np.append(np.arange(folds), -1)[:, None]
    return result


def _summary(terms: Array, block: Block) -> Summary:
    return cross_products(restricted(terms, block))


def _neg_gradients(training: Assign, coefficients: Array, block: Block) -> tuple[Array, ...]:
    neg_gradients, errors = np.empty_like(coefficients), np.zeros(coefficients.shape[1])
    for fit, used in enumerate(training(block)):
        residuals = block.y - block.design.times(coefficients[fit])
        errors += squared(residuals) @ weighted(1.0 - used, block.weights)
        neg_gradients[fit] = block.design.adjoint_times(residuals * weighted(used, block.weights))
    return neg_gradients, errors


def _curve(training: Assign, coefficients: Array, block: Block) -> Array:
    weights = weighted(training(block), block.weights)
    return block.design.adjoint_times(block.design.times(coefficients) * weights)
