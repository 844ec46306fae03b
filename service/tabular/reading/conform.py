"""A stored table, which was typed with no model in mind, as a model would have read it.

The reader is imported on use: most tables agree with their model, and a fit process then needs no Polars.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.clocks import AS_WRITTEN, clock_named
from service.errors import Notice, listed, quoted
from service.limits import Limits
from service.tabular.options import ReadOptions
from service.tabular.ranges import Ranges
from service.tabular.reading.expected import read_texts
from service.tabular.schema import Column, TableInfo
from service.tabular.spelling import (
    MISSING,
    USUAL_FIRST_YEAR,
    ExpectedColumn,
    Spelling,
    bare_percentages,
    missing_numbers,
)
from service.tabular.stored import open_table
from service.tabular.table import (
    OPTIONS_KEY,
    SOURCE_KEY,
    Columns,
    HeldPartition,
    Partition,
    Table,
    count_missing,
    recoded,
)

_MOST_DISTINCT = 100_000
_Conversion = Callable[[NDArray[Any]], NDArray[Any]]


def conform(table: Table, expected: Sequence[ExpectedColumn], limits: Limits) -> Table:
    """The same rows and column names. What cannot be read as expected becomes its column's `problem`.

    A small upload is read again from its own bytes. Otherwise the stored values are converted where that is certain.
    """
    pairs = zip(table.info.match([wanted.name for wanted in expected]), expected, strict=True)
    differing = [(column, wanted) for column, wanted in pairs if column and not _agrees(column, wanted)]
    if not differing:
        return table
    if (source := table.attachment(SOURCE_KEY)) and (options := table.attachment(OPTIONS_KEY)):
        return _read_again(source, ReadOptions.model_validate_json(options), expected, limits)
    for column, wanted in differing:
        table = _convert(table, column, wanted)
    return table


def _agrees(column: Column, wanted: ExpectedColumn) -> bool:
    return (
        column.type == wanted.type
        and (column.problem is None or column.has_too_many_levels)
        and _doubt(column, wanted) is None
        and not _unheeded_codes(column, wanted)
        and column.timezone == _timezone(wanted)
        and (column.levels is None or set(read_texts(wanted, column.levels).levels) == set(column.levels))
    )


def _timezone(wanted: ExpectedColumn) -> str | None:
    return wanted.spelling.timezone if wanted.spelling else None


def _lost_its_clock(column: Column, timezone: str | None) -> bool:
    """Whether the stored times no longer tell what they are on another clock."""
    if column.timezone is None:  # They had no offsets, or else an earlier version did not note them.
        return timezone not in (None, "UTC", "+00:00")
    differ = (column.timezone == AS_WRITTEN) != (timezone == AS_WRITTEN)
    return differ and bool(column.offsets) and AS_WRITTEN in (column.timezone, column.offsets)


def _unheeded_codes(column: Column, wanted: ExpectedColumn) -> list[float]:
    """The model's missing codes that the column may hold. Its own `missing_values` override them."""
    if not wanted.spelling or column.missing_values is not None or not column.range:
        return []
    codes = missing_numbers(wanted.spelling.missing_values)
    return [code for code in codes if column.range.minimum <= code <= column.range.maximum]


def _doubt(column: Column, wanted: ExpectedColumn) -> Notice | None:
    """Why the stored values do not tell what the model would have read."""
    name, spelling = quoted(column.name), wanted.spelling

    def upload_again(parameter: str) -> Notice:
        message = f"Column {name} was not read as the model's column was. Upload the table again with {parameter}."
        return Notice("read_differently", message)

    if column.type != wanted.type:
        # 1.10 and 1.1 are one number, and a date's text is gone.
        spelled = spelling and (column.decimal or column.unit) and wanted.type != "complex"
        rounded = column.range and max(-column.range.minimum, column.range.maximum) >= 2**53
        lost = spelled or (rounded and wanted.type == "category") or column.type in ("datetime", "complex")
        return upload_again(f"`types={wanted.name}:{wanted.type}`") if lost else None
    if column.missing and column.missing_values is None and (spelled_so := wanted.level_set & set(MISSING)):
        return upload_again(f"`missing_values=`, as {listed(sorted(spelled_so))} is one of its levels")
    if column.type == "datetime" and _lost_its_clock(column, _timezone(wanted)):
        return upload_again(f"`timezone={_timezone(wanted) or 'UTC'}`")
    if spelling is None:
        return None
    if column.unit and column.unit != spelling.unit:
        fitted = f"numbers in {quoted(spelling.unit)}" if spelling.unit else "numbers without one"
        return Notice(
            "wrong_unit", f"Column {name} has the unit {quoted(column.unit)}: the model was fitted on {fitted}."
        )
    if column.decimal and spelling.decimal not in (None, column.decimal) and not column.proven:
        return upload_again(f"`decimal={spelling.decimal}`, or `decimal={column.decimal}` if that is right")
    # To a model that puts the year first, 24/01/31 proves nothing.
    proven = column.proven and spelling.date_format != "ymd"
    if column.date_format and spelling.date_format not in (None, column.date_format) and not proven:
        return upload_again(f"`date_format={spelling.date_format}`, or `{column.date_format}` if that is right")
    if column.first_year is None and spelling.first_year not in (None, USUAL_FIRST_YEAR):
        return upload_again(f"`first_year={spelling.first_year}`")
    if column.unit and column.time_format is None and spelling.time_format == "m:ss":
        return upload_again("`time_format=m:ss`")
    return None if column.unit or _unheeded_codes(column, wanted) else bare_percentages(column, spelling)


def _read_again(source: bytes, options: ReadOptions, expected: Sequence[ExpectedColumn], limits: Limits) -> Table:
    from service.tabular.reading.reader import read_table

    with tempfile.TemporaryDirectory() as folder:
        upload, stored = Path(folder, "upload"), Path(folder, "table")
        upload.write_bytes(source)
        # The rows were accepted once.
        info = read_table(upload, stored, options.model_copy(update={"check_totals": False}), limits, expected)
        table = open_table(stored, info)
        names = [column.name for column in info.columns]
        held = [
            HeldPartition(dict(zip(names, part.read(names), strict=True)), part.first_row, part.rows)
            for part in table.partitions
        ]
        return Table(info, held, table.attachment)


@dataclass(frozen=True)
class _ConvertedPartition:
    stored: Partition
    first_row: int
    rows: int
    name: str
    conversion: _Conversion

    def read(self, names: Sequence[str]) -> Columns:
        pairs = zip(names, self.stored.read(names), strict=True)
        return [self.conversion(values) if name == self.name else values for name, values in pairs]


def _convert(table: Table, column: Column, wanted: ExpectedColumn) -> Table:
    new, partitions = replace(column), table.partitions
    spelling = wanted.spelling or Spelling()
    if _is_settled(column, wanted):
        new.problem = None
    new.problem = _doubt(column, wanted) or new.problem
    conversion: _Conversion | None
    if new.problem:
        conversion = None
    elif wanted.type == "complex" and column.type == "number":
        new.type, conversion = "complex", partial(np.asarray, dtype=np.complex128)
    elif column.type == wanted.type == "datetime":
        new.timezone, conversion = _timezone(wanted), partial(_on_clock, column, _timezone(wanted))
    elif column.type == wanted.type != "category":
        conversion = partial(_without, _unheeded_codes(column, wanted))
    else:
        conversion = _through_text(table, column, wanted, new)
    if conversion:
        partitions = [_ConvertedPartition(part, part.first_row, part.rows, new.name, conversion) for part in partitions]
        _count(new, partitions)
        new.problem = new.problem or (None if new.unit else bare_percentages(new, spelling))
    columns = [new if other is column else other for other in table.info.columns]
    info = TableInfo(rows=table.info.rows, columns=columns, reading=table.info.reading)
    return Table(info, partitions, table.attachment)


def _is_settled(column: Column, wanted: ExpectedColumn) -> bool:
    """Whether the model answers the question that the upload left open."""
    if not column.problem or not column.range:
        return False
    if column.problem.code == "ambiguous_missing_code":
        ends = {column.range.minimum, column.range.maximum}
        named = not ends.isdisjoint(_unheeded_codes(column, wanted))
        return named or wanted.type == "category" or bool(wanted.spelling and wanted.spelling.declared)
    return column.problem.code == "ambiguous_date"


def _on_clock(column: Column, timezone: str | None, values: NDArray[Any]) -> NDArray[Any]:
    """A column's stored times as a model on another clock reads them."""
    if column.timezone == timezone:
        return values
    own, clock = clock_named(column.timezone or "UTC"), clock_named(timezone or "UTC")
    if column.offsets:
        unknown = column.offsets in ("UTC", AS_WRITTEN)
        return clock.read(values, np.array(-0.0) if unknown else clock_named(column.offsets).offsets(values))
    if timezone in (None, AS_WRITTEN):
        return own.local(values)
    return clock.instants(values) if column.timezone == AS_WRITTEN else values


def _without(codes: list[float], values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _through_text(table: Table, old: Column, wanted: ExpectedColumn, new: Column) -> _Conversion | None:
    """Spells each different stored value, and reads that. Describes the outcome in `new`."""
    from service.tabular.cells.classify import as_text

    if old.type == "category":
        texts = table.levels(old.name)
        keys = np.arange(len(texts), dtype=np.float64)
    else:
        keys = np.empty(0)
        for part in table.partitions:
            keys = np.union1d(keys, part.read([old.name])[0])
            if len(keys) > _MOST_DISTINCT:
                message = f"Upload the table again with `types={wanted.name}:{wanted.type}`, as the model reads it."
                new.problem = Notice("read_differently", f"Column {quoted(old.name)} is a {old.type}. {message}")
                return None
        keys = keys[~np.isnan(keys)]
        texts = as_text(pa.array(keys.astype(bool) if old.type == "boolean" else keys)).to_pylist()
    values = read_texts(wanted, texts)
    if values.faults:
        fault = next(iter(values.faults.values()))
        new.problem = Notice(fault.code, f"Column {quoted(old.name)}: {fault.message}")
        return None
    new.type, new.levels, new.level_count, new.range = wanted.type, None, None, None
    new.timezone = _timezone(wanted)
    if wanted.type != "category":
        return partial(_look_up, keys, np.append(values.array, np.nan))
    new.levels, new.level_count = sorted(values.levels), len(values.levels)
    positions = {level: position for position, level in enumerate(new.levels)}
    return partial(_look_up, keys, recoded(map(positions.__getitem__, values.levels), np.append(values.array, -1)))


def _look_up(keys: NDArray[np.float64], meanings: NDArray[Any], stored: NDArray[Any]) -> NDArray[Any]:
    """The last meaning is that of a missing value: a code of -1, or NaN, which sorts after every key."""
    found: NDArray[Any] = meanings[stored if stored.dtype.kind == "i" else np.searchsorted(keys, stored)]
    return found


def _count(column: Column, partitions: Sequence[Partition]) -> None:
    column.missing, ranges = 0, Ranges([column.name])
    for part in partitions:
        (values,) = part.read([column.name])
        column.missing += count_missing(values)
        if column.type == "number":
            ranges.add(values[np.newaxis])
    found = ranges.found().get(column.name)
    column.range = found.range if found else None
