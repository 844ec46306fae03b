"""Fits with smooths: the solver `additive`, and what least squares and the families do when a formula has `s(x)`."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from service.errors import Invalid, Notice
from service.numerics import losses
from service.numerics.arrays import weighted
from service.numerics.covariance import Covariance
from service.numerics.design import Block
from service.numerics.families import BinomialShares, Family, Gaussian, NegativeBinomial, family_named
from service.numerics.methods.cached_blocks import CachedBlocks, sampled
from service.numerics.problem import Problem
from service.numerics.smoothing.fit import Fitter, SmoothFit
from service.numerics.smoothing.formula_fit import fit_formula
from service.numerics.smoothing.reml import ROUGH
from service.numerics.smoothing.significance import smooth_tests
from service.numerics.solvers import glm
from service.numerics.solvers.base import Smooths, Solution, Solver, Uncertainty, option
from service.numerics.summary import moments

SAMPLE_ROWS = 30_000
"""Up to this many rows are held in memory. Of more, a sample is, and curvatures come from binned values."""
# Enough to place the ends of an interval, in each part of the predictions.
_LEFT_OUT_ROWS = 5_000
# The ceilings that are tried: the targets with so many above them. One must save this share of the squared error.
_CEILING_RANKS, _CEILING_GAIN = (0, 1, 2, 4, 7, 11, 16), 0.02
# A standard error past this, on a link's scale, is that of an estimate on its way to infinity.
_UNBOUNDED = 100.0

FamilyName = Literal["gaussian", "poisson", "negative_binomial", "gamma", "tweedie", "binomial"]


@dataclass(frozen=True)
class Options:
    pairs: int = option(30, "The most interactions of two features. Each must earn its place.", ge=0, le=100)
    family: FamilyName | None = option(None, "By default, the one that best predicts rows that are left out.")


def given_family(options: Options, classifies: bool, rows: Block, ends: tuple[float, float]) -> Family | None:
    """The family that the options or the kind of target call for; None where it is to be chosen."""
    if classifies and options.family not in (None, "binomial"):
        raise Invalid("invalid_option", f"options.family: a target of two classes is binomial, not {options.family}.")
    name = options.family or ("binomial" if ends == (0, 1) and np.isin(rows.y, ends).all() else None)
    if name == "binomial" and not classifies:
        return BinomialShares()
    return Gaussian() if name == "gaussian" else None if name is None else family_named(name)


def _solve(problem: Problem, options: Options) -> Solution:
    assert problem.structure
    fit, sample = problem.structure.fit, problem.structure.sample
    problem.moments = moments(sample)
    if len(sample.y) < problem.rows:
        if fit.family.outside(np.array(problem.structure.target_ends)).any():
            problem.data.reduce(partial(glm.check_range, fit.family, problem.target), max)
        found, fitter = fit.posterior, Fitter(problem.data, problem.rows, ROUGH, binned=True, quasi=fit.scaled)
        # What faded out of the sample may show in all the rows.
        variances = np.maximum(found.variances, 20 / fit.gram[0, 0] * len(sample.y) / problem.rows)
        fit = fitter.fit(fit.family, fit.columns, found.coefficients, variances)
    solution = _solution(problem, fit, sample, centred=True)
    smooths = solution.smooths
    assert smooths
    if problem.structure.held_out is not None:
        smooths = replace(smooths, rows=sample, left_out=problem.structure.held_out)
    parameter = {"tweedie": "power", "negative_binomial": "theta"}.get(fit.family.name)
    chosen = {"family": fit.family.name.removesuffix("_shares"), "link": fit.family.link.name}
    return replace(
        solution,
        smooths=smooths,
        limits=_limits(fit.family, smooths, *problem.structure.target_ends, len(sample.y) == problem.rows),
        chosen=chosen | ({parameter: fit.family.parameter} if parameter else {}),
    )


def solve_with_smooths(problem: Problem, options: Covariance, family: Family | None) -> Solution:
    """The fit of a formula with `s(x)`, under a solver's family or, without one, by least squares."""
    if problem.classes > 2:
        raise Invalid("invalid_formula", f"s() takes a target of two classes, and this has {problem.classes}.")
    sample = Block.joined(problem.data.reduce(partial(sampled, SAMPLE_ROWS / problem.rows)))
    whole = len(sample.y) == problem.rows
    data = CachedBlocks([sample]) if whole else problem.data
    if family:
        data.reduce(partial(glm.check_range, family, problem.target), max)
    estimates_theta = isinstance(family, NegativeBinomial) and getattr(options, "theta", None) is None
    fit, quasi = fit_formula(problem, data, sample, family or Gaussian(), estimates_theta, options.kind)
    if family and fit.largest_error(sample) > _UNBOUNDED:
        detail = "No finite estimate exists: a term singles out rows of one class, or rows whose target is always zero."
        raise Invalid("separation", f"{detail} Leave it out, or use the solver additive, which shrinks every effect.")
    if not fit.converged:
        raise Invalid("not_converged", "The fit did not converge. Use fewer terms, or the solver additive.")
    solution = _solution(problem, fit, sample, centred=False)
    chosen: dict[str, Any] = {"standard_errors": "quasi" if quasi else "classical"}
    chosen |= {"theta": fit.family.parameter} if estimates_theta else {}
    return replace(solution, chosen=chosen, notices=_about_counts(fit, quasi))


def _about_counts(fit: SmoothFit, quasi: bool) -> list[Notice]:
    message = (
        f"The counts vary {fit.posterior.dispersion:.3g} times as much as a Poisson model allows, so the standard "
        "errors are scaled to match. The solver negative_binomial models the extra spread."
    )
    return [Notice("overdispersed", message)] * (quasi and fit.family.name == "poisson")


def _solution(problem: Problem, fit: SmoothFit, sample: Block, centred: bool) -> Solution:
    """With `centred`, each variable's own effect is moved to average zero, which is what an unseen value gets."""
    family, found, rows = fit.family, fit.posterior, sample.thinned(_LEFT_OUT_ROWS)
    freedom = float(found.freedom.sum())
    df = max(problem.rows - freedom, 1e-3) if fit.scaled else None
    smooths = Smooths(smooth_tests(fit, df, centred), freedom, rows, fit.left_out(rows))
    both = fit.columns.terms(np.column_stack([found.coefficients, found.root]))
    for grid in rows.design.grids if centred else ():
        if len(grid.axes) == 1:
            mean = problem.moments.means[grid.terms] @ both[grid.terms]
            both[grid.terms] -= mean
            both[0] += mean
    coefficients, root = both[:, 0].copy(), both[:, 1:]
    solution = Solution(coefficients, iterations=fit.passes, smooths=smooths)
    if isinstance(family, Gaussian):
        return replace(solution, uncertainty=Uncertainty(root, "t", per_sigma=True), least_squares=True)
    deviance = glm.deviance_of(problem, family, rows, coefficients, problem.rows - freedom)
    dispersion = (deviance.dispersion or 0) if fit.scaled else 1.0
    return replace(
        solution,
        uncertainty=Uncertainty(root * math.sqrt(dispersion), "t" if fit.scaled else "normal"),
        family=family,
        deviance=replace(deviance, distributed=deviance.distributed and fit.scaled == family.estimates_dispersion),
        loss=losses.LOG_LOSS if problem.classes else losses.deviance(family),
    )


def _limits(
    family: Family, smooths: Smooths, lowest: float, highest: float, whole: bool
) -> tuple[float | None, float | None]:
    """The least and the most that a row's effects may add up to, where they need holding.

    Effects that multiply can reach far past every target in a rare combination. Those that add can fall below zero.
    """
    rows = smooths.rows
    if family.link.name != "log":
        floored = family.link.name == "identity" and lowest >= 0 and rows.offset is None
        return 0.0 if floored else None, None
    exposures = np.ones(len(rows.y)) if rows.offset is None else np.exp(rows.offset)
    rates, predicted = np.sort(rows.y / exposures)[::-1], np.exp(smooths.left_out) / exposures
    ceilings = [highest if rows.offset is None else max(rates[0], predicted.max())]
    ceilings += [rates[rank] for rank in _CEILING_RANKS if whole and rank < len(rates) / 100 and rates[rank] > 0]
    errors = np.array(
        [weighted((rows.y - predicted.clip(0, c) * exposures) ** 2, rows.weights).sum() for c in ceilings]
    )
    best = errors.argmin() if errors.min() < (1 - _CEILING_GAIN) * errors[0] else 0
    return None, math.log(ceilings[best]) if ceilings[best] > 0 else None


ADDITIVE = Solver(
    "additive",
    "Finds a curve for each number, an effect for each level and the pairs that matter, for amounts, counts or two "
    "classes. It needs no formula, and takes gaps and unseen levels.",
    Options,
    _solve,
    any_basis=lambda _: False,
    classifies=lambda _options, target_is_label: target_is_label,
    # The search may choose any, so the target and the offset must come as they are.
    family=lambda _: Gaussian(),
    searches=True,
)
