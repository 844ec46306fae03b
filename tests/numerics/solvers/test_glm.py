import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.stats import nbinom
from sklearn.linear_model import TweedieRegressor

from service.errors import Invalid
from service.numerics import likelihood
from tests.numerics.problems import codes, solve, std_errors
from tests.numerics.solvers.samples import of_sklearn, weights_for, with_constant

LOG = sm.families.links.Log()
ORACLES = {
    "poisson": (sm.families.Poisson(), {"standard_errors": "classical"}),
    "negative_binomial": (sm.families.NegativeBinomial(alpha=0.5), {"theta": 2.0}),
    "gamma": (sm.families.Gamma(LOG), {}),
    "tweedie": (sm.families.Tweedie(LOG, 1.3), {"power": 1.3}),
    "logistic": (sm.families.Binomial(), {}),
}


def drawn(solver, rows, seed=0):
    rng = np.random.default_rng(seed)
    x, offset = rng.normal(size=(rows, 3)), rng.normal(0, 0.5, rows)
    mean = np.exp(0.5 + x @ [0.5, -0.3, 0.1] + offset)
    y = {
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.poisson(mean * rng.gamma(2, 0.5, rows)),
        "gamma": mean * rng.gamma(2, 0.5, rows),
        "tweedie": rng.gamma(2 * rng.poisson(mean**0.7), mean**0.3 / 2),
        "logistic": rng.random(rows) < mean / (1 + mean),
    }[solver]
    return x, y.astype(np.intp if solver == "logistic" else float), offset


@pytest.mark.parametrize("from_a_sample", [False, True])
@pytest.mark.parametrize("solver", ORACLES)
def test_it_agrees_with_statsmodels_with_weights_and_an_offset(solver, from_a_sample, monkeypatch):
    if from_a_sample:
        monkeypatch.setattr(likelihood, "_SAMPLE_ROWS", 300)
        monkeypatch.setattr(likelihood, "_COSTLY", 0)
    (x, y, offset), (family, options) = drawn(solver, 2000), ORACLES[solver]
    weights = weights_for(y)
    ours = solve(solver, x, y, weights=weights, offset=offset, block_rows=700, **options)
    theirs = sm.GLM(y, with_constant(x), family, offset=offset, var_weights=weights).fit(
        tol=1e-13, tol_criterion="params"
    )
    null = sm.GLM(y, np.ones(len(y)), family, offset=offset, var_weights=weights).fit(tol=1e-12)
    assert_allclose(ours.estimator, theirs.params, rtol=1e-6 if from_a_sample else 1e-10)
    assert_allclose(std_errors(ours), theirs.bse, rtol=1e-5 if from_a_sample else 1e-9)
    assert_allclose([ours.deviance.fitted, ours.deviance.null], [theirs.deviance, null.deviance], rtol=1e-9)
    if solver in ("poisson", "negative_binomial", "logistic"):
        assert ours.deviance.log_likelihood == pytest.approx(theirs.llf)


def test_theta_maximises_the_likelihood():
    x, y, offset = drawn("negative_binomial", 500)
    ours = solve("negative_binomial", x, y, offset=offset)
    theirs = sm.NegativeBinomial(y, with_constant(x), offset=offset).fit(method="newton", tol=1e-12, disp=False)
    assert_allclose([*ours.estimator, 1 / ours.family.parameter], theirs.params, rtol=1e-7)
    assert ours.deviance.log_likelihood == pytest.approx(theirs.llf)


def test_a_mean_far_above_its_count_has_a_finite_deviance():
    x, y, _ = drawn("negative_binomial", 5_000)
    offset = np.append(45.0, np.zeros(len(y) - 1))
    ours = solve("negative_binomial", x, y, offset=offset, theta=2.0)
    means = np.exp(with_constant(x) @ ours.estimator + offset)
    saturated, fitted = (nbinom.logpmf(y, 2, 2 / (2 + mean)).sum() for mean in (y, means))
    assert ours.deviance.fitted == pytest.approx(2 * (saturated - fitted), rel=1e-10)


def test_counts_with_no_extra_spread_have_no_theta():
    x = np.arange(40.0)[:, None] % 2
    ours = solve("negative_binomial", x, np.tile([3.0, 5, 4, 6], 10))
    assert codes(ours) == ["not_overdispersed"]
    assert_allclose(np.exp(ours.estimator.cumsum()), [3.5, 5.5])


@pytest.mark.parametrize(("solver", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_penalty_is_scikit_learns_times_the_rows(solver, power):
    x, y, _ = drawn(solver, 200)
    theirs = TweedieRegressor(power=power, alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert_allclose(solve(solver, x, y, alpha=20.0).estimator, of_sklearn(theirs), rtol=1e-8)


def test_only_overdispersed_counts_get_scaled_errors():
    x, y, offset = drawn("negative_binomial", 300)
    ours = solve("poisson", x, y, offset=offset)
    theirs = sm.GLM(y, with_constant(x), sm.families.Poisson(), offset=offset).fit(scale="X2", tol=1e-12)
    assert_allclose(std_errors(ours), theirs.bse, rtol=1e-6)
    assert (codes(ours), ours.chosen["standard_errors"]) == (["overdispersed"], "quasi")
    clean = [drawn("poisson", 90, seed) for seed in range(60)]
    assert sum(bool(solve("poisson", x, y, offset=offset).notices) for x, y, offset in clean) <= 2


@pytest.mark.parametrize("solver", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_targets_unit_moves_only_the_intercept(solver, unit):
    x, y, _ = drawn(solver, 200)
    moved = solve(solver, x, y * unit).estimator - [np.log(unit), 0, 0, 0]
    assert_allclose(moved, solve(solver, x, y).estimator, rtol=1e-9)


@pytest.mark.parametrize("solver", ["poisson", "negative_binomial", "gamma", "tweedie"])
def test_groups_of_very_different_sizes(solver):
    y = np.array([1, 3, 2, 1e9, 3e9, 2e9])
    assert_allclose(np.exp(solve(solver, (y > 9)[:, None] * 1.0, y).estimator), [2, 1e9], rtol=1e-6)


@pytest.mark.parametrize("solver", ["poisson", "negative_binomial", "tweedie"])
@pytest.mark.parametrize("coded", [0, 1])
def test_rows_that_are_all_zero_and_singled_out_have_no_estimate(solver, coded):
    x, y, _ = drawn(solver, 300)
    x[:, 2], y[:4] = (np.arange(300) < 4) == coded, 0
    with pytest.raises(Invalid, match="always zero"):
        solve(solver, x, y)
    assert np.abs(solve(solver, x, y, alpha=1.0).estimator).max() < 5


@pytest.mark.parametrize(("solver", "value"), [("poisson", -1), ("tweedie", -1e9), ("gamma", 0)])
def test_a_target_outside_the_range_is_named(solver, value):
    x, y, _ = drawn(solver, 300)
    y[200] = value
    with pytest.raises(Invalid, match="Data row 201: the target 'y'"):
        solve(solver, x, y)
