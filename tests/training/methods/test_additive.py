"""The solver `additive`, on synthetic tables whose effects are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.errors import Invalid
from service.numerics.solvers import additive
from tests.training.tables import codes, fit, predict, table


def shop(rows, seed):
    """A wave, a line, a step by town, a pair and a gap that tells; `idle` does nothing. Then the true mean."""
    rng = np.random.default_rng(seed)
    wave, line, idle, left, right, gappy = rng.uniform(-1, 1, (6, rows))
    town, gaps = rng.choice(list("abcde"), rows), rng.random(rows) < 0.2
    mean = 2 * np.sin(4 * wave) + 1.5 * line + 1.2 * (town == "b") + 2 * left * right + 1.0 * gaps
    columns = {"wave": wave, "line": line, "idle": idle, "left": left, "right": right, "town": town.tolist()}
    return columns | {"gappy": np.where(gaps, None, gappy), "y": mean + rng.normal(0, 0.5, rows)}, mean


@pytest.fixture(scope="module")
def model():
    return fit(shop(1_500, 0)[0], solver="additive")


def kinds(model):
    return {smooth.term: smooth.kind for smooth in model.report.smooths}


def test_finds_each_effect_and_ranks_the_features(model):
    new, mean = shop(1_000, 1)
    found, report = predict(model, new), model.report
    assert np.sqrt(np.mean((found.values - mean) ** 2)) < 0.15
    wanted = {"s(wave)": "curve", "s(line)": "straight", "town": "levels", "s(left):s(right)": "pair"}
    assert kinds(model).items() >= wanted.items()
    assert list(kinds(model).values()).count("pair") == 1
    assert [entry.feature for entry in (*report.importance[:2], report.importance[-1])] == ["wave", "line", "idle"]
    assert report.importance[-1].importance < 0.03
    assert (report.rows_dropped, report.metrics.train.rows, len(report.coefficients), codes(model)) == (0, 1_500, 1, [])


def test_an_explanation_adds_up_and_its_spread_is_the_importance(model):
    found = predict(model, shop(1_500, 0)[0], explain=True)
    assert_allclose(found.baseline + found.contributions.sum(axis=1), found.values, atol=1e-12)
    spreads = dict(zip(model.schema.names, found.contributions.std(axis=0), strict=True))
    assert {entry.feature: entry.importance for entry in model.report.importance} == pytest.approx(spreads)


def test_a_row_has_the_same_bits_alone_among_many_and_with_an_interval(model):
    new = shop(50, 1)[0] | {"town": ["new", "a"] * 25, "left": [None, 0.3, 7, -7, 0.1] * 10}
    alone = [predict(model, {name: values[at : at + 1] for name, values in new.items()}).values[0] for at in range(50)]
    assert_array_equal(predict(model, new).values, alone)
    assert_array_equal(predict(model, new, interval="confidence").values, alone)
    encoded, _ = model.encoder.encode(np.array([[np.nan, 9, 0.2, np.nan, 0.5, -1, np.nan]]).T, 1)
    row = dict(zip(model.schema.names, ([None], [9], [0.2], [None], [0.5], ["new"], [None]), strict=True))
    assert_allclose(model.estimator.linear_predictor(encoded), predict(model, row).values)


def test_what_training_never_saw_gets_the_average_effect_and_a_warning(model):
    row = {name: values[:1] for name, values in shop(1, 2)[0].items()}
    for change, warned in (({"town": ["new"]}, ["new_level"]), ({"line": [None]}, ["imputed"])):
        assert [notice.code for notice in predict(model, row | change).warnings] == warned
        contributions = predict(model, row | change, explain=True).contributions
        assert contributions[0, model.schema.places[next(iter(change))]] == pytest.approx(0, abs=1e-12)
    with_gap, without = (predict(model, row | {"gappy": [value]}) for value in (None, 0.0))
    assert (with_gap.warnings, with_gap.values - without.values) == ([], pytest.approx(1, abs=0.1))
    end, far = (predict(model, row | {"line": [value]}) for value in (model.schema.feature("line").maximum, 1e12))
    assert (far.values, far.warnings[0].code) == (end.values, "extrapolation")


@pytest.mark.parametrize(
    ("family", "draw"),
    [
        ("gaussian", lambda rng, eta: 20 + 3 * eta + rng.normal(size=len(eta))),
        ("poisson", lambda rng, eta: rng.poisson(np.exp(1 + eta))),
        ("negative_binomial", lambda rng, eta: rng.negative_binomial(2, 2 / (2 + np.exp(2 + eta)))),
        ("gamma", lambda rng, eta: rng.gamma(8, np.exp(eta))),
        ("tweedie", lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2))),
        ("binomial", lambda rng, eta: np.where(eta > rng.logistic(size=len(eta)), "yes", "no").tolist()),
        ("binomial", lambda rng, eta: 1.0 * (eta > rng.logistic(size=len(eta)))),
    ],
)
def test_chooses_the_family_and_its_intervals_cover_each_fifth(family, draw):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (2, 7_000))
    data = {"a": a, "b": b, "y": draw(rng, np.sin(3 * a) + b)}
    model = fit({name: values[:2_000] for name, values in data.items()}, solver="additive")
    assert (model.report.options["family"], set(kinds(model))) == (family, {"s(a)", "s(b)"})
    if family != "binomial":
        found, y = predict(model, {"a": a[2_000:], "b": b[2_000:]}, interval="prediction"), data["y"][2_000:]
        inside = ((found.lower <= y) & (y <= found.upper))[found.values.argsort()]
        assert 0.93 < inside.mean() < 0.97
        assert inside.reshape(5, -1).mean(axis=1).min() > 0.9


def test_on_noisy_lines_pairs_stay_out_and_little_is_lost_to_least_squares():
    rng, pairs, ratios = np.random.default_rng(0), 0, []
    for _ in range(15):
        x = rng.normal(size=(8, 1_300))
        data = {f"x{at}": column for at, column in enumerate(x)} | {"y": x[:4].sum(axis=0) + rng.normal(0, 3, 1_300)}
        past = {name: values[:300] for name, values in data.items()}
        models = fit(past, solver="additive"), fit(past)
        ours, plain = (np.std((predict(model, data).values - data["y"])[300:]) for model in models)
        pairs, ratios = pairs + list(kinds(models[0]).values()).count("pair"), [*ratios, ours / plain]
    assert pairs <= 3
    assert np.mean(ratios) < 1.01


def test_a_positive_target_is_not_predicted_below_zero_nor_a_product_past_the_largest():
    rng = np.random.default_rng(0)
    a = rng.uniform(size=400)
    b, corners = 1 - a + rng.uniform(-0.2, 0.2, 400), {"a": [0, 1], "b": [-0.1, 1.1]}
    sums = fit({"a": a, "b": b, "y": a + b - 0.79}, solver="additive")
    products = fit({"a": a, "b": b, "y": np.exp(9 * (a + b))}, solver="additive")
    low = predict(sums, corners, explain=True, interval="prediction")
    assert (low.values[0], low.lower[0]) == (0, 0)
    assert_allclose(low.baseline + low.contributions.sum(axis=1), low.values, atol=1e-12)
    assert predict(products, corners).values[1] == pytest.approx(products.target.maximum)


def test_a_date_has_its_weekday_and_an_exposure_multiplies():
    rng = np.random.default_rng(0)
    days, years = np.datetime64("2024-01-01") + rng.integers(0, 400, 2_000), rng.uniform(1, 9, 2_000)
    data = {"day": days, "years": years, "y": rng.poisson(years * np.where(np.is_busday(days), 2, 6))}
    model = fit(data, formula="y ~ day + offset(log(years))", solver="additive")
    assert "s(hour(day))" not in kinds(model)
    found = predict(model, {"day": ["2026-10-02", "2026-10-03"], "years": [100, 1]})
    assert_allclose(found.values, [200, 6], rtol=0.05)


def test_a_large_table_is_searched_on_a_sample_and_fitted_on_every_row(monkeypatch):
    data, mean = shop(12_000, 0)
    data["town"][5], data["y"][5] = "rare", data["y"][5] + 3
    monkeypatch.setattr(additive, "SAMPLE_ROWS", 1_000)
    model = fit(table(data, 5_000), solver="additive")
    found = predict(model, data)
    assert (model.report.metrics.train.rows, found.warnings) == (12_000, [])
    assert np.sqrt(np.mean((found.values - mean) ** 2)) < 0.08
    assert found.values[5] - mean[5] > 1


def test_a_category_of_two_levels_is_tested_as_least_squares_would():
    rng = np.random.default_rng(0)
    arm = rng.choice(["a", "b"], 200)
    data = {"arm": arm.tolist(), "y": (arm == "b") + rng.normal(size=200)}
    (smooth,) = fit(data, solver="additive").report.smooths
    assert smooth.statistic == pytest.approx(fit(data).report.coefficients[1].statistic ** 2, rel=0.05)


def test_a_pair_that_scales_a_sharp_effect_is_followed_closely():
    def drawn(rows, rng):
        a, b = rng.uniform(-1, 1, (2, rows))
        return {"a": a, "b": b}, np.sin(7 * a) + np.sin(7 * b) + 0.5 * np.sin(7 * a) * np.sin(7 * b)

    rng = np.random.default_rng(0)
    (columns, mean), (new, wanted) = drawn(400, rng), drawn(2_000, rng)
    model = fit(columns | {"y": rng.normal(mean, 0.5)}, solver="additive")
    assert np.sqrt(np.mean((predict(model, new).values - wanted) ** 2)) < 0.17


def test_a_jump_is_placed_between_its_two_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2_000)
    model = fit({"x": x, "y": 5 * (x > 0.3) + rng.normal(0, 0.1, 2_000)}, solver="additive")
    assert_allclose(predict(model, {"x": [0.297, 0.303]}).values, [0, 5], atol=0.15)


def test_a_target_that_two_features_give_exactly_is_named_as_a_leak():
    remain, leave, other = np.random.default_rng(3).uniform(0, 1, (3, 200))
    data = {"remain": remain, "leave": leave, "other": other, "y": remain - leave}
    (leak,) = (notice for notice in fit(table(data), solver="additive").report.warnings if notice.code == "target_leak")
    assert "'remain'" in leak.message and "'leave'" in leak.message and "'other'" not in leak.message  # noqa: PT018
    assert "target_leak" not in codes(fit(table(data | {"y": remain - leave + other**9 / 1e3}), solver="additive"))


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes")])
def test_gaps_that_give_two_classes_away_are_named_as_a_leak(classes):
    rng = np.random.default_rng(5)
    works, (wage, age) = rng.random(300) < 0.6, rng.normal(size=(2, 300))
    data = {"wage": np.where(works, wage, np.nan), "age": age, "y": np.array(classes)[1 * works]}
    (leak,) = (notice for notice in fit(data, solver="additive").report.warnings if notice.code == "target_leak")
    assert "of 'wage'." in leak.message
    assert "target_leak" not in codes(fit(data | {"wage": wage + works}, solver="additive"))


def test_as_many_features_as_rows_do_not_fit_the_noise():
    rng, errors, inside = np.random.default_rng(0), [], []
    for _ in range(4):
        x = rng.integers(4, size=(40, 540))
        data = {f"x{at}": column for at, column in enumerate(x)} | {"y": x[0] - 2 + rng.normal(0, 0.3, 540)}
        model = fit({name: values[:40] for name, values in data.items()}, solver="additive")
        found = predict(model, data, interval="prediction")
        errors.append((found.values - data["y"])[40:])
        inside.append(((found.lower < data["y"]) & (data["y"] < found.upper))[40:])
    assert np.std(errors) < 0.4
    assert np.mean(inside) > 0.93


def test_a_number_that_jumps_keeps_its_curve_and_a_named_code_gets_levels():
    rng = np.random.default_rng(0)
    size, store, item = rng.integers(8, size=(3, 400))
    data = {"size": size, "store": store, "item_07": item, "y": size % 2 + rng.normal(0, 0.1, 400)}
    assert kinds(fit(data, solver="additive", options={"pairs": 0})).keys() == {"s(size)", "store", "s(item_07)"}


def test_a_weight_counts_as_precision():
    rng = np.random.default_rng(0)
    x, w = rng.uniform(-1, 1, 600), np.tile([1e4, 1], 300)
    model = fit(
        {"x": x, "w": w, "y": np.sin(2 * x) + rng.normal(size=600) / np.sqrt(w)}, solver="additive", weights="w"
    )
    found = predict(model, {"x": [0.5, 0.5], "w": [1e4, 1]}, interval="prediction")
    assert_allclose(found.values, np.sin(1), atol=0.01)
    assert_allclose(found.upper - found.values, [0.02, 2], rtol=0.25)


@pytest.mark.parametrize(
    ("data", "wanted"),
    [
        ({"x": [1], "y": [2]}, [2]),
        ({"x": [1, 1, 1, 1], "g": ["a"] * 4, "y": [-1, 2, 3, 4]}, [2] * 4),
        ({"x": np.arange(40.0), "y": np.zeros(40)}, np.zeros(40)),
        ({"x": 1e9 + np.arange(40.0), "y": 3e-9 * np.arange(40.0) - 1e-8}, 3e-9 * np.arange(40.0) - 1e-8),
        ({"x": 1e-30 * np.arange(40.0), "y": 1e12 + np.arange(40.0)}, 1e12 + np.arange(40.0)),
        ({"x": np.arange(40.0), "y": ["a"] * 20 + ["b"] * 20}, [0] * 20 + [1] * 20),
    ],
)
def test_odd_tables_are_fitted(data, wanted):
    found = predict(fit(data, solver="additive", features=[name for name in data if name != "y"]), data)
    assert_allclose(found.values, wanted, rtol=0, atol=1e-3 * np.ptp(wanted) + 1e-13)


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"target": "town"}, "wrong_class_count"),
        ({"options": {"family": "gamma"}}, "target_out_of_range"),
        ({"options": {"family": "binomial"}}, "target_out_of_range"),
        ({"missing": "error"}, "missing_value"),
        ({"degree": 2}, "invalid_option"),
        ({"group_by": ["town"]}, "invalid_option"),
        ({"formula": "y ~ left * right"}, "invalid_formula"),
    ],
)
def test_what_it_cannot_do_is_refused(request_, code):
    with pytest.raises(Invalid) as raised:
        fit(shop(60, 0)[0], solver="additive", **request_)
    assert raised.value.code == code
