"""The fit of a formula whose `s(x)` stand beside ordinary terms."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.families import Family, NegativeBinomial
from service.numerics.methods.cached_blocks import Passable
from service.numerics.problem import Problem
from service.numerics.smoothing.columns import Columns
from service.numerics.smoothing.fit import Fitter, SmoothFit, flat_start, may_be_overdispersed, with_theta
from service.numerics.smoothing.reml import FINE, LARGE
from service.numerics.smoothing.splines import DEFAULT_RANK, WIDE_RANK, spline_prior

# A curve with this share of its default freedom is tried with more. That stays if it takes this share from the
# residuals' squares, and this much from AIC.
_NEARLY_FULL, _WIDE_GAIN, _WIDE_AIC = 0.75, 0.03, 20
# A column that the earlier ones explain but for this share of its variance cannot be told from them in cross-products.
_DEPENDENT = 1e-10


def fit_formula(
    problem: Problem, data: Passable, sample: Block, family: Family, estimates_theta: bool, errors: str | None
) -> tuple[SmoothFit, bool]:
    """The fit, and whether the dispersion of counts was estimated, as it is by default where they are overdispersed."""
    large = len(sample.y) < problem.rows
    fitter = Fitter(data, problem.rows, LARGE if large else FINE, binned=large, quasi=errors == "quasi")
    ranks = [smooth.rank or DEFAULT_RANK for smooth in problem.splines]
    columns = _columns(problem, ranks)
    _check_independent(problem, columns, data)
    start = flat_start(family, columns, sample) * problem.intercept
    fit = fitter.fit(family, columns, start)
    if estimates_theta:
        fit = with_theta(fitter, fit)
    wider = [
        WIDE_RANK if not smooth.rank and fit.posterior.freedom[span].sum() > _NEARLY_FULL * (rank - 1) else rank
        for smooth, span, rank in zip(problem.splines, columns.spans, ranks, strict=True)
    ]
    if wider != ranks:
        columns = _columns(problem, wider)
        wide = fitter.fit(fit.family, columns, np.append(start[:1], np.zeros(columns.count - 1)))
        if _is_plainly_better(wide, fit, data):
            fit = with_theta(fitter, wide) if estimates_theta else wide
    # Shares without their counts say nothing of how many trials they rest on.
    doubtful = _overdispersed(fit, problem.rows) or (not family.counts and sample.weights is None)
    if (
        errors is None
        and doubtful
        and may_be_overdispersed(family, sample)
        and not isinstance(family, NegativeBinomial)
    ):
        fitter = replace(fitter, quasi=True)
        fit = fitter.fit(family, fit.columns, fit.posterior.coefficients)
    return fit, fitter.quasi


def _columns(problem: Problem, ranks: list[int]) -> Columns:
    free, priors, shares = np.isin(np.arange(problem.width), problem.terms), [], problem.moments.means
    for smooth, rank in zip(problem.splines, ranks, strict=True):
        terms = slice(smooth.first, smooth.first + len(smooth.knots))
        free[terms] = False
        priors.append(spline_prior(smooth.knots, shares[terms], rank))
    return Columns(problem.width, np.flatnonzero(free), tuple(each.first for each in problem.splines), tuple(priors))


def _check_independent(problem: Problem, columns: Columns, data: Passable) -> None:
    """Refuses a term, or a curve's straight line, that those before it add up to."""
    if len(columns.free) + len(columns.priors) <= 1 + problem.intercept:
        return
    lines = replace(columns, priors=tuple(prior.unpenalised() for prior in columns.priors))
    gram = data.reduce(partial(_gram, lines))
    names = [*(problem.names[term] for term in columns.free), *(smooth.name for smooth in problem.splines)]
    sizes = gram.diagonal().copy()
    for at, name in enumerate(names):
        if not gram[at, at] > _DEPENDENT * sizes[at]:
            detail = (
                f"{quoted(name)} is constant, or a linear function of other terms, which a formula with s() may not"
            )
            raise Invalid("collinear_term", f"{detail} have. Take it out.")
        gram[at + 1 :, at + 1 :] -= np.outer(gram[at + 1 :, at], gram[at, at + 1 :] / gram[at, at])


def _gram(columns: Columns, block: Block) -> Array:
    return columns.gram(block.design, block.weights, binned=False)


def _is_plainly_better(wide: SmoothFit, narrow: SmoothFit, data: Passable) -> bool:
    after, before = (data.reduce(partial(_deviance, fit.family, fit.coefficients)) for fit in (wide, narrow))
    cost = 2 * (wide.posterior.freedom.sum() - narrow.posterior.freedom.sum())
    saved = before - after
    return bool(wide.converged and saved > _WIDE_GAIN * before and saved / wide.posterior.dispersion > cost + _WIDE_AIC)


def _deviance(family: Family, coefficients: Array, block: Block) -> float:
    return float(weighted(family.deviance_at(block.y, block.linear_predictor(coefficients)), block.weights).sum())


def _overdispersed(fit: SmoothFit, rows: int) -> bool:
    """Whether Pearson's statistic is too large by a tenth, and by more than chance allows."""
    df = max(rows - fit.posterior.freedom.sum(), 1)
    return bool(fit.posterior.squares / df > 1 + max(0.1, 3 * math.sqrt(2 / df)))
