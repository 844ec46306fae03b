import numpy as np
import pytest

from service.errors import Invalid
from service.limits import Limits
from tests.training.tables import MemoryPartition, codes, estimates, fit, predict, table


def test_missing_values_drop_rows_and_the_levels_only_they_had():
    data = {"x": [1, 2, None, 4, 5, 7], "g": ["b", "c", "a", None, "c", "b"], "y": [1, 12, 3, 4, 15, 7]}
    model = fit(data, features=["x", "g"])
    assert estimates(model) == pytest.approx({"(intercept)": 0, "x": 1, "g=c": 10}, abs=1e-14)
    assert (model.report.rows_dropped, model.report.metrics.train.rows) == (2, 4)
    assert "rows_dropped" in codes(model)


def test_imputation_is_learned_once_and_applied_when_predicting():
    data = {"x": [1, 2, None, 4, 5, 9], "g": ["b", "c", "c", None, "c", "b"], "y": [1, 12, 3, 4, 15, None]}
    model = fit(table(data, 2), missing="impute")
    assert (model.report.imputed, model.report.rows_dropped) == ({"x": 3, "g": "c"}, 1)
    filled = fit({"x": [1, 2, 3, 4, 5], "g": list("bcccc"), "y": data["y"][:5]})
    assert estimates(model) == pytest.approx(estimates(filled))
    answer = predict(model, {"x": [None], "g": [None]})
    assert answer.values == pytest.approx(predict(filled, {"x": [3], "g": ["c"]}).values)
    assert [notice.code for notice in answer.warnings] == ["imputed"]


def test_of_two_correlated_features_the_later_is_dropped_and_no_longer_needed():
    a, b, noise, y = np.random.default_rng(0).standard_normal((4, 80))
    close = 1e6 - a + 0.1 * noise
    model = fit({"a": a, "b": b, "close": close, "y": y}, max_correlation=0.9)
    (dropped,) = model.report.dropped_features
    assert (dropped.feature, dropped.beside) == ("close", "a")
    assert dropped.correlation == pytest.approx(np.corrcoef(a, close)[0, 1])
    assert estimates(model) == estimates(fit({"a": a, "b": b, "y": y}))


def test_terms_are_named_and_ordered_as_the_features_are():
    rng = np.random.default_rng(0)
    data = {
        "size": rng.choice([10, 2, 0.5], 60),
        "x": rng.random(60),
        "g": rng.choice(["u", "v"], 60),
        "y": rng.random(60),
    }
    model = fit(data, features=["x", "size", "g"], categorical=["size"], degree=2, interactions=True)
    assert " ".join(estimates(model)) == (
        "(intercept) x x^2 size=2 size=10 g=v x:size=2 x:size=10 x:g=v size=2:g=v size=10:g=v"
    )
    spellings = predict(model, {"x": [1, 1, 1], "size": [2, 2.0, "2.00"], "g": ["u", "u", "u"]}).values
    assert len(set(spellings)) == 1


def test_limits_on_levels_and_terms():
    data = {"a": range(30), "b": np.arange(30) % 7, "y": np.arange(30) % 4}
    with pytest.raises(Invalid, match=r"'a'.*FITLINE_MAX_LEVELS"):
        fit(data, categorical=["a"], limits=Limits(max_levels=29))
    with pytest.raises(Invalid, match=r"have 13 terms.*FITLINE_MAX_TERMS"):
        fit(data, categorical=["b"], interactions=True, limits=Limits(max_terms=12))


def test_no_usable_row_is_a_clear_error():
    with pytest.raises(Invalid, match="No row is usable"):
        fit({"a": [1, None], "b": [None, 2], "y": [1, 2]}, features=["a", "b"])


@pytest.mark.parametrize("origin", [0, 100, 2**40])
def test_training_errors_keep_their_digits_wherever_the_features_lie(origin, monkeypatch):
    apart = MemoryPartition.read
    monkeypatch.setattr(MemoryPartition, "read", lambda *asked: np.array(apart(*asked)))  # as a stored table's numbers
    rng = np.random.default_rng(0)
    x, weights = rng.integers(-9, 10, (2, 40_000)), rng.integers(1, 4, 40_000)
    y = np.array([0.3, -0.7]) @ x + rng.standard_normal(40_000)
    model = fit(table({"a": x[0] + origin, "b": x[1] + origin, "w": weights, "y": y}, 15_000), weights="w")
    design, roots = np.column_stack([np.ones(len(y)), *x]), np.sqrt(weights)
    residuals = y - design @ np.linalg.lstsq(design * roots[:, None], y * roots)[0]
    train = model.report.metrics.train
    assert train.rss == pytest.approx(weights @ residuals**2, rel=1e-13)
    assert train.mae == pytest.approx(np.average(np.abs(residuals), weights=weights), rel=1e-13)


@pytest.mark.parametrize("towns", [["t00"], ["t00", "t07", "t59"]])
def test_a_large_categorys_contribution_is_its_effect_less_the_mean_effect(towns):
    rng = np.random.default_rng(2)
    town, x, effects = np.arange(600) % 60, rng.normal(size=600), rng.normal(size=60)
    model = fit({"town": [f"t{at:02}" for at in town], "x": x, "y": effects[town] + 2 * x})
    found = predict(model, {"town": towns, "x": [1.0] * len(towns)}, explain=True).contributions
    expected = [[effects[int(name[1:])] - effects.mean(), 2 * (1 - x.mean())] for name in towns]
    np.testing.assert_allclose(found, expected, atol=1e-12)
