"""ISO 8601 dates, read without the table libraries."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

import msgspec

_USUAL = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?(?:Z|[-+][01][0-9]:[03]0)?)?")
_EPOCH_DAY = date(1970, 1, 1).toordinal()


def iso_days(text: str) -> float:
    """Any ISO 8601 date or time in days since 1970, or NaN."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    except ValueError:
        return math.nan


def iso_column(texts: Sequence[str]) -> list[float]:
    """`iso_days` of each, if all are in the usual forms; otherwise empty. Dates alone are many times as fast."""
    with suppress(msgspec.ValidationError, UnicodeError):
        return [day - _EPOCH_DAY for day in map(date.toordinal, msgspec.convert(texts, list[date]))]
    return list(map(iso_days, texts)) if all(map(_USUAL.fullmatch, texts)) else []
