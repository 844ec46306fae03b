"""Numbers rounded for the eye."""

import math
from collections.abc import Sequence

from service.model.report import Scalar

_UNITS = {12: "T", 9: "B", 6: "M"}


def numeral(value: Scalar | None, digits: int = 4) -> str:
    if value is None:
        return "–"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, str):
        text = f"{complex(value):z.{digits}g}"
    else:
        text = f"{value:,.0f}" if 10**digits - 1 <= abs(value) < 1e12 else f"{value:z.{digits}g}"
    return text.replace("-", "−")


def tick_numerals(ticks: Sequence[float]) -> list[str]:
    """Evenly spaced numbers in one style, with just the digits that tell them apart: 0, 2.5M, 5.0M."""
    if len(ticks) < 2 or ticks[0] == ticks[1]:
        return [numeral(float(tick)) for tick in ticks]
    digits, _, exponent = f"{abs(ticks[1] - ticks[0]):.1e}".partition("e")
    last = int(exponent) - (not digits.endswith("0"))
    first = math.floor(math.log10(max(map(abs, ticks))))
    unit = next((power for power in _UNITS if first >= power and last >= power - 2), 0)
    comma = "," if first > 3 else ""  # Years have none.

    def text(tick: float) -> str:
        if abs(tick) < 10.0**last / 2:
            return "0"
        if not -5 < first < 15:
            return f"{tick:.{first - last + 1}g}"
        return f"{tick / 10**unit:{comma}.{max(unit - last, 0)}f}{_UNITS.get(unit, '')}"

    return [text(tick).replace("-", "−") for tick in ticks]
