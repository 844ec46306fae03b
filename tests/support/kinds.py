"""Each kind of model on one synthetic panel: its request, an oracle's answer, and the routes that refuse it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

from tests.training.tables import fit, predict


def panel():
    """Synthetic counts for three stores over 50 days."""
    rng = np.random.default_rng(0)
    days, stores = pd.date_range("2024-01-01", periods=50).strftime("%Y-%m-%d"), np.repeat(list("abc"), 50)
    x = rng.uniform(1, 9, 150)
    y = 1 + rng.poisson(np.exp(2 + 0.2 * x + 0.3 * (stores == "b")))
    sold = np.where(x - 5 + rng.logistic(size=150) > 0, "yes", "no")
    rows = pd.DataFrame({"store": stores, "day": np.tile(days, 3), "x": x, "y": y, "n": rng.integers(100, 150, 150)})
    return rows.assign(share=rng.binomial(rows.n, expit(0.3 * x - 2)) / rows.n, sold=sold)


PANEL = panel()
FIRST_NEW_DAY = "2024-02-15"
ROW = {"store": "b", "x": 4.5}
FRAME = pd.DataFrame([ROW])


def ols(formula, condition="x > 0"):
    return lambda rows: smf.ols(formula, rows.query(condition)).fit().predict(FRAME)


def glm(formula, family, weights=None):
    return lambda rows: (
        smf.glm(formula, rows, family=family, var_weights=rows.get(weights)).fit(tol=1e-12).predict(FRAME)
    )


def huber(rows):
    own = rows[rows.store == "b"]
    scale = lambda _, residuals: np.median(np.abs(residuals)) / 0.6745  # noqa: E731
    return smf.rlm("y ~ x", own).fit(scale_est=scale, conv="coefs", tol=1e-12, maxiter=200).predict(FRAME)


def one_step(own):
    """From a regression on yesterday's value."""
    fitted = smf.ols("y ~ before + x", own.assign(before=own.y.shift())).fit()
    return fitted.predict(FRAME.assign(before=own.y.iloc[-1]))


def in_process(request):
    """For a fit that statsmodels lacks. Its own tests hold it to lme4 or mgcv."""
    return lambda rows: predict(fit(rows.to_dict("list"), **request), FRAME.to_dict("list")).values


def by_its_tables(rows):
    """No other library fits an additive model, so this reads the curve and the level from a fit in this process."""
    model = fit(rows[["store", "x", "y"]].to_dict("list"), solver="additive", options={"pairs": 0})
    cells = dict(zip(model.spec.names, model.estimator.coefficients, strict=True))
    curve = {float(name[5:]): value for name, value in cells.items() if name.startswith("s(x)=")}
    return [np.exp(cells["(intercept)"] + cells["store=b"] + np.interp(ROW["x"], list(curve), list(curve.values())))]


NO_TIME = dict.fromkeys(["forecast", "forecast table", "backtest"], "not_a_time_series")
NO_TIME |= {"forecast plot": "plot_not_applicable"}
NO_GROUPS = {"groups": "not_grouped"}
NO_CLASSES = dict.fromkeys(["threshold", "batch threshold", "evaluate threshold"], "no_threshold")
NO_UPDATES = {"observations": "refit_needed"}
NO_EQUATION = {"sql": "not_exportable", "onnx": "not_exportable"}
NO_INTERVALS = {"prediction interval": "no_interval", "confidence interval": "no_interval"}
NO_TESTS = {"anova": None, "joint test": None}
GROUPED = NO_TIME | NO_CLASSES
PLAIN = GROUPED | NO_GROUPS
IN_TIME = NO_CLASSES | NO_EQUATION | NO_TESTS | {"confidence interval": "no_interval", "mean": "no_mean"}
IN_TIME |= dict.fromkeys(["explain", "explained batch"], "no_explanation") | {"diagnostics": None}
IN_TIME |= dict.fromkeys(["solve", "effects", "scenarios"], "not_for_time_series")
IN_TIME |= dict.fromkeys(["fit plot", "effect plot", "residuals plot"], "plot_not_applicable")


@dataclass
class Kind:
    request: dict
    expected: Callable
    """The answer for `ROW`, from the rows that were learned from. A classifier's is the probability of yes."""
    refused: dict
    """The error code, by route."""
    actual: str = "y"
    """The target, as pandas evaluates it."""
    given: str = "x > 0"
    """Which of the panel's rows it is given."""


BY_STORE = {"formula": "y ~ x", "group_by": ["store"]}
LAGGED = {"formula": "y ~ lag(y, 1) + x", "time": "day"}
SMOOTH = {"formula": "y ~ s(x) + store"}
POOLED = BY_STORE | {"pool": True}
KINDS = {
    "formula": Kind(
        {"formula": "log(y) ~ log(x) + store"}, lambda rows: np.exp(ols("np.log(y) ~ np.log(x) + store")(rows)), PLAIN
    ),
    "where": Kind({"formula": "y ~ x + store", "where": "store != 'c'"}, ols("y ~ x + store", "store != 'c'"), PLAIN),
    "computed target": Kind({"formula": "I(y / n) ~ x + store"}, ols("I(y / n) ~ x + store"), PLAIN, "y / n"),
    "family": Kind(
        {"formula": "y ~ x + store", "solver": "poisson"},
        glm("y ~ x + store", sm.families.Poisson()),
        PLAIN | NO_UPDATES,
    ),
    "binomial": Kind(
        {"formula": "share ~ x + store", "solver": "binomial", "weights": "n"},
        glm("share ~ x + store", sm.families.Binomial(), "n"),
        PLAIN | NO_UPDATES,
        "share",
    ),
    "two classes": Kind(
        {"formula": "sold ~ x + store"},
        glm("I(1 * (sold == 'yes')) ~ x + store", sm.families.Binomial()),
        NO_TIME
        | NO_GROUPS
        | NO_UPDATES
        | {"prediction interval": "no_interval", "residuals plot": "plot_not_applicable"},
        "sold == 'yes'",
    ),
    "smooth": Kind(SMOOTH, in_process(SMOOTH), PLAIN | NO_UPDATES),
    "additive": Kind(
        {"formula": "y ~ store + x", "solver": "additive", "options": {"pairs": 0}},
        by_its_tables,
        PLAIN | NO_UPDATES | {"coefficients plot": "plot_not_applicable"},
    ),
    "absorbed": Kind(
        {"formula": "y ~ x", "absorb": ["store"]},
        ols("y ~ x + store"),
        PLAIN | NO_EQUATION | NO_INTERVALS | NO_UPDATES | {"effect plot": "plot_not_applicable"},
    ),
    "grouped": Kind(BY_STORE, ols("y ~ x", "store == 'b'"), GROUPED),
    "grouped huber": Kind(
        BY_STORE | {"solver": "huber", "options": {"tolerance": 1e-11}},
        huber,
        GROUPED | NO_INTERVALS | NO_TESTS | NO_UPDATES,
    ),
    "pooled": Kind(POOLED, in_process(POOLED), GROUPED),
    "series": Kind(LAGGED, one_step, IN_TIME | NO_GROUPS, given="store == 'b'"),
    "aggregated series": Kind(
        LAGGED | {"aggregate": "sum"},
        lambda rows: one_step(rows.groupby("day").agg({"y": "sum", "x": "mean"})),
        IN_TIME | NO_GROUPS,
    ),
    "grouped series": Kind(LAGGED | {"group_by": ["store"]}, lambda rows: one_step(rows[rows.store == "b"]), IN_TIME),
}
