"""A spec's effects multiplied out into terms, as arrays: a model may have tens of thousands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import itemgetter

import numpy as np

from service.numerics.arrays import Array

NONE = -1
"""For a variable: past a term's last factor. For a level, or a count of levels: the variable is a number."""


@dataclass(frozen=True)
class TermTable:
    """The factors of every term, as terms × the most factors that one has. The constant comes first, and has none."""

    variables: Array
    levels: Array
    effects: Array
    """Which effect each term is of."""

    @cached_property
    def orders(self) -> Array:
        """How many factors each term has."""
        orders: Array = (self.variables != NONE).sum(axis=1)
        return orders

    @property
    def codes(self) -> Array:
        """A number for each distinct factor; 0 past a term's last."""
        codes: Array = (self.variables + 1) * (self.levels.max() + 2) + self.levels + 1
        return codes

    def names(self, labels: Sequence[str], levels: Sequence[Sequence[str]]) -> list[str]:
        """Such as `x^2:town=Ely`, from each variable's label and levels. The constant's is empty."""
        starts, texts = _starts(_lengths(levels)), np.array([*chain.from_iterable(levels)], object)
        named, codes = np.array(labels, object), self.codes
        names = np.full(len(codes), "", object)
        for place in range(codes.shape[1]):
            same = codes == codes[:, place, None]
            terms = np.flatnonzero((same.argmax(axis=1) == place) & (self.orders > place))
            variable, level, power = self.variables[terms, place], self.levels[terms, place], same[terms].sum(axis=1)
            parts, is_level = named[variable], level != NONE
            parts[is_level] += "=" + texts[(starts[variable] + level)[is_level]]
            raised = ~is_level & (power > 1)
            parts[raised] += np.array([f"^{each}" for each in power[raised].tolist()], object)
            names[terms] = names[terms] + ":" + parts if place else parts
        return list(names)


class Expansion:
    """Counts the terms that effects come to, and lists them. The last component's choice changes fastest."""

    def __init__(
        self, effects: Sequence[Sequence[tuple[tuple[int, ...], int, bool]]], level_counts: Sequence[int]
    ) -> None:
        """Each of `effects` is a spec's `Component`s. `level_counts` has an entry for each variable."""
        # The constant is an effect without components, and those with few are filled up with one that is no factor.
        used = list(chain.from_iterable(effects))
        # Interactions use the same few components over and over.
        _, firsts, places = np.unique(np.fromiter(map(id, used), np.intp), return_index=True, return_inverse=True)
        components = [*map(used.__getitem__, firsts.tolist()), ((NONE,), 1, False)]
        self._grid = _padded(places, _lengths([(), *effects]))
        variables, degrees, all_levels = (list(map(itemgetter(at), components)) for at in range(3))
        self._variables, lengths = np.fromiter(chain.from_iterable(variables), np.intp), _lengths(variables)
        self._starts, self._degrees, self._all_levels = _starts(lengths), np.array(degrees), np.array(all_levels)
        levels = np.array([*level_counts, NONE])[self._variables[self._starts]]
        self._is_number = levels == NONE
        sizes = np.where(self._is_number, lengths * self._degrees, np.maximum(levels - 1 + self._all_levels, 0))
        self._sizes = sizes[self._grid]
        self.count = int(self._sizes.prod(axis=1, dtype=float).sum()) - 1
        """Besides the constant, and with any that two effects share counted twice."""

    def table(self, baselines: Sequence[int]) -> TermTable:
        """A term that an earlier effect has is not repeated."""
        counts = self._sizes.prod(axis=1)
        effects = np.repeat(np.arange(len(counts)), counts)
        sizes, components = self._sizes[effects], self._grid[effects]
        strides = counts[effects, None] // sizes.cumprod(axis=1)
        choices = (np.arange(len(effects)) - _starts(counts)[effects])[:, None] // strides % sizes
        is_number = self._is_number[components]
        column, power = np.divmod(choices * is_number, self._degrees[components])
        variables = self._variables[self._starts[components] + column]
        others, baseline = choices - self._all_levels[components], np.array([*baselines, 0])[variables]
        levels = np.where(is_number, NONE, np.where(others < 0, baseline, others + (others >= baseline)))
        powers = (power + 1) * (variables != NONE)
        factors = (_padded(np.repeat(part, powers.ravel()), powers.sum(axis=1)) for part in (variables, levels))
        table = TermTable(next(factors), next(factors), effects - 1)
        keys = np.sort(table.codes, axis=1)
        order = np.lexsort(keys.T)
        kept = np.sort(order[np.append(True, np.diff(keys[order], axis=0).any(axis=1))])
        return TermTable(table.variables[kept], table.levels[kept], table.effects[kept])


def _lengths(items: Sequence[Sequence[object]]) -> Array:
    return np.fromiter(map(len, items), np.intp, len(items))


def _starts(lengths: Array) -> Array:
    starts: Array = lengths.cumsum() - lengths
    return starts


def _padded(values: Array, lengths: Array) -> Array:
    """Rows of these lengths, filled up with `NONE`."""
    rows = np.full((len(lengths), max(lengths.max(), 1)), NONE)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    return rows
