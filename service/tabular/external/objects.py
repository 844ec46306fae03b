"""Stored tables in an object store. They are the same files as in the data folder, read by ranges."""

import shutil
import threading
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from service.errors import NotFound
from service.tabular.appendix import Appendix, damage_errors
from service.tabular.external.locations import filesystem_of, open_file, store_errors
from service.tabular.external.partitions import fetched_table
from service.tabular.schema import ColumnType, TableInfo
from service.tabular.stored import partition_rows, stored_values
from service.tabular.table import Table

_BYTES_IN_FLIGHT = 40 << 20


def put_object(location: str, source: Path) -> None:
    filesystem, path = filesystem_of(location)
    with store_errors(), pa.OSFile(str(source)) as file, filesystem.open_output_stream(path) as stream:
        while piece := file.read_buffer(_BYTES_IN_FLIGHT):
            stream.write(piece)
            stream.flush()  # Or Arrow would queue the whole file in memory.


def get_object(location: str, destination: Path) -> None:
    with store_errors(), open_file(location) as stored, destination.open("wb") as file:
        shutil.copyfileobj(stored, file, _BYTES_IN_FLIGHT)


def has_object(location: str) -> bool:
    with suppress(FileNotFoundError), store_errors(), open_file(location):
        return True
    return False


def remove_object(location: str) -> None:
    filesystem, path = filesystem_of(location)
    with suppress(FileNotFoundError), store_errors():
        filesystem.delete_file(path)


def open_object_table(location: str, info: TableInfo, dataset: str) -> Table:
    """`dataset` is what messages call it."""
    with damage_errors(dataset), store_errors(), open_file(location) as file:
        size = partition_rows(pa.ipc.open_file(file).schema)
    kinds: dict[str, ColumnType] = {column.name: column.type for column in info.columns if column.type != "number"}
    parts = (
        (min(size, info.rows - first), partial(_fetch, location, dataset, kinds, number))
        for number, first in enumerate(range(0, info.rows, size))
    )
    return fetched_table(info, parts, partial(read_attachment, location, dataset))


def read_attachment(location: str, dataset: str, name: str) -> bytes | None:
    with damage_errors(dataset), store_errors(), open_file(location) as file:
        return Appendix(pa.ipc.open_file(file), dataset).attachment(name)


def _fetch(
    location: str, dataset: str, kinds: dict[str, ColumnType], number: int, names: tuple[str, ...]
) -> list[NDArray[Any]]:
    try:
        with damage_errors(dataset), store_errors():
            reader, appendix, positions = _reader(location, dataset, names, threading.get_ident())
            batch = reader.get_batch(number)
            columns = [stored_values(batch.column(name), kinds.get(name, "number")) for name in names]
    except FileNotFoundError:
        detail = "The dataset's object is gone, or a Dask worker's AWS_* variables lead to another store."
        raise NotFound("dataset_file_missing", detail) from None
    appendix.verify(number, positions, columns)
    return columns


@lru_cache(64)
def _reader(
    location: str, dataset: str, names: tuple[str, ...], _thread: int
) -> tuple[pa.ipc.RecordBatchFileReader, Appendix, list[int]]:
    """Opening takes several requests, and an object never changes. A reader serves one thread."""
    file = open_file(location)
    whole = pa.ipc.open_file(file)
    positions = list(map(whole.schema.get_field_index, names))
    options = pa.ipc.IpcReadOptions(included_fields=sorted(positions), use_threads=False)
    return pa.ipc.open_file(file, options=options), Appendix(whole, dataset), positions
