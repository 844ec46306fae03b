"""Dates and times as people write them, in days since 1970-01-01 UTC. A time without a zone is UTC."""

import copy

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import Invalid, quoted
from service.tabular.cells.iso import iso_days
from service.tabular.cells.kinds import NUMBERS, Kind, Meanings, among

_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES, 1) for length in (3, None)} | {"sept": 9}
_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    rf"(?P<a>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/年]|\.\s?|,?\s+)"
    rf"(?P<b>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?"
    r"(?:(?:[-/月]|\.\s?|,?\s+)(?P<c>[0-9]{1,4})日?"
    r"(?:(?:T|,?\s+(?:at\s+)?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?P<zone>[-+][01][0-9]):?(?P<zone_minute>[0-5][0-9])?)?)?)?$"
)
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6}
_SERIAL_OF_1970 = 25_569

Floats = NDArray[np.float64]


def stored_dates(array: pa.Array) -> Meanings:
    if not pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("ms"))
    ticks = array.cast(pa.int64()).fill_null(0).to_numpy()
    # Microseconds fit a float exactly, so that an instant is the same number in every unit.
    days = ticks // 1000 / _TICKS_A_DAY["us"] if array.type.unit == "ns" else ticks / _TICKS_A_DAY[array.type.unit]
    found = Meanings(np.full(len(days), Kind.DATE, np.uint8), days)
    if array.null_count:
        empty = array.is_null().to_numpy(zero_copy_only=False)
        found.kinds[empty], days[empty] = Kind.EMPTY, np.nan
    return found


def from_serials(found: Meanings) -> Meanings:
    """Takes numbers as a spreadsheet's count of days, which is true to the calendar from March 1900."""
    serials = among(found.kinds, NUMBERS)
    values = found.values if found.other is None else np.fmin(found.values, found.other)
    serials &= (values > 60) & (values < 3e6)
    positions = np.flatnonzero(serials)
    dated = copy.deepcopy(found)
    dated.put(positions, Meanings(np.full(len(positions), Kind.DATE, np.uint8), values[positions] - _SERIAL_OF_1970))
    return dated


def iso_dates(text: pa.Array) -> Meanings | None:
    """The usual case, without patterns."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            text[:32].cast(kind)
            return stored_dates(text.cast(kind))
        except pa.ArrowInvalid:
            continue
    return None


def rare_iso_dates(text: pl.Series) -> tuple[NDArray[np.intp], Meanings]:
    """The positions and meanings of such as 2024-W05-3 and 20240131T1030, which the table libraries do not read."""
    positions = np.flatnonzero(text.str.contains(r"^[0-9]{4}-?(?:W|[0-9]{2}-?[0-9]{2})").to_numpy())
    days = np.array([iso_days(cell) for cell in text.gather(positions)], np.float64)
    read = ~np.isnan(days)
    return positions[read], Meanings(np.full(read.sum(), Kind.DATE, np.uint8), days[read])


def patterned_dates(text: pl.Series, pattern: str) -> tuple[NDArray[np.intp], Meanings]:
    """The positions and meanings of the cells that match a strftime pattern."""
    try:
        times = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise Invalid(
            "invalid_option",
            f"`date_format` {quoted(pattern)} is not dmy, mdy, ymd or a pattern like %d/%m/%Y.",
        ) from error
    # To the library %Y is any number of digits, which would put 01/02/24 in the year 24.
    positions = np.flatnonzero((times.dt.year() >= 1000).fill_null(False).to_numpy())
    return positions, stored_dates(times.gather(positions).to_arrow())


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    """NaN where the calendar has no such date."""
    valid = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).view("datetime64[M]")
    start, end = (edge.astype("datetime64[D]").astype(np.float64) for edge in (months, months + 1))
    return np.where(valid & (start + day <= end), start + day - 1, np.nan)


def _seconds(parts: pl.DataFrame) -> Floats:
    def number(name: str) -> Floats:
        return parts[name].str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0).to_numpy()

    hour, half = number("hour"), parts["half"].str.to_lowercase().fill_null("")
    on_dial = (half != "").to_numpy()
    valid = hour <= np.where(on_dial, 12, 24)
    hour = np.where(on_dial, hour % 12 + 12 * (half == "p").to_numpy(), hour)
    zone = 60 * number("zone") + np.copysign(number("zone_minute"), number("zone"))
    return np.where(valid, 3600 * hour + 60 * (number("minute") - zone) + number("second"), np.nan)


def written_dates(text: pl.Series, order: str | None) -> tuple[NDArray[np.intp], Meanings]:
    """The positions and meanings of the cells that are dates."""
    positions = np.flatnonzero(text.str.contains(DATE).to_numpy())
    if not len(positions):
        return positions, Meanings.words(0)
    parts = text.gather(positions).str.extract_groups(DATE).struct.unnest()
    a, b, c = (parts[name].cast(pl.Float64, strict=False).to_numpy() for name in "abc")
    a_size, b_size, c_size = (parts[name].str.len_bytes().fill_null(0).to_numpy() for name in "abc")
    a_name, b_name = (
        parts[name].str.to_lowercase().replace_strict(_MONTHS, default=None).cast(pl.Float64).to_numpy()
        for name in "ab"
    )
    named_first, named_second = ~np.isnan(a_name), ~np.isnan(b_name)
    middle, first_day = np.where(named_second, b_name, b), np.ones(len(a))
    # Two-digit years run from 1969 to 2068, as in POSIX.
    a_year, c_year = (np.where(n == 2, y + np.where(y < 69, 2000, 1900), y) for y, n in ((a, a_size), (c, c_size)))
    mark = parts["mark"].str.strip_chars(", ")
    dashed, dotted, spaced = ((mark == sign).to_numpy() for sign in ("-", ".", ""))

    year_first = _days(a_year, middle, c)
    cases = [
        ((c_size == 0) & named_first, _days(b, a_name, first_day)),
        (
            (c_size == 0) & (a_size == 4) & (named_second | (b_size == 2) & ~spaced),
            _days(a, middle, first_day),
        ),
        ((c_size == 0) & ~dashed & ~spaced, _days(b, a, first_day)),
        (named_first, _days(c_year, a_name, b)),
        ((a_size == 4) | (order == "ymd") & (c_size <= 2), year_first),
        (named_second, _days(c_year, middle, a)),
        # Neither 1 2 10 nor the version 1.2.10 is a date.
        (spaced | dotted & (c_size == 2) & (a_size + b_size < 4), np.full(len(a), np.nan)),
    ]
    conditions, choices = zip(*cases, strict=True)
    settled = np.logical_or.reduce(conditions)
    seconds = _seconds(parts)
    day_first, month_first = (
        (np.select(conditions, choices, days) * 86_400 + seconds) / 86_400
        for days in (_days(c_year, b, a), _days(c_year, a, b))
    )
    no_day_first, no_month_first = np.isnan(day_first), np.isnan(month_first)
    kinds = np.select(
        [day_first == month_first, no_month_first, no_day_first],
        [Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST],
        Kind.EITHER_DATE,
    ).astype(np.uint8)
    dates = ~(no_day_first & no_month_first)
    short = ~settled & (c_size == 2) & ~np.isnan(year_first)
    if order is None and short.any() and short[dates].all():
        # The last part is no year if it varies more than the first, or keeps to the ends of months.
        last = c[short]
        if dashed[short].any() or np.ptp(last) > np.ptp(a[short]) or (last == 1).all() or (last >= 28).all():
            kinds[short] = Kind.EITHER_YEAR
    return positions[dates], Meanings(kinds[dates], day_first[dates], month_first[dates])
