"""Each group's result is that of a fit on its rows alone."""

import copy
import json
import random
import re
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from functools import reduce
from operator import getitem

import numpy as np
import pytest

from service.errors import Invalid
from service.evaluation.evaluate import evaluate
from service.limits import Limits
from service.model.predictor import Predictor
from service.model.storage import codec
from service.model.storage.consistency import check_consistent
from service.monitoring.expectation import start_monitor
from service.monitoring.scoring import score_new_rows
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.training.tables import codes, fit, predict, table

TRIES = 200
STORES = ["plain", "correlated", "constant", "no_baseline", "one_level", "collinear", "two_rows", "one_row", "exact"]


def outcomes(rng, x, trials, spread):
    """Targets for the families, which with `spread` vary more than Poisson's or the binomial's do."""
    eta = 0.3 * (x - x.mean()) + spread * rng.normal(size=len(x))
    chance, count = 1 / (1 + np.exp(-eta)), rng.poisson(4 * np.exp(eta))
    sold, share = np.where(rng.random(len(x)) < chance, "yes", "no"), rng.binomial(5 * trials, chance) / (5 * trials)
    return {
        "count": count,
        "amount": count * rng.gamma(9, size=len(x)),
        "sold": sold,
        "share": share,
        "trials": 5 * trials,
    }


def stores(seed=0, names=STORES):
    """Synthetic, with a store for each way in which a group can differ from the others."""
    rng, parts = np.random.default_rng(seed), []
    for at, name in enumerate(names):
        rows = {"two_rows": 2, "one_row": 1}.get(name, 40 + at)
        x, z = rng.uniform(1, 3 + at, rows), rng.normal(100 * at, 2, rows)
        z = {"correlated": x + rng.normal(0, 0.1, rows), "constant": np.full(rows, 7.1), "collinear": 2 * x}.get(
            name, z
        )
        kind = rng.choice({"no_baseline": ["b", "c"], "one_level": ["c"]}.get(name, ["a", "b", "c"]), rows)
        kind[0] = "c"
        y = 20 + at * x + 0.01 * z + (kind == "c") + rng.normal(size=rows) * (name != "exact")
        day, weight = rng.integers(1, 4, rows), rng.uniform(0.5, 2, rows)
        parts.append({"store": [name] * rows, "x": x, "z": z, "kind": kind, "day": day, "w": weight, "y": y})
        parts[-1] |= outcomes(np.random.default_rng([seed, at]), x, day, spread=at % 2)
    order = rng.permutation(sum(len(part["y"]) for part in parts))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def rows_of(data, store):
    return {name: column[data["store"] == store] for name, column in data.items()}


def numbers(record):
    fields = asdict(record) if is_dataclass(record) else dict(record)
    return {name: value for name, value in fields.items() if isinstance(value, int | float)}


def assert_same_report(got, expected):
    assert [(c.term, c.label) for c in got.coefficients] == [(c.term, c.label) for c in expected.coefficients]
    for ours, theirs in zip(got.coefficients, expected.coefficients, strict=True):
        assert numbers(ours) == pytest.approx(numbers(theirs), rel=1e-7, abs=1e-9), ours.term
    assert numbers(got.metrics.train) == pytest.approx(numbers(expected.metrics.train), rel=1e-7, abs=1e-9)


def assert_same_answers(grouped, alone, rows, **options):
    ours, theirs = predict(grouped, rows, **options), predict(alone, rows, **options)
    refused = [{row: f.code for f in reversed(p.faults) for row in f.rows.tolist()} for p in (ours, theirs)]
    assert refused[0] == refused[1]
    answered = np.delete(np.arange(len(rows["x"])), list(refused[0]))
    for name in ("values", "lower", "upper", "baseline", "contributions", "probabilities"):
        if (expected := getattr(theirs, name)) is not None:
            got = getattr(ours, name)[answered]
            got = got[:, [grouped.schema.places[f] for f in alone.schema.names]] if name == "contributions" else got
            np.testing.assert_allclose(got, expected[answered], rtol=1e-7, atol=1e-7, err_msg=name)
    assert ours.warnings == theirs.warnings


def assert_as_alone(model, store, alone, data):
    group = [model.groups.show(at)["store"] for at in range(len(model.groups))].index(store)
    own = model.alone(group)
    assert_same_report(own.report, alone.report)
    for name in ("theta", "standard_errors"):
        assert own.report.options.get(name) == pytest.approx(alone.report.options.get(name))
    assert set(own.report.warnings) <= set(alone.report.warnings)
    assert set(codes(alone)) - set(codes(own)) <= {"rows_dropped", "zero_weights", "imputation_kept"}
    rows = rows_of(data, store)
    rows = {name: np.concatenate([column[:6]] * 3) for name, column in rows.items()}
    third = len(rows["x"]) // 3
    # Beside training rows: new combinations within the ranges, and values past them.
    rows["z"][third:] = rows["z"][third:][::-1]
    rows["x"][-third:] += 50
    interval = "prediction" if alone.estimator.has_interval("prediction") else None
    for ours in (model, own):
        assert_same_answers(ours, alone, rows, interval=interval, explain=True)
    if alone.estimator.has_interval("confidence"):
        assert_same_answers(model, alone, rows, interval="confidence", level=0.8)


@pytest.mark.parametrize(
    "asked",
    [
        {"features": ["x", "z"]},
        {"features": ["x", "z", "kind", "day"], "categorical": ["day"], "weights": "w"},
        {"formula": "log(y) ~ log(x) * kind + offset(x / 10) + C(day)"},
        {"formula": "y ~ 0 + kind + poly(x, 2) + z"},
        {"formula": "y ~ x * z + C(kind, ref='c')", "weights": "w"},
        {"formula": "y ~ ns(x, df=3) + kind"},
        {"features": ["x", "kind"], "solver": "ridge", "options": {"alpha": 0.3}},
        {"formula": "y ~ x * z + kind + offset(w)", "solver": "ridge", "options": {"alpha": 2}, "weights": "w"},
        {"formula": "y ~ 0 + x + z + kind", "solver": "ridge", "options": {"alpha": 2}},
        {"features": ["x", "z"], "solver": "ridge", "options": {"alpha": 5}, "standardize": False},
        {"features": ["x", "z"], "options": {"standard_errors": "cluster", "cluster": ["day"]}},
        {"formula": "y ~ x + kind + offset(log(w))", "solver": "gamma"},
        {"formula": "y ~ x * z + kind", "options": {"standard_errors": "hc3"}, "weights": "w"},
        {"formula": "sqrt(amount) ~ 0 + x + offset(w)", "options": {"standard_errors": "hc3"}},
        {"formula": "count ~ ns(log(x), df=2) * w + ns(day, df=2)", "solver": "poisson"},
        {"formula": "sold ~ x + z + kind"},
        {"formula": "sold ~ x * z + offset(w)", "solver": "logistic", "options": {"alpha": 0.5}, "weights": "w"},
        {"formula": "count ~ x + z + kind + offset(log(w))", "solver": "poisson"},
        {"formula": "count ~ 0 + kind + x", "solver": "poisson", "options": {"standard_errors": "hc3"}, "weights": "w"},
        {"formula": "count ~ x + z", "solver": "negative_binomial"},
        {"formula": "amount ~ poly(x, 2)", "solver": "tweedie", "weights": "w"},
        {"formula": "share ~ x", "solver": "binomial", "weights": "trials"},
        {"formula": "share ~ x", "solver": "binomial"},
        {"formula": "count ~ x", "solver": "poisson", "options": {"standard_errors": "quasi"}},
        {"formula": "y ~ x * z + kind + offset(w)", "solver": "huber", "options": {"tolerance": 1e-11}, "weights": "w"},
        {"formula": "log(y) ~ 0 + x + kind", "solver": "bisquare", "options": {"tolerance": 1e-11, "tuning": 4}},
    ],
    ids=str,
)
def test_each_group_equals_a_fit_on_its_rows_alone(asked):
    data = stores()
    model = fit(table(data, 100), group_by=["store"], **asked)
    failures = {model.groups.show(group)["store"]: notice for group, notice in model.groups.failures.items()}
    for store in STORES:
        if store in failures:
            with pytest.raises(Invalid, match=re.escape(failures[store].message)):
                fit(rows_of(data, store), **asked)
        else:
            assert_as_alone(model, store, fit(rows_of(data, store), **asked), data)


def test_a_groups_penalty_is_chosen_as_it_is_alone_where_rows_are_left_out():
    data, asked = stores(names=["plain", "correlated"]), {"features": ["x", "z"], "solver": "ridge", "weights": "w"}
    data["y"][::7], data["w"][3::11] = np.nan, 0
    model = fit(table(data, 30), group_by=["store"], **asked)
    assert [codes(model).count(code) for code in ("rows_dropped", "zero_weights")] == [1, 1]
    for store in ("plain", "correlated"):
        assert_as_alone(model, store, fit(rows_of(data, store), **asked), data)


def test_large_groups_are_fitted_on_threads_to_the_same_model(monkeypatch):
    asked = {"group_by": ["store"], "features": ["x", "kind"], "solver": "lasso", "options": {"alpha": 0.03}}
    in_turn = fit(stores(), **asked)
    monkeypatch.setattr("service.training.methods.by_group.members._LARGE_GROUP_CELLS", 0)
    threaded = fit(stores(), **asked)
    assert threaded.estimator.members == in_turn.estimator.members
    assert threaded.results.coefficients.entries() == in_turn.results.coefficients.entries()


def test_only_dependent_terms_keep_a_group_out_of_the_stack():
    model = fit(stores(), group_by=["store"], features=["x", "z", "kind"])
    assert {model.groups.show(group)["store"] for group in model.estimator.members} == {"collinear", "two_rows"}
    assert {"constant_term", "collinear_term", "no_residual_freedom"} <= set(codes(model))


@pytest.mark.parametrize(
    ("asked", "apart"),
    [
        ({"solver": "ridge", "options": {"alpha": 1}}, {"collinear"}),
        ({"target": "count", "solver": "negative_binomial"}, {"collinear"}),
        ({"solver": "huber"}, {"collinear", "exact"}),
    ],
    ids=["ridge", "negative_binomial", "huber"],
)
def test_other_solvers_leave_only_odd_groups_out_of_the_stack(asked, apart):
    model = fit(stores(), group_by=["store"], features=["x", "z", "kind"], **asked)
    assert {model.groups.show(group)["store"] for group in model.estimator.members} - {"one_row", "two_rows"} == apart


@pytest.mark.parametrize("solver", ["huber", "bisquare"])
def test_stacked_robust_fits_withstand_a_wild_target_and_mostly_zeros(solver):
    data, asked = stores(names=["plain", "wild", "zeros"]), {"formula": "y ~ x", "solver": solver}
    data["y"][np.argmax(data["store"] == "wild")] = 1e12
    data["y"][np.flatnonzero(data["store"] == "zeros")[8:]] = 0
    model = fit(data, group_by=["store"], options={"tolerance": 1e-11}, **asked)
    assert [model.groups.show(group)["store"] for group in model.estimator.members] == ["zeros"]
    assert_same_report(model.alone(1).report, fit(rows_of(data, "wild"), options={"tolerance": 1e-11}, **asked).report)
    assert "exact_fit" in codes(model.alone(2))


def test_stacked_hc3_intervals_follow_each_groups_own_spread():
    rng, asked = np.random.default_rng(0), {"formula": "y ~ x", "options": {"standard_errors": "hc3"}}
    store, x = rng.choice(["even", "rising", "falling"], 900), rng.uniform(1, 9, 900)
    y = 5 * x + rng.normal(size=900) * np.select([store == "rising", store == "falling"], [x, 10 - x], 1)
    model = fit(data := {"store": store, "x": x, "z": x, "y": y}, group_by=["store"], **asked)
    assert (model.estimator.members, sorted(model.estimator.spreads)) == ({}, [1, 2])
    for name in ("even", "rising", "falling"):
        assert_as_alone(model, name, fit(rows_of(data, name), **asked), data)


def test_a_level_that_a_group_lacks_is_refused_in_that_group_only():
    for solver in ("auto", "quantile"):
        model = fit(stores(names=STORES[:4]), group_by=["store"], features=["x", "kind"], solver=solver)
        (fault,) = predict(model, {"store": ["plain", "no_baseline"], "x": [2, 2], "kind": ["a", "a"]}).faults
        assert (fault.code, fault.rows.tolist()) == ("unknown_category", [1])
        assert "Its levels are 'b', 'c'" in fault.describe(1)


@pytest.mark.parametrize(
    "asked",
    [
        {"features": ["x", "kind"]},
        {"formula": "log(y) ~ ns(x, df=3) + x:w + z + kind"},
        {"formula": "y ~ x + kind", "solver": "gamma"},
    ],
    ids=str,
)
def test_gaps_are_filled_from_the_groups_own_rows(asked):
    data = stores(names=[*STORES[:4], "empty"])
    data["x"][data["store"] == "empty"], data["z"][::5] = np.nan, np.nan
    data["x"][::7], data["kind"] = np.nan, np.where(np.arange(len(data["x"])) % 9, data["kind"], None)
    asked = asked | {"missing": "impute"}
    model = fit(table(data, 60), group_by=["store"], **asked)
    assert ([f.code for f in model.report.groups.failures], model.estimator.members) == (["empty_column"], {})
    for store in STORES[:4]:
        alone, rows = (
            fit(rows_of(data, store), **asked),
            {"store": [store], "x": [None], "kind": [None], "z": [None], "w": [1]},
        )
        assert_as_alone(model, store, alone, {k: v[~np.isnan(data["x"] + data["z"])] for k, v in data.items()})
        assert_same_answers(model, alone, rows, interval="prediction")


def test_a_classifier_for_each_group_has_only_its_own_classes():
    data = stores(names=["plain", "no_baseline", "one_level"])
    model = fit(data, group_by=["store"], target="kind", features=["x"])
    assert [failure.code for failure in model.report.groups.failures] == ["wrong_class_count"]
    for store, classes in (("plain", [0, 1, 2]), ("no_baseline", [1, 2])):
        rows = rows_of(data, store)
        ours, theirs = predict(model, rows), predict(fit(rows, target="kind", features=["x"]), rows)
        np.testing.assert_allclose(ours.probabilities[:, classes], theirs.probabilities)
        assert ours.values.tolist() == [classes[at] for at in theirs.values]


@pytest.mark.parametrize(
    ("solver", "validation"),
    [
        ({"solver": "auto"}, {"folds": 3}),
        ({"solver": "auto"}, {"folds": 2, "order_by": "day"}),
        ({"solver": "huber", "options": {"tolerance": 1e-11}}, {"holdout": 0.25, "seed": 3}),
        ({"solver": "huber", "options": {"max_iterations": 500}}, {"holdout": 0.25, "seed": 3}),
    ],
    ids=str,
)
def test_validation_holds_out_within_each_group(validation, solver):
    data, asked = stores(names=STORES[:3]), {"features": ["x"], "weights": "w", "validation": validation}
    model = fit(table(data, 50), group_by=["store"], **solver, **asked)
    tests = []
    for group in range(3):
        alone = fit(rows := rows_of(data, model.groups.show(group)["store"]), **solver, **asked)
        own = model.alone(group).report
        assert_same_report(own, alone.report)
        tests.append(alone.report.metrics.test)
        assert numbers(own.metrics.test) == pytest.approx(numbers(tests[-1]))
        assert_same_answers(model, alone, rows, interval="prediction", level=0.7)
    metrics = model.report.metrics
    assert metrics.test.rss == pytest.approx(sum(test.rss for test in tests))
    assert metrics.ungrouped.rows == metrics.test.rows
    assert metrics.ungrouped.rmse > 1.3 * metrics.test.rmse


def updated(model, data, **options):
    model = codec.decode(codec.encode(update(model, table(data, 70), LocalPasses(), Limits(), **options)))
    check_consistent(model, 1_000)
    return model


@pytest.mark.parametrize(
    ("asked", "forgetting"),
    [
        ({"features": ["x", "z", "kind"], "weights": "w"}, 1),
        ({"formula": "log(y) ~ x * z + C(day)"}, 0.8),
        ({"features": ["x", "kind"], "solver": "ridge", "options": {"alpha": 0.3}}, 0.8),
        ({"formula": "y ~ ns(w, df=3) + kind", "missing": "impute"}, 1),
        ({"formula": "amount ~ x", "options": {"standard_errors": "hc3"}}, 1),
    ],
    ids=str,
)
def test_an_update_changes_the_groups_that_it_touches_and_takes_in_new_ones(asked, forgetting):
    first, later = stores(names=STORES[:-1]), stores(1, [*STORES[1:], "new"])
    # One group gets a level before its baseline, and one gets rows that make its terms all but dependent.
    later["kind"][later["store"] == "no_baseline"] = "a"
    far = later["store"] == "one_level"
    later["x"][far] = later["z"][far] = later["x"][far] * 1e4
    model = updated(fit(first, group_by=["store"], **asked), later, forgetting=forgetting, force=True)
    failed = {failure.group["store"] for failure in model.report.groups.failures}
    assert failed == ({"one_row", "two_rows"} if "ns(" in asked.get("formula", "") else set())
    for store in sorted({*STORES, "new"} - failed):
        before, after = rows_of(first, store), rows_of(later, store)
        alone = fit(before if len(before["y"]) else after, **asked)
        if len(before["y"]) and len(after["y"]):
            alone = updated(alone, after, forgetting=forgetting, force=True)
        assert_as_alone(model, store, alone, first if len(before["y"]) else later)


def test_a_group_that_an_update_brings_in_gets_clustered_errors():
    asked = {"features": ["x"], "options": {"standard_errors": "cluster", "cluster": ["day"]}}
    later = stores(1, ["new"])
    model = updated(fit(stores(names=["plain"]), group_by=["store"], **asked), later)
    assert_as_alone(model, "new", fit(later, **asked), later)


def test_a_damaged_export_is_refused_or_still_answers():
    data, rng = stores(names=["plain", "correlated", "collinear"]), random.Random(0)
    document = codec.to_document(fit(data, group_by=["store"], features=["x", "z", "kind"]))["model"]

    def places(node, path=()):
        children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list | tuple) else ()
        return [path, *(place for key, child in children for place in places(child, (*path, key)))]

    document = json.loads(json.dumps(document))
    paths, refused = [path for path in places(document) if path[1:] and path[0] in ("estimator", "groups")], 0
    for _ in range(TRIES):
        damaged, (*path, last), other = copy.deepcopy(document), rng.choice(paths), rng.choice(paths)
        reduce(getitem, path, damaged)[last] = rng.choice([0, 7, [], {}, "", reduce(getitem, other, document)])
        try:
            check_consistent(model := codec.from_document(2, damaged), 1_000)
        except Invalid:
            refused += 1
            continue
        with suppress(Invalid):
            predict(model, rows_of(data, "plain") | {"store": data["store"][:40]}, interval="prediction", explain=True)
        model.results.coefficients.entries(), model.results.metrics_of(0)
    assert refused > TRIES / 2


@pytest.mark.parametrize("asked", [{}, {"solver": "ridge", "options": {"alpha": 1}, "validation": {"folds": 2}}])
def test_the_rows_of_a_group_without_intervals_are_scored_all_the_same(asked):
    data = stores(names=["plain", "two_rows"])
    model, rows = fit(data, formula="y ~ x", group_by=["store"], **asked), table(data)
    rmse = np.sqrt(np.mean((data["y"] - predict(model, data).values) ** 2))
    plain = rows_of(data, "plain")
    bounds = predict(model, plain, interval="prediction")
    coverage = np.mean((bounds.lower <= plain["y"]) & (plain["y"] <= bounds.upper))
    recorded = score_new_rows(model, start_monitor(model), rows, LocalPasses(), Limits()).sums.figures()
    for found in evaluate(model, rows, LocalPasses(), Limits()), recorded:
        assert [found.rows, found.rmse, found.coverage] == pytest.approx([42, rmse, coverage])


def test_a_wide_stack_keeps_no_inverse_and_gives_the_same_intervals_to_the_bit(monkeypatch):
    rng, names = np.random.default_rng(0), [f"x{at}" for at in range(20)]
    data = {name: rng.normal(size=360) for name in [*names, "y"]} | {"store": np.arange(360) % 9}
    rows = {name: values[:9] for name, values in data.items()}
    kept = fit(data, group_by=["store"])
    expected, nbytes = predict(kept, rows, interval="prediction").upper, Predictor(kept).nbytes
    monkeypatch.setattr("service.model.estimators.by_group.stack._KEPT_INVERSE_BYTES", 0)
    model = Predictor(codec.decode(codec.encode(kept))).prepared().model
    for some in (slice(4, 5), slice(1, 4), slice(None, None, -1)):
        found = predict(model, {name: values[some] for name, values in rows.items()}, interval="prediction")
        assert found.upper.tolist() == expected[some].tolist()
    assert "inverse" not in vars(model.estimator.stack)
    assert Predictor(model).nbytes == nbytes - 9 * 20 * 20 * 8
    with pytest.raises(Invalid, match="FITLINE_CACHE_BYTES"):
        fit(data, Limits(cache_bytes=10_000), group_by=["store"])
