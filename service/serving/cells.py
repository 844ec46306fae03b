"""Reads one value of a prediction request as a feature's number."""

import cmath
import math
import re
from datetime import UTC, datetime

from service.errors import Invalid, quoted
from service.features.binding import BOOLEAN_LEVELS, unknown_level
from service.features.feature import EPOCH, Feature, number_text

# Other spaces stay and fail: in a query, the `+` of 2+1j arrives as a space.
_SPACED_SIGN = re.compile(r" ?([+-]) ?")
_BOOLEANS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
_EXPECTED = {
    "number": "a finite number",
    "complex": 'a finite number, or text such as "2+1.1j"',
    "boolean": "true or false",
    "datetime": "an ISO 8601 date or time, such as 2024-01-31",
    "category": "text",
}


def read_cell(feature: Feature, cell: object, place: str) -> complex:
    """NaN for a missing value that the model fills in. `place` names the row in messages."""
    if cell is None or (cell == "" and cell not in feature.positions):
        if feature.fill is None:
            raise Invalid("missing_feature", f"{place}: the feature {quoted(feature.name)} has no value.")
        return math.nan
    try:
        if feature.type == "category":
            return _position(feature, cell, place)
        return _READERS[feature.type](cell)
    except (ValueError, OverflowError):
        shown = BOOLEAN_LEVELS[cell] if isinstance(cell, bool) else cell
        raise Invalid(
            "invalid_value",
            f"{place}: {quoted(feature.name)} is {quoted(shown)}, but must be {_EXPECTED[feature.type]}.",
        ) from None


def read_complex(cell: object) -> complex:
    if not isinstance(cell, str):
        return _number(cell)
    value = complex(_SPACED_SIGN.sub(r"\1", cell).replace("i", "j"))
    if not cmath.isfinite(value) or "_" in cell:
        raise ValueError(cell)
    return value


def _number(cell: object) -> float:
    if isinstance(cell, bool) or not isinstance(cell, int | float | str):
        raise ValueError(cell)
    value = float(cell)
    if not math.isfinite(value) or (isinstance(cell, str) and "_" in cell):
        raise ValueError(cell)
    return value


def _boolean(cell: object) -> float:
    text = number_text(cell) if isinstance(cell, float) else str(cell).strip().lower()
    if text not in _BOOLEANS:
        raise ValueError(cell)
    return _BOOLEANS[text]


def _days(cell: object) -> float:
    if not isinstance(cell, str):
        raise ValueError(cell)
    moment = datetime.fromisoformat(cell.strip())
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH).total_seconds() / 86_400


def _position(feature: Feature, cell: object, place: str) -> int:
    if isinstance(cell, bool):
        cell = BOOLEAN_LEVELS[cell]
    elif isinstance(cell, int | float):
        cell = str(cell) if isinstance(cell, int) else number_text(_number(cell))
    if not isinstance(cell, str):
        raise ValueError(cell)
    position = feature.position(cell)
    if position is None:
        raise unknown_level(feature, cell, place)
    return position


_READERS = {"number": _number, "complex": read_complex, "boolean": _boolean, "datetime": _days}
