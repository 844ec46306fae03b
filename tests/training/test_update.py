import numpy as np
import pytest

from service.analysis.anova import anova
from service.errors import Invalid
from service.limits import Limits
from service.model.predictor import Predictor
from service.model.storage import codec
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.training.tables import estimates, figures, fit, predict, table


def batch(seed, levels="bcd", rows=60, noise=1.0):
    rng = np.random.default_rng(seed)
    x, g = 1e6 + rng.normal(seed, 1, rows), rng.choice(list(levels), rows)
    y = 2 * (x - 1e6) + (g == "c") + noise * rng.standard_normal(rows)
    return {"x": x, "g": g, "y": y, "w": rng.uniform(0.5, 2, rows)}


def joined(*batches):
    return {name: np.concatenate([part[name] for part in batches]) for name in batches[0]}


def updated(model, *batches, **options):
    for part in batches:
        model = codec.decode(codec.encode(update(model, table(part, 25), LocalPasses(), Limits(), **options)))
    return model


def assert_same(model, refit):
    for field in ("estimate", "std_error"):
        assert list(estimates(model, field)) == list(estimates(refit, field))
        for term, value in estimates(refit, field).items():
            assert estimates(model, field)[term] == (None if value is None else pytest.approx(value, rel=1e-8, abs=0))
    assert figures(model, "mae") == pytest.approx(figures(refit, "mae"), rel=1e-8)
    assert model.report.metrics.train.mae is None


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"weights": "w", "degree": 2, "interactions": True},
        {"solver": "svd", "intercept": False, "features": ["g", "w"]},
        {"solver": "normal_equation", "weights": "w"},
        {"solver": "gradient_descent"},
        {"solver": "ridge", "options": {"alpha": 3}, "weights": "w"},
        {"solver": "total_least_squares", "features": ["x", "w"]},
    ],
)
def test_an_update_equals_a_refit(fields):
    batches = [batch(0), batch(1, rows=1), batch(2), batch(3, "cd")]
    assert_same(updated(fit(batches[0], **fields), *batches[1:]), fit(joined(*batches), **fields))


def test_a_nearly_exact_fit_keeps_its_small_residuals():
    batches = [batch(seed, noise=1e-7) for seed in range(3)]
    rss = [model.report.metrics.train.rss for model in (updated(fit(batches[0]), *batches[1:]), fit(joined(*batches)))]
    assert rss[0] == pytest.approx(rss[1], rel=1e-7, abs=0)


@pytest.mark.parametrize(("levels", "fields"), [("bz", {"interactions": True}), ("acz", {}), ("ABCDEFGHIJKLMN", {})])
def test_a_new_level_is_taken_in(levels, fields):
    old, new = batch(0), batch(1, levels)
    model = updated(fit(old, **fields), new)
    assert_same(model, fit(joined(old, new), **fields))
    assert predict(model, new).warnings == []


def test_a_new_baseline_under_interactions_is_refused_by_name():
    with pytest.raises(Invalid, match="'a' as new in 'g'"):
        updated(fit(batch(0), interactions=True), batch(1, "ab"))


def test_new_rows_can_make_a_dependent_term_independent():
    old, new = batch(0), batch(1)
    old |= {"w": old["x"] - 1e6, "c": np.full(60, 0.1)}
    new["c"] = new["w"] ** 2
    model = fit(old)
    assert (estimates(model)["w"], estimates(model)["c"]) == (None, None)
    assert_same(updated(model, new), fit(joined(old, new)))


def test_forgetting_is_a_weight_on_the_past():
    batches = [batch(seed) | {"w": np.full(60, 0.5 ** (2 - seed))} for seed in range(3)]
    model = updated(fit(batches[0], features=["x", "g"]), *batches[1:], forgetting=0.5)
    assert estimates(model) == pytest.approx(estimates(fit(joined(*batches), weights="w")), rel=1e-10)
    train = model.report.metrics.train
    assert (train.rows, train.df_residual, train.aic) == (180, 105 - 4, None)


def test_what_cannot_be_updated_exactly_is_null():
    model = updated(fit(batch(0), validation={"folds": 3}, options={"standard_errors": "hc3"}), batch(1))
    assert model.report.metrics.test is None
    assert set(estimates(model, "std_error").values()) == {None}
    with pytest.raises(Invalid, match="an update sees only the new"):
        anova(model)
    with pytest.raises(Invalid, match="an update sees only the new"):
        Predictor(model).check("confidence", 0.95, explain=False)


def test_other_solvers_ask_for_a_refit():
    with pytest.raises(Invalid, match="fit again"):
        updated(fit(batch(0), solver="lasso"), batch(1))


@pytest.mark.parametrize("options", [{"alpha": 1}, {}], ids=["stacked", "chosen"])
@pytest.mark.parametrize("group_by", [[], ["g"]], ids=["plain", "grouped"])
def test_an_update_keeps_the_intervals_from_held_out_errors(options, group_by):
    asked = {"features": ["x"], "solver": "ridge", "options": options, "weights": "w", "group_by": group_by}
    model, rows = fit(batch(0, rows=400), validation={"folds": 2}, **asked), batch(1, rows=6)
    before, after = (predict(each, rows, interval="prediction") for each in (model, updated(model, batch(1))))
    assert not after.faults
    assert after.upper - after.lower == pytest.approx(before.upper - before.lower, rel=0.05)
    assert after.values.tolist() != before.values.tolist()
