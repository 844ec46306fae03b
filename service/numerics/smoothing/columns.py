"""The columns on which a model with smooths is fitted, and their cross-products over a block of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.design import Design
from service.numerics.grids import Grid, Places
from service.numerics.smoothing.priors import Prior

# Counting a category's rows by level is exact, and from this many levels cheaper than writing them out.
_MANY_LEVELS = 40
# A curve is cut into at most this many bins, so that the table of two curves stays in the processor's cache.
_BINS = 128
_WRITTEN_CELLS = 1 << 21


@dataclass(frozen=True)
class Columns:
    """The terms that no penalty holds, and then the columns of each smooth's prior."""

    width: int
    """How many terms the design has."""
    free: Array
    firsts: tuple[int, ...]
    """Each smooth's first term, in the order of the design's grids."""
    priors: tuple[Prior, ...]

    @cached_property
    def spans(self) -> list[slice]:
        """Each smooth's columns."""
        ends = np.cumsum([len(self.free), *(prior.width for prior in self.priors)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def shapes(self) -> Array:
        """components × columns."""
        shapes: Array = scipy.linalg.block_diag(np.zeros((0, len(self.free))), *(p.shapes for p in self.priors))
        return shapes

    @property
    def count(self) -> int:
        return len(self.free) + sum(prior.width for prior in self.priors)

    def terms(self, values: Array) -> Array:
        """Coefficients of the terms from those of the columns (along the first axis)."""
        full = np.zeros((self.width, *values.shape[1:]))
        full[self.free] = values[: len(self.free)]
        for first, prior, span in zip(self.firsts, self.priors, self.spans, strict=True):
            full[first : first + prior.cells] = prior.table(values[span])
        return full

    def sums(self, of_terms: Array) -> Array:
        """Sums over the rows for the columns, from those for the terms."""
        smooth = (p.columns(of_terms[at : at + p.cells]) for at, p in zip(self.firsts, self.priors, strict=True))
        return np.concatenate([of_terms[self.free], *smooth])

    def written(self, design: Design, smooths: Sequence[int] | None = None) -> Array:
        """columns × rows, of the free terms and of these smooths; by default of all."""
        free = design.written(self.free)
        chosen = range(len(self.priors)) if smooths is None else smooths
        return np.concatenate([free, *(self.priors[at].columns(design.grids[at].matrix()) for at in chosen)])

    def gram(self, design: Design, weights: Array | None, binned: bool) -> Array:
        """The weighted cross-products. With `binned`, a curve's values are first rounded to a part of a knot's step.

        Those of two binned effects take one count of the rows, however many knots they have.
        """
        counted = {
            at: _Binned.of(grid.axes[0], prior)
            for at, (grid, prior) in enumerate(zip(design.grids, self.priors, strict=True))
            if len(grid.axes) == 1 and (binned or (not grid.axes[0].between and grid.size >= _MANY_LEVELS))
        }
        others = [at for at in range(len(self.priors)) if at not in counted]
        places = np.r_[slice(len(self.free)), *(self.spans[at] for at in others)]
        gram = np.zeros((self.count, self.count))
        totals = {at: np.bincount(each.bins, weights, each.count) for at, each in counted.items()}
        if len(places) == 1 and self.free.tolist() == [0]:
            gram[0, 0] = design.rows if weights is None else weights.sum()
            across = [total[:, None] for total in totals.values()]
        else:
            gram[np.ix_(places, places)], across = self._of_written(design, weights, others, list(counted.values()))
        for (at, each), sums in zip(counted.items(), across, strict=True):
            span = self.spans[at]
            gram[span, places] = each.columns(sums)
            gram[places, span] = gram[span, places].T
            gram[span, span] = each.columns(each.columns(np.diag(totals[at])).T)
        cells = np.empty(design.rows, np.intp)
        for (first, slow), (second, fast) in combinations(counted.items(), 2):
            np.add(slow.starts(fast.count), fast.bins, out=cells)
            table = np.bincount(cells, weights, slow.count * fast.count).reshape(slow.count, fast.count)
            block = fast.columns(slow.columns(table.astype(np.float64, copy=False)).T)
            gram[self.spans[second], self.spans[first]], gram[self.spans[first], self.spans[second]] = block, block.T
        return gram

    def _of_written(
        self, design: Design, weights: Array | None, smooths: list[int], counted: "list[_Binned]"
    ) -> tuple[Array, list[Array]]:
        """The cross-products of the columns that are written out, and their sums in each bin of the others."""
        width = len(self.free) + sum(self.priors[at].width for at in smooths)
        ends = np.cumsum([0, *(each.count for each in counted)])
        gram, across, size = (
            np.zeros((width, width)),
            np.zeros((ends[-1], width)),
            max(_WRITTEN_CELLS // (width + 1), 1_000),
        )
        for start in range(0, design.rows, size):
            rows = np.arange(start, min(start + size, design.rows))
            roots = np.ones(len(rows)) if weights is None else np.sqrt(weights[rows])
            written = self.written(design if len(rows) == design.rows else design.take(rows), smooths)
            written *= roots
            gram += np.dot(written, written.T)
            if counted:
                bins = np.stack([each.bins[rows] for each in counted], axis=1) + ends[:-1]
                layout = np.repeat(roots, len(counted)), bins.ravel(), np.arange(len(rows) + 1) * len(counted)
                across += scipy.sparse.csc_array(layout, shape=(ends[-1], len(rows))) @ written.T
        return gram, np.split(across, ends[1:])[:-1]


@dataclass
class _Binned:
    """The rows of one curve or category, by bin."""

    bins: Array
    count: int
    values: Array | None
    """columns × bins; None where they are the same."""
    _starts: tuple[int, Array] | None = None

    @staticmethod
    def of(places: Places, prior: Prior) -> "_Binned":
        bins, centres = places.binned(max(_BINS // places.size, 1))
        count = len(centres.positions)
        same = prior.basis is None and count == places.size and not places.between
        return _Binned(bins, count, None if same else prior.columns(Grid(0, (centres,)).matrix()))

    def columns(self, by_bin: Array) -> Array:
        return by_bin if self.values is None else np.dot(self.values, by_bin)

    def starts(self, stride: int) -> Array:
        """Where each row's line begins in a table with so many bins across. Most curves have as many."""
        if self._starts is None or self._starts[0] != stride:
            self._starts = stride, self.bins * stride
        return self._starts[1]
