"""The file that holds a dataset: uncompressed Arrow IPC, with one record batch for each partition.

Columns hold what `Partition.read` returns, without validity bitmaps, so reading is mapping.
"""

import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import Conflict
from service.tabular.ranges import Ranges
from service.tabular.schema import ColumnType, TableInfo
from service.tabular.table import Columns, Table

FORMAT_VERSION = 1
_VERSION_KEY = b"fitline.format"
_PARTITION_ROWS_KEY = b"fitline.partition_rows"
_PARTITION_BYTES = 16 << 20
_MOST_SEPARATE_COLUMNS = 64
_DTYPES: dict[ColumnType, type] = {"category": np.int32, "complex": np.complex128}
_ARROW_TYPES: dict[ColumnType, pa.DataType] = {"category": pa.int32(), "complex": pa.binary(16)}


def stored_values(array: pa.Array, kind: ColumnType) -> NDArray[Any]:
    """A column of a stored record batch, as a read-only view."""
    values: NDArray[Any] = np.frombuffer(array.buffers()[1], _DTYPES.get(kind, np.float64), len(array))
    values.flags.writeable = False
    return values


class TableWriter:
    """Cuts rows into partitions of one size, so that a table is stored alike whatever file it came in."""

    def __init__(self, path: Path, types: Mapping[str, ColumnType]) -> None:
        self._path = path
        self._rows = max(256, _PARTITION_BYTES // (8 * len(types)) // 256 * 256)
        self._pending: list[Sequence[NDArray[Any]]] = []
        self._pending_rows = 0
        self._types = [_ARROW_TYPES.get(kind, pa.float64()) for kind in types.values()]
        self._schema = pa.schema(
            list(zip(types, self._types, strict=True)),
            {_VERSION_KEY: str(FORMAT_VERSION), _PARTITION_ROWS_KEY: str(self._rows)},
        )
        self._numbers = {position: name for position, (name, kind) in enumerate(types.items()) if kind == "number"}
        self.ranges = Ranges(list(self._numbers.values()))
        self._file = pa.OSFile(str(path), "wb")
        self._writer = pa.ipc.new_file(self._file, self._schema)
        self._syncer = ThreadPoolExecutor(1)
        self._sync: Future[None] | None = None

    def write(self, columns: Sequence[NDArray[Any]]) -> None:
        while self._pending_rows + len(columns[0]) >= self._rows:
            room = self._rows - self._pending_rows
            self._pending.append([values[:room] for values in columns])
            self._flush()
            self._start_sync()
            columns = [values[room:] for values in columns]
        self._pending.append(columns)
        self._pending_rows += len(columns[0])

    def _flush(self) -> None:
        numbers = np.empty((len(self._numbers), sum(len(piece[0]) for piece in self._pending)))
        places = dict(zip(self._numbers, numbers, strict=True))
        parts = enumerate(zip(*self._pending, strict=True))
        columns = [np.concatenate(pieces, out=places.get(position)) for position, pieces in parts]
        self.ranges.add(numbers)
        arrays = [
            pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)], 0)
            for kind, values in zip(self._types, columns, strict=True)
        ]
        self._writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=self._schema))
        self._pending, self._pending_rows = [], 0

    def _start_sync(self) -> None:
        """The disk works while the rest is parsed, which leaves little for the caller's fsync to wait for."""
        if self._sync is None or self._sync.done():
            self._await_sync()
            self._sync = self._syncer.submit(os.fsync, self._file.fileno())

    def _await_sync(self) -> None:
        # The kernel reports a failed write once, so it must not be lost here.
        if self._sync:
            self._sync.result()

    def finish(self, renumbered: Mapping[int, NDArray[np.int32]]) -> None:
        """Ends the file, and replaces each code `c` of category `i` with `renumbered[i][c]`.

        Levels are numbered as they appear, and their sorted order is known only after the last row.
        """
        if self._pending_rows:
            self._flush()
        self._writer.close()
        self._await_sync()
        self._file.close()
        if not renumbered:
            return
        with pa.memory_map(str(self._path)) as mapped, self._path.open("r+b") as file:
            start = mapped.read_buffer(1).address
            reader = pa.ipc.open_file(mapped)
            for number in range(reader.num_record_batches):
                batch = reader.get_batch(number)
                for position, codes in renumbered.items():
                    array = batch.column(position)
                    file.seek(array.buffers()[1].address - start)
                    file.write(codes[stored_values(array, "category")].data)

    def close(self) -> None:
        self._syncer.shutdown()
        self._file.close()


def partition_rows(schema: pa.Schema) -> int:
    """The rows in each record batch but the last of a stored file."""
    version = int(schema.metadata[_VERSION_KEY])
    if version > FORMAT_VERSION:
        raise Conflict("newer_format", f"The dataset is stored in format {version}. Upgrade Fitline to read it.")
    return int(schema.metadata[_PARTITION_ROWS_KEY])


class _MappedFile:
    """One mapping that a table's partitions share, so that later passes fault no pages in."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes = pa.memory_map(str(path)).read_buffer()
        self._reader = pa.ipc.open_file(self._bytes)
        self._lock = threading.Lock()
        schema = self._reader.schema
        self.partition_rows = partition_rows(schema)
        kinds = {arrow_type: kind for kind, arrow_type in _ARROW_TYPES.items()}
        self._columns = {
            name: (position, kinds.get(kind, "number"))
            for position, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True))
        }
        self._kinds = [kind for _, kind in self._columns.values()]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return _MappedFile, (self._path,)

    def read(self, number: int, names: Sequence[str]) -> Columns:
        with self._lock:
            batch = self._reader.get_batch(number)
        wanted = [self._columns[name] for name in names]
        matrix = self._as_matrix(batch, wanted)
        return [stored_values(batch.column(position), kind) for position, kind in wanted] if matrix is None else matrix

    def _as_matrix(self, batch: pa.RecordBatch, wanted: list[tuple[int, ColumnType]]) -> NDArray[Any] | None:
        """Number columns that follow each other in the file already are a matrix."""
        if len(wanted) < 2 or any(kind != "number" for _, kind in wanted):
            return None
        positions = [position for position, _ in wanted]
        first, last = min(positions), max(positions)
        start, end = (batch.column(position).buffers()[1].address - self._bytes.address for position in (first, last))
        if self._kinds[first : last + 1].count("number") * 8 * len(batch) != end - start + 8 * len(batch):
            return None
        matrix: NDArray[Any] = np.ndarray((last - first + 1, len(batch)), np.float64, self._bytes, start)
        if positions == list(range(first, last + 1)):
            return matrix
        # With many columns, one copy costs less than a call for each.
        return matrix[np.subtract(positions, first)] if len(positions) > _MOST_SEPARATE_COLUMNS else None


@dataclass(frozen=True)
class StoredPartition:
    file: _MappedFile
    number: int
    first_row: int
    rows: int

    def read(self, names: Sequence[str]) -> Columns:
        return self.file.read(self.number, names)


def open_table(path: Path, info: TableInfo) -> Table:
    file = _MappedFile(path)
    size = file.partition_rows
    return Table(
        info,
        [
            StoredPartition(file, number, first, min(size, info.rows - first))
            for number, first in enumerate(range(0, info.rows, size))
        ],
    )
