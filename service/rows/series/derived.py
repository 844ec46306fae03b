"""The columns that a time series makes of a table's own: one time from several parts, and a 1 for each row to count."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.clocks import clock_named
from service.errors import Invalid, listed, quoted
from service.features.schema import Feature
from service.numerics.arrays import Array
from service.numerics.calendars.calendar import DAY, day_in_month
from service.rows.chosen import WithColumn
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Columns, Partition, Table

COUNT = "count"
"""The target of a model that counts rows, and names none."""

# What a part's name says it is. Otherwise it is the next finer after the part before it.
_NAMED = {
    "year": r"y(ea)?r?|jahr|a[nñ]o|ann[eé]e",
    "quarter": r"q(tr|uarter)?",
    "month": r"mo(n|nth|nat|is)?|mnth|mes",
    "week": r"w(ee)?k?|kw|isoweek",
    "day": r"d(ay)?|tag|dom|doy|[my]day",
    "hour": r"h(ou)?r?|stunde",
    "minute": r"min(ute)?",
    "second": r"sec(ond)?",
}
_NEXT = {
    "": "year",
    "year": "month",
    "month": "day",
    "day": "hour",
    "date": "hour",
    "hour": "minute",
    "minute": "second",
}
_RANGES = {"year": (1000, 9999), "quarter": (1, 4), "month": (1, 12), "week": (1, 53), "day": (1, 366), "hour": (0, 24)}
_RANGES |= {"minute": (0, 59), "second": (0, 59), "clock": (0, 86_400)}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1, "clock": 1}
_DATES = ({"date"}, {"year", "quarter"}, {"year", "month"}, {"year", "week"}, {"year", "day"}, {"year", "month", "day"})
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


@dataclass(frozen=True)
class Derived:
    """How a table's time and target are made, where they are not among its columns as they stand."""

    time_parts: tuple[str, ...] = ()
    counted: str | None = None
    """The target, if rows are counted: those that have a number in it or, without such a column, all."""
    model_time: Feature | None = None
    """The time of a model that reads the table, whose clock holds in place of the table's `timezone`."""

    def described(self, info: TableInfo) -> TableInfo:
        """The table's description, with those columns."""
        return self.applied(Table(info, ())).info

    def applied(self, table: Table) -> Table:
        if self.time_parts:
            parts = _parts(table.info, self.time_parts)
            zone = table.info.reading.timezone if table.info.reading else None
            column = _time_column(parts, self.model_time.timezone if self.model_time else zone)
            table = _with_column(table, column, partial(_times, parts, column.timezone))
        if self.counted:
            source = table.info.find(self.counted)
            source = source if source and source.type == "number" and not source.problem else None
            column = Column(source.name if source else self.counted, "number", source.missing if source else 0)
            table = _with_column(table, column, partial(_ones, source.name if source else None))
        return table

    def time_name(self, info: TableInfo) -> str:
        return _time_column(_parts(info, self.time_parts), None).name


def time_from_parts(columns: Sequence[Column], values: Columns, timezone: str | None) -> Array:
    """The times that these columns' stored values make together."""
    return _composed(_parts(TableInfo(rows=0, columns=list(columns)), [c.name for c in columns]), timezone, values, 0)


def _parts(info: TableInfo, names: Sequence[str]) -> dict[str, Column]:
    """The columns by what each gives of the time."""
    parts, before = dict[str, Column](), ""
    for column in sorted(info.usable(names), key=lambda column: column.type != "datetime"):
        words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
        named = (part for word in words for part, pattern in _NAMED.items() if re.fullmatch(f"({pattern})s?", word))
        if column.type == "datetime" or column.unit == "s":
            before = "date" if column.type == "datetime" else "clock"
        else:
            before = next(named, _NEXT.get(before, ""))
        parts[before] = column
    if len(parts) < len(names) or parts.keys() - _SECONDS.keys() not in _DATES:
        raise Invalid(
            "invalid_option",
            f"{listed(names)} do not make one time. `time` takes a date and its hour or time of day, or a year with "
            "its quarter, its week, its month, or its month and day. Name the columns so.",
        )
    return parts


def _time_column(parts: dict[str, Column], timezone: str | None) -> Column:
    """It takes the place of a part that is a date, and so keeps that column's spelling and clock."""
    missing = max(column.missing for column in parts.values())
    if "date" in parts:
        return replace(parts["date"], missing=missing)
    return Column("_".join(column.name for column in parts.values()), "datetime", missing, timezone=timezone)


def _composed(parts: dict[str, Column], timezone: str | None, stored: Columns, first_row: int) -> Array:
    values = {part: _numbers(column, own) for (part, column), own in zip(parts.items(), stored, strict=True)}
    known = ~np.isnan(list(values.values())).any(axis=0)

    def refuse(bad: Array, part: str) -> None:
        if (bad := bad & known).any():
            row, column = int(bad.argmax()), parts[part]
            shown = f"{values[part][row]:g}"
            if column.levels:
                shown = quoted(column.levels[stored[list(parts).index(part)][row]])
            what = "time of day" if part == "clock" else part
            detail = f"Data row {first_row + row + 1}: {quoted(column.name)} is {shown}, which is no {what} there."
            raise Invalid("invalid_value", detail)

    for part in values.keys() & _RANGES.keys():
        (low, high), own = _RANGES[part], values[part]
        refuse((own < low) | (own > high) | ((own != np.floor(own)) & (part not in _SECONDS)), part)
    clock = clock_named(timezone or "UTC")
    if "date" in parts:
        days = np.floor(clock.local(values["date"]))
    else:
        whole = {part: np.where(known, own, 1).astype(np.int64) for part, own in values.items()}
        months = 12 * (whole["year"] - 1970) + whole.get("month", 1) - 1 + 3 * (whole.get("quarter", 1) - 1)
        days = day_in_month(months, 0, "fixed") // DAY
        if "week" in whole:  # ISO 8601's first week is the one with the 4th of January.
            days = days + 3 - (days + 6) % 7 + 7 * (whole["week"] - 1)
        if "day" in whole:
            days = days + whole["day"] - 1
            refuse(days >= day_in_month(months + (1 if "month" in whole else 12), 0, "fixed") // DAY, "day")
    seconds = sum(values[part] * _SECONDS[part] for part in values.keys() & _SECONDS.keys())
    return np.where(known, clock.instants((86_400.0 * days + seconds) / 86_400), np.nan)


def _numbers(column: Column, stored: Array) -> Array:
    """Text is the name of a month, or a number such as 07, Q3 or W12. Any other is -1."""
    if column.type != "category":
        return stored.real

    def number(text: str) -> float:
        if match := re.fullmatch(r"(?:[qwm]|qtr|week)? ?([0-9]{1,4})", text):
            return float(match[1])
        return _MONTHS.index(text[:3]) + 1 if text[:3] in _MONTHS else -1

    return np.asarray(np.array([*(number(level.lower()) for level in column.levels or ()), np.nan])[stored])


def _ones(source: str | None, partition: Partition) -> Array:
    return np.where(np.isnan(partition.read([source])[0]), np.nan, 1.0) if source else np.ones(partition.rows)


def _times(parts: dict[str, Column], timezone: str | None, partition: Partition) -> Array:
    return _composed(parts, timezone, partition.read([column.name for column in parts.values()]), partition.first_row)


def _with_column(table: Table, column: Column, compute: Callable[[Partition], Array]) -> Table:
    partitions = [WithColumn(part, part.first_row, part.rows, column.name, compute) for part in table.partitions]
    return replace(table, info=table.info.with_columns(column), partitions=partitions)
