"""Parquet files that Fitline does not own: how they are cut into partitions, and read only while unchanged."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from service.errors import Conflict, Invalid, NotFound
from service.limits import Limits
from service.tabular.arrow_types import period_starts
from service.tabular.external.locations import S3, open_file, store_errors
from service.tabular.external.prefixes import shown
from service.tabular.formats.arrow_batches import parquet_batches
from service.tabular.formats.columnar import CHUNK_CELLS

# Small row groups are joined up to the size of a stored table's partitions. A large one is kept whole if memory
# allows, since reading a part of it means decoding all that comes before.
_JOINED_CELLS = 2 << 20
_MOST_CELLS = 32 << 20
_MOST_PARTS_OF_A_GROUP = 8
_BUFFER_BYTES = 1 << 20
_ALREADY_CHECKED = Limits(max_upload_bytes=sys.maxsize, max_row_bytes=sys.maxsize)


@dataclass(frozen=True)
class SourceFile:
    """One file of a registered dataset."""

    location: str
    stamp: str
    """Differs once the file has been written to or replaced."""
    fields: dict[str, str]
    """The columns that the dataset has renamed: their names in the file."""
    constants: dict[str, str | None]
    """The columns that folders such as `year=2024` stand for."""
    periods: dict[str, str] = field(default_factory=dict)
    """The frequency of each column of pandas Periods."""

    def check_unchanged(self) -> None:
        try:
            stamp = stamp_of(self.location)
        except OSError as error:
            raise NotFound(
                "dataset_file_missing",
                f"{shown(self.location)} is gone or cannot be read. Each API, worker and Dask worker needs the "
                "files of a registered dataset at the same path.",
            ) from error
        if stamp != self.stamp:
            raise Conflict(
                "dataset_changed",
                f"{shown(self.location)} has changed since it was registered. Register the dataset again.",
            )


@dataclass(frozen=True)
class Extent:
    """A partition: `rows` rows of a run of row groups, after the first `skip`."""

    file: SourceFile
    groups: list[int]
    skip: int
    rows: int
    chunk_rows: int

    def chunks(
        self, names: Sequence[str], limits: Limits = _ALREADY_CHECKED
    ) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        """Each chunk's length and columns. A chunk has `chunk_rows` rows, or fewer where the text is long."""
        file = self.file
        fields = {name: file.fields.get(name, name) for name in names if name not in file.constants}
        try:
            with _parsing(file.location), open_file(file.location) as opened:
                metadata = metadata_of(file.location, file.stamp)
                # An object store is best asked for whole columns at once, unless the group was too large.
                whole = file.location.startswith(S3) and self.rows == sum(
                    metadata.row_group(group).num_rows for group in self.groups
                )
                buffering: dict[str, Any] = {"pre_buffer": whole, "buffer_size": 0 if whole else _BUFFER_BYTES}
                stored_names = set(fields.values())
                in_file_order = [name for name in metadata.schema.to_arrow_schema().names if name in stored_names]
                batches = parquet_batches(
                    opened, metadata, self.chunk_rows, limits, self.groups, in_file_order, **buffering
                )
                start = -self.skip
                for batch in batches:
                    wanted = batch[max(-start, 0) : self.rows - start]
                    start += len(batch)
                    if len(wanted):
                        columns = {name: wanted.column(stored) for name, stored in fields.items()}
                        for name in file.periods.keys() & names:
                            columns[name] = period_starts(columns[name], file.periods[name])
                        for name in file.constants.keys() & names:
                            columns[name] = pa.repeat(pa.scalar(file.constants[name], pa.string()), len(wanted))
                        yield len(wanted), columns
                    if start >= self.rows:
                        break
        finally:
            # Afterwards, so that a change during the read counts too, and explains whatever else went wrong.
            file.check_unchanged()


def stamp_of(location: str) -> str:
    if location.startswith(S3):
        with store_errors(), open_file(location) as file:
            return f"{file.size()} {file.metadata()['ETag'].decode()}"
    status = Path(location).lstat()
    # A program can set a file's modification time back, but not its change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def inspect(location: str) -> tuple[str, pq.FileMetaData]:
    """A file's stamp and its footer."""
    with _parsing(location):
        stamp = stamp_of(location)
        return stamp, metadata_of(location, stamp)


@lru_cache(16)
def metadata_of(location: str, _stamp: str) -> pq.FileMetaData:
    with open_file(location) as file:
        return pq.read_metadata(file)


def extents_of(file: SourceFile, metadata: pq.FileMetaData, width: int) -> Iterator[Extent]:
    chunk_rows = max(256, CHUNK_CELLS // width)
    joined: list[int] = []
    joined_rows = 0
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group).num_rows
        if joined and (joined_rows + rows) * width > _JOINED_CELLS:
            yield Extent(file, joined, 0, joined_rows, chunk_rows)
            joined, joined_rows = [], 0
        parts = -(-rows * width // _MOST_CELLS)
        if parts > _MOST_PARTS_OF_A_GROUP:
            raise Invalid(
                "row_group_too_large",
                f"{shown(file.location)} has a row group of {rows:,} rows. Write it with at most "
                f"{_MOST_CELLS // width:,} rows in a group, or upload it.",
            )
        if parts > 1:
            size = -(-rows // parts)
            yield from (
                Extent(file, [group], skip, min(size, rows - skip), chunk_rows) for skip in range(0, rows, size)
            )
        elif rows:
            joined, joined_rows = [*joined, group], joined_rows + rows
    if joined:
        yield Extent(file, joined, 0, joined_rows, chunk_rows)


@contextmanager
def _parsing(location: str) -> Iterator[None]:
    try:
        with store_errors():
            yield
    except MemoryError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise Invalid("no_files", f"{shown(location)} is gone, or Fitline may not read it.") from error
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise Invalid(
            "damaged_file",
            f"{shown(location)} is not whole, valid Parquet. In a folder, only names that start with `_` or `.` "
            "are passed over.",
        ) from error
