import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, ElasticNetCV
from sklearn.model_selection import LeaveOneOut

from service.errors import Invalid
from service.limits import Limits
from service.numerics.methods.active_set import penalty_path
from service.numerics.solvers import elastic_net
from tests.numerics.solvers.samples import (
    columns,
    levels,
    linear,
    of_sklearn,
    vector,
    weights_for,
    z_scores,
)
from tests.training.tables import codes, fit, predict

WIDE = Limits(max_summary_terms=2)
either_route = pytest.mark.parametrize("limits", [None, WIDE], ids=["summary", "passes"])
EXACTLY = {"tol": 1e-13, "max_iter": 100_000}


def request(l1_ratio, **options):
    if l1_ratio == 1:
        return {"solver": "lasso", "options": options}
    return {"solver": "elastic_net", "options": options | {"l1_ratio": l1_ratio}}


@either_route
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize(("shape", "intercept"), [((80, 8), True), ((80, 8), False), ((20, 250), True)])
def test_alpha_and_l1_ratio_mean_what_they_do_in_scikit_learn(shape, intercept, l1_ratio, limits):
    x, y = linear(*shape)
    weights = weights_for(y)
    fields = request(l1_ratio, alpha=0.3) | {"standardize": False, "intercept": intercept, "weights": "w"}
    found = vector(fit(columns(x, y, w=weights), limits, **fields))
    expected = of_sklearn(ElasticNet(0.3, l1_ratio=l1_ratio, fit_intercept=intercept, **EXACTLY).fit(x, y, weights))
    assert_allclose(found, expected, atol=1e-8)
    assert list(found == 0) == list(expected == 0)


@either_route
def test_by_default_it_penalises_z_scores(limits):
    x, y = linear(150, 2)
    groups, dummies = levels(150, 25)
    model = fit(columns(x, y, g=groups), limits, **request(1, alpha=0.03))
    z = z_scores(np.column_stack([x, dummies]))
    expected = ElasticNet(0.03, l1_ratio=1, **EXACTLY).fit(z, y).predict(z)
    assert_allclose(predict(model, columns(x, g=groups)).values, expected, atol=1e-8)


@either_route
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_cross_validation_has_scikit_learns_path_and_choice(l1_ratio, limits):
    x, y = linear(12, 5)
    model = fit(columns(x, y), limits, standardize=False, **request(l1_ratio, folds=12))
    expected = ElasticNetCV(l1_ratio=l1_ratio, cv=LeaveOneOut(), **EXACTLY).fit(x, y)
    tried = len(model.path.alphas)
    assert_allclose(model.path.alphas, expected.alphas_[:tried], rtol=1e-10)
    assert_allclose(model.path.errors, expected.mse_path_.mean(axis=1)[:tried], rtol=1e-7)
    assert model.report.options["alpha"] == pytest.approx(expected.alpha_)
    assert_allclose(vector(model), of_sklearn(expected), atol=1e-8)


def test_without_the_lasso_part_it_is_ridge():
    x, y = linear(60, 5)
    ridge = fit(columns(x, y), solver="ridge", options={"alpha": 60 * 0.2})
    assert_allclose(vector(fit(columns(x, y), **request(0.0, alpha=0.2))), vector(ridge), rtol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_the_minimum_is_exact_on_singular_and_badly_scaled_problems(seed):
    rng = np.random.default_rng(seed)
    rows, width = [(6, 30), (40, 12), (600, 330)][seed % 3 if seed < 3 else seed % 2]
    x = rng.integers(-2, 3, (rows, width)) + rng.normal(size=(rows, 1)) * (seed % 4)
    x[:, 1], x[:, 2], x[:, 3] = x[:, 0], x[:, 4] + x[:, 5], 0
    x *= 10.0 ** rng.integers(-3, 4, width) if seed % 2 else 1
    gram, pull = x.T @ x, x.T @ rng.normal(size=rows)
    l1 = np.abs(pull).max() * np.geomspace(1, 1e-6, 12)
    l2 = l1 * (seed >= 8)
    path = penalty_path(gram, pull, l1, l2, np.zeros(width))
    neg_gradient = pull - path @ gram - l2[:, None] * path
    unmet = np.where(path == 0, np.abs(neg_gradient) - l1[:, None], np.abs(neg_gradient - l1[:, None] * np.sign(path)))
    assert (unmet <= 1e-8 * np.sqrt(gram.diagonal() * rows)).all()


def test_twins_that_share_an_effect_are_pointed_out():
    x, y = linear(50, 1)
    model = fit(columns(x, y, twin=x[:, 0]), **request(1, alpha=0.01))
    assert vector(model)[1:].sum() == pytest.approx(vector(fit(columns(x, y), **request(1, alpha=0.01)))[1])
    assert "collinear_term" in codes(model)


def test_wide_data_with_too_many_entering_terms(monkeypatch):
    monkeypatch.setattr(elastic_net, "_MOST_CANDIDATES", 5)
    x, y = linear(200, 30)
    with pytest.raises(Invalid, match="Raise `alpha`"):
        fit(columns(x, y), WIDE, **request(1, alpha=1e-4))
    assert "path_cut_short" in codes(fit(columns(x, y), WIDE, solver="lasso"))
