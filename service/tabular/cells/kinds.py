"""The kinds of cell. A column's type and spelling are decided from how many of each it holds."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

import numpy as np
from numpy.typing import NDArray


class Kind(IntEnum):
    """What one cell can be taken for, by its spelling alone."""

    EMPTY = 0
    MISSING = auto()  # NA
    NOTHING = auto()  # None: missing among numbers, a level among words
    WORD = auto()
    ERROR = auto()  # #DIV/0!
    INFINITE = auto()
    NUMBER = auto()  # the same under either decimal mark
    CODE = auto()  # 02134
    POINT = auto()  # 1,234.5
    COMMA = auto()  # 1.234,5
    EITHER_POINT = auto()  # 1.234
    EITHER_COMMA = auto()  # 1,234
    COMPLEX = auto()
    IMAGINARY_UNIT = auto()  # i, which may also be a letter
    BOOLEAN = auto()
    DATE = auto()
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024
    EITHER_DATE = auto()  # 01/02/2024
    EITHER_YEAR = auto()  # 24/01/31
    OTHER_UNIT = auto()  # 50 lb, where a model expects kg


class Form(Enum):
    """Ways of writing that leave a cell's kind alone, but say something about its column."""

    GROUPED_POINT = auto()  # 1,234.5, which is no plain number
    SUFFIX = auto()  # 1.2M
    HOURS_OR_MINUTES = auto()  # 18:30
    WITH_SECONDS = auto()  # 1:18:30
    FAR_YEAR = auto()  # 3/14/55, when that is 2055


ABSENT = frozenset({Kind.EMPTY, Kind.MISSING, Kind.NOTHING})
EITHER_NUMBER = frozenset({Kind.EITHER_POINT, Kind.EITHER_COMMA})
FRACTIONS = EITHER_NUMBER | {Kind.POINT, Kind.COMMA}
NUMBERS = FRACTIONS | {Kind.NUMBER, Kind.CODE}
DATES = frozenset({Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_DATE, Kind.EITHER_YEAR})


def among(kinds: NDArray[np.uint8], wanted: frozenset[Kind]) -> NDArray[np.bool_]:
    table = np.zeros(len(Kind), bool)
    table[list(wanted)] = True
    return table[kinds]


@dataclass
class Meanings:
    """The kind of each of some cells, and its value where it has one."""

    kinds: NDArray[np.uint8]
    values: NDArray[np.float64]
    other: NDArray[np.float64] | None = None
    """The value with a decimal comma, or with the month first, if that makes a difference to any."""
    imaginary: NDArray[np.float64] | None = None
    units: dict[str, int] = field(default_factory=dict)
    """Where each sign of a unit first appears; the empty sign stands for a bare number."""
    forms: dict[Form, int] = field(default_factory=dict)
    """Where each first appears."""
    offsets: NDArray[np.float64] | None = None
    """Of dates, as `service.clocks` counts them, if any has one."""
    zone: str | None = None
    """The time zone that a typed column names."""

    @classmethod
    def words(cls, count: int) -> "Meanings":
        return cls(np.full(count, Kind.WORD, np.uint8), np.full(count, np.nan))

    def note(self, form: Form, cells: NDArray[np.bool_]) -> None:
        if cells.any():
            self.forms[form] = int(cells.argmax())

    def put(self, positions: NDArray[np.intp], part: "Meanings") -> None:
        if part.other is not None and self.other is None:
            self.other = self.values.copy()
        if part.imaginary is not None:
            self.imaginary = np.zeros(len(self.kinds))
            self.imaginary[positions] = part.imaginary
        if part.offsets is not None:
            self.offsets = np.full(len(self.kinds), np.nan) if self.offsets is None else self.offsets
            self.offsets[positions] = part.offsets
        self.kinds[positions], self.values[positions] = part.kinds, part.values
        if self.other is not None:
            self.other[positions] = part.values if part.other is None else part.other
        self.units |= {unit: int(positions[index]) for unit, index in part.units.items()}
        self.forms |= {form: int(positions[index]) for form, index in part.forms.items()}

    def take(self, indices: NDArray[np.int32] | slice) -> "Meanings":
        return Meanings(
            self.kinds[indices],
            self.values[indices],
            None if self.other is None else self.other[indices],
            None if self.imaginary is None else self.imaginary[indices],
            {unit: int(np.argmax(indices == index)) for unit, index in self.units.items()},
            {form: int(np.argmax(indices == index)) for form, index in self.forms.items()},
            None if self.offsets is None else self.offsets[indices],
        )
