"""A flipped bit in what is stored of a model is refused by name, and stands in the way of nothing else."""

from functools import partial

import pytest

from service.model.report import Coefficient
from service.store.checksums import ModelDamaged
from service.store.verification import damaged_versions
from tests.support.client import ok, problem
from tests.support.stored import flip, new_version

LINE = {"x": list(range(30)), "y": [2 * x + x % 3 for x in range(30)]}
NO_TEXT = "CAST(x'7bff7d' AS TEXT)"


@pytest.mark.parametrize("column", ["model_parts.data", "layouts.extents"])
def test_a_damaged_model_is_refused_and_can_be_rolled_back_refitted_and_deleted(each_site, each_api, column):
    api, dataset = each_api, each_api.upload(LINE)
    name = api.fit(dataset, "y")["name"]
    api.fit(dataset, "y", name=name)
    flip(each_site, column, name, 2)
    for answer in (
        api.try_predict(name, [{"x": 1}]),
        api.get(f"/models/{name}/export"),
        api.post(f"/models/{name}/observations?wait=60", content="x,y\n1,2\n"),
    ):
        assert f"version 2 of '{name}'" in problem(answer, 409, "model_damaged")
    ok(api.put(f"/models/{name}/aliases/live", json={"version": 1}))
    assert api.predict(name, [{"x": 1}])["version"] == 1
    ok(api.put(f"/models/{name}/aliases/live", json={"version": 2}))
    assert ok(api.try_fit(dataset, "y", name=name, promote="if_better"), 201)["promoted"]
    ok(api.delete(f"/models/{name}@2"), 204)


def test_a_damaged_target_does_not_block_a_new_fit(sqlite_site, api):
    name = api.fit(LINE, "y")["name"]
    sqlite_site.sql("UPDATE versions SET target = 'x' WHERE model = :name", name=name)
    assert ok(api.try_fit(LINE, "y", name=name), 201)["promoted"]


@pytest.mark.parametrize(
    "change", ["model_parts SET line = 3", "model_parts SET last_version = 0", "layouts SET line = 3"]
)
def test_a_version_whose_parts_cannot_be_found_is_named_by_verification(site, change):
    site.store.models.add(new_version(), None)
    site.sql(f"UPDATE {change}")
    assert damaged_versions(site.store.database) == ["model m@1"]


def test_the_console_can_roll_back_from_a_damaged_report_and_verdict(sqlite_site, api):
    name = api.fit(LINE, "y")["name"]
    ok(api.post(f"/models/{name}/actuals", content="x,y\n1,2\n2,5\n"), 201)
    api.fit(LINE, "y", name=name)
    flip(sqlite_site, "verdicts.state", name, 1)
    sqlite_site.sql("UPDATE versions SET origin = 'import' WHERE model = :name AND version = 2", name=name)
    page = api.get(f"/console/models/{name}/versions").text
    assert "version 2 is damaged" in page
    assert "Make live: version 1" in page


def test_an_update_after_a_rollback_shares_nothing_that_is_damaged(each_new_site, store):
    store.models.add(new_version(encoded=b"first"), None)
    store.models.add(new_version(encoded=b"second", parent=1), None)
    flip(each_new_site, "model_parts.data", "m", 2)
    assert store.models.encoded("m", store.models.add(new_version(encoded=b"second", parent=1), None)) == b"second"


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE versions SET report = replace(report, '0.25', '0.35')",
        "UPDATE versions SET report = substr(report, 2)",
        "UPDATE versions SET report = CAST(x'7bff7d' AS TEXT)",
        "UPDATE versions SET origin = 'fyt'",
        "UPDATE coefficients SET estimate = 301.5 WHERE position = 301",
        "UPDATE coefficients SET estimate = 'text' WHERE position = 301",
        "UPDATE coefficients SET term = 'y' WHERE position = 301",
        "DELETE FROM coefficients WHERE position >= 200",
        "DELETE FROM layouts",
    ],
)
def test_a_damaged_report_or_coefficient_is_refused(site, change):
    new = new_version()
    new.report.coefficients[:] = [Coefficient(f"x{at % 300}", None, -float(at)) for at in range(450)]
    site.store.models.add(new, None)
    for term, page, expected in ((None, slice(190, 410), range(190, 410)), ("x7", slice(1, 5), [307])):
        assert [-entry.estimate for entry in site.store.models.get("m", term, page).coefficients] == list(expected)
    site.sql(change)
    with pytest.raises(ModelDamaged):
        site.store.models.get("m", None, slice(300, 310))


@pytest.mark.parametrize("route", ["actuals", "observations?wait=60"])
def test_a_damaged_verdict_is_not_shown_and_starts_afresh_with_the_next_rows(sqlite_site, api, route):
    name = api.fit(LINE, "y")["name"]
    ok(api.post(f"/models/{name}/actuals", content="x,y\n1,2\n2,5\n"), 201)
    flip(sqlite_site, "verdicts.state", name, 1)
    problem(api.get(f"/models/{name}/performance"), 409, "model_damaged")
    assert api.predict(name, [{"x": 1}])["version"] == 1
    ok(api.post(f"/models/{name}/{route}", content="x,y\n3,7\n"), 201)
    assert ok(api.get(f"/models/{name}/performance"))["recent"]["rows"] == 1


def spoil(site, table, column, value, name):
    """Damages a model's oldest row of a table."""
    oldest = f"SELECT min(seq) FROM {table} WHERE model = :name"
    site.sql(f"UPDATE {table} SET {column} = {value} WHERE seq = ({oldest})", name=name)


@pytest.mark.parametrize(
    ("column", "value"),
    [("warnings", "'[{'"), ("warnings", "'[1]'"), ("kind", "'fyt'"), ("stage", NO_TEXT), ("ended_at", "'2p27-01'")],
)
def test_a_damaged_job_is_refused_by_name_and_left_out_of_lists(sqlite_site, api, column, value):
    first = api.fit(LINE, "y")
    name, job = first["name"], first["job"]
    spoil(sqlite_site, "jobs", column, value, name)
    for answer in (api.get(f"/jobs/{job}"), api.post(f"/jobs/{job}/cancel")):
        assert job in problem(answer, 409, "record_damaged")
    later = [api.fit(LINE, "y", name=name)["job"] for _ in range(2)]
    page = ok(api.get(f"/jobs?model={name}&limit=1"))
    rest = ok(api.get(f"/jobs?model={name}&cursor={page['next_cursor']}"))
    assert [each["id"] for each in page["items"] + rest["items"]] == later[::-1]
    assert [api.get(path).status_code for path in ("/", "/console/jobs")] == [200, 200]


@pytest.mark.parametrize(
    "change",
    [
        "status = 'queued', created_at = '2p27'",
        "status = 'queued', request = '{\"targe'",
        f"status = 'queued', request = {NO_TEXT}",
        "status = 'running', lease_until = 0, started_at = '2p27'",
    ],
)
def test_a_damaged_job_that_is_pending_fails_and_holds_up_no_other(sqlite_site, api, change):
    first = api.fit(LINE, "y")
    sqlite_site.sql(f"UPDATE jobs SET {change} WHERE id = :id", id=first["job"])
    assert ok(api.try_fit(LINE, "y", name=first["name"]), 201)["version"] == 2
    ended = sqlite_site.sql("SELECT status, error_code FROM jobs WHERE id = :id", id=first["job"])
    assert ended == [("failed", "record_damaged")]


@pytest.mark.parametrize(("column", "value"), [("at", "'2p27-01'"), ("source", "'actuels'"), ("source", NO_TEXT)])
def test_a_damaged_performance_record_is_left_out(sqlite_site, api, column, value):
    name = api.fit(LINE, "y")["name"]
    send = partial(api.post, f"/models/{name}/actuals")
    ok(send(content="x,y\n1,2\n2,5\n", headers={"Idempotency-Key": name}), 201)
    spoil(sqlite_site, "performance", column, value, name)
    problem(send(content="x,y\n1,2\n2,5\n", headers={"Idempotency-Key": name}), 409, "record_damaged")
    later = ok(send(content="x,y\n3,7\n"), 201)
    assert ok(api.get(f"/models/{name}/performance"))["items"] == [later]
    assert api.get(f"/console/models/{name}").status_code == 200


@pytest.mark.parametrize(
    ("change", "route", "left"),
    [
        ("versions SET created_at = '2p27' WHERE version = 1 AND model = :name", "/models/{}/versions", 1),
        ("versions SET created_at = '2p27' WHERE model = :name", "/models?search={}", 0),
        ("alias_changes SET changed_at = '2p27' WHERE version = 1 AND model = :name", "/models/{}/history", 1),
        ("datasets SET created_at = '2p27' WHERE id = :dataset", "/datasets", None),
    ],
)
def test_other_lists_leave_out_a_damaged_row_too(sqlite_site, api, change, route, left):
    first = api.fit(LINE, "y")
    api.fit(LINE, "y", name=first["name"])
    sqlite_site.sql(f"UPDATE {change}", name=first["name"], dataset=first["dataset"])
    items = ok(api.get(route.format(first["name"])))["items"]
    assert first["dataset"] not in [item["id"] for item in items] if left is None else len(items) == left
    assert api.get("/").status_code == 200
