"""Huber and bisquare M-estimates by reweighted least squares, as R's MASS::rlm defines them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice, listed
from service.numerics.arrays import EPSILON, Array, weighted
from service.numerics.design import Block
from service.numerics.irls import Expansion, irls
from service.numerics.losses import MAE
from service.numerics.methods.cached_blocks import Passable
from service.numerics.methods.conditioned_design import ConditionedDesign, Viewed
from service.numerics.methods.order_statistics import median
from service.numerics.problem import Problem
from service.numerics.solvers.base import Solution, Solver, Uncertainty, option

# The median of |z| for a standard normal z, rounded as MASS rounds it.
MEDIAN_SIZE = 0.6745
TOLERANCE = 1e-8
# Most fits converge within this many steps. After them, every fifth step is extrapolated.
PLAIN_STEPS = 30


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
class Psi:
    """ψ, the slope of an M-estimate's loss, as ψ(u) / u and ψ′(u). Both take u = |residual| / (tuning × scale)."""

    tuning: float
    weight: Callable[[Array], Array]
    psi_prime: Callable[[Array], Array]

    def error_parts(self, sizes: Array, reach: Array | float) -> Array:
        """What each row adds to the three sums of `error_scale`, from the size of its residual."""
        slopes = self.psi_prime(sizes / reach)
        return np.array([(sizes * self.weight(sizes / reach)) ** 2, slopes, slopes**2])


def error_scale(sums: Array, rows: Array | int, rank: Array | int) -> Array:
    """What takes the place of sigma in the standard errors; NaN where there are none.

    It is Huber's asymptotic formula with his correction for small samples, and has no exact distribution.
    """
    influence, slopes, squared_slopes = sums
    mean = np.where((rows > rank) & (slopes > 0), slopes, np.nan) / rows
    correction = 1 + rank * (squared_slopes - rows * mean**2) / (rows - 1) / (rows * mean**2)
    return np.asarray(np.sqrt(influence / np.maximum(rows - rank, 1)) * correction / mean)


def _huber_weight(sizes: Array) -> Array:
    result: Array = 1 / np.maximum(sizes, 1)
    return result


def _huber_psi_prime(sizes: Array) -> Array:
    return (sizes <= 1).astype(np.float64)


def _bisquare_weight(sizes: Array) -> Array:
    result: Array = (1 - np.minimum(sizes, 1) ** 2) ** 2
    return result


def _bisquare_psi_prime(sizes: Array) -> Array:
    squares = np.minimum(sizes, 1) ** 2
    result: Array = (1 - squares) * (1 - 5 * squares)
    return result


@dataclass
class _Objective:
    """Reweights the rows by their residuals, in units of a scale that each pass estimates anew."""

    psi: Psi
    tuning: float
    data: Passable
    rows: int
    scale: float = 0.0
    guess: tuple[float, float] | None = None

    def __call__(self, at: Array, _step: Array, _curved: bool) -> Expansion:
        middle = median(self.data, partial(_sizes, at), self.rows, self.guess)
        margin = min(max(2 * abs(1 - self.scale * MEDIAN_SIZE / middle), 1e-4), 0.05) if middle else 0
        self.scale, self.guess = middle / MEDIAN_SIZE, (middle * (1 - margin), middle * (1 + margin))
        return self.data.reduce(partial(_reweighted, self.psi, at, self.reach))

    @property
    def reach(self) -> float:
        return self.tuning * self.scale or math.inf


def _solve(psi: Psi, problem: Problem, options: Options) -> Solution:
    columns, rows, most = ConditionedDesign.of(problem), problem.rows, options.max_iterations or 2_000
    objective = _Objective(psi, options.tuning or psi.tuning, columns.data, rows)
    # Where most targets are 0 the fit shrinks with its scale, so only the other targets show what is small.
    least = columns.data.reduce(_least_target, min)
    start = columns.root @ problem.basis.projection
    before = np.zeros_like(start)
    for point in irls(objective, start, most):
        scale, step, gram = objective.scale, point.step, point.curvature
        rounding = 4 * EPSILON * max(float(np.abs(point.at) @ columns.norms) / math.sqrt(rows), least)
        if scale <= rounding:
            return _exact(problem, columns.terms(point.at), point.number)
        if not gram.any():
            raise Invalid("invalid_option", f"With tuning {objective.tuning:g} no row has any weight. Raise it.")
        if point.number > PLAIN_STEPS and point.number % 5 == 0:
            point.step = step * _stride(step, before, gram, 2 * point.number)
        before, at = step, point.at + point.step
        if math.sqrt(max(point.decrement, 0) / rows) > max((options.tolerance or TOLERANCE) * scale, rounding / 4):
            continue
        if scale <= 1e3 * rounding:
            return _exact(problem, columns.terms(at), point.number)
        solution = Solution(
            columns.terms(at),
            basis=problem.basis,
            uncertainty=_uncertainty(psi, columns, at, objective.reach, rows),
            sigma=scale,
            chosen={"tuning": objective.tuning},
            iterations=point.number,
            loss=MAE,
        )
        if np.linalg.eigvalsh(columns.root.T @ gram @ columns.root)[0] > 1e-9:
            return solution
        return _without_weightless(solution, problem, partial(_with_weights, psi, columns.terms(at), objective.reach))
    raise Invalid(
        "not_converged",
        f"The robust fit did not converge in {most:,} iterations. Raise max_iterations or tolerance, "
        "or use the solver quantile.",
    )


def _without_weightless(solution: Solution, problem: Problem, reweigh: Callable[[Block], Block]) -> Solution:
    """Leaves out the terms that only rows of no weight told apart from the others."""
    basis = replace(problem, data=Viewed(problem.data, reweigh)).basis  # type: ignore[arg-type]  # it only reduces
    lost = sorted(basis.relations.keys() - problem.basis.relations.keys())
    if not lost:
        return solution
    carry = np.eye(problem.width)
    for term in lost:
        carry[:, term] = basis.relations[term]
    message = (
        f"{listed(problem.names[term] for term in lost)} cannot be estimated: every row that would tell is so far "
        "off that it has no weight. Check those rows, or use the solver huber."
    )
    errors = solution.uncertainty
    assert isinstance(solution.estimator, np.ndarray)
    return replace(
        solution,
        estimator=carry @ solution.estimator,
        basis=basis,
        uncertainty=errors and replace(errors, root=carry @ errors.root),
        explained=frozenset(lost),
        notices=[Notice("weightless_term", message)],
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


def _uncertainty(psi: Psi, conditioned: ConditionedDesign, at: Array, reach: float, rows: int) -> Uncertainty | None:
    scale = error_scale(conditioned.data.reduce(partial(_error_sums, psi, at, reach)), rows, len(at))
    return None if np.isnan(scale) else Uncertainty(conditioned.terms(conditioned.root) * scale, None)


def _standardised(residuals: Array, block: Block) -> Array:
    """The residuals' sizes, as if every row had weight 1."""
    sizes: Array = np.abs(residuals)
    return sizes if block.weights is None else sizes * np.sqrt(block.weights)


def _sizes(coefficients: Array, block: Block) -> Array:
    return _standardised(block.y - block.design.times(coefficients), block)


def _least_target(block: Block) -> float:
    sizes = _standardised(block.y, block)
    return float(sizes.min(where=sizes > 0, initial=np.inf))


def _reweighted(psi: Psi, coefficients: Array, reach: float, block: Block) -> Expansion:
    """The loss is left at 0: it cannot be compared from one scale to the next, and each step lowers it anyway."""
    residuals = block.y - block.design.times(coefficients)
    weights = psi.weight(_standardised(residuals, block) / reach)
    return Expansion.of(block, 0.0, weights * residuals, weights)


def _with_weights(psi: Psi, coefficients: Array, reach: float, block: Block) -> Block:
    return replace(block, weights=weighted(psi.weight(_sizes(coefficients, block) / reach), block.weights))


def _error_sums(psi: Psi, coefficients: Array, reach: float, block: Block) -> Array:
    return np.asarray(psi.error_parts(_sizes(coefficients, block), reach).sum(axis=1))


PSI = {
    "huber": Psi(1.345, _huber_weight, _huber_psi_prime),
    "bisquare": Psi(4.685, _bisquare_weight, _bisquare_psi_prime),
}
HUBER = Solver(
    "huber",
    "Limits the pull of rows whose target is far off: for heavy-tailed errors and a few outliers.",
    Options,
    partial(_solve, PSI["huber"]),
    robust=True,
)
BISQUARE = Solver(
    "bisquare",
    "Gives no weight at all to rows whose target is far off: for gross errors.",
    Options,
    partial(_solve, PSI["bisquare"]),
    robust=True,
)
