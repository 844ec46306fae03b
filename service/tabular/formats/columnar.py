"""Parquet and Arrow IPC, whose columns come with types."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from service.errors import Invalid
from service.limits import Limits
from service.tabular.formats.source import Chunk, Plain, Source, check_size
from service.tabular.schema import Reading

CHUNK_CELLS = 1 << 20


def adopt_schema(source: Source, schema: pa.Schema, limits: Limits) -> None:
    source.names = source.name_columns(schema.names, limits)
    source.unnamed |= {name for name in source.names if name.startswith("__index_level_")}
    for name, kind in zip(source.names, schema.types, strict=True):
        if pa.types.is_dictionary(kind):
            source.types[name] = "category"


class ColumnarSource(Source):
    def __init__(self, file: BinaryIO, reading: Reading, limits: Limits) -> None:
        super().__init__(reading)
        self._limits = limits
        with self._parsing():
            self._data = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            if reading.format == "parquet":
                parquet = pq.ParquetFile(self._data)
                groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
                check_size(sum(max(g.total_byte_size, g.num_rows * g.num_columns) for g in groups), limits)
                schema = parquet.schema_arrow
            else:
                schema = self._open_arrow().schema
        adopt_schema(self, schema, limits)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError) as error:
            raise Invalid(
                "damaged_file",
                f"The file is not whole, valid {self.reading.format.title()}. With curl, send it with --data-binary.",
            ) from error

    def _open_arrow(self) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        is_file = self._data[:6].to_pybytes() == b"ARROW1"
        return pa.ipc.open_file(self._data) if is_file else pa.ipc.open_stream(self._data)

    def _batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        with self._parsing():
            if self.reading.format == "parquet":
                yield from pq.ParquetFile(self._data, pre_buffer=False).iter_batches(rows)
                return
            reader = self._open_arrow()
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            for batch in reader:
                # Arrow trusts the offsets in a file unless it is asked to check them.
                batch.validate(full=True)
                yield batch

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        rows = max(256, CHUNK_CELLS // max(1, len(self.names)))
        first, size = 1, 0
        for batch in self._batches(rows):
            size += batch.nbytes
            check_size(size, self._limits)
            for offset in range(0, batch.num_rows, rows):
                yield partial(self._chunk, batch.slice(offset, rows), first + offset)
            first += batch.num_rows

    def _chunk(self, batch: pa.RecordBatch, first: int) -> Chunk:
        if self.reading.format == "parquet":
            with self._parsing():
                batch.validate(full=True)
        columns = dict(zip(self.names, batch.columns, strict=True))
        return Chunk(columns, np.arange(first, first + batch.num_rows))
