"""Parquet and Arrow IPC, whose columns come with types."""

import mmap
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from service.limits import Limits
from service.tabular.arrow_types import period_frequency, period_starts
from service.tabular.formats.arrow_batches import ipc_batches, open_ipc, parquet_batches
from service.tabular.formats.source import Chunk, Plain, Source, check_size, damaged
from service.tabular.schema import Reading

CHUNK_CELLS = 1 << 20


def adopt_schema(source: Source, schema: pa.Schema, limits: Limits) -> None:
    source.names = source.name_columns(schema.names, limits)
    source.unnamed |= {name for name in source.names if name.startswith("__index_level_")}
    for name, kind in zip(source.names, schema.types, strict=True):
        if pa.types.is_dictionary(kind):
            source.types[name] = "category"


class ColumnarSource(Source):
    """A Parquet or Arrow IPC file, mapped into memory."""

    def __init__(self, file: BinaryIO, reading: Reading, limits: Limits) -> None:
        super().__init__(reading)
        self._limits = limits
        with self._parsing():
            self._data = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            if reading.format == "parquet":
                parquet = pq.ParquetFile(self._data)
                groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
                check_size(sum(max(g.total_byte_size, g.num_rows * g.num_columns) for g in groups), limits)
                self._metadata, schema = parquet.metadata, parquet.schema_arrow
            else:
                schema = open_ipc(self._data).schema
            self._frequencies = list(map(period_frequency, schema))
        adopt_schema(self, schema, limits)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError, LookupError, struct.error) as error:
            raise damaged(self.reading.format.title()) from error

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        rows = max(256, CHUNK_CELLS // max(1, len(self.names)))
        first = 1
        with self._parsing():
            if self.reading.format == "parquet":
                batches = parquet_batches(
                    self._data, self._metadata, rows, self._limits, use_threads=True, pre_buffer=False
                )
            else:
                batches = ipc_batches(self._data, rows, self._limits)
            for batch in batches:
                columns = {
                    name: period_starts(array, frequency) if frequency else array
                    for name, array, frequency in zip(self.names, batch.columns, self._frequencies, strict=True)
                }
                yield partial(Chunk, columns, np.arange(first, first + batch.num_rows))
                first += batch.num_rows
