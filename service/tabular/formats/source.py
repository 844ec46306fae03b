"""What every format hands on: a table in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import Invalid, Notice, TooLarge, quoted
from service.limits import Limits
from service.tabular.schema import PADDING, ColumnType, Reading, plain_text


class PlainColumn(NamedTuple):
    """A column of bare numbers, whose text need not be kept."""

    missing: str | None
    """The way it writes a missing value."""
    mark: str | None
    """The table's decimal mark. Until the column has shown it, only whole numbers without a leading zero are plain."""


Plain = Mapping[str, PlainColumn]

Spool = Callable[[Iterable[bytes]], BinaryIO]
"""Writes pieces to a temporary file, within the limit on a table's size."""


@dataclass
class Chunk:
    """Consecutive rows of a table, as one Arrow array for each column."""

    columns: dict[str, pa.Array]
    rows: NDArray[np.int64]
    """Each row's number in the file, as a spreadsheet would show it."""
    exact: dict[str, pa.Array] = field(default_factory=dict)
    """For a column that mixes text with stored numbers: the numbers, which no decimal mark can affect."""
    ragged: dict[int, str] = field(default_factory=dict)
    """What is wrong with a row's shape, by row number."""
    last: bool = False
    empty_lines: Sequence[int] = ()
    """The rows that have not even a delimiter."""
    as_text: Callable[[], "Chunk"] | None = None
    """Parses it again, if plain columns came as numbers: those do not tell `NA` from an empty cell."""

    def filter(self, keep: NDArray[np.bool_]) -> "Chunk":
        mask = pa.array(keep)
        dropped = set(self.rows[~keep].tolist()) if self.ragged else set()
        return Chunk(
            {name: array.filter(mask) for name, array in self.columns.items()},
            self.rows[keep],
            {name: array.filter(mask) for name, array in self.exact.items()},
            {row: fault for row, fault in self.ragged.items() if row not in dropped},
            self.last,
            self.empty_lines,
            self.as_text,
        )


class Source(ABC):
    """An opened table: its column names, how it is being read, and its rows in chunks."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.names: list[str] = []
        self.notices: list[Notice] = []
        self.types: dict[str, ColumnType] = {}
        self.unnamed: set[str] = set()

    @abstractmethod
    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        """The work of parsing each chunk, which any thread may do. Each call starts from the first row.

        The columns that `plain` gives at the time may come as numbers.
        """

    def name_columns(self, header: Sequence[Any], limits: Limits) -> list[str]:
        check_width(len(header), limits)
        names = [plain_text(str(cell).strip(PADDING)) for cell in header]
        positions: dict[str, int] = {}
        for position, name in enumerate(names, 1):
            if len(name) > limits.max_cell_length:
                raise cell_too_long(f"The name of column {position}", limits)
            if "\0" in name:
                raise Invalid(
                    "wrong_charset",
                    f"The name of column {position} holds NUL bytes. If the file is text, pass its "
                    "`charset`, such as utf-16-le.",
                )
            if name and positions.setdefault(name, position) != position:
                row = self.reading.header_row
                raise Invalid(
                    "duplicate_column",
                    f"Columns {positions[name]} and {position} are both named {quoted(name)}"
                    + (f" in row {row}. Rename one, or pass the right `header_row`." if row else "."),
                )
        for position, name in enumerate(names):
            if not name:
                name = f"column_{position + 1}"
                while name in positions:
                    name += "_"
                names[position] = name
                if self.reading.header_row != 0:
                    self.unnamed.add(name)
        return names


def check_width(columns: int, limits: Limits) -> None:
    if columns > limits.max_columns:
        raise Invalid("too_many_columns", f"The table has more than {limits.max_columns} columns (`max_columns`).")


def check_size(size: int, limits: Limits) -> None:
    if size > limits.max_upload_bytes:
        raise TooLarge(
            "too_large",
            f"Decompressed, the table is larger than {limits.max_upload_bytes} bytes (`max_upload_bytes`).",
        )


def cell_too_long(place: str, limits: Limits) -> Invalid:
    return Invalid("cell_too_long", f"{place} is longer than {limits.max_cell_length} characters (`max_cell_length`).")


def row_too_long(place: str, limits: Limits) -> TooLarge:
    return TooLarge("row_too_long", f"{place} is longer than {limits.max_row_bytes} bytes (`max_row_bytes`).")


def damaged(what: str) -> Invalid:
    return Invalid("damaged_file", f"The file is not whole, valid {what}. With curl, send it with --data-binary.")


def no_rows() -> Invalid:
    return Invalid("empty_table", "The table has no rows of data. Send column names and at least one row.")


def wrong_charset(place: str, charset: str) -> Invalid:
    return Invalid(
        "wrong_charset",
        f"{place} is not valid {charset}. Pass the file's `charset`, such as windows-1252 or utf-16.",
    )
