"""Where tables are kept. Nothing else knows that they are files in a folder."""

import os
import shutil
from pathlib import Path

from service.errors import NotFound
from service.settings import Settings
from service.tabular.schema import TableInfo
from service.tabular.table import Table


class TableFiles:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.data_dir.absolute() / "datasets"
        if not self._folder.is_dir():
            self._folder.mkdir(parents=True, exist_ok=True)
            _sync(self._folder.parent)

    def put(self, file_id: str, source: Path) -> None:
        """Take over a file that the reader wrote. It is on disk when this returns."""
        shutil.move(source, self._path(file_id))
        _sync(self._path(file_id))
        _sync(self._folder)

    def open(self, file_id: str, info: TableInfo) -> Table:
        from service.tabular.stored import open_table  # Too heavy for the API process.

        if not self._path(file_id).exists():
            raise NotFound(
                "dataset_file_missing",
                f"The file of dataset {file_id} is gone. If the dataset was not deleted, check that the API"
                " and the workers share one FITLINE_DATA_DIR.",
            )
        return open_table(self._path(file_id), info)

    def remove(self, file_id: str) -> None:
        self._path(file_id).unlink(missing_ok=True)

    def _path(self, file_id: str) -> Path:
        return self._folder / f"{file_id}.arrow"


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
