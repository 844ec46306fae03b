"""Families, sandwich errors, absorbed effects and tests of whole terms through HTTP, against R."""

import csv
import json

import pytest

from tests.support.client import ok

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
