"""Clusters, absorbed effects, bounds and tests of whole terms, from a request to its model."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from service.analysis.anova import anova
from service.analysis.diagnostics import diagnose
from service.errors import Invalid
from service.evaluation.evaluate import evaluate
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.numerics.solvers.samples import columns, linear, vector, weights_for, with_constant
from tests.training.tables import codes, estimates, fit, predict, table


def panel(rows=400):
    rng = np.random.default_rng(0)
    firm, year = rng.integers(0, 40, rows), rng.integers(2000, 2006, rows)
    x = rng.normal(size=rows) + firm / 9
    g = np.array(list("abc"))[rng.integers(0, 3, rows)]
    return {
        "firm": firm * 1.5,
        "year": year,
        "g": g,
        "x": x,
        "y": x * (1 + (g == "b")) + np.sin(firm) + rng.normal(size=rows),
    }


def test_a_row_without_its_cluster_is_dropped_and_a_cluster_is_no_default_feature():
    data = panel()
    data["firm"][:5] = np.nan
    model = fit(table(data, 90), options={"cluster": ["firm"]})
    frame = pd.DataFrame(data).dropna()
    theirs = smf.ols("y ~ year + g + x", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.firm}, use_t=True)
    assert (model.report.features, model.report.rows_dropped) == (["year", "g", "x"], 5)
    assert estimates(model, "p_value")["x"] == pytest.approx(theirs.pvalues["x"], rel=1e-7)
    whole, expected = anova(model).items[1], theirs.f_test("g[T.b] = g[T.c] = 0")
    assert (whole.term, whole.statistic, whole.p_value) == (
        "g",
        pytest.approx(expected.fvalue),
        pytest.approx(expected.pvalue),
    )


def test_a_term_wider_than_its_clusters_has_no_test():
    assert anova(fit(panel(), formula="y ~ C(year)", options={"cluster": ["g"]})).items[0].statistic is None
    with pytest.raises(Invalid, match="no p-values"):
        anova(fit(panel(), solver="ridge"))


def test_a_term_is_tested_in_the_datas_own_units():
    model = fit(panel(), formula="y ~ x + I(x^2) + poly(firm, 2)")
    theirs = smf.ols("y ~ x + I(x**2) + firm + I(firm**2)", pd.DataFrame(panel())).fit()
    expected = [*theirs.tvalues[1:3] ** 2, theirs.f_test(np.eye(5)[3:]).fvalue]
    assert [item.statistic for item in anova(model).items] == pytest.approx(expected)


@pytest.mark.parametrize("terms", ["x * g", "x + x:C(year)", "x + x:year", "1"])
def test_absorbing_is_fitting_a_term_for_each_level(terms):
    data, options = panel(), {"standard_errors": "classical"}
    model = fit(table(data, 90), formula=f"y ~ {terms}", absorb=["firm", "year"], options=options)
    theirs = smf.ols(f"y ~ {terms} + C(firm) + C(year)", pd.DataFrame(data)).fit()
    answer, train = predict(model, data, explain=True), model.report.metrics.train
    assert_allclose(answer.values, theirs.fittedvalues, atol=1e-7)
    assert_allclose(answer.baseline + answer.contributions.sum(axis=1), answer.values, atol=1e-9)
    within = 1 - theirs.ssr / smf.ols("y ~ C(firm) + C(year)", pd.DataFrame(data)).fit().ssr
    assert [train.df_residual, train.r2, train.within_r2] == pytest.approx(
        [theirs.df_resid, theirs.rsquared, within], abs=1e-9
    )
    if terms != "1":
        assert [estimates(model, field)["x"] for field in ("estimate", "p_value")] == pytest.approx(
            [theirs.params["x"], theirs.pvalues["x"]]
        )
    assert diagnose(model, table(data), LocalPasses(), Limits()).rows == 400


@pytest.mark.parametrize("role", ["absorb", "group_by"])
def test_a_model_that_imputes_is_scored_on_every_row_that_has_its_key(role):
    data = panel()
    data["firm"][:5] = data["x"][5:8] = np.nan
    rows = table(data, 90)
    model = fit(rows, target=None, formula="y ~ x + offset(x / 2)", missing="impute", **{role: ["firm"]})
    scores = evaluate(model, rows, LocalPasses(), Limits())
    assert (scores.rows, scores.rows_dropped) == (395, 5)
    assert scores.rmse == pytest.approx(model.report.metrics.train.rmse)


def test_a_feature_that_the_effects_determine_is_named_and_cannot_be_moved():
    data = panel()
    data["founded"] = 1900 + data["firm"] % 7
    model = fit(data, features=["founded", "x"], absorb=["firm"])
    assert (estimates(model)["founded"], codes(model)) == (None, ["absorbed_term"])
    assert not predict(model, data).faults
    assert [fault.code for fault in predict(model, data | {"founded": data["founded"] + 1}).faults] == ["not_estimable"]


def test_held_out_rows_of_an_unseen_absorbed_level_are_not_scored():
    data = panel() | {"t": np.arange(400)}
    data["firm"][-7:] = 1000
    model = fit(data, features=["x"], absorb=["firm"], validation={"holdout": 0.25, "order_by": "t"})
    assert (model.report.metrics.test.rows, codes(model)) == (93, ["unseen_levels"])


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"absorb": ["firm"], "solver": "poisson"}, "takes no `absorb`"),
        ({"absorb": ["y"]}, "is the target"),
        ({"absorb": ["firm", "FIRM"]}, "more than once"),
        ({"absorb": ["firm", "year"], "options": {"standard_errors": "hc3"}}, "one absorbed column"),
        ({"options": {"standard_errors": "cluster"}}, "need their column"),
        ({"options": {"standard_errors": "hc3", "lags": 2}}, "options.lags goes with"),
        ({"options": {"lags": 400}}, "less than the 400 rows"),
        ({"options": {"bounds": {"x": [2, 1]}}}, "least, most"),
        ({"options": {"bounds": {"yeer": [0, 1]}}}, "Did you mean 'year'"),
        ({"solver": "logistic", "target": "g", "options": {"alpha": 1.0, "lags": 1}}, "no standard errors"),
    ],
)
def test_what_cannot_be_done_is_refused(request_, message):
    with pytest.raises(Invalid, match=message):
        fit(panel(), **request_)


@pytest.mark.parametrize(
    "bounds",
    [
        {"x1": [0, None]},
        {"x0": [None, 1], "x1": [-1, 1], "x0^2": [0.5, 0.5]},
        {"(intercept)": [5, None]},
        {"x0": [-9, 9]},
    ],
)
def test_bounds_give_the_constrained_minimum_in_the_datas_own_units(bounds):
    x, y = linear(200, 2)
    weights = weights_for(y)
    model = fit(columns(x, y, w=weights), formula="y ~ poly(x0, 2) + x1", weights="w", options={"bounds": bounds})
    design = with_constant(np.column_stack([x[:, 0], x[:, 0] ** 2, x[:, 1]])) * weights[:, None] ** 0.5
    ends = np.array([bounds.get(term, [None, None]) for term in estimates(model)], float)
    lower, upper = np.nan_to_num(ends[:, 0], nan=-1e3), np.nan_to_num(ends[:, 1], nan=1e3) + 1e-12
    expected = scipy.optimize.lsq_linear(design, y * weights**0.5, (lower, upper), "trf", 1e-14)
    assert_allclose(vector(model), expected.x, atol=1e-7)
    free = np.minimum(expected.x - lower, upper - expected.x) > 1e-6
    variance = 2 * expected.cost / (200 - free.sum())
    errors = vector(model, "std_error")
    assert_allclose(
        errors[free].astype(float) ** 2,
        variance * np.linalg.inv(design[:, free].T @ design[:, free]).diagonal(),
        rtol=1e-6,
    )
    assert set(errors[~free]) <= {None}
    assert codes(model) == ["at_bound"] * (not free.all())


def test_an_update_keeps_the_bounds():
    x, y = linear(200, 3)
    options = {"bounds": {"x1": [0, None]}}
    updated = update(
        fit(columns(x[:120], y[:120]), options=options), table(columns(x[120:], y[120:])), LocalPasses(), Limits()
    )
    whole = fit(columns(x, y), options=options)
    assert_allclose(vector(updated), vector(whole), atol=1e-10)
    assert updated.report.metrics.train.sigma == pytest.approx(whole.report.metrics.train.sigma)


@pytest.mark.parametrize("wild", ["c", "0"])
def test_a_level_whose_rows_all_lose_their_weight_has_no_estimate(wild):
    y = [1, 1.2, 0.9, 1.1, 0.8, 2, 2.1, 1.9, 2.2, 1.8, 3, 300]
    model = fit({"g": list("aaaaabbbbb") + [wild] * 2, "y": y}, solver="bisquare")
    assert (codes(model), list(vector(model)).count(None)) == (["weightless_term"], 1)
    answer = predict(model, {"g": ["a", "b", wild]})
    assert_allclose(answer.values[:2], [1, 2])
    assert [(fault.code, fault.rows.tolist()) for fault in answer.faults] == [("not_estimable", [2])]


def test_a_row_whose_bound_overflows_is_still_scored():
    model = fit({"x": [1.0, 2, 3], "y": np.exp([40.0, -40, 40])}, target=None, formula="log(y) ~ x")
    scores = evaluate(model, table({"x": [2.0], "y": [1.0]}), LocalPasses(), Limits())
    assert (scores.rows, scores.rmse, scores.coverage) == (1, pytest.approx(np.exp(40 / 3) - 1), None)
