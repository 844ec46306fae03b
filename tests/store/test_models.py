import math
import random

import pytest

from service.model.report import Coefficient
from service.store.backend import DatabaseDown
from service.store.idempotency import Repeated, Ticket
from service.store.scratch import Scratch
from tests.support.client import ok, problem, unique
from tests.support.conditions import wait_for
from tests.support.stored import new_version


def test_a_large_model_comes_back_whole(store):
    encoded = random.Random(1).randbytes(9_000_000)
    assert store.models.encoded("m", store.models.add(new_version(encoded=encoded), None)) == encoded


def test_any_term_and_a_complex_estimate_reach_the_plain_rows(each_new_site, store):
    store.models.add(new_version(term="a\0b", estimate="2+1.1j"), None)
    assert store.models.get("m").coefficients[0].term == "a\0b"
    rows = each_new_site.sql("SELECT term, estimate, estimate_imaginary FROM coefficients")
    assert rows == [("a\ufffdb", 2, 1.1)]


def test_deleting_a_model_leaves_no_rows_and_frees_no_number(each_new_site, store):
    store.models.add(new_version(), None)
    assert [store.models.target_of("m", alias) for alias in ("live", "staging")] == ["y", None]
    store.models.delete("m")
    for table in ("versions", "model_parts", "coefficients", "metrics", "aliases", "alias_changes"):
        assert each_new_site.sql(f"SELECT * FROM {table}") == []
    assert store.models.add(new_version(), None) == 2


def test_a_write_that_fails_midway_leaves_nothing(each_new_site, store):
    store.models.add(new_version(), Ticket("key", "request"))
    with pytest.raises(Repeated):  # Found only after the version has been written.
        store.models.add(new_version(), Ticket("key", "request"))
    assert each_new_site.sql("SELECT version FROM versions") == [(1,)]
    assert store.models.add(new_version(), None) == 2


def test_coefficients_are_stored_once_and_come_back_exactly(each_new_site, store):
    rng = random.Random(2)
    new = new_version()
    new.report.coefficients[:] = [
        Coefficient(
            term=f'shop[{position} "é", {{NULL}}\\]',
            label=rng.choice([None, "", "NULL"]),
            estimate=rng.choice([None, 2.0, rng.gauss(0, 1e10)]),
            std_error=rng.random(),
            statistic=rng.choice([math.inf, math.nan, -rng.random()]),
            p_value=rng.choice([0.0, 5e-324, rng.random()]),
        )
        for position in range(500)
    ]
    store.models.add(new, None)
    answer = store.models.get("m").model_dump_json(include={"coefficients"})
    assert answer == new.report.model_dump_json(include={"coefficients"})
    assert "shop[" not in each_new_site.sql("SELECT report FROM versions")[0][0]


def test_old_versions_go_in_many_transactions_and_those_in_use_stay(each_new_site, store, monkeypatch):
    monkeypatch.setattr("service.store.deletion._MOST_AT_ONCE", 2)
    monkeypatch.setattr("service.store.deletion._PAUSE_SECONDS", 0)
    for name in ["other", *"m" * 12]:
        store.models.add(new_version(name, alias=None), None)
    store.aliases.set("m", "staging", 2)
    (source := each_new_site.folder / "rows").touch()
    with store.loose_files.adding(source, "owner") as file_id:
        job = store.jobs.submit_update("m@4", file_id, "{}", "request", None)

    assert store.models.delete_old("m", keep=3, before=100).deleted == 7
    left = "SELECT version FROM model_parts WHERE model = 'm' ORDER BY version"
    assert each_new_site.sql(left) == [(2,), (4,), (10,), (11,), (12,)]
    store.jobs.cancel(job.id)
    store.models.delete("m")
    assert each_new_site.sql("SELECT model FROM versions") == [("other",)]


def test_the_route_deletes_old_versions(each_api):
    api, name = each_api, unique()
    for slope in range(1, 7):
        api.import_line(name, slope)
    assert api.predict(f"{name}@1", [{"x": 1}])["predictions"] == [1]
    path = f"/models/{name}/versions"
    assert "keep" in problem(api.delete(path), 422)
    problem(api.delete(f"/models/{unique()}/versions?keep=1"), 404, "model_not_found")
    assert ok(api.delete(path, params={"keep": 10})) == {"deleted": 0, "remaining": 6}
    assert ok(api.delete(path, params={"before": 3})) == {"deleted": 2, "remaining": 4}
    assert ok(api.delete(path, params={"before": 99, "keep": 3})) == {"deleted": 1, "remaining": 3}
    problem(api.try_predict(f"{name}@1", [{"x": 1}]), 404, "version_not_found")
    assert api.predict(f"{name}@4", [{"x": 1}])["predictions"] == [4]


def test_deleting_writes_little_and_gives_the_space_back(site, monkeypatch):
    def size():
        return sum(path.stat().st_size for path in site.data_dir.glob("fitline.db*"))

    store = site.store
    store.models.add(new_version(encoded=b"large" * 4_000_000), None)
    store.models.add(new_version("kept", encoded=b"kept" * 100_000), None)
    store.database.empty_log()
    before = size()
    with monkeypatch.context() as patch:
        patch.setattr(store.database, "shrink", lambda: False)
        store.models.delete("m")
    assert size() < before + 1_000_000
    wait_for(lambda: store.tidy(Scratch(site.data_dir)) or size() < 2_000_000, "the file to shrink")
    assert store.models.encoded("kept", 1) == b"kept" * 100_000


def test_a_nearly_full_disk_refuses_a_large_version_and_gives_its_reserve_to_a_deletion(site, monkeypatch):
    store, reserve = site.store, site.data_dir / "reserve.fitline"
    store.tidy(Scratch(site.data_dir))
    monkeypatch.setattr(store.database.backend, "_free_bytes", lambda: 1_500_000)
    with pytest.raises(DatabaseDown, match="disk is full"):
        store.models.add(new_version(encoded=bytes(1_000_000)), None)
    assert store.models.add(new_version(encoded=bytes(500_000)), None) == 1
    assert reserve.stat().st_size > 4_000_000
    store.models.delete("m")
    store.tidy(Scratch(site.data_dir))
    assert not reserve.exists()
