"""Tables in memory: a series' kept rows joined to new ones, and a formula's lags as columns."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from service.features.binding import Binding
from service.features.schema import Feature
from service.numerics.arrays import Array
from service.rows.grouping import with_key_levels
from service.tabular.schema import Column, ColumnType, TableInfo
from service.tabular.table import HeldPartition, Table

ROWS = "(rows)"
"""The column of a table of steps that says how many transactions each stands for."""
_PARTITION_ROWS = 1 << 18


class Cells(NamedTuple):
    """A column's values. Those of text are positions among its `levels`, and NaN is missing in all."""

    type: ColumnType
    values: Array
    levels: Sequence[str] = ()
    timezone: str | None = None

    @staticmethod
    def of(feature: Feature, values: Array) -> "Cells":
        """The source column that gives a feature these values."""
        if feature.type == "category" and feature.level_type != "category":
            values = np.append(feature.level_numbers, np.nan)[_codes(values)]
        levels = feature.levels if feature.source_type == "category" else ()
        return Cells(feature.source_type, values, levels, feature.timezone)

    @staticmethod
    def read(binding: Binding, stored: Array) -> "Cells":
        """A column as its table holds it."""
        values = np.where(stored < 0, np.nan, stored) if binding.texts else stored
        return Cells(binding.feature.source_type, values, binding.texts or (), binding.feature.timezone)

    def followed_by(self, other: "Cells") -> "Cells":
        if other.type != "category":
            return Cells(other.type, np.append(self.values, other.values), (), self.timezone)
        levels = sorted({*self.levels, *other.levels})
        places = dict(zip(levels, range(len(levels)), strict=True))
        parts = [np.array([*map(places.get, part.levels), np.nan])[_codes(part.values)] for part in (self, other)]
        return Cells("category", np.concatenate(parts), levels)


def read_columns(table: Table, names: Sequence[str]) -> list[Array]:
    """Whole columns, as `Partition.read` gives them."""
    parts = [partition.read(names) for partition in table.partitions]
    return [np.concatenate([part[place] for part in parts]) for place in range(len(names))]


def read_cells(table: Table, features: Sequence[Feature]) -> list[Cells]:
    """The features' source columns, in a table that was read through their schema."""
    table = with_key_levels(table, [feature.name for feature in features])
    bindings = [Binding.of(f, table.info.column(f.name), table.info.rows) for f in features]
    columns = read_columns(table, [binding.column for binding in bindings])
    return [Cells.read(binding, stored) for binding, stored in zip(bindings, columns, strict=True)]


def table_of(columns: Mapping[str, Cells]) -> Table:
    described = [
        Column(
            name=name, type=kind, missing=int(np.isnan(values).sum()), levels=list(levels) or None, timezone=timezone
        )
        for name, (kind, values, levels, timezone) in columns.items()
    ]
    stored = {
        name: _codes(cells.values) if cells.type == "category" else cells.values for name, cells in columns.items()
    }
    rows = len(next(iter(stored.values())))
    partitions = [
        HeldPartition({name: values[start:stop] for name, values in stored.items()}, start, stop - start)
        for start, stop in pairwise([*range(0, rows, _PARTITION_ROWS), rows])
    ]
    return Table(TableInfo(rows=rows, columns=described), partitions)


def _codes(positions: Array) -> Array:
    return np.nan_to_num(positions, nan=-1).astype(np.int32)
