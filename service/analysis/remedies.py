"""Which family or formula would mend a fit, from what its residuals show."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from service.analysis import diagnostics_report as report
from service.errors import listed, quoted
from service.features.formula_syntax import quoted_name
from service.features.spec import ModelSpec
from service.numerics.arrays import Array, squared, weighted
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import Passable
from service.numerics.problem import Problem
from service.training.methods.regression.blocks import TableBlock

_MOST_CURVED_TERMS = 100


@dataclass(frozen=True)
class _Target:
    """What a least-squares fit's rows say of a target that is never negative."""

    products: Array
    """The cross-products of 1, the prediction and the size of the residual."""
    zeros: int
    fractions: int
    negative_predictions: int
    least_positive: float
    greatest: float

    @staticmethod
    def of(coefficients: Array, centre: float, block: Block) -> "_Target":
        assert isinstance(block, TableBlock)
        y, residuals = block.actual, block.y - block.design.times(coefficients)
        sizes = np.abs(residuals) * (1 if block.weights is None else np.sqrt(block.weights))
        columns = np.stack([np.ones(len(y)), y - residuals - centre, sizes])
        counts = (int(np.count_nonzero(rows)) for rows in (y == 0, y != np.rint(y), y < residuals))
        return _Target(columns @ columns.T, *counts, y.min(where=y > 0, initial=np.inf), y.max())  # type: ignore[call-arg]

    def __add__(self, other: "_Target") -> "_Target":
        return _Target(
            self.products + other.products,
            self.zeros + other.zeros,
            self.fractions + other.fractions,
            self.negative_predictions + other.negative_predictions,
            min(self.least_positive, other.least_positive),
            max(self.greatest, other.greatest),
        )


def family_for(data: Passable, coefficients: Array, spec: ModelSpec) -> report.FamilyChoice:
    """For least squares on a target that is never negative."""
    centre, name = spec.response.centre.real, spec.response.name
    found = data.reduce(partial(_Target.of, coefficients, centre))
    rows, sums = found.products[0, 0], found.products[0, 1:]
    covariance = found.products[1:, 1:] - np.outer(sums, sums) / rows
    funnel = covariance[0, 1] > max(0.15, 3 / math.sqrt(rows)) * math.sqrt(abs(covariance.diagonal().prod()))
    signs = ["its errors grow with the prediction"] * bool(funnel)
    if found.negative_predictions > 0.005 * rows and (funnel or found.zeros > 0.02 * rows):
        signs.append(f"{found.negative_predictions:,} of its predictions are negative")
    if not found.fractions and found.greatest == 1:
        advice = f"{quoted(name)} is always 0 or 1. The solver binomial predicts its probability, within that range."
        return report.FamilyChoice(solver="binomial", concern=True, advice=advice)
    if not signs:
        return report.FamilyChoice(concern=False, advice="Nothing calls for another family. Nothing to change.")
    if not found.fractions and found.least_positive <= 10:
        solver, kind, more = "poisson", "a count", ", or negative_binomial if that warns `overdispersed`"
    elif found.zeros:
        solver, kind, more = "tweedie", "zero or positive", ""
    else:
        solver, kind, more = "gamma", "always positive", f", or a formula for log({quoted_name(name)})"
    advice = f"{quoted(name)} is {kind}, and {' and '.join(signs)}. Try the solver {solver}{more}."
    return report.FamilyChoice(solver=solver, concern=True, advice=advice)


def linearity(problem: Problem, coefficients: Array, spec: ModelSpec, df: float) -> report.Linearity:
    """Whether the square of any numeric term would explain some of the residuals, as car's `residualPlots` tests."""
    basis, places = problem.basis, []
    for effect, terms in zip(spec.effects, spec.effect_terms, strict=True):
        # A polynomial or a spline is curved already.
        if len(effect) == len(terms) == 1 and spec.terms[terms[0]][0].level is None and terms[0] in basis.kept:
            places.append(terms[0])
    places = places[:_MOST_CURVED_TERMS]
    if not places or df < 2:
        return report.Linearity(advice="There is no straight numeric term to test, or there are too few rows.")
    scales = np.sqrt(problem.moments.squares[places] / problem.moments.weight)
    sums = problem.data.reduce(partial(_squares, coefficients, places, scales))
    overlap, lengths, with_residuals, rss = sums[:, :-3], sums[:, -3], sums[:, -2], sums[0, -1]
    left = lengths - squared(overlap[:, basis.kept] @ basis.inverse).sum(axis=1)
    shares = np.where(left > 1e-8 * lengths, with_residuals**2 / (left * rss), 0).clip(0, 1 - 1e-16)
    p_values = scipy.special.fdtrc(1, df - 1, shares / (1 - shares) * (df - 1))
    order = np.argsort(-shares, kind="stable")
    curved = [
        spec.variables[spec.terms[places[at]][0].variable]
        for at in order
        if shares[at] > 0.02 and p_values[at] < 0.01 / len(places)
    ]
    if not curved:
        return report.Linearity(concern=False, advice="No numeric term shows a bend. Nothing to change.")
    first = quoted_name(curved[0].name) if curved[0].expression.function == "column" else curved[0].name
    names = [variable.name for variable in curved]
    remedy = f"Try the solver additive, which finds the curves, or s({first}) in a formula."
    advice = f"The residuals bend with {listed(names, 6)}. {remedy}"
    return report.Linearity(terms=names, concern=True, advice=advice)


def _squares(coefficients: Array, places: list[int], scales: Array, block: Block) -> Array:
    """For each term's square, its products with the terms, itself and the residuals; and the residuals' own."""
    squares = (block.design.written(np.array(places)) / scales[:, None]) ** 2
    heavy, residuals = weighted(squares, block.weights), block.y - block.design.times(coefficients)
    rss = np.full(len(places), weighted(residuals, block.weights) @ residuals)
    return np.column_stack([block.design.adjoint_times(heavy), np.vecdot(heavy, squares), heavy @ residuals, rss])
