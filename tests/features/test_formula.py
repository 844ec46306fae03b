"""What formulas mean, and how their mistakes are told."""

import random

import numpy as np
import pandas as pd
import patsy
import pytest

from service.errors import Invalid
from service.features.formula import Formula
from service.features.functions.splines import NaturalSpline
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.training.request import request_of
from service.training.update import update
from tests.training.tables import codes, estimates, fit, predict, table


def rows(count=120, seed=0):
    rng = np.random.default_rng(seed)
    data = {name: rng.uniform(1, 9, count) for name in "abc"}
    data |= {"g": rng.choice(list("pqr"), count).tolist(), "h": rng.choice(list("uv"), count).tolist()}
    return data | {"k": rng.integers(1, 4, count) * 1.0, "y": rng.uniform(1, 9, count) + data["a"] * data["b"]}


DATA = rows()
INFO = table(DATA | {"net price": DATA["a"]}).info


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("a*b", "(intercept) a b a:b"),
        ("b:a + a", "(intercept) a b:a"),
        ("(a + b + c)^2 - a:c", "(intercept) a b c a:b b:c"),
        ("a:b:c", "(intercept) a:b:c"),
        ("a + a + a:a", "(intercept) a"),
        ("-1 + g + h", "g=p g=q g=r h=v"),
        ("0 + a + 1", "(intercept) a"),
        ("a:g", "(intercept) a:g=p a:g=q a:g=r"),
        ("g + g:h", "(intercept) g=q g=r g=p:h=v g=q:h=v g=r:h=v"),
        ("C(g, ref='q') + C(k, ref=3)", "(intercept) g=p g=r k=1 k=2"),
        ("a + poly(a, 3):h", "(intercept) a a:h=u a:h=v a^2:h=u a^2:h=v a^3:h=u a^3:h=v"),
        (". - k - g", "(intercept) a b c h=v"),
        ("I(a/b) + log( a*2 )", "(intercept) I(a/b) log(a*2)"),
        ("1", "(intercept)"),
    ],
)
def test_terms_are_those_of_r(formula, terms):
    assert list(estimates(fit(DATA, formula=f"y ~ {formula}"))) == terms.split()


@pytest.mark.parametrize(
    "formula",
    [
        "a:b:c",
        "a + a:b + a:b:c",
        "a*b*c*h",
        "0 + a*b + b:g",
        "g + g:a + h:I(a**2)",
        "0 + g:h + g:h:a",
        "C(k)*a + k:b",
        "I(-a**2/b - 3*(c + 1)) + abs(a - 5):sqrt(b) + exp(-c)",
    ],
)
@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_fits_equal_least_squares_on_an_independent_design(formula, solver):
    frame, functions = pd.DataFrame(DATA), {"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp}
    design = np.asarray(patsy.dmatrix(formula, frame, eval_env=patsy.EvalEnvironment([functions])))
    fitted = design @ np.linalg.lstsq(design, DATA["y"])[0]
    model = fit(table(DATA, 50), formula=f"y ~ {formula}", solver=solver)
    answer = predict(model, DATA, explain=True)
    assert answer.values == pytest.approx(fitted, rel=1e-9)
    assert answer.baseline + answer.contributions.sum(axis=1) == pytest.approx(fitted, rel=1e-9)


def test_coefficients_are_in_the_data_s_own_units_without_the_lower_terms():
    a, b, c = DATA["a"], DATA["b"], DATA["c"]
    model = fit(DATA | {"y": 7 + 2 * a * b * c - 3 * a**2 * b + c}, formula="y ~ a:b:c + poly(a, 2):b + offset(c)")
    assert estimates(model) == pytest.approx({"(intercept)": 7, "b:a": 0, "b:a^2": -3, "a:b:c": 2}, abs=1e-11)
    assert predict(model, {"a": [2], "b": [3], "c": [5]}).values == pytest.approx([7 + 60 - 36 + 5])


@pytest.mark.parametrize(
    ("solver", "options"),
    [("auto", {}), ("ridge", {"alpha": 2.0}), ("lasso", {"alpha": 0.01}), ("huber", {}), ("knn", {}), ("quantile", {})],
)
def test_every_kind_of_solver_fits_a_formula_as_it_does_the_same_columns(solver, options):
    request = {"solver": solver, "options": options}
    made = DATA | {"l": np.log(DATA["a"]), "y": np.sqrt(DATA["y"])}
    by_hand, by_formula = (
        fit(made, features=["l", "g"], **request),
        fit(DATA, formula="sqrt(y) ~ log(a) + g", **request),
    )
    assert predict(by_formula, DATA).values == pytest.approx(predict(by_hand, made).values ** 2)
    pairs = fit(DATA, features=["a", "b", "g"], interactions=True, **request)
    assert estimates(pairs) == estimates(fit(DATA, formula="y ~ (a + b + g)^2", **request))


def test_a_column_named_like_a_term_keeps_its_own_name():
    model = fit(DATA | {"a:b": DATA["c"]}, features=["a", "b", "a:b"], interactions=True)
    assert list(estimates(model))[:5] == ["(intercept)", "a", "b", "`a:b`", "a:b"]


def test_a_spline_spans_the_natural_cubics_and_is_straight_beyond_its_knots():
    knots, x = (0.0, 0.1, 2.0, 7.0, 10.0), np.linspace(-5, 15, 81)

    def d(k):  # The truncated power basis of Hastie, Tibshirani and Friedman.
        return (np.maximum(x - knots[k], 0) ** 3 - np.maximum(x - knots[-1], 0) ** 3) / (knots[-1] - knots[k])

    theirs, ours = np.array([x, *(d(k) - d(3) for k in range(3))]).T, NaturalSpline().columns(knots, x).T
    assert ours.shape == theirs.shape
    assert ours @ np.linalg.lstsq(ours, theirs)[0] == pytest.approx(theirs, abs=1e-9)


def test_knots_come_from_the_training_rows_and_stay_through_an_update():
    data = DATA | {"t": np.arange(120.0)}
    held = fit(data, formula="y ~ ns(a, df=3)", validation={"holdout": 0.5, "order_by": "t"})
    first = fit({name: column[:60] for name, column in DATA.items()}, formula="y ~ ns(a, df=3)")
    assert predict(held, DATA).values == pytest.approx(predict(first, DATA).values)
    updated = update(first, table({name: column[60:] for name, column in DATA.items()}), LocalPasses(), Limits())
    knots = tuple(np.quantile(DATA["a"][:60], [0, 1 / 3, 2 / 3, 1]))
    design = np.column_stack([np.ones(120), NaturalSpline().columns(knots, DATA["a"]).T])
    assert predict(updated, DATA).values == pytest.approx(design @ np.linalg.lstsq(design, DATA["y"])[0])


def test_an_update_takes_in_new_levels_of_a_made_category():
    formula, order = "log(y) ~ log(a) + C(abs(k - 1)) + offset(b/9)", np.argsort(-DATA["k"], kind="stable")
    old, new = (
        {name: [column[at] for at in part] for name, column in DATA.items()} for part in (order[:60], order[60:])
    )
    updated = update(fit(old, formula=formula), table(new), LocalPasses(), Limits())
    assert estimates(updated) == pytest.approx(estimates(fit(DATA, formula=formula)))


def test_held_out_metrics_are_in_the_target_s_units_and_training_ones_as_fitted():
    model = fit(DATA | {"t": np.arange(120.0)}, formula="log(y) ~ a", validation={"holdout": 0.25, "order_by": "t"})
    line, metrics = np.polyval(np.polyfit(DATA["a"][:90], np.log(DATA["y"][:90]), 1), DATA["a"]), model.report.metrics
    assert metrics.train.mae == pytest.approx(np.abs(np.log(DATA["y"]) - line)[:90].mean())
    assert metrics.test.mae == pytest.approx(np.abs(DATA["y"] - np.exp(line))[90:].mean())


@pytest.mark.parametrize(("formula", "column"), [("y ~ log(a)", "a"), ("y ~ I(1/(1/a))", "a"), ("log(y) ~ b", "y")])
def test_an_undefined_value_names_its_row_and_column(formula, column):
    spoiled = DATA | {column: np.where(np.arange(120) == 76, 0, DATA[column])}
    with pytest.raises(Invalid, match=f"Data row 77: .* where '{column}' is 0"):
        fit(table(spoiled, 50), formula=formula)
    if column == "a":
        fault, *_ = predict(fit(DATA, formula=formula), spoiled).faults
        assert (fault.rows.tolist(), fault.code) == ([76], "invalid_value")


def test_a_power_among_the_terms_is_pointed_out():
    assert "power_of_one_term" in codes(fit(DATA, formula="y ~ a^2"))


def spec(formula, max_terms=1_000):
    return Formula.parse(formula, INFO).spec(lambda: INFO.columns[:4], max_terms)[0]


@pytest.mark.parametrize(
    ("formula", "position", "told"),
    [
        ("y ~ a + `net prise`", 9, "Did you mean 'net price'"),
        ("y ~ lgo(a)", 5, "Did you mean 'log'"),
        ("y ~ factor(k)", 5, "Did you mean 'C'"),
        ("y ~ net price", 9, "backticks"),
        ("y ~ a +", 8, "the formula ends"),
        ("y ~ log(a", 10, "`\\)` or `,`"),
        ("y a", 3, "`~`"),
        ("y ~ `a", 5, "never closed"),
        ("y ~ __import__('os').system('id')", 21, "an operator"),
        ("y ~ a; b", 6, "means nothing"),
        ("y ~ log(g)", 9, "is text"),
        ("y ~ month(a)", 11, "dates"),
        ("y ~ C(g, ref='z')", 14, "no level 'z'"),
        ("y ~ poly(a, 2.5)", 13, "whole number"),
        ("y ~ ns(a)", 5, "takes x, df"),
        ("y ~ a/b", 7, "I\\(a / b\\)"),
        ("y ~ 2*a", 5, "only 0 and 1"),
        ("y ~ lag(a, 1)", 5, "`time`"),
        ("y ~ a:offset(b)", 7, "stands alone"),
        ("exp(y) ~ a", 1, "the target must be"),
        ("y ~ " + "(" * 99 + "a" + ")" * 99, 46, "nested"),
        ("y ~ " + "a + " * 20_000, 50_001, "characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_told_with_its_position(formula, position, told):
    with pytest.raises(Invalid, match=f"position {position}: .*{told}") as refusal:
        spec(formula)
    assert refusal.value.code == "invalid_formula"


def test_a_formula_is_refused_before_it_multiplies_out():
    many = " + ".join(f"I(a + {n})" for n in range(900))
    with pytest.raises(Invalid, match="multiplies out"):
        spec(f"y ~ ({many})^8")


PIECES = [*"~+-:*/^().,=`'01", " ", "2", "1e999", "-", "a", "b", "g", "k", "y", "`net price`", "é", "\0", "df=", "ref="]
PIECES += [*'<>&|!"', "==", "!=", "'q'", "TRUE", "pmax("]
PIECES += [f"{name}(" for name in ("log", "sqrt", "I", "C", "poly", "ns", "fourier", "offset", "month", "exp", "lag")]


SIGNS = [*"++-:*/^"] * 2 + ["<", ">=", "==", "!=", "&", "| !"]


def random_formula(rng):
    def terms(depth):
        if not depth or rng.random() < 0.3:
            return rng.choice([*"aabcghk.012", "'q'"])
        if rng.random() < 0.4:
            return f"{rng.choice(PIECES[-11:])}{terms(depth - 1)}{rng.choice(['', '', ', 2', ', 7, 2'])})"
        return rng.choice(["{}{}{}", "({}{}{})"]).format(terms(depth - 1), rng.choice(SIGNS), terms(depth - 1))

    text = list(f"{rng.choice(['y', 'y', 'log(y)', 'g', f'I({terms(2)})'])} ~ {terms(4)}")
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(text))
        text[at : at + rng.randrange(2)] = rng.choice(PIECES)
    return "".join(text)


def survives(formula):
    """Whether it fits and predicts. Anything but a refusal is an error."""
    try:
        predict(fit(DATA, formula=formula), DATA, explain=True)
    except Invalid:
        return False
    return True


def test_random_formulas_fit_or_are_refused():
    rng = random.Random(0)
    assert sum(survives(random_formula(rng)) for _ in range(600)) > 50


@pytest.mark.parametrize("formula", ["y ~ .", "log(y) ~ .^2 - a:`b `` 1.5` + I(a * .5)", "y ~ 0 + . - a + log(a)"])
def test_a_dot_stands_for_the_same_columns_when_the_request_is_repeated(formula):
    data = dict(zip(["a", "b ` 1.5", "c.d", "y", "new"], np.random.default_rng(0).uniform(1, 2, (5, 30)), strict=True))
    model = fit({name: data[name] for name in list(data)[:4]}, formula=formula)
    assert model.report.formula == formula
    assert estimates(fit(data, **request_of(model, table(data).info).model_dump())) == estimates(model)
