"""A typed table, as the code that computes on it sees it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from service.errors import Invalid, quoted
from service.tabular.schema import TableInfo

if TYPE_CHECKING:
    import pyarrow as pa

SOURCE_KEY, OPTIONS_KEY = "source", "options"
"""The attachments of a small upload: its bytes, and how they were read."""

Columns = Sequence[NDArray[Any]] | NDArray[Any]
"""Separate arrays, or the rows of one matrix, which NumPy can then work on in a single call."""


class Partition(Protocol):
    """A run of rows small enough to hold in memory. It is a small handle that any process can read."""

    @property
    def first_row(self) -> int: ...

    @property
    def rows(self) -> int: ...

    def read(self, names: Sequence[str]) -> Columns:
        """One read-only array for each of the columns, named exactly.

        Numbers, booleans (0 or 1) and datetimes (days since 1970-01-01 UTC) are float64, and complex numbers
        complex128; NaN is missing and nothing is infinite. A category is signed integer positions in the
        table's `levels` for it; -1 is missing.
        """


@dataclass(frozen=True)
class HeldPartition:
    """A `Partition` in memory."""

    columns: Mapping[str, NDArray[Any]]
    first_row: int
    rows: int

    def read(self, names: Sequence[str]) -> Columns:
        return [self.columns[name] for name in names]


def recoded(codes: Iterable[int], indices: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each index's code, where -1 stays -1."""
    return np.fromiter(chain(codes, [-1]), np.int32)[indices]


def count_missing(values: NDArray[Any]) -> int:
    """Of a column as `Partition.read` gives it."""
    return int(np.count_nonzero(values < 0 if values.dtype.kind == "i" else np.isnan(values)))


def unpack_levels(packed: bytes) -> "pa.Array":
    """The texts of a category past `max_levels`, from their attachment."""
    import pyarrow as pa  # On use, as the API process does without it.

    return pa.ipc.open_stream(packed).read_all()["level"].combine_chunks()


def nothing_attached(name: str) -> None:
    return None


def levels_key(column: str) -> str:
    return f"levels:{column}"


@dataclass(frozen=True)
class Table:
    """A dataset, open for reading: what is known of it, and its rows in partitions."""

    info: TableInfo
    partitions: Sequence[Partition]
    attachment: Callable[[str], bytes | None] = nothing_attached
    """What was stored beside the rows under a name."""
    source_rows: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
    """From positions in this table, those in its dataset, of which it may be only some rows."""
    rows_excluded: int = 0
    """How many of the dataset's rows a `where` has left out."""

    def without_source(self, name: str) -> bytes | None:
        """The attachments of a table that is made from this one, and so cannot be read again from its upload."""
        return None if name == SOURCE_KEY else self.attachment(name)

    def levels(self, name: str) -> list[str]:
        """A category's texts in the order of their codes, also past `max_levels`, where they are not sorted."""
        column = self.info.find(name) or self.info.column(name)
        if column.levels is not None:
            return column.levels
        packed = self.attachment(levels_key(column.name))
        if packed is None:
            raise Invalid(
                "too_many_levels",
                f"The texts of column {quoted(column.name)} were not kept. Past `max_levels`, a table keeps up to "
                "256 MB of them. If the dataset is from an earlier version, upload or register it again.",
            )
        texts: list[str] = unpack_levels(packed).to_pylist()
        return texts
