"""One group's rows as a table of their own, for plots and diagnostics, which then need to know nothing of groups."""

from dataclasses import replace

import numpy as np

from service.errors import Invalid
from service.features.binding import Binding
from service.model.groups import Groups
from service.numerics.arrays import Array
from service.rows.codes import with_all_levels
from service.rows.passes import LocalPasses
from service.rows.subsets import subset
from service.tabular.schema import TableInfo
from service.tabular.table import Partition, Table


def group_table(table: Table, groups: Groups, group: int) -> Table:
    """One group's rows of a table that was read through the model's schema."""
    if not groups.features:
        return table
    info = with_all_levels(table, [key.name for key in groups.features])
    keys = [Binding.of(key, info.column(key.name), info.rows) for key in groups.features]
    names = [key.column for key in keys]

    def of_group(partition: Partition) -> Array:
        values = list(map(Binding.convert, keys, partition.read(names)))
        return np.asarray(groups.keys.find(values, partition.rows) == group)

    own = subset(table, of_group, LocalPasses())
    if not own.info.rows:
        raise Invalid("no_usable_rows", f"The dataset has no row where {groups.describe(group)}.")
    columns = [column for column in own.info.columns if column.name not in names]
    return replace(own, info=TableInfo(rows=own.info.rows, columns=columns))
