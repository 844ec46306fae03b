import datetime
import decimal
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from service.errors import Invalid
from service.limits import Limits
from service.tabular.external import parquet
from service.tabular.external.prefixes import AllowedPrefixes
from service.tabular.external.registered import open_registered_table
from service.tabular.options import ReadOptions
from service.tabular.reading.reader import read_table
from service.tabular.stored import open_table
from tests.scale.tables import as_parquet, mixed, numbers, open_in_place, register, try_register, write_parts
from tests.support.client import ok, problem, unique


def awkward(rows):
    """Each type, and text whose reading only the last rows settle."""
    steps = np.arange(rows)
    return pa.table(
        {
            " padded ": steps * 0.5,
            "a.b": pa.array(steps, mask=steps % 7 == 0),
            "flag": steps % 3 == 0,
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(step)) for step in steps],
            "money": [decimal.Decimal(int(step)) / 100 for step in steps],
            "coded": pa.array(steps % 4).cast(pa.string()).dictionary_encode(),
            "region": ["west ", "NA", None] * (rows // 3 - 1) + ["east", "Zürich", "Zu\u0308rich"],
            "comma": ["1,234"] * (rows - 1) + ["2,5"],
            "order": ["01/02/2024"] * (rows - 1) + ["01/31/2024"],
            "signal": ["1+2j"] * rows,
            "stray": ["1"] * (rows - 1) + ["approx 12"],
            "infinite": [1.0] * (rows - 1) + [np.inf],
            "id": [f"row {step}" for step in steps],
            "zip": steps % 5,
        }
    )


def summed_in_any_order(described):
    """A dataset's description, with means that may differ in their last bits."""
    for each in described["columns"]:
        if each["range"]:
            each["range"]["mean"] = pytest.approx(each["range"]["mean"], rel=1e-12)
    return described


def column(table, name):
    return np.concatenate([partition.read([name])[0] for partition in table.partitions])


@pytest.mark.parametrize(
    ("files", "group_rows", "partitions"), [(1, 10, 6), (3, 100, 6), (1, 600, 3)], ids=["joined", "files", "cut"]
)
def test_columns_are_read_exactly_as_in_an_upload(tmp_path, monkeypatch, files, group_rows, partitions):
    table, options = awkward(600), {"types": ["zip:category"], "missing_values": ["NA", "3"]}
    monkeypatch.setattr(parquet, "_JOINED_CELLS", 100 * table.num_columns)
    monkeypatch.setattr(parquet, "_MOST_CELLS", 250 * table.num_columns)
    monkeypatch.setattr(parquet, "CHUNK_CELLS", 1)
    (folder := tmp_path / "parts").mkdir()
    for number in range(files):
        part = table.slice(number * 600 // files, 600 // files)
        pq.write_table(part.select(part.column_names[:: (-1) ** number]), folder / str(number), group_rows)
    (tmp_path / "upload").write_bytes(as_parquet(table))
    info = read_table(tmp_path / "upload", tmp_path / "stored", ReadOptions(**options), Limits(max_levels=100))
    uploaded, registered = open_table(tmp_path / "stored", info), open_in_place(folder, tmp_path, **options)

    assert len(registered.partitions) == partitions
    (many,) = (each.name for each in info.columns if each.level_count and not each.levels)
    texts = [np.array(table.levels(many))[column(table, many)] for table in (registered, uploaded)]
    np.testing.assert_array_equal(*texts)
    assert registered.info.model_dump(exclude={"reading"}) == summed_in_any_order(info.model_dump(exclude={"reading"}))
    for name in (each.name for each in info.columns if not each.problem):
        np.testing.assert_array_equal(column(registered, name), column(uploaded, name), strict=True)


def test_partitioning_folders_become_columns(tmp_path):
    table = pa.table({"year": [2023, 2024, 2024], "city": ["A/B", None, "Oslo"], "y": [1.0, 2.0, 3.0]})
    pq.write_to_dataset(table, tmp_path / "sales", partition_cols=["year", "city"])
    (tmp_path / "sales" / "_SUCCESS").touch()
    registered = open_in_place(tmp_path / "sales", tmp_path)
    assert registered.info.column("city").levels == ["A/B", "Oslo"]
    rows = zip(*(column(registered, name) for name in ("y", "year", "city")), strict=True)
    assert sorted(rows) == [(1, 2023, 0), (2, 2024, -1), (3, 2024, 1)]


TABLE_LOGS = {
    "_delta_log/00000000000000000000.json": "Delta Lake",
    ".hoodie/hoodie.properties": "Hudi",
    "metadata/00001-5f2c.metadata.json": "Iceberg",
}


@pytest.mark.parametrize("place", ["folder", "objects"])
def test_a_table_with_a_log_is_refused_and_folder_markers_are_passed_over(scaled_api, s3, warehouse, place):
    def put(name, content=b""):
        if place == "objects":
            return s3.put(f"warehouse/{name}", content).removesuffix(name)
        (warehouse / name).parent.mkdir(parents=True, exist_ok=True)
        (warehouse / name).write_bytes(content)
        return f"{warehouse}/"

    for log, kind in TABLE_LOGS.items():
        lake = unique("lake")
        root = put(f"{lake}/sales/data/year=2024/part", as_parquet(mixed(10))) + lake
        put(f"{lake}/sales/data/year=2024_$folder$")
        assert register(scaled_api, root)["rows"] == 10
        put(f"{lake}/sales/{log}", b"{}")
        for path in (root, f"{root}/sales", f"{root}/sales/data/year=2024"):
            assert kind in problem(try_register(scaled_api, path), 422, "table_has_log")


def test_repeated_long_text_is_never_written_out_at_once(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(2_000, np.int32), ["long " * 10_000])
    pq.write_table(pa.table({"text": text}), tmp_path / "file", store_schema=False, compression="zstd")
    stamp, metadata = parquet.inspect(str(tmp_path / "file"))
    [extent] = parquet.extents_of(parquet.SourceFile(str(tmp_path / "file"), stamp, {}, {}), metadata, 1)
    sizes = [columns["text"].nbytes for _, columns in extent.chunks(["text"])]
    assert sum(sizes) >= 100_000_000
    assert max(sizes) < 20_000_000


def test_pandas_periods_are_dates(tmp_path):
    pd.DataFrame({"month": pd.period_range("1970-01", periods=3, freq="M")}).to_parquet(tmp_path / "file")
    registered = open_in_place(tmp_path / "file", tmp_path)
    assert registered.info.column("month").type == "datetime"
    assert column(registered, "month").tolist() == [0, 31, 59]


def test_a_row_group_too_large_to_read_in_parts_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_CELLS", 60)
    with pytest.raises(Invalid, match=r"row group of 100 rows\. Write it with at most 10 rows"):
        open_in_place(write_parts(mixed(100), tmp_path, 1), tmp_path)


def test_a_prefix_that_is_no_longer_allowed_is_no_longer_read(tmp_path):
    info = open_in_place(write_parts(mixed(10), tmp_path, 1), tmp_path).info
    with pytest.raises(Invalid, match="not under a prefix"):
        open_registered_table(str(tmp_path / "_manifest"), info, AllowedPrefixes(str(tmp_path / "other")))


@pytest.mark.parametrize("place", ["folder", "file", "objects", "object"])
def test_a_registered_dataset_fits_as_an_upload_and_leaves_its_files(scaled_api, s3, warehouse, place):
    table, prefix = mixed(900), f"warehouse/{unique()}"
    folder = write_parts(table, warehouse, 3 if place in ("folder", "objects") else 1)
    files = sorted(folder.iterdir())
    urls = [s3.put(f"{prefix}/{file.name}", file.read_bytes()) for file in files]
    s3.put(f"{prefix}-copy/part.parquet", as_parquet(table))
    path = {"folder": folder, "file": files[0], "objects": f"s3://{s3.bucket}/{prefix}/", "object": urls[0]}[place]

    dataset, upload = register(scaled_api, path, name=unique()), scaled_api.upload(as_parquet(table))
    assert (dataset["rows"], dataset["columns"]) == (900, summed_in_any_order(upload)["columns"])
    assert dataset["reading"]["path"] == str(path)
    assert numbers(scaled_api.fit(dataset, "y")) == pytest.approx(numbers(scaled_api.fit(upload, "y")), rel=1e-9)

    ok(scaled_api.delete(f"/datasets/{dataset['name']}"), 204)
    assert f"{dataset['id']}.arrow" not in s3.names("datasets/")
    assert sorted(folder.iterdir()) == files
    assert s3.names(f"{prefix}/") == {file.name for file in files}


def test_nothing_may_be_registered_by_default(api, warehouse):
    detail = problem(try_register(api, write_parts(mixed(10), warehouse, 1)), 422, "path_not_allowed")
    assert "FITLINE_REGISTER_PREFIXES" in detail


def test_only_paths_under_a_prefix_are_read(scaled_api, s3, warehouse):
    content = as_parquet(mixed(10))
    (outside := warehouse.with_name("warehouse-private")).mkdir()
    (secret := outside / "secret.parquet").write_bytes(content)
    (warehouse / "link.parquet").symlink_to(secret)
    (warehouse / "linked").symlink_to(outside)
    ((holder := write_parts(mixed(10), warehouse, 1)) / "link.parquet").symlink_to(secret)
    for path in (
        secret,
        outside / "absent.parquet",
        warehouse.parent,
        f"{warehouse}/../{outside.name}/secret.parquet",
        warehouse / "link.parquet",
        warehouse / "linked" / "secret.parquet",
        holder,
        f"{warehouse}/\0",
        "warehouse/link.parquet",
        f"file://{secret}",
        f"http://127.0.0.1:{s3.port}/{s3.bucket}/warehouse/",
        s3.put("warehouse-private/secret.parquet", content),
        f"s3://{s3.bucket}/warehouse/../warehouse-private/secret.parquet",
        f"s3://{s3.bucket}-other/warehouse/secret.parquet",
        f"s3://{s3.bucket}",
    ):
        assert "secret.parquet" in str(path) or "secret" not in problem(try_register(scaled_api, path), 422)
        problem(try_register(scaled_api, path), 422, "path_not_allowed")


def test_files_that_make_no_table_are_refused_by_name(scaled_api, s3, warehouse):
    def refusal(make, code):
        folder = write_parts(mixed(10), warehouse, 1)
        make(folder / "second")
        assert "second" in problem(try_register(scaled_api, folder), 422, code)

    before = s3.names("datasets/")
    refusal(lambda path: path.write_text("x,y\n1,2\n"), "damaged_file")
    refusal(lambda path: path.write_bytes(as_parquet(mixed(10))[400:]), "damaged_file")
    refusal(lambda path: pq.write_table(mixed(10).drop_columns("b"), path), "different_columns")
    refusal(lambda path: path.symlink_to(path.parent), "damaged_file")
    refusal(os.mkfifo, "damaged_file")
    for path in ("absent", "x" * 300):
        problem(try_register(scaled_api, warehouse / path), 422, "no_files")
    for path in ("absent", "a//b"):
        problem(try_register(scaled_api, f"s3://{s3.bucket}/warehouse/{path}"), 422, "no_files")
    problem(try_register(scaled_api, s3.put("warehouse/empty", as_parquet(mixed(0)))), 422, "empty_table")
    assert s3.names("datasets/") == before


def test_a_changed_or_missing_file_is_found_at_each_use(scaled_api, warehouse):
    folder = write_parts(mixed(100), warehouse, 2)
    file = folder / "part-0001.parquet"
    dataset = register(scaled_api, folder)
    model = scaled_api.fit(dataset, "y")
    views = [f"/datasets/{dataset['id']}/profile", f"/models/{model['name']}/diagnostics"]
    for view in views:
        ok(scaled_api.get(view))

    # One bit of one value, with the size and the modification time as they were.
    status, content = file.stat(), bytearray(file.read_bytes())
    content[content.index(mixed(100)["b"].to_numpy()[70].tobytes())] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file.name in problem(scaled_api.try_fit(dataset, "y"), 409, "dataset_changed")
    evaluation = scaled_api.post(f"/models/{model['name']}/evaluate", json={"dataset": dataset["id"]})
    for answer in (evaluation, *map(scaled_api.get, [*views, f"/models/{model['name']}/plots/residuals"])):
        problem(answer, 409, "dataset_changed")

    file.unlink()
    assert file.name in problem(scaled_api.try_fit(dataset, "y"), 404, "dataset_file_missing")
    assert scaled_api.predict(model, mixed(1).to_pylist())["predictions"]


def test_a_replaced_object_is_found(scaled_api, s3):
    key = f"warehouse/{unique()}"
    dataset = register(scaled_api, s3.put(key, as_parquet(mixed(100))))
    s3.put(key, as_parquet(mixed(100, seed=1)))
    problem(scaled_api.try_fit(dataset, "y"), 409, "dataset_changed")


def test_a_repeated_request_registers_once(scaled_api, warehouse):
    request = {"json": {"path": str(write_parts(mixed(10), warehouse, 1))}, "headers": {"Idempotency-Key": unique()}}
    first, second = (ok(scaled_api.post("/datasets/register", **request), 201) for _ in range(2))
    assert first == second
