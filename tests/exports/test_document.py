"""An export imports as it is, and the copy cannot be told from the original."""

import pytest

from service.numerics.solvers.registry import SOLVERS
from tests.support.client import ok

STORED_APART = {"version", "aliases", "origin", "dataset", "job", "created_at", "request"}


def check_round_trip(fitted, model, rows):
    api, exported = fitted.api, fitted.export(model, "json")
    copy = ok(api.post("/models/import", content=exported.content), 201)
    assert copy["version"] > model["version"]
    assert {key: copy[key] for key in copy.keys() - STORED_APART} == {k: model[k] for k in copy.keys() - STORED_APART}
    assert fitted.export(copy, "json").content == exported.content
    answered = []
    for options in ({}, {"interval": "prediction"}, {"interval": "confidence"}, {"explain": True}):
        before, after = (api.try_predict(version, rows, **options).json() for version in (model, copy))
        for answer in (before, after):
            answer.pop("version" if "predictions" in answer else "request_id")
        assert before == after
        answered.append("predictions" in before)
    assert answered[0]
    return answered


def test_every_shape_of_model(fitted, model):
    check_round_trip(fitted, model, fitted.rows(model))


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver(fitted, solver):
    target = {"logistic": "won", "binomial": "share"}.get(solver, "y")
    model = fitted.fit(target, features=["x", "year"], solver=solver, validation={"holdout": 0.3})
    _, prediction_interval, confidence_interval, _ = check_round_trip(fitted, model, fitted.rows(model))
    assert prediction_interval or confidence_interval


def test_knn_classifier(fitted):
    model = fitted.fit("size", features=["x", "group"], solver="knn")
    check_round_trip(fitted, model, fitted.rows(model))


def test_complex_model(api, fitted):
    model = api.fit({"x": ["1", "1j", "-1", "-1j"], "y": ["2+1j", "-1+2j", "-2-1j", "1.4-2j"]}, "y")
    check_round_trip(fitted, model, [{"x": "0.5+2j"}])


def test_a_copy_takes_new_rows_as_the_original_does(api, fitted):
    model = api.fit({"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}, "y")
    copy = ok(api.post("/models/import", content=fitted.export(model, "json").content), 201)
    updates = []
    for version in (model, copy):
        path = f"/models/{model['name']}@{version['version']}/observations?wait=60"
        job = ok(api.post(path, content="x,y\n5,4\n6,9\n"), 201)
        updates.append(ok(api.get(f"/models/{model['name']}@{job['version']}"))["coefficients"])
    assert updates[0] == updates[1] != model["coefficients"]
