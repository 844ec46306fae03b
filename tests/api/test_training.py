"""Fits and updates as jobs and versions. What they compute is tested with the solvers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.client import as_csv, ok, problem, unique
from tests.support.conditions import wait_for

LINE = {"x": [1, 2, 3, 4], "y": [3.0, 5.5, 6.5, 9.0]}


def noisy_line(seed, rows):
    random = np.random.default_rng(seed)
    x, noise = random.normal(size=(2, rows))
    return {"x": x.tolist(), "noise": random.normal(size=rows).tolist(), "y": (2 * x + noise / 9).tolist()}


def test_a_fit_records_where_it_came_from_and_is_readable_with_sql(each_site, each_api):
    dataset = each_api.upload(LINE)
    response = each_api.try_fit(dataset, "y", solver="qr")
    job = ok(response, 201)
    assert (job["status"], job["progress"], job["version"], job["error"]) == ("succeeded", 1, 1, None)
    assert ok(each_api.get(response.headers["Location"])) == job

    name = job["model"]
    model = ok(each_api.get(f"/models/{name}"))
    assert (model["dataset"], model["job"], model["aliases"]) == (dataset["id"], job["id"], ["live"])
    assert model["request"] == {"name": name, "dataset": dataset["id"], "target": "y", "solver": "qr"}
    assert job["started_at"] <= model["created_at"] <= job["ended_at"]
    rows = each_site.sql("SELECT term, estimate FROM coefficients WHERE model = :name", name=name)
    assert dict(rows) == pytest.approx({"(intercept)": 1.25, "x": 1.9})
    rows = each_site.sql("SELECT split, value FROM metrics WHERE model = :name AND name = 'rss'", name=name)
    assert dict(rows) == pytest.approx({"train": 0.45})


def test_without_wait_the_job_is_followed(each_api):
    job = ok(each_api.try_fit(LINE, "y", wait=0), 202)
    assert job["status"] == "queued"
    ended = ok(each_api.get(f"/jobs/{job['id']}?wait=100"))
    assert ok(each_api.get(f"/jobs?model={job['model']}&status=succeeded"))["items"] == [ended]
    problem(each_api.post(f"/jobs/{job['id']}/cancel"), 409, "job_ended")


def test_what_can_be_checked_is_refused_before_queueing(api):
    name = unique()
    assert "'z'" in problem(api.try_fit(LINE, "z", name=name), 422)
    assert "'solvr'" in problem(api.try_fit(LINE, "y", name=name, solvr="qr"), 422)
    assert ok(api.get(f"/jobs?model={name}"))["items"] == []


def test_a_failed_fit_answers_with_its_problem_and_leaves_the_live_version(each_api):
    name = each_api.fit(LINE, "y")["name"]
    response = each_api.try_fit(LINE, "y", name=name, solver="gradient_descent", options={"learning_rate": 99})
    detail = problem(response, 422)
    job = ok(each_api.get(response.headers["Location"]))
    assert (job["status"], job["error"]) == ("failed", {"code": response.json()["code"], "detail": detail})
    assert each_api.predict(name, [{"x": 2}])["version"] == 1


def test_promotion(each_api):
    dataset, name = each_api.upload(noisy_line(1, 60)), unique()

    def fit_then_live(features, promote):
        each_api.fit(dataset, "y", name=name, features=features, promote=promote, validation={"holdout": 0.3})
        return each_api.try_predict(name, [{"x": 0, "noise": 0}]).json().get("version")

    assert fit_then_live(["x"], False) is None
    assert fit_then_live(["noise"], "if_better") == 2
    assert fit_then_live(["x"], "if_better") == 3
    assert fit_then_live(["noise"], "if_better") == 3
    assert fit_then_live(["noise"], True) == 5


def test_a_model_outlives_its_dataset(api):
    model = api.fit(LINE, "y")
    ok(api.delete(f"/datasets/{model['dataset']}"), 204)
    assert api.predict(model, [{"x": 2}])["predictions"] == pytest.approx([5.05])
    other = api.upload({"x": [0, 10], "y": [2.25, 19.25]})
    scored = ok(api.post(f"/models/{model['name']}/evaluate", json={"dataset": other["name"]}))
    assert (scored["version"], scored["dataset"], scored["rss"]) == (1, other["id"], pytest.approx(2))


def test_concurrent_updates_all_count(each_site, each_api):
    parts = [noisy_line(seed, 10) for seed in range(7)]
    name = each_api.fit(parts[0], "y", features=["x"])["name"]

    def update(part):
        return ok(each_api.post(f"/models/{name}/observations?wait=100", content=as_csv(part)), 201)

    with ThreadPoolExecutor(3) as threads:
        jobs = list(threads.map(update, parts[1:]))
    model = ok(each_api.get(f"/models/{name}"))
    assert (model["version"], model["parent"], model["origin"]) == (7, 6, "update")
    slope, intercept = np.polyfit(*(np.concatenate([part[key] for part in parts]) for key in "xy"), 1)
    assert [term["estimate"] for term in model["coefficients"]] == pytest.approx([intercept, slope], rel=1e-10)
    wait_for(lambda: not each_site.files() & {job["id"] for job in jobs}, "the new rows to be removed")


def test_an_update_moves_only_the_alias_that_it_names(api):
    name = api.fit(LINE, "y")["name"]
    ok(api.put(f"/models/{name}/aliases/staging", json={"version": 1}))
    for selector in ("staging", "1"):
        ok(api.post(f"/models/{name}@{selector}/observations?wait=100", content=as_csv(LINE)), 201)
    versions = ok(api.get(f"/models/{name}/versions"))["items"]
    assert [(item["parent"], item["aliases"]) for item in versions] == [
        (1, []),
        (1, ["staging"]),
        (None, ["live"]),
    ]


def test_retries_with_one_key_make_one_version(each_api):
    name = unique()
    line = {"name": name, "target": "y", "coefficients": {"x": 1}}
    fit = {"name": name, "dataset": each_api.upload(LINE)["id"], "target": "y"}
    calls = [
        ("/models/import", {"json": line}),
        ("/models?wait=100", {"json": fit}),
        (f"/models/{name}/observations?wait=100", {"content": as_csv(LINE)}),
    ]
    for version, (path, body) in enumerate(calls, 1):
        key = {"Idempotency-Key": unique()}
        with ThreadPoolExecutor(2) as threads:
            retries = [threads.submit(each_api.post, path, headers=key, **body) for _ in range(3)]
        assert [ok(retry.result(), 201)["version"] for retry in retries] == [version] * 3
    problem(each_api.post("/models", json=fit, headers=key), 422, "idempotency_key_reused")


def test_solvers_are_listed(api):
    assert {"auto", "qr", "gradient_descent"} <= {solver["name"] for solver in ok(api.get("/solvers"))}


def test_an_import_can_stay_out_of_live(api):
    name = api.import_line(unique(), 1)["name"]
    request = {"name": name, "target": "y", "coefficients": {"x": 2}, "promote": False}
    assert ok(api.post("/models/import", json=request), 201)["aliases"] == []
    assert ok(api.get(f"/models/{name}"))["version"] == 1
