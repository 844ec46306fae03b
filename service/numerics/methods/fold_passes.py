"""Penalised fits of every fold at once, by passes over the rows: for data with no terms × terms matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from service.numerics.arrays import Array, squared, weighted
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import Held, Passable, add_each, rows_of
from service.numerics.methods.conditioned_design import restricted
from service.numerics.methods.penalised import Slopes
from service.numerics.problem import Problem
from service.numerics.summary import Moments, Summary, cross_products, moments

_HELD_CELLS = 1 << 24

Assign = Callable[[Array], Array]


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
        small = problem.rows * problem.width <= _HELD_CELLS
        data: Passable = Held(list(problem.data.blocks())) if small else problem.data
        assign = problem.data.folds(folds, seed) if folds else _no_fold
        parts = data.reduce(partial(_moments, assign, max(folds, 1)), add_each)
        problem.moments = reduce(add, parts)
        sets = [reduce(add, parts[:fold] + parts[fold + 1 :]) for fold in range(folds)] + [problem.moments]
        means, weights = np.array([part.means for part in sets]), np.array([part.weight for part in sets])
        return FoldPasses(data, folds, assign, Slopes.of(problem, problem.moments), means, weights)

    def last_fit(self) -> "FoldPasses":
        return replace(self, folds=0, assign=_no_fold, means=self.means[-1:], weights=self.weights[-1:])

    def coefficients(self, working: Array) -> Array:
        """Of all terms, from working slopes; both are fits × any × their width."""
        return np.array([self.slopes.coefficients(*pair) for pair in zip(working, self.means, strict=True)])

    def pulls(self, working: Array) -> tuple[Array, Array]:
        """XᴴWr over each fit's training rows, and the held-out squared error of all folds together."""
        pulls, errors = self.data.reduce(partial(_pulls, self._others, self.coefficients(working)), add_each)
        return pulls[..., self.slopes.terms] / self.slopes.scale, errors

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
        found = self.data.reduce(partial(_summaries, self.assign, max(self.folds, 1), terms), add_each)
        return list(found)

    @property
    def _others(self) -> Callable[[Array], Array]:
        return partial(_training_rows, self.assign, self.folds)


def _no_fold(positions: Array) -> Array:
    return np.zeros(len(positions), np.int8)


def _training_rows(assign: Assign, folds: int, positions: Array) -> Array:
    result: Array = assign(positions) != np.append(np.arange(folds), -1)[:, None]
    return result


def _split(assign: Assign, count: int, block: Block) -> list[Block]:
    folds = assign(block.positions)
    return [block] if count == 1 else [rows_of(block, np.flatnonzero(folds == fold)) for fold in range(count)]


def _moments(assign: Assign, count: int, block: Block) -> tuple[Moments, ...]:
    return tuple(map(moments, _split(assign, count, block)))


def _summaries(assign: Assign, count: int, terms: Array, block: Block) -> tuple[Summary, ...]:
    return tuple(map(cross_products, _split(assign, count, restricted(terms, block))))


def _pulls(training: Assign, coefficients: Array, block: Block) -> tuple[Array, ...]:
    pulls, errors = np.empty_like(coefficients), np.zeros(coefficients.shape[1])
    for fit, used in enumerate(training(block.positions)):
        residuals = block.y - block.design.times(coefficients[fit])
        errors += squared(residuals) @ weighted(1.0 - used, block.weights)
        pulls[fit] = block.design.adjoint_times(residuals * weighted(used, block.weights))
    return pulls, errors


def _curve(training: Assign, coefficients: Array, block: Block) -> Array:
    weights = weighted(training(block.positions), block.weights)
    return block.design.adjoint_times(block.design.times(coefficients) * weights)
