"""Least squares through HTTP, against NIST's certified values and against R."""

import json
import re

import pytest

from tests.support.client import ok, problem
from tests.support.digits import correct_digits

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]
CLOSED_FORM = ["auto", "normal_equation", "qr", "svd"]


@pytest.mark.parametrize("name", NIST)
def test_nist_coefficients_have_13_digits_and_standard_errors_6(api, reference, name):
    certified = json.loads((reference / "nist" / "certified.json").read_text())[name]
    dataset = api.upload(reference / "nist" / f"{name}.csv")
    for solver in CLOSED_FORM:
        model = api.fit(dataset, "y", degree=certified["degree"], intercept=certified["intercept"], solver=solver)
        expected = zip(model["coefficients"], certified["estimates"], certified["std_errors"], strict=True)
        for found, estimate, error in expected:
            assert correct_digits(found["estimate"], estimate) >= 13, (solver, found)
            assert not float(error) or correct_digits(found["std_error"], error) >= 6, (solver, found)
        assert correct_digits(model["metrics"]["train"]["r2"], certified["r2"]) >= 10


def r_name(term):
    return re.sub(r"(.+\^\d+)", r"I(\1)", term).replace("=", "").replace("(intercept)", "(Intercept)")


@pytest.mark.parametrize("solver", [*CLOSED_FORM, "gradient_descent"])
def test_ols_and_wls_agree_with_r(api, reference, solver):
    cases = json.loads((reference / "r" / "expected.json").read_text())
    cases = [case for case in cases if case["kind"] in ("ols", "wls")]
    assert len(cases) == 13
    for case in cases:
        request = {name: case[name] for name in ("features", "weights", "intercept", "degree", "categorical")}
        model = api.fit(reference / "r" / case["file"], case["target"], solver=solver, **request)
        found = {
            theirs: {r_name(coefficient["term"]): coefficient[ours] for coefficient in model["coefficients"]}
            for ours, theirs in (("estimate", "coefficients"), ("std_error", "std_errors"), ("p_value", "p_values"))
        }
        assert list(found["coefficients"]) == list(case["coefficients"])
        train = model["metrics"]["train"]
        found |= {name: train[name] for name in ("r2", "sigma", "f_statistic", "df_residual")}
        found |= {"adj_r2": train["adjusted_r2"], "n_used": train["rows"]}
        for interval, prefix in (("prediction", ""), ("confidence", "conf_")):
            # R's bounds are for a row of weight 1.
            rows = [{case["weights"] or "": 1} | row for row in case["new_rows"]]
            answer = api.predict(model, rows, interval=interval)
            found |= {"fit": answer["predictions"], f"{prefix}lwr": answer["lower"], f"{prefix}upr": answer["upper"]}
        for name, value in found.items():
            assert value == pytest.approx(case[name], rel=1e-8, abs=1e-300), (case["name"], name)


def test_homicides_by_age(each_api, reference):
    model = each_api.fit(reference / "homicide.csv", "num_homicide_deaths")
    estimates = [coefficient["estimate"] for coefficient in model["coefficients"]]
    assert estimates == pytest.approx([997.396588802373, -17.2740823136819], rel=1e-14)
    assert model["metrics"]["train"]["rss"] == pytest.approx(39295.8319614386, rel=1e-14)


def test_penguins_with_every_default(api, reference):
    dataset = api.upload(reference / "r" / "penguins.csv")
    model = api.fit(dataset, "body_mass_g")
    assert (model["rows_dropped"], model["metrics"]["train"]["rows"]) == (11, 333)
    scores = ok(api.post(f"/models/{model['name']}/evaluate", json={"dataset": dataset["id"]}))
    assert model["metrics"]["train"]["rmse"] == pytest.approx(scores["rmse"], rel=1e-12)
    detail = problem(api.try_fit(dataset, "body_mass_g", missing="error"), 422, "missing_value")
    assert detail.startswith("Data row 4: 'bill_length_mm'")
