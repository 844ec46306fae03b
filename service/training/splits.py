"""Divides rows for validation. A row's part depends only on the row, so any machine can work it out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.numerics.arrays import Array
from service.tabular.table import Partition, Table
from service.training.passes import Passes
from service.training.request import Validation
from service.training.selection import Filter, Selection

# Parts have exact sizes up to this many rows. Past it their edges come from an evenly spaced sample.
_MOST_KEYS = 2_000_000


@dataclass(frozen=True)
class Split:
    """Rows are ranked by a key, either a column or a seeded hash of their position, and cut at `edges`."""

    seed: int
    order_by: str | None = None
    edges: tuple[float, ...] = ()

    def hashed(self, positions: Array) -> Array:
        # SplitMix64: every output bit depends on every input bit.
        bits = positions.astype(np.uint64) + np.uint64(self.seed * 0xD1B54A32D192ED03 % 2**64)
        bits *= np.uint64(0x9E3779B97F4A7C15)
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(multiplier)
        keys: Array = (bits >> np.uint64(11)).view(np.int64) * 2.0**-53
        return keys

    def keys(self, partition: Partition) -> Array:
        if self.order_by is None:
            return self.hashed(np.arange(partition.first_row, partition.first_row + partition.rows))
        (keys,) = partition.read([self.order_by])
        if (gaps := np.isnan(keys)).any():
            raise Invalid(
                "missing_value",
                f"Data row {partition.first_row + gaps.argmax() + 1}: {quoted(self.order_by)} is missing, "
                "so the row has no place in the order. Fill it in, or remove the row.",
            )
        return keys

    def part(self, keys: Array) -> Array:
        parts = np.zeros(len(keys), np.int8)
        for edge in self.edges:
            parts += keys >= edge
        return parts

    def part_at(self, positions: Array) -> Array:
        return self.part(self.hashed(positions))

    def among(self, parts: Sequence[int]) -> Filter:
        return partial(_among, self, np.isin(np.arange(len(self.edges) + 1), parts))

    def cut(self, shares: Sequence[float], selection: Selection, table: Table, passes: Passes) -> "Split":
        """With an edge after each of these shares of the selected rows."""
        stride = -(-table.info.rows // _MOST_KEYS)
        keys = np.concatenate(list(passes.map(partial(_keys, self, selection, stride), table.partitions)))
        keys.sort()
        ranks = [min(max(round(share * len(keys)), 1), len(keys) - 1) for share in shares]
        if len(keys) <= len(shares) or (np.diff(keys[[0, *ranks]]) <= 0).any():
            what = "usable rows" if self.order_by is None else f"distinct values of {quoted(self.order_by)}"
            raise Invalid("too_few_rows", f"There are too few {what} to make {len(shares) + 1} parts.")
        return replace(self, edges=tuple(keys[ranks].tolist()))


def even_shares(parts: int) -> list[float]:
    return [part / parts for part in range(1, parts)]


def rounds(validation: Validation, selection: Selection, table: Table, passes: Passes) -> list[tuple[Filter, Filter]]:
    """The training rows and the held-out rows of each round."""
    order_by = None if validation.order_by is None else table.info.column(validation.order_by).name
    # In time order the first part has no past to learn from, so it is never tested.
    parts = validation.folds + (order_by is not None) if validation.folds else 2
    shares = [1 - validation.holdout] if validation.holdout else even_shares(parts)
    split = Split(validation.seed, order_by).cut(shares, selection, table, passes)
    if validation.holdout or order_by is not None:
        return [(split.among(range(part)), split.among([part])) for part in range(1, parts)]
    return [(split.among([p for p in range(parts) if p != part]), split.among([part])) for part in range(parts)]


def _among(split: Split, wanted: Array, partition: Partition) -> Array:
    keep: Array = wanted[split.part(split.keys(partition))]
    return keep


def _keys(split: Split, selection: Selection, stride: int, partition: Partition) -> Array:
    return split.keys(partition)[selection.usable(partition)][::stride].copy()
