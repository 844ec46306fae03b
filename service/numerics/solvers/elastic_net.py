"""The lasso and the elastic net, along a path of penalties."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from service.errors import Invalid, Notice
from service.numerics.arrays import Array
from service.numerics.methods import penalised
from service.numerics.methods.active_set import penalty_path
from service.numerics.methods.fold_passes import FoldPasses
from service.numerics.methods.penalised import Slopes
from service.numerics.problem import Problem
from service.numerics.solvers.base import PenaltyPath, Solution, Solver, option
from service.numerics.summary import Summary

# scikit-learn's path: 100 alphas over three decades. Ours may go on for six more.
_USUAL_ALPHAS = 100
_FRACTIONS = 10 ** (-np.arange(300) / 33)
_STAGE = 10
_MOST_CANDIDATES = 3_000
# A term that is within this share of entering becomes a candidate too, or it would often cost another round.
_NEARLY = 0.15


@dataclass(frozen=True)
class Options(penalised.Options):
    l1_ratio: float = option(0.5, "The lasso's share of the penalty; the rest is ridge's.", ge=0, le=1)


Stage = tuple[Array, Array]
"""For a few alphas: the coefficients from all rows, and the held-out squared errors."""


def _solve(problem: Problem, options: penalised.Options, l1_ratio: float) -> Solution:
    if options.alpha == 0:
        return penalised.without_penalty(problem)
    folds = penalised.fold_count(problem, options)
    by_passes = penalised.prefers_passes(problem)
    xty, walk = (_from_passes if by_passes else _from_summaries)(problem, folds, options.seed, l1_ratio)
    # Where no slope can leave zero, any alpha gives the same fit.
    top = float(np.abs(xty).max(initial=0) / max(l1_ratio, 1e-3)) or 1.0
    alphas = top * _FRACTIONS if options.alpha is None else _down_to(options.alpha, top, problem.width)
    stages: list[Stage] = []
    for stage in walk(alphas):
        stages.append(stage)
        if folds and _past_the_best(np.concatenate([errors for _, errors in stages]), by_passes):
            break
    reached = sum(len(errors) for _, errors in stages)
    if not reached or (options.alpha is not None and alphas[reached - 1] > options.alpha):
        raise Invalid(
            "too_many_terms",
            f"More than {_MOST_CANDIDATES:,} terms would enter the fit. Raise `alpha` or `l1_ratio`, or use ridge.",
        )
    coefficients, errors = (np.concatenate(parts) for parts in zip(*stages, strict=True))
    best = int(errors.argmin() if options.alpha is None else np.abs(alphas - options.alpha).argmin())
    notices = [] if by_passes else _ambiguity(problem, coefficients[best], alphas[best], l1_ratio)
    if folds and best == reached - 1 and reached < len(alphas) and not _past_the_best(errors, by_passes):
        message = f"Smaller alphas were not tried: more than {_MOST_CANDIDATES:,} terms would enter. Try ridge too."
        notices.append(Notice("path_cut_short", message))
    path = PenaltyPath(
        alphas[:reached], coefficients, errors / penalised.tested_weight(problem, folds) if folds else None
    )
    return Solution(coefficients[best], chosen={"alpha": float(alphas[best])}, path=path, notices=notices)


def _down_to(alpha: float, top: float, width: int) -> Array:
    """The path to a given alpha and, where that is cheap, past it."""
    usual = top * _FRACTIONS[:_USUAL_ALPHAS:3]
    return np.unique(np.append(usual if width <= 100 else usual[usual > alpha][::2], alpha))[::-1]


def _past_the_best(errors: Array, impatient: bool) -> bool:
    if len(errors) >= _USUAL_ALPHAS:
        return not errors[-1] < 0.99 * errors[-2]
    return impatient and bool(errors[-_STAGE:].min() > 1.1 * errors.min())


def _ambiguity(problem: Problem, coefficients: Array, alpha: float, l1_ratio: float) -> list[Notice]:
    """The minimum is unique if the terms in it, with those on the verge of entering, are independent."""
    slopes = Slopes.of(problem, problem.moments)
    gram, xty = (part / problem.summary.weight for part in slopes.cross_products(problem.summary))
    working = coefficients[slopes.terms] * slopes.scale
    if not working.any():
        return []
    used = (working != 0) | (np.abs(xty - gram @ working) >= alpha * l1_ratio * (1 - 1e-7))
    try:
        raised = gram[np.ix_(used, used)] + alpha * (1 - l1_ratio) * np.eye(int(used.sum()))
        pivots = np.linalg.cholesky(raised).diagonal()
        if (pivots > 1e-5 * slopes.spread[used]).all():
            return []
    except np.linalg.LinAlgError:
        pass
    message = (
        "Some terms are (nearly) linear functions of others, so other coefficients would fit as well. "
        "Drop one of them, or use elastic_net with a larger `alpha`."
    )
    return [Notice("collinear_term", message)]


Walk = Callable[[Array], Iterator[Stage]]


class _Fits:
    """The fit without each fold and, last, the fit on all rows."""

    def __init__(self, summaries: list[Summary], folds: int, slopes: Slopes, l1_ratio: float) -> None:
        self.sets = [*penalised.training_sets(summaries, folds), reduce(add, summaries)]
        self.products = [[part / rows.weight for part in slopes.cross_products(rows)] for rows in self.sets]
        self._l1_ratio = l1_ratio

    def paths(self, alphas: Array, starts: Array) -> Array:
        """fits × alphas × slopes."""
        l1, l2 = alphas * self._l1_ratio, alphas * (1 - self._l1_ratio)
        pairs = zip(self.products, starts, strict=True)
        return np.array([penalty_path(gram, xty, l1, l2, start) for (gram, xty), start in pairs])


def _stages(alphas: Array, size: int) -> Iterator[Array]:
    return (alphas[at : at + size] for at in range(0, len(alphas), size))


def _from_summaries(problem: Problem, folds: int, seed: int, l1_ratio: float) -> tuple[Array, Walk]:
    summaries = problem.fold_summaries(folds, seed) if folds else [problem.summary]
    slopes = Slopes.of(problem, problem.summary.moments)
    fits = _Fits(summaries, folds, slopes, l1_ratio)

    def walk(alphas: Array) -> Iterator[Stage]:
        working = np.zeros((folds + 1, 1, len(slopes.terms)))
        for stage in _stages(alphas, _USUAL_ALPHAS):
            working = fits.paths(stage, working[:, -1])
            full = [
                slopes.coefficients(path, rows.moments.means) for path, rows in zip(working, fits.sets, strict=True)
            ]
            yield (
                full[-1],
                sum(map(penalised.squared_errors, summaries[len(summaries) - folds :], full), np.zeros(len(stage))),
            )

    return fits.products[-1][1], walk


def _from_passes(problem: Problem, folds: int, seed: int, l1_ratio: float) -> tuple[Array, Walk]:
    """Solves over a few candidate terms, and takes in more until a pass finds that no other would enter."""
    passes = FoldPasses.of(problem, folds, seed)
    slopes, weights = passes.slopes, passes.weights[:, None, None]
    zeros = np.zeros((folds + 1, 1, len(slopes.terms)))
    first_gradients = passes.neg_gradients(zeros)[0] / weights

    def walk(alphas: Array) -> Iterator[Stage]:
        working, neg_gradients = zeros, first_gradients
        for stage in _stages(alphas, _STAGE):
            starts, l1 = working[:, -1], stage[:, None] * l1_ratio
            candidates = np.count_nonzero(starts, axis=0) > 0
            excess = np.abs(neg_gradients[:, -1]).max(axis=0) - l1[-1]
            while True:
                if np.count_nonzero(candidates) + (excess[~candidates] > 0).any() > _MOST_CANDIDATES:
                    return
                wanting = np.flatnonzero((excess > -_NEARLY * l1[-1]) & ~candidates)
                room = min(200 + np.count_nonzero(candidates) // 2, _MOST_CANDIDATES - np.count_nonzero(candidates))
                candidates[wanting[np.argsort(-excess[wanting])[:room]]] = True
                terms = np.append(0, slopes.terms[candidates])
                narrow = replace(slopes, terms=np.arange(1, len(terms)), scale=slopes.scale[candidates])
                working = np.zeros((folds + 1, len(stage), len(slopes.terms)))
                fits = _Fits(passes.summaries(terms), folds, narrow, l1_ratio)
                working[..., candidates] = fits.paths(stage, starts[:, candidates])
                neg_gradients, errors = passes.neg_gradients(working)
                neg_gradients /= weights
                excess = (np.abs(neg_gradients) - l1 * (1 + 1e-9)).max(axis=(0, 1))
                if not (excess[~candidates] > 0).any():
                    break
            yield slopes.coefficients(working[-1], passes.means[-1]), errors

    return first_gradients[-1, 0], walk


LASSO = Solver(
    "lasso",
    "Sets the coefficients of weak terms to exactly zero: for many terms of which few matter.",
    penalised.Options,
    partial(_solve, l1_ratio=1.0),
    any_basis=lambda _: False,
    takes_wide=True,
)
ELASTIC_NET = Solver(
    "elastic_net",
    "Between lasso and ridge: drops weak terms, and keeps correlated ones together.",
    Options,
    lambda problem, options: _solve(problem, options, options.l1_ratio),
    any_basis=lambda _: False,
    takes_wide=True,
)
