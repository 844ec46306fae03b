"""Rows kept in memory, for solvers that return to them many times."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from service.numerics.arrays import Array
from service.numerics.design import Block
from service.numerics.hashing import uniform_hash

T = TypeVar("T")


class Passable(Protocol):
    """The part of `Rows` that makes a pass."""

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, dense: bool = False
    ) -> T: ...


@dataclass(frozen=True)
class CachedBlocks:
    """Blocks in memory, which passes run over as they do over a table."""

    blocks: Sequence[Block]

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, dense: bool = False
    ) -> T:
        return functools.reduce(merge, map(function, self.blocks))


def sampled(share: float, block: Block) -> list[Block]:
    """A pass that gathers about this share of the rows, for `Block.joined`."""
    return [block.take(np.flatnonzero(uniform_hash(block.positions) < share))]


def by_fold(
    function: Callable[[Block], T], assign: Callable[[Block], Array], count: int, block: Block
) -> tuple[T, ...]:
    """A pass that gives `function` of each fold's rows. `add_each` merges it."""
    if count == 1:
        return (function(block),)
    folds = assign(block)
    return tuple(function(block.take(np.flatnonzero(folds == fold))) for fold in range(count))


def add_each(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    """Merges passes that give several sums."""
    return tuple(map(operator.add, first, second))
