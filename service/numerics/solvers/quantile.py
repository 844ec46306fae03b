"""Quantile regression, solved exactly.

Only the side of the fit that a far row lies on matters. So a large table is fitted on a sample first, and then
on the rows near that fit, with the others summed; a last pass proves their sides right (Portnoy and Koenker).
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid
from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.hashing import uniform_hash
from service.numerics.losses import pinball
from service.numerics.methods.conditioned_design import ConditionedDesign
from service.numerics.methods.definite import definite_solver
from service.numerics.methods.interior_point import least_pinball
from service.numerics.problem import Problem
from service.numerics.solvers.base import Solution, Solver, option

_TOLERANCE = 1e-12
# How many standard errors of the sample's fit count as near it.
_REACH = 3.5
_FEWEST_SAMPLED = 3_000


@dataclass(frozen=True)
class Options:
    quantile: float = option(0.5, "The share of rows that lie below the fit.", gt=0, lt=1)


@dataclass(frozen=True)
class _Sorted:
    near: list[Block]
    tilt: Array
    """Of the far rows, whose loss is linear in the coefficients."""

    def __add__(self, other: "_Sorted") -> "_Sorted":
        return _Sorted(self.near + other.near, self.tilt + other.tilt)


def _solve(problem: Problem, options: Options) -> Solution:
    conditioned, quantile = ConditionedDesign.of(problem), options.quantile
    start = conditioned.root @ problem.basis.projection
    near_rows = 2 * _REACH * math.sqrt(max(quantile * (1 - quantile), 0.05) * len(start)) * problem.rows
    # The size at which the sample and the rows near its fit are equally many.
    size = max(near_rows ** (2 / 3), _FEWEST_SAMPLED)
    fitted = None
    while fitted is None and 3 * size < problem.rows:
        fitted, size = _from_sample(conditioned, quantile, start, size, problem.rows), 3 * size
    if fitted is None:
        fitted = _exactly(Block.joined(conditioned.data.reduce(_listed)), quantile, np.zeros_like(start), start)
    if fitted is None:
        raise Invalid(
            "not_converged",
            "Quantile regression did not converge. Drop nearly dependent terms, even out the weights, or use huber.",
        )
    return Solution(conditioned.terms(fitted), basis=problem.basis, loss=pinball(quantile))


def _from_sample(conditioned: ConditionedDesign, quantile: float, start: Array, size: float, rows: int) -> Array | None:
    """The exact fit by way of a sample; None where the sample's fit was too far off."""
    sample = Block.joined(
        conditioned.data.reduce(partial(_sample, conditioned.root, size / rows, size / len(start)), dense=True)
    )
    rough = least_pinball(sample, quantile, np.zeros_like(start), start, 1e-4)
    if rough is None:
        return None
    distances = np.abs(sample.y - sample.design.times(rough)) / np.sqrt(_variances(conditioned.root, sample))
    share = size / rows + len(start) / len(distances)
    band = np.quantile(np.nan_to_num(distances), min(share, 1), weights=sample.weights, method="inverted_cdf")
    sort = partial(_sort, conditioned.root, quantile, rough, float(band))
    first = rest = conditioned.data.reduce(partial(sort, []), dense=True)
    near, fits = Block.joined(first.near), []
    for _ in range(4):
        fitted = _exactly(near, quantile, rest.tilt, rough)
        if fitted is None:
            return None
        strays = conditioned.data.reduce(partial(_strays, rough, fitted), dense=True) - _strays(rough, fitted, near)
        if not strays:
            return fitted
        if strays > size:
            return None
        fits.append(fitted)
        rest = conditioned.data.reduce(partial(sort, list(fits)), dense=True)
        near = Block.joined(rest.near)
    return None


def _exactly(block: Block, quantile: float, tilt: Array, start: Array) -> Array | None:
    """An interior point stops just short of the rows that the fit passes through; this puts it on them."""
    fitted = least_pinball(block, quantile, tilt, start, _TOLERANCE) if len(block.y) else None
    if fitted is None:
        return None
    residuals = block.y - block.design.times(fitted)
    touching = np.abs(residuals) <= max(1e-8 * np.median(np.abs(residuals)), 1e-13 * np.median(np.abs(block.y)))
    gram = block.design.gram(touching * 1.0)
    # The raised diagonal leaves alone any direction that those rows do not fix.
    solve = definite_solver(gram + 1e-9 * np.diag(gram.diagonal()))
    step = solve(block.design.adjoint_times(residuals * touching))
    moves = block.design.times(step)
    return fitted + step if (touching | (np.abs(moves) < np.abs(residuals))).all() else fitted


def _listed(block: Block) -> list[Block]:
    return [block.take(np.arange(len(block.y)))]


def _variances(root: Array, block: Block) -> Array:
    """The variance of each row's fitted value, up to a common factor."""
    whitened = block.design.times(root.T)
    result: Array = np.einsum("ij,ij->j", whitened, whitened)
    return result


def _sample(root: Array, evenly: float, by_leverage: float, block: Block) -> list[Block]:
    """Rows of high leverage, such as those of a rare level, are likelier, and weigh less to make up for it."""
    chances = np.minimum((evenly + by_leverage * weighted(_variances(root, block), block.weights)) / 2, 1)
    chosen = np.flatnonzero(uniform_hash(block.positions) < chances)
    sample = block.take(chosen)
    return [replace(sample, weights=weighted(1 / chances[chosen], sample.weights))]


def _sort(root: Array, quantile: float, rough: Array, band: float, fits: list[Array], block: Block) -> _Sorted:
    residuals = block.y - block.design.times(rough)
    near = residuals**2 <= band**2 * _variances(root, block)
    for fitted in fits:
        near |= residuals * (block.y - block.design.times(fitted)) < 0
    slopes = weighted((quantile - (residuals < 0)) * ~near, block.weights)
    return _Sorted([block.take(np.flatnonzero(near))], block.design.adjoint_times(slopes))


def _strays(rough: Array, fitted: Array, block: Block) -> int:
    """How many rows are on different sides of the two fits."""
    residuals = block.y - block.design.times(np.stack([rough, fitted]), repeatable=True)
    return int(np.count_nonzero(residuals[0] * residuals[1] < 0))


QUANTILE = Solver(
    "quantile",
    "Fits the median, or any other quantile, instead of the mean: for skewed errors, outliers and bounds.",
    Options,
    _solve,
    robust=True,
)
