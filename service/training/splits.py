"""Divides rows for validation. A row's part depends only on the row, so any machine can work it out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.numerics.arrays import Array
from service.numerics.hashing import uniform_hash
from service.tabular.table import Columns, Partition, Table
from service.training.passes import Passes
from service.training.request import Validation
from service.training.selection import Filter, Selection, cut

# Parts have exact sizes up to this many rows. Past it their edges come from an evenly spaced sample.
_MOST_KEYS = 2_000_000
_FEWEST_DISTINCT_ROWS = 20
_EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Split:
    """Rows are ranked by a key, and cut at `edges`. The key is a column, or else a seeded hash."""

    seed: int = 0
    order_by: str | None = None
    columns: tuple[str, ...] = ()
    """The hash is of these, so that identical rows stay together. With none it is of the row's position."""
    edges: tuple[float, ...] = ()

    def keys(self, partition: Partition, rows: Array | slice = _EVERY_ROW) -> Array:
        if self.order_by is None:
            if self.columns:
                return uniform_hash(_digests(cut(partition.read(self.columns), rows)), self.seed)
            return uniform_hash(np.arange(partition.first_row, partition.first_row + partition.rows)[rows], self.seed)
        (keys,) = partition.read([self.order_by])
        if (gaps := np.isnan(keys)).any():
            raise Invalid(
                "missing_value",
                f"Data row {partition.first_row + gaps.argmax() + 1}: {quoted(self.order_by)} is missing, "
                "so the row has no place in the order. Fill it in, or remove the row.",
            )
        return np.asarray(keys[rows])

    def part(self, keys: Array) -> Array:
        parts = np.zeros(len(keys), np.int8)
        for edge in self.edges:
            parts += keys >= edge
        return parts

    def among(self, parts: Sequence[int]) -> Filter:
        return partial(_among, self, np.isin(np.arange(len(self.edges) + 1), parts))

    def cut(self, shares: Sequence[float], selection: Selection, table: Table, passes: Passes) -> "Split":
        """With an edge after each of these shares of the selected rows, or as near as rows that tie allow."""
        stride = -(-table.info.rows // _MOST_KEYS)
        keys = np.concatenate(list(passes.map(partial(_keys, self, selection, stride), table.partitions)))
        keys.sort()
        ranks = [min(max(round(share * len(keys)), 1), len(keys) - 1) for share in shares]
        if len(keys) > len(shares) and (np.diff(keys[[0, *ranks]]) <= 0).any():
            keys = np.unique(keys)
            ranks = [min(max(round(share * len(keys)), 1), len(keys) - 1) for share in shares]
        if len(keys) <= len(shares) or (np.diff(keys[[0, *ranks]]) <= 0).any():
            what = "usable rows" if self.order_by is None else f"distinct values of {quoted(self.order_by)}"
            raise Invalid("too_few_rows", f"There are too few {what} to make {len(shares) + 1} parts.")
        return replace(self, edges=tuple(keys[ranks].tolist()))


def split_for(selection: Selection, table: Table, passes: Passes, validation: Validation | None = None) -> Split:
    """In the validation's order, or else at random, with copies of a row kept together."""
    if validation and validation.order_by is not None:
        return Split(validation.seed, table.info.column(validation.order_by).name)
    names = (*(binding.column for binding in selection.features), selection.target.column)
    return Split(validation.seed if validation else 0, columns=names if _has_copies(names, table, passes) else ())


def even_shares(parts: int) -> list[float]:
    return [part / parts for part in range(1, parts)]


def rounds(
    validation: Validation, split: Split, selection: Selection, table: Table, passes: Passes
) -> list[tuple[Filter, Filter]]:
    """The training rows and the held-out rows of each round."""
    # In time order the first part has no past to learn from, so it is never tested.
    parts = validation.folds + (split.order_by is not None) if validation.folds else 2
    shares = [1 - validation.holdout] if validation.holdout else even_shares(parts)
    split = split.cut(shares, selection, table, passes)
    if validation.holdout or split.order_by is not None:
        return [(split.among(range(part)), split.among([part])) for part in range(1, parts)]
    return [(split.among([p for p in range(parts) if p != part]), split.among([part])) for part in range(parts)]


def _has_copies(names: tuple[str, ...], table: Table, passes: Passes) -> bool:
    """Whether rows repeat as copies. Where features repeat with other targets too, rows are alike by chance."""
    stride = -(-table.info.rows // _MOST_KEYS)

    def distinct(columns: tuple[str, ...]) -> tuple[int, int]:
        digests = np.sort(
            np.concatenate(list(passes.map(partial(_sampled_digests, columns, stride), table.partitions)))
        )
        return int(np.count_nonzero(np.diff(digests))) + 1, len(digests)

    # A few columns settle it for most tables, at a fraction of the cost.
    for columns in dict.fromkeys([names[-3:], names]):
        rows, total = distinct(columns)
        if rows >= total:
            return False
    return len(names) > 1 and rows >= _FEWEST_DISTINCT_ROWS and distinct(names[:-1])[0] >= 0.8 * rows


def _digests(columns: Columns) -> Array:
    digests = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # Adding zero makes -0.0 and 0.0 one value.
        digests ^= (column.real + np.pi * column.imag + 0.0 if column.dtype.kind == "c" else column + 0.0).view(
            np.uint64
        )
        digests ^= digests >> np.uint64(32)
        digests *= np.uint64(0x9E3779B97F4A7C15)
    return digests


def _sampled_digests(names: tuple[str, ...], stride: int, partition: Partition) -> Array:
    """Sampled by their own value, so that copies are in or out together."""
    digests = _digests(partition.read(names))
    return digests if stride == 1 else digests[(digests >> np.uint64(33)) % np.uint64(stride) == 0]


def _among(split: Split, wanted: Array, partition: Partition) -> Array:
    keep: Array = wanted[split.part(split.keys(partition))]
    return keep


def _keys(split: Split, selection: Selection, stride: int, partition: Partition) -> Array:
    return split.keys(partition)[selection.usable(partition)][::stride].copy()
