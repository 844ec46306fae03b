"""Batch descent on half the mean squared error."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice
from service.numerics.arrays import EPSILON, Array, spectral_norm, weighted
from service.numerics.covariance import Covariance
from service.numerics.design import Block
from service.numerics.problem import Problem
from service.numerics.scaling import Scaling
from service.numerics.solvers import least_squares
from service.numerics.solvers.base import History, Solution, Solver, option

Step = tuple[Array, Array]
"""Working coefficients, and the direction of steepest descent there."""


@dataclass(frozen=True)
class Options(Covariance):
    learning_rate: float | None = option(
        None, "A fixed step for plain descent. By default each step comes from the data.", gt=0
    )
    max_iterations: int | None = option(
        None, "The fit fails past this: by default 100,000, or 2,000 on very wide data.", ge=1, le=10_000_000
    )
    tolerance: float | None = option(
        None, "The relative error at which to stop: by default 1e-10, or what float64 allows.", gt=0, lt=1
    )


@dataclass(frozen=True)
class _Quadratic:
    """The loss in working coordinates: its value and descent direction at zero, and its curvature."""

    loss: float
    xty: Array
    curve: Callable[[Array], Array]
    curvatures: Array | None
    """The Hessian's eigenvalues in rising order, where there is room for a Hessian."""


def _solve(problem: Problem, options: Options) -> Solution:
    basis = None if problem.wide else problem.basis
    if basis:
        least_squares.require_cross_products(basis, "gradient_descent")
    own_units = options.learning_rate is not None and not problem.standardize
    moments = problem.moments
    scaling = Scaling.own_units(problem.offsets) if own_units else Scaling.z_scores(moments, problem.intercept)
    free = np.zeros(problem.width)
    free[basis.kept if basis else problem.terms] = 1
    # A given step starts from the line y = 0, as in the textbook; the default from the target's centre.
    origin = np.zeros(problem.width, problem.offsets.dtype)
    origin[0] = 0 if options.learning_rate is None else -problem.offsets[-1]
    quadratic = _quadratic(problem, scaling, free, origin[0])
    steps = _conjugate(quadratic) if options.learning_rate is None else _plain(quadratic, options.learning_rate)
    working, iterations, history = _descend(quadratic, steps, options, keep_path=problem.width <= 100)
    coefficients = scaling.coefficients(working) + origin
    if history.coefficients is not None:
        history = History(history.iterations, history.loss, scaling.coefficients(history.coefficients) + origin)
    if basis is None:
        notice = Notice(
            "wide_data",
            "With this many terms there are no standard errors, and dependent terms share their effect.",
        )
        return Solution(coefficients, iterations=iterations, history=history, notices=[notice])
    errors = least_squares.covariance(problem, options, coefficients, basis.spread(basis.inverse))
    solution = Solution(coefficients, None, basis, errors.uncertainty, True, iterations=iterations, history=history)
    return replace(solution, chosen=errors.chosen, notices=errors.notices)


def _quadratic(problem: Problem, scaling: Scaling, free: Array, start: complex) -> _Quadratic:
    moments = problem.moments
    weight = moments.weight
    loss = float(moments.deviations[-1] ** 2 + abs(moments.means[-1] - start) ** 2)
    across = problem.data.reduce(_across) if problem.wide else problem.summary.gram[:-1, -1]
    xty = free * scaling.gradient(across - start * moments.sums[:-1].conj()) / weight
    if problem.wide:

        def curve(direction: Array) -> Array:
            product = problem.data.reduce(partial(_gram_times, scaling.coefficients(direction)))
            result: Array = free * scaling.gradient(product) / weight
            return result

        return _Quadratic(loss, xty, curve, None)
    half = scaling.gradient(problem.summary.gram[:-1, :-1].T).T
    hessian = scaling.gradient(half.conj()).conj() * np.outer(free, free) / weight
    used = np.flatnonzero(free)
    return _Quadratic(loss, xty, hessian.dot, _curvatures(hessian[np.ix_(used, used)]))


def _curvatures(hessian: Array) -> Array:
    values = np.linalg.eigvalsh(hessian)
    result: Array = values.clip(spectral_norm(hessian) * EPSILON) if len(values) else np.ones(1)
    return result


def _across(block: Block) -> Array:
    return block.design.adjoint_times(weighted(block.y, block.weights))


def _gram_times(coefficients: Array, block: Block) -> Array:
    return block.design.adjoint_times(weighted(block.design.times(coefficients), block.weights))


def _plain(quadratic: _Quadratic, rate: float) -> Iterator[Step]:
    working, neg_gradient = np.zeros_like(quadratic.xty), quadratic.xty
    while True:
        yield working, neg_gradient
        working = working + rate * neg_gradient
        neg_gradient = quadratic.xty - quadratic.curve(working)


def _conjugate(quadratic: _Quadratic) -> Iterator[Step]:
    """Descent with the best step and the best momentum each time: conjugate gradients."""
    working, neg_gradient, direction = np.zeros_like(quadratic.xty), quadratic.xty, quadratic.xty
    while True:
        yield working, neg_gradient
        curved, steepness = quadratic.curve(direction), np.vdot(neg_gradient, neg_gradient).real
        step = steepness / np.vdot(direction, curved).real
        working, neg_gradient = working + step * direction, neg_gradient - step * curved
        direction = neg_gradient + np.vdot(neg_gradient, neg_gradient).real / steepness * direction


def _descend(
    quadratic: _Quadratic, steps: Iterator[Step], options: Options, keep_path: bool
) -> tuple[Array, int, History]:
    wide = quadratic.curvatures is None
    most = options.max_iterations or (2_000 if wide else 100_000)
    tolerance = options.tolerance or 1e-10
    if quadratic.curvatures is not None and options.tolerance is None and options.learning_rate is not None:
        tolerance = min(max(tolerance, 4 * EPSILON * quadratic.curvatures[-1] / quadratic.curvatures[0]), 1e-6)
    first_slope = _length(quadratic.xty)
    wanted = set(History.points(most + 1).tolist()) | set(range(200))
    kept: list[tuple[int, float, Array]] = []
    for iteration, (working, neg_gradient) in enumerate(steps):
        loss = quadratic.loss - np.vdot(working, quadratic.xty + neg_gradient).real
        if not loss <= quadratic.loss * (1 + 1e-6):
            raise _diverged(quadratic, options, iteration)
        # The slope over the least curvature bounds the distance to the minimum.
        enough = first_slope if quadratic.curvatures is None else quadratic.curvatures[0] * _length(working)
        done = _length(neg_gradient) <= tolerance * enough
        if done or iteration in wanted:
            kept.append((iteration, max(loss, 0.0), working if keep_path else working[:0]))
        if done:
            iterations, losses, path = map(np.array, zip(*kept, strict=True))
            return working, iteration, History(iterations, losses, path if keep_path else None)
        if iteration == most:
            break
    advice = "Raise max_iterations or tolerance" + (", leave out learning_rate" if options.learning_rate else "")
    raise Invalid(
        "not_converged",
        f"Gradient descent did not converge in {most:,} iterations (mean squared error {loss:.6g}). "
        f"{advice}, or use the solver {'ridge' if wide else 'auto'}.",
    )


def _length(vector: Array) -> float:
    return math.sqrt(np.vdot(vector, vector).real)


def _diverged(quadratic: _Quadratic, options: Options, iteration: int) -> Invalid:
    smaller = "a smaller one" if quadratic.curvatures is None else f"one below {2 / quadratic.curvatures[-1]:.3g}"
    return Invalid(
        "diverged",
        f"Gradient descent diverged: with learning_rate {options.learning_rate} the loss had grown by "
        f"iteration {iteration}. Use {smaller}, or leave it out to take the step from the data.",
    )


GRADIENT_DESCENT = Solver(
    "gradient_descent",
    "Least squares by batch descent, with its loss history; also for data too wide for the other routes.",
    Options,
    _solve,
    any_basis=lambda options: options.learning_rate is None,
    takes_complex=True,
    takes_wide=True,
    update="merge",
)
