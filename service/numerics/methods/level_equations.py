"""The normal equations of absorbed effects, DᵀWD·A = B, by conjugate gradients once the largest is eliminated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import scipy

from service.errors import Invalid
from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import Passable, add_each
from service.numerics.methods.level_sums import LevelSums

# Tables of the pairs of levels that meet may have this many entries, or eight for each level. Past that, each
# product is a pass, so that memory never grows with the rows.
_MOST_PAIRS = 1 << 22
_TOLERANCE = 1e-12
_MOST_STEPS = 20_000

Pair = tuple[int, int]
ByEffect = dict[int, Array]
"""levels × columns, for some of the effects."""


def crossings(levels: Sequence[int], pair: Pair, block: Block) -> LevelSums:
    """A pass that gives the weight of each pair of two effects' levels."""
    first, second = pair
    keys = block.absorbed[first].astype(np.int64) * levels[second] + block.absorbed[second]
    weights = np.ones(len(keys)) if block.weights is None else block.weights
    return LevelSums.of(keys, levels[first] * levels[second], [weights])


@dataclass(frozen=True)
class LevelEquations:
    weights: list[Array]
    """Of each effect's levels: the diagonal of DᵀWD."""
    times: Callable[[list[int], ByEffect], list[Array]]
    """These effects' rows of DᵀWD, times values that are zero for the effects not given."""

    @staticmethod
    def pairs_kept(levels: Sequence[int], rows: int) -> list[Pair]:
        """The pairs of effects whose `crossings` to gather, the larger effect first."""
        pairs = list(combinations(sorted(range(len(levels)), key=lambda effect: -levels[effect]), 2))
        entries = sum(min(rows, levels[first] * levels[second]) for first, second in pairs)
        return pairs if entries <= max(_MOST_PAIRS, 8 * sum(levels)) else []

    @staticmethod
    def of(data: Passable, weights: list[Array], crossed: dict[Pair, LevelSums]) -> "LevelEquations":
        levels = [len(each) for each in weights]
        if not crossed:
            return LevelEquations(weights, partial(_by_pass, data, levels))
        tables = {(effect, effect): scipy.sparse.diags_array(each) for effect, each in enumerate(weights)}
        for (first, second), sums in crossed.items():
            keys, (values,) = sums.entries()
            rows = keys // levels[second]
            places = rows.astype(np.int32), (keys - rows * levels[second]).astype(np.int32)
            tables[first, second] = scipy.sparse.csr_array((values, places), shape=(levels[first], levels[second]))
            tables[second, first] = tables[first, second].T
        return LevelEquations(weights, partial(_by_tables, tables))

    def solve(self, right: list[Array], squares: Array) -> tuple[list[Array], Array]:
        """A, and the cross-products of the fits DA. `squares` are the columns' own, by which errors are judged."""
        largest = int(np.argmax([len(each) for each in self.weights]))
        rest = [effect for effect in range(len(right)) if effect != largest]
        inverses = [1 / np.where(each > 0, each, np.inf)[:, None] for each in self.weights]
        means = right[largest] * inverses[largest]
        explained = means.T @ right[largest]
        if not rest:
            return [means], explained
        edges = np.cumsum([len(self.weights[effect]) for effect in rest])[:-1]

        def with_largest(stacked: Array) -> ByEffect:
            values = dict(zip(rest, np.split(stacked, edges), strict=True))
            return values | {largest: self.times([largest], values)[0] * -inverses[largest]}

        def schur(stacked: Array) -> Array:
            return np.vstack(self.times(rest, with_largest(stacked)))

        reduced = np.vstack([right[effect] for effect in rest]) - np.vstack(self.times(rest, {largest: means}))
        inverse = np.vstack([inverses[effect] for effect in rest])
        solution, left = _conjugate_gradients(schur, reduced, inverse, _TOLERANCE**2 * squares)
        fits = with_largest(solution)
        fits[largest] += means
        further = solution.T @ (reduced + left)
        return [fits[effect] for effect in range(len(right))], explained + (further + further.T) / 2


def _conjugate_gradients(
    times: Callable[[Array], Array], right: Array, inverse: Array, enough: Array
) -> tuple[Array, Array]:
    """The solution and its residuals for each column at once, preconditioned by the diagonal `inverse`."""
    solution, left, direction = np.zeros_like(right), right, right * inverse
    size = np.einsum("ij,ij->j", left, direction)
    for _ in range(_MOST_STEPS):
        running = size > enough
        if not running.any():
            return solution, left
        curved = times(direction)
        curvature = np.einsum("ij,ij->j", direction, curved)
        running &= curvature > 0
        length = np.divide(size, curvature, out=np.zeros_like(size), where=running)
        solution, left = solution + length * direction, left - length * curved
        scaled = left * inverse
        size, last = np.einsum("ij,ij->j", left, scaled) * running, size
        direction = scaled + np.divide(size, last, out=np.zeros_like(size), where=running) * direction
    raise Invalid(
        "not_converged",
        "The absorbed effects did not converge: very few rows link their levels. Absorb fewer columns.",
    )


def _by_tables(tables: dict[Pair, "scipy.sparse.sparray"], wanted: list[int], values: ByEffect) -> list[Array]:
    products = ([tables[effect, other] @ each for other, each in values.items()] for effect in wanted)
    return [sum(parts[1:], parts[0]) for parts in products]


def _by_pass(data: Passable, levels: list[int], wanted: list[int], values: ByEffect) -> list[Array]:
    return [sums.total().T for sums in data.reduce(partial(_products, levels, wanted, values), add_each)]


def _products(levels: list[int], wanted: list[int], values: ByEffect, block: Block) -> tuple[LevelSums, ...]:
    fitted = np.add.reduce([each.take(block.absorbed[effect], axis=0) for effect, each in values.items()])
    columns = np.ascontiguousarray(weighted(fitted.T, block.weights))
    return tuple(LevelSums.of(block.absorbed[effect], levels[effect], columns) for effect in wanted)
