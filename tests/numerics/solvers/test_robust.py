import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from service.errors import Invalid
from service.numerics.methods import conditioned_design, order_statistics
from tests.numerics.solvers.samples import (
    columns,
    levels,
    linear,
    vector,
    weights_for,
    with_constant,
)
from tests.training.tables import codes, fit, predict, table

both = pytest.mark.parametrize("solver", ["huber", "bisquare"])
SPARSE = [0] * 40 + [3, 1, 4, 1, 5, 9, 2, 6]


def contaminated(rows):
    x, y = linear(rows, 3)
    y[::11] += 25
    return x, y


def rlm(solver, design, y):
    norm = sm.robust.norms.HuberT() if solver == "huber" else sm.robust.norms.TukeyBiweight()
    # Its own scale divides by 0.67449, where MASS has 0.6745.
    model = sm.RLM(y, design, norm)
    model._estimate_scale = lambda residuals, _: np.median(np.abs(residuals)) / 0.6745
    return model.fit(conv="coefs", tol=1e-12, maxiter=500)


@both
@pytest.mark.parametrize("in_passes", [False, True])
def test_it_agrees_with_statsmodels_with_weights_and_levels(solver, in_passes, monkeypatch):
    if in_passes:
        monkeypatch.setattr(order_statistics, "MOST_KEPT", 20)
        monkeypatch.setattr(conditioned_design, "_CACHED_CELLS", 0)
    x, y = contaminated(400)
    weights, (groups, dummies) = weights_for(y), levels(400, 14)
    model = fit(table(columns(x, y, g=groups, w=weights), 150), solver=solver, weights="w")
    roots = np.sqrt(weights)
    expected = rlm(solver, with_constant(np.column_stack([x, dummies])) * roots[:, None], y * roots)
    assert_allclose(vector(model), expected.params, atol=1e-6)
    assert model.report.metrics.train.sigma == pytest.approx(expected.scale, rel=1e-6)


@both
def test_nearly_dependent_terms_give_the_same_fit(solver):
    x, y = contaminated(200)
    skewed = np.column_stack([x[:, 0], x[:, 0] + 1e-7 * x[:, 1], x[:, 2]])
    found = predict(fit(columns(skewed, y), solver=solver), columns(skewed)).values
    assert_allclose(found, rlm(solver, with_constant(x), y).fittedvalues, atol=1e-6)


@both
def test_an_exact_fit_beside_an_outlier_is_no_error(solver):
    model = fit({"x": range(9), "y": [0, 2, 4, 6, 500, 10, 12, 14, 16]}, solver=solver)
    assert_allclose(vector(model), [0, 2], atol=1e-10)
    assert model.report.metrics.train.sigma == 0
    assert codes(model) == ["exact_fit"]


@pytest.mark.parametrize(("solver", "y"), [("huber", [0, 0, 1]), ("huber", SPARSE), ("bisquare", SPARSE)])
def test_a_target_that_is_mostly_zero_is_fitted_by_zero(solver, y):
    model = fit({"x": np.arange(len(y)) % 4 * (len(y) > 3), "y": y}, solver=solver)
    assert predict(model, {"x": [0, 3]}).values == pytest.approx([0, 0], abs=1e-12)
    assert "exact_fit" in codes(model)


@pytest.mark.parametrize("solver", ["huber", "bisquare", "quantile"])
def test_how_wild_an_outlier_is_makes_no_difference(solver):
    x, y = linear(60, 2)
    fits = [vector(fit(columns(x, np.append(y[:-1], wild)), solver=solver)) for wild in (1e3, 1e20)]
    assert_allclose(*fits, rtol=1e-6)


def test_a_large_tuning_constant_gives_least_squares():
    data = columns(*contaminated(50))
    assert_allclose(vector(fit(data, solver="huber", options={"tuning": 1e3})), vector(fit(data)))


def test_running_out_of_iterations_fails_with_advice():
    with pytest.raises(Invalid, match="Raise max_iterations"):
        fit(columns(*contaminated(50)), solver="huber", options={"max_iterations": 2})
