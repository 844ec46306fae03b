"""A table's selected rows, encoded: what solvers make their passes over."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from service.errors import Invalid
from service.features.encoder import Encoder
from service.numerics.arrays import Array
from service.numerics.design import Block, Design
from service.numerics.exact import two_sum
from service.tabular.table import Columns, Partition, Table
from service.training.passes import Passes, merged
from service.training.selection import Selection, cut
from service.training.splits import Split, even_shares

T = TypeVar("T")

# Large enough that Python's share of the work is small; small enough to stay in the processor's cache.
BLOCK_CELLS = 1 << 18
_MOST_BLOCK_ROWS = 1 << 15


def no_rows() -> Invalid:
    return Invalid(
        "no_usable_rows",
        "No row is usable: each has a missing value or a weight of zero. "
        "Leave the sparse columns out of `features`, or set `missing` to impute.",
    )


@dataclass(frozen=True)
class _Blocks:
    """Turns a partition into blocks. It travels to wherever the pass runs."""

    selection: Selection
    encoder: Encoder
    dense: bool

    def __call__(self, partition: Partition) -> Iterator[Block]:
        picked = self.selection.read(partition)
        width = len(self.encoder.terms) if self.dense else self.encoder.dense_width
        # Each block may cost a terms × terms merge, so a wide one needs rows enough to be worth it.
        size = min(max(BLOCK_CELLS // width, min(8 * width, 8 * BLOCK_CELLS // width)), _MOST_BLOCK_ROWS)
        count = len(picked.y)
        size = -(-count // -(-count // size)) if count else 1
        target = self.selection.target.feature
        for start in range(0, count, size):
            rows = slice(start, start + size)
            columns, y = cut(picked.columns, rows), picked.y[rows]
            design = self.encoder.design(columns, len(y))
            yield Block(
                design,
                y.astype(np.intp) if target.levels else np.subtract(y, target.centre, dtype=design.dense.dtype),
                None if picked.weights is None else picked.weights[rows],
                picked.positions[rows],
                partial(self._rounding, columns, design, y),
            )

    def _rounding(self, columns: Columns, design: Design, y: Array) -> tuple[Array, Array]:
        return self.encoder.rounding(columns, design), two_sum(y, -self.selection.target.feature.centre)[1]

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T], partition: Partition) -> T | None:
        return merged(map(function, self(partition)), merge)


@dataclass(frozen=True)
class EncodedRows:
    table: Table
    passes: Passes
    selection: Selection
    encoder: Encoder

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = operator.add,
        *,
        dense: bool = False,
    ) -> T:
        task = partial(_Blocks(self.selection, self.encoder, dense).reduce, function, merge)
        result = merged(self.passes.map(task, self.table.partitions), merge)
        if result is None:
            raise no_rows()
        return result

    def blocks(self, *, dense: bool = False) -> Iterator[Block]:
        for partition in self.table.partitions:
            yield from _Blocks(self.selection, self.encoder, dense)(partition)

    def folds(self, count: int, seed: int) -> Callable[[Block], Array]:
        # Seeds past 2^32 are not a validation's, whose held-out rows would otherwise line up with a fold.
        split = Split(seed + 2**32).cut(even_shares(count), self.selection, self.table, self.passes)
        return lambda block: split.part_at(block.positions)
