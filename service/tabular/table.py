"""A typed table, as the code that computes on it sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from service.tabular.schema import TableInfo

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
        column's `levels`; -1 is missing.
        """


@dataclass(frozen=True)
class Table:
    info: TableInfo
    partitions: Sequence[Partition]
