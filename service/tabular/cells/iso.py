"""One ISO 8601 date, read without the table libraries."""

import math
from datetime import UTC, datetime


def iso_days(text: str) -> float:
    """Any ISO 8601 date or time in days since 1970, or NaN."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    except ValueError:
        return math.nan
