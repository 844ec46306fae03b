"""Comparisons, `&`, `|`, `!`, `pmin` and `pmax` in formulas. The oracle is the same column made with NumPy."""

import numpy as np
import pandas as pd
import patsy
import pytest

from service.errors import Invalid
from service.features.formula import Formula
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.tabular.schema import Column, TableInfo
from service.training.update import update
from tests.training.tables import estimates, fit, predict, table

rng = np.random.default_rng(0)
A, B, Y = rng.uniform(1, 9, (3, 90))
K, G = rng.integers(0, 3, 90) * 1.0, rng.choice(["p", "q", "it's"], 90)
DATA = {"a": A, "b": B, "k": K, "g": G.tolist(), "y": Y + A}


@pytest.mark.parametrize(
    ("written", "column"),
    [
        ("I(g == 'q' & a > 3)", (G == "q") & (A > 3)),
        ("I('it''s' != g)", G != "it's"),
        ('I(g == "it\'s")', G == "it's"),
        ("I(a < 3 | b < 5 & k == 1)", (A < 3) | ((B < 5) & (K == 1))),
        ("I((a < 3 || b < 5) && k != '1')", ((A < 3) | (B < 5)) & (K != 1)),
        ("I(!k >= 1 & a <= b + 1)", (K < 1) & (A <= B + 1)),
        ("I(!(k >= 1 & a <= b))", ~((K >= 1) & (A <= B))),
        ("I(-a<-4)", A > 4),
        ("I(k & a > 2)", (K != 0) & (A > 2)),
        ("I((a > 4) == TRUE)", A > 4),
        ("I(b * (g == 'p') - (a > 5))", B * (G == "p") - (A > 5)),
        ("pmax(5 - a, 0)", np.maximum(5 - A, 0)),
        ("log(pmin(a, y = b))", np.log(np.minimum(A, B))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_term_is_the_column_that_numpy_makes(written, column):
    design = np.column_stack([np.ones(90), column])
    expected = np.linalg.lstsq(design, DATA["y"])[0]
    model = fit(table(DATA, 40), formula=f"y ~ {written}")
    assert list(estimates(model).values()) == pytest.approx(expected)
    assert predict(model, DATA).values == pytest.approx(design @ expected)
    assert estimates(fit(DATA, formula=f"y ~ {list(estimates(model))[1]}")) == pytest.approx(estimates(model))


@pytest.mark.parametrize("terms", ["b:I(a > 4)", "0 + I(a > 4)", "g * I(a > 4)", "I(g == 'p') * I(a > 4)"])
def test_a_condition_is_coded_as_a_category_of_two_levels(terms):
    design = np.asarray(patsy.dmatrix(terms, pd.DataFrame(DATA)))
    fitted = design @ np.linalg.lstsq(design, DATA["y"])[0]
    assert predict(fit(DATA, formula=f"y ~ {terms}"), DATA).values == pytest.approx(fitted)


def test_a_level_is_known_by_its_text_when_an_update_brings_others():
    order = np.argsort(G == "it's", kind="stable")
    old, new = ({name: np.array(v)[part].tolist() for name, v in DATA.items()} for part in (order[:40], order[40:]))
    updated = update(fit(old, formula="y ~ a + I(g == 'q')"), table(new), LocalPasses(), Limits())
    assert estimates(updated) == pytest.approx(estimates(fit(DATA, formula="y ~ a + I(g == 'q')")))


@pytest.mark.parametrize("kind", [{"group_by": ["k"]}, {"time": "t"}, {"solver": "knn"}, {"solver": "gamma"}])
def test_every_kind_of_model_takes_conditions(kind):
    data = DATA | {"t": np.arange(90.0), "c": 1.0 * ((G == "q") & (A > 3)), "m": np.maximum(B, 4)}
    ours = fit(data, formula="y ~ I(g == 'q' & a > 3) + pmax(b, 4)", **kind)
    by_hand = fit(data, formula="y ~ c + m", **kind)
    rows = {name: values[:12] for name, values in data.items() if name != "t"}
    assert predict(ours, rows).values == pytest.approx(predict(by_hand, rows).values)


def test_the_additive_model_takes_a_category_that_a_level_makes():
    ours = fit(DATA, formula="y ~ C(g == 'q') + a", solver="additive")
    by_hand = fit(DATA | {"c": 1.0 * (G == "q")}, formula="y ~ C(c) + a", solver="additive")
    assert predict(ours, DATA).values == pytest.approx(predict(by_hand, DATA | {"c": 1.0 * (G == "q")}).values)


TYPES = {"a": "number", "y": "number", "g": "category", "flag": "boolean", "day": "datetime"}
INFO = TableInfo(
    rows=9, columns=[Column(name, kind, 0, ["CA", "NY"] if name == "g" else None) for name, kind in TYPES.items()]
)


@pytest.mark.parametrize(
    ("formula", "position", "told"),
    [
        ("y ~ a > 3", 5, "inside a function"),
        ("y ~ a | g", 5, "`absorb`"),
        ("y ~ !flag", 5, "inside a function"),
        ("y ~ I(g == 'ca')", 12, "Did you mean 'CA'"),
        ("y ~ I(g == CA)", 12, "no column 'CA'"),
        ("y ~ I(g == 1)", 7, "level in quotes"),
        ("y ~ I(g < 'NY')", 11, "no order"),
        ("y ~ I(1 < a < 3)", 15, "do not chain"),
        ("y ~ I(a > 1 and a < 3)", 13, "Did you mean `&`"),
        ("y ~ I((a = 1))", 10, "Did you mean `==`"),
        ("y ~ I(day > 2024-01-31)", 13, "between quotes"),
        ("y ~ I(day > '03/04/2024')", 13, "2024-01-31"),
        ("y ~ I(day > '2024-02-30')", 13, "2024-01-31"),
        ("y ~ I(flag == 'maybe')", 15, "true or false"),
        ("y ~ I(a == 'x')", 12, "plain number"),
        ("y ~ I('a' == 'a')", 7, "backticks"),
        ("y ~ max(a, 0)", 5, "Did you mean 'pmax'"),
        ("y ~ lag(g == 'CA')", 9, "no column of text"),
        ("y ~ I(" + "!" * 99 + "a)", 47, "nested"),
        ("log(y + 1) ~ a", 1, "log1p"),
        ("I(y - lag(y)) ~ a", 1, "its own step"),
        ("I(2) ~ a", 1, "made of columns"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_told_with_its_position(formula, position, told):
    with pytest.raises(Invalid, match=f"position {position}: .*{told}"):
        Formula.parse(formula, INFO, timed=True).spec(list, 100)
