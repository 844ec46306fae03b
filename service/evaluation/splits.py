"""Divides rows for validation. A row's part depends only on the row, so any machine can work it out."""

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.errors import Invalid, quoted
from service.numerics.arrays import Array
from service.numerics.distinct import distinct
from service.numerics.hashing import row_digests, uniform_hash
from service.rows.chosen import WithColumn
from service.rows.grouping import GroupFinder
from service.rows.passes import Passes
from service.rows.selection import Filter, Selection, cut
from service.tabular.schema import TableInfo
from service.tabular.table import Partition, Table

# Parts have exact sizes up to this many rows. Past it their edges come from an evenly spaced sample.
_MOST_KEYS = 2_000_000
_FEWEST_DISTINCT_ROWS = 20
# With fewer, the clusters that are left to train on could not give clustered errors.
_FEWEST_CLUSTERS = 4
_EVERY_ROW = slice(None)
# Below this, a fifth of the rows would decide a comparison by luck, so each fifth takes its turn.
_FEW_ROWS = 5_000
_PART = "\0part"
"""The name of the column in which a table of groups carries each row's part. No upload can have it."""


class Validation(BaseModel):
    """Give `holdout` or `folds`. The scores go to `metrics.test`."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    holdout: float | None = Field(default=None, gt=0, lt=1, description="The share of rows to hold out.")
    folds: int | None = Field(default=None, ge=2, le=100)
    seed: int = Field(default=0, ge=0, lt=2**32)
    order_by: str | None = Field(
        default=None, description="A date or number column: test on later rows only, instead of random ones."
    )
    refit: bool = Field(default=False, description="After a holdout, fit the final coefficients on all rows.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.holdout is None) == (self.folds is None):
            raise ValueError("give either holdout or folds")
        return self


@dataclass(frozen=True)
class Split:
    """A ranking of rows by a key, and the `edges` at which it is cut. The key is a column, or else a seeded hash."""

    seed: int = 0
    order_by: str | None = None
    columns: tuple[str, ...] = ()
    """The hash is of these, so that rows which share them stay together. With none it is of the position."""
    edges: tuple[float, ...] = ()

    def keys(self, partition: Partition, rows: Array | slice = _EVERY_ROW) -> Array:
        if self.order_by is None:
            if self.columns:
                return uniform_hash(row_digests(cut(partition.read(self.columns), rows)), self.seed)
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

    def parts(self, partition: Partition) -> Array:
        return self.part(self.keys(partition))

    def cut(self, shares: Sequence[float], selection: Selection, table: Table, passes: Passes) -> "Split":
        """The split with an edge after each of these shares of the selected rows."""
        stride = -(-table.info.rows // _MOST_KEYS)
        keys = np.sort(np.concatenate(list(passes.map(partial(_keys, self, selection, stride), table.partitions))))
        return replace(self, edges=tuple(self._edges(keys, np.zeros(len(keys), np.intp), shares, 1)[:, 0].tolist()))

    def within(
        self, finder: GroupFinder, shares: Sequence[float], selection: Selection, table: Table, passes: Passes
    ) -> Array:
        """Each row's part when every group is cut as it would be alone; -1 in a group that is too small for that."""
        parts = passes.map(partial(_grouped_keys, self, selection, finder), table.partitions)
        groups, keys, usable = map(np.concatenate, zip(*parts, strict=True))
        if self.order_by is None and not self.columns:
            order = groups.argsort(stable=True)
            keys[order] = uniform_hash(np.arange(len(order)) - groups[order].searchsorted(groups[order]), self.seed)
        rows = np.flatnonzero(usable & (groups >= 0))
        rows = rows[np.lexsort((keys[rows], groups[rows]))]
        edges = self._edges(keys[rows], groups[rows], shares, len(finder.keys))
        found: Array = -(np.isnan(edges[0])[groups] | (groups < 0)).astype(np.int8)
        for edge in edges:
            found += (keys >= edge[groups]) & (groups >= 0)
        return found

    def _edges(self, keys: Array, groups: Array, shares: Sequence[float], size: int) -> Array:
        """The edges × groups, of keys in order of group and key: as near the shares as rows that tie allow."""
        edges = np.full((len(shares), size), np.nan)
        differs = (np.diff(keys, prepend=np.nan) != 0) | (np.diff(groups, prepend=-1) != 0)
        for ranked, owners in ((keys[differs], groups[differs]), (keys, groups)) if len(keys) else ():
            counts = np.bincount(owners, minlength=size)
            ranks = np.vstack([np.zeros(size), np.clip(np.rint(np.outer(shares, counts)), 1, counts - 1)])
            found = ranked.take(counts.cumsum() - counts + ranks.astype(np.intp), mode="clip")
            edges = np.where((counts > len(shares)) & (np.diff(found, axis=0) > 0).all(axis=0), found[1:], edges)
        if np.isnan(edges).all():
            what = "usable rows" if self.order_by is None else f"distinct values of {quoted(self.order_by)}"
            subject = "There are" if size == 1 else "Every group has"
            raise Invalid("too_few_rows", f"{subject} too few {what} to make {len(shares) + 1} parts.")
        return edges


@dataclass(frozen=True)
class Round:
    """One round of a validation: the rows to fit on, and those that are held out. By default, all are fitted."""

    training: tuple[Filter, ...] = ()
    testing: tuple[Filter, ...] = ()
    split: Split | None = None
    """How the validation ranks rows, which a solver's own folds follow."""
    parts: Array | None = None
    """Each row's part, where that depends on the other rows of its group."""

    def marked(self, table: Table) -> Table:
        """The table as the filters need it. Each partition carries its own rows' parts, so no task carries all."""
        if self.parts is None:
            return table
        shares = ((p, self.parts[p.first_row : p.first_row + p.rows]) for p in table.partitions)
        parts = [WithColumn(p, p.first_row, p.rows, _PART, partial(_given, own)) for p, own in shares]
        return replace(table, partitions=parts)

    @property
    def columns(self) -> list[str]:
        """What the filters and the split read, beside the features and the target."""
        return [_PART] * (self.parts is not None) + [name for name in [self.split and self.split.order_by] if name]

    def whole(self) -> "Round":
        """The last fit of a validation, on all its rows."""
        return Round(split=self.split)


ALL_ROWS = Round()


def divide(
    validations: Sequence[Validation], selection: Selection, finder: GroupFinder, table: Table, passes: Passes
) -> list[Round]:
    """The rounds of the first of these validations that the rows allow, held out within each group."""
    for validation in validations[:-1]:
        with suppress(Invalid):
            return divide([validation], selection, finder, table, passes)
    validation = validations[-1]
    return rounds(validation, split_for(selection, table, passes, validation), selection, table, passes, finder)


def default_validations(info: TableInfo, features: Container[str]) -> list[Validation]:
    """The ways to divide rows for a comparison, best first: by a date, and else at random."""
    dates = [c.name for c in info.columns if c.type == "datetime" and not c.missing and not c.problem]
    dates.sort(key=lambda name: name not in features)
    at_random = [Validation(folds=5)] * (info.rows <= _FEW_ROWS) + [Validation(holdout=0.2)]
    return [Validation(holdout=0.2, order_by=name) for name in dates[:1]] + at_random


def split_for(selection: Selection, table: Table, passes: Passes, validation: Validation | None = None) -> Split:
    """The split in the validation's order, or else at random, with a cluster, or copies of a row, kept together."""
    if validation and validation.order_by is not None:
        return Split(validation.seed, table.info.column(validation.order_by).name)
    names = (*(binding.column for binding in selection.features), selection.target.column)
    # A cluster that has an effect of its own could not be predicted if it were held out whole.
    taken = {*names, *(coding.column for coding in selection.codings.absorbed)}
    for cluster in selection.codings.clusters:
        if validation and cluster.column not in taken and cluster.count >= max(validation.folds or 0, _FEWEST_CLUSTERS):
            return Split(validation.seed, columns=(cluster.column,))
    return Split(validation.seed if validation else 0, columns=names if _has_copies(names, table, passes) else ())


def even_shares(parts: int) -> list[float]:
    return [part / parts for part in range(1, parts)]


def rounds(
    validation: Validation,
    split: Split,
    selection: Selection,
    table: Table,
    passes: Passes,
    finder: GroupFinder | None = None,
) -> list[Round]:
    # In time order the first part has no past to learn from, so it is never tested.
    count = validation.folds + (split.order_by is not None) if validation.folds else 2
    how = [1 - validation.holdout] if validation.holdout else even_shares(count), selection, table, passes
    parts = split.within(finder, *how) if finder and finder.read.columns else None
    find = split.cut(*how).parts if parts is None else _marked_parts
    in_order = bool(validation.holdout or split.order_by is not None)
    every = np.append(np.arange(count), -1)  # The last entry is that of a group which only trains.

    def round_for(tested: int) -> Round:
        training = every < tested if in_order else every != tested
        return Round((partial(_among, find, training),), (partial(_among, find, every == tested),), split, parts)

    return list(map(round_for, range(in_order, count)))


def _given(parts: Array, _partition: Partition) -> Array:
    return parts


def _marked_parts(partition: Partition) -> Array:
    return np.asarray(partition.read([_PART])[0])


def _has_copies(names: tuple[str, ...], table: Table, passes: Passes) -> bool:
    """Whether rows repeat as copies. Where features repeat with other targets too, rows are alike by chance."""
    stride = -(-table.info.rows // _MOST_KEYS)

    def counts(columns: tuple[str, ...]) -> tuple[int, int]:
        """How many of the sampled rows differ in these columns, and how many there are."""
        digests = np.concatenate(list(passes.map(partial(_sampled_digests, columns, stride), table.partitions)))
        return len(distinct(digests)), len(digests)

    # A few columns settle it for most tables, at a fraction of the cost.
    for columns in dict.fromkeys([names[-3:], names]):
        rows, total = counts(columns)
        if rows >= total:
            return False
    return len(names) > 1 and rows >= _FEWEST_DISTINCT_ROWS and counts(names[:-1])[0] >= 0.8 * rows


def _sampled_digests(names: tuple[str, ...], stride: int, partition: Partition) -> Array:
    """Digests that are sampled by their own value, so that copies are in or out together."""
    digests = row_digests(partition.read(names))
    return digests if stride == 1 else digests[(digests >> np.uint64(33)) % np.uint64(stride) == 0]


def _among(parts: Callable[[Partition], Array], wanted: Array, partition: Partition) -> Array:
    keep: Array = wanted[parts(partition)]
    return keep


def _grouped_keys(split: Split, selection: Selection, finder: GroupFinder, partition: Partition) -> list[Array]:
    return [finder(partition), split.keys(partition), selection.usable(partition)]


def _keys(split: Split, selection: Selection, stride: int, partition: Partition) -> Array:
    return split.keys(partition)[selection.usable(partition)][::stride].copy()
