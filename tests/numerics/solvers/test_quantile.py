import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor

from service.numerics.solvers import quantile as solver
from tests.numerics.solvers.samples import (
    columns,
    levels,
    linear,
    of_sklearn,
    vector,
    weights_for,
    with_constant,
)
from tests.training.tables import fit, table


def quantile(data, share, **request):
    return vector(fit(data, solver="quantile", options={"quantile": share}, **request))


def pinball(residuals, share):
    return (residuals * (share - (residuals < 0))).sum()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_it_agrees_with_scikit_learns_linear_programme(share, intercept):
    x, y = linear(150, 4)
    weights = weights_for(y)
    expected = QuantileRegressor(quantile=share, alpha=0, fit_intercept=intercept).fit(x, y, weights)
    found = quantile(columns(x, y, w=weights), share, weights="w", intercept=intercept)
    assert_allclose(found, of_sklearn(expected), atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_masses_of_ties_reach_the_least_loss(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 3, (120, 2)), rng.poisson(0.4 + seed, 120)
    groups, dummies = levels(120, 15)
    full, share = np.column_stack([x, dummies]), [0.5, 0.25][seed % 2]
    least = pinball(y - QuantileRegressor(quantile=share, alpha=0).fit(full, y).predict(full), share)
    found = quantile(columns(x, y, g=groups), share)
    assert pinball(y - with_constant(full) @ found, share) == pytest.approx(least, rel=1e-10)


@pytest.mark.parametrize("reach", [3.5, 0.3], ids=["usual", "too narrow a band"])
@pytest.mark.parametrize("share", [0.5, 0.97])
def test_fitting_near_a_sample_equals_fitting_all_rows(share, reach, monkeypatch):
    x, y = linear(20_001, 3)
    y += np.random.default_rng(5).standard_cauchy(len(y)) * np.abs(x[:, 0])
    data = table(columns(x, y, rare=np.arange(len(y)) % 9000 == 5, w=weights_for(y)), 6000)
    monkeypatch.setattr(solver, "_REACH", reach)
    monkeypatch.setattr(solver, "_FEWEST_SAMPLED", 100)
    found = quantile(data, share, weights="w")
    monkeypatch.setattr(solver, "_FEWEST_SAMPLED", 10**9)
    assert_allclose(found, quantile(data, share, weights="w"), rtol=1e-8)
