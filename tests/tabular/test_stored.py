import errno
import pickle

import numpy as np
import pyarrow as pa
import pytest

from service.errors import Conflict
from service.tabular import stored
from service.tabular.stored import TableWriter, open_table


@pytest.fixture
def table(read, monkeypatch):
    monkeypatch.setattr(stored, "_PARTITION_BYTES", 1)
    info = read.info("x,g,z\n" + "".join(f"{n},{'ba'[n % 2]},{n}+1j\n" for n in range(600)))
    return open_table(read.folder / "table", info)


def test_partitions_are_small_handles_that_cover_the_rows(table):
    assert [(part.first_row, part.rows) for part in table.partitions] == [(0, 256), (256, 256), (512, 88)]
    handle = pickle.dumps(table.partitions[2])
    assert len(handle) < 1_000
    z, x, g = pickle.loads(handle).read(["z", "x", "g"])
    assert (x[0], g[:2].tolist(), z[-1]) == (512, [1, 0], 599 + 1j)


def test_columns_are_read_only_views_of_the_file(table):
    first, again = (table.partitions[0].read(["x"])[0] for _ in range(2))
    assert np.shares_memory(first, again)
    assert not first.flags.writeable


def test_the_first_format_stays_readable(tmp_path, table):
    def write(version):
        metadata = {"fitline.format": version, "fitline.partition_rows": "1024"}
        batch = pa.record_batch({"x": np.arange(600.0)}, metadata=metadata)
        with pa.ipc.new_file(tmp_path / version, batch.schema) as writer:
            writer.write(batch)
        return tmp_path / version

    assert open_table(write("1"), table.info).partitions[0].read(["x"])[0][-1] == 599
    with pytest.raises(Conflict, match="Upgrade"):
        open_table(write("99"), table.info)


def test_a_full_disk_leaves_nothing(read, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(TableWriter, "finish", fail)
    with pytest.raises(OSError, match="No space"):
        read("x\n1\n")
    assert [path.name for path in read.folder.iterdir()] == ["upload"]
