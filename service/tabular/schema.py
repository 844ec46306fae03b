"""What is known about a table once it has been read."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from itertools import starmap
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel, Field

from service.errors import Invalid, Notice, listed, quoted

ColumnType = Literal["number", "category", "boolean", "datetime", "complex"]
TimeFormat = Literal["h:mm", "m:ss"]
FileFormat = Literal["csv", "json", "jsonl", "parquet", "arrow", "xlsx", "xls", "ods"]
Packing = Literal["gzip", "zstd", "zip"]

SPACES = re.compile("[\xa0\u2002\u2003\u2007\u2009\u202f]")
PADDING = " \t\r\n\v\f\0\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
"""What is trimmed from both ends of a cell."""


def plain_text(text: str) -> str:
    """One spelling for texts that look the same: composed accents, and ordinary spaces for no-break ones."""
    return text if text.isascii() else SPACES.sub(" ", unicodedata.normalize("NFC", text))


def fold_name(name: str) -> str:
    """The form in which two spellings of a column name are the same."""
    return plain_text(name).strip().casefold()


def match_names(wanted: Sequence[str], given: Iterable[str]) -> list[str | None]:
    """The given name that stands for each wanted one: itself, or else the one that folds to the same."""
    counts = Counter(iter(given))
    if counts.total() > len(counts):
        repeated = listed(name for name, count in counts.items() if count > 1)
        raise Invalid("repeated_feature", f"The request gives {repeated} more than once.")
    spellings: dict[str, list[str]] = {}
    if not all(map(counts.__contains__, wanted)):
        for name in counts.keys() - wanted:
            spellings.setdefault(fold_name(name), []).append(name)
    found = []
    for name in wanted:
        matches = [name] if name in counts else spellings.get(fold_name(name), [])
        if len(matches) > 1:
            raise Invalid("repeated_feature", f"{listed(sorted(matches))} could each be {quoted(name)}.")
        found.append(matches[0] if matches else None)
    return found


@dataclass(slots=True)
class Range:
    minimum: float
    maximum: float
    mean: float


# A dataclass, since a wide table has tens of thousands, and a pydantic model takes five times as long to make.
@dataclass(slots=True)
class Column:
    """One column of a table: its type, what it holds, and how its text was read."""

    name: str
    type: ColumnType
    missing: int
    levels: Annotated[
        list[str] | None, Field(description="A category's values in sorted order; null past the limit on levels.")
    ] = None
    level_count: Annotated[
        int | None,
        Field(description="How many values a category has, also past the limit; null if they were not kept."),
    ] = None
    range: Annotated[Range | None, Field(description="Of a number column.")] = None
    identifier: Annotated[
        bool, Field(description="It labels rows: text with a new value in (nearly) every row, or an index.")
    ] = False
    decimal: Annotated[Literal[".", ","] | None, Field(description="The decimal mark found in its text.")] = None
    assumed_decimal: Annotated[
        Literal[".", ","] | None,
        Field(description="Where its text has none: the mark of the rest of the table, for later rows."),
    ] = None
    unit: Annotated[
        str | None,
        Field(description="The currency, unit or percent sign on its numbers. 5% is 0.05; times are in `s`."),
    ] = None
    date_format: Annotated[str | None, Field(description="The order or pattern its dates were read in.")] = None
    proven: Annotated[
        bool, Field(description="Its own cells or the request showed its `decimal` or the order of its dates.")
    ] = False
    declared: Annotated[bool, Field(description="`types` gave its type.")] = False
    first_year: Annotated[int | None, Field(description="The `first_year` it was read with.")] = None
    time_format: Annotated[TimeFormat | None, Field(description="The `time_format` it was read with.")] = None
    missing_values: Annotated[list[str] | None, Field(description="The `missing_values` it was read with.")] = None
    problem: Annotated[Notice | None, Field(description="Why no fit can use this column as it was read.")] = None

    @property
    def has_too_many_levels(self) -> bool:
        """Whether it is text past the limit on levels, which can still tell rows apart."""
        return self.problem is not None and self.problem.code == "too_many_levels"

    timezone: Annotated[
        str | None,
        Field(description="The clock that its calendar follows: a zone, one offset, or `local` for each time's own."),
    ] = None
    offsets: Annotated[
        str | None, Field(description="The clock that the offsets in its cells follow; null if they have none.")
    ] = None


# msgspec fills in a dataclass's defaults ten times as slowly as a struct's.
_ParsedColumn: Any = msgspec.defstruct(
    "Column",
    [(f.name, f.type) if f.default is MISSING else (f.name, f.type, f.default) for f in fields(Column)],
    gc=False,
)


class Reading(BaseModel):
    """How a file was read. What does not apply to its format is null."""

    format: FileFormat
    gzip: bool = False
    packing: list[Packing] | None = Field(
        default=None, description="What the table was compressed or archived in, outermost first."
    )
    charset: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    timezone: str | None = Field(default=None, description="The request's, which also holds for a time in parts.")
    path: str | None = Field(default=None, description="Where its files are, if it was registered in place.")


class TableInfo(BaseModel):
    """All that is known of a table without reading its rows."""

    rows: int
    columns: list[Column]
    warnings: list[Notice] = []
    reading: Reading | None = None

    @staticmethod
    def from_json(text: str) -> "TableInfo":
        """As `model_validate_json`, in a third of the time."""
        parts = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        parsed = msgspec.json.decode(parts.pop("columns"), type=list[_ParsedColumn])
        columns = list(starmap(Column, map(msgspec.structs.astuple, parsed)))
        return TableInfo(columns=columns, **{name: msgspec.json.decode(part) for name, part in parts.items()})

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def find(self, name: str) -> Column | None:
        return self._by_name.get(name) or self.match([name])[0]

    def match(self, names: Sequence[str]) -> list[Column | None]:
        """The column for each of the names, which no two of them share by differing in case."""
        return [None if found is None else self._by_name[found] for found in match_names(names, self._by_name)]

    def with_columns(self, *columns: Column) -> "TableInfo":
        """The description with these columns added, each in place of any of its name."""
        merged = self._by_name | {column.name: column for column in columns}
        return TableInfo(rows=self.rows, columns=list(merged.values()), warnings=self.warnings, reading=self.reading)

    def usable(self, names: Sequence[str]) -> list[Column]:
        """`column` of each name."""
        found = map(self._by_name.get, names)
        return [c if c and not c.problem else self.column(name) for c, name in zip(found, names, strict=True)]

    def column(self, name: str) -> Column:
        """The column of that name, fit for use."""
        column = self.find(name)
        if column is None:
            known = listed(column.name for column in self.columns)
            raise Invalid("unknown_column", f"The table has no column {quoted(name)}. It has {known}.")
        if column.problem:
            raise Invalid(column.problem.code, column.problem.message)
        return column
