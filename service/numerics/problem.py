"""What a solver is given: passes over the rows, and the summaries that solvers share."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from service.numerics import basis as bases
from service.numerics.arrays import Array
from service.numerics.basis import Basis
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import add_each, by_fold
from service.numerics.partial_qr import factored
from service.numerics.smoothing.search import Structure
from service.numerics.summary import Moments, Summary, cross_products, moments, qr_factor

T = TypeVar("T")

# Cross-products square the condition number; up to here standard errors still keep nine digits.
CHOLESKY_CONDITION = 1e3
_SMALL_CELLS = 100_000


class Rows(Protocol):
    """The encoded rows, as blocks in row order, none empty. `dense` asks for ones small enough to write out."""

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = operator.add,
        *,
        dense: bool = False,
    ) -> T:
        """One pass: `function` of each block, on other threads or machines, merged in row order."""

    def blocks(self, *, dense: bool = False) -> Iterator[Block]:
        """Each block in row order, here. For solvers that cannot be split into passes."""

    def folds(self, count: int, seed: int) -> Callable[[Block], Array]:
        """A function from a block, just as a pass hands it over, to each row's fold."""


class Spline(NamedTuple):
    """An `s(x)` of a formula."""

    name: str
    first: int
    """Its first term. It has one for each knot."""
    knots: Array
    rank: int
    """Its `k`, or 0 to leave that to the fit."""


@dataclass
class Problem:
    """One fit as a solver sees it: the encoded rows, what is known of their terms, and summaries made on demand."""

    data: Rows
    rows: int
    names: list[str]
    """Of the terms; the first is the constant."""
    target: str
    intercept: bool
    standardize: bool
    offsets: Array
    """What the encoder took from each term and, last, from the target: add it for the data's own values."""
    linear_terms: Array
    """For each term, a row of the linear terms of the numeric features in it, filled up with 0."""
    wide: bool = False
    """Too many terms for a terms × terms matrix, so there is no `summary` and no `basis`."""
    classes: int = 0
    """Zero for regression."""
    past: Summary | None = None
    """In an update, the rows that are gone. `summary` and `basis` include them; `data` does not."""
    resume: dict[str, Array] = field(default_factory=dict)
    """In an update, the `Solution.state` of the last version."""
    ordered: bool = False
    """The rows' folds follow each other in time, so each is tested on what came before, and the first not at all."""
    cluster_levels: tuple[int, ...] = ()
    """How many codes each of `Block.clusters` may hold. Some may have no rows."""
    absorbed_levels: tuple[int, ...] = ()
    """The same for `Block.absorbed`."""
    noise: Array | None = None
    """For each term, the length of the error that its column holds beside rounding."""
    splines: tuple[Spline, ...] = ()
    structure: Structure | None = None
    """For a solver that `searches`, what the search found."""

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def terms(self) -> Array:
        """The terms that get a coefficient."""
        return np.arange(0 if self.intercept else 1, self.width)

    @property
    def small(self) -> bool:
        """The most careful route costs only milliseconds."""
        return self.rows * self.width <= _SMALL_CELLS

    @property
    def is_complex(self) -> bool:
        return self.offsets.dtype.kind == "c"

    @property
    def has_summary(self) -> bool:
        """Whether the solver has paid for the `summary`, so that others can use it for nothing."""
        return "summary" in vars(self)

    @cached_property
    def summary(self) -> Summary:
        if self.past is None:
            return self.data.reduce(cross_products)
        by_qr = self.past.factor is not None
        return self.past + self.data.reduce(qr_factor if by_qr else cross_products, dense=by_qr)

    @cached_property
    def moments(self) -> Moments:
        return self.summary.moments if self.past or self.has_summary else self.data.reduce(moments)

    @cached_property
    def basis(self) -> Basis:
        """The independent terms, factored from cross-products where those keep their digits, and otherwise by QR."""
        if self.summary.factor is None:
            quick = bases.by_cholesky(self.summary, self.terms)
            if quick and quick.condition <= CHOLESKY_CONDITION and bases.clear_of_rounding(quick, *self._errors):
                return quick
            if self.past is None:
                if self.small:
                    return self.qr_basis
                self.summary = factored(self.summary, self.data.reduce)
        return bases.by_elimination(self.summary, self.terms, *self._errors)

    @cached_property
    def qr_basis(self) -> Basis:
        if self.past is None:
            self.summary = self.data.reduce(qr_factor, dense=True)
        return bases.by_elimination(self.summary, self.terms, *self._errors)

    def fold_summaries(self, count: int, seed: int) -> list[Summary]:
        """A summary for each fold, after one for the untested start if `ordered`. Their sum becomes `summary`."""
        count += self.ordered
        folds = self.data.reduce(partial(by_fold, cross_products, self.data.folds(count, seed), count), add_each)
        self.summary = reduce(operator.add, folds)
        return list(folds)

    @property
    def _errors(self) -> tuple[Array, Array]:
        """How much larger each term's values were before centring, and its `noise`."""
        sizes = np.sqrt(self.summary.moments.squares / self.summary.weight)
        ratios = 1 + np.abs(self.offsets) / np.where(sizes > 0, sizes, np.inf)
        return ratios[self.linear_terms].max(axis=1), np.zeros(self.width) if self.noise is None else self.noise
