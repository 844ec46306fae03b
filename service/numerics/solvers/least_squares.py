"""Least squares in closed form: three factorisations, and `auto`, which picks among them."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import scipy

from service.errors import Invalid, Notice
from service.numerics.arrays import EPSILON, Array, conjugate, squared, weighted
from service.numerics.basis import Basis, by_cholesky
from service.numerics.design import Block
from service.numerics.methods.refinement import refine
from service.numerics.problem import CHOLESKY_CONDITION, Problem
from service.numerics.solvers.base import Solution, Solver, Uncertainty, option

# Past this, whatever works on cross-products leaves standard errors fewer than seven digits.
_CROSS_PRODUCT_CONDITION = 3e4


@dataclass(frozen=True)
class Options:
    standard_errors: Literal["classical", "hc3"] = option(
        "classical", "`hc3` stays valid when the spread of the errors varies from row to row."
    )


def require_cross_products(basis: Basis, solver: str) -> None:
    if basis.condition > _CROSS_PRODUCT_CONDITION:
        raise _untrustworthy(basis, solver)


def _untrustworthy(basis: Basis, solver: str) -> Invalid:
    return Invalid(
        "ill_conditioned",
        f"The terms are so nearly dependent (condition number {basis.condition:.2g}) that {solver} "
        "cannot give a trustworthy answer. Use the solver qr, or auto.",
    )


def _auto(problem: Problem, options: Options) -> Solution:
    basis = problem.basis
    route = "normal_equation" if basis.summary.factor is None else "qr"
    return _finish(problem, options, basis, basis.inverse, basis.projection, route)


def _normal_equation(problem: Problem, options: Options) -> Solution:
    basis = factored = problem.basis
    require_cross_products(basis, "normal_equation")
    if basis.summary.factor is not None:
        # QR only settled which terms are independent.
        factored = by_cholesky(basis.summary, basis.kept) or basis
    return _finish(problem, options, basis, factored.inverse, factored.projection, "normal_equation")


def _qr(problem: Problem, options: Options) -> Solution:
    basis = problem.qr_basis
    return _finish(problem, options, basis, basis.inverse, basis.projection, "qr")


def _svd(problem: Problem, options: Options) -> Solution:
    basis = problem.qr_basis
    left, values, right = scipy.linalg.svd(basis.triangle / basis.norms)
    root = conjugate(right).T / values / basis.norms[:, None]
    return _finish(problem, options, basis, root, conjugate(left).T @ basis.projection, "svd")


def _finish(
    problem: Problem, options: Options, basis: Basis, inverse: Array, projection: Array, route: str
) -> Solution:
    root = basis.spread(inverse)
    coefficients, low, rss = root @ projection, None, None
    if problem.past is None and (problem.small or _loses_digits(basis)):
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
    errors, notices = uncertainty(problem, options, coefficients, root)
    return Solution(coefficients, low, basis, errors, least_squares=True, rss=rss, route=route, notices=notices)


def _loses_digits(basis: Basis) -> bool:
    nearly_exact = basis.rough_rss < 1e-10 * basis.summary.gram[-1, -1].real
    return bool(basis.condition**2 * EPSILON > 1e-12 or nearly_exact)


def uncertainty(
    problem: Problem, options: Options, coefficients: Array, root: Array
) -> tuple[Uncertainty | None, list[Notice]]:
    distribution: Literal["t"] | None = None if problem.is_complex else "t"
    if options.standard_errors == "classical":
        return Uncertainty(root, distribution, per_sigma=True), []
    if problem.past is not None:
        reason = "they need every row, and an update sees only the new ones. Refit to get them."
    else:
        meat = problem.data.reduce(partial(_hc3_meat, coefficients, root), dense=True)
        if np.isfinite(meat).all():
            values, vectors = np.linalg.eigh(meat)
            return Uncertainty(root @ (vectors * np.sqrt(values.clip(0))), distribution), []
        reason = "a row has leverage 1, as when it is alone in its category."
    return None, [Notice("no_standard_errors", f"There are no HC3 standard errors: {reason}")]


def _hc3_meat(coefficients: Array, root: Array, block: Block) -> Array:
    whitened = block.design.times(root.T)
    room = 1 - weighted(squared(whitened).sum(axis=0), block.weights)
    residuals = weighted(block.y - block.design.times(coefficients), block.weights)
    whitened *= np.abs(residuals) / np.where(room > 1e-10, room, np.nan)
    meat: Array = conjugate(whitened) @ whitened.T
    return meat


_solver = partial(Solver, options=Options, takes_complex=True, update="merge")

AUTO = _solver(
    "auto",
    "Least squares by the fastest route that keeps its digits. Start here.",
    solve=_auto,
)
NORMAL_EQUATION = _solver(
    "normal_equation",
    "Least squares from cross-products: the fastest, and refused when terms are nearly dependent.",
    solve=_normal_equation,
)
QR = _solver("qr", "Least squares by Householder QR, for nearly dependent terms.", solve=_qr)
SVD = _solver("svd", "Least squares by the singular value decomposition; as accurate as qr.", solve=_svd)
