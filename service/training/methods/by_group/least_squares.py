"""Least squares and ridge for all the usual groups at once, with the figures that each would get alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from service.features.encoder import Encoder
from service.model.estimators.by_group.stack import Estimates, Stack, own_terms
from service.model.results import GroupWarning, Results
from service.numerics.arrays import Array
from service.numerics.grouped import GroupFactors, thin_directions
from service.numerics.solvers import glm
from service.training.fit_warnings import about_leaks, about_metrics
from service.training.inference import exact_fits, least_squares_metrics
from service.training.methods.by_group.results import stack_results, stack_scores
from service.training.methods.regression.support import ALMOST_NONE, MOST_DIRECTIONS, THIN
from service.training.resolve import Plan


class Solved(NamedTuple):
    """A stack with slopes from its sums."""

    stack: Stack
    usual: Array
    """The groups for which those can be trusted."""
    factors: GroupFactors
    """With the penalty, and over the terms whose slopes are free to move."""
    penalties: Array | None
    """terms × groups: what a ridge penalty adds to the sums of squares."""


def solve_stack(stack: Stack, encoder: Encoder, plan: Plan, ranges: Array) -> Solved:
    spec, sums, penalties = encoder.spec, stack.sums, None
    constant, own = constant_terms(encoder, ranges), own_terms(spec, plan.spec.effects, stack.seen)
    # Without an intercept, the first constant term stands in for one.
    kept = own & ~(constant & spec.intercept)
    if alpha := getattr(plan.options, "alpha", None):
        squares = sums.squares(spec.intercept)[:-1]
        penalties = alpha * (squares / sums.weight if plan.request.standardize else np.ones_like(squares))
        factors = GroupFactors(sums.with_squares_added(penalties), kept & (squares > 0), spec.intercept)
        # A term that does not vary has a slope of zero, and one that varies by rounding alone is not to be scaled up.
        kept, determined = own, ~(factors.kept & (squares < 1e-14 * sums.squares(centred=False)[:-1])).any(axis=0)
    else:
        factors = GroupFactors(sums, kept, spec.intercept)
        determined = sums.rows >= kept.sum(axis=0) + spec.intercept
    rank = kept.sum(axis=0) + spec.intercept
    usual = factors.well_conditioned() & determined & (factors.kept.any(axis=0) | spec.intercept) & (sums.weight > 0)
    compared = np.zeros_like(kept)
    sources: dict[tuple[str, ...], Array] = {}
    for at, term in enumerate(spec.terms[1:]):
        if len(term) == 1 and term[0].level is None:
            taken = sources.setdefault(tuple(spec.sources[term[0].variable]), np.zeros(len(rank), bool))
            compared[at] = kept[at] & ~constant[at] & ~taken
            taken |= compared[at]
    compared &= usual & (sums.rows >= 2 * rank + 4) & (sums.squares()[:-1] > 0)
    compared &= not (alpha and isinstance(plan.options, glm.Options))  # Alone, such a fit has no cross-products.
    directions, least = thin_directions(sums, compared, THIN, MOST_DIRECTIONS)
    usual &= least >= ALMOST_NONE
    slopes, directions = np.where(usual, factors.slopes(), 0), np.where(usual, directions, 0)
    stack, zeros = replace(stack, kept=kept & usual, slopes=slopes, directions=directions), np.zeros(len(rank))
    if alpha:
        heights = np.where(usual, sums.means[-1] * spec.intercept, 0)
        stack = replace(stack, estimates=Estimates(heights, np.zeros((len(kept) + 1, 0, len(rank))), zeros, zeros))
    return Solved(stack, usual, factors, penalties)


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


def least_squares_results(
    stack: Stack, encoder: Encoder, own: Array, factors: GroupFactors, ranges: Array, rows: Array, absolute: Array
) -> Results:
    """What each group would report alone. `own` is from `own_terms`, and `absolute` sums the residuals' sizes."""
    sums, spec, intercept = stack.sums, encoder.spec, stack.intercept
    scores = stack_scores(stack, spec, ranges, rows, absolute)
    columns, exact, errors = scores.columns(intercept), np.zeros(len(rows), bool), None
    if stack.is_robust:
        columns["sigma"], errors = stack.sigmas, stack.errors()
    elif not stack.is_penalised:
        exact = exact_fits(columns, stack.df, ranges[:, -1], spec)
        columns |= least_squares_metrics(
            scores, sums.rows, sums.rows - stack.df, intercept, exact, classical=not stack.estimates
        )
        errors = stack.errors() if stack.estimates else np.sqrt(factors.variances()) * stack.sigmas
    warnings = [*about_metrics(encoder.schema.target.name, columns), *leaks_of(stack, encoder, exact)]
    return stack_results(stack, encoder, own, ranges, errors, columns, warnings, exact)


def leaks_of(stack: Stack, encoder: Encoder, exact: Array) -> list[GroupWarning]:
    """The warnings about those of the `exact` fits that a leak would explain."""
    if not exact.any():
        return []
    deviations = np.sqrt(stack.sums.squares() / stack.sums.weight)
    return list(about_leaks(encoder, exact, stack.slopes, stack.coefficients()[0], deviations))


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
