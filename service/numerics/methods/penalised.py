"""The squared error as penalised solvers see it: over scaled slopes, with the intercept solved for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from operator import add
from typing import TypeVar

import numpy as np

from service.errors import Invalid
from service.numerics.arrays import Array, conjugate
from service.numerics.problem import Problem
from service.numerics.scaling import Scaling
from service.numerics.solvers import least_squares
from service.numerics.solvers.base import Solution, option
from service.numerics.summary import Moments, Summary

Part = TypeVar("Part", bound=Summary | Moments)


@dataclass(frozen=True)
class Options:
    alpha: float | None = option(
        None, "The strength of the penalty, as in scikit-learn. By default cross-validation picks it.", ge=0, le=1e100
    )
    folds: int = option(5, "Of the cross-validation that picks `alpha`.", ge=2, le=20)
    seed: int = option(0, "Of those folds.", ge=0, lt=2**32)


@dataclass(frozen=True)
class Slopes:
    """The terms that a penalty acts on, and the scale on which it measures each."""

    terms: Array
    scale: Array
    spread: Array
    """The root mean square of each working column."""
    intercept: bool

    @staticmethod
    def of(problem: Problem, moments: Moments) -> "Slopes":
        sizes = moments.deviations if problem.intercept else np.sqrt(moments.squares / moments.weight)
        terms = np.flatnonzero(sizes[1:-1]) + 1
        scale = Scaling.z_scores(moments, problem.intercept).scale[terms] if problem.standardize else terms * 0 + 1.0
        return Slopes(terms, scale, sizes[terms] / scale, problem.intercept)

    def coefficients(self, working: Array, means: Array) -> Array:
        """The coefficients of all terms, from working slopes (along the last axis) and the means of `[Z y]`."""
        result = np.zeros((*working.shape[:-1], len(means) - 1), means.dtype)
        result[..., self.terms] = working / self.scale
        if self.intercept:
            result[..., 0] = means[-1] - result @ means[:-1]
        return result

    def cross_products(self, summary: Summary) -> tuple[Array, Array]:
        """XᴴWX and XᴴWy of the working columns."""
        gram = summary.centred() if self.intercept else summary.gram
        square = gram[np.ix_(self.terms, self.terms)] / np.outer(self.scale, self.scale)
        return square, gram[self.terms, -1] / self.scale


def fold_count(problem: Problem, options: Options) -> int:
    """Zero where `alpha` is given."""
    if options.alpha is not None:
        return 0
    if problem.rows < 3:
        raise Invalid("too_few_rows", "Cross-validation needs at least 3 rows to pick `alpha`. Give it in `options`.")
    return min(options.folds, problem.rows - problem.ordered)


def training_sets(parts: Sequence[Part], folds: int) -> list[Part]:
    """For each of the last `folds` parts, all the others or, where there is a part to start from, all before it."""
    if len(parts) > folds:
        return list(accumulate(parts[:folds]))
    return [reduce(add, [*parts[:fold], *parts[fold + 1 :]]) for fold in range(folds)]


def tested_weight(problem: Problem, folds: int) -> float:
    """The weight of the rows that the folds' errors are summed over."""
    return problem.moments.weight * folds / (folds + problem.ordered)


def squared_errors(summary: Summary, coefficients: Array) -> Array:
    """The sum of squared errors under each row of coefficients."""
    combinations = np.column_stack([-coefficients, np.ones(len(coefficients))])
    result: Array = ((conjugate(combinations) @ summary.gram) * combinations).sum(axis=1).real.clip(0)
    return result


def prefers_passes(problem: Problem) -> bool:
    """Whether the rows are smaller than a terms × terms matrix for each fold would be."""
    return problem.wide or (problem.past is None and problem.width > max(2 * problem.rows, 300))


def without_penalty(problem: Problem) -> Solution:
    if problem.wide:
        raise Invalid("invalid_option", "With this many terms `alpha` must be above 0. Or use gradient_descent.")
    return replace(least_squares.AUTO.solve(problem, least_squares.Options()), route=None, chosen={})
