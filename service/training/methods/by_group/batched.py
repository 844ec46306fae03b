"""Least squares for all the usual groups at once, with the figures that each would get alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np

from service.evaluation.scores import Scores
from service.features.encoder import Encoder
from service.features.spec import Effect, ModelSpec
from service.model.estimators.stack import Stack, level_starts, own_terms
from service.model.results import CoefficientTable, GroupWarning, Results
from service.numerics.arrays import Array
from service.numerics.grouped import GroupFactors, thin_directions
from service.numerics.solvers import least_squares
from service.training.fit_warnings import about_constants, about_leaks, about_metrics
from service.training.inference import coefficient_figures, exact_fits, least_squares_metrics
from service.training.methods.regression.support import ALMOST_NONE, MOST_DIRECTIONS, THIN
from service.training.resolve import Plan

# Past this, the products of all pairs of terms cost about as much as fitting each group alone.
MOST_STACKED_TERMS = 100


def can_stack(plan: Plan) -> bool:
    """Whether this is ordinary least squares on terms that mean the same in every group."""
    request, options = plan.request, plan.options
    ordinary = type(options) is least_squares.Options and not (options.is_sandwich or options.bounds)
    return ordinary and not plan.spec.learners and request.missing != "impute" and request.max_correlation is None


def solve_stack(
    stack: Stack, encoder: Encoder, effects: tuple[Effect, ...], ranges: Array
) -> tuple[Stack, Array, Array]:
    """The stack with slopes from its sums, the groups for which those can be trusted, and the variances per σ²."""
    spec, sums = encoder.spec, stack.sums
    constant = constant_terms(encoder, ranges)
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


def constant_terms(encoder: Encoder, ranges: Array) -> Array:
    """Which terms × groups are made only of numbers that never vary in the group."""
    spec, places, fixed = encoder.spec, encoder.schema.places, ranges[0] == ranges[1]
    constant = np.zeros((len(spec.terms) - 1, ranges.shape[-1]), bool)
    for at, term in enumerate(spec.terms[1:]):
        if all(factor.level is None for factor in term):
            constant[at] = fixed[[places[name] for factor in term for name in spec.sources[factor.variable]]].all(
                axis=0
            )
    return constant


def stack_results(
    stack: Stack, encoder: Encoder, own: Array, variances: Array, ranges: Array, rows: Array, absolute: Array
) -> Results:
    """What each group would report alone. `own` is from `own_terms`, and `absolute` sums the residuals' sizes."""
    sums, spec, intercept = stack.sums, encoder.spec, stack.intercept
    scores = stack_scores(stack, spec, ranges, rows, absolute)
    columns = scores.columns(intercept)
    exact = exact_fits(columns, stack.df, ranges[:, -1], spec)
    columns |= least_squares_metrics(scores, sums.count, sums.count - stack.df, intercept, exact, classical=True)
    table, unestimated = stack_coefficients(stack, spec, own, np.sqrt(variances) * stack.sigmas, exact)
    warnings = [*about_stack(stack, encoder, unestimated), *about_metrics(encoder.schema.target.name, columns)]
    if exact.any():
        deviations = np.sqrt(sums.squares() / sums.weight)
        warnings += about_leaks(encoder, exact, stack.slopes, stack.coefficients()[0], deviations)
    return Results(table, {"train": columns}, warnings)


def stack_scores(stack: Stack, spec: ModelSpec, ranges: Array, rows: Array, absolute: Array) -> Scores:
    sums, constant = stack.sums, (ranges[0, -1] == ranges[1, -1]) & (spec.offset is None)
    figures = {"rows": rows, "weight": sums.weight, "log_weights": stack.log_weights, "squares": stack.rss}
    return Scores(figures | {"absolute": absolute}, sums.means[-1], np.where(constant, 0, sums.squares()[-1]))


def stack_coefficients(
    stack: Stack, spec: ModelSpec, own: Array, errors: Array | None, exact: Array
) -> tuple[CoefficientTable, Array]:
    """The table of each group's `own` terms, and which of those, with the constant first, have no estimate."""
    estimates, shown = stack.coefficients(), np.vstack([np.full(len(exact), stack.intercept), own])
    found = coefficient_figures(estimates, errors, stack.df, exact)
    return CoefficientTable.listing(tuple(zip(spec.names, repeat(None))), found, shown), shown & np.isnan(estimates)


def about_stack(stack: Stack, encoder: Encoder, unestimated: Array) -> Iterator[GroupWarning]:
    """The warnings about categories of one level, and about the terms that have no estimate."""
    spec, one_level = encoder.spec, np.zeros((len(encoder.schema.features), len(stack.rss)), bool)
    for variable, seen in zip(spec.variables, np.split(stack.seen, level_starts(spec)[1:]), strict=False):
        if variable.levels and encoder.is_feature(variable):
            one_level[encoder.schema.places[variable.expression.text]] = seen.sum(axis=0) == 1
    return about_constants(encoder, one_level, unestimated)


def residual_squares(past: Stack, stack: Stack) -> Array:
    """The squared errors of the rows behind `past` under the new fit: those under the old, and what the change adds."""
    sums, every = past.sums, np.arange(len(past.rss))
    change, means, products = stack.slopes - past.slopes, sums.means[:-1], sums.matrices()
    before = past.predict(means, every)
    moved = stack.predict(means, every) - before
    added = np.maximum(np.einsum("ig,ijg,jg->g", change, products[:-1, :-1], change), 0) + sums.weight * moved**2
    if past.estimates:  # Unlike those of least squares, its errors are not orthogonal to the terms.
        left = products[:-1, -1] - np.einsum("ijg,jg->ig", products[:-1, :-1], past.slopes)
        added -= 2 * (np.einsum("ig,ig->g", change, left) + sums.weight * moved * (sums.means[-1] - before))
    squares: Array = np.maximum(past.rss + added, 0)
    return squares
