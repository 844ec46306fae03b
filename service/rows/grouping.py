"""Finds a table's groups, and each row's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from service.errors import Invalid, listed
from service.features.binding import Binding, declared
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.groups import ONE_GROUP, GroupKeys, Groups
from service.numerics.arrays import Array
from service.numerics.distinct import distinct
from service.rows.codes import key_column, with_all_levels
from service.rows.passes import Passes, merged
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Columns, Partition, Table


def group_columns(names: Sequence[str], info: TableInfo, limits: Limits) -> list[Column]:
    columns = [key_column(info, name, "group_by") for name in names]
    if len({column.name for column in columns}) < len(columns):
        raise Invalid("repeated_feature", "`group_by` names a column more than once.")
    _check_count(max((column.level_count or 0 for column in columns), default=0), names, limits)
    return columns


def with_key_levels(table: Table, names: Sequence[str]) -> Table:
    return replace(table, info=with_all_levels(table, names))


@dataclass(frozen=True)
class KeyReader:
    """A reader of the keys' values. It travels to where a pass runs, and so holds no texts."""

    columns: tuple[str, ...]
    lookups: tuple[Array | None, ...]

    def __call__(self, partition: Partition) -> Columns:
        return self.values(partition.read(self.columns)) if self.columns else []

    def values(self, stored: Columns) -> Columns:
        pairs = zip(stored, self.lookups, strict=True)
        return [column if lookup is None else lookup.take(column) for column, lookup in pairs]


@dataclass(frozen=True)
class GroupFinder:
    """A function that gives each row's group, or -1 where a key is missing."""

    read: KeyReader
    keys: GroupKeys

    def __call__(self, partition: Partition) -> Array:
        if self._by_code is None:
            return self.keys.find(self.read(partition), partition.rows)
        return self._by_code.take(partition.read(self.read.columns)[0])

    @cached_property
    def _by_code(self) -> Array | None:
        """The group of each of the table's codes, where the one key is text."""
        first, *further = self.read.lookups or [None]
        return None if further or first is None else self.keys.find([first], len(first))


@dataclass(frozen=True)
class Grouping:
    """How a table's rows fall into groups."""

    groups: Groups
    finder: GroupFinder
    places: Array
    """Where each group of the version before now stands."""
    gappy: tuple[str, ...]
    """The key columns that lack a value somewhere."""


def find_groups(
    names: Sequence[str], table: Table, passes: Passes, limits: Limits, before: FittedModel | None = None
) -> Grouping:
    """The table's groups by these keys, and those of the version `before`."""
    if not names:
        return Grouping(ONE_GROUP, GroupFinder(KeyReader((), ()), ONE_GROUP.keys), np.zeros(1, np.intp), ())
    info = with_all_levels(table, names)
    columns, old = group_columns(names, info, limits), before.groups if before else None
    known = (
        old.features if old is not None else [declared(column)._replace(levels=(), is_key=True) for column in columns]
    )
    features = tuple(
        feature._replace(levels=tuple(sorted({*feature.levels, *(column.levels or ())})))
        if feature.type == "category"
        else feature
        for feature, column in zip(known, columns, strict=True)
    )
    lookups = (Binding.of(f, column, info.rows).lookup for f, column in zip(features, columns, strict=True))
    read = KeyReader(tuple(column.name for column in columns), tuple(lookups))

    def union(first: Array, second: Array) -> Array:
        values = GroupKeys.of(np.hstack([first, second])).values
        _check_count(values.shape[1], names, limits)
        return values

    earlier = np.zeros((len(features), 0))
    if old is not None:
        pairs = zip(features, old.features, old.keys.values, strict=True)
        earlier = np.array([now.lookup(was.levels)[at.astype(int)] if was.levels else at for now, was, at in pairs])
    found = merged(passes.map(partial(_distinct_keys, read), table.partitions), union)
    assert found is not None
    if not found.size:
        raise Invalid("no_usable_rows", f"No row has a value in each of {listed(names)}.")
    keys = GroupKeys(union(earlier, found))
    gappy = tuple(column.name for column in columns if column.missing)
    return Grouping(Groups(features, keys), GroupFinder(read, keys), keys.find(earlier, earlier.shape[1]), gappy)


def _distinct_keys(read: KeyReader, partition: Partition) -> Array:
    stored = partition.read(read.columns)
    return GroupKeys.of(read.values([distinct(stored[0])] if len(stored) == 1 else stored)).values


def _check_count(count: int, names: Sequence[str], limits: Limits) -> None:
    if count > limits.max_groups:
        raise Invalid(
            "too_many_groups",
            f"{listed(names)} would make more than {limits.max_groups:,} groups (FITLINE_MAX_GROUPS). "
            "Group by something coarser.",
        )
