"""Finds a table's groups, and each row's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from service.errors import Invalid, listed, quoted
from service.features.binding import Binding, declared
from service.features.schema import Feature, InputSchema
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.groups.keys import GroupKeys
from service.numerics.arrays import Array
from service.numerics.grouped import distinct
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Columns, Partition, Table
from service.training.keys import key_column, with_all_levels
from service.training.passes import Passes, merged
from service.training.request import FitRequest


def group_columns(names: Sequence[str], info: TableInfo, limits: Limits) -> list[Column]:
    columns = [key_column(info, name, "group_by") for name in names]
    if len({column.name for column in columns}) < len(columns):
        raise Invalid("repeated_feature", "`group_by` names a column more than once.")
    _check_count(max((column.level_count or 0 for column in columns), default=0), names, limits)
    return columns


def check_grouping(keys: Sequence[Column], request: FitRequest, schema: InputSchema) -> None:
    for name in {key.name for key in keys} & {*schema.with_weights.names, schema.target.name}:
        detail = f"{quoted(name)} is in `group_by`, so it is constant in each group and can have no other part there."
        raise Invalid("invalid_option", f"{detail} Take it out of one or the other.")
    refused = (
        (schema.is_complex, "complex numbers."),
        (request.solver == "knn", "knn, which has no coefficients. Make the keys features instead."),
        (request.absorb, "`absorb`. Make that column a category among the features."),
    )
    for applies, what in refused:
        if applies:
            raise Invalid("invalid_option", f"`group_by` does not go with {what}")


def with_key_levels(table: Table, names: Sequence[str]) -> Table:
    return replace(table, info=with_all_levels(table, names))


@dataclass(frozen=True)
class KeyReader:
    """Reads the keys' values. It travels to where a pass runs, and so holds no texts."""

    columns: tuple[str, ...]
    lookups: tuple[Array | None, ...]

    def __call__(self, partition: Partition) -> Columns:
        return self.values(partition.read(self.columns))

    def values(self, stored: Columns) -> Columns:
        pairs = zip(stored, self.lookups, strict=True)
        return [column if lookup is None else lookup.take(column) for column, lookup in pairs]


@dataclass(frozen=True)
class GroupFinder:
    """Gives each row's group, or -1 where a key is missing."""

    read: KeyReader
    keys: GroupKeys

    def __call__(self, partition: Partition) -> Array:
        if self._by_code is None:
            return self.keys.find(self.read(partition))
        return self._by_code.take(partition.read(self.read.columns)[0])

    @cached_property
    def _by_code(self) -> Array | None:
        """Under one key of text, each of the table's codes has its group."""
        first, *further = self.read.lookups
        return None if further or first is None else self.keys.find([first])


@dataclass(frozen=True)
class Grouping:
    """How a table's rows fall into groups."""

    features: tuple[Feature, ...]
    keys: GroupKeys
    finder: GroupFinder
    places: Array
    """Where each group of the version before now stands."""
    gappy: tuple[str, ...]
    """The key columns that lack a value somewhere."""


def find_groups(
    names: Sequence[str], table: Table, passes: Passes, limits: Limits, before: FittedModel | None = None
) -> Grouping:
    """With the version `before`, its groups too."""
    info = with_all_levels(table, names)
    columns, old = group_columns(names, info, limits), before.groups if before else None
    known = old.features if old else [declared(column)._replace(levels=(), is_key=True) for column in columns]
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
    if old:
        pairs = zip(features, old.features, old.keys.values, strict=True)
        earlier = np.array([now.lookup(was.levels)[at.astype(int)] if was.levels else at for now, was, at in pairs])
    found = merged(passes.map(partial(_distinct_keys, read), table.partitions), union)
    assert found is not None
    if not found.size:
        raise Invalid("no_usable_rows", f"No row has a value in each of {listed(names)}.")
    keys = GroupKeys(union(earlier, found))
    gappy = tuple(column.name for column in columns if column.missing)
    return Grouping(features, keys, GroupFinder(read, keys), keys.find(earlier), gappy)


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
