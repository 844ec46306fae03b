"""`where` and a computed target. The oracle is the same fit of a table that was filtered and computed beforehand."""

import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from service.errors import Invalid
from service.features.row_rule import RowRule
from service.limits import Limits
from service.rows.chosen import chosen_rows, model_rows
from service.rows.passes import LocalPasses
from service.training.update import update
from tests.training.tables import fit, predict, table

COUNT = 240
rng = np.random.default_rng(0)
DATA = {
    "t": np.arange(COUNT) // 4 * 1.0,
    "shop": np.tile(["a", "b", "closed", "d"], COUNT // 4),
    "x": rng.normal(size=COUNT),
    "colour": rng.choice(["blue", "red"], COUNT).astype(object),
    "n": rng.integers(1, 5, COUNT) * 1.0,
}
DATA["y"] = DATA["n"] * np.exp(1 + 0.3 * DATA["x"] + rng.normal(0, 0.2, COUNT))
CLOSED = DATA["shop"] == "closed"
# What is left out would spoil any fit that saw it.
DATA["n"][CLOSED], DATA["y"][CLOSED], DATA["x"][CLOSED], DATA["colour"][CLOSED] = 0, -1e9, np.nan, "amber"
WHERE, KEPT = "shop != 'closed' & t >= 2", ~CLOSED & (DATA["t"] >= 2)


def rows(chosen, **more):
    return {name: values[chosen].tolist() for name, values in (DATA | more).items()}


def leaves(value):
    if not isinstance(value, dict | list):
        return [value]
    return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)]


def said(model):
    return leaves(model.report.model_dump(exclude={"where", "rows_excluded"}))


KINDS = {
    "default features": {"validation": {"folds": 3}, "missing": "error"},
    "spline": {"formula": "log(y) ~ ns(x, df=3) + colour", "validation": {"holdout": 0.3, "order_by": "t"}},
    "family": {"formula": "y ~ x + shop + offset(log(n))", "solver": "gamma"},
    "classes": {"target": "colour", "features": ["x"]},
    "absorbed": {"features": ["x"], "absorb": ["shop"], "options": {"cluster": ["t"]}},
    "groups": {"features": ["x", "colour"], "group_by": ["shop"], "validation": {"holdout": 0.2}},
    "groups one by one": {"features": ["x"], "group_by": ["shop"], "solver": "huber"},
    "series": {"time": "t", "group_by": ["shop"]},
    "sums by step": {"time": "t", "aggregate": "sum"},
    "additive": {"features": ["x", "n", "colour"], "solver": "additive"},
    "lags": {"formula": "y ~ lag(y) + x", "time": "t", "group_by": ["shop"]},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_is_that_of_the_chosen_rows_alone(kind):
    ours, theirs = fit(table(rows(...), 7), where=WHERE, **KINDS[kind]), fit(rows(KEPT), **KINDS[kind])
    assert said(ours) == [pytest.approx(it) if isinstance(it, float) else it for it in said(theirs)]
    assert (ours.report.where, ours.report.rows_excluded) == (WHERE, np.count_nonzero(~KEPT))
    assert ours.alone(0).row_rule == ours.row_rule


@pytest.mark.parametrize(
    ("formula", "by_hand", "request_"),
    [
        ("I(y / n) ~ x", "made ~ x", {"weights": "n", "solver": "gamma"}),
        ("log(I(y / n)) ~ .", "log(made) ~ t + shop + x + colour", {"validation": {"folds": 3}}),
        ("I(y/n > 3) ~ x", "C(high) ~ x", {}),
        ("I(y / n) ~ x", "made ~ x", {"group_by": ["shop"], "solver": "huber"}),
        ("I(y / n) ~ lag((y) / n) + x", "made ~ lag(made) + x", {"group_by": ["shop"], "time": "t"}),
    ],
)
def test_a_computed_target_is_predicted_without_its_columns(formula, by_hand, request_):
    made = DATA["y"] / np.maximum(DATA["n"], 1)
    ours = fit(table(rows(...), 50), formula=formula, where="n > 0", **request_)
    theirs = fit(rows(~CLOSED, made=made, high=made > 3), formula=by_hand, **request_)
    asked = {name: values for name, values in rows(KEPT & (DATA["t"] < 4)).items() if name not in ("y", "n")}
    asked = asked if "t" in ours.schema.names else {name: v for name, v in asked.items() if name != "t"}
    assert predict(ours, asked).values == pytest.approx(predict(theirs, asked).values)
    assert ours.target.name.startswith("I(y/n")


@pytest.mark.parametrize(
    "kind", [{}, {"group_by": ["shop"]}, {"group_by": ["shop"], "time": "t"}, {"time": "t", "aggregate": "mean"}]
)
def test_an_update_chooses_and_computes_as_the_fit_did(kind):
    request = {"formula": "I(y / n) ~ x", "where": WHERE, **kind}
    model = fit(rows(DATA["t"] < 40), **request)
    with model_rows(model, table(rows(DATA["t"] >= 40)), LocalPasses(), Limits()) as new:
        updated = update(model, new, LocalPasses(), Limits())
    whole = fit(rows(...), **request)
    assert updated.results.coefficients.figures[0] == pytest.approx(whole.results.coefficients.figures[0])
    assert (updated.report.rows_excluded, updated.row_rule) == (whole.report.rows_excluded, whole.row_rule)


@pytest.mark.parametrize(
    ("request_", "told"),
    [
        ({"formula": "y ~ log(n)"}, r"Data row 102: 'log\(n\)'"),
        ({"formula": "I(y / n) ~ x"}, "Data row 102: 'y/n' has no finite value"),
        ({"formula": "I(y / n) ~ x", "where": None}, "Data row 3: 'y/n' has no finite value"),
        ({"time": "t"}, "Data rows 9 and 10 both"),
    ],
)
def test_a_refusal_names_the_row_of_the_whole_table(request_, told):
    spoiled = rows(..., n=np.where(np.arange(COUNT) == 101, 0, DATA["n"]))
    with pytest.raises(Invalid, match=told):
        fit(table(spoiled, 7), **{"where": WHERE} | request_)


def test_a_failed_group_names_the_row_of_the_whole_table():
    spoiled = rows(..., y=np.where(np.arange(COUNT) == 101, -1, DATA["y"]))
    (failure,) = fit(spoiled, where=WHERE, features=["x"], group_by=["shop"], solver="gamma").report.groups.failures
    assert failure.reason.startswith("Data row 102:")


def test_a_comparison_is_on_the_rows_that_both_models_are_for():
    request = {"features": ["x"], "promote": "if_better", "validation": {"folds": 4}}
    live = fit(rows(...), where="n > 0 & shop == 'a'", features=["x"])
    compared = fit(rows(...), live_model=live, where="n > 0", **request).report.comparison
    assert compared.rows == COUNT // 4
    wider = fit(rows(...), live_model=fit(rows(~CLOSED), features=["x"]), where="n > 0", **request).report.comparison
    assert (wider.rows, wider.candidate) == (np.count_nonzero(~CLOSED), pytest.approx(wider.live))


@pytest.mark.parametrize(
    ("where", "code", "told"),
    [
        ("shop == 'clsed'", "invalid_formula", "In `where` at position 9: .*Did you mean 'closed'"),
        ("shop = 'a'", "invalid_formula", "Did you mean `==`"),
        ("n", "invalid_formula", "a condition is needed"),
        ("1 < 2", "invalid_formula", "columns of one row"),
        ("lag(x) > 0", "invalid_formula", "columns of one row"),
        ("", "invalid_formula", "was expected"),
        ("n > 9", "no_usable_rows", "n > 9"),
    ],
)
def test_a_mistake_is_told(where, code, told):
    with pytest.raises(Invalid, match=told) as refusal:
        fit(rows(...), where=where)
    assert refusal.value.code == code


def random_condition(rng, depth):
    """The same text for us and, but for its three logical signs, for SQL. Both must agree on what binds first."""

    def number(depth):
        if not depth or rng.random() < 0.4:
            return rng.choice(["a", "b", "a", "b", "0.0", "1.0", "2.0", "-1.0"])
        return rng.choice(["{} {} {}", "({} {} {})"]).format(number(depth - 1), rng.choice("+-*/"), number(depth - 1))

    if not depth or rng.random() < 0.2:
        if rng.random() < 0.3:
            return f"g {rng.choice(['==', '!='])} '{rng.choice('pq')}'"
        return f"{rng.choice('ab')} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {number(2)}"
    shape = rng.choice(["{} & {}", "{} | {}", "({} | {})", "!{}", "!({} & {})"])
    return shape.format(random_condition(rng, depth - 1), random_condition(rng, depth - 1))


def chosen_positions(where, whole):
    try:
        with chosen_rows(RowRule.of(where, None, whole.info), whole, LocalPasses()) as chosen:
            return chosen.source_rows(np.arange(chosen.info.rows)).tolist()
    except Invalid as error:
        return [] if error.code == "no_usable_rows" else None


def test_random_conditions_choose_the_rows_that_sql_does_and_spoiled_ones_are_refused():
    numbers = [None, -1.0, 0.0, 1.0, 2.0]
    cells = [(a, b, g) for a in numbers for b in numbers for g in (None, "p", "q")]
    whole, rng = table(dict(zip("abg", zip(*cells, strict=True), strict=True)), 16), random.Random(0)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a REAL, b REAL, g TEXT)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", cells)
        for _ in range(200):
            where = random_condition(rng, 3)
            sql = where.replace("!=", "<>").replace("!", " NOT ").replace("&", "AND").replace("|", "OR")
            expected = [at for (at,) in database.execute(f"SELECT rowid - 1 FROM t WHERE {sql} ORDER BY rowid")]
            assert chosen_positions(where, whole) == expected, where
            at = rng.randrange(len(where))
            chosen_positions(where[:at] + rng.choice([*"()!&|<='`~.,:\0", "log(", "C(", ""]) + where[at + 1 :], whole)
