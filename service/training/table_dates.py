"""How far a table runs in time, for a model that has no `time` of its own."""

from functools import partial

import numpy as np

from service.features.schema import Feature
from service.model.fitted import LastDate
from service.numerics.arrays import Array
from service.rows.passes import Passes
from service.tabular.spelling import Spelling
from service.tabular.table import Partition, Table

_DATES_LOOKED_AT, _SHARE_IN_ORDER = 1_000, 0.9


def last_date(table: Table, passes: Passes) -> LastDate | None:
    """By the first column of dates that the rows are in order of, or else by the first."""
    if not (
        names := [column.name for column in table.info.columns if column.type == "datetime" and not column.problem]
    ):
        return None
    ends = np.array(list(passes.map(partial(_ends, names), table.partitions)))
    firsts, lasts = ends[..., 0].min(axis=0).tolist(), ends[..., 1].max(axis=0).tolist()
    found = [
        # The date of an export is the same in every row, and says nothing of their order.
        LastDate(name, first, last, first < last and _is_ordered(dates))
        for name, first, last, dates in zip(names, firsts, lasts, table.partitions[0].read(names), strict=True)
        if first <= last
    ]
    return max(found, key=lambda date: date.is_ordered, default=None)


def date_feature(table: Table, name: str) -> Feature:
    """It shows such dates on the clock of the table's own column."""
    column = table.info.find(name)
    return Feature(name, "datetime", spelling=Spelling(timezone=column.timezone if column else None))


def _is_ordered(dates: Array) -> bool:
    steps = np.diff(dates[~np.isnan(dates)][:_DATES_LOOKED_AT])
    return bool(max(np.count_nonzero(steps >= 0), np.count_nonzero(steps <= 0)) >= _SHARE_IN_ORDER * len(steps))


def _ends(names: list[str], partition: Partition) -> list[tuple[float, float]]:
    columns = partition.read(names)
    return [(np.fmin.reduce(dates, initial=np.inf), np.fmax.reduce(dates, initial=-np.inf)) for dates in columns]
