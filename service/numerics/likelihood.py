"""Maximum likelihood by Newton's method: where it starts, when it stops, and when there is no maximum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from service.errors import Invalid
from service.numerics.arrays import Array
from service.numerics.basis import by_cholesky
from service.numerics.design import Block
from service.numerics.irls import Expansion, irls
from service.numerics.methods.cached_blocks import CachedBlocks, Passable, add_each, sampled
from service.numerics.methods.conditioned_design import ConditionedDesign, restricted, seen_as
from service.numerics.methods.penalised import Slopes
from service.numerics.problem import CHOLESKY_CONDITION, Problem
from service.numerics.summary import Moments, Summary, cross_products, moments

# After a full step that moves no linear predictor by more than this, the next leaves an error near 1e-16.
_SETTLED = 1e-4
# Where passes are costly, the error that may be left in any linear predictor; and in a rough answer.
_ENOUGH, _ROUGH = 1e-8, 5e-6
# Past this many multiplications, a curvature is worth saving.
_COSTLY = 1e8
_SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class Likelihood:
    """A negative log likelihood, as functions of a block."""

    expand: Callable[[Array, Array, bool, Block], Expansion]
    """Of the coefficients, the step that led to them, and whether the curvature is wanted."""
    start: Callable[[Passable, int, Array | None], Array]
    """Of the rows, the number of columns and the penalty."""
    unbounded: str
    """What to say where the likelihood has no maximum."""


@dataclass(frozen=True)
class Maximiser:
    """The columns on which likelihoods of one problem are maximised, and their ridge penalty if there is one."""

    problem: Problem
    data: Passable
    sample: Block | None
    """Of large data. The early steps, far from the answer, are as good on it."""
    width: int
    terms: Callable[[Array], Array]
    """Coefficients of the terms from those of the columns (along the first axis)."""
    penalty: Array | None
    most: int

    @staticmethod
    def of(problem: Problem, alpha: float | None, most: int | None) -> "Maximiser":
        others = max(problem.classes - 1, 1)
        # With many terms even a short table gains from a sample.
        broad = problem.rows * (others * problem.width) ** 2 > 10 * _COSTLY
        enough = min(_SAMPLE_ROWS, problem.rows / 8) if broad else _SAMPLE_ROWS
        share = max(enough, 50 * others * problem.width) / problem.rows
        sample = None
        if share < 0.25:
            sums: Any = problem.data.reduce(partial(_moments_and_sample, share), add_each)
            problem.moments, sample = sums[0], Block.joined(sums[1])
            if not alpha:
                _borrow_summary(problem, sample)
        if alpha:
            slopes = Slopes.of(problem, problem.moments)
            kept = np.append(0, slopes.terms) if problem.intercept else slopes.terms
            strengths = alpha * (np.append(0, slopes.scale) if problem.intercept else slopes.scale) ** 2
            # With more classes the penalty is on each one's distance from their mean, so that none is special.
            penalty = np.kron(np.eye(others) - (others > 1) / (others + 1), np.diag(strengths))
            view: Callable[[Block], Block] = partial(restricted, kept)
            terms: Callable[[Array], Array] = partial(_spread, kept, problem.width)
            data, width = seen_as(problem, view), len(kept)
        else:
            columns, penalty = ConditionedDesign.of(problem), None
            data, view, terms, width = columns.data, columns.view, columns.terms, len(columns.norms)
        return Maximiser(problem, data, sample and view(sample), width, terms, penalty, most or 100)

    def maximise(self, likelihood: Likelihood, start: Array | None = None, rough: bool = False) -> tuple[Array, Array]:
        """The coefficients, and the loss at each step. A `rough` answer of large data needs one more step."""
        curvature = None
        if start is None:
            start, curvature = self._start(likelihood)
        thrift = None
        if self.sample and self.problem.rows * start.size**2 > _COSTLY:
            design, sizes = self.sample.design, np.ones(self.width)
            sizes[design.dense_terms] = np.abs(design.dense[:, :2000]).max(axis=1)
            thrift = _Thrift(np.where(sizes > 0, sizes, 1), _ROUGH if rough else _ENOUGH, curvature)
        fitted, curvature, losses = _newton(likelihood, self.data, start, self.penalty, self.most, _SETTLED, thrift)
        if self.penalty is not None:
            factor, failed = scipy.linalg.lapack.dpotrf(curvature)
            if failed or (factor.diagonal() ** 2 < 1e-13 * curvature.diagonal()).any():
                raise Invalid(
                    "ill_conditioned",
                    "The terms are so nearly dependent that alpha is lost in rounding. "
                    "Raise it, or leave `standardize` on.",
                )
        return fitted, losses

    def _start(self, likelihood: Likelihood) -> tuple[Array, Array | None]:
        """The first coefficients and, where there is a sample, its estimate of the curvature."""
        sample = self.sample
        if sample is None:
            return likelihood.start(self.data, self.width, self.penalty), None
        # A light penalty on the distance from the first guess keeps a sample's fit finite.
        rows, share = CachedBlocks([sample]), len(sample.y) / self.problem.rows
        penalty = None if self.penalty is None else self.penalty * share
        guess = likelihood.start(rows, self.width, penalty)
        first = likelihood.expand(guess, np.zeros_like(guess), True, sample)
        sizes = first.curvature.diagonal() / len(sample.y)
        light = np.diag(0.5 * np.maximum(sizes, first.information / len(sample.y) * (sizes < 1e-300)))
        anchored = replace(likelihood, expand=partial(_anchored, likelihood.expand, guess, light))
        try:
            fitted, curvature, _ = _newton(
                anchored, rows, guess, 0 * light if penalty is None else penalty, 30, 0.1, None
            )
        except Invalid:
            return guess, None
        return fitted, curvature / share


@dataclass(frozen=True)
class _Thrift:
    """Savings on large data: a curvature is kept while the steps shrink fast, and their pace tells when to stop."""

    sizes: Array
    """Of each column, which makes the coefficients' steps comparable."""
    tolerance: float
    curvature: Array | None
    """A sample's, for the first step."""


def _newton(
    likelihood: Likelihood,
    data: Passable,
    start: Array,
    penalty: Array | None,
    most: int,
    settled: float,
    thrift: _Thrift | None,
) -> tuple[Array, Array, Array]:
    def expand(at: Array, step: Array, curved: bool) -> Expansion:
        return data.reduce(partial(likelihood.expand, at, step, curved))

    borrowed = thrift.curvature if thrift else None
    losses, decrement, length, information, fresh = [], np.inf, np.inf, 0.0, borrowed is None
    for point in irls(expand, start, most, penalty, borrowed):
        losses.append(point.loss)
        moved, information = point.expansion.moved, information or point.expansion.information
        # A long step that no row resists could be repeated for ever. One that gains nothing has been.
        idle = decrement < 1e-14 * information
        if penalty is None and moved > 0.5 and point.expansion.resisted < moved * (1e-3 if idle else 1e-9):
            raise Invalid("separation", likelihood.unbounded)
        done, decrement = fresh and moved < settled, point.decrement
        if thrift:
            before, length = length, float(np.abs(point.step * thrift.sizes).max())
            if point.curvature is borrowed:
                # A sample knows little of rare levels, so its step is kept short.
                point.step, length, fresh = point.step / max(2 * length, 1), min(length, 0.5), True
                continue
            # The next step moves about this far, and leaves its square or, by an old curvature, the same share again.
            pace = length / before if before else 0.0
            done |= moved < 0.3 and moved * pace * (moved * pace / 4 if fresh else pace) < thrift.tolerance
            point.curved = fresh = not (length < 0.1 and pace < 0.2)
        if done and point.whole:
            losses[-1] -= decrement / 2
            return point.at + point.step, point.curvature, np.array(losses)
    raise Invalid(
        "not_converged",
        f"The fit did not converge in {most:,} steps; its estimates may be nearly infinite. "
        'Raise max_iterations, or use a stronger penalty, such as "options": {"alpha": 1}, with `standardize` on.',
    )


def _anchored(
    expand: Callable[[Array, Array, bool, Block], Expansion],
    anchor: Array,
    penalty: Array,
    at: Array,
    step: Array,
    curved: bool,
    block: Block,
) -> Expansion:
    distance = (at - anchor).ravel()
    force = penalty @ distance
    return expand(at, step, curved, block) + Expansion(distance @ force / 2, -force, penalty, 0.0)


def _moments_and_sample(share: float, block: Block) -> tuple[Moments | list[Block], ...]:
    return moments(block), sampled(share, block)


def _borrow_summary(problem: Problem, sample: Block) -> None:
    """Terms that stand well apart in a fair sample do so in all the rows, which saves their cross-products."""
    summary = Summary(problem.rows, cross_products(sample).gram * (problem.moments.weight / sample.weight))
    ratios = summary.moments.squares[:-1] / problem.moments.squares[:-1]
    basis = by_cholesky(summary, problem.terms) if ((ratios > 0.5) & (ratios < 2)).all() else None
    if basis and basis.condition < CHOLESKY_CONDITION / 10:
        problem.summary = summary


def _spread(kept: Array, width: int, values: Array) -> Array:
    full = np.zeros((width, *values.shape[1:]))
    full[kept] = values
    return full
