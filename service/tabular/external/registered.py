"""A dataset that was registered in place: the manifest that is stored for it, and its partitions.

The manifest holds what the reader decided from all the rows, so that any partition can be read by itself.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel
from xxhash import xxh3_64_digest

from service.errors import Conflict
from service.tabular.appendix import MARK, Appendix, damage_errors, damaged, write_appendix
from service.tabular.cells.classify import Cells, Classifier
from service.tabular.cells.kinds import Kind
from service.tabular.external.locations import open_file, store_errors
from service.tabular.external.objects import read_attachment
from service.tabular.external.parquet import Extent, SourceFile
from service.tabular.external.partitions import fetched_table
from service.tabular.external.prefixes import AllowedPrefixes
from service.tabular.options import ReadOptions
from service.tabular.reading.levels import ManyLevels, level_texts
from service.tabular.reading.plan import ColumnPlan
from service.tabular.schema import ColumnType, TableInfo
from service.tabular.table import Table, levels_key, recoded, unpack_levels

FORMAT_VERSION = 1
_VERSION_KEY = b"fitline.manifest_format"
_MANIFEST_KEY = b"fitline.manifest"
_CHECKSUM_KEY = b"fitline.manifest_checksum"
_CHECKS_AT_ONCE = 16


@dataclass(frozen=True)
class ColumnReading:
    """A `ColumnPlan` as it is stored, with the type that the request or the file declared."""

    declared: ColumnType | None
    accepted: tuple[str, ...]
    other: bool
    timezone: str | None = None

    @staticmethod
    def of(plan: ColumnPlan, declared: ColumnType | None) -> "ColumnReading":
        return ColumnReading(declared, tuple(sorted(kind.name for kind in plan.accepted)), plan.other, plan.timezone)


class Manifest(BaseModel):
    """What is stored for a registered dataset: where its rows are, and how each column is read."""

    options: ReadOptions
    columns: dict[str, ColumnReading]
    extents: list[Extent]
    released: bool = True
    """Written by a version that knew fewer spellings, and whose values must stay as they were."""

    def write(self, path: Path, attachments: Mapping[str, bytes]) -> None:
        """As an Arrow file with no rows, which is kept, copied and removed like any dataset's file."""
        text = self.model_dump_json().encode()
        own = {_VERSION_KEY: str(FORMAT_VERSION), _MANIFEST_KEY: text, _CHECKSUM_KEY: xxh3_64_digest(text).hex()}
        schema = pa.schema([], own | MARK)
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
            write_appendix(writer, schema, [], attachments)

    @staticmethod
    def read(location: str) -> "Manifest":
        with damage_errors(name := Path(location).stem):
            with store_errors(), open_file(location) as file:
                metadata = pa.ipc.open_file(file).schema.metadata
            if (version := int(metadata[_VERSION_KEY])) > FORMAT_VERSION:
                raise Conflict("newer_format", f"The dataset is registered in format {version}. Upgrade Fitline.")
            text = metadata[_MANIFEST_KEY]
            if metadata.get(_CHECKSUM_KEY) not in (None, xxh3_64_digest(text).hex().encode()):
                raise damaged(name)
            return Manifest.model_validate_json(text)

    @staticmethod
    def verify(path: Path) -> bool:
        """False if the file is not a manifest. Raises `dataset_damaged` unless it is as it was written."""
        with damage_errors(path.stem), pa.OSFile(str(path)) as file:
            if len((reader := pa.ipc.open_file(file)).schema):
                return False
            Appendix(reader, path.stem).verify_attachments()
        Manifest.read(str(path.absolute()))
        return True


@dataclass(frozen=True)
class _Decoder:
    """From a column's cells to what `Partition.read` gives."""

    declared: ColumnType | None
    plan: ColumnPlan
    codes: dict[str, int]
    many: Callable[[], ManyLevels] | None
    """In place of `codes` past `max_levels`, where they are too many to travel with each partition."""

    def values(self, cells: Cells) -> NDArray[Any]:
        if self.plan.type != "category":
            return self.plan.values(cells)
        if self.many:
            return self.many().encode(cells)
        texts, indices = level_texts(cells)
        return recoded((self.codes.get(text, -1) for text in texts), indices)


def open_registered_table(location: str, info: TableInfo, allowed: AllowedPrefixes) -> Table:
    manifest = Manifest.read(location)
    _check_files({extent.file.location: extent.file for extent in manifest.extents}.values(), allowed)
    decoders = {}
    for column in info.columns:
        stored = manifest.columns[column.name]
        accepted = frozenset(Kind[name] for name in stored.accepted)
        plan = ColumnPlan(column.type, accepted, stored.other, timezone=stored.timezone)
        if manifest.released and column.type == "number":
            # It took 850.0 and 850,0 for whole numbers, under either mark.
            plan = replace(plan, accepted=plan.accepted | {Kind.POINT, Kind.COMMA})
        codes = {level: code for code, level in enumerate(column.levels or [])}
        many = partial(_many_levels, location, column.name) if column.level_count and not codes else None
        decoders[column.name] = _Decoder(stored.declared, plan, codes, many)
    parts = (
        (extent.rows, partial(_fetch, manifest.options, manifest.released, decoders, extent))
        for extent in manifest.extents
    )
    return fetched_table(info, parts, partial(read_attachment, location, Path(location).stem))


@lru_cache(4)
def _many_levels(location: str, column: str) -> ManyLevels:
    return ManyLevels(unpack_levels(read_attachment(location, Path(location).stem, levels_key(column)) or b""))


def _check_files(files: Iterable[SourceFile], allowed: AllowedPrefixes) -> None:
    """All of them, as a plot or a sample may read only some."""

    def check(file: SourceFile) -> None:
        allowed.check(file.location)
        file.check_unchanged()

    with ThreadPoolExecutor(_CHECKS_AT_ONCE) as threads:
        list(threads.map(check, files))


def _fetch(
    options: ReadOptions, released: bool, decoders: dict[str, _Decoder], extent: Extent, names: tuple[str, ...]
) -> list[NDArray[Any]]:
    classifier = Classifier(options, released=released)
    columns: dict[str, NDArray[Any]] = {}
    start = 0
    for rows, arrays in extent.chunks(names):
        for name, array in arrays.items():
            values = decoders[name].values(classifier.classify(array, decoders[name].declared))
            if name not in columns:
                columns[name] = np.empty(extent.rows, values.dtype)
            columns[name][start : start + rows] = values
        start += rows
    for values in columns.values():
        values.flags.writeable = False
    return [columns[name] for name in names]
