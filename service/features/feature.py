"""A model's input or target: its type, and what training learned about it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from service.tabular.schema import ColumnType, plain_text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def number_text(value: float) -> str:
    """The one spelling of a number that serves as a category's level."""
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)


def complex_text(value: complex) -> str:
    return f"{number_text(value.real)}{'-' if value.imag < 0 else '+'}{number_text(abs(value.imag))}j"


@dataclass(frozen=True)
class Feature:
    """Every value is one number: a level's position, 0 or 1, days since 1970, or the number itself."""

    name: str
    type: ColumnType
    levels: tuple[str, ...] = ()
    level_type: ColumnType = "category"
    """The type of the column that the levels came from."""
    centre: complex = 0.0
    """Near the mean, with few bits, so that subtracting it seldom rounds."""
    minimum: float | None = None
    maximum: float | None = None
    fill: complex | None = None
    """What stands in for a missing value."""

    def __post_init__(self) -> None:
        # Real features stay in real arithmetic, however their numbers were stored.
        if self.type != "complex":
            object.__setattr__(self, "centre", self.centre.real)
            object.__setattr__(self, "fill", None if self.fill is None else self.fill.real)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def position(self, text: str) -> int | None:
        """Of the level that this text spells."""
        text = plain_text(text).strip()
        if text not in self.positions and self.level_type == "number":
            try:
                text = number_text(float(text))
            except ValueError:
                return None
        return self.positions.get(text.lower() if self.level_type == "boolean" else text)

    def show(self, value: complex) -> float | str:
        """A value as users write it."""
        if self.type == "category":
            return self.levels[int(value.real)]
        if self.type == "complex":
            return complex_text(complex(value))
        if self.type == "datetime":
            moment = EPOCH + timedelta(seconds=round(value.real * 86_400, 3))
            return moment.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
        return float(value.real)
