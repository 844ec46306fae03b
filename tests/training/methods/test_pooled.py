"""`pool`, against lme4 1.1-31's REML fits (bobyqa, rhoend 1e-12) and by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from service.errors import Invalid
from service.evaluation.evaluate import evaluate
from service.limits import Limits
from service.monitoring.expectation import start_monitor
from service.monitoring.scoring import score_new_rows
from service.numerics.grouped import GroupSums
from service.numerics.inference import critical_value
from service.numerics.pooling import pool
from service.rows.passes import LocalPasses
from tests.training.methods.test_by_group import assert_same_answers, assert_same_report, updated
from tests.training.tables import codes, fit, predict, table

POOLED = {"group_by": ["store"], "pool": True}


def shops(seed=0, count=40):
    """Synthetic stores of 1 to 14 rows, of which the first has one. `size` does not vary within a store."""
    rng = np.random.default_rng(seed)
    at = np.repeat(np.arange(count), np.arange(count) % 14 + 1)
    own, size = rng.normal(size=(3, count))[:, at], rng.uniform(1, 9, count)[at]
    x, w, kind = rng.uniform(1, 5, len(at)), rng.uniform(0.5, 2, len(at)), rng.choice(["a", "b"], len(at))
    y = (
        30
        + 2 * own[0]
        + (own[1] - 2) * x
        + (1 + 1.5 * own[2]) * (kind == "b")
        + size
        + rng.normal(size=len(at)) / w**0.5
    )
    return {"store": np.char.mod("s%02d", at), "x": x, "kind": kind, "size": size, "w": w, "y": y}


def assert_as_lme4(model, common, errors, spreads, sigma, first):
    found = model.report.groups.common
    assert [c.estimate for c in found] == pytest.approx(common, rel=1e-5)
    assert [c.std_error for c in found] == pytest.approx(errors, rel=1e-5)
    assert [c.spread for c in found] == pytest.approx(spreads, rel=1e-5)
    assert model.report.metrics.train.sigma == pytest.approx(sigma, rel=1e-6)
    assert [c.estimate for c in model.alone(0).report.coefficients] == pytest.approx(first, rel=1e-5)


LME4 = [
    # y ~ x + (x | store)
    (
        {"formula": "y ~ x"},
        ([34.899399, -1.5302686], [0.51158096, 0.168067], [2.6690392, 0.89304154], 1.3100997, [34.708607, -1.5935507]),
        0.1237814,
    ),
    # y ~ x + kind + size + (x + kind | store)
    (
        {"features": ["x", "kind", "size"], "weights": "w"},
        (
            [30.869067, -1.6101585, 0.99468196, 0.75050288],
            [0.79080145, 0.18770037, 0.25392355, 0.14227873],
            [1.7261864, 1.0868477, 1.3289645, 0],
            0.94674206,
            [30.307947, -2.382013, 0.27428262, 0.75050288],
        ),
        -0.2300470,
    ),
    # y ~ 0 + kind + x + (0 + kind + x | store)
    (
        {"formula": "y ~ 0 + kind + x"},
        (
            [34.560263, 35.608385, -1.5974465],
            [0.48569285, 0.5639488, 0.18638008],
            [2.5750639, 3.1401196, 1.0545955],
            0.93769379,
            [34.251878, 35.162109, -1.7459755],
        ),
        0.9086826,
    ),
]


@pytest.mark.parametrize(("asked", "expected", "correlation"), LME4)
def test_it_agrees_with_lme4(asked, expected, correlation):
    model = fit(table(shops(), 70), **asked, **POOLED)
    assert_as_lme4(model, *expected)
    assert model.report.groups.correlations[1][0] == pytest.approx(correlation, abs=1e-5)
    assert not codes(model)


def test_six_weeks_of_cheese_give_elasticities_that_make_sense(reference):
    rows = pd.read_csv(reference / "demand" / "cheese.csv").groupby("store").head(6)
    data, asked = {name: rows[name].tolist() for name in rows}, {"formula": "log(units) ~ log(price)"}
    pooled, apart = fit(data, **asked, **POOLED), fit(data, **asked, group_by=["store"])
    common = pooled.report.groups.common
    assert [c.estimate for c in common] == pytest.approx([10.426581758, -2.21322919335], rel=1e-6)
    assert [c.spread for c in common] == pytest.approx([1.67584913104, 1.33240383001], rel=1e-5)
    wrong = [np.count_nonzero(model.results.coefficients.figures[0, 1::2] > 0) for model in (pooled, apart)]
    assert wrong[0] <= 1 < 10 < wrong[1]
    assert "thin_groups" in set(codes(apart)) - set(codes(pooled))


@pytest.mark.parametrize("seed", range(3))
def test_a_singular_fit_is_the_likelihoods_maximum(seed):
    rng, groups = np.random.default_rng(seed), np.arange(40) % 8
    x = np.column_stack([np.ones(40), rng.normal(size=(40, 2))])
    y = x.sum(axis=1) + rng.normal(size=8)[groups] + rng.normal(size=40)

    def deviance(relative):
        inverse = np.linalg.inv(np.eye(40) + (groups[:, None] == groups) * (x @ relative @ x.T))
        residuals = y - x @ np.linalg.solve(information := x.T @ inverse @ x, x.T @ inverse @ y)
        return np.log(np.linalg.det(information) / np.linalg.det(inverse) * (residuals @ inverse @ residuals) ** 37)

    found = pool(GroupSums.of(groups, 8, [*x.T[1:], y], None), np.zeros(3), np.arange(3), 3)
    best = optimize.minimize(lambda root: deviance(root.reshape(3, 3) @ root.reshape(3, 3).T), np.eye(3).ravel())
    assert np.linalg.eigvalsh(found.spread)[0] == pytest.approx(0, abs=1e-8)
    assert deviance(found.spread / found.sigma**2) == pytest.approx(best.fun, abs=1e-6)


@pytest.mark.parametrize("spread", [0, 1])
def test_groups_without_noise_get_their_own_lines(spread):
    at, x = np.arange(60) % 12, np.random.default_rng(0).uniform(size=60)
    model = fit({"store": at, "x": x, "y": 3 + spread * at % 5 + (2 + spread * at) * x}, **POOLED)
    assert model.results.coefficients.figures[0, 1::2] == pytest.approx(2 + spread * np.arange(12), rel=1e-6)


def test_intervals_hold_for_known_and_new_groups_and_their_slopes():
    rng, hits = np.random.default_rng(0), []
    for _ in range(40):
        lines, at, x = rng.normal(size=(2, 60)), np.arange(600) % 60, rng.normal(size=600)
        y, train = lines[0, at] + lines[1, at] * x + rng.normal(size=600), (np.arange(600) < 300) & (at < 30)
        model = fit({"store": at[train], "x": x[train], "y": y[train]}, **POOLED)
        found = predict(model, {"store": at[300:], "x": x[300:]}, interval="prediction")
        inside, known = (found.lower <= y[300:]) & (y[300:] <= found.upper), at[300:] < 30
        lower, upper = model.results.coefficients.figures[4:, 1::2]
        hits.append(
            [inside[known].mean(), inside[~known].mean(), np.mean((lower < lines[1, :30]) & (lines[1, :30] < upper))]
        )
    assert np.mean(hits, axis=0) == pytest.approx([0.95] * 3, abs=0.02)


def test_a_slopes_interval_holds_where_the_spread_is_barely_measurable():
    rng, at, hits = np.random.default_rng(0), np.arange(600) % 100, []
    for _ in range(150):
        x, heights, slopes = rng.normal(size=600), rng.normal(size=100), rng.normal(0, 0.2, 100)
        y = heights[at] + slopes[at] * x + rng.normal(size=600)
        found = pool(GroupSums.of(at, 100, [x, y], None), np.zeros(2), np.arange(2), 2)
        hits.append(np.abs(found.coefficients[1] - slopes) < 1.96 * np.sqrt(found.errors[1, 1]))
    assert 0.94 < np.mean(hits) < 0.97


@pytest.mark.parametrize("keys", [str, lambda name: int(name[1:])], ids=["text", "numbers"])
def test_a_new_group_gets_the_common_fit_and_a_wider_interval(keys):
    data = shops()
    data["y"][data["store"] == "s39"] = np.nan
    model = fit(data | {"store": list(map(keys, data["store"]))}, formula="y ~ x", **POOLED)
    rows = {"store": [keys(name) for name in ("s13", "s00", "s99", "s39")], "x": [3] * 4, "y": [25] * 4}
    found, (height, slope) = predict(model, rows, interval="prediction"), model.report.groups.common
    assert (found.faults, [notice.code for notice in found.warnings]) == ([], ["new_group"])
    assert found.values[2:] == pytest.approx([height.estimate + 3 * slope.estimate] * 2)
    assert predict(model, rows).values.tolist() == found.values.tolist()
    radii = found.upper - found.values
    assert radii[0] < radii[1] < radii[2] == radii[3]
    between = (
        height.spread**2
        + 9 * slope.spread**2
        + 6 * model.report.groups.correlations[0][1] * height.spread * slope.spread
    )
    expected = critical_value(0.95, 38) * np.sqrt(between * (1 + 1 / 39) + model.report.metrics.train.sigma**2)
    assert radii[2] == pytest.approx(expected, rel=0.005)
    scored = score_new_rows(model, start_monitor(model), table(rows), LocalPasses(), Limits()).sums.figures()
    for figures in (scored, evaluate(model, table(rows), LocalPasses(), Limits())):
        assert (figures.rows, figures.mae) == (4, pytest.approx(np.abs(found.values - 25).mean()))


@pytest.mark.parametrize(
    "formula", ["log(y) ~ x * kind + offset(log(w))", "y ~ 0 + kind + x", "y ~ ns(x, df=2) + size"]
)
def test_a_group_alone_answers_as_it_does_among_the_others(formula):
    data = shops()
    model = fit(data, formula=formula, weights="w", **POOLED)
    for group in (0, 13):
        rows = {name: column[:9] for name, column in data.items()} | {"store": [f"s{group:02}"] * 9}
        assert_same_answers(model, model.alone(group), rows, interval="prediction", explain=True)
    new = predict(model, rows | {"store": ["new"] * 9}, explain=True, interval="confidence")
    assert new.baseline + new.contributions.sum(axis=1) == pytest.approx(new.values)
    assert new.upper == pytest.approx(predict(model, rows | {"store": ["new"] * 9}, interval="confidence").upper)


@pytest.mark.parametrize("noise", [1, 2])
def test_groups_of_a_few_rows_are_watched_by_their_shared_spread(noise):
    rng = np.random.default_rng(0)
    lines = rng.normal(size=(2, 60))

    def rows(at, spread):
        x = rng.normal(size=len(at))
        return table({"store": at, "x": x, "y": lines[0, at] + lines[1, at] * x + spread * rng.normal(size=len(at))})

    monitor = start_monitor(model := fit(rows(np.append(np.arange(300) % 5, np.arange(50)), 1), **POOLED))
    for _ in range(5):
        monitor = monitor.after(
            score_new_rows(model, monitor, rows(np.arange(120) % 60, noise), LocalPasses(), Limits())
        )
    assert monitor.stale == (noise == 2)


def test_an_update_equals_a_fit_on_all_the_rows():
    data, asked = shops(), {"formula": "y ~ x + kind", "weights": "w", **POOLED}
    # The later rows bring new groups, and the level that becomes the baseline.
    later = (data["kind"] == "a") | (data["store"] < "s05")
    first, second = ({name: column[rows] for name, column in data.items()} for rows in (~later, later))
    model, whole = updated(fit(first, **asked), second), fit(data, **asked)
    for group in range(40):
        expected = whole.alone(group).report
        expected.metrics.train.mae = model.alone(group).report.metrics.train.mae
        assert_same_report(model.alone(group).report, expected)
    assert model.report.metrics.train.rmse == pytest.approx(whole.report.metrics.train.rmse)
    assert_same_answers(
        model, whole, data | {"store": np.char.replace(data["store"], "s1", "n")}, interval="prediction"
    )


def test_validation_shows_that_pooling_helps_thin_groups():
    data, asked = shops(), {"formula": "y ~ x", "validation": {"folds": 3}}
    model = fit(data, live_model=fit(data, group_by=["store"], **asked), promote="if_better", **asked, **POOLED)
    assert model.report.comparison.better
    assert model.report.metrics.test.rmse < model.report.metrics.ungrouped.rmse


@pytest.mark.parametrize(
    ("asked", "count", "message"),
    [
        ({"solver": "ridge"}, 40, "is for least squares"),
        ({"formula": "y ~ s(x)"}, 40, r"s\(\)"),
        ({"missing": "impute"}, 40, "does not go with imputing"),
        ({"options": {"standard_errors": "hc3"}}, 40, "does not go with `standard_errors`"),
        ({"formula": "y ~ x + I(2 * x)"}, 40, r"'I\(2\*x\)' is determined"),
        ({"formula": "y ~ log(x - 1.1)"}, 40, r"Data row \d+"),
        ({"formula": "y ~ x"}, 1, "at least 2 groups"),
    ],
)
def test_what_cannot_be_pooled_is_refused(asked, count, message):
    with pytest.raises(Invalid, match=message):
        fit(shops(count=count), **asked, **POOLED)


def noisy_shops(rng, own, at, noise):
    """Synthetic rows of the stores `at`, whose noise is a function of their mean."""
    x = rng.uniform(0, 10, len(at))
    mean = 20 + 3 * own[0, at] + (4 + 0.5 * own[1, at]) * x
    return {"store": np.char.mod("s%03d", at), "x": x, "y": mean + noise(mean) * rng.normal(size=len(at))}


@pytest.mark.parametrize("stores", [np.arange(200), np.arange(200, 1000)], ids=["known", "new"])
def test_prediction_intervals_follow_noise_that_grows_with_the_prediction(stores):
    own = (rng := np.random.default_rng(0)).normal(size=(2, 1000))
    model = fit(noisy_shops(rng, own, np.arange(3000) % 200, lambda mean: 0.15 * mean), features=["x"], **POOLED)
    rows = noisy_shops(rng, own, np.resize(stores, 8000), lambda mean: 0.15 * mean)
    found = predict(model, rows, interval="prediction")
    covered = (found.lower <= rows["y"]) & (rows["y"] <= found.upper)
    assert 0.93 <= covered.mean() <= 0.97
    assert covered[found.values.argsort()].reshape(5, -1).mean(axis=1).min() >= 0.9


def test_a_group_alone_and_an_update_keep_the_shared_spread():
    own = (rng := np.random.default_rng(0)).normal(size=(2, 40))
    rows, more = (noisy_shops(rng, own, np.arange(n) % 40, lambda mean: 0.15 * mean) for n in (600, 5))
    model, asked = fit(rows, features=["x"], **POOLED), {"store": ["s000"] * 2, "x": [1, 9]}
    whole, alone, later = (
        predict(each, asked, interval="prediction") for each in (model, model.alone(0), updated(model, more))
    )
    assert alone.upper == pytest.approx(whole.upper)
    assert later.upper - later.lower == pytest.approx(whole.upper - whole.lower, rel=0.05)


def test_a_constant_spread_is_left_constant():
    own = (rng := np.random.default_rng(0)).normal(size=(2, 200))
    model = fit(noisy_shops(rng, own, np.arange(800) % 200, lambda _: 4), features=["x"], **POOLED)
    assert model.estimator.shared_spread is None
