"""The file that holds a dataset: uncompressed Arrow IPC, with one record batch for each partition.

Columns hold what `Partition.read` returns, without validity bitmaps, so reading is mapping. An appendix follows them.
"""

import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from service.errors import Conflict
from service.tabular.appendix import MARK, Appendix, checksums_of, damage_errors, damaged, write_appendix
from service.tabular.ranges import Ranges
from service.tabular.schema import ColumnType, TableInfo
from service.tabular.table import Columns, Table

FORMAT_VERSION = 1
_VERSION_KEY = b"fitline.format"
_PARTITION_ROWS_KEY = b"fitline.partition_rows"
_MAGIC_BYTES = 8  # after which a file is a stream
_PARTITION_BYTES = 16 << 20
_MOST_SEPARATE_COLUMNS = 64
_DTYPES: dict[ColumnType, type] = {"category": np.int32, "complex": np.complex128}
_ITEM_BYTES = {kind: np.dtype(dtype).itemsize for kind, dtype in _DTYPES.items()}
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
        self._checksums: list[NDArray[np.uint64]] = []
        self._types = [_ARROW_TYPES.get(kind, pa.float64()) for kind in types.values()]
        self._schema = pa.schema(
            list(zip(types, self._types, strict=True)),
            {_VERSION_KEY: str(FORMAT_VERSION), _PARTITION_ROWS_KEY: str(self._rows), **MARK},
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
        self._checksums.append(checksums_of(columns))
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

    def finish(self, renumbered: Mapping[int, NDArray[np.int32]], attachments: Mapping[str, bytes]) -> None:
        """Ends the file, and replaces each code `c` of category `i` with `renumbered[i][c]`.

        Levels are numbered as they appear, and their sorted order is known only after the last row.
        """
        if self._pending_rows:
            self._flush()
        if renumbered:
            self._renumber(renumbered)
        write_appendix(self._writer, self._schema, self._checksums, attachments)
        self._writer.close()
        self._await_sync()
        self._file.close()

    def _renumber(self, renumbered: Mapping[int, NDArray[np.int32]]) -> None:
        with pa.memory_map(str(self._path)) as mapped, self._path.open("r+b") as file:
            start = mapped.read_buffer(_MAGIC_BYTES).address
            for batch, checksums in zip(pa.ipc.open_stream(mapped), self._checksums, strict=True):
                for position, codes in renumbered.items():
                    array = batch.column(position)
                    values = codes[stored_values(array, "category")]
                    checksums[position] = checksums_of([values])[0]
                    file.seek(array.buffers()[1].address - start)
                    file.write(values.data)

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
    """One mapping that a table's partitions share, so that later passes fault no pages in and verify nothing again."""

    def __init__(self, path: Path, dataset: str) -> None:
        self._path, self._dataset = path, dataset
        self._bytes = pa.memory_map(str(path)).read_buffer()
        self._view = memoryview(self._bytes).toreadonly()
        self._lock = threading.Lock()
        with damage_errors(dataset):
            self._reader = pa.ipc.open_file(self._bytes)
            schema = self._reader.schema
            self.partition_rows = partition_rows(schema)
            self._appendix = Appendix(self._reader, dataset)
        self._positions = dict(zip(schema.names, count()))
        kinds = {arrow_type.id: kind for kind, arrow_type in _ARROW_TYPES.items()}
        self._kinds = [kinds.get(arrow_type.id, "number") for arrow_type in schema.types]
        self._is_number = np.fromiter(map("number".__eq__, self._kinds), bool)
        self._verified = np.zeros((self._reader.num_record_batches, len(schema)), bool)
        self._starts: dict[int, NDArray[np.intp]] = {}

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        return _MappedFile, (self._path, self._dataset)

    def attachment(self, name: str) -> bytes | None:
        with self._lock:
            return self._appendix.attachment(name)

    def read(self, number: int, rows: int, names: Sequence[str]) -> Columns:
        with damage_errors(self._dataset):
            positions = np.fromiter(map(self._positions.__getitem__, names), np.intp)
            columns = self._columns(positions, self._starts_in(number, rows)[positions], rows)
            if not self._verified[number, positions].all():
                self._appendix.verify(number, positions, columns)
                self._verified[number, positions] = True
        return columns

    def verify(self) -> None:
        with damage_errors(self._dataset):
            self._appendix.verify_attachments()
            # The schema has no checksum, but is written at both ends of the file.
            if not pa.ipc.open_stream(self._bytes[_MAGIC_BYTES:]).schema.equals(self._reader.schema, True):
                raise damaged(self._dataset)
            *full, last = sizes = [len(self._reader.get_batch(number)) for number in range(self._appendix.partitions)]
            if set(full) - {self.partition_rows} or not 0 < last <= self.partition_rows:
                raise damaged(self._dataset)
            for number, rows in enumerate(sizes):
                self.read(number, rows, self._reader.schema.names)

    def _starts_in(self, number: int, rows: int) -> NDArray[np.intp]:
        """Where each column of a partition starts in the file. They follow each other, padded to 8 bytes."""
        with self._lock:
            if number not in self._starts:
                batch = self._reader.get_batch(number)
                sizes = (np.fromiter(map(_ITEM_BYTES.get, self._kinds, repeat(8)), np.intp) * rows + 7) // 8 * 8
                first, last = (batch.column(at).buffers()[1].address - self._bytes.address for at in (0, -1))
                if len(batch) != rows or last - first != sizes[:-1].sum():
                    raise damaged(self._dataset)
                self._starts[number] = first + sizes.cumsum() - sizes
            return self._starts[number]

    def _columns(self, positions: NDArray[np.intp], starts: NDArray[np.intp], rows: int) -> Columns:
        if len(positions) > 1 and self._is_number[positions].all():
            if (np.diff(starts) == 8 * rows).all():  # They already are a matrix.
                return np.ndarray((len(starts), rows), np.float64, self._view, starts[0])
            if len(positions) > _MOST_SEPARATE_COLUMNS:  # One copy costs less than a call for each.
                return sliding_window_view(np.frombuffer(self._view, np.float64, len(self._view) // 8), rows)[
                    starts // 8
                ]
        dtypes = map(_DTYPES.get, map(self._kinds.__getitem__, positions.tolist()), repeat(np.float64))
        return list(map(np.frombuffer, repeat(self._view), dtypes, repeat(rows), starts.tolist()))


@dataclass(frozen=True)
class StoredPartition:
    """A `Partition` that is one record batch of a mapped file."""

    file: _MappedFile
    number: int
    first_row: int
    rows: int

    def read(self, names: Sequence[str]) -> Columns:
        return self.file.read(self.number, self.rows, names)


def verify_table(path: Path) -> None:
    """Reads the whole file, and raises `dataset_damaged` unless all of it is as it was written."""
    _MappedFile(path, path.stem).verify()


def open_table(path: Path, info: TableInfo, dataset: str | None = None) -> Table:
    """`dataset` is what messages call it."""
    file = _MappedFile(path, dataset or path.stem)
    size = file.partition_rows
    return Table(
        info,
        [
            StoredPartition(file, number, first, min(size, info.rows - first))
            for number, first in enumerate(range(0, info.rows, size))
        ],
        file.attachment,
    )
