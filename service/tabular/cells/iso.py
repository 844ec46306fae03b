"""ISO 8601 dates, read without the table libraries."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

_EPOCH_DAY = date(1970, 1, 1).toordinal()


def iso_days(text: str) -> float:
    """Any ISO 8601 date or time in days since 1970, or NaN."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    except ValueError:
        return math.nan


def iso_column(texts: Sequence[str]) -> list[float]:
    """`iso_days` of each, and many times as fast where none has a time."""
    with suppress(ValueError):
        return [day - _EPOCH_DAY for day in map(date.toordinal, map(date.fromisoformat, texts))]
    return list(map(iso_days, texts))
