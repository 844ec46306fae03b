"""Divides each group's rows for validation, as they would be divided alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.numerics.arrays import Array
from service.numerics.hashing import uniform_hash
from service.tabular.table import Columns, Partition, Table
from service.training.groups.keys import GroupFinder
from service.training.passes import Passes
from service.training.request import Validation
from service.training.selection import Selection
from service.training.splits import Split, even_shares, split_for


@dataclass(frozen=True)
class GroupSplit:
    """Arrays with an entry for each of a table's rows."""

    split: Split
    groups: Array
    """-1 where a key is missing."""
    y: Array
    """NaN where the row is not usable."""
    weights: Array
    rounds: list[tuple[Array, Array]]
    """The training rows and the held-out ones. A group that is too small to divide is never held out."""


def split_groups(
    validation: Validation, selection: Selection, finder: GroupFinder, table: Table, passes: Passes
) -> GroupSplit:
    split = split_for(selection, table, passes, validation)
    parts = passes.map(partial(_read, split, selection, finder), table.partitions)
    groups, keys, y, weights = map(np.concatenate, zip(*parts, strict=True))
    if split.order_by is None and not split.columns:
        order = groups.argsort(stable=True)
        keys[order] = uniform_hash(np.arange(len(order)) - groups[order].searchsorted(groups[order]), split.seed)
    y[groups < 0] = np.nan
    count = validation.folds + (split.order_by is not None) if validation.folds else 2
    shares = [1 - validation.holdout] if validation.holdout else even_shares(count)
    part, usable = np.full(len(y), -1, np.int8), np.flatnonzero(~np.isnan(y))
    part[usable] = _parts(groups[usable], keys[usable], np.array(shares), len(finder.keys))
    if part.max() < 0:
        what = "usable rows" if split.order_by is None else f"distinct values of {quoted(split.order_by)}"
        raise Invalid("too_few_rows", f"Every group has too few {what} to make {count} parts.")
    if validation.holdout or split.order_by is not None:
        rounds = [(part < tested, part == tested) for tested in range(1, count)]
    else:
        rounds = [(part != tested, part == tested) for tested in range(count)]
    return GroupSplit(split, groups, y, weights, rounds)


def _read(split: Split, selection: Selection, finder: GroupFinder, partition: Partition) -> list[Array]:
    picked, (y, weights) = selection.read(partition), np.full((2, partition.rows), np.nan)
    rows = picked.positions - partition.first_row
    y[rows], weights[rows] = picked.y, 1 if picked.weights is None else picked.weights
    return [finder(partition), split.keys(partition), y, weights]


def _parts(groups: Array, keys: Array, shares: Array, size: int) -> Array:
    """`Split.cut` within each group; -1 in one that cannot be cut."""
    order = np.lexsort((keys, groups))
    differs = (np.diff(keys[order], prepend=np.nan) != 0) | (np.diff(groups[order], prepend=-1) != 0)
    edges = np.full((len(shares), size), np.nan)
    for ranked in (order[differs], order):
        counts = np.bincount(groups[ranked], minlength=size)
        ranks = np.vstack([np.zeros(size), np.clip(np.rint(shares[:, None] * counts), 1, counts - 1)])
        found = keys[ranked].take(counts.cumsum() - counts + ranks.astype(np.intp), mode="clip")
        edges = np.where((counts > len(shares)) & (np.diff(found, axis=0) > 0).all(axis=0), found[1:], edges)
    parts: Array = -np.isnan(edges[0]).astype(np.int8)[groups]
    for edge in edges:
        parts += keys >= edge[groups]
    return parts


@dataclass(frozen=True)
class _Marked:
    """A partition that carries its own share of a choice of rows, so that a task need not carry all of it."""

    partition: Partition
    first_row: int
    rows: int
    marks: Array

    def read(self, names: Sequence[str]) -> Columns:
        return self.partition.read(names)


def marking(table: Table, rows: Array) -> Table:
    """The same table, in which the filter `marked` keeps just the rows that are true here."""
    parts = [_Marked(p, p.first_row, p.rows, rows[p.first_row : p.first_row + p.rows]) for p in table.partitions]
    return replace(table, partitions=parts)


def marked(partition: Partition) -> Array:
    assert isinstance(partition, _Marked)
    return partition.marks
