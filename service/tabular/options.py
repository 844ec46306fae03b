"""What a request can say about how its table is to be read."""

import re
from typing import Literal, cast, get_args

from pydantic import BaseModel, Field

from service.clocks import zone_named
from service.errors import Invalid, listed, quoted
from service.tabular.schema import ColumnType, FileFormat, TimeFormat

_TYPES = get_args(ColumnType)
_TYPED_NAME = re.compile(rf"(.+?):\s*({'|'.join(_TYPES)})\s*(?:,|\Z)", re.DOTALL)
_ROW_RANGE = re.compile(r"\s*([0-9]{1,12})\s*(?:(-)\s*([0-9]{1,12})?)?\s*")
_DATE_PATTERN = re.compile(r"[^%]*(?:%[-_:.#]?[369]?[YymbBhdeaAjuwUWGVDFHkIlPpMSfRTrzZs%][^%]*)+")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class ReadOptions(BaseModel):
    """How to read a table, where its bytes do not say."""

    format: FileFormat | None = Field(default=None, description="Default: known from the bytes.")
    charset: str = Field(
        default="utf-8", max_length=40, description="Such as `windows-1252`. A byte order mark needs none."
    )
    delimiter: str | None = Field(
        default=None,
        max_length=10,
        description="One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`.",
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    header_row: int | None = Field(
        default=None, ge=0, le=10_000, description="The row of column names, from 1; 0 if there is none."
    )
    skip_rows: str | None = Field(
        default=None, max_length=10_000, description="Rows to leave out, such as `2,40-42,90-`."
    )
    check_totals: bool = Field(default=True, description="Refuse a table with what looks like a totals row.")
    date_format: str | None = Field(
        default=None,
        max_length=100,
        description="`dmy`, `mdy`, `ymd`, `serial`, `unix`, `unix_ms`, or a pattern such as `%d/%m/%Y`.",
    )
    first_year: int | None = Field(
        default=None, ge=1000, le=9900, description="The first of the hundred years that two digits stand for."
    )
    time_format: TimeFormat | None = Field(default=None, description="How to read a time in two parts, as `18:30`.")
    timezone: str | None = Field(
        default=None,
        max_length=100,
        description="Such as `Europe/Berlin`: the zone of times without an offset, and the clock that calendars "
        "follow. `local` takes each time as its own clock showed it. Default: by the offsets, or else UTC.",
    )
    missing_values: list[str] | None = Field(
        default=None,
        max_length=100,
        description="Spellings of a missing value, in place of the usual ones. An empty cell always is one.",
    )
    types: list[str] | None = Field(default=None, description="Column types, such as `zip:category,day:datetime`.")
    sheet: str | None = Field(
        default=None, max_length=100, description="A workbook's sheet, by name or by number from 1."
    )

    def plain(self) -> "ReadOptions":
        """Without a route's own fields, so that a work process need not import the route to receive it."""
        return ReadOptions(**self.model_dump(include=set(ReadOptions.model_fields), exclude_unset=True))

    def separator(self) -> str | None:
        if self.delimiter is None:
            return None
        character = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
        if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
            raise Invalid(
                "invalid_option",
                f"`delimiter` is one ASCII character or one of {listed(_DELIMITER_NAMES)}, "
                f"not {quoted(self.delimiter)}.",
            )
        return character

    def date_order(self) -> str | None:
        """`dmy`, `mdy` or `ymd`, given outright or implied by a pattern."""
        if self.date_format is None or self.date_format in ("dmy", "mdy", "ymd"):
            return self.date_format
        if self.date_format not in ("serial", "unix", "unix_ms") and not _DATE_PATTERN.fullmatch(self.date_format):
            raise Invalid(
                "invalid_option",
                "`date_format` is dmy, mdy, ymd, serial, unix, unix_ms or a pattern like %d/%m/%Y, "
                f"not {quoted(self.date_format)}.",
            )
        order = "".join(re.findall("%-?([dmyY])", self.date_format)).lower()
        return order if order in ("dmy", "mdy", "ymd") else None

    def zone(self) -> str | None:
        return None if self.timezone is None else zone_named(self.timezone)

    def column_types(self) -> dict[str, ColumnType]:
        types: dict[str, ColumnType] = {}
        for entry in self.types or ():
            position = 0
            while position < len(entry):
                match = _TYPED_NAME.match(entry, position)
                if match is None:
                    raise Invalid(
                        "invalid_option",
                        f"`types` takes COLUMN:TYPE with a type among {listed(_TYPES)}, "
                        f"not {quoted(entry[position:])}.",
                    )
                types[match[1].strip()] = cast(ColumnType, match[2])
                position = match.end()
        return types

    def missing_spellings(self) -> set[str] | None:
        """Each entry counts whole and split at commas, as `-9,99` may be one spelling or two."""
        if self.missing_values is None:
            return None
        return {part.strip() for entry in self.missing_values for part in (entry, *entry.split(","))}

    def skipped_ranges(self) -> list[range]:
        ranges = []
        for part in self.skip_rows.split(",") if self.skip_rows else ():
            match = _ROW_RANGE.fullmatch(part)
            if match is None:
                raise Invalid(
                    "invalid_option",
                    f"`skip_rows` takes row numbers and ranges such as 2,40-42,90-, not {quoted(part)}.",
                )
            last = int(match[3] or 10**12) if match[2] else int(match[1])
            ranges.append(range(int(match[1]), last + 1))
        return ranges
