"""Fits stacked groups on their own rows, which it gathers in batches of groups of about one size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.model.estimators.by_group.stack import Estimates, Stack
from service.numerics.arrays import Array
from service.numerics.padded import PaddedRows
from service.rows.passes import Passes, in_threads
from service.tabular.table import Partition, Table
from service.training.methods.by_group.least_squares import Solved
from service.training.methods.by_group.members import in_passes
from service.training.methods.by_group.tally import GroupRows

Figures = dict[str, Array]
"""By name, with the groups along the last axis."""
FitBatch = Callable[[Array, PaddedRows], tuple[Array, Figures]]
"""Of some groups and their rows: which of them have a fit, and their figures.

Among those are `fitted`, the height and the slopes, and the `roots`, `df`, `sigmas` and any `theta` of `Estimates`.
"""

# A larger group is as quick alone.
_MOST_GATHERED_ROWS = 20_000
# A batch stays in the cache, and at most a fifth of it is padding.
_BATCH_CELLS, _MOST_PADDING = 1 << 18, 1.25


@dataclass(frozen=True)
class Batches:
    """A reader of a stack's rows by group, with the terms measured from each group's origin."""

    solved: Solved
    rows: GroupRows
    table: Table
    passes: Passes

    def fit(self, function: FitBatch, wanted: Array) -> tuple[Stack, Array, Figures]:
        """The stack with the estimates that the function finds, the `wanted` groups that have some, and all figures."""
        stack, settled, found = self.solved.stack, np.zeros(len(wanted), bool), Figures()
        for groups, (fitted, figures) in self._map(function, wanted & (stack.sums.rows <= _MOST_GATHERED_ROWS)):
            settled[groups] = fitted = fitted & np.isfinite(figures["roots"]).all(axis=(0, 1))
            for name, values in figures.items():
                if name not in found:
                    found[name] = np.zeros((*values.shape[:-1], len(wanted)), values.dtype)
                found[name][..., groups[fitted]] = values[..., fitted]
        if not settled.any():
            return stack, settled, {}
        estimates = Estimates(found["fitted"][0], found["roots"], found["df"], found["sigmas"], found.get("theta"))
        return replace(stack, slopes=found["fitted"][1:], estimates=estimates), settled, found

    def _map(self, function: FitBatch, wanted: Array) -> Iterator[tuple[Array, tuple[Array, Figures]]]:
        counts, width = self.solved.stack.sums.rows.astype(np.intp), self.rows.encoder.width
        every = np.flatnonzero(wanted)
        every, done = every[counts[every].argsort(stable=True)], 0
        for groups in in_passes(every, counts[every] * (width + 3)):
            places = np.full(len(counts), len(groups), np.min_scalar_type(len(groups)))
            places[groups] = np.arange(len(groups))
            parts = self.passes.map(partial(_read, self.rows, places, len(groups)), self.table.partitions)
            owners, values = map(np.concatenate, zip(*parts, strict=True))
            order, sizes = owners.argsort(stable=True), counts[groups]
            task = partial(self._of_batch, function, values, order, groups, sizes.cumsum() - sizes)
            for batch, found in in_threads(task, _batches(sizes, width)):
                yield batch, found
                done += len(batch)
            self.passes.stage("fitting the groups", done / len(every))

    def _of_batch(
        self, function: FitBatch, values: Array, order: Array, every: Array, starts: Array, batch: slice
    ) -> tuple[Array, tuple[Array, Figures]]:
        (stack, _, factors, penalties), groups = self.solved, every[batch]
        sizes = stack.sums.rows[groups, None]
        real = (places := np.arange(int(sizes.max()))) < sizes
        found = values.take(order.take(starts[batch, None] + places * real), axis=0).transpose(0, 2, 1)
        used = np.column_stack([np.full(len(groups), stack.intercept), factors.kept[:, groups].T])
        columns = np.empty((*used.shape, len(places)))
        columns[:, 0] = 1
        np.subtract(found[:, :-3], stack.origins[:-1, groups].T[..., None], out=columns[:, 1:])
        columns[~used] = 0
        held_back = np.zeros(used.shape)
        held_back[:, 1:] = 0 if penalties is None else penalties[:, groups].T
        offset = found[:, -1] if self.rows.encoder.spec.offset else found[:, -1, :1]
        y, weights = found[:, -3].copy(), found[:, -2] * real
        rows = PaddedRows(columns, y, weights, offset.copy(), used, held_back, stack.sums.means[-1, groups])
        with np.errstate(all="ignore"):
            return groups, function(groups, rows)


def _read(rows: GroupRows, places: Array, count: int, partition: Partition) -> tuple[Array, Array]:
    """The places of the wanted rows' groups, and rows × their terms, target, weight and offset."""
    with np.errstate(all="ignore"):
        picked, groups, terms, y, _ = rows.read(partition)
    others = y, 1 if picked.weights is None else picked.weights, 0 if picked.offset is None else picked.offset
    values, owners = np.empty((len(y), len(terms) + 3)), places.take(groups)
    values[:, :-3] = terms.T
    values[:, -3], values[:, -2], values[:, -1] = others
    return (owners, values) if (wanted := owners < count).all() else (owners[wanted], values[wanted])


def _batches(sizes: Array, width: int) -> Iterator[slice]:
    """Runs of groups, whose `sizes` rise."""
    start = 0
    while start < len(sizes):
        alike = int(sizes.searchsorted(sizes[start] * _MOST_PADDING, "right"))
        stop = min(alike, start + max(_BATCH_CELLS // (width * max(int(sizes[start]), width)), 1))
        yield slice(start, stop)
        start = stop
