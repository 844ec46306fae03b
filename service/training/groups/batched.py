"""Least squares for all the usual groups at once, with the figures that each would get alone."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from service.features.encoder import Encoder
from service.features.spec import Effect
from service.model.groups.results import CoefficientTable, MetricColumns
from service.model.groups.stack import Stack, own_terms
from service.numerics.arrays import Array
from service.numerics.grouped import GroupFactors, thin_directions
from service.numerics.inference import critical_values, p_values
from service.numerics.solvers import least_squares
from service.training.passes import in_threads
from service.training.resolve import Plan
from service.training.support import ALMOST_NONE, MOST_DIRECTIONS, THIN

# Past this, the products of all pairs of terms cost about as much as fitting each group alone.
MOST_STACKED_TERMS = 100


def can_stack(plan: Plan) -> bool:
    """Whether this is ordinary least squares on terms that mean the same in every group."""
    request, options = plan.request, plan.options
    ordinary = type(options) is least_squares.Options and not (options.is_sandwich or options.bounds)
    learns_knots = any(part.function == "ns" for v in plan.spec.variables for part in v.expression.walk())
    return ordinary and not learns_knots and request.missing != "impute" and request.max_correlation is None


def solve_stack(
    stack: Stack, encoder: Encoder, effects: tuple[Effect, ...], ranges: Array
) -> tuple[Stack, Array, Array]:
    """From its sums: the stack with slopes, which groups those can be trusted for, and the variances per sigma²."""
    spec, sums = encoder.spec, stack.sums
    constant = _constant_terms(encoder, ranges)
    # Without an intercept, the first constant term stands in for one.
    kept = own_terms(spec, effects, stack.seen) & ~(constant & spec.intercept)
    factors = GroupFactors(sums, kept, spec.intercept)
    rank = kept.sum(axis=0) + spec.intercept
    usual = factors.well_conditioned() & (sums.count >= rank) & (rank > 0) & (sums.weight > 0)
    compared = np.zeros_like(kept)
    sources: dict[tuple[str, ...], Array] = {}
    for at, term in enumerate(spec.terms[1:]):
        if len(term) == 1 and term[0].level is None:
            taken = sources.setdefault(tuple(spec.sources[term[0].variable]), np.zeros(len(rank), bool))
            compared[at] = kept[at] & ~constant[at] & ~taken
            taken |= compared[at]
    compared &= usual & (sums.count >= 2 * rank + 4) & (sums.squares()[:-1] > 0)
    directions, least = thin_directions(sums, compared, THIN, MOST_DIRECTIONS)
    usual &= least >= ALMOST_NONE
    slopes, directions = np.where(usual, factors.slopes(), 0), np.where(usual, directions, 0)
    return replace(stack, kept=kept & usual, slopes=slopes, directions=directions), usual, factors.variances()


def _constant_terms(encoder: Encoder, ranges: Array) -> Array:
    """terms × groups: those made only of numbers that never vary in the group."""
    spec, places, fixed = encoder.spec, encoder.schema.places, ranges[0] == ranges[1]
    constant = np.zeros((len(spec.terms) - 1, ranges.shape[-1]), bool)
    for at, term in enumerate(spec.terms[1:]):
        if all(factor.level is None for factor in term):
            constant[at] = fixed[[places[name] for factor in term for name in spec.sources[factor.variable]]].all(
                axis=0
            )
    return constant


def stack_metrics(stack: Stack, encoder: Encoder, ranges: Array, rows: Array, absolute: Array) -> MetricColumns:
    """As `assembly` works them out for one fit."""
    sums, spec, df, rss = stack.sums, encoder.spec, stack.df, stack.rss
    total = sums.squares(spec.intercept)[-1]
    if spec.intercept and spec.offset is None:
        total = np.where(ranges[0, -1] == ranges[1, -1], 0, total)
    r2, slopes = 1 - rss / np.where(total > 0, total, np.nan), stack.kept.sum(axis=0)
    metrics = {"rows": rows, "rss": rss, "mse": rss / sums.weight, "rmse": np.sqrt(rss / sums.weight)}
    metrics |= {"mae": absolute / sums.weight, "r2": r2, "sigma": stack.sigmas, "df_residual": np.maximum(df, 0)}
    free = np.where(df > 0, df, np.nan)
    metrics["adjusted_r2"] = 1 - (1 - r2) * (sums.count - spec.intercept) / free
    tested = np.where(np.isfinite(r2 + free) & (rss > 0) & ~exact_fits(metrics, encoder, ranges), rss, np.nan)
    metrics["f_statistic"] = np.maximum(total - rss, 0) / np.where(slopes > 0, slopes, np.nan) / (tested / free)
    metrics["f_p_value"] = scipy.special.fdtrc(slopes, free, metrics["f_statistic"])
    deviance, parameters = (
        rows * (np.log(2 * np.pi * tested / rows) + 1) - stack.log_weights,
        slopes + spec.intercept + 1,
    )
    return metrics | {"aic": deviance + 2 * parameters, "bic": deviance + np.log(rows) * parameters}


def exact_fits(metrics: MetricColumns, encoder: Encoder, ranges: Array) -> Array:
    """`fit_warnings.is_exact` for each group."""
    size, r2 = np.abs(ranges[:, -1]).max(axis=0) if encoder.spec.is_plain_target else 1, metrics["r2"]
    exact: Array = (r2 > 1 - 1e-12) & ((r2 >= 1) | (metrics["rmse"] <= 1e-14 * size)) & (metrics["df_residual"] > 0)
    return exact


def stack_coefficients(
    stack: Stack, encoder: Encoder, own: Array, variances: Array, groups: Array, exact: Array
) -> CoefficientTable:
    """Of these groups. `own` is from `own_terms`."""
    heights = stack.origins[-1] - np.einsum("ig,ig->g", stack.slopes, stack.origins[:-1])
    estimates = np.vstack([heights, np.where(stack.kept, stack.slopes, np.nan)])[:, groups]
    errors = np.where(np.isnan(estimates), np.nan, np.sqrt(variances[:, groups]) * stack.sigmas[groups])
    statistics, df = estimates / np.where((errors > 0) & ~exact[groups], errors, np.nan), stack.df[groups]
    margins = critical_values(0.95, df) * errors
    figures = (
        estimates,
        errors,
        statistics,
        np.array(list(in_threads(partial(p_values, df=df), statistics))),
        estimates - margins,
        estimates + margins,
    )
    listed = np.vstack([np.full(len(groups), stack.intercept), own[:, groups]]).T
    at, terms = np.nonzero(listed)
    names = tuple((name, None) for name in encoder.spec.names)
    return CoefficientTable(names, groups[at], terms, np.array([figure.T[listed] for figure in figures]))


def residual_squares(past: Stack, stack: Stack) -> Array:
    """Of the rows behind `past`, under the new fit: their own least sum of squares, and what the change adds."""
    change, means = stack.slopes - past.slopes, past.sums.means[:-1]
    every = np.arange(len(past.rss))
    moved = stack.predict(means, every) - past.predict(means, every)
    spread = np.einsum("ig,ijg,jg->g", change, past.sums.matrices()[:-1, :-1], change)
    squares: Array = past.rss + np.maximum(spread, 0) + past.sums.weight * moved**2
    return squares
