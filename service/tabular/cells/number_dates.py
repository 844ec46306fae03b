"""Dates that are written as numbers, in days since 1970-01-01 UTC."""

import copy

import numpy as np

from service.tabular.cells.dates import calendar_days
from service.tabular.cells.kinds import NUMBERS, Kind, Meanings, among
from service.tabular.cells.patterns import Floats

_SERIAL_OF_1970 = 25_569
_FIRST_YEAR, _LAST_YEAR = 1800, 2199
_TICKS_A_DAY = {"unix": 86_400, "unix_ms": 86_400_000}


def as_dates(found: Meanings, date_format: str | None) -> Meanings:
    """Takes the numbers among some cells for dates, where they can be."""
    positions = np.flatnonzero(among(found.kinds, NUMBERS))
    if not len(positions) or any(found.units):
        return found
    values = (found.values if found.other is None else np.fmin(found.values, found.other))[positions]
    is_unix = np.full(len(values), date_format in _TICKS_A_DAY)
    if date_format == "serial":
        # A spreadsheet's count of days is true to the calendar from March 1900.
        days = np.where((values > 60) & (values < 3e6), values - _SERIAL_OF_1970, np.nan)
    elif date_format in _TICKS_A_DAY:
        days = values / _TICKS_A_DAY[date_format]
        days[(days < -7e5) | (days > 2.9e6)] = np.nan
    else:
        packed = packed_dates(values)
        days, is_unix = np.fmin(packed, unix_times(values)), np.isnan(packed)
    valid = ~np.isnan(days)
    dated = copy.deepcopy(found)
    offsets = np.where(is_unix, -0.0, np.nan)[valid] if is_unix[valid].any() else None
    dated.put(positions[valid], Meanings(np.full(valid.sum(), Kind.DATE, np.uint8), days[valid], offsets=offsets))
    return dated


def _fields_after_year(values: Floats) -> Floats:
    """How many pairs of digits follow a likely year. -1 where there is none."""
    with np.errstate(all="ignore"):
        pairs = np.rint(np.log10(values / 2000) / 2)
        year = values // 100**pairs
    # Eight digits are ISO 8601's own, so any year will do.
    likely = np.where(pairs == 2, (year >= 1000) & (year <= 9999), (year >= _FIRST_YEAR) & (year <= _LAST_YEAR))
    # From 2027, Unix time starts with 18.
    return np.where(likely & (pairs >= 0) & (pairs <= 5) & ((pairs < 3) | (year >= 1900)), pairs, -1)


def packed_dates(values: Floats) -> Floats:
    """yyyy, yyyymm, yyyymmdd, and that with hh, hhmm or hhmmss. NaN for other numbers."""
    pairs = _fields_after_year(values)
    valid = (pairs >= 0) & (values == np.floor(values))
    digits = (np.where(valid, values, 0) * 100 ** (5 - pairs)).astype(np.int64)
    month, day, hour, minute, second = (digits // 100**place % 100 for place in (4, 3, 2, 1, 0))
    days = calendar_days((digits // 100**5).astype(np.float64), month + 1.0 * (pairs < 1), day + 1.0 * (pairs < 2))
    valid &= (hour <= 24) & (minute < 60) & (second < 60)
    return np.where(valid, (86_400 * days + 3600 * hour + 60 * minute + second) / 86_400, np.nan)


def unix_times(values: Floats) -> Floats:
    """Seconds, or thousandths of them down to nanoseconds, told by size: which serves from 1973 to 2030."""
    with np.errstate(all="ignore"):
        ticks_a_second = 1000 ** np.floor(np.log10(values / 1e8) / 3)
        valid = (ticks_a_second >= 1) & (ticks_a_second <= 1e9) & (values / ticks_a_second < 7e9)
        # What starts with a year is a packed date or nothing, lest one column be read in two ways.
        return np.where(valid & (_fields_after_year(values) < 0), values / (86_400 * ticks_a_second), np.nan)
