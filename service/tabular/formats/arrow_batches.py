"""Record batches of a bounded size from Parquet and Arrow IPC.

Both store a repeated value once, so a file's size says little about its table's. Each batch is measured while it is
still in that form, and written out a slice at a time.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from service.errors import TooLarge
from service.limits import Limits
from service.tabular.arrow_types import plain_type
from service.tabular.formats.source import check_size, row_too_long

CHUNK_BYTES = 16 << 20
# A compressed batch is unpacked whole. Up to this size it may have been compressed any number of times.
_SMALL_BATCH_BYTES = 256 << 20
_VIEWS = (pa.string_view(), pa.binary_view())
_TEXTS = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType


def parquet_batches(
    file: Any,
    metadata: pq.FileMetaData,
    rows: int,
    limits: Limits,
    groups: Sequence[int] | None = None,
    columns: list[str] | None = None,
    use_threads: bool = False,
    **options: Any,
) -> Iterator[pa.RecordBatch]:
    """Batches of `rows` rows, or fewer where the text is long. `options` are those of `ParquetFile`."""
    # In nanoseconds, Spark's INT96 timestamps would wrap around after the year 2262.
    options |= {"metadata": metadata, "coerce_int96_timestamp_unit": "us"}
    groups = range(metadata.num_row_groups) if groups is None else groups
    # Numbers outside lists take the same room in every row.
    uneven = [
        position
        for position, leaf in enumerate(map(metadata.schema.column, range(metadata.num_columns)))
        if leaf.max_repetition_level or leaf.physical_type.endswith("BYTE_ARRAY")
    ]
    plain = pq.ParquetFile(file, **options)
    if not uneven:
        return _rechunk(plain.iter_batches(rows, groups, columns, use_threads), plain.schema_arrow, rows, limits)

    def batches() -> Iterator[pa.RecordBatch]:
        readers = {(): plain}
        for group in groups:
            coded, row_bytes = _plan_group(metadata, group, uneven, limits)
            if coded not in readers:
                readers = {coded: pq.ParquetFile(file, read_dictionary=coded, **options)}
            size = max(1, min(rows, 4 * CHUNK_BYTES // row_bytes))
            yield from readers[coded].iter_batches(size, [group], columns, use_threads)

    return _rechunk(batches(), plain.schema_arrow, rows, limits)


def _plan_group(metadata: pq.FileMetaData, number: int, leaves: list[int], limits: Limits) -> tuple[Any, int]:
    """The columns to read as dictionaries, and the bytes to expect of a row when they are."""
    group = metadata.row_group(number)
    coded, size, longest = [], 0, 0
    for position in leaves:
        chunk, width = group.column(position), metadata.schema.column(position).length
        size += max(chunk.total_uncompressed_size, chunk.num_values * max(8, width))
        if chunk.physical_type != "BYTE_ARRAY":
            continue
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            # Each value may repeat the one before it, and Arrow cannot read these as a dictionary.
            longest += min(chunk.total_uncompressed_size, limits.max_cell_length)
        elif {"PLAIN_DICTIONARY", "RLE_DICTIONARY"} & set(chunk.encodings):
            coded.append(position)
    usual = size // max(1, group.num_rows)
    if usual > limits.max_row_bytes:
        raise row_too_long(f"The average row of row group {number + 1}", limits)
    return tuple(coded), 1 + usual + longest


def open_ipc(data: pa.Buffer) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    return pa.ipc.open_file(data) if _is_file(data) else pa.ipc.open_stream(data)


def ipc_batches(data: pa.Buffer, rows: int, limits: Limits) -> Iterator[pa.RecordBatch]:
    """Batches of `rows` rows, or fewer where the text is long."""
    total = 0
    for message in _messages(data):
        size = _unpacked_size(message)
        total += size
        check_size(total, limits)
        if size > _SMALL_BATCH_BYTES and size > limits.max_batch_expansion * message.body.size:
            raise TooLarge(
                "batch_too_large",
                f"A compressed batch of {message.body.size} bytes unpacks to {size}, over "
                f"{limits.max_batch_expansion} times as many (`max_batch_expansion`). Write smaller batches.",
            )
    reader = open_ipc(data)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if _is_file(data) else reader
    return _rechunk(batches, reader.schema, rows, limits)


def _is_file(data: pa.Buffer) -> bool:
    return bool(data[:6].to_pybytes() == b"ARROW1")


def _messages(data: pa.Buffer) -> Iterator[pa.ipc.Message]:
    if not _is_file(data):
        yield from pa.ipc.MessageReader.open_stream(data)
        return
    footer = _FlatTable.root(data, data.size - 10 - struct.unpack_from("<i", data, data.size - 10)[0])
    for offset, _, _ in (*footer.structs(2, "<qqq"), *footer.structs(3, "<qqq")):
        yield pa.ipc.read_message(data[offset:])


def _unpacked_size(message: pa.ipc.Message) -> int:
    """Arrow does not tell it before unpacking, but each compressed buffer opens with its own."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    batch = _FlatTable.root(message.metadata, 0).table(2)
    batch = batch.table(1) if message.type == "dictionary" else batch
    if not batch.offset(3):
        return 0
    buffers = [(start, size) for start, size in batch.structs(2, "<qq") if size]
    return sum(max(size, struct.unpack_from("<q", message.body, start)[0]) for start, size in buffers)


class _FlatTable:
    """A table of FlatBuffers, in which Arrow's metadata is written. Fields are numbered as in its schema."""

    def __init__(self, data: pa.Buffer, start: int) -> None:
        self._data, self._start = data, start

    @classmethod
    def root(cls, data: pa.Buffer, pointer: int) -> "_FlatTable":
        return cls(data, pointer + struct.unpack_from("<I", data, pointer)[0])

    def _read(self, layout: str, position: int) -> int:
        return int(struct.unpack_from(layout, self._data, position)[0])

    def offset(self, field: int) -> int:
        """0 for a field that is absent."""
        fields = self._start - self._read("<i", self._start)
        return self._read("<H", fields + 4 + 2 * field) if 4 + 2 * field < self._read("<H", fields) else 0

    def table(self, field: int) -> "_FlatTable":
        return self.root(self._data, self._start + self.offset(field))

    def structs(self, field: int, layout: str) -> Iterable[tuple[int, ...]]:
        if not self.offset(field):
            return ()
        start = self.table(field)._start + 4
        return struct.iter_unpack(
            layout, self._data[start : start + self._read("<I", start - 4) * struct.calcsize(layout)]
        )


def _rechunk(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, rows: int, limits: Limits
) -> Iterator[pa.RecordBatch]:
    """Cuts and joins batches, in the types that `schema` gives their columns."""
    # Joined dictionaries could outgrow the type of their indices.
    joinable = "dictionary<" not in str(schema.types)
    held: list[pa.RecordBatch] = []
    held_rows = held_bytes = total = seen = 0
    for batch in batches:
        # Arrow trusts the offsets in a file unless it is asked to check them.
        batch.validate(full=True)
        check_size(total + batch.num_rows, limits)
        uneven = [i for i, kind in enumerate(batch.schema.types) if not pa.types.is_primitive(kind)]
        total += sum(column.nbytes for column in batch.columns if pa.types.is_primitive(column.type))
        for first in range(0, batch.num_rows, rows):
            part = batch.slice(first, rows)
            sizes = sum((_value_bytes(part.column(i)) for i in uneven), np.zeros(part.num_rows, np.int64))
            if sizes.max() > limits.max_row_bytes:
                raise row_too_long(f"Row {seen + sizes.argmax() + 1}", limits)
            edges = np.append(0, np.cumsum(sizes))
            total, seen = total + int(edges[-1]), seen + part.num_rows
            check_size(total, limits)
            start = 0
            while start < part.num_rows:
                full = int(np.searchsorted(edges, edges[start] + CHUNK_BYTES - held_bytes))
                end = min(full, start + rows - held_rows, part.num_rows)
                held.append(_as_declared(part[start:end], schema))
                held_rows, held_bytes = held_rows + end - start, held_bytes + int(edges[end] - edges[start])
                start = end
                if held_rows == rows or held_bytes >= CHUNK_BYTES or not joinable:
                    yield pa.concat_batches(held) if len(held) > 1 else held[0]
                    held, held_rows, held_bytes = [], 0, 0
    if held:
        yield pa.concat_batches(held) if len(held) > 1 else held[0]


def _as_declared(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    wanted = pa.schema(map(schema.field, batch.schema.names)) if batch.num_columns < len(schema) else schema
    if batch.schema == wanted:
        return batch
    pairs = zip(batch.columns, wanted.types, strict=True)
    columns = [array if array.type == kind else array.cast(plain_type(array.type)).cast(kind) for array, kind in pairs]
    return pa.RecordBatch.from_arrays(columns, schema=wanted)


def _value_bytes(array: pa.Array) -> NDArray[np.int64]:
    """The bytes of each value, were it written out in full."""
    kind = array.type
    sizes: NDArray[Any]
    if isinstance(kind, pa.BaseExtensionType):
        return _value_bytes(array.storage)
    if kind in _TEXTS:
        sizes = pc.binary_length(array).fill_null(0).to_numpy()
    elif kind in _VIEWS:
        lengths = np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * array.offset)[::4]
        sizes = lengths * array.is_valid().to_numpy(zero_copy_only=False)
    elif pa.types.is_dictionary(kind):
        sizes = pa.array(_value_bytes(array.dictionary)).take(array.indices).fill_null(0).to_numpy()
    elif pa.types.is_run_end_encoded(kind):
        runs = np.searchsorted(array.run_ends.to_numpy(), array.offset + np.arange(len(array)), side="right")
        sizes = _value_bytes(array.values)[runs]
    elif pa.types.is_struct(kind):
        sizes = sum(map(_value_bytes, array.flatten()), np.zeros(len(array), np.int64))
    elif pa.types.is_map(kind):
        sizes = _list_bytes(array.cast(pa.list_(kind.field(0))))
    elif isinstance(kind, _LISTS):
        sizes = _list_bytes(array)
    else:
        sizes = np.broadcast_to(np.int64(max(8, array.nbytes // max(1, len(array)))), len(array))
    return sizes.astype(np.int64, copy=False)


def _list_bytes(lists: pa.Array) -> Any:
    lengths: NDArray[np.int64] = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    items = _value_bytes(lists.values)
    if not len(items) or not items.strides[0]:
        return lengths * (items[0] if len(items) else 0)
    if pa.types.is_fixed_size_list(lists.type):
        starts = (lists.offset + np.arange(len(lists))) * lists.type.list_size
    else:
        starts = lists.offsets.to_numpy()[: len(lists)]
    edges = np.append(0, np.cumsum(items))
    return edges.take(starts + lengths, mode="clip") - edges.take(starts, mode="clip") + 8 * lengths
