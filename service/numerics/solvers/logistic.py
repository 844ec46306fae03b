"""Logistic regression: a generalised linear model for two classes, and the multinomial one for more."""

from functools import partial
from itertools import combinations

import numpy as np

from service.errors import Invalid
from service.numerics.arrays import Array, weighted
from service.numerics.classification import log_probabilities
from service.numerics.design import Block
from service.numerics.families import Binomial
from service.numerics.irls import Expansion
from service.numerics.likelihood import Likelihood, Maximiser
from service.numerics.losses import LOG_LOSS
from service.numerics.problem import Problem
from service.numerics.solvers import glm
from service.numerics.solvers.base import Deviance, History, Solution, Solver

_MOST_COEFFICIENTS = 5_000


def _solve(problem: Problem, options: glm.Options) -> Solution:
    others = problem.classes - 1
    if others * problem.width > _MOST_COEFFICIENTS:
        raise Invalid(
            "too_many_terms",
            f"{problem.classes} classes and {problem.width:,} terms make more than {_MOST_COEFFICIENTS:,} "
            "coefficients. Use fewer terms, group the classes, or use knn.",
        )
    if others == 1:
        return glm.fit(problem, options, Binomial())
    if options.kind:
        raise Invalid("invalid_option", f"A model of {problem.classes} classes has no standard errors; one of two has.")
    maximiser = Maximiser.of(problem, options.alpha, options.max_iterations)
    likelihood = Likelihood(_expand, lambda _data, width, _penalty: np.zeros((others, width)), glm.SEPARATED)
    fitted, losses = maximiser.maximise(likelihood)
    coefficients = np.vstack([np.zeros(problem.width), maximiser.terms(fitted.T).T])
    shares = problem.data.reduce(partial(_class_weights, problem.classes))
    null = -2 * float(
        shares @ np.log(shares / shares.sum() if problem.intercept else np.full(others + 1, 1 / (others + 1)))
    )
    penalty = 0.0 if maximiser.penalty is None else fitted.ravel() @ maximiser.penalty @ fitted.ravel()
    deviance = 2 * float(losses[-1]) - penalty
    return Solution(
        coefficients - coefficients.mean(axis=0) if options.alpha else coefficients,
        basis=None if options.alpha else problem.basis,
        iterations=len(losses),
        history=History(np.arange(len(losses)), losses / problem.moments.weight),
        deviance=Deviance(deviance, null, 1.0, None if options.alpha else -deviance / 2),
        loss=LOG_LOSS,
    )


def _class_weights(classes: int, block: Block) -> Array:
    return np.bincount(block.y, block.weights, classes)


def _expand(at: Array, step: Array, curved: bool, block: Block) -> Expansion:
    """The coefficients are (classes − 1) × columns, each class against the first."""
    if block.offset is not None:
        raise Invalid("invalid_formula", "An offset needs a target of two classes: with more, it fits none of them.")
    design, own = block.design, (block.y, np.arange(len(block.y)))
    scores, moves = (np.pad(part, ((1, 0), (0, 0))) for part in np.split(design.times(np.vstack([at, step])), 2))
    logs = log_probabilities(scores)
    chances = np.exp(logs)
    residuals = -chances
    # One less a chance near 1 is the sum of the other chances, which keeps its digits.
    residuals[own] = 0
    residuals[own] = -residuals.sum(axis=0)
    return Expansion(
        -float(weighted(logs[own], block.weights).sum()),
        design.adjoint_times(weighted(residuals[1:], block.weights)).ravel(),
        _curvature(chances, block) if curved else np.empty(0),
        block.weight / 4,
        float(np.abs(moves).max()),
        float((moves.max(axis=0) - moves[own]).max()),
    )


def _curvature(chances: Array, block: Block) -> Array:
    """Between two classes it is minus the cross-products weighted by both chances. A class's own is their sum."""
    design, classes, width = block.design, len(chances), block.design.width
    shared = np.zeros((classes, width, classes, width))
    if design.indicators or classes < 4:
        for first, second in combinations(range(classes), 2):
            weights = weighted(chances[first] * chances[second], block.weights)
            shared[first, :, second] = shared[second, :, first] = design.gram(weights)
    else:
        scaled = chances if block.weights is None else chances * np.sqrt(block.weights)
        for at in range(0, design.rows, 1024):
            stacked = (scaled[:, None, at : at + 1024] * design.dense[:, at : at + 1024]).reshape(classes * width, -1)
            shared += (stacked @ stacked.T).reshape(shared.shape)
    each = np.arange(classes)
    shared[each, :, each] = 0
    shared[each, :, each] = -shared.sum(axis=2)
    return -shared[1:, :, 1:].reshape((classes - 1) * width, -1)


LOGISTIC = Solver(
    "logistic",
    "Predicts a class and its probability. Two classes come with standard errors.",
    glm.Options,
    _solve,
    any_basis=lambda options: not options.alpha,
    family=lambda _: Binomial(),
    takes_smooths=True,
    classifies=lambda _options, _target_is_label: True,
)
