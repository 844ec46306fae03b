"""Finds the logs of table formats such as Delta Lake, whose Parquet files alone are not the table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from pyarrow import fs

from service.errors import Invalid
from service.tabular.external.locations import filesystem_of

_LOG_FOLDERS = {"_delta_log": "Delta Lake", ".hoodie": "Apache Hudi", "_spark_metadata": "Spark Structured Streaming"}
_ICEBERG_LOG = re.compile(r"(^|/)metadata/[^/]*\.metadata\.json(\.gz)?$")


def refuse_table_log(name: str) -> None:
    """Raises Invalid if the path is part of a log."""
    kind = next((_LOG_FOLDERS[part] for part in name.split("/") if part in _LOG_FOLDERS), None)
    if kind := kind or (_ICEBERG_LOG.search(name) and "Apache Iceberg"):
        raise Invalid(
            "table_has_log",
            f"These files belong to a table of {kind}, and may hold rows that its log has deleted, replaced or never "
            "committed. Export the table's current rows as plain Parquet, and register that.",
        )


def refuse_part_of_table(folder: str) -> None:
    """The log of a partition's folder, or of Iceberg's `data`, is further up."""
    filesystem, path = filesystem_of(folder)
    part = PurePosixPath(path)
    while part.parent.name:
        with suppress(OSError):  # The service may not be allowed to look there.
            for name in _logs_beside(filesystem, part):
                refuse_table_log(name)
        part = part.parent


def _logs_beside(filesystem: fs.FileSystem, part: PurePosixPath) -> Iterator[str]:
    for entry in filesystem.get_file_info([str(part.with_name(name)) for name in _LOG_FOLDERS]):
        if entry.type == fs.FileType.Directory:
            yield entry.base_name
    if part.name == "data":
        selector = fs.FileSelector(str(part.with_name("metadata")), allow_not_found=True)
        yield from (f"metadata/{entry.base_name}" for entry in filesystem.get_file_info(selector))
