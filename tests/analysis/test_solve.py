"""Inverse prediction against Fieller's closed form, and against the model's own predictions."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from service.analysis.solve import SolveRequest, solve
from tests.analysis.test_effects import DATA, fitted, refusal
from tests.support.coverage import solution_is_covered, total_is_covered


def solved(model, name, target, **request):
    return solve(model, SolveRequest.model_validate({"for": name, "target": target} | request))


def codes(found):
    return [notice.code for notice in found.warnings]


def fieller(result, target, critical, noise=0.0):
    """The x at which (a + bx - target)² is the critical value squared times its variance, and that between."""
    (a, b), covariance = result.params - [target, 0], result.cov_params().to_numpy() * critical**2
    square = [b**2 - covariance[1, 1], 2 * (a * b - covariance[0, 1]), a**2 - covariance[0, 0] - critical**2 * noise]
    return -a / b, *np.sort(np.roots(square))


@pytest.mark.parametrize("interval", [None, "confidence"])
def test_a_line_gives_fiellers_bounds_on_the_fitted_scale(interval):
    result = smf.ols("np.log(cost) ~ x", DATA).fit()
    found = solved(fitted(formula="log(cost) ~ x"), "x", 3, interval=interval, level=0.9)
    expected = fieller(result, np.log(3), stats.t.ppf(0.95, 398), 0 if interval else result.scale)
    assert_allclose([found.estimate, found.lower, found.upper], expected, rtol=1e-9)
    assert (found.interval, found.warnings) == (interval or "prediction", [])


def test_a_classifier_is_solved_for_a_probability():
    result = smf.logit("won ~ np.log(income)", data := DATA.assign(income=np.exp(4 * DATA.x))).fit(disp=0)
    found = solved(fitted(data, formula="won ~ log(income)", solver="logistic"), "income", 0.3)
    expected = fieller(result, np.log(0.3 / 0.7), stats.norm.ppf(0.975))
    assert_allclose(np.log([found.estimate, found.lower, found.upper]), expected, rtol=1e-6)
    shares = fitted(formula="won ~ x", solver="binomial")
    assert solved(shares, "x", 0.5).interval == "confidence"
    assert "never reaches" in refusal(solved, shares, "x", 1).detail


def test_a_group_is_solved_by_its_own_fit_and_a_date_is_answered_as_one():
    days = np.datetime64("2024-01-01") + np.arange(400)
    data = DATA.assign(day=days, y=np.arange(400) * np.where(DATA.region == "north", 1, 2) + 1e-9 * DATA.y)
    model = fitted(data, formula="y ~ day", group_by=["region"])
    found = [solved(model, "day", 60, row={"region": region}).estimate for region in ("north", "south")]
    assert found == ["2024-03-01", "2024-01-31"]
    assert refusal(solved, model, "day", 60, row={"region": "east"}).code == "unknown_group"


def test_a_solution_outside_the_range_or_without_bounds_is_warned_of():
    far = solved(fitted(formula="y ~ x", solver="ridge"), "x", 50)
    assert (far.estimate > 50, far.lower, far.interval, codes(far)) == (True, None, None, ["extrapolation"])
    flat = solved(fitted(formula="y ~ w"), "w", DATA.y.mean())
    assert (flat.estimate, flat.lower, flat.upper) == (pytest.approx(DATA.w.mean()), None, None)
    assert codes(flat) == ["unbounded"]


def test_only_the_training_range_counts_where_it_has_a_solution():
    model = fitted(DATA.assign(y=DATA.dose**2 + 1e-9 * DATA.y), formula="y ~ poly(dose, 2)")
    assert solved(model, "dose", 16).estimate == pytest.approx(4)


@pytest.mark.parametrize(
    ("formula", "target", "reason"),
    [
        ("y ~ poly(x, 2)", 1, "several"),
        ("y ~ poly(x, 2)", -1, "never reaches"),
        ("y ~ I(x > 1)", 2, "jumps past it at 1"),
        ("y ~ x:dose", 1, "does not depend"),
    ],
)
def test_no_solution_or_several_is_refused_with_the_reason(formula, target, reason):
    error = refusal(solved, fitted(DATA.assign(y=DATA.x**2), formula=formula), "x", target, row={"dose": 0})
    assert error.code == "no_solution"
    assert reason in error.detail


def test_a_bad_request_is_refused():
    model = fitted(formula="y ~ x + arm + log(dose)")
    for name, row, code in [
        ("z", {}, "unknown_column"),
        ("arm", {"x": 1, "dose": 1}, "not_solvable"),
        ("x", {"arm": "a"}, "missing_feature"),
        ("x", {"arm": "a", "dose": -1}, "invalid_value"),
        ("x", {"arm": "a", "dose": 1, "x": 1}, "invalid_request"),
    ]:
        assert refusal(solved, model, name, 1, row=row).code == code


@pytest.mark.parametrize(("is_covered", "case"), [(solution_is_covered, "curve"), (total_is_covered, "log target")])
def test_intervals_cover_about_as_often_as_they_say(is_covered, case):
    """Within three standard errors of these trials. The benchmark makes many more, of every case."""
    assert 0.91 <= np.mean([is_covered(case, seed) for seed in range(250)]) <= 0.99
