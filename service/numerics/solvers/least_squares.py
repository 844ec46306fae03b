"""Least squares in closed form: three factorisations, and `auto`, which picks among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import scipy

from service.errors import Invalid, Notice, listed, quoted
from service.numerics.absorb import Within
from service.numerics.arrays import EPSILON, Array, conjugate, weighted
from service.numerics.basis import Basis, by_cholesky
from service.numerics.covariance import Absorbed, Covariance, Estimated, RowScores
from service.numerics.design import Block
from service.numerics.methods.bounds import bounded
from service.numerics.methods.refinement import refine
from service.numerics.problem import CHOLESKY_CONDITION, Problem
from service.numerics.solvers.base import AbsorbedFit, Solution, Solver, Uncertainty, option

# Past this, whatever works on cross-products leaves standard errors fewer than seven digits.
_CROSS_PRODUCT_CONDITION = 3e4


@dataclass(frozen=True)
class Options(Covariance):
    bounds: dict[str, list[float | None]] | None = option(
        None, 'The least and the most that a coefficient may be, by term, such as {"tv": [0, null]}.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, ends in (self.bounds or {}).items():
            given = [end for end in ends if end is not None]
            if len(ends) != 2 or given != sorted(given):
                raise Invalid("invalid_option", f"options.bounds: give {quoted(name)} [least, most]; null is no bound.")


@dataclass(frozen=True)
class _Factors:
    """Least squares over the kept terms is `inverse @ projection`."""

    basis: Basis
    inverse: Array
    projection: Array
    route: str


def require_cross_products(basis: Basis, solver: str) -> None:
    if basis.condition > _CROSS_PRODUCT_CONDITION:
        raise _untrustworthy(basis, solver)


def _untrustworthy(basis: Basis, solver: str) -> Invalid:
    return Invalid(
        "ill_conditioned",
        f"The terms are so nearly dependent (condition number {basis.condition:.2g}) that {solver} "
        "cannot give a trustworthy answer. Use the solver qr, or auto.",
    )


def _auto(problem: Problem) -> _Factors:
    basis = problem.basis
    return _Factors(basis, basis.inverse, basis.projection, "normal_equation" if basis.summary.factor is None else "qr")


def _normal_equation(problem: Problem) -> _Factors:
    basis = factored = problem.basis
    require_cross_products(basis, "normal_equation")
    if basis.summary.factor is not None:
        # QR only settled which terms are independent.
        factored = by_cholesky(basis.summary, basis.kept) or basis
    return _Factors(basis, factored.inverse, factored.projection, "normal_equation")


def _qr(problem: Problem) -> _Factors:
    basis = problem.qr_basis
    return _Factors(basis, basis.inverse, basis.projection, "qr")


def _svd(problem: Problem) -> _Factors:
    basis = problem.qr_basis
    left, values, right = scipy.linalg.svd(basis.triangle / basis.norms)
    root = conjugate(right).T / values / basis.norms[:, None]
    return _Factors(basis, root, conjugate(left).T @ basis.projection, "svd")


def _solve(factorise: Callable[[Problem], _Factors], problem: Problem, options: Options) -> Solution:
    if problem.is_complex and (options.bounds or problem.absorbed_levels):
        raise Invalid("complex_not_supported", "`bounds` and `absorb` take no complex numbers.")
    if not problem.absorbed_levels:
        return _fit(factorise(problem), problem, options, None)
    within = Within.of(problem)
    options = replace(options, standard_errors=options.kind or "cluster")
    solution = _fit(factorise(within.problem), within.problem, options, within.absorbed)
    assert isinstance(solution.estimator, np.ndarray)
    determined = within.determined()
    names = listed(problem.names[term] for term in determined)
    message = f"The absorbed effects determine {names}, which therefore cannot be estimated."
    variation = float(within.problem.summary.gram[-1, -1])
    return replace(
        solution,
        absorbed=AbsorbedFit(within.effects(solution.estimator), within.parameters, variation, within.fits),
        explained=frozenset(determined),
        notices=[Notice("absorbed_term", message)] * bool(determined) + solution.notices,
    )


def _fit(factors: _Factors, problem: Problem, options: Options, absorbed: Absorbed | None) -> Solution:
    basis, route = factors.basis, factors.route
    root = basis.spread(factors.inverse)
    coefficients, low, rss, at_bounds, notices = root @ factors.projection, None, None, {}, []
    if options.bounds and (found := bounded(problem, basis, options.bounds)):
        coefficients, root, at_bounds = found.coefficients, found.root, found.at_bounds
        names = listed(problem.names[term] for term in at_bounds)
        message = f"A bound holds {names}, so there is no standard error; the other terms' take it as fixed there."
        notices = [Notice("at_bound", message)]
    elif problem.past is None and (problem.small or _loses_digits(basis)) and len(basis.kept):
        squared_part = basis.condition if route == "normal_equation" else min(basis.condition, CHOLESKY_CONDITION)
        contraction = EPSILON * (10 * basis.condition + squared_part**2)
        norms = basis.spread(basis.norms)
        refined = refine(problem.data, coefficients, root, norms, contraction, 1e-32 if problem.small else 1e-19)
        if refined.error > 1e-8:
            raise Invalid(
                "ill_conditioned",
                f"The terms are so nearly dependent (condition number {basis.condition:.2g}) that no "
                "least-squares answer is trustworthy. Lower the degree, drop a feature, or use ridge.",
            )
        (coefficients, low), rss = refined.coefficients, refined.rss
    errors = covariance(problem, options, coefficients, root, absorbed)
    return Solution(
        coefficients,
        low,
        basis,
        errors.uncertainty,
        least_squares=True,
        rss=rss,
        route=route,
        chosen=errors.chosen,
        notices=notices + errors.notices,
        at_bounds=at_bounds,
    )


def _loses_digits(basis: Basis) -> bool:
    nearly_exact = basis.rough_rss < 1e-10 * basis.summary.gram[-1, -1].real
    return bool(basis.condition**2 * EPSILON > 1e-12 or nearly_exact)


def covariance(
    problem: Problem, options: Covariance, coefficients: Array, root: Array, absorbed: Absorbed | None = None
) -> Estimated:
    distribution: Literal["t"] | None = None if problem.is_complex else "t"
    chosen = {"standard_errors": options.kind or "classical"}
    if not options.is_sandwich:
        return Estimated(Uncertainty(root, distribution, per_sigma=True), chosen, [])
    if problem.is_complex and options.kind != "hc3":
        raise Invalid("complex_not_supported", f"{options.kind} standard errors take no complex numbers.")
    if problem.past is not None:
        message = (
            f"There are no {options.kind} standard errors: they need every row, and an update sees only the new "
            "ones. Refit to get them."
        )
        return Estimated(None, chosen, [Notice("no_standard_errors", message)])
    of_rows = partial(_scores, coefficients)
    return options.sandwich(
        RowScores(problem.data, problem.rows, root, of_rows, distribution, problem.cluster_levels, absorbed)
    )


def _scores(coefficients: Array, block: Block) -> tuple[Array, Array | float]:
    residuals = block.y - block.design.times(coefficients)
    return weighted(residuals, block.weights), 1.0 if block.weights is None else block.weights


def _solver(name: str, when: str, factorise: Callable[[Problem], _Factors]) -> Solver[Options]:
    return Solver(
        name,
        when,
        Options,
        partial(_solve, factorise),
        any_basis=lambda options: not options.bounds,
        takes_complex=True,
        takes_smooths=True,
        absorbs=True,
        update="merge",
    )


AUTO = _solver("auto", "Least squares by the fastest route that keeps its digits. Start here.", _auto)
NORMAL_EQUATION = _solver(
    "normal_equation",
    "Least squares from cross-products: the fastest, and refused when terms are nearly dependent.",
    _normal_equation,
)
QR = _solver("qr", "Least squares by Householder QR, for nearly dependent terms.", _qr)
SVD = _solver("svd", "Least squares by the singular value decomposition; as accurate as qr.", _svd)
