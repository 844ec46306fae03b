"""One group's rows as a table of their own, for plots and diagnostics, which then need to know nothing of groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from service.errors import Invalid
from service.features.binding import Binding
from service.model.groups import Groups
from service.numerics.arrays import Array
from service.rows.codes import with_all_levels
from service.tabular.schema import TableInfo
from service.tabular.table import Columns, Partition, Table


@dataclass(frozen=True)
class _SomeRows:
    partition: Partition
    picked: Array
    first_row: int
    rows: int

    def read(self, names: Sequence[str]) -> Columns:
        return [column[self.picked] for column in self.partition.read(names)]


def group_table(table: Table, groups: Groups, group: int) -> tuple[Table, Array | None]:
    """One group's rows of a table that was read through the model's schema, and where each stands in that."""
    if not groups.features:
        return table, None
    info = with_all_levels(table, [key.name for key in groups.features])
    keys = [Binding.of(key, info.column(key.name), info.rows) for key in groups.features]
    parts: list[_SomeRows] = []
    for partition in table.partitions:
        stored = zip(keys, partition.read([key.column for key in keys]), strict=True)
        picked = np.flatnonzero(
            groups.keys.find([key.convert(column) for key, column in stored], partition.rows) == group
        )
        if len(picked):
            parts.append(
                _SomeRows(partition, picked, parts[-1].first_row + parts[-1].rows if parts else 0, len(picked))
            )
    if not parts:
        raise Invalid("no_usable_rows", f"The dataset has no row where {groups.describe(group)}.")
    positions = np.concatenate([part.picked + part.partition.first_row for part in parts])
    names = {key.column for key in keys}
    # Ranges are the whole table's.
    columns = [replace(column, range=None) for column in table.info.columns if column.name not in names]
    return replace(table, info=TableInfo(rows=len(positions), columns=columns), partitions=parts), positions
