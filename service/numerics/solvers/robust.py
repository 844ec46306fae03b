"""Huber and bisquare M-estimates by reweighted least squares, as R's MASS::rlm defines them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.errors import Invalid, Notice
from service.numerics.arrays import EPSILON, Array, weighted
from service.numerics.design import Block
from service.numerics.losses import MAE
from service.numerics.methods.cached_blocks import add_each
from service.numerics.methods.conditioned_design import ConditionedDesign
from service.numerics.methods.definite import definite_solver
from service.numerics.methods.order_statistics import median
from service.numerics.problem import Problem
from service.numerics.solvers.base import Solution, Solver, Uncertainty, option

# The median of |z| for a standard normal z, rounded as MASS rounds it.
_MEDIAN_SIZE = 0.6745
# Most fits are done in fewer steps. The others creep, and are helped along.
_PATIENCE = 30


@dataclass(frozen=True)
class Options:
    tuning: float | None = option(
        None, "In scales, how far out a row loses weight: by default 1.345 for huber, 4.685 for bisquare.", gt=0
    )
    max_iterations: int | None = option(None, "The fit fails past this: by default 2,000.", ge=1, le=1_000_000)
    tolerance: float | None = option(
        None, "Stop when a step moves the fit by less than this share of the scale: by default 1e-8.", gt=0, lt=1
    )


@dataclass(frozen=True)
class _Loss:
    """Both functions take |residual| / (tuning × scale)."""

    tuning: float
    weight: Callable[[Array], Array]
    bend: Callable[[Array], Array]
    """The second derivative of the loss."""


def _huber_weight(sizes: Array) -> Array:
    result: Array = 1 / np.maximum(sizes, 1)
    return result


def _huber_bend(sizes: Array) -> Array:
    return (sizes <= 1).astype(np.float64)


def _bisquare_weight(sizes: Array) -> Array:
    result: Array = (1 - np.minimum(sizes, 1) ** 2) ** 2
    return result


def _bisquare_bend(sizes: Array) -> Array:
    squares = np.minimum(sizes, 1) ** 2
    result: Array = (1 - squares) * (1 - 5 * squares)
    return result


def _solve(loss: _Loss, problem: Problem, options: Options) -> Solution:
    conditioned, basis, rows = ConditionedDesign.of(problem), problem.basis, problem.rows
    tuning, most = options.tuning or loss.tuning, options.max_iterations or 2_000
    at = conditioned.root @ basis.projection
    scale, guess, step = 0.0, None, np.zeros_like(at)
    # Where most targets are 0 the fit shrinks with its scale, so only the other targets show what is small.
    least = conditioned.data.reduce(_least_target, min)
    for iteration in range(1, most + 1):
        middle = median(conditioned.data, partial(_sizes, at), rows, guess)
        margin = min(max(2 * abs(1 - scale * _MEDIAN_SIZE / middle), 1e-4), 0.05) if middle else 0
        scale, guess = middle / _MEDIAN_SIZE, (middle * (1 - margin), middle * (1 + margin))
        rounding = 4 * EPSILON * max(float(np.abs(at) @ conditioned.norms) / math.sqrt(rows), least)
        if scale <= rounding:
            return _exact(problem, conditioned.terms(at), iteration)
        gram, pull = conditioned.data.reduce(partial(_reweighted, loss, at, tuning * scale), add_each)
        if not gram.any():
            raise Invalid("invalid_option", f"With tuning {tuning:g} no row has any weight. Raise it.")
        step, before = definite_solver(gram)(pull), step
        at = at + step * (
            _stride(step, before, gram, 2 * iteration) if iteration > _PATIENCE and iteration % 5 == 0 else 1
        )
        moved = math.sqrt(max(step @ gram @ step, 0) / rows)
        if moved <= max((options.tolerance or 1e-8) * scale, rounding / 4):
            if scale <= 1e3 * rounding:
                return _exact(problem, conditioned.terms(at), iteration)
            errors = _uncertainty(loss, conditioned, at, tuning * scale, rows)
            return Solution(
                conditioned.terms(at),
                None,
                basis,
                errors,
                sigma=scale,
                chosen={"tuning": tuning},
                iterations=iteration,
                loss=MAE,
            )
    raise Invalid(
        "not_converged",
        f"The robust fit did not converge in {most:,} iterations. Raise max_iterations or tolerance, "
        "or use the solver quantile.",
    )


def _stride(step: Array, before: Array, gram: Array, steps: int) -> float:
    """Where each step is a multiple of the last, how far this many would go, or the middle of a swing."""
    sizes = step @ gram @ step, before @ gram @ before
    ratio = float(step @ gram @ before / sizes[1])
    if not ratio**2 * sizes[1] > 0.9999 * sizes[0]:
        return 1.0
    return 1 / (1 - ratio) if ratio < 0 else float((min(ratio, 1) ** np.arange(min(steps, 10_000))).sum())


def _exact(problem: Problem, coefficients: Array, iterations: int) -> Solution:
    message = "At least half the rows lie on the fit, so the scale is zero and there are no standard errors."
    notices = [Notice("exact_fit", message)]
    return Solution(coefficients, basis=problem.basis, sigma=0.0, iterations=iterations, notices=notices, loss=MAE)


def _uncertainty(loss: _Loss, conditioned: ConditionedDesign, at: Array, reach: float, rows: int) -> Uncertainty | None:
    """Huber's asymptotic formula with his correction for small samples. It has no exact distribution."""
    influence, bends, squared_bends = conditioned.data.reduce(partial(_spread, loss, at, reach))
    rank, mean = len(at), bends / rows
    if rows <= rank or mean <= 0:
        return None
    correction = 1 + rank * (squared_bends - rows * mean**2) / (rows - 1) / (rows * mean**2)
    return Uncertainty(
        conditioned.terms(conditioned.root) * (math.sqrt(influence / (rows - rank)) * correction / mean), None
    )


def _standardised(residuals: Array, block: Block) -> Array:
    """As if every row had weight 1."""
    sizes: Array = np.abs(residuals)
    return sizes if block.weights is None else sizes * np.sqrt(block.weights)


def _sizes(coefficients: Array, block: Block) -> Array:
    return _standardised(block.y - block.design.times(coefficients), block)


def _least_target(block: Block) -> float:
    sizes = _standardised(block.y, block)
    return float(sizes.min(where=sizes > 0, initial=np.inf))


def _reweighted(loss: _Loss, coefficients: Array, reach: float, block: Block) -> tuple[Array, ...]:
    residuals = block.y - block.design.times(coefficients)
    weights = weighted(loss.weight(_standardised(residuals, block) / reach), block.weights)
    return block.design.gram(weights), block.design.adjoint_times(weights * residuals)


def _spread(loss: _Loss, coefficients: Array, reach: float, block: Block) -> Array:
    sizes = _sizes(coefficients, block)
    influence, bends = sizes * loss.weight(sizes / reach), loss.bend(sizes / reach)
    return np.array([influence @ influence, bends.sum(), bends @ bends])


HUBER = Solver(
    "huber",
    "Limits the pull of rows whose target is far off: for heavy-tailed errors and a few outliers.",
    Options,
    partial(_solve, _Loss(1.345, _huber_weight, _huber_bend)),
    robust=True,
)
BISQUARE = Solver(
    "bisquare",
    "Gives no weight at all to rows whose target is far off: for gross errors.",
    Options,
    partial(_solve, _Loss(4.685, _bisquare_weight, _bisquare_bend)),
    robust=True,
)
