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
from scipy.special import expit

from tests.support.client import Api, ok, problem, unique
from tests.support.kinds import FIRST_NEW_DAY, FRAME, KINDS, PANEL, ROW, Kind

ROW_AS_CSV = "store,x\nb,4.5\n"


@dataclass
class Case:
    """A kind's first version on the server, with the rows before and after it."""

    api: Api
    kind: Kind
    name: str
    old: pd.DataFrame
    new: pd.DataFrame

    @property
    def model(self):
        return f"{self.name}@1"

    @property
    def group(self):
        """Picks store b, where the model has groups."""
        return {"store": "b"} if "group_by" in self.kind.request else {}

    def get(self, path, **query):
        return self.api.get(f"/models/{self.model}/{path}", params=query | self.group)

    def post(self, path, **arguments):
        return self.api.post(f"/models/{self.model}/{path}", **arguments)

    def batch(self, **query):
        return self.api.post("/predict/batch", params={"model": self.model} | query, content=ROW_AS_CSV)

    def evaluate(self, **fields):
        return self.post("evaluate", json={"dataset": f"{self.name}-new"} | fields)

    def counted(self, rows):
        return rows.query(self.kind.request.get("where", "x > 0"))

    def own_rows(self):
        """Those behind the fit that `get` asks about."""
        return self.counted(self.old[self.old.store == "b"] if self.group else self.old)

    def predicted(self, rows, **fields):
        return np.array(figures(self.api.try_predict(self.model, rows[list(ROW)].to_dict("records"), **fields)))


@pytest.fixture(scope="module", params=KINDS)
def case(request, api):
    kind, name = KINDS[request.param], unique()
    old, new = (PANEL.query(f"{kind.given} & day {side} '{FIRST_NEW_DAY}'") for side in ("<", ">="))
    api.upload(new.to_csv(index=False), name=f"{name}-new")
    api.fit(api.upload(old.to_csv(index=False), name=name), None, name=name, **kind.request)
    return Case(api, kind, name, old, new)


def figures(response):
    answer = ok(response)
    return [row["yes"] for row in answer["probabilities"]] if "probabilities" in answer else answer["predictions"]


def first(response):
    return figures(response)[0]


def first_line(response):
    return next(csv.DictReader(io.StringIO(response.text)))


def from_csv(response):
    line = first_line(response)
    return float(line.get("probability_yes") or line["prediction"])


def from_tensors(response):
    return response.json()["outputs"][-1]["data"][-1]


def as_sql(case):
    of_class = {} if "threshold" in case.kind.refused else {"probability_of": "yes"}
    return case.get("export", format="sql", dialect="sqlite", **of_class)


def from_sqlite(response):
    with closing(sqlite3.connect(":memory:")) as database:
        return database.execute(f"SELECT {response.text} FROM (SELECT 'b' AS store, 4.5 AS x)").fetchone()[0]


def from_onnx(response):
    session, feed = (
        onnxruntime.InferenceSession(response.content),
        {"x": np.array([4.5]), "store": np.array(["b"], object)},
    )
    return session.run(None, {tensor.name: feed[tensor.name] for tensor in session.get_inputs()})[-1].flat[-1]


def inside_bounds(response):
    answer = response.json()
    assert answer["lower"][0] < first(response) < answer["upper"][0]
    return first(response)


def explained(response):
    answer = response.json()
    total = answer["baseline"][0] + sum(answer["contributions"][0].values())
    return expit(total) if "probabilities" in answer else total


def explained_line(response):
    line = first_line(response)
    total = sum(float(value) for name, value in line.items() if name.startswith(("baseline", "contribution_")))
    return expit(total) if "probability_yes" in line else total


def imported(case):
    document = ok(case.api.get(f"/models/{case.model}/export")) | {"name": unique()}
    ok(case.api.post("/models/import", json=document), 201)
    return case.api.try_predict(document["name"], [ROW])


def made(case, response):
    """The prediction of the version that a job made."""
    return case.api.try_predict(f"{case.name}@{response.json()['version']}", [ROW]) if response.is_success else response


AS_CSV = {"Content-Type": "text/csv", "Accept": "text/csv"}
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
    "/v2": (lambda c: c.api.post(f"/v2/models/{c.model}/infer", json={"inputs": TENSORS}), from_tensors),
    "batch": (Case.batch, from_csv),
    "explained batch": (lambda c: c.batch(explain=True), explained_line),
    "forecast": (lambda c: c.api.post("/forecast", json={"model": c.model, "rows": [ROW]}), first),
    "forecast table": (
        lambda c: c.api.post("/forecast", params={"model": c.model}, content=ROW_AS_CSV, headers=AS_CSV),
        from_csv,
    ),
    "json": (imported, first),
    "sql": (as_sql, from_sqlite),
    "onnx": (lambda c: c.get("export", format="onnx"), from_onnx),
    "refit": (lambda c: made(c, c.post("refit?wait=60", json={"promote": False})), first),
    "observations": (lambda c: made(c, c.post("observations?wait=60", content=c.new.to_csv(index=False))), first),
}


def item(response):
    return response.json()["items"][0]


def is_scored(case, response):
    """Whether the new rows' count and error are those of /predict. A series' predictions depend on their order."""
    found, rows, request = response.json(), case.counted(case.new), case.kind.request
    if "time" in request:
        steps = rows.day.nunique() if "aggregate" in request else len(rows)
        return found["rows"] == steps and 0 < found["rmse"] < 30 * len(rows) / steps
    errors = rows.eval(case.kind.actual) - case.predicted(rows)
    name, losses = ("log_loss", -np.log1p(-errors.abs())) if found["log_loss"] else ("mae", errors.abs())
    expected = np.average(losses, weights=rows.get(request.get("weights")))
    return (found["rows"], found[name]) == (len(rows), pytest.approx(expected))


def is_scored_at_threshold(case, response):
    said, actual = case.predicted(case.new) > 0.1, case.new.sold == "yes"
    expected = [np.mean(said == actual), actual[said].mean(), said[actual].mean()]
    assert (said != (case.predicted(case.new) > 0.5)).any()
    return [response.json()[name] for name in ("accuracy", "precision", "recall")] == pytest.approx(expected)


def is_mean_slope(case, response):
    rows = case.own_rows()
    # Within the range, as a smooth is level beyond it.
    high, low = ((rows.x + step).clip(rows.x.min(), rows.x.max()) for step in (1e-5, -1e-5))
    above, below = (case.predicted(rows.assign(x=x), estimate="mean") for x in (high, low))
    return item(response)["estimate"] == pytest.approx(np.mean((above - below) / (high - low)), rel=1e-4)


def solved(case):
    target = 25 if "time" in case.kind.request else case.predicted(FRAME).item()
    return case.post("solve", json={"for": "x", "target": target, "row": {"store": "b"}})


def has_terms(case, response):
    """A smooth is listed in place of its coefficients."""
    term = "(intercept)" if case.api.get(f"/models/{case.model}").json()["smooths"] else "x"
    return any(term in entry["term"] for entry in response.json()["items"])


READING = {
    "coefficients": (lambda c: c.get("coefficients"), has_terms),
    "anova": (lambda c: c.get("anova"), lambda _, r: item(r)["p_value"] < 0.05),
    "joint test": (lambda c: c.get("anova", terms="x"), lambda _, r: item(r)["p_value"] < 0.05),
    "effects": (lambda c: c.get("effects", feature="x"), is_mean_slope),
    "scenarios": (
        lambda c: c.post("effects", params=c.group, json={"set": {"x": 4.5} if c.group else ROW}),
        lambda c, r: item(r)["estimate"] == pytest.approx(c.predicted(FRAME, estimate="mean").item()),
    ),
    "solve": (solved, lambda _, r: r.json()["estimate"] == pytest.approx(ROW["x"])),
    "mean": (
        lambda c: c.api.try_predict(c.model, [ROW], estimate="mean"),
        lambda c, r: 1 <= first(r) / c.predicted(FRAME).item() < 1.05,
    ),
    "threshold": (
        lambda c: c.api.try_predict(c.model, [ROW], threshold=0.1),
        lambda _, r: 0.1 < first(r) < 0.5 and r.json()["predictions"] == ["yes"],
    ),
    "batch threshold": (lambda c: c.batch(threshold=0.1), lambda _, r: first_line(r)["prediction"] == "yes"),
    "backtest": (lambda c: c.get("backtest"), lambda _, r: item(r)["step"] == 1),
    "diagnostics": (lambda c: c.get("diagnostics"), lambda c, r: r.json()["rows"] == len(c.own_rows())),
    "text": (lambda c: c.get("export", format="text"), lambda _, r: "rmse" in r.text or "accuracy" in r.text),
    "groups": (lambda c: c.get("groups"), lambda _, r: [i["group"] for i in r.json()["items"]] == [{"store": "b"}]),
    "evaluate": (Case.evaluate, is_scored),
    "evaluate threshold": (lambda c: c.evaluate(threshold=0.1), is_scored_at_threshold),
    "actuals": (lambda c: c.post("actuals", content=c.new.to_csv(index=False)), is_scored),
    "performance": (lambda c: c.api.get(f"/models/{c.name}/performance"), lambda _, r: r.json()["stale"] is False),
    "console": (lambda c: c.api.get(f"/console/models/{c.model}"), lambda c, r: c.name in r.text),
    **{
        f"{plot} plot": (lambda c, plot=plot: c.get(f"plots/{plot}"), lambda _, r: "<svg" in r.text)
        for plot in ("fit", "effect", "residuals", "coefficients", "forecast")
    },
}


def answered(case, route, response):
    if route in case.kind.refused:
        assert len(problem(response, 422, case.kind.refused[route])) > 30
        return False
    assert response.is_success, response.text
    return True


@pytest.mark.parametrize("route", PREDICTING)
def test_a_route_that_predicts(case, route):
    send, read = PREDICTING[route]
    if answered(case, route, response := send(case)):
        (expected,) = case.kind.expected(pd.concat([case.old, case.new]) if route == "observations" else case.old)
        assert read(response) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("route", READING)
def test_a_route_that_reads(case, route):
    send, is_right = READING[route]
    if answered(case, route, response := send(case)):
        assert is_right(case, response), response.text[:2_000]
