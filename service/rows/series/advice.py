"""What would make a table's rows a time series. Each cure is named only where the rows show that it works."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import cast

import numpy as np

from service.clocks import zones_that_repeat
from service.errors import Invalid, listed, quoted
from service.features.binding import declared
from service.features.schema import Feature, InputSchema
from service.model.estimators.series.rows import SeriesRows
from service.numerics.arrays import Array
from service.numerics.calendars.calendar import Calendar, named_step
from service.rows.series.derived import time_from_parts
from service.rows.series.ordering import Layout, arrange
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Table

# The first rows tell enough, and the first columns: each pair of those is tried as keys.
_MOST_ROWS, _MOST_COLUMNS = 50_000, 8
# A group needs this many rows for an equation of its own.
_FEWEST_IN_GROUP = 6
# Repeats in a smaller share of the rows than this may be slips.
_RARE = 0.02
_YEAR = re.compile(r"(?<![0-9])(19|20)[0-9]{2}(?![0-9])")


def for_repeats(table: Table, time: Column, repeated: Array, keys: Sequence[str], taken: Sequence[str]) -> str:
    """The cures for a table whose series have those times more than once. `taken` columns have another part."""
    if time.type == "datetime" and time.timezone is None and (zones := zones_that_repeat(repeated, each=True)):
        return (
            "That hour comes twice when summer time ends. Upload the table with its `timezone`, such as "
            f"`timezone={zones[0]}`."
        )
    cures = []
    if part := _time_of_day(table, time, keys, taken):
        cures.append(f'If {quoted(part)} is part of the time, set `time` to ["{time.name}", "{part}"].')
    found = _separating_keys(table, time.name, keys, [*taken, part or ""])
    # Any column may happen to differ between two rows.
    if is_rare := len(repeated) < _RARE * table.info.rows:
        cures.append("If it is a slip, correct the row or leave it out with `skip_rows`.")
    if found and (not is_rare or _are_series(table, time, [*keys, *found])):
        cures.append(f"If the series differ in {listed(found)}, set `group_by` to {listed([*keys, *found])}.")
    elif not (part or found):
        cures.append("No other column tells them apart, as `group_by` would need.")
    return " ".join([*cures, "If the rows are transactions, set `aggregate` to sum, mean or count."])


def _separating_keys(table: Table, time: str, keys: Sequence[str], taken: Sequence[str]) -> list[str]:
    """One or two more columns by which each group has each time once, and several times. Empty if there are none."""
    others = [c for c in _free(table.info, [time, *keys, *taken]) if c.type in ("category", "boolean", "number")]
    names = [column.name for column in sorted(others, key=lambda column: column.type == "number")[:_MOST_COLUMNS]]
    times, *codes = _head(table, [time, *keys, *names])
    for more in (*combinations(range(len(names)), 1), *combinations(range(len(names)), 2)):
        groups = _combined(*codes[: len(keys)], *(codes[len(keys) + at] for at in more))
        # In a table that is sorted by time, the first rows may hold only a few of each group's.
        fewest = _FEWEST_IN_GROUP if len(times) == table.info.rows else 2
        if np.median(np.bincount(groups)) >= fewest and _are_distinct(groups, times):
            return [names[at] for at in more]
    return []


def making_series(table: Table, time: Column, keys: Sequence[str], target: str) -> dict[str, str] | None:
    """The further options, as a message writes them, with which the table is a series in that time; None if none do."""
    found = [] if _are_series(table, time, keys) else _separating_keys(table, time.name, keys, [target])
    if _are_series(table, time, [*keys, *found]):
        return {"group_by": listed([*keys, *found])} if found else {}
    times, *codes = _head(table, [time.name, *keys])
    groups = _combined(0 * times, *codes)
    for step in ("hour", "day", "week", "month", "quarter", "year"):
        ticks = replace(cast(Calendar, named_step(step)), timezone=time.timezone).containing(times)
        # Lags need most steps to have a row.
        filled = (_combined(groups, ticks).max() + 1) / (groups.max() + 1)
        if filled >= max(2 * _FEWEST_IN_GROUP, 0.7 * (np.ptp(ticks) + 1)):
            return {"aggregate": "mean", "step": step}
    return None


def refuse_years_as_columns(info: TableInfo, named: Sequence[str]) -> None:
    """Refuses a request that names columns which a table lacks because it has a column for each year."""
    if all(info.find(name) and not _YEAR.search(name) for name in named):
        return
    years = [column.name for column in info.columns if _YEAR.search(column.name) and column.type == "number"]
    if len(years) >= 3:
        raise Invalid(
            "invalid_option" if all(map(info.find, named)) else "unknown_column",
            f"The table has its years as columns ({listed(years, 3)}), and a time series needs a row for each time. "
            "Unpivot it into a column of years and one of values, as pandas' `melt` and a spreadsheet's Unpivot do.",
        )


def _are_series(table: Table, time: Column, keys: Sequence[str]) -> bool:
    """Whether the first rows of each group are on a calendar, with few gaps."""
    times, *codes = _head(table, [time.name, *keys])
    series = _combined(0 * times, *codes)
    rows = SeriesRows.kept(np.array([times, np.zeros(len(times))]), series)
    try:
        ordered = arrange(InputSchema((), Feature("", "number"), time=declared(time)), rows, series.max() + 1, Layout())
    except Invalid:
        return False
    # The first rows of a larger table may be any sample of its times.
    return len(times) < table.info.rows - time.missing or bool((ordered.timeline.absent > 0).mean() < 0.25)


def _time_of_day(table: Table, time: Column, keys: Sequence[str], taken: Sequence[str]) -> str | None:
    """A column that makes the times differ as their second part, and is named or written as one."""
    for column in _free(table.info, [time.name, *keys, *taken]):
        if column.unit == "s" or re.search("hour|^hr?$|month|quarter|qtr|week$", column.name.lower()):
            first, second, *groups = _head(table, [time.name, column.name, *keys])
            try:
                times = time_from_parts([time, column], [first, second], time.timezone)
            except Invalid:
                continue
            if _are_distinct(times, *groups):
                return column.name
    return None


def _free(info: TableInfo, taken: Sequence[str]) -> list[Column]:
    names = {column.name for column in map(info.find, taken) if column}
    return [c for c in info.columns if c.name not in names and not (c.problem or c.identifier)]


def _head(table: Table, names: Sequence[str]) -> list[Array]:
    """The first rows that have the first of the columns."""
    columns = [
        values[:_MOST_ROWS] for values in table.partitions[0].read([c.name for c in table.info.match(names) if c])
    ]
    return [values[~np.isnan(columns[0])] for values in columns]


def _combined(*columns: Array) -> Array:
    """One code, from 0, for each combination of values."""
    combined = np.zeros(len(columns[0]), int)
    for values in columns:
        distinct, codes = np.unique(values, return_inverse=True)
        combined = np.unique(combined * len(distinct) + codes, return_inverse=True)[1]
    return combined


def _are_distinct(*columns: Array) -> bool:
    return bool(_combined(*columns).max() + 1 == len(columns[0]))
