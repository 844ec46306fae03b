"""Logistic regression, for two classes or more, by Newton's method with one pass a step."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import scipy

from service.errors import Invalid
from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.families import Binomial
from service.numerics.losses import LOG_LOSS
from service.numerics.methods.cached_blocks import CachedBlocks, Passable, sampled
from service.numerics.methods.conditioned_design import ConditionedDesign, restricted, seen_as
from service.numerics.methods.definite import definite_solver
from service.numerics.methods.penalised import Slopes
from service.numerics.metrics import log_probabilities
from service.numerics.problem import Problem
from service.numerics.solvers.base import History, Solution, Solver, Uncertainty, option

_MOST_COEFFICIENTS = 5_000
# After a full step that moves no log odds by more than this, the next leaves an error near 1e-16.
_SETTLED = 1e-4
# Past this many multiplications, a curvature is worth saving.
_COSTLY = 1e8


@dataclass(frozen=True)
class Options:
    alpha: float | None = option(
        None, "A ridge penalty on the slopes: 1 / C of scikit-learn. By default there is none.", ge=0, le=1e100
    )
    max_iterations: int | None = option(None, "The fit fails past this: by default 100.", ge=1, le=10_000)


@dataclass(frozen=True)
class _Shape:
    """The loss around some coefficients: (classes − 1) × columns, each class against the first."""

    loss: float
    neg_gradient: Array
    curvature: Array
    """Empty where it was not asked for."""
    moved: float
    """The most that the last step changed any log odds."""
    mistaken: bool
    """Whether any row's own class is not the likeliest."""

    def __add__(self, other: "_Shape") -> "_Shape":
        return _Shape(
            self.loss + other.loss,
            self.neg_gradient + other.neg_gradient,
            self.curvature + other.curvature,
            max(self.moved, other.moved),
            self.mistaken or other.mistaken,
        )


def _solve(problem: Problem, options: Options) -> Solution:
    others = problem.classes - 1
    if others * problem.width > _MOST_COEFFICIENTS:
        raise Invalid(
            "too_many_terms",
            f"{problem.classes} classes and {problem.width:,} terms make more than {_MOST_COEFFICIENTS:,} "
            "coefficients. Use fewer terms, group the classes, or use knn.",
        )
    if options.alpha:
        return _penalised(problem, options, options.alpha)
    conditioned = ConditionedDesign.of(problem)
    fitted, curvature, history = _fit(
        problem, options, conditioned.data, np.zeros((others, len(conditioned.norms))), None
    )
    solution = Solution(
        conditioned.terms(fitted.T).T, basis=problem.basis, iterations=len(history.loss), history=history, loss=LOG_LOSS
    )
    if others > 1:
        assert isinstance(solution.estimator, np.ndarray)
        return replace(solution, estimator=np.vstack([np.zeros(problem.width), solution.estimator]))
    try:
        root = scipy.linalg.solve_triangular(scipy.linalg.cholesky(curvature), np.eye(len(curvature)))
    except np.linalg.LinAlgError:
        raise _separated() from None
    return replace(
        solution, estimator=conditioned.terms(fitted[0]), uncertainty=Uncertainty(conditioned.terms(root), "normal")
    )


def _penalised(problem: Problem, options: Options, alpha: float) -> Solution:
    slopes, others = Slopes.of(problem, problem.moments), problem.classes - 1
    terms = np.append(0, slopes.terms) if problem.intercept else slopes.terms
    strengths = alpha * (np.append(0, slopes.scale) if problem.intercept else slopes.scale) ** 2
    # With more classes the penalty is on each one's distance from their mean, so that none is special.
    penalty = np.kron(np.eye(others) - (others > 1) / problem.classes, np.diag(strengths))
    data = seen_as(problem, partial(restricted, terms))
    fitted, curvature, history = _fit(problem, options, data, np.zeros((others, len(terms))), penalty)
    factor, failed = scipy.linalg.lapack.dpotrf(curvature)
    if failed or (factor.diagonal() ** 2 < 1e-13 * curvature.diagonal()).any():
        raise Invalid(
            "ill_conditioned",
            f"The terms are so nearly dependent that alpha {alpha:.3g} is lost in rounding. "
            "Raise it, or leave `standardize` on.",
        )
    coefficients = np.zeros((problem.classes, problem.width))
    coefficients[1:, terms] = fitted
    rule = coefficients[1] if others == 1 else coefficients - coefficients.mean(axis=0)
    return Solution(rule, iterations=len(history.loss), history=history, loss=LOG_LOSS)


def _fit(
    problem: Problem, options: Options, data: Passable, start: Array, penalty: Array | None
) -> tuple[Array, Array, History]:
    weight, most = problem.moments.weight, options.max_iterations or 100
    share = max(20_000, 50 * start.size) / problem.rows
    if share < 0.25:
        # The early steps, far from the answer, are as good on a sample. A light penalty keeps them finite.
        sample = Block.joined(data.reduce(partial(sampled, share)))
        sizes = sample.design.gram(sample.weights).diagonal() / len(sample.y)
        light = np.diag(np.tile(np.where(sizes > 0, sizes, 1) * 0.1, len(start)))
        try:
            light = light if penalty is None else light + penalty * share
            start = _newton(CachedBlocks([sample]), start, light, 0.0, 30, 0.3, 0.0)[0]
        except Invalid:
            pass
    # Standard errors need the curvature at the answer itself.
    thrifty = problem.rows * start.size**2 > _COSTLY and (penalty is not None or len(start) > 1)
    slight = 1e-3 * weight * thrifty
    fitted, curvature, losses = _newton(data, start, penalty, weight / problem.rows, most, _SETTLED, slight)
    return fitted, curvature, History(np.arange(len(losses)), np.array(losses) / weight)


def _newton(
    data: Passable, at: Array, penalty: Array | None, row_weight: float, most: int, settled: float, slight: float
) -> tuple[Array, Array, list[float]]:
    """A step that promises less than `slight` keeps the last curvature, for as long as that converges fast."""
    losses: list[float] = []
    step, whole, promised, fresh = np.zeros_like(at), False, np.inf, True
    for _ in range(most):
        shape = data.reduce(partial(_shape, at + step, step, fresh))
        loss, neg_gradient = shape.loss, shape.neg_gradient.ravel()
        if penalty is not None:
            held_back = penalty @ (at + step).ravel()
            loss, neg_gradient = loss + (at + step).ravel() @ held_back / 2, neg_gradient - held_back
        if losses and not loss <= losses[-1] * (1 + 1e-10):
            step, whole, fresh = step / 4, False, True
            continue
        # At a true minimum, a step that gains nothing moves nothing. Here the loss only creeps to its limit.
        if penalty is None and (not shape.mistaken or (promised < 1e-11 * row_weight and shape.moved > 0.5)):
            raise _separated()
        if fresh:
            curvature = shape.curvature if penalty is None else shape.curvature + penalty
            solve = definite_solver(curvature)
        losses.append(loss)
        at, step = at + step, solve(neg_gradient).reshape(at.shape)
        promised, before = float(neg_gradient @ step.ravel()), promised
        fast = promised < before / 100
        if whole and shape.moved < settled and (fresh or fast):
            return at + step, curvature, losses
        whole, fresh = True, not (0 < promised < slight and fast)
    raise Invalid(
        "not_converged",
        f"Logistic regression did not converge in {most:,} steps; the classes may be nearly separated. "
        'Raise max_iterations, or use a stronger penalty, such as "options": {"alpha": 1}, with `standardize` on.',
    )


def _separated() -> Invalid:
    return Invalid(
        "separation",
        "No finite estimate exists: the features separate the classes, wholly or for some rows (as when a "
        'category\'s level has only one class). Add a penalty, such as "options": {"alpha": 1}, '
        "or leave out the feature that gives the class away.",
    )


def _shape(coefficients: Array, step: Array, curved: bool, block: Block) -> _Shape:
    scores, moves = np.split(block.design.times(np.vstack([coefficients, step])), 2)
    parts = _two_classes(scores[0], curved, block) if len(scores) == 1 else _many_classes(scores, curved, block)
    return _Shape(*parts[:3], float(np.abs(moves).max(initial=0)), parts[3])


def _two_classes(scores: Array, curved: bool, block: Block) -> tuple[float, Array, Array, bool]:
    sides = 2.0 * block.y - 1
    margins = sides * scores
    odds = np.exp(-np.abs(scores))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    loss = weighted(np.log1p(odds) - np.minimum(margins, 0), block.weights).sum()
    neg_gradient = block.design.adjoint_times(weighted(sides * np.where(margins > 0, rarer, likelier), block.weights))
    curvature = block.design.gram(weighted(likelier * rarer, block.weights)) if curved else np.empty(0)
    return float(loss), neg_gradient, curvature, bool((margins <= 1e-6).any())


def _many_classes(scores: Array, curved: bool, block: Block) -> tuple[float, Array, Array, bool]:
    design, own = block.design, (block.y, np.arange(len(block.y)))
    logs = log_probabilities(np.vstack([np.zeros(design.rows), scores]))
    chances = np.exp(logs)
    residuals = -chances
    # One less a chance near 1 is the sum of the other chances, which keeps its digits.
    residuals[own] = 0
    residuals[own] = -residuals.sum(axis=0)
    return (
        -float(weighted(logs[own], block.weights).sum()),
        design.adjoint_times(weighted(residuals[1:], block.weights)),
        _curvature(chances, block) if curved else np.empty(0),
        bool((chances[own] <= 0.5 + 1e-6).any()),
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
    Options,
    _solve,
    any_basis=lambda options: not options.alpha,
    family=lambda _: Binomial(),
    classifies=lambda _options, _target_is_label: True,
)
