"""How a column's values were written, so that later rows can be read the same way."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from service.errors import Notice, quoted
from service.tabular.options import ReadOptions
from service.tabular.schema import Column, ColumnType, TimeFormat

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N", "?")
USUAL_FIRST_YEAR = 1969  # as in POSIX
_PLAIN_CODE = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def missing_numbers(missing_values: Iterable[str] | None) -> list[float]:
    """The codes that are numbers. They are missing however they are written: -999 is also -999.0."""
    return [float(code) for code in missing_values or () if _PLAIN_CODE.fullmatch(code)]


@dataclass(frozen=True)
class Spelling:
    """The conventions of one column's text. Models store it, so a new field needs a default."""

    decimal: Literal[".", ","] | None = None
    unit: str | None = None
    date_format: str | None = None
    missing_values: tuple[str, ...] | None = None
    """In place of the usual spellings of a missing value."""
    largest_share: float | None = None
    """Of percentages: the size of the largest, by which a later 5 is told from a later 0.05."""
    first_year: int | None = None
    time_format: TimeFormat | None = None
    declared: bool = False
    """The user gave its type, so that a number which looks like a missing code is a number."""
    timezone: str | None = None
    """The name of the `Clock` that its dates are on. Without one they are in UTC."""

    @staticmethod
    def of(column: Column) -> "Spelling":
        shares = column.range if column.unit == "%" else None
        return _shared(
            column.decimal or column.assumed_decimal,
            column.unit,
            column.date_format,
            None if column.missing_values is None else tuple(column.missing_values),
            max(-shares.minimum, shares.maximum) if shares else None,
            column.first_year,
            column.time_format,
            column.declared,
            column.timezone,
        )

    def complete(self, options: ReadOptions) -> ReadOptions:
        """A request's options, with this spelling for those that it leaves open. The decimal mark is the plan's."""
        remembered = {
            "date_format": self.date_format,
            "first_year": self.first_year,
            "time_format": self.time_format,
            "missing_values": None if self.missing_values is None else list(self.missing_values),
        }
        return options.model_copy(update={key: way for key, way in remembered.items() if getattr(options, key) is None})


# Thousands of columns are usually spelled alike.
_shared = lru_cache(64)(Spelling)


def bare_percentages(column: Column, spelling: Spelling) -> Notice | None:
    """A plain number is a fraction. But rows that teach or judge a model of 5% must not be taken for 500%."""
    if spelling.largest_share is None or column.range is None:
        return None
    size = max(column.range.minimum, column.range.maximum, key=abs)
    if abs(size) <= min(10 * spelling.largest_share, max(1, 2 * spelling.largest_share)):
        return None
    return Notice(
        "ambiguous_percentage",
        f"Column {quoted(column.name)} has numbers such as {size:g} without a sign, but the model was fitted on "
        f"percentages up to {100 * spelling.largest_share:g}%. Write {size:g}% or {size / 100:g}, "
        f"or else {100 * size:g}%.",
    )


@dataclass(frozen=True)
class ExpectedColumn:
    """A column that a model was fitted on, as a reader of later rows must find it."""

    name: str
    type: ColumnType
    spelling: Spelling | None = None
    """None where the model never recorded one: the rows' own evidence then decides, as in an upload."""
    levels: tuple[str, ...] = ()
    """Of a text column. Text that spells one is that level, even if it is `NA`."""

    @cached_property
    def level_set(self) -> frozenset[str]:
        return frozenset(self.levels)
