import errno
import pickle
from dataclasses import astuple

import numpy as np
import pyarrow as pa
import pytest

from service.errors import Conflict, Invalid
from service.tabular import stored
from service.tabular.external.objects import open_object_table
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


def test_ranges_span_the_partitions_and_pass_over_gaps(read, monkeypatch):
    monkeypatch.setattr(stored, "_PARTITION_BYTES", 1)
    info = read.info("x,late,huge,none,g\n" + "".join(f"{n},{n if n > 499 else ''},1.5e308,,a\n" for n in range(600)))
    found = [column.range and astuple(column.range) for column in info.columns]
    assert found == [pytest.approx((0, 599, 299.5)), pytest.approx((500, 599, 549.5)), (1.5e308,) * 3, None, None]


@pytest.mark.parametrize("wanted", [range(1, 70), [*range(30), *range(31, 70)], [5, 3], [68, 69, 71]])
def test_many_columns_read_together_are_the_ones_asked_for(read, wanted):
    rows = [[f"c{n}" for n in range(72)]] + [
        ["a" if n == 70 else str(1000 * row + n) for n in range(72)] for row in range(3)
    ]
    table = open_table(read.folder / "table", read.info("\n".join(map(",".join, rows))))
    columns = table.partitions[0].read([f"c{n}" for n in wanted])
    assert [column.tolist() for column in columns] == [[n, 1000 + n, 2000 + n] for n in wanted]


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


@pytest.mark.parametrize("opener", [open_table, lambda path, *rest: open_object_table(str(path), *rest)])
def test_damage_anywhere_is_found_or_harmless(read, monkeypatch, opener):
    monkeypatch.setattr(stored, "_PARTITION_BYTES", 1)
    info = read.info("x,one,g\n" + "".join(f"{n + 1},1,{'cba'[n // 200]}\n" for n in range(600)))
    whole = (read.folder / "table").read_bytes()

    def contents(path):
        table = opener(path, info, "'prices'")
        columns = [values.tolist() for part in table.partitions for values in part.read(["x", "one", "g"])]
        return columns, table.attachment("source")

    sound, refusals = contents(read.folder / "table"), set()
    starts = range(0, len(whole), 97)
    for start in starts:
        path = read.folder / f"zeroed-{start}"
        path.write_bytes((whole[:start] + bytes(64) + whole[start + 64 :])[: len(whole)])
        try:
            assert contents(path) == sound
        except Conflict as error:
            refusals.add((start, error.code, "'prices'" in error.detail))
    assert {refusal[1:] for refusal in refusals} == {("dataset_damaged", True)}
    assert len(refusals) > len(starts) / 2


def test_damage_after_a_first_reading_is_found(read, table):
    table.partitions[0].read(["x"])
    path = read.folder / "table"
    written = path.stat().st_ctime_ns
    while path.stat().st_ctime_ns == written:
        path.write_bytes(path.read_bytes().replace(np.float64(5).tobytes(), bytes(8)))
    with pytest.raises(Conflict, match="damaged"):
        open_table(path, table.info).partitions[0].read(["x"])


def test_codes_are_kept_past_the_limit_on_levels(read, small_chunks, monkeypatch):
    texts = [f"é{n * 7 % 150}" if n % 9 else "NA" for n in range(900)]
    data = "g,x\n" + "".join(
        f"{text.replace('é', 'é' if n % 2 else ' e' + chr(0x301))},1\n" for n, text in enumerate(texts)
    )
    table = open_table(read.folder / "table", read.info(data, {"max_levels": 60}))
    levels, column = table.levels("G"), table.info.find("g")
    assert (column.levels, column.level_count) == (None, len(set(texts)) - 1) == (None, len(levels))
    assert [levels[code] if code >= 0 else "NA" for code in table.partitions[0].read(["g"])[0]] == texts
    monkeypatch.setattr("service.tabular.reading.levels.MOST_LEVEL_BYTES", 1000)
    with pytest.raises(Invalid, match="not kept"):
        open_table(read.folder / "table", read.info(data, {"max_levels": 60})).levels("g")
