"""Formulas over HTTP, against R."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.support.client import ok, problem, unique
from tests.support.digits import correct_digits

LEAST_SQUARES = ["transforms", "no_main_effect", "three_way", "reference_level", "log_target", "spline", "anova"]


@pytest.mark.parametrize("name", LEAST_SQUARES)
def test_least_squares_formulas_agree_with_r(api, reference, name):
    (case,) = (case for case in json.loads((reference / "r" / "formulas.json").read_text()) if case["name"] == name)
    path = reference / "r" / case["file"]
    model = api.fit(path, None, **case["request"])
    rows = list(csv.DictReader(path.open()))
    found = api.predict(model, [rows[at - 1] for at in case["predict_rows"]], interval="prediction")
    found["estimates"], found["std_errors"] = (
        [c[key] for c in model["coefficients"]] for key in ("estimate", "std_error")
    )
    assert model["metrics"]["train"]["rows"] == case["rows"]
    for key in case.keys() & {"predictions", "lower", "upper", "estimates", "std_errors"}:
        assert found[key] == pytest.approx(case[key], rel=1e-8), key


@pytest.mark.parametrize("name", ["Filip", "Pontius", "Wampler1", "Wampler5"])
def test_poly_keeps_13_digits_on_nist(api, reference, name):
    certified = json.loads((reference / "nist" / "certified.json").read_text())[name]
    model = api.fit(reference / "nist" / f"{name}.csv", None, formula=f"y ~ poly(x, {certified['degree']})")
    for found, estimate in zip(model["coefficients"], certified["estimates"], strict=True):
        assert correct_digits(found["estimate"], estimate) >= 13


def test_a_ring_is_priced_in_dollars_by_every_route(api, reference):
    name, dataset = unique(), api.upload(reference / "r" / "diamonds.csv")
    api.fit(dataset, None, name=name, formula="log(price) ~ log(carat) + cut + color")
    row, price = {"carat": 0.23, "cut": "Ideal", "color": "E"}, pytest.approx(423.043187549514)
    answer = ok(api.get("/predict", params={"model": name, "explain": True, **row}))
    assert answer["predictions"] == [price]
    assert answer["baseline"][0] + sum(answer["contributions"][0].values()) == price
    inputs = [
        {"name": k, "shape": [1], "datatype": "FP64" if k == "carat" else "BYTES", "data": [v]} for k, v in row.items()
    ]
    assert ok(api.post(f"/v2/models/{name}/infer", json={"inputs": inputs}))["outputs"][0]["data"] == [price]
    batch = api.post("/predict/batch", params={"model": name}, content="carat,cut,color\n0,Good,E\n0.23,Ideal,E\n")
    bad, good = csv.DictReader(io.StringIO(batch.text))
    assert (float(good["prediction"]), bad["prediction"]) == (price, "")
    assert bad["error"] == "Row 2: 'log(carat)' has no finite value where 'carat' is 0."
    assert problem(api.try_predict(name, [row, row | {"carat": 0}]), 422, "invalid_value") == bad["error"]
    scores = ok(api.post(f"/models/{name}/evaluate", json={"dataset": dataset["id"]}))
    assert scores["rmse"] > 500
    assert scores["coverage"] == pytest.approx(0.95, abs=0.01)
    assert ok(api.get(f"/models/{name}/diagnostics"))["rows"] == 53_940
    assert api.get(f"/models/{name}/plots/residuals").status_code == 200


def test_calendar_functions_agree_with_pandas(api):
    times = pd.date_range("1967-11-03", periods=900, freq="31h")
    parts = {"year": times.year, "quarter": times.quarter, "month": times.month, "weekday": times.day_of_week + 1}
    dataset = api.upload({"t": times.strftime("%Y-%m-%dT%H:%M"), **(parts | {"hour": times.hour})})
    for function in [*parts, "hour"]:
        model = api.fit(dataset, None, formula=f"{function} ~ {function}(t)")
        assert model["metrics"]["train"]["rmse"] == pytest.approx(0, abs=1e-11), function
    days = np.arange(30.0)
    dated = {"day": pd.to_datetime(days, unit="D").strftime("%Y-%m-%d"), "y": 2 * np.cos(days * 4 * np.pi / 7)}
    waves = api.fit(dated, None, formula="y ~ fourier(day, 7, 2)")["coefficients"]
    assert [entry["estimate"] for entry in waves] == pytest.approx([0, 0, 0, 0, 2], abs=1e-12)
    january = api.fit(dated, None, formula="y ~ month(day) + day")
    assert "'month(day)' is '2'" in problem(api.try_predict(january, [{"day": "1970-02-01"}]), 422, "unknown_category")


@pytest.mark.parametrize("field", [{"target": "y"}, {"features": ["x"]}, {"degree": 2}, {"intercept": False}])
def test_a_formula_stands_alone(api, field):
    request = {"name": unique(), "dataset": "any", "formula": "y ~ x", **field}
    assert next(iter(field)) in problem(api.post("/models", json=request), 422, "invalid_request")
