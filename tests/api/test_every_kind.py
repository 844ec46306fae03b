"""Each kind of model through each route and export: the answer of statsmodels, or a 422 that says why not."""

import csv
import io
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.support.client import Api, ok, problem, unique
from tests.training.tables import fit, predict


def panel():
    """Synthetic counts for three stores over 50 days."""
    rng = np.random.default_rng(0)
    days, stores = pd.date_range("2024-01-01", periods=50).strftime("%Y-%m-%d"), np.repeat(list("abc"), 50)
    x = rng.uniform(1, 9, 150)
    y = 1 + rng.poisson(np.exp(2 + 0.2 * x + 0.3 * (stores == "b")))
    return pd.DataFrame({"store": stores, "day": np.tile(days, 3), "x": x, "y": y})


PANEL = panel()
IS_OLD = PANEL.day < "2024-02-15"
ROW = {"store": "b", "x": 4.5}
FRAME = pd.DataFrame([ROW])


def one_step(rows):
    """Of store b, from a regression on yesterday's value."""
    own = rows[rows.store == "b"]
    fitted = smf.ols("y ~ before + x", own.assign(before=own.y.shift())).fit()
    return fitted.predict(FRAME.assign(before=own.y.iloc[-1]))


def by_its_tables(rows):
    """No other library fits an additive model, so this reads the curve and the level from a fit in this process."""
    model = fit(rows[["store", "x", "y"]].to_dict("list"), solver="additive", options={"pairs": 0})
    cells = dict(zip(model.spec.names, model.estimator.coefficients, strict=True))
    curve = {float(name[5:]): value for name, value in cells.items() if name.startswith("s(x)=")}
    return [np.exp(cells["(intercept)"] + cells["store=b"] + np.interp(ROW["x"], list(curve), list(curve.values())))]


LAGGED = {"formula": "y ~ lag(y, 1) + x", "time": "day"}
# Its own tests hold that fit to lme4.
POOLED = {"formula": "y ~ x", "group_by": ["store"], "pool": True}
KINDS = {
    "formula": (
        {"formula": "log(y) ~ log(x) + store"},
        lambda rows: np.exp(smf.ols("np.log(y) ~ np.log(x) + store", rows).fit().predict(FRAME)),
    ),
    "family": (
        {"formula": "y ~ x + store", "solver": "poisson"},
        lambda rows: smf.glm("y ~ x + store", rows, family=sm.families.Poisson()).fit(tol=1e-12).predict(FRAME),
    ),
    "additive": ({"formula": "y ~ store + x", "solver": "additive", "options": {"pairs": 0}}, by_its_tables),
    "absorbed": (
        {"formula": "y ~ x", "absorb": ["store"]},
        lambda rows: smf.ols("y ~ x + store", rows).fit().predict(FRAME),
    ),
    "grouped": (
        {"formula": "y ~ x", "group_by": ["store"]},
        lambda rows: smf.ols("y ~ x", rows[rows.store == "b"]).fit().predict(FRAME),
    ),
    "pooled": (POOLED, lambda rows: predict(fit(rows.to_dict("list"), **POOLED), FRAME.to_dict("list")).values),
    "series": (LAGGED, one_step),
    "grouped series": (LAGGED | {"group_by": ["store"]}, one_step),
}


@dataclass
class Case:
    api: Api
    name: str
    rows: pd.DataFrame
    group: dict
    """Picks store b, where the model has groups."""

    @property
    def model(self):
        return f"{self.name}@1"

    def get(self, path, **query):
        return self.api.get(f"/models/{self.model}/{path}", params=query | self.group)

    def later_rows(self):
        return self.rows[~IS_OLD[self.rows.index]].to_csv(index=False)

    def predicted_by(self, reference):
        return self.api.predict(reference, [ROW])["predictions"][0]


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def case(api, kind):
    rows, request = PANEL[PANEL.store == "b"] if kind == "series" else PANEL, KINDS[kind][0]
    name = unique()
    api.fit(api.upload(rows[IS_OLD[rows.index]].to_csv(index=False), name=name), None, name=name, **request)
    return Case(api, name, rows, {"store": "b"} if "group_by" in request else {})


def first(response):
    return response.json()["predictions"][0]


def from_csv(response):
    return float(next(csv.DictReader(io.StringIO(response.text)))["prediction"])


def from_sqlite(response):
    with closing(sqlite3.connect(":memory:")) as database:
        return database.execute(f"SELECT {response.text} FROM (SELECT 'b' AS store, 4.5 AS x)").fetchone()[0]


def from_onnx(response):
    session, feed = (
        onnxruntime.InferenceSession(response.content),
        {"x": np.array([4.5]), "store": np.array(["b"], object)},
    )
    return session.run(None, {tensor.name: feed[tensor.name] for tensor in session.get_inputs()})[0][0]


def inside_bounds(response):
    answer = response.json()
    assert answer["lower"][0] < answer["predictions"][0] < answer["upper"][0]
    return first(response)


def explained(response):
    answer = response.json()
    return answer["baseline"][0] + sum(answer["contributions"][0].values())


def imported(case):
    document = ok(case.api.get(f"/models/{case.model}/export")) | {"name": unique()}
    ok(case.api.post("/models/import", json=document), 201)
    return case.api.try_predict(document["name"], [ROW])


def made(case, response):
    """The prediction of the version that a job made."""
    return case.api.try_predict(f"{case.name}@{response.json()['version']}", [ROW]) if response.is_success else response


TENSORS = [
    {"name": "x", "shape": [1], "datatype": "FP64", "data": [4.5]},
    {"name": "store", "shape": [1], "datatype": "BYTES", "data": ["b"]},
]
PREDICTING = {
    "GET /predict": (lambda c: c.api.get("/predict", params={"model": c.model} | ROW), first),
    "objects": (lambda c: c.api.try_predict(c.model, [ROW]), first),
    "arrays": (lambda c: c.api.try_predict(c.model, [list(ROW.values())], columns=list(ROW)), first),
    "prediction interval": (lambda c: c.api.try_predict(c.model, [ROW], interval="prediction"), inside_bounds),
    "confidence interval": (lambda c: c.api.try_predict(c.model, [ROW], interval="confidence"), inside_bounds),
    "explain": (lambda c: c.api.try_predict(c.model, [ROW], explain=True), explained),
    "/v2": (
        lambda c: c.api.post(f"/v2/models/{c.model}/infer", json={"inputs": TENSORS}),
        lambda response: response.json()["outputs"][0]["data"][0],
    ),
    "batch": (lambda c: c.api.post("/predict/batch", params={"model": c.model}, content="store,x\nb,4.5\n"), from_csv),
    "explained batch": (
        lambda c: c.api.post("/predict/batch", params={"model": c.model, "explain": True}, content="store,x\nb,4.5\n"),
        lambda r: pd.read_csv(io.StringIO(r.text)).filter(regex="^(baseline|contribution_)").to_numpy().sum(),
    ),
    "forecast": (lambda c: c.api.post("/forecast", json={"model": c.model, "rows": [ROW]}), first),
    "json": (imported, first),
    "sql": (lambda c: c.get("export", format="sql", dialect="sqlite"), from_sqlite),
    "onnx": (lambda c: c.get("export", format="onnx"), from_onnx),
    "refit": (lambda c: made(c, c.api.post(f"/models/{c.model}/refit?wait=60", json={"promote": False})), first),
    "observations": (
        lambda c: made(c, c.api.post(f"/models/{c.model}/observations?wait=60", content=c.later_rows())),
        first,
    ),
}


def scored(case, response):
    return response.json()["rows"] == case.later_rows().count("\n") - 1 and 0 < response.json()["rmse"] < 30


READING = {
    "coefficients": (
        lambda c: c.get("coefficients"),
        lambda c, r: any(
            ("(intercept)" if c.api.get(f"/models/{c.name}").json().get("smooths") else "x") in i["term"]
            for i in r.json()["items"]
        ),
    ),
    "anova": (lambda c: c.get("anova"), lambda _, r: r.json()["items"][0]["p_value"] < 0.05),
    "effects": (lambda c: c.get("effects", feature="x"), lambda _, r: 1 < r.json()["items"][0]["lower"] < 6),
    "scenarios": (
        lambda c: c.api.post(
            f"/models/{c.model}/effects", params=c.group, json={"set": {"x": 4.5} if c.group else ROW}
        ),
        lambda c, r: r.json()["items"][0]["estimate"] == pytest.approx(c.predicted_by(c.model), rel=0.05),
    ),
    "solve": (
        lambda c: c.api.post(f"/models/{c.model}/solve", json={"for": "x", "target": 25, "row": {"store": "b"}}),
        lambda c, r: c.api.predict(c.model, [ROW | {"x": r.json()["estimate"]}])["predictions"] == [pytest.approx(25)],
    ),
    "joint test": (lambda c: c.get("anova", terms="x"), lambda _, r: r.json()["items"][0]["p_value"] < 0.05),
    "mean": (
        lambda c: c.api.try_predict(c.model, [ROW], estimate="mean"),
        lambda c, r: 1 <= first(r) / c.predicted_by(c.model) < 1.05,
    ),
    "backtest": (lambda c: c.get("backtest"), lambda _, r: r.json()["items"][0]["step"] == 1),
    "diagnostics": (lambda c: c.get("diagnostics"), lambda c, r: r.json()["rows"] == (45 if c.group else 135)),
    "text": (lambda c: c.get("export", format="text"), lambda _, r: "rmse" in r.text),
    "groups": (lambda c: c.get("groups"), lambda _, r: [i["group"] for i in r.json()["items"]] == [{"store": "b"}]),
    "evaluate": (
        lambda c: c.api.post(f"/models/{c.model}/evaluate", json={"dataset": c.api.upload(c.later_rows())["id"]}),
        scored,
    ),
    "actuals": (lambda c: c.api.post(f"/models/{c.model}/actuals", content=c.later_rows()), scored),
    "performance": (lambda c: c.api.get(f"/models/{c.name}/performance"), lambda _, r: r.json()["stale"] is False),
    "console": (lambda c: c.api.get(f"/console/models/{c.model}"), lambda c, r: c.name in r.text),
    **{
        f"{plot} plot": (lambda c, plot=plot: c.get(f"plots/{plot}"), lambda _, r: "<svg" in r.text)
        for plot in ("fit", "effect", "residuals", "coefficients", "forecast")
    },
}

NO_TIME = {"forecast": "not_a_time_series", "backtest": "not_a_time_series", "forecast plot": "plot_not_applicable"}
NO_GROUPS = {"groups": "not_grouped"}
NO_EQUATION = {"sql": "not_exportable", "onnx": "not_exportable"}
IN_TIME = NO_EQUATION | {
    "confidence interval": "no_interval",
    "explain": "no_explanation",
    "explained batch": "no_explanation",
}
IN_TIME |= {
    "anova": None,
    "joint test": None,
    "solve": "not_for_time_series",
    "mean": "no_mean",
    "effects": "not_for_time_series",
    "scenarios": "not_for_time_series",
    "diagnostics": None,
    "fit plot": "plot_not_applicable",
    "effect plot": "plot_not_applicable",
    "residuals plot": "plot_not_applicable",
}
NO_INTERVALS = {"prediction interval": "no_interval", "confidence interval": "no_interval"}
REFUSED = {
    "formula": NO_TIME | NO_GROUPS,
    "family": NO_TIME | NO_GROUPS | {"observations": "refit_needed"},
    "additive": NO_TIME | NO_GROUPS | {"observations": "refit_needed", "coefficients plot": "plot_not_applicable"},
    "absorbed": NO_TIME
    | NO_GROUPS
    | NO_EQUATION
    | NO_INTERVALS
    | {"observations": "refit_needed", "effect plot": "plot_not_applicable"},
    "grouped": NO_TIME,
    "pooled": NO_TIME,
    "series": IN_TIME | NO_GROUPS,
    "grouped series": IN_TIME,
}


def answered(kind, route, response):
    if route in REFUSED[kind]:
        assert len(problem(response, 422, REFUSED[kind][route])) > 30
        return False
    assert response.is_success, response.text
    return True


@pytest.mark.parametrize("route", PREDICTING)
def test_a_route_that_predicts(case, kind, route):
    send, read = PREDICTING[route]
    if answered(kind, route, response := send(case)):
        (expected,) = KINDS[kind][1](PANEL if route == "observations" else PANEL[IS_OLD])
        assert read(response) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("route", READING)
def test_a_route_that_reads(case, kind, route):
    send, is_right = READING[route]
    if answered(kind, route, response := send(case)):
        assert is_right(case, response), response.text[:2_000]
