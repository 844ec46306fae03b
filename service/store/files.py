"""Where tables are kept: in a folder or in an object store. Nothing else knows which.

Arrow is imported on use, as it is too heavy for an API process that keeps its tables in a folder.
"""

import errno
import fcntl
import os
import re
import shutil
from pathlib import Path

from service.errors import Invalid, NotFound, quoted
from service.settings import Settings
from service.store.records import Dataset
from service.tabular.schema import TableInfo
from service.tabular.table import Table

_BUCKET_URL = re.compile(r"s3://[\w.-]+(/(?!\.\.?(/|\Z))[^/?#]+)*/?")
_PREFIX = re.compile(rf"/.*|{_BUCKET_URL.pattern}")


class TableFiles:
    """The files of datasets and pending updates, by id."""

    def __init__(self, settings: Settings) -> None:
        _check(settings)
        self._prefixes = settings.register_prefixes
        self._bucket = settings.dataset_url and settings.dataset_url.removesuffix("/")
        self._folder = settings.data_dir.absolute() / "datasets"
        if not self._bucket and not self._folder.is_dir():
            self._folder.mkdir(parents=True, exist_ok=True)
            sync_to_disk(self._folder.parent)

    def put(self, file_id: str, source: Path) -> None:
        """Take over a file that the reader wrote. It is durable when this returns."""
        location = self._location(file_id)
        if self._bucket:
            from service.tabular.external.objects import put_object

            put_object(location, source)
        else:
            shutil.move(source, location)
            sync_to_disk(location)
            sync_to_disk(self._folder)

    def open(self, file_id: str, info: TableInfo) -> Table:
        dataset = f"{quoted(info.name)} ({file_id})" if isinstance(info, Dataset) else file_id
        try:
            return self._open(self._location(file_id), info, dataset)
        except FileNotFoundError:
            shared = "FITLINE_DATASET_URL" if self._bucket else "FITLINE_DATA_DIR"
            raise NotFound(
                "dataset_file_missing",
                f"The file of dataset {file_id} is gone. If the dataset was not deleted, check that the API"
                f" and the workers share one {shared}, and that it has not changed since the upload.",
            ) from None

    def copy_out(self, file_id: str, destination: Path) -> None:
        """Write a durable copy. Raises FileNotFoundError if there is no such file."""
        if self._bucket:
            from service.tabular.external.objects import get_object

            get_object(self._location(file_id), destination)
        else:
            shutil.copyfile(self._location(file_id), destination)
        sync_to_disk(destination)

    def has(self, file_id: str) -> bool:
        if not self._bucket:
            return Path(self._location(file_id)).exists()
        from service.tabular.external.objects import has_object

        return has_object(self._location(file_id))

    def remove(self, file_id: str) -> None:
        """Of a registered dataset, this is only its manifest."""
        if self._bucket:
            from service.tabular.external.objects import remove_object

            remove_object(self._location(file_id))
        else:
            Path(self._location(file_id)).unlink(missing_ok=True)

    def _location(self, file_id: str) -> str:
        return f"{self._bucket or self._folder}/{file_id}.arrow"

    def _open(self, location: str, info: TableInfo, dataset: str) -> Table:
        if info.reading and info.reading.path:
            from service.tabular.external.prefixes import AllowedPrefixes
            from service.tabular.external.registered import open_registered_table

            return open_registered_table(location, info, AllowedPrefixes(self._prefixes))
        if self._bucket:
            from service.tabular.external.objects import open_object_table

            return open_object_table(location, info, dataset)
        from service.tabular.stored import open_table

        return open_table(Path(location), info, dataset)


def _check(settings: Settings) -> None:
    if settings.dataset_url and not _BUCKET_URL.fullmatch(settings.dataset_url):
        raise Invalid(
            "invalid_setting",
            "FITLINE_DATASET_URL must be s3://BUCKET/PREFIX. The rest comes from AWS_ENDPOINT_URL, AWS_REGION,"
            " AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    prefixes = filter(None, map(str.strip, (settings.register_prefixes or "").split(",")))
    if not all(map(_PREFIX.fullmatch, prefixes)):
        raise Invalid(
            "invalid_setting",
            "FITLINE_REGISTER_PREFIXES must be absolute paths and s3://BUCKET/PREFIX URLs, with commas between.",
        )


def sync_to_disk(path: Path | str) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
        # On macOS the data is then still in the drive's cache. Some file systems, such as SMB, can do no more.
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            try:
                fcntl.fcntl(handle, full_sync)
            except OSError as error:
                if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                    raise
    finally:
        os.close(handle)
