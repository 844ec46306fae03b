"""Rows kept in memory, for solvers that return to them many times."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from service.numerics.arrays import Array
from service.numerics.design import Block

T = TypeVar("T")


class Passable(Protocol):
    """The part of `Rows` that makes a pass."""

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, dense: bool = False
    ) -> T: ...


@dataclass(frozen=True)
class Held:
    blocks: Sequence[Block]

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, dense: bool = False
    ) -> T:
        return functools.reduce(merge, map(function, self.blocks))


def rows_of(block: Block, rows: Array) -> Block:
    weights = None if block.weights is None else block.weights[rows]
    return Block(block.design.take(rows), block.y[rows], weights, block.positions[rows], _not_kept)


def joined(blocks: Sequence[Block]) -> Block:
    designs = [block.design for block in blocks]
    design = replace(
        designs[0],
        dense=np.hstack([design.dense for design in designs]),
        indicators=tuple(map(np.concatenate, zip(*(design.indicators for design in designs), strict=True))),
    )
    weights = [block.weights for block in blocks if block.weights is not None]
    return Block(
        design,
        np.concatenate([block.y for block in blocks]),
        np.concatenate(weights) if weights else None,
        np.concatenate([block.positions for block in blocks]),
        _not_kept,
    )


def draws(positions: Array) -> Array:
    """Evenly spread over [0, 1), and the same for a row wherever the pass runs: multiples of the golden ratio."""
    bits = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    result: Array = (bits >> np.uint64(11)).view(np.int64) * 2.0**-53
    return result


def add_each(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    """Merges passes that give several sums."""
    return tuple(map(operator.add, first, second))


def _not_kept() -> tuple[Array, Array]:
    raise LookupError("A copied block does not keep what rounding lost.")
