from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from service.errors import Invalid
from service.numerics import problem
from service.training.methods.regression import blocks as encoded_rows
from tests.numerics.rational import exactly, least_squares
from tests.training.tables import codes, estimates, figures, fit, predict, table


def values(model, field="estimate"):
    return list(estimates(model, field).values())


def awkward(seed, rows=40):
    """Correlated features on wild scales and offsets, with weights."""
    rng = np.random.default_rng(seed)
    standard = rng.standard_normal((3, rows)) + rng.standard_normal(rows) * 10 ** rng.uniform(-1, 1)
    x = (standard + rng.choice([0, 5, 1e4], (3, 1))) * 10 ** rng.uniform(-6, 6, (3, 1))
    y = rng.standard_normal(3) @ standard + rng.standard_normal(rows) + rng.choice([0, 1e6])
    return dict(zip("abc", x, strict=True)) | {"y": y, "w": rng.uniform(0.01, 5, rows)}


def exact_answer(data, intercept=True, degree=1, interactions=False, weights=None):
    x = [exactly(data[name]) for name in "abc"]
    columns = [exactly(np.ones(len(data["y"])))] * intercept
    columns += [column**power for column in x for power in range(1, degree + 1)]
    columns += [left * right for left, right in combinations(x, 2)] * interactions
    return least_squares(columns, data["y"], weights and data[weights])


@pytest.mark.parametrize("seed", range(24))
def test_solvers_give_the_exact_rational_answer(seed):
    data = awkward(seed)
    request = {"intercept": seed % 4 > 0, "degree": 1 + seed % 3, "interactions": seed % 5 == 1}
    request |= {"weights": "w"} if seed % 2 else {}
    expected = exact_answer(data, **request)
    for solver in ("auto", "qr", "svd"):
        assert_allclose(values(fit(data, features=list("abc"), solver=solver, **request)), expected, rtol=1e-14)
    if request["intercept"]:
        for solver, rtol in (("normal_equation", 1e-14), ("gradient_descent", 1e-7)):
            assert_allclose(values(fit(data, features=list("abc"), solver=solver, **request)), expected, rtol=rtol)


@pytest.mark.parametrize("seed", range(8))
def test_fits_too_large_to_be_refined_as_a_rule_keep_their_digits(seed, monkeypatch):
    monkeypatch.setattr(problem, "_SMALL_CELLS", 0)
    data = awkward(seed, 200)
    data["c"] = data["a"] + data["a"].std() * 10.0**-seed * np.random.default_rng(seed).standard_normal(200)
    model = fit(table(data, 64), features=list("abc"))
    assert_allclose(values(model), exact_answer(data), rtol=1e-11)
    assert_allclose(
        values(model, "std_error"), values(fit(data, features=list("abc"), solver="qr"), "std_error"), rtol=1e-7
    )
    assert model.report.solver == ("normal_equation" if seed < 3 else "qr")


@pytest.mark.parametrize("seed", range(6))
def test_row_order_column_order_block_size_and_units_change_nothing(seed, monkeypatch):
    data = awkward(seed, 90) | {"g": np.resize(list("pqr"), 90)}
    request = {"weights": "w", "degree": 2}
    first = fit(data, **request)
    order = np.random.default_rng(seed).permutation(90)
    shuffled = {name: data[name][order] for name in reversed(data)}
    monkeypatch.setattr(encoded_rows, "_MOST_BLOCK_ROWS", 7)
    second = fit(table(shuffled | {"a": shuffled["a"] * 2.0**40}, 25), **request)
    units = {"a": 2.0**40, "a^2": 2.0**80}
    for field, rtol in (("estimate", 1e-14), ("std_error", 1e-9)):
        converted = {term: value * units.get(term, 1) for term, value in estimates(second, field).items()}
        assert converted == pytest.approx(estimates(first, field), rel=rtol, abs=0)
    assert figures(second) == pytest.approx(figures(first), rel=1e-9)


@pytest.mark.parametrize("solver", ["normal_equation", "gradient_descent"])
def test_a_solver_that_cannot_be_trusted_on_the_data_names_one_that_can(solver):
    data = awkward(3)
    data["c"] = data["a"] + data["a"].std() * 1e-8 * np.random.default_rng(0).standard_normal(40)
    with pytest.raises(Invalid, match="Use the solver qr"):
        fit(data, features=list("abc"), solver=solver)
    assert "ill_conditioned" in codes(fit(data, features=list("abc"), solver="qr"))


def sample(levels, rows=400):
    rng = np.random.default_rng(levels)
    frame = pd.DataFrame({"x": rng.normal(3, 1, rows), "w": rng.uniform(0.5, 2, rows)})
    frame["g"], frame["h"] = (rng.choice([f"l{n:02}" for n in range(count)], rows) for count in (levels, levels + 1))
    frame["y"] = frame.x * (1 + (frame.g == "l01")) + rng.standard_normal(rows) * frame.x
    return frame


@pytest.mark.parametrize("levels", [3, 20])
@pytest.mark.parametrize("errors", ["classical", "hc3"])
@pytest.mark.parametrize(
    ("formula", "fields"),
    [
        ("y ~ g + h + x", {"features": ["g", "h", "x"]}),
        ("y ~ 0 + g + h + x", {"features": ["g", "h", "x"], "intercept": False}),
        ("y ~ g * x", {"features": ["g", "x"], "interactions": True}),
    ],
)
def test_categories_and_inference_agree_with_statsmodels(levels, errors, formula, fields):
    frame = sample(levels)
    data = {name: frame[name].to_numpy() for name in frame}
    model = fit(table(data, 150), weights="w", options={"standard_errors": errors}, **fields)
    theirs = smf.wls(formula, frame, weights=frame.w).fit(
        cov_type="HC3" if errors == "hc3" else "nonrobust", use_t=True
    )
    low, high = theirs.conf_int().T.to_numpy()
    columns = {
        "estimate": theirs.params,
        "std_error": theirs.bse,
        "p_value": theirs.pvalues,
        "lower": low,
        "upper": high,
    }
    for field, expected in columns.items():
        assert_allclose(values(model, field), expected, rtol=1e-8)
    bounds = predict(model, data, interval="confidence", level=0.9)
    assert_allclose(
        np.column_stack([bounds.lower, bounds.upper]), theirs.get_prediction().conf_int(alpha=0.1), rtol=1e-8
    )
    train = model.report.metrics.train
    # R counts sigma as a parameter, and statsmodels does not.
    assert (train.rss, train.aic, train.bic) == pytest.approx((theirs.ssr, theirs.aic + 2, theirs.bic + np.log(400)))
    assert train.mae == pytest.approx(np.average(abs(theirs.resid), weights=frame.w))
    if errors == "classical" and "0 +" not in formula:
        assert (train.f_statistic, train.f_p_value) == pytest.approx((theirs.fvalue, theirs.f_pvalue), abs=0, rel=1e-8)


def test_a_nested_category_of_many_rows_changes_no_other_figure():
    rng = np.random.default_rng(0)
    towns, x = rng.integers(0, 40, 4_000), rng.normal(size=4_000)
    data = {"x": x, "town": [f"t{town}" for town in towns], "y": x + towns / 9 + rng.normal(size=4_000)}
    alone, nested = fit(data), fit(data | {"region": [f"r{town % 5}" for town in towns]})
    for field in ("estimate", "std_error"):
        assert values(nested, field)[41:] == [None] * 4
        assert_allclose(values(nested, field)[:41], values(alone, field), rtol=1e-10)


def test_powers_of_a_dependent_feature_are_reported_in_its_own_units():
    rng = np.random.default_rng(0)
    a, b = rng.integers(10, 50, (2, 30))
    model = fit({"a": a, "b": b, "c": a + b + 7, "y": (a + b + 7) ** 2 + a}, degree=2)
    expected = {"(intercept)": 0, "a": 1, "a^2": 0, "b": 0, "b^2": 0, "c": None, "c^2": 1}
    assert estimates(model) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("levels", "rows"), [(4, 500), (4, 40_000), (90, 40_000)])
def test_what_a_category_determines_is_named(levels, rows):
    rng = np.random.default_rng(0)
    town = rng.integers(0, levels, rows)
    data = {"town": [f"t{n:02}" for n in town], "region": [f"r{n % 2}" for n in town], "y": rng.standard_normal(rows)}
    data |= {"altitude": rng.normal(1000, 10, levels)[town], "constant": np.full(rows, 0.3)}
    model = fit(data)
    assert [term for term, value in estimates(model).items() if value is None] == ["region=r1", "altitude", "constant"]
    assert_allclose(predict(model, data).values, pd.Series(data["y"]).groupby(town).transform("mean"), atol=1e-13)


def test_with_more_terms_than_rows_the_fit_says_it_knows_nothing_of_its_accuracy():
    model = fit({"a": [1, 2], "b": [5, 3], "y": [1, 4]})
    assert estimates(model) == {"(intercept)": -2, "a": 3, "b": None}
    assert set(values(model, "std_error")) == {None}
    assert "no_residual_freedom" in codes(model)
    assert estimates(fit({"a": [1], "y": [4]})) == {"(intercept)": 4, "a": None}


@pytest.mark.parametrize("solver", ["auto", "qr", "svd", "gradient_descent"])
def test_complex_fits_use_the_conjugate_transpose(solver):
    rng = np.random.default_rng(0)
    a, b, y = rng.standard_normal((3, 50)) + 1j * rng.standard_normal((3, 50)) + 2 - 3j
    real, w = rng.standard_normal(50), rng.uniform(1, 3, 50)
    model = fit(table({"a": a, "b": b, "r": real, "y": y, "w": w}, 20), solver=solver, weights="w", degree=2)
    design = np.column_stack([a**0, a, a**2, b, b**2, real, real**2]) * np.sqrt(w)[:, None]
    expected, (rss,), *_ = np.linalg.lstsq(design, y * np.sqrt(w))
    assert_allclose([complex(value) for value in values(model)], expected, rtol=1e-8)
    errors = np.sqrt(np.linalg.inv(design.conj().T @ design).diagonal().real * rss / 43)
    assert_allclose(values(model, "std_error"), errors, rtol=1e-10)


@pytest.mark.parametrize("column", ["x", "y", "w"])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_values_too_far_from_one_are_refused(column, scale):
    data = {"x": np.array([1.0, 2, 3, 4]), "y": np.array([1.0, 3, 2, 5]), "w": np.ones(4)}
    with pytest.raises(Invalid, match=f"'{column}'.*units"):
        fit(data | {column: data[column] * scale}, weights="w")


def test_a_negative_weight_is_refused_by_row():
    with pytest.raises(Invalid, match="Data row 3: the weight in 'w' is negative"):
        fit({"x": [1, 2, 3], "y": [1, 2, 4], "w": [1, 1, -1]}, weights="w")
