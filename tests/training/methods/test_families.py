"""Counts and amounts from a request to its predictions."""

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

from service.analysis.anova import anova
from service.analysis.diagnostics import diagnose
from service.errors import Invalid
from service.evaluation.evaluate import evaluate
from service.limits import Limits
from service.numerics.families import NegativeBinomial, Poisson
from service.rows.passes import LocalPasses
from tests.numerics.solvers.samples import columns, vector, with_constant
from tests.numerics.solvers.test_glm import drawn
from tests.training.tables import fit, predict, table

FORMULA = "y ~ x0 + x1 + x2 + offset(log(exposure))"


def sample(solver, rows, seed=0):
    x, y, offset = drawn(solver, rows, seed)
    return columns(x, y, exposure=np.exp(offset) * 100)


def oracle(data, family):
    x = with_constant(np.column_stack([data[f"x{index}"] for index in range(3)]))
    return sm.GLM(data["y"], x, family, offset=np.log(data["exposure"])).fit(tol=1e-13)


def test_the_report_and_confidence_intervals_agree_with_statsmodels():
    data = sample("poisson", 300)
    model, theirs = fit(table(data, 70), formula=FORMULA, solver="poisson"), oracle(data, sm.families.Poisson())
    for field, values in [("estimate", theirs.params), ("std_error", theirs.bse), ("p_value", theirs.pvalues)]:
        assert_allclose(vector(model, field), values, rtol=1e-6)
    train = model.report.metrics.train
    assert_allclose(
        [train.deviance, train.null_deviance, train.dispersion, train.aic, train.df_residual],
        [theirs.deviance, theirs.null_deviance, theirs.pearson_chi2 / 296, theirs.aic, 296],
    )
    answer = predict(model, data, interval="confidence", explain=True)
    assert_allclose(
        np.column_stack([answer.lower, answer.upper]),
        theirs.get_prediction(theirs.model.exog, offset=theirs.model.offset).conf_int(),
        rtol=1e-8,
    )
    assert_allclose(answer.baseline + answer.contributions.sum(axis=1), theirs.fittedvalues, rtol=1e-8)
    assert evaluate(model, table(data), LocalPasses(), Limits()).deviance == pytest.approx(theirs.deviance)
    tests = anova(model)
    assert (tests.test, [item.statistic for item in tests.items]) == (
        "chi_squared",
        pytest.approx(theirs.tvalues[1:] ** 2),
    )

    found = diagnose(model, table(data), LocalPasses(), Limits())
    distances = np.sort(theirs.get_influence().cooks_distance[0])[:-11:-1] / train.dispersion
    assert_allclose([row.cooks_distance for row in found.influence.rows], distances, rtol=1e-6)
    assert found.durbin_watson.statistic == pytest.approx(sm.stats.durbin_watson(theirs.resid_pearson))


@pytest.mark.parametrize(
    ("solver", "source", "request_", "most"),
    [
        ("poisson", "poisson", {}, 0.99),
        ("negative_binomial", "negative_binomial", {}, 0.99),
        ("gamma", "gamma", {}, 0.965),
        ("tweedie", "tweedie", {"validation": {"holdout": 0.5}}, 0.965),
        ("poisson", "negative_binomial", {"validation": {"holdout": 0.5}}, 0.965),
    ],
)
def test_prediction_intervals_cover_fresh_rows(solver, source, request_, most):
    """Bounds on a count are whole numbers, so they cover more than is asked."""
    model = fit(sample(source, 3000), formula=FORMULA, solver=solver, **request_)
    fresh = sample(source, 3000, seed=1)
    answer = predict(model, fresh, interval="prediction")
    assert 0.935 < ((answer.lower <= fresh["y"]) & (fresh["y"] <= answer.upper)).mean() < most
    assert answer.lower.min() >= 0


@pytest.mark.parametrize("mean", [1e-9, 0.02, 0.7, 31.0, 4e5, 1e10])
def test_the_quantiles_of_counts_are_scipys(mean):
    for share in (0.025, 0.975):
        at = share, np.array([mean]), np.ones(1), np.zeros(1)
        assert Poisson().quantile(*at) == pytest.approx(scipy.stats.poisson.ppf(share, mean), rel=1e-6)
        expected = scipy.stats.nbinom.ppf(share, 2, 2 / (2 + mean))
        assert NegativeBinomial(parameter=2.0).quantile(*at) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("solver", "source", "options"),
    [
        ("tweedie", "tweedie", {}),
        ("poisson", "negative_binomial", {}),
        ("poisson", "gamma", {}),
        ("gamma", "gamma", {"alpha": 1.0}),
    ],
)
def test_a_prediction_interval_that_would_not_hold_is_refused(solver, source, options):
    data = sample(source, 200)
    with pytest.raises(Invalid, match="validation"):
        predict(fit(data, formula=FORMULA, solver=solver, options=options), data, interval="prediction")


def test_a_family_displaces_least_squares_by_deviance():
    data = sample("poisson", 500)
    model = fit(data, live_model=fit(data), formula=FORMULA, solver="poisson", promote="if_better")
    assert (model.report.comparison.metric, model.report.comparison.better) == ("deviance", True)
    assert model.report.metrics.test.deviance == pytest.approx(model.report.metrics.train.deviance, rel=0.05)


@pytest.mark.parametrize(
    ("solver", "formula", "named"),
    [
        ("poisson", "y ~ g", "'g=a'"),
        ("negative_binomial", "y ~ C(n)", "'n=0'"),
        ("logistic", "y ~ g", "'g=a'"),
        ("tweedie", "y ~ h * k", "'h=u:k=p'"),
    ],
)
def test_a_level_whose_targets_are_all_zero_is_named(solver, formula, named):
    level = np.arange(40) % 4
    data = {
        "n": level,
        "g": np.array(list("abcd"))[level],
        "h": np.array(list("uuvv"))[level],
        "k": np.array(list("pqpq"))[level],
    }
    with pytest.raises(Invalid, match=f"rows with {named}"):
        fit(data | {"y": (level > 0) * (np.arange(40) % 3 > 0)}, formula=formula, solver=solver)


@pytest.mark.parametrize(
    ("source", "advised"),
    [("poisson", "poisson"), ("gamma", "gamma"), ("tweedie", "tweedie"), ("logistic", "binomial")],
)
def test_diagnostics_of_least_squares_point_to_the_family(source, advised):
    data = table(sample(source, 500))
    assert diagnose(fit(data, solver="qr"), data, LocalPasses(), Limits()).family.solver == advised


def test_diagnostics_point_to_a_curve_and_leave_a_sound_fit_alone():
    x = np.random.default_rng(0).normal(size=(500, 3))
    sound = table(columns(x[:, :2], 50 + x.sum(axis=1)))
    found = diagnose(fit(sound), sound, LocalPasses(), Limits())
    assert found.family.concern is found.linearity.concern is False
    bent = table(columns(x[:, :2], x.sum(axis=1) + x[:, 1] ** 2 / 3))
    found = diagnose(fit(bent), bent, LocalPasses(), Limits()).linearity
    assert (found.terms, "additive, which finds the curves, or s(x1)" in found.advice) == (["x1"], True)
