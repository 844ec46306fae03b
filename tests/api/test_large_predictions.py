"""Requests too slow for the event loop get the same answers from a work process, up to a limit."""

import gzip
import json
import re

import numpy as np
import pytest

from tests.support.client import ok, problem, unique

ROWS = 60_000


@pytest.fixture(scope="module")
def classifier(api):
    x = np.arange(300)
    return api.fit({"x": x, "y": [f"class {n // 3}" for n in x]}, "y", solver="knn", options={"k": 1})["name"]


def test_a_large_request_is_answered_counted_and_refused_as_a_small_one_is(api):
    name, x = unique(), np.random.default_rng(0).normal(size=ROWS)
    rows = [{"x": value} for value in x.tolist()]
    for slope in (2, 3):
        api.import_line(name, slope)
        assert api.predict(name, rows)["predictions"] == (slope * x).tolist()
    tensor = {"inputs": [{"name": "x", "datatype": "FP64", "shape": [ROWS, 1], "data": x.tolist()}]}
    packed = {"content": gzip.compress(json.dumps(tensor).encode(), 1), "headers": {"Content-Encoding": "gzip"}}
    assert ok(api.post(f"/v2/models/{name}/versions/1/infer", **packed))["outputs"][0]["data"] == (2 * x).tolist()
    assert f'fitline_predictions_total{{model="{name}"}} {3.0 * ROWS}' in api.get("/metrics").text

    assert f"Row {ROWS + 1}" in problem(api.try_predict(name, [*rows, {"x": "many"}]), 422)
    assert "'level'" in problem(api.try_predict(name, rows, level=2), 422, "invalid_request")
    ok(api.delete(f"/models/{name}"), 204)
    problem(api.try_predict(name, rows), 404, "model_not_found")


def test_a_small_body_that_asks_for_a_huge_answer_is_refused(api, classifier):
    detail = problem(api.try_predict(classifier, [[1]] * 200_000, columns=["x"]), 413, "prediction_too_large")
    assert "/predict/batch" in detail
    most = int(re.search(r"up to ([\d,]+)", detail)[1].replace(",", ""))
    problem(api.try_predict(classifier, [{}] * (most + 1)), 413, "prediction_too_large")
    tensor = {"name": "x", "datatype": "INT8", "shape": [most + 1, 1], "data": [1] * (most + 1)}
    assert "/predict/batch" in ok(api.post(f"/v2/models/{classifier}/infer", json={"inputs": [tensor]}), 413)["error"]

    answered = api.try_predict(classifier, [[4]] * (most // 20), columns=["x"])
    assert set(ok(answered)["predictions"]) == {"class 1"}
    assert 20 * len(answered.content) <= 64 << 20
