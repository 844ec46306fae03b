import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson, jarque_bera

from service.analysis.diagnostics import diagnose
from service.limits import Limits
from service.rows.passes import LocalPasses
from tests.numerics.solvers.samples import (
    columns,
    complex_channel,
    levels,
    linear,
    weights_for,
    with_constant,
    z_scores,
)
from tests.training.tables import fit, table

FINDINGS = ["condition_number", "variance_inflation", "normality", "breusch_pagan", "durbin_watson", "influence"]


def diagnosed(data, limits=None, **request):
    data = table(data, partition_rows=37)
    return diagnose(fit(data, limits, **request), data, LocalPasses(), limits or Limits())


def concerns(found):
    return {name for name in FINDINGS if getattr(found, name).concern}


def field(rows, name):
    return np.array([getattr(row, name) for row in rows])


@pytest.mark.parametrize("variant", ["plain", "weights", "degree", "no intercept"])
def test_it_agrees_with_statsmodels(variant):
    x, y = linear(120, 2)
    groups, dummies = levels(120, 14)
    weights = weights_for(y) if variant == "weights" else np.ones(120)
    request = {"weights": "w", "degree": 1 + (variant == "degree"), "intercept": variant != "no intercept"}
    found = diagnosed(columns(x, y, w=weights) | ({"g": groups} if request["intercept"] else {}), **request)
    powers = [column**power for column in x.T for power in range(1, request["degree"] + 1)]
    design = with_constant(np.column_stack([*powers, dummies])) if request["intercept"] else x
    expected = sm.OLS(y * weights**0.5, design * weights[:, None] ** 0.5).fit()

    assert found.condition_number.value == pytest.approx(expected.condition_number, rel=1e-8)
    if variant in ("plain", "degree"):
        factors = [variance_inflation_factor(design, term) for term in range(1, design.shape[1])]
        assert_allclose(field(found.variance_inflation.terms, "value"), factors, rtol=1e-8)
        assert found.condition_number.scaled == pytest.approx(np.linalg.cond(z_scores(design[:, 1:])))
    shape, spread = found.normality, found.breusch_pagan
    assert_allclose([shape.statistic, shape.p_value, shape.skewness, shape.kurtosis], jarque_bera(expected.resid))
    auxiliary = design if request["intercept"] else with_constant(x)
    assert_allclose([spread.statistic, spread.p_value], het_breuschpagan(expected.resid, auxiliary)[:2])
    assert found.durbin_watson.statistic == pytest.approx(durbin_watson(expected.resid))
    influence, rows = expected.get_influence(), found.influence.rows
    top = np.argsort(-influence.cooks_distance[0])[:10]
    assert list(field(rows, "row")) == list(top + 1)
    assert_allclose(field(rows, "cooks_distance"), influence.cooks_distance[0][top])
    assert_allclose(field(rows, "leverage"), influence.hat_matrix_diag[top])
    assert_allclose(field(rows, "studentized_residual"), influence.resid_studentized_external[top])


def test_each_fault_raises_its_own_concern():
    x, y = linear(600, 3, seed=1)
    rng = np.random.default_rng(7)
    noise, wild = rng.normal(size=600), np.append(y[:-1], 100)
    assert concerns(diagnosed(columns(x, y))) == set()
    assert concerns(diagnosed(columns(x, y, near=x[:, 0] + noise / 99))) == {"condition_number", "variance_inflation"}
    assert concerns(diagnosed(columns(x, y + 2 * np.sin(np.arange(600) / 9)))) >= {"durbin_watson"}
    assert "hc3" in diagnosed(columns(x, y + noise * np.exp(x[:, 0] / 4))).breusch_pagan.advice
    assert "skewed" in diagnosed(columns(x, y + np.exp(noise))).normality.advice
    assert "data row 600 " in diagnosed(columns(np.vstack([x[:-1], [20, 0, 0]]), wild)).influence.advice


def test_it_uses_only_the_rows_that_were_fitted():
    x, y = linear(100, 2)
    y[3] = np.nan
    validation = {"holdout": 0.3, "order_by": "t"}
    held = diagnosed(columns(x, y, t=np.arange(100)), features=["x0", "x1"], validation=validation)
    alone = diagnosed(columns(x[:70], y[:70]))
    assert held.rows == alone.rows == 69
    assert held.durbin_watson.statistic == pytest.approx(alone.durbin_watson.statistic)
    assert list(field(held.influence.rows, "row")) == list(field(alone.influence.rows, "row"))


def test_logistic_has_influence_but_no_tests_of_residuals():
    x, y = linear(150, 2)
    y = y + 5 * np.random.default_rng(8).logistic(size=150) > 1
    found = diagnosed(columns(x, y), solver="logistic")
    influence = sm.GLM(y, with_constant(x), sm.families.Binomial()).fit(tol=1e-13).get_influence()
    assert_allclose(field(found.influence.rows, "cooks_distance"), np.sort(influence.cooks_distance[0])[:-11:-1], 1e-6)
    assert found.normality.statistic is found.breusch_pagan.concern is None
    assert "classifier" in found.durbin_watson.advice


def test_other_solvers_get_statistics_without_p_values():
    x, y = linear(80, 2)
    y[17] += 40
    found = diagnosed(columns(x, y), solver="huber")
    assert found.normality.kurtosis > 10
    assert found.normality.p_value is found.breusch_pagan.p_value is found.influence.rows[0].cooks_distance is None
    assert found.influence.rows[0].row == 18


@pytest.mark.parametrize(
    ("data", "request_", "reason"),
    [
        ({"x": [0.1, 0.2, 0.3, 0.7], "y": [0.3, 0.6, 0.9, 2.1]}, {}, "exact"),
        ({"x": [1], "y": [2]}, {}, "exact"),
        (columns(*linear(9, 2)), {"solver": "knn"}, "knn"),
        (columns(*complex_channel(9)), {}, "real residuals"),
        (columns(*linear(9, 3)), {"solver": "ridge", "limits": Limits(max_summary_terms=2)}, "too many terms"),
    ],
)
def test_what_does_not_apply_says_why(data, request_, reason):
    spread = diagnosed(data, **request_).breusch_pagan
    assert reason in spread.advice
    assert spread.statistic is spread.concern is None


def test_dependent_terms_and_a_level_with_one_row():
    x, y = linear(30, 1)
    found = diagnosed(columns(x, y, twin=2 * x[:, 0], alone=np.arange(30) == 4))
    assert [entry.term for entry in found.variance_inflation.terms if entry.value is None] == ["twin"]
    first = found.influence.rows[0]
    assert (first.row, first.leverage, first.cooks_distance) == (5, pytest.approx(1), None)
