"""What callers are told of errors that are not Fitline's own."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from service.jobs.failures import as_known_error
from service.limits import Limits
from service.tabular.options import ReadOptions
from service.tabular.reading.reader import read_table


@pytest.mark.parametrize(
    ("raised", "code"),
    [
        (pa.ArrowMemoryError("malloc of size 64 failed"), "out_of_memory"),
        (pa.ArrowException("Unknown error: Failed to launch worker thread"), "out_of_memory"),
        (OSError("ZSTD decompression failed: Allocation error : not enough memory"), "out_of_memory"),
        (RuntimeError("can't start new thread"), "out_of_memory"),
        (pa.ArrowInvalid("Could not convert 'not enough memory'"), "damaged_file"),
    ],
)
def test_a_sound_file_is_not_blamed_for_a_lack_of_memory(tmp_path, monkeypatch, raised, code):
    def fail(*_, **__):
        raise raised

    pq.write_table(pa.table({"x": [1.0]}), source := tmp_path / "source")
    monkeypatch.setattr(pq, "ParquetFile", fail)
    with pytest.raises(Exception, match=r".+") as caught:
        read_table(source, tmp_path / "table", ReadOptions(), Limits())
    assert as_known_error(caught.value).code == code
