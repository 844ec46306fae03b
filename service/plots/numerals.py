"""Numbers rounded for the eye."""

from service.model.report import Scalar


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
