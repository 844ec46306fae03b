"""ISO 8601 dates, read without the table libraries."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

import msgspec
import numpy as np

from service.clocks import clock_named

_USUAL = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?(?:Z|[-+][01][0-9]:[03]0)?)?")
_EPOCH_DAY = date(1970, 1, 1).toordinal()


def iso_time(text: str) -> tuple[float, float]:
    """Any ISO 8601 date or time in days since 1970, or NaN, and its offset."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan, math.nan
    if (offset := moment.utcoffset()) is None:
        return moment.replace(tzinfo=UTC).timestamp() / 86_400, math.nan
    return moment.timestamp() / 86_400, -0.0 if text.endswith("Z") else offset.total_seconds()


def iso_column(texts: Sequence[str], timezone: str | None) -> list[float]:
    """The instants on that clock, if all are in the usual forms; otherwise empty. Dates alone are the fastest."""
    days: Sequence[float] = ()
    offsets: Sequence[float] = (math.nan,)
    with suppress(msgspec.ValidationError, UnicodeError):
        days = [day - _EPOCH_DAY for day in map(date.toordinal, msgspec.convert(texts, list[date]))]
    if texts and not days and all(map(_USUAL.fullmatch, texts)):
        days, offsets = zip(*map(iso_time, texts), strict=True)
    if timezone in (None, "UTC") or not days:
        return list(days)
    instants: list[float] = clock_named(timezone).read(np.array(days, np.float64), np.array(offsets)).tolist()
    return instants
