import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from service.errors import Invalid
from service.limits import Limits
from service.model.storage.codec import decode, encode
from service.model.storage.consistency import check_consistent
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.numerics.solvers.samples import (
    columns,
    complex_channel,
    levels,
    linear,
    of_sklearn,
    vector,
    weights_for,
    with_constant,
    z_scores,
)
from tests.training.tables import fit, predict, table

WIDE = Limits(max_summary_terms=2)
either_route = pytest.mark.parametrize("limits", [None, WIDE], ids=["summary", "passes"])


@either_route
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 6), (15, 40)])
def test_alpha_means_what_it_does_in_scikit_learn(shape, intercept, limits):
    x, y = linear(*shape)
    weights = weights_for(y)
    request = {"options": {"alpha": 3.0}, "standardize": False, "intercept": intercept, "weights": "w"}
    model = fit(columns(x, y, w=weights), limits, solver="ridge", **request)
    expected = Ridge(3.0, fit_intercept=intercept).fit(x, y, weights)
    assert_allclose(vector(model), of_sklearn(expected), atol=1e-8)


@either_route
def test_by_default_it_penalises_z_scores_of_raw_powers_and_levels(limits):
    x, y = linear(120, 1)
    groups, dummies = levels(120, 20)
    model = fit(columns(x, y, g=groups), limits, solver="ridge", options={"alpha": 7.0}, degree=2)
    z = z_scores(np.column_stack([x, x**2, dummies]))
    assert_allclose(predict(model, columns(x, g=groups)).values, Ridge(7.0).fit(z, y).predict(z), atol=1e-8)


@either_route
@pytest.mark.parametrize("standardize", [True, False])
def test_cross_validation_scores_the_path_and_takes_its_best(limits, standardize):
    # With as many folds as rows, the folds are known whatever the seed.
    x, y = linear(14, 5)
    model = fit(columns(x, y), limits, solver="ridge", options={"folds": 20}, standardize=standardize)
    z, path = z_scores(x) if standardize else x, model.path
    best = path.errors.argmin()
    assert 0 < best < len(path.alphas) - 1
    assert model.report.options["alpha"] == path.alphas[best]
    assert_allclose(path.coefficients[best], vector(model), atol=1e-8)
    for at in (0, best, -1):
        fits = (Ridge(path.alphas[at]).fit(np.delete(z, row, 0), np.delete(y, row)) for row in range(14))
        errors = [(one.predict(z[[row]])[0] - y[row]) ** 2 for row, one in enumerate(fits)]
        assert path.errors[at] == pytest.approx(np.mean(errors), rel=1e-4 if limits else 1e-9)


@either_route
@pytest.mark.parametrize("intercept", [True, False])
def test_far_more_terms_than_rows(limits, intercept):
    x, y = linear(14, 320)
    x[3] = x[2]
    weights, request = weights_for(y), {"standardize": False, "intercept": intercept, "weights": "w"}
    model = fit(columns(x, y, w=weights), limits, solver="ridge", options={"folds": 20}, **request)
    expected = Ridge(model.report.options["alpha"], fit_intercept=intercept).fit(x, y, weights)
    assert_allclose(vector(model), of_sklearn(expected), atol=1e-9)
    for at in (0, 20):
        ridge = Ridge(model.path.alphas[at], fit_intercept=intercept)
        fits = (ridge.fit(*(np.delete(part, row, 0) for part in (x, y, weights))) for row in range(14))
        errors = [(one.predict(x[[row]])[0] - y[row]) ** 2 for row, one in enumerate(fits)]
        assert model.path.errors[at] == pytest.approx(np.average(errors, weights=weights), rel=1e-8)


@pytest.mark.parametrize("factor", [1j, 1e4], ids=["complex", "one far larger"])
def test_far_more_terms_than_rows_of_unlike_columns(factor):
    x, y = linear(14, 320)
    x = x * np.append(factor, np.ones(319))
    model = fit(columns(x, y), WIDE, solver="ridge", options={"alpha": 5.0}, standardize=False)
    stacked = np.vstack([x - x.mean(axis=0), np.sqrt(5) * np.eye(320)])
    assert_allclose(vector(model)[1:], np.linalg.lstsq(stacked, np.pad(y - y.mean(), (0, 320)))[0], atol=1e-8)


@either_route
def test_complex_numbers(limits):
    x, y = complex_channel(40)
    model = fit(columns(x, y), limits, solver="ridge", options={"alpha": 9.0}, standardize=False)
    design = with_constant(x)
    expected = np.linalg.solve(design.conj().T @ design + np.diag([0, 9, 9, 9]), design.conj().T @ y)
    assert_allclose(vector(model), expected, atol=1e-9)
    assert_allclose(vector(fit(columns(x, y), limits, solver="ridge"))[1:], [1 + 1j, -0.5j, 0.3], atol=0.03)


def test_a_tiny_penalty_on_nearly_dependent_terms_keeps_its_digits():
    x = np.linspace(10, 12, 40)
    y, powers = np.sin(3 * x), x[:, None] ** np.arange(1, 6)
    model = fit({"x": x, "y": y}, solver="ridge", options={"alpha": 1e-11}, degree=5)
    expected = Ridge(1e-11, solver="svd").fit(z_scores(powers), y).coef_ / powers.std(axis=0)
    assert_allclose(vector(model)[1:], expected, rtol=1e-7)


def test_a_penalty_lost_in_rounding_is_refused():
    x, y = linear(20, 1)
    with pytest.raises(Invalid, match="too small"):
        fit(columns(x, y, twin=x[:, 0]), solver="ridge", options={"alpha": 1e-30})


@pytest.mark.parametrize("features", [4, 320])
def test_an_update_keeps_the_chosen_alpha_and_equals_a_refit(features):
    x, y = linear(90, features)
    weights, request = weights_for(y), {"solver": "ridge", "weights": "w"}
    stored = encode(fit(columns(x[:50], y[:50], w=weights[:50]), **request))
    assert len(stored) < 8 * 320**2 / 2
    first = decode(stored)
    check_consistent(first, 1_000)
    updated = update(first, table(columns(x[50:], y[50:], w=weights[50:])), LocalPasses(), Limits())
    refit = fit(columns(x, y, w=weights), options={"alpha": first.report.options["alpha"]}, **request)
    # With more terms than rows, the chosen alpha leaves a condition number near 1e8.
    assert_allclose(vector(updated), vector(refit), rtol=1e-10, atol=1e-8 * (features > 90))
    with pytest.raises(Invalid, match="already taken in"):
        update(first, table(columns(x[:50], y[:50], w=weights[:50])), LocalPasses(), Limits())
