"""The same questions, asked of a fit alone, of that fit as one group, and of it among very different groups."""

from dataclasses import asdict, is_dataclass

import numpy as np
import pytest
from scipy import signal

from service.errors import Invalid
from service.evaluation.evaluate import evaluate
from service.limits import Limits
from service.monitoring.expectation import start_monitor
from service.monitoring.scoring import score_new_rows
from service.rows.passes import LocalPasses
from service.serving.forecast import forecast_ahead
from tests.training.tables import codes, fit, predict, table

ROWS, LATER = 160, 30
# The seasons of a series follow its calendar, and whole numbers have none.
SERIES = {"time": "t", "season": 7}
KINDS = {
    "least squares": {"formula": "y ~ x + z + kind", "weights": "w"},
    "log target": {"formula": "log(y) ~ ns(x, df=3) + kind"},
    "conditions": {"formula": "y ~ pmax(x, 2) + I(kind == 'b' & z > 0)"},
    "exact": {"formula": "exact ~ x + z"},
    "errors that follow each other": {"formula": "drifting ~ x"},
    "ridge": {"formula": "y ~ x + z", "solver": "ridge"},
    "ridge with its alpha": {"formula": "y ~ x + z + kind", "solver": "ridge", "options": {"alpha": 3}},
    "quantile": {"formula": "y ~ x", "solver": "quantile", "options": {"quantile": 0.9}},
    "huber": {"formula": "y ~ x + kind", "solver": "huber", "options": {"tolerance": 1e-11}},
    "poisson": {"formula": "count ~ x + kind", "solver": "poisson"},
    "negative binomial": {"formula": "count ~ x", "solver": "negative_binomial"},
    "gamma": {"formula": "y ~ x", "solver": "gamma"},
    "two classes": {"formula": "sold ~ x + z"},
    "separated classes": {"formula": "high ~ x"},
    "three classes": {"formula": "band ~ x"},
    "automatic series": {"target": "drifting", **SERIES},
    "series with inputs": {"target": "drifting", "features": ["x", "kind"], **SERIES},
    "series formula": {"formula": "drifting ~ lag(drifting) + ns(x, df=3) + kind", **SERIES},
    "series far from zero": {"formula": "drifting ~ lag(drifting) + poly(far, 2)", **SERIES},
    "series huber": {"formula": "y ~ lag(y) + x", "solver": "huber", "options": {"tolerance": 1e-11}, **SERIES},
    "series quantile": {"formula": "y ~ lag(y) + x", "solver": "quantile", "options": {"quantile": 0.9}, **SERIES},
}


def store(name, seed, scale=1.0, kinds="bc"):
    """Synthetic rows of one store. The others are far larger or smaller, and have a level that it lacks."""
    rng, rows = np.random.default_rng(seed), ROWS + LATER
    x, z, noise = rng.uniform(1, 4, rows), rng.normal(size=rows), rng.normal(size=rows)
    kind = rng.choice(list(kinds), rows)
    score = x - 2.5 + rng.logistic(size=rows)
    return {
        "store": np.full(rows, name),
        "t": np.arange(rows),
        "day": np.datetime64("2024-01-01") + np.arange(rows),
        "x": x * scale,
        "z": z,
        "far": 1e6 + z,
        "kind": kind,
        "w": rng.uniform(0.5, 2, rows),
        "y": scale * (20 + 3 * x + z + (kind == "c") + noise),
        "exact": 3 * x * scale + 1,
        "drifting": scale * (50 + 2 * x + z**2 + signal.lfilter([1], [1, -0.8], noise)),
        "count": rng.negative_binomial(3, 3 / (3 + np.exp(0.5 * x))),
        "sold": np.where(score > 0, "yes", "no"),
        "high": np.where(x > 2.5, "yes", "no"),
        "band": np.array(["low", "mid", "top"])[np.digitize(score, [-1, 1])],
    }


def rows_of(stores, rows):
    """The stores' rows, day by day."""
    return {name: np.stack([each[name][rows] for each in stores], axis=1).ravel() for name in stores[0]}


def numbers(record):
    fields = asdict(record) if is_dataclass(record) else dict(record or {})
    return {name: value for name, value in fields.items() if isinstance(value, int | float)}


def assert_same(got, expected, what):
    assert numbers(got) == pytest.approx(numbers(expected), rel=1e-6, abs=1e-8), what


def answers(model, rows, interval):
    found = predict(model, rows, interval=interval)
    refused = {row: fault.code for fault in reversed(found.faults) for row in fault.rows.tolist()}
    figures = [found.values, found.lower, found.upper, found.probabilities]
    kept = [np.delete(figure, list(refused), axis=0) for figure in figures if figure is not None]
    return refused, kept, [notice.code for notice in found.warnings]


def three_stores(seed):
    return [store("huge", seed + 1, 1e4, "abc"), store("ours", seed), store("tiny", seed + 2, 1e-3, "ab")]


@pytest.fixture(scope="module")
def stores():
    return three_stores(0)


@pytest.mark.parametrize(
    ("seed", "validation"), [(0, {"folds": 2, "seed": 5}), (10, {"holdout": 0.3})], ids=["folds", "holdout"]
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_says_the_same_alone_as_one_group_and_among_others(kind, seed, validation):
    stores = three_stores(seed)
    ours, past, later = stores[1:2], slice(ROWS), slice(ROWS, None)
    asked = KINDS[kind] | {"validation": validation}
    alone = fit(table(rows_of(ours, past), 70), **asked)
    as_one = fit(table(rows_of(ours, past), 70), group_by=["store"], **asked)
    among = fit(table(rows_of(stores, past), 70), group_by=["store"], **asked)

    assert_same(as_one.report.metrics.test, alone.report.metrics.test, "pooled")
    assert sorted(set(codes(as_one))) == sorted(set(codes(alone)))
    new = rows_of(ours, later)
    odd = {name: values[:4].copy() for name, values in new.items()}
    odd["x"][1] = 50
    interval = "prediction" if alone.report.metrics.test.coverage or alone.conformal else None
    for model, group in ((as_one, 0), (among, 1)):
        own = model.alone(group).report
        assert [c.term for c in own.coefficients] == [c.term for c in alone.report.coefficients]
        for got, expected in zip(own.coefficients, alone.report.coefficients, strict=True):
            assert_same(got, expected, got.term)
        assert_same(own.metrics.train, alone.report.metrics.train, "train")
        assert_same(own.metrics.test, alone.report.metrics.test, "test")
        assert (set(own.warnings), own.equation) == (set(alone.report.warnings), alone.report.equation)

        timeless = {name: values for name, values in odd.items() if name != "t"}
        (refused, figures, warned), expected = answers(model, timeless, interval), answers(alone, timeless, interval)
        assert (refused, warned) == (expected[0], expected[2])
        for got, wanted in zip(figures, expected[1], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-9)
        for score in (
            lambda each: evaluate(each, table(new), LocalPasses(), Limits()),
            lambda each: score_new_rows(each, start_monitor(each), table(new), LocalPasses(), Limits()).sums.figures(),
        ):
            assert_same(score(model), score(alone), "new rows")
    if "kind" in alone.schema.places:
        assert answers(among, timeless | {"kind": ["b", "b", "a", "c"]}, None)[0] == {2: "unknown_category"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_comparison_is_the_same_alone_and_as_one_group(kind, stores):
    data, asked = table(rows_of(stores[1:2], slice(ROWS))), KINDS[kind]
    target = asked.get("target") or asked["formula"].split()[0].removeprefix("log(").removesuffix(")")
    simpler = {"formula": f"{target} ~ z"} | {name: asked[name] for name in SERIES if name in asked}
    grouped, asked = {"group_by": ["store"]}, asked | {"promote": "if_better"}
    plain_rival, grouped_rival = fit(data, **simpler), fit(data, **simpler, **grouped)
    found = [
        fit(data, live_model=rival, **asked, **own).report.comparison
        for own, rival in (({}, plain_rival), (grouped, plain_rival), ({}, grouped_rival))
    ]
    for other in found[1:]:
        assert other.metric == found[0].metric
        assert_same(other, found[0], "comparison")
    assert found[0].metric == {"quantile": "pinball", "poisson": "deviance"}.get(asked.get("solver"), found[0].metric)


@pytest.mark.parametrize(
    ("kind", "warning", "figures"),
    [
        ("exact", "target_leak", ["coverage"]),
        ("errors that follow each other", "autocorrelated_errors", ["coverage"]),
        ("separated classes", "penalised", ["deviance", "auc"]),
        ("gamma", None, ["deviance", "coverage"]),
    ],
)
def test_groups_get_the_warnings_and_held_out_figures_of_a_plain_fit(stores, kind, warning, figures):
    model = fit(rows_of(stores, slice(ROWS)), group_by=["store"], validation={"folds": 3}, **KINDS[kind])
    assert warning in [None, *codes(model)]
    for metrics in (model.report.metrics.test, model.results.metrics_of(1)["test"]):
        assert all(getattr(metrics, name) is not None for name in figures)


def test_a_forecast_is_implausible_by_its_own_series():
    steps = np.arange(40)
    growing, flat = 2 * 1.23**steps + np.sin(steps), 1e9 + np.cos(steps)
    data = {"g": ["small"] * 40 + ["vast"] * 40, "t": np.tile(steps, 2), "y": np.append(growing, flat)}
    model = fit(data, formula="y ~ lag(y)", time="t", group_by=["g"])
    found = forecast_ahead(model, np.zeros((55, 0)), np.zeros(55, int), None, 0.95).prediction
    assert 1e8 < found.values[-1] < 1e9
    assert [notice.code for notice in found.warnings] == ["implausible_forecast", "beyond_horizon"]


def test_a_series_is_not_scored_on_a_level_that_its_group_lacks(stores):
    model = fit(rows_of(stores, slice(ROWS)), group_by=["store"], **KINDS["series with inputs"])
    new = rows_of(stores[1:2], slice(ROWS, None))
    new["kind"][-1] = "a"
    assert evaluate(model, table(new), LocalPasses(), Limits()).rows_dropped == 1
    with pytest.raises(Invalid, match="Step 1 where 'store' is 'ours': in its group, 'kind' is 'a'"):
        forecast_ahead(model, np.array([[2.0, 0]]), np.array([1]), None, 0.95)
