"""Logistic regression, for two classes or more, by Newton's method with one pass a step."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from service.errors import Invalid
from service.numerics.arrays import Array, weighted
from service.numerics.definite import definite_solver
from service.numerics.design import Block
from service.numerics.frame import Frame, restricted, seen_as
from service.numerics.held import Held, Passable, draws, joined, rows_of
from service.numerics.metrics import log_probabilities
from service.numerics.penalised import Slopes
from service.numerics.problem import Problem
from service.numerics.solvers.base import History, Solution, Solver, Uncertainty, option

_MOST_COEFFICIENTS = 5_000
# After a full step that moves no log odds by more than this, the next leaves an error near 1e-16.
_SETTLED = 1e-4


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
    downhill: Array
    curvature: Array
    moved: float
    """The most that the last step changed any log odds."""
    mistaken: bool
    """Whether any row's own class is not the likeliest."""

    def __add__(self, other: "_Shape") -> "_Shape":
        return _Shape(
            self.loss + other.loss,
            self.downhill + other.downhill,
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
    frame = Frame.of(problem)
    fitted, curvature, history = _fit(problem, options, frame.data, np.zeros((others, len(frame.norms))), None)
    solution = Solution(frame.terms(fitted.T).T, basis=problem.basis, iterations=len(history.loss), history=history)
    if others > 1:
        assert isinstance(solution.rule, np.ndarray)
        return replace(solution, rule=np.vstack([np.zeros(problem.width), solution.rule]))
    try:
        root = scipy.linalg.solve_triangular(scipy.linalg.cholesky(curvature), np.eye(len(curvature)))
    except np.linalg.LinAlgError:
        raise _separated() from None
    return replace(solution, rule=frame.terms(fitted[0]), uncertainty=Uncertainty(frame.terms(root), "normal"))


def _penalised(problem: Problem, options: Options, alpha: float) -> Solution:
    slopes, others = Slopes.of(problem, problem.moments), problem.classes - 1
    terms = np.append(0, slopes.terms) if problem.intercept else slopes.terms
    strengths = alpha * (np.append(0, slopes.scale) if problem.intercept else slopes.scale) ** 2
    # With more classes the penalty is on each one's distance from their mean, so that none is special.
    penalty = np.kron(np.eye(others) - (others > 1) / problem.classes, np.diag(strengths))
    data = seen_as(problem, partial(restricted, terms))
    fitted, _, history = _fit(problem, options, data, np.zeros((others, len(terms))), penalty)
    coefficients = np.zeros((problem.classes, problem.width))
    coefficients[1:, terms] = fitted
    rule = coefficients[1] if others == 1 else coefficients - coefficients.mean(axis=0)
    return Solution(rule, iterations=len(history.loss), history=history)


def _fit(
    problem: Problem, options: Options, data: Passable, start: Array, penalty: Array | None
) -> tuple[Array, Array, History]:
    weight, most = problem.moments.weight, options.max_iterations or 100
    share = max(20_000, 50 * start.size) / problem.rows
    if share < 0.25:
        # The early steps, far from the answer, are as good on a sample. A light penalty keeps them finite.
        sample = joined(data.reduce(partial(_sample, share)))
        sizes = sample.design.gram(sample.weights).diagonal() / len(sample.y)
        light = np.diag(np.tile(np.where(sizes > 0, sizes, 1) * 0.1, len(start)))
        try:
            light = light if penalty is None else light + penalty * share
            start = _newton(Held([sample]), start, light, 0.0, 30, 0.1)[0]
        except Invalid:
            pass
    fitted, curvature, losses = _newton(data, start, penalty, weight / problem.rows, most, _SETTLED)
    return fitted, curvature, History(np.arange(len(losses)), np.array(losses) / weight)


def _newton(
    data: Passable, at: Array, penalty: Array | None, row_weight: float, most: int, settled: float
) -> tuple[Array, Array, list[float]]:
    losses: list[float] = []
    step, whole, promised = np.zeros_like(at), False, np.inf
    for _ in range(most):
        shape = data.reduce(partial(_shape, at + step, step))
        loss, downhill, curvature = shape.loss, shape.downhill.ravel(), shape.curvature
        if penalty is not None:
            held_back = penalty @ (at + step).ravel()
            loss += (at + step).ravel() @ held_back / 2
            downhill, curvature = downhill - held_back, curvature + penalty
        if losses and not loss <= losses[-1] * (1 + 1e-10):
            step, whole = step / 4, False
            continue
        # At a true minimum, a step that gains nothing moves nothing. Here the loss only creeps to its limit.
        if penalty is None and (not shape.mistaken or (promised < 1e-11 * row_weight and shape.moved > 0.5)):
            raise _separated()
        losses.append(loss)
        at = at + step
        step = definite_solver(curvature)(downhill).reshape(at.shape)
        promised = float(downhill @ step.ravel())
        if whole and shape.moved < settled:
            return at + step, curvature, losses
        whole = True
    raise Invalid(
        "not_converged",
        f"Logistic regression did not converge in {most:,} steps; the classes may be nearly separated. "
        'Raise max_iterations, or use a stronger penalty, such as "options": {"alpha": 1}.',
    )


def _separated() -> Invalid:
    return Invalid(
        "separation",
        "No finite estimate exists: the features separate the classes, wholly or for some rows (as when a "
        'category\'s level has only one class). Add a penalty, such as "options": {"alpha": 1}, '
        "or leave out the feature that gives the class away.",
    )


def _sample(share: float, block: Block) -> list[Block]:
    return [rows_of(block, np.flatnonzero(draws(block.positions) < share))]


def _shape(coefficients: Array, step: Array, block: Block) -> _Shape:
    scores, moves = np.split(block.design.times(np.vstack([coefficients, step])), 2)
    parts = _two_classes(scores[0], block) if len(scores) == 1 else _many_classes(scores, block)
    return _Shape(*parts[:3], float(np.abs(moves).max(initial=0)), parts[3])


def _two_classes(scores: Array, block: Block) -> tuple[float, Array, Array, bool]:
    sides = 2.0 * block.y - 1
    margins = sides * scores
    odds = np.exp(-np.abs(scores))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    loss = weighted(np.log1p(odds) - np.minimum(margins, 0), block.weights).sum()
    downhill = block.design.adjoint_times(weighted(sides * np.where(margins > 0, rarer, likelier), block.weights))
    curvature = block.design.gram(weighted(likelier * rarer, block.weights))
    return float(loss), downhill, curvature, bool((margins <= 1e-6).any())


def _many_classes(scores: Array, block: Block) -> tuple[float, Array, Array, bool]:
    design, own = block.design, (block.y, np.arange(len(block.y)))
    logs = log_probabilities(np.vstack([np.zeros(design.rows), scores]))
    chances = np.exp(logs)
    residuals = -chances
    # One less a chance near 1 is the sum of the other chances, which keeps its digits.
    residuals[own] = 0
    residuals[own] = -residuals.sum(axis=0)
    count = len(scores)
    curvature = np.zeros((count + 1, design.width, count + 1, design.width))
    for second in range(1, count + 1):
        heavy = weighted(chances[second], block.weights)
        for first in range(second):
            shared = design.gram(heavy * chances[first])
            curvature[first, :, second] = curvature[second, :, first] = -shared
            curvature[first, :, first] += shared
            curvature[second, :, second] += shared
    return (
        -float(weighted(logs[own], block.weights).sum()),
        design.adjoint_times(weighted(residuals[1:], block.weights)),
        curvature[1:, :, 1:].reshape(count * design.width, -1),
        bool((chances[own] <= 0.5 + 1e-6).any()),
    )


LOGISTIC = Solver(
    "logistic",
    "Predicts a class and its probability. Two classes come with standard errors.",
    Options,
    _solve,
    any_basis=lambda options: not options.alpha,
    classifies=lambda _options, _target_is_label: True,
)
