"""Each solver as a user meets it: upload, fit, read, predict."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.numerics.solvers.registry import SOLVERS
from tests.support.client import as_csv, ok, problem

ROOT = Path(__file__).parents[2]
LINE_FITTERS = ["lms", "total_least_squares", "ridge", "lasso", "elastic_net", "huber", "bisquare", "quantile"]
CIRCLE = {"x": ["1+0j", "1j", "-1+0j", "-1j"], "y": ["2+1j", "-1+2j", "-2-1j", "1.4-2j"]}


def column(model, field="estimate"):
    return [coefficient[field] for coefficient in model["coefficients"]]


@pytest.fixture
def fit_as_r(api, reference):
    def fit(name, solver):
        cases = json.loads((reference / "r" / "expected.json").read_text())
        case = next(case for case in (cases["cases"] if isinstance(cases, dict) else cases) if case["name"] == name)
        model = api.fit(reference / "r" / case["file"], case["target"], features=case["features"], solver=solver)
        assert model["metrics"]["train"]["rows"] == case["n_used"]
        return case, model

    return fit


@pytest.mark.parametrize("name", ["mtcars_logistic", "penguins_sex_logistic"])
def test_logistic_agrees_with_r(api, fit_as_r, name):
    case, model = fit_as_r(name, "logistic")
    for field, key in [("estimate", "coefficients"), ("std_error", "std_errors"), ("p_value", "p_values")]:
        assert_allclose(column(model, field), list(case[key].values()), rtol=1e-7)
    train = model["metrics"]["train"]
    assert_allclose([train["aic"], 2 * train["rows"] * train["log_loss"]], [case["aic"], case["deviance"]], rtol=1e-7)
    assert train["df_residual"] == case["df_residual"]
    assert train["accuracy"] == np.trace(train["confusion_matrix"]["counts"]) / train["rows"]
    answer = api.predict(model, case["new_rows"], interval="confidence")
    chances = [row[str(case["positive_class"])] for row in answer["probabilities"]]
    assert_allclose(
        [chances, answer["lower"], answer["upper"]], [case["fit"], case["conf_lwr"], case["conf_upr"]], 1e-7
    )


@pytest.mark.parametrize("solver", ["huber", "bisquare"])
def test_robust_fits_agree_with_r(api, fit_as_r, solver):
    case, model = fit_as_r(f"stackloss_{solver}", solver)
    assert_allclose(column(model), list(case["coefficients"].values()), rtol=1e-7)
    assert_allclose(column(model, "std_error"), list(case["std_errors"].values()), rtol=1e-7)
    assert model["metrics"]["train"]["sigma"] == pytest.approx(case["sigma"], rel=1e-7)
    assert set(column(model, "p_value")) == {None}
    assert_allclose(api.predict(model, case["new_rows"])["predictions"], case["fit"], rtol=1e-7)


def test_total_least_squares_agrees_with_r(api, fit_as_r):
    case, model = fit_as_r("pearson_tls", "total_least_squares")
    assert_allclose(column(model), list(case["coefficients"].values()), rtol=1e-12)
    assert set(column(model, "std_error")) == {None}
    assert_allclose(api.predict(model, case["new_rows"])["predictions"], case["fit"], rtol=1e-12)


@pytest.mark.parametrize("solver", LINE_FITTERS)
def test_a_large_offset(api, solver):
    model = api.fit({"x": range(1_700_000_000, 1_700_000_005), "y": [5, 7, 9, 11, 13]}, "y", solver=solver)
    assert column(model)[1] == pytest.approx(2, rel=1e-7)
    assert api.predict(model, [{"x": 1_700_000_005}])["predictions"] == pytest.approx([15], rel=1e-7)


@pytest.mark.parametrize(
    "data", [{"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, {"x": [0] * 4 + [1] * 2, "y": [0, 1, 0, 1, 1, 1]}]
)
def test_separation_fails_and_suggests_a_penalty(api, data):
    assert "alpha" in problem(api.try_fit(data, "y", solver="logistic"), 422, "separation")
    assert api.predict(api.fit(data, "y", solver="logistic", options={"alpha": 1}), [{"x": 9}])["predictions"] in (
        ["1"],
        [1],
    )


@pytest.mark.parametrize("order", [1, -1])
def test_tied_neighbours_all_count(api, order):
    model = api.fit({"x": [0, 2][::order], "y": [10, 20][::order]}, "y", solver="knn", options={"k": 1})
    assert api.predict(model, [{"x": 1}])["predictions"] == [15]


@pytest.mark.parametrize(("solver", "options"), [("knn", {}), ("logistic", {"alpha": 1})])
def test_three_species_of_penguin(api, reference, solver, options):
    fields = {"features": ["bill_length_mm", "flipper_length_mm"], "validation": {"folds": 3}, "options": options}
    model = api.fit(reference / "r" / "penguins.csv", "species", solver=solver, **fields)
    assert model["metrics"]["test"]["accuracy"] > 0.93
    answer = api.predict(model, [{"bill_length_mm": 48, "flipper_length_mm": 222}])
    assert answer["predictions"] == ["Gentoo"]
    assert sum(answer["probabilities"][0].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("solver", "options", "expected"),
    [("lms", {}, 2 + 1.1j), ("ridge", {"alpha": 4}, 1 + 0.55j), ("total_least_squares", {"exact": ["x"]}, 2 + 1.1j)],
)
def test_complex_numbers(api, solver, options, expected):
    model = api.fit(CIRCLE, "y", solver=solver, options=options, intercept=False)
    assert complex(column(model)[0]) == pytest.approx(expected, rel=1e-4)
    assert complex(api.predict(model, [{"x": "1j"}])["predictions"][0]) == pytest.approx(expected * 1j, rel=1e-4)


@pytest.mark.parametrize("solver", ["lasso", "elastic_net", "huber", "bisquare", "quantile", "logistic", "knn"])
def test_other_solvers_refuse_complex_numbers(api, solver):
    problem(api.try_fit(CIRCLE | {"y": [0, 1, 0, 1]}, "y", solver=solver), 422, "complex_not_supported")


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("quantile", {"quantile": 1}),
        ("ridge", {"alpha": -1}),
        ("elastic_net", {"l1_ratio": 2}),
        ("knn", {"k": 0}),
        ("total_least_squares", {"error_scales": {"x": -1}}),
    ],
)
def test_options_out_of_range_are_refused(api, solver, options):
    response = api.try_fit({"x": [1, 2, 3], "y": [1, 3, 4]}, "y", solver=solver, options=options)
    assert next(iter(options)) in problem(response, 422, "invalid_option")


def test_lms_goes_on_from_its_weights(api):
    fields = {"intercept": False, "standardize": False, "options": {"learning_rate": 0.5, "epochs": 1}}
    model = api.fit({"x": [1], "y": [8]}, "y", solver="lms", **fields)
    assert column(model) == pytest.approx([4])
    route = f"/models/{model['name']}"
    ok(api.post(f"{route}/observations?wait=60", content=as_csv({"x": [1, 1], "y": [8, 8]})), 201)
    assert column(ok(api.get(route))) == pytest.approx([7])


def test_the_manual_has_every_solver_and_option(api):
    manual = (ROOT / "docs" / "solvers.md").read_text()
    listed = ok(api.get("/solvers"))
    assert [solver["name"] for solver in listed] == list(SOLVERS)
    assert [
        name for solver in listed for name in (solver["name"], *solver["options"]) if f"`{name}`" not in manual
    ] == []


def test_the_channel_estimation_example(api):
    command = [sys.executable, ROOT / "examples" / "channel_estimation.py", str(api.base_url)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    errors = [float(line.split()[-1]) for line in lines if "largest error" in line]
    assert len(errors) == 4
    assert max(errors[0], errors[1], errors[3]) < 0.03 < errors[2]
