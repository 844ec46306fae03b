"""Columns on which a solver may form weighted cross-products and keep its digits."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from service.numerics.arrays import Array
from service.numerics.design import Block, Design
from service.numerics.methods.cached_blocks import CachedBlocks, Passable
from service.numerics.problem import CHOLESKY_CONDITION, Problem

T = TypeVar("T")

_CACHED_CELLS = 1 << 19


@dataclass(frozen=True)
class ConditionedDesign:
    """The independent terms themselves or, where they are nearly dependent, an orthonormal basis of them."""

    data: Passable
    view: Callable[[Block], Block]
    root: Array
    """columns × columns: `root @ root.T` is the inverse of their cross-products."""
    norms: Array
    terms: Callable[[Array], Array]
    """Coefficients of the terms from those of the columns (along the first axis)."""

    @staticmethod
    def of(problem: Problem) -> "ConditionedDesign":
        basis = problem.basis
        if basis.condition > CHOLESKY_CONDITION:
            root, rank = basis.spread(basis.inverse), len(basis.kept)
            view = partial(_rotated, root)
            return ConditionedDesign(seen_as(problem, view), view, np.eye(rank), np.ones(rank), root.dot)
        view = partial(restricted, basis.kept)
        return ConditionedDesign(seen_as(problem, view), view, basis.inverse, basis.norms, basis.spread)


def seen_as(problem: Problem, view: Callable[[Block], Block]) -> Passable:
    """The rows through a view. Few rows are kept, which saves reading and encoding them in every pass."""
    if problem.rows * problem.width <= _CACHED_CELLS:
        return CachedBlocks([view(block) for block in problem.data.blocks()])
    return Viewed(problem.data, view)


def restricted(terms: Array, block: Block) -> Block:
    """With only these terms, given in rising order."""
    design = block.design
    if len(terms) == design.width:
        return block
    places = np.full(design.width + 1, len(terms))
    places[terms] = np.arange(len(terms))
    wanted = places[design.dense_terms] < len(terms)
    indicators = tuple(places[indicator] for indicator in design.indicators)
    narrow = Design(len(terms), design.dense[wanted], places[design.dense_terms[wanted]], indicators)
    return replace(block, design=narrow)


def _rotated(root: Array, block: Block) -> Block:
    rank = root.shape[1]
    return replace(block, design=Design(rank, block.design.times(root.T), np.arange(rank)))


@dataclass(frozen=True)
class Viewed:
    """Rows whose every block goes through `view`, which may need them `dense`."""

    data: Passable
    view: Callable[[Block], Block]
    dense: bool = False

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, dense: bool = False
    ) -> T:
        return self.data.reduce(partial(_through, self.view, function), merge, dense=dense or self.dense)


def _through(view: Callable[[Block], Block], function: Callable[[Block], T], block: Block) -> T:
    return function(view(block))
