"""How far a table runs in time, for a model that has no `time` of its own."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from service.features.binding import Binding
from service.features.schema import Feature
from service.model.fitted import FittedModel, LastDate
from service.numerics.arrays import Array
from service.rows.grouping import GroupFinder, KeyReader, with_key_levels
from service.rows.passes import Passes
from service.rows.series.tables import read_columns
from service.tabular.spelling import Spelling
from service.tabular.table import Partition, Table

_DATES_LOOKED_AT, _SHARE_IN_ORDER = 1_000, 0.9
_ROWS_AT_EACH_END, _LATEST_ROWS = 250_000, 20_000
# A group that is still going seldom has no row in the time in which the average one has so many.
_RECENT_ROWS = 5


class DatedRows(NamedTuple):
    """Some rows' dates, targets and groups, oldest first."""

    times: Array
    targets: Array
    groups: Array


def last_date(table: Table, target: str, passes: Passes) -> LastDate | None:
    """Of the rows with a target: by the first column of dates that they are in order of, or else by the first."""
    if not (
        names := [column.name for column in table.info.columns if column.type == "datetime" and not column.problem]
    ):
        return None
    gappy = column.name if (column := table.info.find(target)) and column.missing else None
    ends = np.array(list(passes.map(partial(_ends, names, gappy), table.partitions)))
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


def latest_rows(model: FittedModel, table: Table) -> DatedRows | None:
    """Of the table that the model was fitted on. None without dates, or if its target is no one real number."""
    date = model.last_date
    if date is None or date.first == date.last or model.target.type == "complex" or len(model.classes) > 2:
        return None
    # Either end of a large table may be the latest, or both a sample of all.
    late = table.info.rows - _ROWS_AT_EACH_END
    ends = replace(
        table, partitions=[p for p in table.partitions if not _ROWS_AT_EACH_END <= p.first_row <= late - p.rows]
    )
    times, targets = map(_numbers, read_columns(ends, [date.column, table.info.column(model.target.name).name]))
    rows = np.flatnonzero(~np.isnan(times + targets))
    if len(rows) > _LATEST_ROWS:
        rows = rows[times[rows] >= np.partition(times[rows], -_LATEST_ROWS)[-_LATEST_ROWS]]
    rows = rows[times[rows].argsort(stable=True)][-_LATEST_ROWS:]
    reader = _key_reader(model, table)
    stored = [column[rows] for column in read_columns(ends, reader.columns)] if reader.columns else []
    groups = model.groups.keys.find(reader.values(stored), len(rows))
    return DatedRows(*(each[groups >= 0] for each in (times[rows], targets[rows], groups)))


def with_recent_groups(date: LastDate, model: FittedModel, table: Table, passes: Passes) -> LastDate:
    """The date with a count of the model's groups that run to about the end of its table."""
    train = model.report.metrics.train
    share = max(_RECENT_ROWS * len(model.groups) / train.rows if train else 1, 0 if date.is_ordered else 0.1)
    recent = date.last - min(share, 1) * (date.last - date.first)
    return replace(date, recent=recent, recent_groups=groups_since(date.column, recent, model, table, passes))


def groups_since(column: str, since: float, model: FittedModel, table: Table, passes: Passes) -> int:
    """How many of the model's groups have a row with a target, dated so late by this column."""
    finder, found = GroupFinder(_key_reader(model, table), model.groups.keys), np.zeros(len(model.groups), bool)
    names = [column, table.info.column(model.target.name).name]
    for groups in passes.map(partial(_late_groups, names, since, finder), table.partitions):
        found[groups] = True
    return int(found.sum())


def _late_groups(names: list[str], since: float, finder: GroupFinder, partition: Partition) -> Array:
    dates, targets = partition.read(names)
    if not len(rows := np.flatnonzero(dates >= since)):
        return rows
    rows = rows[~np.isnan(_numbers(targets[rows]))]
    keys = finder.read.values([column[rows] for column in partition.read(finder.read.columns)])
    groups: Array = finder.keys.find(keys, len(rows))
    return np.asarray(groups[groups >= 0])


def _key_reader(model: FittedModel, table: Table) -> KeyReader:
    keys = model.groups.features
    info = with_key_levels(table, [key.name for key in keys]).info
    bindings = [Binding.of(key, info.column(key.name), info.rows) for key in keys]
    return KeyReader(tuple(each.column for each in bindings), tuple(each.lookup for each in bindings))


def _numbers(stored: Array) -> Array:
    """A column with NaN for what is missing, which a level's code has as a negative number."""
    return np.where(stored < 0, np.nan, stored) if stored.dtype.kind == "i" else stored


def _is_ordered(dates: Array) -> bool:
    steps = np.diff(dates[~np.isnan(dates)][:_DATES_LOOKED_AT])
    return bool(max(np.count_nonzero(steps >= 0), np.count_nonzero(steps <= 0)) >= _SHARE_IN_ORDER * len(steps))


def _ends(names: list[str], target: str | None, partition: Partition) -> list[tuple[float, float]]:
    known = ~np.isnan(_numbers(partition.read([target])[0])) if target else slice(None)
    columns = [dates[known] for dates in partition.read(names)]
    return [(np.fmin.reduce(dates, initial=np.inf), np.fmax.reduce(dates, initial=-np.inf)) for dates in columns]
