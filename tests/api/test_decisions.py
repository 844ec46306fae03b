"""Means, thresholds, the figures that go with a cut-off, and joint tests, through the API."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, precision_score, recall_score

from tests.analysis.test_effects import DATA, fitted
from tests.support.client import ok, problem

TABLE = DATA.assign(won=DATA.won.map({0: "no", 1: "yes"}), threshold=DATA.dose)
ROWS = TABLE[["x", "region"]].to_dict("records")


@pytest.fixture(scope="module")
def fit(api):
    dataset = api.upload(TABLE.to_csv(index=False), name="decisions")
    return lambda formula, **request: api.fit(dataset, None, formula=formula, **request)


def batch(api, name, **query):
    response = api.post("/predict/batch", params={"model": name} | query, content=TABLE.to_csv(index=False))
    return pd.read_csv(io.StringIO(response.text))


def test_a_threshold_moves_the_class_and_the_metrics_are_those_of_scikit_learn(api, fit):
    model = fit("won ~ x", weights="w")
    answer = api.predict(name := model["name"], ROWS, threshold=0.3)
    chances = np.array([row["yes"] for row in answer["probabilities"]])
    assert answer["predictions"] == np.where(chances > 0.3, "yes", "no").tolist()
    assert batch(api, name, threshold=0.3).prediction.tolist() == answer["predictions"]
    one = [ok(api.get("/predict", params={"model": name, "x": 0, "threshold": t})) for t in (0.1, 0.9)]
    assert [each["predictions"] for each in one] == [["yes"], ["no"]]
    problem(api.try_predict(name, ROWS, threshold=1.5), 422)

    expected = [score(DATA.won, chances > 0.5, sample_weight=DATA.w) for score in (precision_score, recall_score)]
    expected.append(brier_score_loss(DATA.won, chances, sample_weight=DATA.w))
    for metrics in (model["metrics"]["train"], ok(api.post(f"/models/{name}/evaluate", json={"dataset": "decisions"}))):
        assert_allclose([metrics[figure] for figure in ("precision", "recall", "brier")], expected, rtol=1e-9)

    picture = ElementTree.fromstring(api.get(f"/models/{name}/plots/calibration").text)
    assert 9 <= len(picture.findall(".//*[@id='bins']//{*}use")) <= 10


def test_a_target_of_0_and_1_has_the_threshold_and_the_metrics_of_two_classes(api, fit):
    asked = {"weights": "w", "validation": {"folds": 3}}
    words, digits = fit("won ~ x", **asked), fit("I(1 * (won == 'yes')) ~ x", **asked)
    chances = np.array(api.predict(name := digits["name"], ROWS)["predictions"])
    assert api.predict(name, ROWS, threshold=0.3)["predictions"] == (1.0 * (chances > 0.3)).tolist()
    assert batch(api, name, threshold=0.3).prediction.tolist() == (1.0 * (chances > 0.3)).tolist()
    scored = ok(api.post(f"/models/{name}/evaluate", json={"dataset": "decisions", "threshold": 0.3}))
    assert scored["recall"] == pytest.approx(recall_score(DATA.won, chances > 0.3, sample_weight=DATA.w))
    for figure in ("auc", "precision", "recall", "brier"):
        assert digits["metrics"]["train"][figure] == pytest.approx(words["metrics"]["train"][figure], rel=1e-7)
    assert scored["auc"] == pytest.approx(words["metrics"]["train"]["auc"])
    assert 0.5 < digits["metrics"]["test"]["auc"] < scored["auc"] + 0.05


def test_shares_have_no_metrics_of_classes():
    shares = TABLE.assign(share=(TABLE.won == "yes") / 2 + 0.25, tries=4)
    train = fitted(shares, formula="share ~ x", solver="binomial", weights="tries").report.metrics.train
    assert (train.auc, train.precision, train.recall, train.brier) == (None,) * 4


def test_each_group_has_those_metrics():
    model, own = fitted(TABLE, formula="won ~ x", group_by=["region"]), TABLE[TABLE.region == "south"]
    ours, alone = model.results.metrics_of(1)["train"], fitted(own, formula="won ~ x").report.metrics.train
    assert (ours.precision, ours.recall, ours.brier) == pytest.approx((alone.precision, alone.recall, alone.brier))
    assert 0.15 < model.report.metrics.train.brier < 0.25


def test_a_feature_named_like_a_parameter_stays_a_feature(api, fit):
    name = fit("y ~ threshold")["name"]
    answer = ok(api.get("/predict", params={"model": name, "threshold": 4}))
    assert answer["predictions"] == api.predict(name, [{"threshold": 4}])["predictions"]
    problem(api.try_predict(name, [{"threshold": 4}], threshold=0.5), 422, "no_threshold")
    problem(api.get(f"/models/{name}/plots/calibration"), 422, "plot_not_applicable")


def test_means_are_the_same_by_every_route_and_follow_an_update(api, fit):
    name = fit("log(cost) ~ x", group_by=["region"])["name"]
    answer = api.predict(name, ROWS, estimate="mean", explain=True, interval="confidence")
    means = np.array(answer["predictions"])
    assert sum(api.predict(name, ROWS)["predictions"]) < 0.85 * DATA.cost.sum() < 0.88 * means.sum()
    assert ok(api.post(f"/models/{name}/effects", json={"sum": True}))["items"][0]["estimate"] == pytest.approx(
        means.sum()
    )
    assert_allclose(batch(api, name, estimate="mean").prediction, means)
    assert_allclose(np.add(answer["baseline"], [sum(row.values()) for row in answer["contributions"]]), means)
    assert ((answer["lower"] < means) & (means < answer["upper"])).all()
    one = ok(api.get("/predict", params={"model": name, "estimate": "mean"} | ROWS[0]))
    assert one["predictions"] == [pytest.approx(means[0])]

    # A new group that sorts first, and has far larger errors.
    new = TABLE.assign(region="east", cost=np.exp(DATA.y))
    ok(api.post(f"/models/{name}/observations?wait=60&force=true", content=new.to_csv(index=False)), 201)
    assert_allclose(api.predict(f"{name}@2", ROWS, estimate="mean")["predictions"], means)
    later = api.predict(f"{name}@2", new[["x", "region"]].to_dict("records"), estimate="mean")
    assert sum(later["predictions"]) == pytest.approx(new.cost.sum(), rel=0.06)


def test_terms_are_tested_together(api, fit):
    name, full = (
        fit("y ~ x * arm + poly(dose, 2) + w")["name"],
        smf.ols("y ~ x * arm + dose + I(dose**2) + w", DATA).fit(),
    )

    def tested(terms):
        (item,) = ok(api.get(f"/models/{name}/anova", params={"terms": terms}))["items"]
        return item["statistic"], item["p_value"], item["df"]

    for terms, rest in [
        ("poly(dose, 2), w", "x * arm"),
        ("dose,w", "x * arm"),
        ("arm,arm:x,w", "x + dose + I(dose**2)"),
    ]:
        assert_allclose(tested(terms), full.compare_f_test(smf.ols(f"y ~ {rest}", DATA).fit()), rtol=1e-8)
    assert tested("x")[0] == ok(api.get(f"/models/{name}/anova"))["items"][0]["statistic"]
    for terms in ("x,z", "", "poly(dose"):
        problem(api.get(f"/models/{name}/anova", params={"terms": terms}), 422, "unknown_term")


def test_a_family_that_misses_the_total_says_so():
    # The offset says that cost grows with the years, and it does not.
    data = DATA.assign(years=np.exp(DATA.x))
    model = fitted(data, formula="cost ~ offset(log(years))", solver="tweedie")
    total = np.exp(model.report.coefficients[0].estimate) * data.years.sum()
    (warning,) = [notice for notice in model.report.warnings if notice.code == "total_mismatch"]
    assert f"{total / data.cost.sum() - 1:.0%} more" in warning.message
    for formula, solver in [("cost ~ offset(log(years))", "poisson"), ("cost ~ x", "tweedie")]:
        assert "total_mismatch" not in str(fitted(data, formula=formula, solver=solver).report.warnings)
