"""A table's selected rows, encoded: what solvers make their passes over."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from service.errors import Invalid
from service.evaluation.splits import Split, even_shares, split_for
from service.features.encoder import Encoded, Encoder
from service.numerics.arrays import EPSILON, Array
from service.numerics.design import Block, Design
from service.numerics.exact import two_sum
from service.rows.passes import Passes, merged
from service.rows.selection import Picked, Selection, no_rows
from service.tabular.table import Partition, Table

T = TypeVar("T")
OfProducts = Callable[[Array, Picked], T]

# Large enough that Python's share of the work is small; small enough to stay in the processor's cache.
BLOCK_CELLS = 1 << 18
_MOST_BLOCK_ROWS = 1 << 15


@dataclass(frozen=True, kw_only=True)
class TableBlock(Block):
    """A block with what only training looks at: its rows as an estimator takes them, and where they came from."""

    encoded: Encoded
    actual: Array
    """The target in its own units."""
    partition: Partition


@dataclass(frozen=True)
class BlockReader:
    """A function that turns a partition into blocks. It travels to wherever the pass runs."""

    selection: Selection
    linked: bool
    dense: bool

    def __call__(self, partition: Partition) -> Iterator[TableBlock]:
        return self.blocks(self.selection.read(partition), partition)

    def blocks(self, picked: Picked, partition: Partition) -> Iterator[TableBlock]:
        encoder = self.selection.encoder
        assert encoder
        width = encoder.width if self.dense else encoder.dense_width
        # Each block may cost a terms × terms merge, so a wide one needs rows enough to be worth it.
        size = min(max(BLOCK_CELLS // width, min(8 * width, 8 * BLOCK_CELLS // width)), _MOST_BLOCK_ROWS)
        count = len(picked.y)
        size = -(-count // -(-count // size)) if count else 1
        for start in range(0, count, size):
            yield self._block(encoder, picked if size == count else picked.take(slice(start, start + size)), partition)

    def _block(self, encoder: Encoder, rows: Picked, partition: Partition) -> TableBlock:
        assert rows.response is not None
        with np.errstate():
            # NumPy copies columns through its buffer where they are much shorter than that, at twice the cost.
            np.setbufsize(256)
            design = encoder.design(rows.variables, len(rows.y))
        if encoder.schema.target.levels:
            y = rows.response.astype(np.intp)
        else:
            y = np.subtract(rows.response, encoder.spec.response.centre, dtype=design.dense.dtype)
        ways = len(self.selection.codings.clusters)
        return TableBlock(
            design,
            y if rows.offset is None or self.linked else y - rows.offset,
            rows.weights,
            rows.positions,
            partial(_rounding, encoder, rows, design),
            offset=rows.offset if self.linked else None,
            clusters=rows.codes[:ways],
            absorbed=rows.codes[ways:],
            encoded=Encoded(encoder, rows.columns, design, rows.offset, rows.weights, rows.codes[ways:]),
            actual=rows.y,
            partition=partition,
        )

    def reduce(self, function: Callable[[TableBlock], T], merge: Callable[[T, T], T], partition: Partition) -> T | None:
        return merged(map(function, self(partition)), merge)


def _of_products(
    reader: BlockReader, coefficients: Array, slack: float, function: OfProducts[T], partition: Partition
) -> T | None:
    picked, encoder = reader.selection.read(partition), reader.selection.encoder
    if picked.response is None or encoder is None:
        return None
    shifts, slopes = encoder.plain_shifts, coefficients[..., 1:]
    is_matrix = isinstance(picked.variables, np.ndarray)
    if shifts is not None and is_matrix and (EPSILON * np.abs(slopes) @ np.abs(shifts) < slack).all():
        products = slopes @ picked.variables + (coefficients[..., :1] - slopes @ shifts)
    else:
        products = np.concatenate([b.design.times(coefficients) for b in reader.blocks(picked, partition)], axis=-1)
    return function(products, picked)


def _rounding(encoder: Encoder, rows: Picked, design: Design) -> tuple[Array, Array]:
    assert rows.response is not None
    return encoder.rounding(rows.variables, design), two_sum(rows.response, -encoder.spec.response.centre)[1]


@dataclass(frozen=True)
class EncodedRows:
    """The `Rows` of a table. Its selection has an encoder."""

    table: Table
    passes: Passes
    selection: Selection
    linked: bool = False
    """The solver has a link, so an offset cannot be taken from the target."""
    split: Split | None = None
    """How the validation divides rows, which a solver's own folds follow."""

    @property
    def encoder(self) -> Encoder:
        assert self.selection.encoder
        return self.selection.encoder

    def reader(self, dense: bool) -> BlockReader:
        return BlockReader(self.selection, self.linked, dense)

    def encoded_by(self, encoder: Encoder) -> "EncodedRows":
        """The same rows under other terms."""
        return replace(self, selection=replace(self.selection, encoder=encoder))

    def reduce(
        self, function: Callable[[TableBlock], T], merge: Callable[[T, T], T] = operator.add, *, dense: bool = False
    ) -> T:
        return self._merged(partial(self.reader(dense).reduce, function, merge), merge)

    def reduce_products(
        self, coefficients: Array, slack: float, function: OfProducts[T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        """A pass that needs only Z·c. Where centring would change that by less than `slack`, Z is never written."""
        return self._merged(partial(_of_products, self.reader(False), coefficients, slack, function), merge)

    def _merged(self, task: Callable[[Partition], T | None], merge: Callable[[T, T], T]) -> T:
        result = merged(self.passes.map(task, self.table.partitions), merge)
        if result is None:
            raise no_rows()
        return result

    def blocks(self, *, dense: bool = False) -> Iterator[TableBlock]:
        for partition in self.table.partitions:
            yield from self.reader(dense)(partition)

    def folds(self, count: int, seed: int) -> Callable[[Block], Array]:
        split = self.split or split_for(self.selection, self.table, self.passes)
        # Seeds past 2^32 are not a validation's, whose held-out rows would otherwise line up with a fold.
        how = even_shares(count), self.selection, self.table, self.passes
        try:
            return partial(_fold_of, replace(split, seed=seed + 2**32).cut(*how))
        except Invalid:  # Too few distinct dates or rows for so many folds.
            return partial(_fold_of, Split(seed + 2**32).cut(*how))


def _fold_of(split: Split, block: Block) -> Array:
    assert isinstance(block, TableBlock)
    return split.part(split.keys(block.partition, block.positions - block.partition.first_row))
