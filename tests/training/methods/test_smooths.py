"""`s(x)` in formulas, against mgcv."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.analysis.anova import anova
from service.errors import Invalid
from service.numerics.solvers import additive
from tests.support.smooths import bumps, four_curves
from tests.training.tables import codes, estimates, fit, predict, table

TERMS = "z + g + s(a) + s(b) + s(c) + s(d)"
NEW = {
    "a": [0.1, 0.3, 0.5, 0.9],
    "b": [0.2, 0.25, 0.6, 0.8],
    "c": [0.5] * 4,
    "d": [0.5] * 4,
    "z": [0] * 4,
    "g": ["u"] * 4,
}
# mgcv 1.8-41 on `four_curves`, by gam(method = "REML") with bs = "cr": each curve's edf, F or χ², the p-value of s(d),
# the linear predictor of NEW and its standard error, and z's estimate and standard error.
MGCV = {
    ("y", "auto"): (
        [3.813, 7.820, 3.341, 1.001],
        [10.51, 87.29, 68.80],
        0.183,
        [11.5118, 12.7928, 7.8880, 4.1634],
        [0.3977, 0.3947, 0.4243, 0.4091],
        [0.5569, 0.1011],
    ),
    ("n", "poisson"): (
        [4.373, 8.342, 3.776, 2.191],
        [94.2, 2292, 1016],
        0.466,
        [2.8583, 3.2293, 1.8036, 1.1103],
        [0.0614, 0.0566, 0.0757, 0.0839],
        [0.1362, 0.0141],
    ),
    ("k", "logistic"): (
        [2.665, 5.555, 3.926, 1.000],
        [5.429, 82.98, 49.64],
        0.917,
        [1.2480, 1.5250, -0.3914, -2.0948],
        [0.4858, 0.4653, 0.4726, 0.5139],
        [0.1940, 0.1366],
    ),
    ("w", "gamma"): (
        [2.901, 8.107, 3.375, 1.001],
        [5.247, 86.93, 76.33],
        0.653,
        [2.8696, 3.2317, 1.7797, 1.1941],
        [0.0977, 0.0951, 0.1035, 0.1015],
        [0.1428, 0.0249],
    ),
    ("m", "negative_binomial"): (
        [3.056, 7.841, 2.830, 1.004],
        [17.86, 518.1, 196.3],
        0.378,
        [3.0402, 3.3540, 2.1555, 1.1829],
        [0.1173, 0.1113, 0.1292, 0.1347],
        [0.1164, 0.0318],
    ),
}


@pytest.mark.parametrize(("target", "solver"), MGCV)
def test_agrees_with_mgcv(target, solver):
    edf, statistics, p_value, eta, errors, z = MGCV[target, solver]
    model = fit(four_curves(), formula=f"{target} ~ {TERMS}", solver=solver)
    smooths = sorted(model.report.smooths, key=lambda smooth: smooth.term)
    # For two classes, mgcv's own REML and GCV differ by up to 3 degrees of freedom here, and by 13% in an error.
    slack = 7 if solver == "logistic" else 1
    assert_allclose([smooth.edf for smooth in smooths], edf, atol=0.03 * slack)
    assert_allclose([smooth.statistic for smooth in smooths[:3]], statistics, rtol=0.02 * slack)
    assert smooths[3].p_value == pytest.approx(p_value, abs=0.005)
    rows, _ = model.encoder.encode(
        [np.zeros(4) if n == "g" else np.array(NEW[n], float) for n in model.schema.names], 4
    )
    assert_allclose((model.estimator.linear_predictor(rows) - eta) / errors, 0, atol=0.15)
    assert_allclose(np.linalg.norm(rows.design.times(model.estimator.root.T), axis=0), errors, rtol=0.01 * slack)
    assert_allclose([estimates(model)["z"], estimates(model, "std_error")["z"]], z, rtol=0.01)
    assert list(estimates(model)) == ["(intercept)", "z", "g=v", "g=w"]
    assert [(item.term, item.p_value) for item in anova(model).items[2:]] == [(s.term, s.p_value) for s in smooths]


def test_bands_cover_the_curve_and_a_useless_one_is_seldom_significant():
    rng, x = np.random.default_rng(0), np.linspace(0.02, 0.98, 25)
    covered, p_values = [], []
    for _ in range(30):
        a, b = rng.uniform(size=(2, 200))
        model = fit({"a": a, "b": b, "y": np.sin(6 * a) + rng.normal(0, 0.5, 200)}, formula="y ~ s(a) + s(b)")
        found = predict(model, {"a": x, "b": x[::-1]}, interval="confidence")
        covered.append((found.lower < np.sin(6 * x)) & (np.sin(6 * x) < found.upper))
        p_values.append(anova(model).items[1].p_value)
    assert 0.92 < np.mean(covered) < 0.99
    assert np.count_nonzero(np.array(p_values) < 0.05) <= 4


def test_a_curve_takes_more_knots_where_ten_cannot_follow_unless_k_is_given():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=600)
    data = {"x": x, "y": np.sin(28 * x) + rng.normal(0, 0.1, 600)}
    assert fit(data, formula="y ~ s(x)").report.metrics.train.sigma == pytest.approx(0.1, rel=0.1)
    assert fit(data, formula="y ~ s(x, k=6)").report.smooths[0].edf <= 5


def test_a_straight_smooth_is_least_squares_and_level_beyond_the_rows():
    x = np.arange(30.0)
    data = {"x": x, "z": np.cos(x), "w": 1 + x % 3, "y": 2 * x + np.cos(x) + (-1) ** x}
    smooth, plain = (fit(data, formula=formula, weights="w") for formula in ("y ~ . + s(x)", "y ~ x + z"))
    assert smooth.report.smooths[0].kind == "straight"
    got = predict(smooth, {"x": [3.5, 29, 1e9], "z": [0.5] * 3}, interval="confidence")
    wanted = predict(plain, {"x": [3.5, 29, 29], "z": [0.5] * 3}, interval="confidence")
    assert_allclose([got.values, got.upper], [wanted.values, wanted.upper], rtol=1e-4)


def test_passes_over_binned_rows_give_the_fit_of_rows_in_memory(monkeypatch):
    rng = np.random.default_rng(0)
    x, z, years = rng.uniform(size=(3, 3_000))
    shop = rng.choice(list("abcdefghijkl"), 3_000).tolist()
    data = {"x": x, "z": z, "shop": shop, "years": years + 1, "y": rng.poisson((years + 1) * np.exp(bumps(x) / 5 + z))}
    request = {"formula": "y ~ 0 + shop + s(x) + s(z) + offset(log(years))", "solver": "poisson"}
    whole = fit(data, **request)
    monkeypatch.setattr(additive, "SAMPLE_ROWS", 500)
    in_parts = fit(table(data, 700), **request)
    assert_allclose(predict(in_parts, data).values, predict(whole, data).values, rtol=2e-3)
    assert in_parts.report.metrics.train.deviance == pytest.approx(whole.report.metrics.train.deviance, rel=1e-4)


def test_overdispersed_counts_widen_the_errors():
    model = fit(four_curves(), formula="m ~ z + s(b)", solver="poisson")
    narrow = fit(four_curves(), formula="m ~ z + s(b)", solver="poisson", options={"standard_errors": "classical"})
    assert codes(model) == ["overdispersed"]
    ratio = estimates(model, "std_error")["z"] / estimates(narrow, "std_error")["z"]
    assert ratio == pytest.approx(model.report.metrics.train.dispersion**0.5, rel=0.03)


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        ({"formula": "y ~ s(a)", "solver": "ridge"}, "invalid_formula", "takes no s"),
        ({"formula": "y ~ s(a):g"}, "invalid_formula", "not in a product"),
        ({"formula": "y ~ log(s(a))"}, "invalid_formula", "inside a function"),
        ({"formula": "y ~ s(a, k=2)"}, "invalid_formula", "k must be 3"),
        ({"formula": "y ~ s(k)"}, "too_few_rows", "3 distinct values"),
        ({"formula": "y ~ s(a) + I(2 * a)"}, "collinear_term", "linear function"),
        ({"formula": "y ~ s(a)", "group_by": ["g"]}, "invalid_option", "group_by"),
        ({"formula": "y ~ s(a)", "options": {"standard_errors": "hc3"}}, "invalid_option", "standard_errors"),
        ({"formula": "I(a > 0.5) ~ s(b) + copy"}, "separation", "No finite"),
        ({"formula": "g ~ s(a)"}, "invalid_formula", "two classes"),
        ({"formula": "z ~ s(a)", "solver": "poisson"}, "target_out_of_range", "Data row"),
    ],
)
def test_what_a_smooth_cannot_do_is_refused(request_, code, words):
    with pytest.raises(Invalid, match=words) as raised:
        fit((data := four_curves(60)) | {"copy": data["a"]}, **request_)
    assert raised.value.code == code
