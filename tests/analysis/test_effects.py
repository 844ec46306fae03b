"""Effects against statsmodels: its own marginal effects, and the delta method on its predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime

from service.analysis.effects.estimation import effects
from service.analysis.effects.report import FeaturesQuery, ScenarioRequest
from service.errors import Invalid
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.serving.choosing import GroupQuery
from tests.training.tables import fit, table


def trial(rows=400, seed=0):
    """A synthetic experiment, with a target of each kind."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "dose": rng.uniform(1, 9, rows), "site": np.arange(rows) % 20})
    data["arm"], data["region"] = rng.choice(["a", "b", "c"], rows), rng.choice(["north", "south"], rows)
    eta = 0.4 * data.x + 0.3 * np.log(data.dose) + (data.arm == "b") * (0.5 + 0.3 * data.x) + 0.02 * data.site
    return data.assign(
        y=eta + rng.normal(size=rows),
        won=(rng.random(rows) < 1 / (1 + np.exp(1 - eta))).astype(float),
        count=rng.poisson(np.exp(eta)),
        cost=np.exp(eta + 0.6 * rng.normal(size=rows)),
        w=rng.uniform(0.5, 3, rows),
    )


DATA = trial()


def as_table(data):
    return table({name: column.to_numpy() for name, column in data.items()}, partition_rows=150)


def fitted(data=DATA, **request):
    return fit(as_table(data), **request)


def asked(model, request, data=DATA, sees_rows=True, **keys):
    query = GroupQuery(sees_rows)
    query.update(keys)
    return effects(model, as_table(data), request, query, LocalPasses(), Limits())


def slopes(model, data=DATA, **query):
    return {(item.feature, item.level): item for item in asked(model, FeaturesQuery(**query), data).items}


def compared(model, data=DATA, **request):
    return asked(model, ScenarioRequest(**request), data).items


def refusal(call, *arguments, **named):
    with pytest.raises(Invalid) as caught:
        call(*arguments, **named)
    return caught.value


def delta(result, *signed):
    """The estimate and the error of a sum of mean predictions, each on a frame and times a factor."""
    designs = [(factor, np.asarray(result._transform_predict_exog(frame)[0])) for factor, frame in signed]

    def total(coefficients):
        return sum(factor * result.model.predict(coefficients, design).mean() for factor, design in designs)

    gradient = approx_fprime(result.params.to_numpy(), total, 1e-3, centered=True).ravel()
    return total(result.params.to_numpy()), np.sqrt(gradient @ result.cov_params().to_numpy() @ gradient)


def figures(item):
    return item.estimate, item.std_error


CLASSICAL = {"standard_errors": "classical"}
FAMILIES = {
    "y": ("qr", sm.families.Gaussian()),
    "won": ("logistic", sm.families.Binomial()),
    "count": ("poisson", sm.families.Poisson()),
}


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("clustered", [False, True])
def test_effects_agree_with_the_delta_method_on_statsmodels(target, clustered):
    solver, family = FAMILIES[target]
    options = {"cluster": ["site"]} if clustered else CLASSICAL
    model = fitted(formula=f"{target} ~ x * arm + ns(dose, 3) + region", solver=solver, options=options)
    knots, ends = np.quantile(DATA.dose, [1 / 3, 2 / 3]), (DATA.dose.min(), DATA.dose.max())
    spline = f"cr(dose, knots={knots.tolist()}, lower_bound={ends[0]}, upper_bound={ends[1]}, constraints='center')"
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.site}} if clustered else {}
    result = smf.glm(f"{target} ~ x * arm + {spline} + region", DATA, family=family).fit(tol=1e-13, **errors)

    found = slopes(model)
    assert list(found) == [("x", None), ("arm", "b"), ("arm", "c"), ("dose", None), ("region", "south")]
    for name in ("x", "dose"):
        moved = [(sign / 2e-4, DATA.assign(**{name: DATA[name] + sign * 1e-4})) for sign in (1, -1)]
        assert_allclose(figures(found[name, None]), delta(result, *moved), rtol=1e-6)
    expected = delta(result, (1, DATA.assign(arm="b")), (-1, DATA.assign(arm="a")))
    assert_allclose(figures(found["arm", "b"]), expected, rtol=1e-6)
    assert_allclose(figures(*compared(model, set={"arm": "b"}, versus={"arm": "a"})), expected, rtol=1e-6)
    for item in compared(model, set={"dose": 2}, where="x > 0", by=["region"], sum=True):
        rows = DATA[(DATA.x > 0) & (DATA.region == item.group["region"])]
        assert item.rows == len(rows)
        assert_allclose(figures(item), delta(result, (len(rows), rows.assign(dose=2))), rtol=1e-6)


@pytest.mark.parametrize(("target", "oracle"), [("won", smf.logit), ("count", smf.poisson)])
def test_slopes_agree_with_the_marginal_effects_of_statsmodels(target, oracle):
    expected = oracle(f"{target} ~ x + dose", DATA).fit(disp=0, tol=1e-12).get_margeff().summary_frame()
    found = slopes(fitted(formula=f"{target} ~ x + dose", solver=FAMILIES[target][0], options=CLASSICAL)).values()
    ours = [(item.estimate, item.std_error, item.p_value, item.lower, item.upper) for item in found]
    assert_allclose(ours, expected.iloc[:, [0, 1, 3, 4, 5]], rtol=1e-6)


def test_the_slope_of_a_straight_term_is_its_coefficient_with_or_without_absorbed_effects():
    for request in ({}, {"absorb": ["site"]}, {"weights": "w"}, {"solver": "ridge"}):
        model = fitted(formula="y ~ x + arm", **request)
        found, terms = slopes(model), {entry.term: entry for entry in model.report.coefficients}
        for item, entry in zip(found.values(), list(terms.values())[-3:], strict=True):
            for name in ("estimate", "std_error", "lower", "upper", "p_value"):
                assert getattr(item, name) == pytest.approx(getattr(entry, name))


def test_what_rests_on_absorbed_effects_has_no_error():
    model, result = fitted(formula="y ~ x", absorb=["arm"]), smf.ols("y ~ x + arm", DATA).fit()
    (mean,), (change,) = compared(model, set={"x": 1}), compared(model, set={"arm": "b"}, versus={"arm": "a"})
    assert figures(mean) == (pytest.approx(result.predict(DATA.assign(x=1)).mean()), None)
    assert figures(change) == (pytest.approx(result.params["arm[T.b]"]), None)


def test_powers_logarithms_and_offsets_of_features_on_any_scale():
    data = DATA.assign(year=2000 + DATA.dose, income=np.exp(4 * DATA.x))
    model = fitted(data, formula="y ~ poly(year, 2) + log(income)")
    _, linear, square, log = smf.ols("y ~ dose + I(dose**2) + np.log(income)", data).fit().params
    assert slopes(model, data)["year", None].estimate == pytest.approx(linear + 2 * square * DATA.dose.mean(), 1e-8)
    assert slopes(model, data)["income", None].estimate == pytest.approx(log * (1 / data.income).mean(), 1e-8)
    model = fitted(formula="count ~ x + offset(log(dose))", solver="poisson")
    rates = smf.poisson("count ~ x", DATA, exposure=DATA.dose).fit(disp=0).predict(DATA)
    assert slopes(model)["dose", None].estimate == pytest.approx(rates.mean(), 1e-7)


def test_each_of_many_classes_has_its_effects():
    model = fitted(formula="arm ~ x + y + region", solver="logistic")
    result = smf.mnlogit("code ~ x + y + region", DATA.assign(code=pd.factorize(DATA.arm, sort=True)[0])).fit(disp=0)
    items = asked(model, FeaturesQuery()).items
    assert [item.label for item in items] == list("abc") * 3
    assert_allclose([item.estimate for item in items[:6]], result.get_margeff().margeff[1:].ravel(), rtol=1e-5)
    change = (result.predict(DATA.assign(region="south")) - result.predict(DATA.assign(region="north"))).mean()
    assert_allclose([item.estimate for item in items[6:]], change, rtol=1e-5)
    assert_allclose([item.estimate for item in compared(model, versus="actual")], 0, atol=1e-7)


@pytest.mark.parametrize("target", ["y", "count"])
def test_groups_have_their_own_effects_and_independent_errors(target):
    solver, family = FAMILIES[target]
    model = fitted(formula=f"{target} ~ x * arm", solver=solver, options=CLASSICAL, group_by=["region"])
    expected = []
    for region, rows in DATA.groupby("region"):
        result = smf.glm(f"{target} ~ x * arm", rows, family=family).fit(tol=1e-13)
        expected.append(delta(result, (len(rows), rows.assign(arm="c")), (-len(rows), rows.assign(arm="a"))))
        item = asked(model, FeaturesQuery(feature=["arm"]), region=region).items[1]
        assert_allclose(np.multiply(figures(item), len(rows)), expected[-1], rtol=1e-6)
    request = {"set": {"arm": "c"}, "versus": {"arm": "a"}, "sum": True}
    assert_allclose(list(map(figures, compared(model, **request, by=["region"]))), expected, rtol=1e-6)
    estimates, errors = zip(*expected, strict=True)
    assert_allclose(figures(*compared(model, **request)), [sum(estimates), np.hypot(*errors)], rtol=1e-6)


def test_a_group_that_never_had_the_level_has_no_estimate_and_the_others_do():
    data = DATA[(DATA.arm != "c") | (DATA.region == "south")]
    model = fitted(data, formula="y ~ arm", group_by=["region"])
    found = asked(model, ScenarioRequest(set={"arm": "c"}, by=["region"]), data)
    assert [item.estimate for item in found.items] == [None, pytest.approx(data.y[data.arm == "c"].mean())]
    assert "'north'" in found.warnings[0].message
    assert refusal(compared, model, data, set={"arm": "c"}).code == "unknown_category"


def test_what_the_fit_cannot_tell_apart_has_no_estimate():
    data = DATA.assign(twice=2 * DATA.x, one=1.0)
    model = fitted(data, formula="y ~ x + twice + one + dose + I(w > 1) + C(site)")
    found = slopes(model, data)
    assert {name for (name, _), item in found.items() if item.estimate is None} == {"x", "twice", "one", "w"}
    assert found["site", "19"].baseline == "0"
    assert {refusal(compared, model, data, set={name: 3}).code for name in ("x", "one")} == {"not_estimable"}


def test_the_rows_are_the_fits_own_or_those_of_a_dataset_that_needs_no_target():
    data = DATA.assign(y=DATA.y.mask(DATA.index < 7))
    for request in ({}, {"group_by": ["region"]}):
        model = fitted(data, formula="y ~ x", validation={"holdout": 0.25, "refit": False}, **request)
        (item,) = compared(model, data, versus="actual")
        assert (item.rows, item.estimate) == (model.report.metrics.train.rows, pytest.approx(0, abs=1e-12))
    later = DATA.drop(columns="y").assign(x=DATA.x.mask(DATA.index < 3))
    found = asked(model, ScenarioRequest(dataset="d"), later)
    assert (found.items[0].rows, found.rows_dropped, found.warnings[0].code) == (397, 3, "rows_dropped")


def test_a_row_without_its_cluster_is_counted_as_dropped():
    data = DATA.assign(x=DATA.x.mask(DATA.index < 3), site=DATA.site.mask(DATA.index.isin(range(2, 9))))
    model = fitted(data, formula="y ~ x", options={"cluster": ["site"]})
    found = asked(model, ScenarioRequest(), data)
    assert (found.items[0].rows, found.rows_dropped, model.report.rows_dropped) == (391, 9, 9)


def test_a_models_where_holds_unless_the_rows_asked_for_all_fail_it():
    model = fitted(formula="y ~ x", where="site < 10")
    counts = [compared(model, dataset="d", where=where)[0].rows for where in (None, "site >= 5", "site >= 12")]
    assert counts == [200, 100, 160]
    assert refusal(compared, model, where="site >= 12").code == "no_usable_rows"


def test_a_total_against_the_actual_one_has_the_rows_noise():
    later, result = trial(60, seed=1), smf.wls("y ~ x + arm", DATA, weights=DATA.w).fit()
    model, request = fitted(formula="y ~ x + arm", weights="w"), {"dataset": "d", "versus": "actual", "sum": True}
    total, error = delta(result, (60, later))
    expected = total - later.y.sum(), np.sqrt(error**2 + result.scale * (1 / later.w).sum())
    assert_allclose(figures(*compared(model, later, **request, interval="prediction")), expected, rtol=1e-8)
    (item,) = compared(model, later, **request, weighted=True)
    assert item.estimate == pytest.approx((result.predict(later) - later.y) @ later.w)


@pytest.mark.parametrize("function", ["log", "log1p", "log2", "log10", "sqrt"])
def test_a_transformed_target_adds_up_to_the_actual_total(function):
    # The errors are of two sizes, which a smearing factor alone does not allow for.
    data = trial(3_000).eval("cost = exp(x + y * (0.2 + 0.8 * (x > 0)))")
    for request in ({}, {"group_by": ["region"]}):
        model = fitted(data, formula=f"{function}(cost) ~ x + arm", **request)
        assert compared(model, data, sum=True)[0].estimate == pytest.approx(data.cost.sum(), rel=0.06)
    (change,) = compared(model, data, set={"arm": "b"}, versus={"arm": "a"})
    assert figures(slopes(model, data)["arm", "b"]) == pytest.approx(figures(change))
    ends = [compared(model, data.assign(x=data.x + step), dataset="d")[0].estimate for step in (1e-5, -1e-5)]
    assert slopes(model, data)["x", None].estimate == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-6)


def test_errors_of_one_size_get_duans_factor():
    result = smf.ols("np.log(cost) ~ x + arm", DATA).fit()
    (item,) = compared(fitted(formula="log(cost) ~ x + arm"))
    assert item.estimate == pytest.approx(np.exp(result.fittedvalues).mean() * np.exp(result.resid).mean())


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"set": {"z": 1}}, "unknown_column"),
        ({"set": {"arm": "z"}}, "unknown_category"),
        ({"set": {"dose": "much"}}, "invalid_value"),
        ({"set": {"dose": -1}}, "invalid_value"),
        ({"where": "dose > 99"}, "no_usable_rows"),
        ({"versus": {}, "interval": "prediction"}, "no_interval"),
        ({"weighted": True}, "invalid_request"),
    ],
)
def test_a_bad_request_is_refused(request_, code):
    assert refusal(compared, fitted(formula="y ~ log(dose) + arm"), **request_).code == code


def test_a_model_without_coefficients_is_refused():
    assert refusal(slopes, fitted(formula="y ~ x", solver="knn")).code == "no_effects"


def test_a_caller_who_may_not_see_rows_cannot_set_a_few_apart():
    data = DATA.assign(id=np.arange(400), kind=["rare"] * 3 + ["usual"] * 397)
    model = fitted(data, formula="y ~ x")

    def blind(**request):
        return asked(model, ScenarioRequest(**request), data, sees_rows=False)

    for request in (
        {"where": "id < 4"},
        {"where": "id != 7"},
        {"where": "id == 7 | region == 'north'"},
        {"by": ["id"]},
        {"where": "id < 200", "versus": "actual"},
        {"by": ["kind"], "versus": "actual"},
    ):
        assert refusal(blind, **request).code == "forbidden"
        assert compared(model, data, **request)
    assert blind(where="id < 200").items[0].rows == 200
    assert blind(where="site < 5", versus="actual").items[0].rows == 100
    found = blind(by=["kind"])
    assert ([item.group for item in found.items], found.withheld) == ([{"kind": "usual"}], 1)


@pytest.mark.parametrize("target", ["y", "won", "count"])
def test_an_additive_models_effects_are_those_of_its_predictions(target):
    data = DATA.assign(won=DATA.won.map({0: "no", 1: "yes"}), dose=DATA.dose.mask(DATA.index < 30))
    model = fitted(data, target=target, features=["x", "dose", "arm"], solver="additive")
    found, (change,) = slopes(model, data), compared(model, data, set={"arm": "b"}, versus={"arm": "a"})
    assert figures(found["arm", "b"]) == pytest.approx(figures(change), rel=1e-6)
    for name in ("x", "dose"):
        inner = data.drop([data[name].idxmin(), data[name].idxmax()])
        moved = [inner.assign(**{name: inner[name] + step}) for step in (1e-5, -1e-5)]
        above, below = (compared(model, rows, dataset="d")[0].estimate for rows in moved)
        assert slopes(model, inner, dataset="d")[name, None].estimate == pytest.approx((above - below) / 2e-5, rel=1e-4)
    assert found["x", None].lower > 0
    assert found["dose", None].rows == 400
    assert refusal(compared, model, data, set={"arm": "z"}).code == "unknown_category"


def test_a_curves_slope_is_whole_at_its_ends_and_rows_beyond_them_are_warned_of():
    data = DATA.assign(y=DATA.y + 5 * DATA.won)
    model = fitted(data, target="y", features=["won", "x"], solver="additive")
    (change,) = compared(model, data, set={"won": 1}, versus={"won": 0})
    assert figures(slopes(model, data)["won", None]) == pytest.approx(figures(change), rel=1e-6)
    later = data.assign(x=data.x.mask(data.index < 3, 99))
    (warning,) = asked(model, ScenarioRequest(dataset="d"), later).warnings
    assert (warning.code, warning.message[:13]) == ("extrapolation", "3 of the rows")
    assert not asked(model, ScenarioRequest(dataset="d", set={"x": 0}), later).warnings


def test_groups_that_are_new_to_a_pooled_model_each_stray_from_the_common_fit():
    data = trial(2_000).assign(shop=[f"s{at % 50}" for at in range(2_000)])
    data["y"] += np.random.default_rng(0).normal(size=50)[np.arange(2_000) % 50]
    model = fitted(data, formula="y ~ 1", group_by=["shop"], pool=True)
    (common,), later = model.report.groups.common, DATA.assign(shop=["n1", "n2", "n3", "n4"] * 100)
    found = asked(model, ScenarioRequest(dataset="later"), later)
    assert (found.items[0].rows, [notice.code for notice in found.warnings]) == (400, ["new_group"])
    assert found.items[0].estimate == pytest.approx(common.estimate)
    assert found.items[0].std_error == pytest.approx(np.hypot(common.std_error, common.spread / 2))


def test_under_a_logarithm_a_new_pooled_groups_mean_counts_the_spread_between_groups():
    rng, site = np.random.default_rng(0), np.arange(3_000) // 3
    data = pd.DataFrame({"site": site, "cost": np.exp(rng.normal(rng.normal(0, 0.7, 1_000)[site], 0.5))})
    model = fitted(data, formula="log(cost) ~ 1", group_by=["site"], pool=True)
    known, new = (asked(model, ScenarioRequest(dataset="d"), data[:3].assign(site=at)).items[0] for at in (0, -1))
    assert new.estimate == pytest.approx(np.exp((0.7**2 + 0.5**2) / 2), rel=0.06)
    share = 3 * 0.7**2 / (3 * 0.7**2 + 0.5**2)
    own = share * np.log(data.cost[:3]).mean() + ((1 - share) * 0.7**2 + 0.5**2) / 2
    assert known.estimate == pytest.approx(np.exp(own), rel=0.03)


def test_pooled_groups_share_the_error_of_their_common_fit():
    """Against the inverse of Henderson's equations, which is the covariance of all groups' errors together."""
    data = trial(2_000).assign(site=np.arange(2_000) % 200, year=lambda rows: 2000 + rows.x)
    draws = np.random.default_rng(0).normal(0, 0.4, (2, 200))[:, data.site]
    data["y"] = np.random.default_rng(1).normal(draws[0] + (1 + draws[1]) * data.x)
    model = fitted(data, formula="y ~ year", group_by=["site"], pool=True)
    spreads = np.array([entry.spread for entry in model.report.groups.common])
    centring = np.array([[1, 2000], [0, 1]])
    between = centring @ (np.outer(spreads, spreads) * model.report.groups.correlations) @ centring.T
    fixed = np.column_stack([np.ones(2_000), data.x])
    design = np.hstack([fixed, (np.eye(200)[data.site][:, :, None] * fixed[:, None]).reshape(2_000, -1)])
    precision = design.T @ design / model.report.metrics.train.sigma**2
    precision[2:, 2:] += np.kron(np.eye(200), np.linalg.inv(between))
    slope = np.r_[0, 1, np.tile([0, 1 / 200], 200)]
    # Each group's own error also counts that of the estimated spread, which adds a little.
    for item, gradient in [(slopes(model, data)["year", None], slope), (compared(model, data)[0], design.mean(axis=0))]:
        assert 1 <= item.std_error / np.sqrt(gradient @ np.linalg.solve(precision, gradient)) < 1.02
