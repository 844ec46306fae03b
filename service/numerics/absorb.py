"""Fixed effects that are fitted without being written out as terms.

By the Frisch-Waugh-Lovell theorem, least squares on what the effects leave of each column gives the coefficients and
residuals of the whole model. With D the levels' indicators, that takes the solution A of DᵀWD·A = DᵀW[Z y].
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import scipy

from service.errors import Invalid
from service.numerics.arrays import Array, weighted
from service.numerics.covariance import Absorbed
from service.numerics.design import Block, Design
from service.numerics.fixed_effects import Effects
from service.numerics.hashing import uniform_hash
from service.numerics.methods.cached_blocks import add_each
from service.numerics.methods.conditioned_design import Viewed
from service.numerics.methods.level_equations import LevelEquations, crossings
from service.numerics.methods.level_sums import LevelSums
from service.numerics.problem import Problem, Rows
from service.numerics.summary import Summary, cross_products

# What is left of a column counts as nothing below this share of its length.
_NOISE = 1e-8
_MOST_CELLS = 1 << 27


@dataclass(frozen=True)
class Within:
    """A problem with its absorbed effects taken out of every column."""

    problem: Problem
    fits: list[Array]
    """For each effect, levels × [Z y] without the constant: its part in the fit of each column."""
    counts: list[Array]
    components: "_Components"
    absorbed: Absorbed

    @staticmethod
    def of(problem: Problem) -> "Within":
        levels, width = problem.absorbed_levels, problem.width
        if sum(levels) * (width + 1) > _MOST_CELLS:
            raise Invalid(
                "too_many_terms",
                f"{sum(levels):,} absorbed levels times {width:,} terms is past the limit of {_MOST_CELLS:,}. "
                "Use fewer terms, or absorb the large categories among them too.",
            )
        pairs = LevelEquations.pairs_kept(levels, problem.rows)
        summary, marks, *sums = problem.data.reduce(partial(_sums, levels, pairs), add_each, dense=True)
        problem.summary = summary
        tables = [part.total() for part in sums[: len(levels)]]
        weights, counts = [table[0] for table in tables], [table[width + 1] for table in tables]
        equations = LevelEquations.of(problem.data, weights, dict(zip(pairs, sums[len(levels) :], strict=True)))
        right = [np.ascontiguousarray(table[1 : width + 1].T) for table in tables]
        squares = summary.gram.diagonal()
        fits, explained = equations.solve(right, squares[1:])

        view = partial(_within, [np.ascontiguousarray(fit.T) for fit in fits])
        within = replace(
            problem,
            data=Viewed(problem.data, view, dense=True),  # type: ignore[arg-type]  # least squares only reduces
            intercept=False,
            noise=_NOISE * np.sqrt(squares[:-1]),
            cluster_levels=problem.cluster_levels or levels[:1],
        )
        gram = np.zeros_like(summary.gram)
        gram[0, 0], gram[1:, 1:] = squares[0], summary.gram[1:, 1:] - explained
        # The difference saves a pass, unless it has lost digits.
        if (gram.diagonal() >= 1e-3 * squares).all():
            within.summary = Summary(summary.count, gram)

        nested = [_lies_within(table[width + 2 :], table[0], marks) for table in tables]
        nested[0] |= not problem.cluster_levels
        shared = [count > 1 for count in counts]
        unnested = 1 + sum(int(mask.sum()) - 1 for mask, inside in zip(shared, nested, strict=True) if not inside)
        leverage = partial(_leverage, weights[0]) if len(levels) == 1 else None
        absorbed = Absorbed(unnested, partial(_informative, shared), leverage)
        return Within(within, fits, counts, _Components.of(problem.data, counts), absorbed)

    def determined(self) -> list[int]:
        """The terms of which the effects leave nothing."""
        left = np.sqrt(self.problem.summary.gram.diagonal()[:-1])
        assert self.problem.noise is not None
        return np.flatnonzero((left <= self.problem.noise) & (self.problem.noise > 0)).tolist()

    def effects(self, coefficients: Array) -> Effects:
        combination = np.append(-coefficients[1:], 1)
        values = [
            np.where(count > 0, fit @ combination, np.nan) for fit, count in zip(self.fits, self.counts, strict=True)
        ]
        return Effects(tuple(values), self.components.marks)

    @property
    def parameters(self) -> int:
        """How many parameters the effects have, with the intercept, which they hold."""
        return sum(int(np.count_nonzero(count)) for count in self.counts) - self.components.redundant


def _sums(levels: Sequence[int], pairs: list[tuple[int, int]], block: Block) -> tuple:  # type: ignore[type-arg]
    """The summary; the squares of the clusters' marks; sums by each effect's levels; weights by pairs of levels."""
    matrix, marks = block.design.matrix(), [uniform_hash(codes) for codes in block.clusters]
    columns = [weighted(column, block.weights) for column in (*matrix, block.y, *marks)]
    columns.insert(len(matrix) + 1, matrix[0])
    return (
        cross_products(block),
        np.array([weighted(mark, block.weights) @ mark for mark in marks]),
        *(LevelSums.of(codes, count, columns) for codes, count in zip(block.absorbed, levels, strict=True)),
        *(crossings(levels, pair, block) for pair in pairs),
    )


def _lies_within(sums: Array, weights: Array, squares: Array) -> bool:
    """Whether each level has one cluster, in any way of clustering: then a cluster's mark does not vary in a level."""
    between = (sums**2 / np.where(weights > 0, weights, 1)).sum(axis=1)
    return bool((squares - between <= 1e-11 * squares).any())


def _within(fits: list[Array], block: Block) -> Block:
    """The constant stays, unused, since summaries read the total weight from it."""
    design = block.design
    columns = np.empty((design.width + 1, design.rows))
    columns[:-1], columns[-1] = design.matrix(), block.y
    for fit, codes in zip(fits, block.absorbed, strict=True):
        for column, by_level in zip(columns[1:], fit, strict=True):
            column -= by_level.take(codes)
    return replace(
        block,
        design=Design(design.width, columns[:-1], np.arange(design.width)),
        y=columns[-1],
        rounding=lambda: (np.zeros(1), np.zeros(1)),
        clusters=block.clusters or block.absorbed[:1],
    )


def _informative(shared: list[Array], block: Block) -> Array:
    result: Array = np.logical_and.reduce(
        [mask.take(codes) for mask, codes in zip(shared, block.absorbed, strict=True)]
    )
    return result


def _leverage(weights: Array, block: Block) -> Array:
    return weighted(1 / weights[block.absorbed[0]], block.weights)


@dataclass(frozen=True)
class _Components:
    """Rows link the levels of two effects. In each linked set, one effect may gain what the other loses."""

    redundant: int
    """Exact for two effects. For more it may be too few, which errs towards larger standard errors."""
    marks: tuple[Array, ...]
    """See `Effects.marks`."""

    @staticmethod
    def of(data: Rows, counts: list[Array]) -> "_Components":
        order = sorted(range(len(counts)), key=lambda effect: -np.count_nonzero(counts[effect]))
        redundant, marks = dict.fromkeys(order[1:], 1), [np.zeros(len(count)) for count in counts]
        for seed, (large, small) in enumerate(combinations(order, 2)):
            labels = _linked(data, large, small, len(counts[large]), counts[small] > 0)
            if labels is not None:
                mark = np.floor(uniform_hash(labels, seed) * 2**40)
                marks[large] += mark[: len(counts[large])]
                marks[small] -= mark[len(counts[large]) :]
                sets = len(np.unique(labels[len(counts[large]) :][counts[small] > 0]))
                redundant[small] = max(redundant[small], sets)
        return _Components(sum(redundant.values()), tuple(marks) if any(map(np.any, marks)) else ())


def _linked(data: Rows, large: int, small: int, first_small: int, present: Array) -> Array | None:
    """The linked set of each level, the larger effect's first. None if all are linked, which few rows usually show."""
    labels = np.arange(first_small + len(present))
    for left, right in _batches(data, large, small, len(labels) // 2):
        links = np.ones(len(left), bool), (labels[left], labels[first_small + right])
        graph = scipy.sparse.coo_array(links, shape=(len(labels), len(labels)))
        labels = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][labels]
        if not np.ptp(labels[first_small:][present]):
            return None
    return labels


def _batches(data: Rows, first: int, second: int, least: int) -> Iterator[Array]:
    waiting: list[Array] = []
    for block in data.blocks():
        waiting.append(np.stack([block.absorbed[first], block.absorbed[second]]))
        if sum(part.shape[1] for part in waiting) >= least:
            yield np.hstack(waiting)
            waiting = []
    if waiting:
        yield np.hstack(waiting)
