"""Small inputs that regression tools get wrong, through HTTP, for every least-squares solver."""

import pytest
from pytest import approx  # noqa: PT013

from tests.support.client import ok, problem, unique


@pytest.fixture(params=["auto", "normal_equation", "qr", "svd", "gradient_descent"])
def fit(api, request):
    return lambda table, **fields: api.fit(table, "y", solver=request.param, **fields)


def by_term(model, field="estimate"):
    return {coefficient["term"]: coefficient[field] for coefficient in model["coefficients"]}


def warning(model, code):
    (message,) = [notice["message"] for notice in model["warnings"] if notice["code"] == code]
    return message


def test_a_large_offset(api, fit):
    model = fit({"x": [1_700_000_000 + step for step in range(5)], "y": [5, 7, 9, 11, 13]})
    assert by_term(model)["x"] == approx(2, rel=1e-14)
    assert api.predict(model, [{"x": 1_700_000_005}])["predictions"] == approx([15], rel=1e-14)


def test_mixed_scales(fit):
    model = fit({"revenue": [n * 1e7 for n in range(1, 7)], "flag": [0, 1, 1, 0, 0, 1], "y": [1, 12, 13, 4, 5, 16]})
    assert (by_term(model)["revenue"], by_term(model)["flag"]) == approx((1e-7, 10), rel=1e-13, abs=0)
    assert model["metrics"]["train"]["r2"] == 1


@pytest.mark.parametrize("offset", [2, 1e9])
def test_a_column_that_is_another_plus_a_constant(fit, offset):
    a = [0.1, 0.2, 0.3, 0.4, 0.7]
    model = fit({"a": a, "b": [value + offset for value in a], "y": [1, 3, 2, 5, 4]})
    assert by_term(model)["b"] is None
    assert by_term(model)["a"] == approx(4.71698113, rel=1e-9)
    assert model["metrics"]["train"]["df_residual"] == 3
    assert warning(model, "collinear_term") == "'b' has no estimate: it is a linear function of 'a'."


def test_a_constant_column(fit):
    model = fit({"c": [0.1, 0.1, 0.1], "x": [1, 2, 3], "y": [3, 5, 7]})
    assert by_term(model) == {"(intercept)": approx(1), "c": None, "x": approx(2)}
    assert "'c'" in warning(model, "constant_term")


@pytest.mark.parametrize("value", [4, 0.1, 0])
def test_a_constant_target(api, fit, value):
    model = fit({"x": [1, 2, 4], "y": [value] * 3})
    assert api.predict(model, [{"x": 3}])["predictions"] == [value]
    assert model["metrics"]["train"]["r2"] is None


def test_no_intercept(fit):
    train = fit({"x": [4, 5, 6], "y": [3, 4, 4]}, intercept=False)["metrics"]["train"]
    assert (train["r2"], train["r2_kind"]) == (approx(0.993348115299335, rel=1e-14), "uncentred")


def test_rows_of_zero_weight_are_as_if_absent(api, fit):
    model = fit({"x": range(1, 7), "y": [1, 3, 2, 5, 100, -50], "w": [1, 1, 1, 1, 0, 0]}, weights="w")
    assert (by_term(model)["x"], by_term(model, "std_error")["x"]) == approx((1.1, 0.519615242270663), rel=1e-13)
    assert api.predict(model, [{"x": 5}])["warnings"][0]["code"] == "extrapolation"


def test_complex_numbers(api, fit):
    model = fit({"x": ["1", "1j", "-1", "-1j"], "y": ["2+1j", "-1+2j", "-2-1j", "1.4-2j"]}, intercept=False)
    assert complex(by_term(model)["x"]) == approx(2 + 1.1j, rel=1e-14)
    assert (model["metrics"]["train"]["rss"], by_term(model, "std_error")["x"]) == approx((0.12, 0.1))
    assert complex(api.predict(model, [{"x": "1j"}])["predictions"][0]) == approx(-1.1 + 2j)


def test_descent_on_raw_units_and_a_step_that_diverges(api):
    dataset, name = api.upload({"x": range(100, 501, 100), "y": range(200, 1001, 200)}), unique()
    for standardize, rate in ((True, 10), (False, 0.01)):
        request = {"solver": "gradient_descent", "standardize": standardize}
        assert by_term(api.fit(dataset, "y", **request))["x"] == approx(2, rel=1e-12)
        response = api.try_fit(dataset, "y", name=name, options={"learning_rate": rate}, **request)
        assert "Use one below" in problem(response, 422, "diverged")
    problem(api.get(f"/models/{name}"), 404)


def test_a_late_change_of_type(api):
    model = api.fit("x,y\n" + "1,1\n" * 30_000 + "2.5,4\n", "y")
    assert by_term(model)["x"] == approx(2, rel=1e-12)


def test_a_stray_word_stops_only_the_fits_that_use_its_column(api):
    dataset = api.upload({"x": [1, 2, 3, 4, 6], "size": [10, 11, "approx 12", 13, 15], "y": [2, 4, 6, 8, 12]})
    detail = problem(api.try_fit(dataset, "y", features=["x", "size"]), 422)
    assert "'size'" in detail
    assert "approx 12" in detail
    model = api.fit(dataset, "y")
    assert "approx 12" in warning(model, "unreadable_column")
    assert by_term(model)["x"] == approx(2)


def test_an_id_column_is_left_out_by_name(api):
    model = api.fit({"id": [f"row-{n}" for n in range(30)], "x": range(30), "y": range(0, 60, 2)}, "y")
    assert model["features"] == ["x"]
    assert "'id'" in warning(model, "identifier_column")


def test_remarks_cost_no_rows_and_are_not_needed_to_predict(api):
    remarks = {"status": ["checked"] * 6, "note": ["late", None, None, "lost", None, None]}
    model = api.fit({"x": range(6), "y": range(0, 12, 2)} | remarks, "y")
    assert (model["features"], model["rows_dropped"]) == (["x"], 0)
    assert "'status'" in warning(model, "constant_term")
    assert "'note'" in warning(model, "sparse_column")


def test_a_no_break_space_makes_no_new_level(api):
    model = api.fit({"sales\xa0area": ["West End", "West\xa0End", "East", "East"], "y": [1, 3, 7, 7]}, "y")
    assert list(by_term(model)) == ["(intercept)", "sales area=West End"]
    assert api.predict(model, [{"sales\xa0area": "West\xa0End"}])["predictions"] == approx([2])


def test_a_date_counts_days_since_1970_and_its_powers_keep_their_digits(api):
    table = {"at": [f"2024-03-01T{hour:02}:00:00" for hour in range(0, 24, 3)], "y": range(0, 24, 3)}
    assert by_term(api.fit(table, "y")) == approx({"(intercept)": -24 * 19_783, "at": 24}, rel=1e-14)
    model = api.fit(table | {"y": [hour**4 for hour in table["y"]]}, "y", degree=4)
    assert api.predict(model, [{"at": "2024-03-01T07:30:00"}])["predictions"] == approx([7.5**4], rel=1e-12)


@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"target": "nope"}, "unknown_column", "'nope'"),
        ({"target": "g", "solver": "qr"}, "wrong_target_type", "logistic"),
        ({"features": ["x", "y"]}, "target_as_feature", "'y'"),
        ({"features": ["x", "X"]}, "repeated_feature", "'x'"),
        ({"features": []}, "no_features", "features"),
        ({"features": ["g"], "categorical": ["x"]}, "not_a_feature", "'x'"),
        ({"weights": "g"}, "wrong_column_type", "'g'"),
        ({"options": {"learning_rate": 1}}, "unknown_option", "'learning_rate'"),
        ({"options": {"speed": 1}}, "invalid_request", "options.speed"),
        ({"solver": "gradient_descent", "options": {"learning_rate": -1}}, "invalid_option", "learning_rate"),
        ({"validation": {"holdout": 0.2, "folds": 3}}, "invalid_request", "either"),
        ({"degree": True}, "invalid_request", "degree"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_queued(api, fields, code, named):
    dataset = api.upload({"x": [1, 2, 3, 5], "g": list("abab"), "y": [1, 3, 2, 5]})
    response = api.post("/models", json={"name": unique(), "dataset": dataset["id"], "target": "y"} | fields)
    assert named in problem(response, 422, code)
    assert "job" not in ok(response, 422)
