"""Partitions whose columns have to be fetched or decoded, where a local table's are mapped."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from service.tabular.schema import TableInfo
from service.tabular.table import Table, nothing_attached

Fetch = Callable[[tuple[str, ...]], list[NDArray[Any]]]
"""Gives one partition's columns as `Partition.read` does. It can be pickled."""

_MEMO_BYTES = 128 << 20


class _Memo:
    """The first columns that an open table fetched, so that a fit's later passes need not fetch them again.

    Nothing is evicted: passes cycle through the table, and would always want what had just gone.
    """

    def __init__(self, room: int) -> None:
        self.columns: dict[tuple[int, str], NDArray[Any]] = {}
        self._room = room
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return _Memo, (0,)

    def offer(self, first_row: int, columns: dict[str, NDArray[Any]]) -> None:
        size = sum(values.nbytes for values in columns.values())
        with self._lock:
            if size <= self._room:
                self._room -= size
                self.columns |= {(first_row, name): values for name, values in columns.items()}


@dataclass(frozen=True)
class FetchedPartition:
    """A `Partition` that fetches the columns which its table has not kept."""

    fetch: Fetch
    memo: _Memo
    first_row: int
    rows: int

    def read(self, names: Sequence[str]) -> list[NDArray[Any]]:
        known = self.memo.columns
        wanted = tuple(name for name in dict.fromkeys(names) if (self.first_row, name) not in known)
        fetched = dict(zip(wanted, self.fetch(wanted) if wanted else [], strict=True))
        self.memo.offer(self.first_row, fetched)
        return [fetched[name] if name in fetched else known[self.first_row, name] for name in names]


def fetched_table(
    info: TableInfo, parts: Iterable[tuple[int, Fetch]], attachment: Callable[[str], bytes | None] = nothing_attached
) -> Table:
    """`parts` has each partition's number of rows, and the way to fetch it."""
    memo, partitions, first_row = _Memo(_MEMO_BYTES), [], 0
    for rows, fetch in parts:
        partitions.append(FetchedPartition(fetch, memo, first_row, rows))
        first_row += rows
    return Table(info, partitions, attachment)
