"""Registers Parquet files in place. Every cell goes through the reader, as in an upload, but none is copied."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from service.errors import Invalid, listed
from service.limits import Limits
from service.tabular.arrow_types import period_frequency
from service.tabular.external.parquet import Extent, SourceFile, extents_of, inspect
from service.tabular.external.prefixes import AllowedPrefixes, shown
from service.tabular.external.registered import ColumnReading, Manifest
from service.tabular.formats.columnar import adopt_schema
from service.tabular.formats.source import Chunk, Plain, Source
from service.tabular.options import ReadOptions
from service.tabular.ranges import Extremes, Ranges
from service.tabular.reading.levels import Levels, level_attachments
from service.tabular.reading.plan import ColumnPlan
from service.tabular.reading.reader import describe_table
from service.tabular.reading.scan import Piece, Scan
from service.tabular.schema import Reading, TableInfo

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def register_table(
    path: str, destination: Path, options: ReadOptions, allowed: AllowedPrefixes, limits: Limits
) -> TableInfo:
    """Writes the manifest to `destination`, which the caller makes durable."""
    # The limit on bytes protects the server's disk, which these never reach.
    limits = limits.model_copy(update={"max_upload_bytes": sys.maxsize})
    source = _ParquetFiles(path, allowed, limits)
    scan = Scan(source, options, limits)
    plans, levels, ranges = scan.run(scan.plans, partial(_gather, limits))
    info = describe_table(scan, plans, levels, [], ranges, limits)
    columns = {name: ColumnReading.of(plan, scan.declared(name)) for name, plan in plans.items()}
    Manifest(options=options, columns=columns, extents=source.extents, released=False).write(
        destination, level_attachments(levels)
    )
    return info


def _gather(
    limits: Limits, plans: dict[str, ColumnPlan], pieces: Iterator[Piece]
) -> tuple[dict[str, ColumnPlan], dict[str, Levels], dict[str, Extremes]]:
    levels = {name: Levels(limits.max_levels) for name, plan in plans.items() if plan.type == "category"}
    numbers = [name for name, plan in plans.items() if plan.type == "number"]
    ranges = Ranges(numbers)
    for piece in pieces:
        if numbers:
            ranges.add(np.stack([plans[name].values(piece.column(name)) for name in numbers]))
        for name, found in levels.items():
            found.encode(piece.column(name))
        Levels.keep_within_memory(levels.values())
    return plans, levels, ranges.found()


class _ParquetFiles(Source):
    def __init__(self, path: str, allowed: AllowedPrefixes, limits: Limits) -> None:
        super().__init__(Reading(format="parquet", path=path))
        self._limits = limits
        self.extents: list[Extent] = []
        header: list[str] = []
        for name, location in allowed.files_at(path).items():
            stamp, metadata = inspect(location)
            schema = metadata.schema.to_arrow_schema()
            constants = {key: value for key, value in _folder_columns(name) if key not in schema.names}
            for key in constants:
                schema = schema.append(pa.field(key, pa.string()))
            if not header:
                header = schema.names
                adopt_schema(self, schema, limits)
            if sorted(schema.names) != sorted(header) or not header:
                raise Invalid(
                    "different_columns",
                    f"{shown(location)} has the columns {listed(schema.names)}, but the first file has "
                    f"{listed(header)}. Every file needs the same ones.",
                )
            names = dict(zip(header, self.names, strict=True))
            file = SourceFile(
                location,
                stamp,
                {new: field for field, new in names.items() if new != field},
                {names[key]: value for key, value in constants.items()},
                {names[field.name]: frequency for field in schema if (frequency := period_frequency(field))},
            )
            self.extents += extents_of(file, metadata, len(header))

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        first = 1
        for extent in self.extents:
            for rows, columns in extent.chunks(self.names, self._limits):
                yield partial(Chunk, {name: columns[name] for name in self.names}, np.arange(first, first + rows))
                first += rows


def _folder_columns(name: str) -> Iterator[tuple[str, str | None]]:
    """Spark, Hive and pandas leave a partitioning column out of the files, and name the folders for it."""
    for folder in name.split("/")[:-1]:
        key, equals, value = folder.partition("=")
        if equals:
            yield unquote(key), None if value == _NO_VALUE else unquote(value)
