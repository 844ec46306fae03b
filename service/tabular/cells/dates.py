"""Dates and times as people write them, in days since 1970-01-01 UTC, with their offsets.

A time without an offset is counted as if it were UTC, until its column's plan puts it on a clock.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from service.clocks import clock_named, zone_named
from service.errors import Invalid, quoted
from service.tabular.cells.iso import iso_time
from service.tabular.cells.kinds import Form, Kind, Meanings
from service.tabular.cells.numbers import octets_of
from service.tabular.cells.patterns import Floats, Parsed, distinct, figures, reads
from service.tabular.cells.times import hour_of_day
from service.tabular.spelling import USUAL_FIRST_YEAR

_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES, 1) for length in (3, None)} | {"sept": 9}
_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
_DAY = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    rf"(?P<a>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/年]|\.\s?|,?\s+)"
    rf"(?P<b>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?"
)
_LAST_PART = r"(?:[-/月]|\.\s?|,?\s+)(?P<c>[0-9]{1,4})日?"
_BEFORE_TIME = r"(?i:T|,?\s+(?:at\s+)?)"
_TIME = (
    rf"{_BEFORE_TIME}(?P<hour>[0-9]{{1,2}}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<utc>Z|UTC|GMT)?(?:(?P<zone>[-+][01][0-9]):?(?P<zone_minute>[0-5][0-9])?)?"
)
DATE = rf"{_DAY}(?:{_LAST_PART}(?:{_TIME})?)?$"
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6}
_YEARS_AHEAD = 10
_PERIOD = r"(?P<length>[QHSM])(?P<number>[0-9]{1,2})"
_PERIODS = (
    rf"(?i)^(?P<year>[12][0-9]{{3}})[-/:. ]?{_PERIOD}$",
    r"(?i)^(?P<length>[QH])(?P<number>[1-4])(?:[-/ ]| ?')(?P<year>(?:[12][0-9])?[0-9]{2})$",
    r"^(?P<number>[1-4])(?P<length>[QH])[-' ]?(?P<year>(?:[12][0-9])?[0-9]{2})$",
)
_MONTHS_IN = {"M": 1, "Q": 3, "H": 6, "S": 6}
_SHORT_MONTH = rf"(?i)^(?P<month>{_MONTH})(?:-| ?['’])(?P<year>[0-9]{{2}})$"
_UNSPACED = rf"(?i)^([0-9]{{1,2}})?({_MONTH})([0-9]{{4}}|[0-9]{{2}})(?:[: ]|$)"
OTHER_DATE_SHAPES = rf"^[12][0-9]{{3}}[-/:. ]?(?i:[QHSMW])[0-9]|^(?i:[QH])[1-4]|^[1-4][QH]|^[0-9]{{0,2}}(?i:{_MONTH})"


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
    if zone := array.type.tz:
        found.offsets, clock = np.full(len(days), -0.0), clock_named(zone)
        # The instants are right also under a zone that the database lacks.
        with suppress(Invalid):
            if zone != "UTC":
                found.zone = zone_named(zone)
                found.offsets = clock.offsets(days)
    return found


def iso_dates(text: pa.Array) -> Meanings | None:
    """The usual case, without patterns."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            text[:32].cast(kind)
            found = stored_dates(text.cast(kind))
        except pa.ArrowInvalid:
            continue
        found.offsets = _iso_offsets(text) if kind.tz else None
        return found
    return None


def _iso_offsets(text: pa.Array) -> Floats:
    """From the last bytes of texts that each end in `Z`, `+02`, `+0200` or `+02:00`."""
    octets, edges = octets_of(text)
    ends = edges[1:]

    def back(count: NDArray[np.intp] | int) -> NDArray[np.int32]:
        return np.asarray(octets.take(ends - count, mode="clip"), np.int32) - ord("0")

    # Both signs come before the digits in ASCII, and the colon after them.
    width = np.where(back(3) < 0, 3, np.where(back(3) > 9, 6, 5))
    seconds = 36_000 * back(width - 1) + 3600 * back(width - 2) + (width > 3) * (600 * back(2) + 60 * back(1))
    return np.where(back(1) > 9, -0.0, np.where(back(width) == ord("-") - ord("0"), -1.0, 1.0) * seconds)


def _rare_iso_dates(text: pl.Series) -> Parsed:
    """Such as 2024-W05-3 and 20240131T1030, which the table libraries do not read."""
    days, offsets = np.array(list(map(iso_time, text)), np.float64).reshape(-1, 2).T
    return _dated(days, offsets=offsets)


iso_weeks = reads(r"^[0-9]{4}-?W[0-9]{2}")(_rare_iso_dates)
any_iso_dates = reads(r"^[0-9]{4}-?(?:W|[0-9]{2}-?[0-9]{2})")(_rare_iso_dates)


def _dated(days: Floats, short_year: NDArray[np.bool_] | bool = False, offsets: Floats | None = None) -> Parsed:
    read = np.flatnonzero(~np.isnan(days))
    found = Meanings(np.full(len(read), Kind.DATE, np.uint8), days[read], offsets=_if_any(offsets, read))
    found.note(Form.FAR_YEAR, (short_year & _far_ahead(days))[read])
    return read, found


def _if_any(offsets: Floats | None, cells: NDArray[np.intp]) -> Floats | None:
    return None if offsets is None or np.isnan(offsets[cells]).all() else offsets[cells]


def _far_ahead(days: Floats) -> NDArray[np.bool_]:
    return days > (datetime.now(UTC).year + _YEARS_AHEAD + 1 - 1970) * 365.25


def _full_years(years: Floats, first_year: int) -> Floats:
    return np.where(years < 100, first_year + (years - first_year) % 100, years)


@reads("|".join(re.sub(r"\?P<\w+>", "", pattern) for pattern in _PERIODS))
def periods(text: pl.Series, first_year: int) -> Parsed:
    """The first day of such as `2024M01`, `2024-Q1`, `Q1 2024`, `1Q24` and `2024-H2`."""
    spellings = [pl.first().str.extract_groups(pattern).struct for pattern in _PERIODS]
    year, length, number = text.to_frame().select(
        pl.coalesce(s.field(name) for s in spellings) for name in ("year", "length", "number")
    )
    years = year.cast(pl.Float64).to_numpy()
    months = (number.cast(pl.Float64) - 1) * length.str.to_uppercase().replace_strict(_MONTHS_IN) + 1
    days = calendar_days(_full_years(years, first_year), months.to_numpy(), np.ones(len(years)))
    return _dated(days, years < 100)


@reads(_SHORT_MONTH)
def short_months(text: pl.Series, first_year: int, certain: bool) -> Parsed:
    """`Jan-24`, as spreadsheets show a month. Unless `certain`, only where it does not run like days of a month."""
    month, year = text.str.extract_groups(_SHORT_MONTH).struct.unnest()
    months, years = _month_numbers(month), year.cast(pl.Float64).to_numpy()
    if (
        not certain
        and 1 <= years.min() <= years.max() <= 31
        and 2 * np.count_nonzero(np.diff(months)) < len(months) - 1
    ):
        return _dated(np.empty(0))
    return _dated(calendar_days(_full_years(years, first_year), months, np.ones(len(years))), True)


@reads(_UNSPACED)
def unspaced_dates(text: pl.Series, first_year: int) -> Parsed:
    """`04MAR2024`, `04MAR2024:10:30:00` and `MAR2024`, as SAS and Stata write them."""
    spaced = text.str.replace(_UNSPACED, "$1 $2 $3 ").str.strip_chars()
    return written_dates(spaced, "dmy", first_year)


def _month_numbers(names: pl.Series) -> Floats:
    return names.str.to_lowercase().replace_strict(_MONTHS, default=None).cast(pl.Float64).to_numpy()


def patterned_dates(text: pl.Series, pattern: str, first_year: int = USUAL_FIRST_YEAR) -> Parsed:
    """Dates that match a strftime pattern."""
    try:
        times = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise Invalid(
            "invalid_option",
            f"`date_format` {quoted(pattern)} is not dmy, mdy, ymd or a pattern like %d/%m/%Y.",
        ) from error
    short_year = bool(re.search("%[yD]", pattern))
    if short_year:
        years = times.dt.year().cast(pl.Float64).to_numpy()
        shifts = pl.Series(_full_years(years % 100, first_year) - years).cast(pl.Int64, strict=False)
        times = times.dt.offset_by(shifts.cast(pl.String) + "y")
    # To the library %Y is any number of digits, which would put 01/02/24 in the year 24.
    found = stored_dates(times.set(times.dt.year() < 1000, None).to_arrow())
    offsets = np.full(len(text), -0.0) if "%s" in pattern else found.offsets
    if re.search("%[:#]?z", pattern):
        hours, minutes = text.str.extract_groups(r"^.*([-+][01][0-9]):?([0-5][0-9])?").struct.unnest()
        offsets = np.where(text.str.ends_with("Z").to_numpy(), -0.0, _offsets(figures(hours), figures(minutes)))
    return _dated(found.values, short_year, offsets)


def _offsets(hours: Floats, minutes: Floats) -> Floats:
    return np.asarray(3600 * hours + 60 * np.copysign(minutes, hours))


def calendar_days(year: Floats, month: Floats, day: Floats) -> Floats:
    """NaN where the calendar has no such date."""
    valid = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).view("datetime64[M]")
    start, end = (edge.astype("datetime64[D]").astype(np.float64) for edge in (months, months + 1))
    return np.where(valid & (start + day <= end), start + day - 1, np.nan)


def _seconds(times: pl.Series) -> tuple[Floats, Floats | None]:
    """The seconds since midnight UTC, 0 for an empty text, and the offsets."""
    times, which = distinct(times)
    parts = times.str.extract_groups(f"(?i)^{_TIME}$").struct.unnest()
    if not parts["hour"].count():
        return np.zeros(len(which)), None

    hour, minute, second, zone_hour, zone_minute = map(figures, parts.drop("half", "utc"))
    hour = hour_of_day(hour, parts["half"])
    offsets = _offsets(zone_hour, zone_minute)
    seconds = np.where(hour <= 24, 3600 * hour + 60 * minute - offsets + second, np.nan)
    has_offset, is_utc = (parts[name].is_not_null().to_numpy() for name in ("zone", "utc"))
    return seconds[which], np.select([has_offset, is_utc], [offsets, -0.0], np.nan)[which]


@reads(DATE)
def written_dates(text: pl.Series, order: str | None, first_year: int) -> Parsed:
    """Dates in any order of their parts, with or without a time."""
    # Taking a text apart is slow, and days and times of day each repeat far more than their pairs do.
    times = text.str.extract(rf"{_BEFORE_TIME}[0-9]+:(?s:.)*$", 0).fill_null("")
    days, which = distinct(text.str.strip_suffix(times))
    parts = days.str.extract_groups(DATE).struct.unnest()
    a, b, c = (parts[name].cast(pl.Float64, strict=False).to_numpy() for name in "abc")
    a_size, b_size, c_size = (parts[name].str.len_bytes().fill_null(0).to_numpy() for name in "abc")
    a_name, b_name = (
        _month_numbers(parts[name]) if np.isnan(figure).any() else np.full(len(a), np.nan)
        for name, figure in (("a", a), ("b", b))
    )
    named_first, named_second = ~np.isnan(a_name), ~np.isnan(b_name)
    middle, first_day = np.where(named_second, b_name, b), np.ones(len(a))
    a_year, c_year = (np.where(n == 2, _full_years(y, first_year), y) for y, n in ((a, a_size), (c, c_size)))
    mark = parts["mark"].str.strip_chars(", ")
    dashed, dotted, spaced = ((mark == sign).to_numpy() for sign in ("-", ".", ""))

    year_first = calendar_days(a_year, middle, c)
    cases = [
        ((c_size == 0) & named_first, calendar_days(b, a_name, first_day)),
        (
            (c_size == 0) & (a_size == 4) & (named_second | (b_size == 2) & ~spaced),
            calendar_days(a, middle, first_day),
        ),
        ((c_size == 0) & ~dashed & ~spaced, calendar_days(b, a, first_day)),
        (named_first, calendar_days(c_year, a_name, b)),
        ((a_size == 4) | (order == "ymd") & (c_size <= 2), year_first),
        (named_second, calendar_days(c_year, middle, a)),
        # Neither 1 2 10 nor the version 1.2.10 is a date.
        (spaced | dotted & (c_size == 2) & (a_size + b_size < 4), np.full(len(a), np.nan)),
    ]
    conditions, choices = zip(*cases, strict=True)
    settled = np.logical_or.reduce(conditions)
    seconds, offsets = _seconds(times)
    day_first, month_first = (
        (np.select(conditions, choices, otherwise)[which] * 86_400 + seconds) / 86_400
        for otherwise in (calendar_days(c_year, b, a), calendar_days(c_year, a, b))
    )
    no_day_first, no_month_first = np.isnan(day_first), np.isnan(month_first)
    kinds = np.select(
        [day_first == month_first, no_month_first, no_day_first],
        [Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST],
        Kind.EITHER_DATE,
    ).astype(np.uint8)
    dates = ~(no_day_first & no_month_first)
    short = (~settled & (c_size == 2) & ~np.isnan(year_first))[which]
    if order is None and short.any() and short[dates].all():
        # The last part is no year if it varies more than the first, or keeps to the ends of months.
        first, last = a[which[short]], c[which[short]]
        if dashed[which[short]].any() or np.ptp(last) > np.ptp(first) or (last == 1).all() or (last >= 28).all():
            kinds[short] = Kind.EITHER_YEAR
    found = Meanings(
        kinds[dates], day_first[dates], month_first[dates], offsets=_if_any(offsets, np.flatnonzero(dates))
    )
    found.note(
        Form.FAR_YEAR, (((a_size < 4) & (c_size == 2))[which] & _far_ahead(np.fmin(day_first, month_first)))[dates]
    )
    return np.flatnonzero(dates), found
