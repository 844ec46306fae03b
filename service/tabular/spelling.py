"""How a column's values were written, so that later rows can be read the same way."""

from dataclasses import dataclass
from typing import Literal

from service.tabular.schema import ColumnType


@dataclass(frozen=True)
class Spelling:
    """The conventions of one column's text. Models store it, so a new field needs a default."""

    decimal: Literal[".", ","] | None = None
    unit: str | None = None
    date_format: str | None = None
    missing_values: tuple[str, ...] | None = None
    """In place of the usual spellings of a missing value."""


@dataclass(frozen=True)
class ExpectedColumn:
    """A column that a model was fitted on, as a reader of later rows must find it."""

    name: str
    type: ColumnType
    spelling: Spelling | None = None
    """None where the model never recorded one: the rows' own evidence then decides, as in an upload."""
    levels: tuple[str, ...] = ()
    """Of a text column. Text that spells one is that level, even if it is `NA`."""
