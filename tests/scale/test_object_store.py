from contextlib import closing, contextmanager

import pytest

from service.errors import Invalid
from service.settings import Settings
from service.store.backup import Losses, back_up, restore
from service.store.files import TableFiles
from service.store.scratch import Scratch
from tests.scale.tables import as_arrow, as_parquet, mixed, numbers, wide
from tests.support.client import ok, problem, unique
from tests.support.conditions import wait_for
from tests.support.object_store import SiteWithStore
from tests.support.stored import add_dataset, table_file

LINE = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}


@contextmanager
def outage(s3):
    s3.relay.cut()
    try:
        yield
    finally:
        s3.relay.mend()


@pytest.mark.parametrize(
    "table",
    [as_parquet(mixed(500)), {"x": ["1", "1j", "-1", "-1j"], "y": ["2+1j", "-1+2j", "-2-1j", "1.4-2j"]}],
    ids=["mixed", "complex"],
)
def test_a_table_in_the_store_fits_as_in_a_folder(api, scaled_api, table):
    ours, theirs = scaled_api.fit(table, "y"), api.fit(table, "y")
    assert (ours["coefficients"], ours["metrics"]) == (theirs["coefficients"], theirs["metrics"])


def test_a_fit_fetches_only_its_columns_and_those_once(api, scaled_api, s3):
    table, features = wide(250_000), ["x7", "x0"]
    dataset = scaled_api.upload(as_arrow(table))
    before = s3.relay.answered_bytes
    model = scaled_api.fit(dataset, "y", features=features)
    assert (s3.relay.answered_bytes - before) / table.select([*features, "y"]).nbytes == pytest.approx(1, abs=0.05)
    expected = api.fit(as_arrow(table.select([*features, "y"])), "y")
    assert numbers(model) == pytest.approx(numbers(expected), rel=1e-9)
    ok(scaled_api.delete(f"/datasets/{dataset['id']}"), 204)


def test_objects_last_as_long_as_their_datasets_and_updates(scaled_api, scaled_site, s3):
    before = s3.names("datasets/")
    dataset = scaled_api.upload(LINE)
    assert s3.names("datasets/") - before == {f"{dataset['id']}.arrow"}
    assert not (scaled_site.data_dir / "datasets").exists()
    model = scaled_api.fit(dataset, "y")
    ok(scaled_api.post(f"/models/{model['name']}/observations?wait=60", content="x,y\n5,11\n"), 201)
    ok(scaled_api.delete(f"/datasets/{dataset['id']}"), 204)
    wait_for(lambda: s3.names("datasets/") == before, "the objects to go")


def test_an_outage_is_explained_and_loses_nothing(scaled_api, s3):
    before, name = s3.names("datasets/"), unique()
    kept, deleted = scaled_api.upload(LINE), scaled_api.upload(LINE)
    model = scaled_api.fit(kept, "y")
    with outage(s3):
        problem(scaled_api.try_upload(LINE, name=name), 503, "object_store_unavailable")
        problem(scaled_api.try_fit(kept, "y"), 503, "object_store_unavailable")
        ok(scaled_api.delete(f"/datasets/{deleted['id']}"), 204)
        assert scaled_api.predict(model, [{"x": 10}])["predictions"] == pytest.approx([21])
    problem(scaled_api.get(f"/datasets/{name}"), 404)
    assert numbers(scaled_api.fit(kept, "y")) == numbers(model)
    ok(scaled_api.delete(f"/datasets/{kept['id']}"), 204)
    assert s3.names("datasets/") == before


def test_an_object_that_has_gone_is_named(scaled_api, s3):
    dataset = scaled_api.upload(LINE)
    s3.client.delete_object(Bucket=s3.bucket, Key=f"datasets/{dataset['id']}.arrow")
    assert "FITLINE_DATASET_URL" in problem(scaled_api.try_fit(dataset, "y"), 404, "dataset_file_missing")
    ok(scaled_api.delete(f"/datasets/{dataset['id']}"), 204)


@pytest.mark.parametrize(
    "setting",
    [
        {"dataset_url": url}
        for url in ("gs://bucket", "/data", "s3://", "s3://key:hunter2@bucket", "s3://b/p?scheme=http", "s3://b/../c")
    ]
    + [{"register_prefixes": prefixes} for prefixes in ("data", "/data,s3://", "file:///data")],
    ids=str,
)
def test_a_setting_that_is_not_understood_is_refused(tmp_path, setting):
    with pytest.raises(Invalid, match=f"FITLINE_{next(iter(setting)).upper()} must") as refusal:
        TableFiles(Settings(data_dir=tmp_path, **setting))
    assert "hunter2" not in refusal.value.detail


def test_replicas_with_no_common_disk_outlive_a_killed_replica_and_worker(tmp_path, postgres, s3):
    settings = {"dataset_url": f"s3://{s3.bucket}/replicas", "lease_seconds": 2, "job_concurrency": 1}
    with closing(SiteWithStore(s3.relay.port, tmp_path, postgres.new_database(), **settings)) as site:
        doomed_worker = site.worker(data_dir=tmp_path / "worker-1")
        doomed, survivor = (site.serve("--no-worker", data_dir=tmp_path / f"api-{n}") for n in (1, 2))

        dataset = doomed.api.upload(LINE)
        model = survivor.api.fit(dataset, "y")
        for server in (doomed, survivor):
            assert server.api.predict(model, [{"x": 10}])["predictions"] == pytest.approx([21])

        # With its fit process frozen, the worker is sure to die holding a job.
        for process in (frozen := doomed_worker.descendants()):
            process.suspend()
        try:
            jobs = [ok(doomed.api.try_fit(dataset, "y", wait=0, name="line"), 202)["id"] for _ in range(3)]
            wait_for(lambda: ok(survivor.api.get(f"/jobs/{jobs[0]}"))["status"] == "running", "the job to start")
            site.worker(data_dir=tmp_path / "worker-2")
            doomed.kill()
            doomed_worker.kill()
        finally:
            for process in frozen:
                process.kill()

        ended = [ok(survivor.api.get(f"/jobs/{job}?wait=60")) for job in jobs]
        assert [(job["status"], job["attempts"]) for job in ended] == [("succeeded", n) for n in (2, 1, 1)]
        assert sorted(job["version"] for job in ended) == [1, 2, 3]
        for reference in (model, "line"):
            assert survivor.api.predict(reference, [{"x": 10}])["predictions"] == pytest.approx([21])
        assert s3.names("replicas/") == {f"{dataset['id']}.arrow"}
        assert not list(tmp_path.rglob("*.arrow"))


def test_a_backup_takes_datasets_from_one_bucket_prefix_to_another(tmp_path, s3):
    old, new = (SiteWithStore(s3.port, tmp_path / n, dataset_url=f"s3://{s3.bucket}/{n}") for n in ("old", "new"))
    with closing(old), closing(new), s3.in_this_process():
        name = f"{add_dataset(old).id}.arrow"
        assert back_up(old.store, Settings(**old.settings), tmp_path / "backup") == Losses()
        assert restore(new.store, Settings(**new.settings), tmp_path / "backup") == Losses()
        assert s3.client.get_object(Bucket=s3.bucket, Key=f"new/{name}")["Body"].read() == table_file(old).read_bytes()


def test_what_a_killed_replica_was_storing_is_removed(tmp_path, s3):
    site = SiteWithStore(s3.port, tmp_path, dataset_url=f"s3://{s3.bucket}/killed")
    with closing(site), s3.in_this_process():
        store, dead = site.store, Scratch(site.data_dir)
        (source := dead.new_folder() / "table").write_bytes(b"table")
        adding = store.loose_files.adding(source, dead.owner)
        file_id = adding.__enter__()
        assert s3.names("killed/") == {f"{file_id}.arrow"}
        dead._held.close()  # As its death would.
        store.tidy(Scratch(site.data_dir))
        assert not s3.names("killed/")
