"""What Parquet and Arrow store in a form other than its meaning, or far smaller than its size."""

import io
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from service.limits import Limits
from service.tabular.arrow_types import nested_text, period_frequency
from service.tabular.formats import arrow_batches

TEXT = "long " * 200
ROWS = 2_000
CODED = pa.DictionaryArray.from_arrays(np.zeros(ROWS, np.int32), [TEXT])
PLAIN = CODED.dictionary_decode()
OFFSETS = np.arange(ROWS + 1, dtype=np.int32)


def parquet(column, **options):
    file = io.BytesIO()
    pq.write_table(pa.table({"x": column}) if isinstance(column, pa.Array) else column, file, **options)
    return file.getvalue()


def arrow(column, compression=None, writer=pa.ipc.new_file):
    file, table = io.BytesIO(), pa.table({"x": column})
    with writer(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as stream:
        stream.write_table(table)
    return file.getvalue()


def polars_views(**options):
    return pl.DataFrame({"x": [TEXT]})[np.zeros(ROWS, int)].write_ipc(None, **options).getvalue()


REPEATED = {
    "parquet dictionary": lambda: parquet(PLAIN),
    "parquet row groups": lambda: parquet(PLAIN, row_group_size=70),
    "parquet category": lambda: parquet(CODED),
    "parquet large text": lambda: parquet(PLAIN.cast(pa.large_string())),
    "parquet views": lambda: parquet(PLAIN.cast(pa.string_view())),
    "parquet json": lambda: parquet(PLAIN.cast(pa.json_())),
    "parquet compressed": lambda: parquet(PLAIN, use_dictionary=False, compression="zstd"),
    "parquet prefixes": lambda: parquet(PLAIN, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
    "parquet fixed width": lambda: parquet(PLAIN.cast(pa.binary(len(TEXT)))),
    "parquet lists": lambda: parquet(pa.ListArray.from_arrays(OFFSETS, PLAIN), row_group_size=700),
    "parquet structs": lambda: parquet(pa.StructArray.from_arrays([PLAIN], ["a"]), row_group_size=700),
    "parquet maps": lambda: parquet(pa.MapArray.from_arrays(OFFSETS, PLAIN, np.zeros(ROWS))),
    "arrow dictionary": lambda: arrow(CODED),
    "arrow compressed dictionary": lambda: arrow(CODED, "zstd", pa.ipc.new_stream),
    "arrow lists": lambda: arrow(pa.FixedSizeListArray.from_arrays(CODED, 1)),
    "arrow runs": lambda: arrow(pa.RunEndEncodedArray.from_arrays([ROWS], [TEXT])),
    "arrow views": polars_views,
    "arrow compressed views": lambda: polars_views(compression="lz4"),
    "arrow compressed": lambda: arrow(PLAIN, "zstd"),
}


@pytest.mark.parametrize("name", REPEATED)
def test_repeated_text_counts_in_full_and_comes_in_slices(read, monkeypatch, name):
    data = REPEATED[name]()
    assert len(data) < 500_000
    assert "`max_upload_bytes`" in read.refusal(data, "too_large", {"max_upload_bytes": 1_500_000})
    monkeypatch.setattr(arrow_batches, "CHUNK_BYTES", 200_000)
    cells = read(data).values["x"]
    assert len(cells) == ROWS
    assert all(TEXT.strip() in cell for cell in cells)
    buffer = pa.py_buffer(data)
    if name.startswith("parquet"):
        batches = arrow_batches.parquet_batches(buffer, pq.read_metadata(buffer), 10**6, Limits())
    else:
        batches = arrow_batches.ipc_batches(buffer, 10**6, Limits())
    assert max(batch.num_rows for batch in batches) <= 201


def test_gigabytes_of_repeated_text_are_refused_unread(read):
    column = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int32), ["a" * 90_000])
    read.refusal(parquet(column, store_schema=False), "too_large")


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_compressed_batch_is_measured_before_it_is_unpacked(read, monkeypatch, writer):
    monkeypatch.setattr(arrow_batches, "_SMALL_BATCH_BYTES", 1_000_000)
    data = arrow(PLAIN, "zstd", writer)
    assert "`max_batch_expansion`" in read.refusal(data, "batch_too_large")
    assert read.info(data, {"max_batch_expansion": 10**6}).rows == ROWS


def test_one_huge_list(read):
    column = pa.array([[0] * 50_000])
    for data in (parquet(column), arrow(column, "zstd")):
        read.refusal(data, "row_too_long", {"max_row_bytes": 100_000})


def test_timestamps_from_spark_do_not_wrap(read):
    days = [date(9999, 12, 31), date(1500, 1, 1), date(2024, 2, 29)]
    column = pa.array([datetime(day.year, day.month, day.day) for day in days])
    data = parquet(column, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(data).values["x"] == [(day - date(1970, 1, 1)).days for day in days]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_period_is_the_date_it_starts(read):
    frequencies = [
        "Y",
        "Y-JUN",
        "Q",
        "Q-MAR",
        "M",
        "2M",
        "W",
        "W-MON",
        "W-WED",
        "W-SAT",
        "D",
        "B",
        "h",
        "min",
        "s",
        "ms",
    ]
    times = pd.Series(pd.to_datetime(["2024-05-17 08:30:15", "1961-01-03 00:00:00", None]))
    frame = pd.DataFrame({frequency: times.dt.to_period(frequency) for frequency in frequencies})
    for name, values in read(frame.to_parquet()).values.items():
        starts = (frame[name].dt.start_time[:2] - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
        assert values == [*(pytest.approx(start, abs=1e-9) for start in starts), None], name


def test_a_period_where_pandas_is_not_loaded():
    metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "M"}'}
    field = pa.field("x", pa.int64(), metadata=metadata)
    assert period_frequency(field) == "M"


def test_times_inside_nested_values_are_text():
    far, fine = pa.array([2**60], pa.timestamp("us")), pa.array([1], pa.timestamp("ns", "UTC"))
    (cell,) = nested_text(pa.StructArray.from_arrays([far, pa.ListArray.from_arrays([0, 1], fine)], ["a", "b"]))
    assert "'b': ['1970-01-01 00:00:00.000000001Z']" in cell.as_py()
