import math
from dataclasses import dataclass

import numpy as np
import pytest

from service.errors import FitlineError
from service.limits import Limits
from service.tabular.formats import columnar, delimited, json_blocks
from service.tabular.options import ReadOptions
from service.tabular.reading.reader import read_table
from service.tabular.schema import TableInfo
from service.tabular.stored import open_table


@dataclass
class Result:
    info: TableInfo
    values: dict
    """Each column as a list: None for missing, and a category's levels as text."""

    def warning(self, code):
        (message,) = [notice.message for notice in self.info.warnings if notice.code == code]
        return message

    def problem(self, name, code):
        with pytest.raises(FitlineError) as refusal:
            self.info.column(name)
        assert refusal.value.code == code
        return refusal.value.detail


class Reader:
    def __init__(self, folder):
        self.folder = folder

    def info(self, data, limits=None, **options):
        source, destination = self.folder / "upload", self.folder / "table"
        source.write_bytes(data.encode() if isinstance(data, str) else data)
        destination.unlink(missing_ok=True)
        return read_table(source, destination, ReadOptions(**options), Limits(**limits or {}))

    def __call__(self, data, limits=None, **options):
        info = self.info(data, limits, **options)
        partitions = open_table(self.folder / "table", info).partitions
        values = {}
        for column in info.columns:
            stored = np.concatenate([part.read([column.name])[0] for part in partitions]).tolist()
            if column.type == "category":
                values[column.name] = [column.levels[code] if code >= 0 else None for code in stored]
            else:
                values[column.name] = [None if math.isnan(value.real) else value for value in stored]
        return Result(info, values)

    def refusal(self, data, code, limits=None, **options):
        with pytest.raises(FitlineError) as refusal:
            self(data, limits, **options)
        assert refusal.value.code == code, refusal.value.detail
        assert [path.name for path in self.folder.iterdir()] == ["upload"]
        return refusal.value.detail

    def column(self, *cells, **options):
        """Reads the cells as column `x` of a tab-separated file."""
        return self("x\tn\n" + "".join(f"{cell}\t7\n" for cell in cells), **options)


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes a table of a few kilobytes take the paths that one of gigabytes does."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 400)
    monkeypatch.setattr(json_blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(columnar, "CHUNK_CELLS", 1)
