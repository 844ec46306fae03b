"""Columns whose every cell was read, but which as a whole may mean something else. No fit takes one unsettled."""

import re

import numpy as np

from service.errors import Notice, quoted
from service.tabular.cells.kinds import NUMBERS, Form
from service.tabular.cells.number_dates import unix_times
from service.tabular.ranges import MISSING_CODES, Extremes
from service.tabular.reading.cell_counts import CellCounts
from service.tabular.schema import Column

_TIME_NAME = re.compile(
    r"(?<![a-z])(date|datetime|day|datum|fecha|month|week|time|timestamp|ts|epoch|unix|created|updated)(?![a-z])|_at$"
)
# Sales to date, and steps in a day, are measurements.
_DATE_NAME = re.compile(
    r"(?!(.*_)?(to|per|by)_date)(.*_)?(date|datetime|datum|fecha|dob)\d*|(date|datum|fecha)_.*|day|week|month"
)


def _words(name: str) -> str:
    """`orderDate` and `Order date` as `order_date`."""
    return re.sub(r"[\W_]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def missing_code(name: str, extremes: Extremes, count: int) -> Notice | None:
    """Nines at one end of a column, far from all its other values."""
    low, high = extremes.inner
    smallest, largest = extremes.range.minimum, extremes.range.maximum
    # The more values there are, the less a gap can be chance.
    gap = (high - low) / (1 if count < 100 else 3)
    # Prices end in nines, so a positive code must stand much further out.
    if smallest in MISSING_CODES and smallest < 0 and (low >= 0 or low - smallest > gap):
        code = smallest
    elif largest in MISSING_CODES and low < high and largest > (8 if largest < 100 else 6) * max(high, -low):
        code = largest
    else:
        return None
    return Notice(
        "ambiguous_missing_code",
        f"Column {quoted(name)} has {code:.12g}, far from its other values ({low:g} to {high:g}). If it stands for a "
        f"missing value, pass `missing_values={code:.12g}`. If it is a measurement, make the column a number with "
        "`types`.",
    )


def dates_as_numbers(column: Column, counts: CellCounts) -> Notice | None:
    """20231231 to 20240101 is one day, but a leap for a number."""
    span, first = column.range, counts.first(NUMBERS) if counts.whole else None
    if not span or not first or column.unit or span.minimum == span.maximum:
        return None
    # Any large count could be a Unix time, so that takes the name's word or whole days.
    unix = (counts.midnights or _TIME_NAME.search(_words(column.name))) and span.minimum > 1e8
    packed = counts.packed_dates and "1800" <= f"{span.minimum:.0f}" < "2200"
    if not packed and not (unix and (unix_times(np.array([span.minimum, span.maximum])) < 25_000).all()):
        return None
    return Notice(
        "ambiguous_date",
        f"Row {first.row}, column {quoted(column.name)}: {quoted(first.text)} may be a date, as may all the others. "
        "Make the column a datetime or a number with `types`.",
    )


def spreadsheet_serials(column: Column, counts: CellCounts) -> Notice | None:
    """Under the name of a date, a spreadsheet's count of days: from 1927 on, and ending between 1982 and 2050."""
    span = column.range
    if not span or column.unit or not (span.minimum > 10_000 and 30_000 < span.maximum < 55_000):
        return None
    if not _DATE_NAME.fullmatch(_words(column.name)) or not (first := counts.first(NUMBERS)):
        return None
    return Notice(
        "ambiguous_date",
        f"Row {first.row}, column {quoted(column.name)}: {quoted(first.text)} may be a spreadsheet's count of days. "
        "If so, make the column a datetime with `types` and pass `date_format=serial`. If not, make it a number.",
    )


def far_years(name: str, counts: CellCounts) -> Notice | None:
    far = counts.forms.get(Form.FAR_YEAR)
    return far and Notice(
        "ambiguous_year",
        f"Row {far.row}, column {quoted(name)}: the two-digit year of {quoted(far.text)} would lie more than ten years "
        "ahead. Pass the `first_year` of the hundred that such years fall in, as `first_year=1930` for 1930 to 2029.",
    )


def short_times(name: str, counts: CellCounts) -> Notice | None:
    short, full = counts.forms.get(Form.HOURS_OR_MINUTES), counts.forms.get(Form.WITH_SECONDS)
    if not short or not full:
        return None
    return Notice(
        "ambiguous_time",
        f"Row {short.row}, column {quoted(name)}: beside {quoted(full.text)}, {quoted(short.text)} may start with "
        "hours or with minutes. Pass `time_format=h:mm` or `time_format=m:ss`.",
    )
