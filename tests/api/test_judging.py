"""Defaults and inference that once misled, on the cases in ../shared/cases/judging."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.support.client import ok, unique


@pytest.fixture(scope="module")
def case(reference):
    return lambda name: reference.parent / "cases" / "judging" / f"{name}.csv"


def by_term(model, field="estimate"):
    return {coefficient["term"]: coefficient[field] for coefficient in model["coefficients"]}


def warnings(model):
    return {notice["code"]: notice["message"] for notice in model["warnings"]}


def test_a_cluster_is_held_out_whole(api, case):
    asked = {"name": unique(), "options": {"cluster": ["shop"]}}
    api.fit(case("shops"), None, formula="y ~ size + promo", **asked)
    splines = "y ~ ns(size, df=10) + ns(rent, df=10) + promo"
    job = ok(api.try_fit(case("shops"), None, formula=splines, promote="if_better", **asked), 201)
    assert not job["promoted"]


def test_classifiers_are_compared_by_their_probabilities(api, case):
    name = api.fit(case("caravan"), "Purchase")["name"]
    asked = {"solver": "knn", "options": {"k": 50}, "features": ["MGEMLEEF"], "promote": "if_better"}
    comparison = api.fit(case("caravan"), "Purchase", name=name, **asked)["comparison"]
    assert (comparison["metric"], comparison["better"]) == ("brier", False)


def test_hac_errors_follow_the_dates_and_sum_the_rows_of_a_step(api, case):
    asked = {"formula": "psavert ~ uempmed", "options": {"standard_errors": "hac"}}
    model = api.fit(case("savings_shuffled"), None, **asked)
    assert by_term(model, "std_error")["uempmed"] == pytest.approx(0.0896, abs=5e-5)
    assert model["options"]["order_by"] == "date"
    # Each row twice says no more than once.
    frame = pd.read_csv(case("savings_shuffled"))
    twice = api.fit(pd.concat([frame, frame]).to_csv(index=False), None, **asked)
    assert by_term(twice, "std_error") == pytest.approx(by_term(model, "std_error"))


@pytest.mark.parametrize("solver", ["poisson", "negative_binomial", "gamma"])
def test_a_family_warns_of_errors_that_follow_each_other(api, case, solver):
    assert "autocorrelated_errors" in warnings(api.fit(case("deaths"), None, formula="y ~ x", solver=solver))


def test_a_function_of_the_target_is_left_out(api, case):
    model = api.fit(case("wages"), "wage")
    assert "'lwage'" in warnings(model)["target_leak"]
    assert model["metrics"]["train"]["r2"] == pytest.approx(0.35, abs=0.02)


@pytest.mark.parametrize("name", ["Store", "Filiale"])
@pytest.mark.parametrize("asked", [{"target": "y"}, {"target": None, "formula": "y ~ ."}])
def test_a_code_is_a_category_also_in_a_refit(api, case, name, asked):
    dataset = api.upload(case("store_number").read_text().replace("Store", name, 1))
    model = api.fit(dataset, **asked)
    assert model["metrics"]["train"]["r2"] > 0.98
    assert name in warnings(model)["numeric_category"]
    job = ok(api.post(f"/models/{model['name']}/refit?wait=60"), 201)
    assert by_term(ok(api.get(f"/models/{model['name']}@{job['version']}"))) == pytest.approx(by_term(model))


@pytest.mark.parametrize(("table", "target"), [("mtcars", "mpg"), ("diabetes", "y"), ("stackloss", "stack.loss")])
def test_whole_numbers_that_measure_stay_numbers(api, reference, table, target):
    path = reference / "r" / f"{table}.csv"
    target = target if target in pd.read_csv(path) else pd.read_csv(path).columns[-1]
    assert not warnings(api.fit(path, target)).keys() & {"numeric_category", "target_leak"}


def test_the_largest_categories_are_left_out_and_named(api, case):
    chosen = ok(api.get(f"/datasets/{api.upload(case('many_levels'))['id']}/features", params={"target": "y"}))
    assert "units" in chosen["features"]
    assert "levels" in warnings(chosen)["too_many_levels"]


def test_a_target_of_zero_and_one_is_a_chance(api):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400)})
    frame["y"] = (2 * frame.x - 2 + rng.logistic(size=400) > 0) * 1
    model, oracle = api.fit(frame.to_csv(index=False), "y"), smf.logit("y ~ x", frame).fit(disp=0)
    assert (model["solver"], model["task"]) == ("binomial", "regression")
    assert list(by_term(model, "std_error").values()) == pytest.approx(oracle.bse.tolist())
    assert model["metrics"]["train"]["aic"] == pytest.approx(oracle.aic)
    answer = api.predict(model, [{"x": -3}, {"x": 1}], interval="prediction")
    assert answer["predictions"] == pytest.approx(oracle.predict(pd.DataFrame({"x": [-3, 1]})).tolist())
    assert (answer["lower"], answer["upper"]) == ([0, 0], [0, 1])
    bounded = api.fit(frame.to_csv(index=False), "y", options={"bounds": {"x": [0, None]}})
    assert bounded["metrics"]["train"]["deviance"] is None


@pytest.mark.parametrize(("first", "later", "is_binomial"), [([0, 1, 2], [0, 1], False), ([0, 1], [0, 0.5, 0.9], True)])
def test_a_refit_keeps_its_versions_kind(api, first, later, is_binomial):
    def rows(values):
        return {"x": np.random.default_rng(1).normal(size=60).tolist(), "y": values * (60 // len(values))}

    name = api.fit(rows(first), "y")["name"]
    job = ok(api.post(f"/models/{name}/refit?wait=60", json={"dataset": api.upload(rows(later))["id"]}), 201)
    assert (ok(api.get(f"/models/{name}@{job['version']}"))["solver"] == "binomial") == is_binomial


def test_shares_with_their_counts_are_binomial(api):
    rng = np.random.default_rng(2)
    x, trials = rng.normal(size=80), rng.integers(5, 60, 80)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-x)))
    table = {"x": x.tolist(), "n": trials.tolist(), "y": (successes / trials).tolist()}
    model = api.fit(table, "y", solver="binomial", weights="n")
    oracle = sm.GLM(np.c_[successes, trials - successes], sm.add_constant(x), sm.families.Binomial()).fit(tol=1e-12)
    assert list(by_term(model).values()) == pytest.approx(oracle.params.tolist())
    assert list(by_term(model, "std_error").values()) == pytest.approx(oracle.bse.tolist())
    train = model["metrics"]["train"]
    assert (train["deviance"], train["aic"]) == pytest.approx((oracle.deviance, oracle.aic))
    # Without their counts, shares have no likelihood.
    assert api.fit(table, "y", solver="binomial", features=["x"])["metrics"]["train"]["aic"] is None


def test_a_level_that_one_fold_cannot_fit_goes_unscored(api):
    rng = np.random.default_rng(3)
    table = {"kind": ["rare"] * 4 + ["a", "b"] * 48, "y": [0, 0, 0, 3, *rng.poisson(4, 96).tolist()]}
    model = api.fit(table, "y", solver="poisson", validation={"folds": 5})
    assert 96 <= model["metrics"]["test"]["rows"] < 100
    assert "not scored" in warnings(model)["unseen_levels"]


def test_no_p_value_rests_on_one_cluster(api, case):
    asked = {"formula": "Rate ~ treat", "absorb": ["State", "Quarter"]}
    model = api.fit(case("one_treated_state"), None, **asked)
    assert (by_term(model)["treat"], by_term(model, "p_value")["treat"]) == (pytest.approx(-0.02246, abs=1e-5), None)
    assert ok(api.get(f"/models/{model['name']}/anova"))["items"][0]["p_value"] is None
    frame = pd.read_csv(case("one_treated_state"))
    frame["treat"] = ((frame.State < "Min") & (frame.Quarter_Num > 3)) * 1
    assert by_term(api.fit(frame.to_csv(index=False), None, **asked), "p_value")["treat"] is not None


def test_an_update_keeps_a_clustered_fits_prediction_intervals(api, case):
    model = api.fit(case("shops"), None, formula="y ~ size + promo", options={"cluster": ["shop"]})
    row = [{"size": 0, "promo": 0}]
    before = api.predict(model["name"], row, interval="prediction")
    ok(api.post(f"/models/{model['name']}/observations?wait=60", content=case("shops_new").read_bytes()), 201)
    after = api.predict(model["name"], row, interval="prediction")
    widths = [answer["upper"][0] - answer["lower"][0] for answer in (before, after)]
    assert (after["version"], widths[1]) == (2, pytest.approx(widths[0], rel=0.2))


def test_a_date_of_which_only_the_weekday_counts_has_no_range(api):
    days = (np.datetime64("2024-01-01") + np.arange(28)).astype(str).tolist()
    table = {"date": days, "y": [day % 7 + day % 3 / 10 for day in range(28)]}
    for formula, codes in (("y ~ weekday(date)", []), ("y ~ weekday(date) + date", ["extrapolation"])):
        assert list(warnings(api.predict(api.fit(table, None, formula=formula), [{"date": "2024-02-05"}]))) == codes


def test_a_spline_has_the_basis_of_r(api, case):
    model = api.fit(case("pedometer"), None, formula="y ~ ns(x1, df=3)")
    assert list(by_term(model).values()) == pytest.approx([82.71975, 3316.66659, 6416.69107, 5854.62189])


@pytest.mark.parametrize(
    "values", [np.arange(100), np.arange(200) % 10, np.array([1, 2, 5, 10, 20, 50, 100, 1000] * 25)]
)
def test_a_feature_with_little_noise_is_no_function_of_the_target(api, values):
    rng = np.random.default_rng(4)
    dose = rng.permutation(values)
    y = 10 * np.sqrt(dose) + rng.normal(0, 0.05, len(dose))
    rows = {"dose": dose, "other": rng.normal(size=len(y)), "y": y}
    assert api.fit(rows | {"log_y": np.log(y + 1)}, "y")["features"] == ["dose", "other"]
