"""k nearest neighbours: the model is the training rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.errors import Invalid
from service.numerics.neighbours import Neighbours
from service.numerics.problem import Problem
from service.numerics.solvers.base import Solution, Solver, option

# The rows are stored with the model, and loaded by every process that serves it.
_MOST_CELLS = 50_000_000


@dataclass(frozen=True)
class Options:
    k: int | None = option(None, "How many neighbours: by default 5. Rows tied with the last count too.", ge=1)
    task: Literal["regression", "classification"] | None = option(
        None, "By default classification for a category or boolean target, otherwise regression."
    )


def _solve(problem: Problem, options: Options) -> Solution:
    rows, width = problem.rows, problem.width - 1
    k = options.k or min(5, rows)
    if k > rows:
        raise Invalid("too_few_rows", f"k is {k:,}, but the training rows number only {rows:,}. Lower it.")
    if not width:
        raise Invalid("no_features", "Every feature is constant, so no row is nearer than another.")
    if rows * width > _MOST_CELLS:
        raise Invalid(
            "too_many_rows",
            f"A knn model keeps its rows, and {rows:,} rows of {width:,} terms are more than {_MOST_CELLS:,} "
            "values. Use fewer rows or features, or another solver.",
        )
    points, targets, all_weights, filled = np.empty((rows, width)), [], [], 0
    for block in problem.data.blocks(dense=True):
        points[filled : filled + len(block.y)] = block.design.matrix()[1:].T
        filled += len(block.y)
        targets.append(block.y)
        all_weights += [] if block.weights is None else [block.weights]
    weights = np.concatenate(all_weights) if all_weights else None
    scale = np.ones(width)
    if problem.standardize:
        shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
        # Measured from the first row, a constant term has no spread at all.
        moved = points - points[0]
        moved -= shares @ moved
        deviations = np.sqrt(shares @ np.square(moved, out=moved))
        scale = np.where(deviations > 0, deviations, 1.0)
        points /= scale
    rule = Neighbours(points, scale, np.concatenate(targets), weights, k, problem.classes)
    return Solution(rule, chosen={"k": k, "task": "classification" if problem.classes else "regression"})


KNN = Solver(
    "knn",
    "Predicts a number or a class from the most similar training rows: for few features and no known shape.",
    Options,
    _solve,
    any_basis=lambda _: False,
    classifies=lambda options, is_label: options.task == "classification" if options.task else is_label,
)
