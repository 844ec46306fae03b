import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.errors import Invalid
from service.limits import Limits
from tests.training.tables import codes, estimates, fit, predict, table


def descend(data, options=None, **request):
    return fit(data, solver="gradient_descent", options=options or {}, **request)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_given_step_is_the_textbook_rule(standardize):
    rng = np.random.default_rng(0)
    x = rng.normal(0.5, 1, 60)
    y = 3 + x - x**2 + rng.standard_normal(60)
    model = descend({"x": x, "y": y}, {"learning_rate": 0.05}, degree=2, standardize=standardize)
    terms = np.column_stack([x, x**2])
    design = np.column_stack([x**0, (terms - terms.mean(0)) / terms.std(0) if standardize else terms])
    theta = np.zeros(3)
    for step in range(50):
        assert model.report.loss_history.loss[step] == pytest.approx(np.mean((y - design @ theta) ** 2), rel=1e-11)
        assert_allclose(np.polyval(model.history.coefficients[step][::-1], x), design @ theta, atol=1e-11)
        theta += 0.05 * design.T @ (y - design @ theta) / 60
    assert_allclose(list(estimates(model).values()), np.polyfit(x, y, 2)[::-1], rtol=1e-8)


def test_the_default_step_converges_quickly_on_correlated_raw_units():
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(500) + 0.001 * rng.standard_normal((8, 500)) + 40) * 10.0 ** np.arange(-4, 4)[:, None]
    data = {f"x{index}": column for index, column in enumerate(x)} | {"y": x[0] * 1e4 + rng.standard_normal(500)}
    model = descend(data)
    assert model.report.iterations < 100
    assert estimates(model) == pytest.approx(estimates(fit(data, solver="qr")), rel=1e-7)


@pytest.mark.parametrize("options", [{"learning_rate": 1e-7}, {"max_iterations": 1}])
def test_a_run_that_does_not_converge_fails_with_advice(options):
    data = {"a": [1, 2, 3, 5], "b": [2, 1, 5, 4], "y": [1, 3, 2, 9]}
    with pytest.raises(Invalid, match=r"did not converge.*Raise max_iterations"):
        descend(data, {"max_iterations": 1000} | options)


def test_data_too_wide_for_a_summary_is_fitted_by_passes():
    rng = np.random.default_rng(0)
    data = {f"x{index}": rng.normal(100, 1 + index, 300) for index in range(10)}
    data |= {"g": [f"l{n}" for n in rng.integers(0, 30, 300)], "y": rng.standard_normal(300), "w": rng.random(300)}
    narrow = Limits(max_summary_terms=20)
    model, exact = descend(table(data, 128), limits=narrow, weights="w"), fit(data, weights="w")
    assert_allclose(predict(model, data).values, predict(exact, data).values, atol=1e-8)
    assert "wide_data" in codes(model)
    assert set(estimates(model, "std_error").values()) == {None}
    with pytest.raises(Invalid, match=r"FITLINE_MAX_SUMMARY_TERMS.*gradient_descent"):
        fit(data, limits=narrow, features=["x0", "g"])
