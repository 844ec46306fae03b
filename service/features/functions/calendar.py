"""The functions of dates, which are days since 1970: a date's parts, and the waves of a season."""

from collections.abc import Callable, Sequence

import numpy as np

from service.clocks import clock_named, is_clock
from service.features.formula_syntax import Node, invalid_formula
from service.features.functions.base import MAX_BASIS, Constants, Function, are_numbers
from service.features.schema import number_text
from service.numerics.arrays import Array


def _months(days: Array) -> Array:
    """The whole months since January 1970."""
    return np.floor(days).astype(np.int64).view("datetime64[D]").astype("datetime64[M]").view(np.int64)


CALENDAR: dict[str, Callable[[Array], Array]] = {
    "year": lambda days: _months(days) // 12 + 1970.0,
    "quarter": lambda days: _months(days) % 12 // 3 + 1.0,
    "month": lambda days: _months(days) % 12 + 1.0,
    "weekday": lambda days: (np.floor(days) + 3) % 7 + 1,
    # Through whole milliseconds, as 07:00 is a hair less than 7/24 of a day.
    "hour": lambda days: np.rint(days * 86_400_000) // 3_600_000 % 24,
}


class LocalTime(Function):
    """What a zone's clock shows at an instant. It is never written: a date gets it from its column's `timezone`."""

    signature = ()

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        return clock_named(constants[0]).local(inputs[0])

    def is_sound(self, constants: Constants) -> bool:
        return len(constants) == 1 and is_clock(constants[0])


class DatePart(Function):
    """One of the parts in `CALENDAR`. Those that come round again are categories."""

    takes_dates = True

    def __init__(self, part: str) -> None:
        self._part, self.categorical, self.recurs = CALENDAR[part], part != "year", part != "year"

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        return self._part(inputs[0])


class Fourier(Function):
    """A sine and a cosine for each harmonic of a period. Its constants are the period and the count of harmonics."""

    signature = ("x", "period", "harmonics")
    follows_clock = recurs = True

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        (period, harmonics), (x,) = constants, inputs
        angles = np.arange(1, harmonics + 1)[:, None] * x % period * (2 * np.pi / period)
        # The sine of π must be 0, or its rounding would pass for a term.
        waves: Array = np.stack([np.sin(angles), np.cos(angles)], axis=1).round(15)
        return waves.reshape(2 * int(harmonics), len(x))

    def read(self, arguments: Sequence[Node]) -> Constants:
        period, harmonics = arguments
        if period.number() <= 0:
            raise invalid_formula(period.position, "the period must be above zero.")
        return period.number(), float(harmonics.whole("the number of harmonics", MAX_BASIS))

    def written(self, constants: Constants) -> list[str]:
        return list(map(number_text, constants))

    def labels(self, constants: Constants) -> list[str]:
        return [f"{wave}{harmonic + 1}" for harmonic in range(int(constants[1])) for wave in ("sin", "cos")]

    def is_sound(self, constants: Constants) -> bool:
        return are_numbers(constants, 2) and constants[0] > 0 and constants[1] in range(1, MAX_BASIS + 1)
