"""Keeps a caller who may not see rows from setting a few of them apart, by one filter or by the difference of two."""

from collections.abc import Iterator

import numpy as np

from service.analysis.effects.averaged import Averaged, cells, values_at
from service.errors import Invalid
from service.features.transforms import Expression
from service.monitoring.figures import FEWEST_ROWS
from service.numerics.arrays import Array
from service.rows.chosen import Computed
from service.rows.passes import Passes, merged
from service.tabular.table import Partition


def check_coarse(rows: Averaged, with_actual: bool, passes: Passes) -> None:
    """Refuses a request that tells apart fewer than `FEWEST_ROWS` rows, whether it keeps them or leaves them out.

    What tells rows apart is each comparison of `where`. Where their actual targets are summed it is each value of its
    columns and of `by`, so that no other request about those columns can differ from this one by only a few rows.
    """
    if with_actual:
        names = [*(rows.condition.columns() if rows.condition else ()), *(column.name for column in rows.by)]
        probes = list(map(Expression.column, names))
    else:
        probes = list(_comparisons(rows.condition)) if rows.condition else []
    if not probes:
        return
    read, computed = rows.reader(filtered=False), [Computed.of(probe, rows.table) for probe in dict.fromkeys(probes)]

    def counted(partition: Partition) -> Array:
        picked, _ = read(partition)
        columns = values_at((each.values(partition)[0] for each in computed), partition, picked)
        return _summed(np.array([*columns, np.ones(len(picked.y))]))

    counts = merged(passes.map(counted, rows.table.partitions), lambda ours, theirs: _summed(np.hstack([ours, theirs])))
    if counts is not None and (counts[-1] < FEWEST_ROWS).any():
        cause = "The values of the columns in `where` and `by`" if with_actual else "The comparisons in `where`"
        detail = f"{cause} set fewer than {FEWEST_ROWS} rows apart from the rest, so this needs the scope `rows`."
        raise Invalid("forbidden", detail)


def _comparisons(condition: Expression) -> Iterator[Expression]:
    if condition.function in ("&", "|", "!"):
        for argument in condition.arguments:
            yield from _comparisons(argument)
    else:
        yield condition


def _summed(table: Array) -> Array:
    """Columns × rows with the like rows made one, and their last column, a count, added up."""
    if not table.shape[1]:
        return table
    order, ends = cells(list(table[:-1]), table.shape[1])
    return np.vstack([table[:-1, order[ends[:-1]]], np.add.reduceat(table[-1, order], ends[:-1])])
