"""Families, sandwich errors, absorbed effects and tests of whole terms through HTTP, against R."""

import csv
import json

import numpy as np
import pytest

from tests.support.client import as_csv, ok, problem, unique

CASES = [
    "poisson_offset",
    "poisson_classical",
    "poisson_overdispersed",
    "negative_binomial",
    "gamma",
    "tweedie",
    "cluster",
    "cluster_two_ways",
    "hac",
    "absorb",
    "anova",
]


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_r(api, reference, name):
    case = next(c for c in json.loads((reference / "r" / "formulas.json").read_text()) if c["name"] == name)
    path = reference / "r" / case["file"]
    model = api.fit(path, None, **case["request"])
    rows = list(csv.DictReader(path.read_text().splitlines()))
    found = {
        "predictions": api.predict(model, [rows[at - 1] for at in case["predict_rows"]])["predictions"],
        "rows": model["metrics"]["train"]["rows"],
        "estimates": [entry["estimate"] for entry in model["coefficients"]],
        "std_errors": [entry["std_error"] for entry in model["coefficients"]],
        "deviance": model["metrics"]["train"]["deviance"],
        "theta": model["options"].get("theta"),
    }
    for field in found.keys() & case.keys():
        assert found[field] == pytest.approx(case[field], rel=1e-6), field
    warned = {"overdispersed", "few_clusters"} & {warning["code"] for warning in model["warnings"]}
    expected = {
        "poisson_classical": "overdispersed",
        "poisson_overdispersed": "overdispersed",
        "cluster_two_ways": "few_clusters",
    }
    assert list(warned) == [expected.get(name)] * (name in expected)
    if tests := case.get("anova"):
        items = ok(api.get(f"/models/{model['name']}/anova"))["items"]
        assert [(item["term"], item["df"]) for item in items] == list(zip(tests["r_terms"], tests["df"], strict=True))
        assert [item["statistic"] for item in items] == pytest.approx(tests["f"], rel=1e-8)


def test_more_absorbed_levels_than_a_category_may_have_work_through_every_route(api):
    rng = np.random.default_rng(0)
    person, day = np.arange(7_500) % 2_500, rng.integers(0, 9, 7_500) * 1_000_003
    x = rng.normal(size=7_500) + person % 7
    y = 2 * x + np.sin(person) * 9 + day % 4 + rng.normal(0, 0.1, 7_500)
    table = {"person": [f"p{each}" for each in person], "day": day, "x": x, "y": y}
    dataset = api.upload(table)
    model = api.fit(dataset, "y", absorb=["person", "day"], validation={"holdout": 0.1, "refit": True})
    route = f"/models/{model['name']}"
    assert model["absorbed"] == {"person": 2_500, "day": 9}
    assert [(c["term"], c["estimate"]) for c in model["coefficients"]] == [("x", pytest.approx(2, abs=0.01))]
    assert model["options"]["standard_errors"] == "cluster"

    row = {"person": "p2499", "day": int(day[2499]), "x": x[2499]}
    answer = api.predict(model, [row], interval="prediction", explain=True)
    assert answer["lower"][0] < y[2499] < answer["upper"][0] < y[2499] + 0.6
    for unseen in ({"person": "p2500"}, {"day": 5}):
        assert next(iter(unseen)) in problem(api.try_predict(model, [row | unseen]), 422, "unknown_category")
    scored = api.post("/predict/batch", params={"model": model["name"]}, content=as_csv(table)).text
    predictions = np.array([float(each["prediction"]) for each in csv.DictReader(scored.splitlines())])
    assert predictions[2499] == pytest.approx(answer["predictions"][0], rel=1e-12)
    scores = ok(api.post(f"{route}/evaluate", json={"dataset": dataset["id"]}))
    assert [scores["rmse"], model["metrics"]["train"]["rmse"]] == pytest.approx([np.std(y - predictions)] * 2)

    assert ok(api.get(f"{route}/diagnostics"))["normality"]["concern"] is False
    assert api.get(f"{route}/plots/residuals").status_code == 200
    copy = ok(api.post("/models/import", json=ok(api.get(f"{route}/export")) | {"name": unique()}), 201)
    assert api.predict(copy, [row])["predictions"] == answer["predictions"]
    problem(api.get(f"{route}/export", params={"format": "sql"}), 422, "not_exportable")
    problem(api.post(f"{route}/observations", content=as_csv(table)), 422, "refit_needed")
