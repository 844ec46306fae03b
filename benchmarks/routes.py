"""Each kind of model through each route that predicts, small and large. The server has one core, and wrk the other."""

from datetime import date
from functools import partial
from urllib.parse import urlencode

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import on_cores
from benchmarks.load import load
from benchmarks.timing import in_turns, timed
from tests.support.client import ok

NUMBERS = [f"x{index}" for index in range(10)]
SUM = " + ".join(NUMBERS)
KINDS = {
    "plain": ({"formula": f"y ~ {SUM}"}, {}),
    "with intervals": ({"formula": f"y ~ {SUM}"}, {"interval": "prediction"}),
    "with explanations": ({"formula": f"y ~ {SUM}"}, {"explain": True}),
    "logs and a spline": ({"formula": f"log(y) ~ log(x0) + log(x1) + ns(x2, df=4) + {' + '.join(NUMBERS[3:])}"}, {}),
    "a date": ({"formula": f"y ~ {SUM} + day"}, {}),
    "a unit and a written date": ({"formula": f"y ~ {SUM} + load + written"}, {}),
    "700 levels": ({"formula": f"y ~ {SUM} + town"}, {}),
    "poisson": ({"formula": f"y ~ {SUM}", "solver": "poisson"}, {}),
    "700 absorbed levels": ({"formula": f"y ~ {SUM}", "absorb": ["town"]}, {}),
    "700 groups": ({"formula": f"y ~ {SUM}", "group_by": ["town"]}, {}),
    "time series": ({"formula": f"y ~ lag(y, 1) + {SUM}", "time": "step"}, {}),
}


def run(bench):
    frame, loads = _table(bench.rows(100_000)), {}
    with on_cores([0]), bench.server() as server, on_cores([1]):
        dataset = data.upload(server.api, frame)
        for kind, (request, options) in KINDS.items():
            name = data.fit_job(server.api, dataset, None, **request)["model"]
            inputs = frame.select(tensor["name"] for tensor in server.api.get(f"/v2/models/{name}").json()["inputs"])
            for route, (path, body) in _requests(name, inputs, options, "time" in request).items():
                ok(server.api.request("POST" if body else "GET", path, json=body))  # It may start a work process.
                loads[f"{kind}: {route}"] = partial(load, server.url + path, body, bench.folder, seconds=1)
            if not options:
                inputs.write_csv(source := bench.folder / "rows.csv")
                seconds, _ = timed(partial(data.score_file, server.api, name, source, bench.folder / "scored"), 5)
                bench.report(f"{kind}: batch, {inputs.height:,} rows", seconds)
        for work, rate in in_turns(lambda: {name: each().rate for name, each in loads.items()}).items():
            bench.report(work, rate, "/s")


def _table(rows):
    rng = np.random.default_rng(5)
    frame = data.linear(rows, 10, seed=5).select(pl.all() - pl.all().min() + 1)
    return frame.with_columns(
        y=pl.col("y").round(),
        step=pl.int_range(rows),
        day=(date(2020, 1, 1) + pl.duration(days=pl.Series(rng.integers(0, 2_000, rows)))).cast(pl.String),
        town="t" + pl.Series(rng.integers(0, 700, rows)).cast(pl.String),
        load=pl.Series(rng.uniform(0, 500, rows).round(1)).cast(pl.String) + " kg",
    ).with_columns(written=pl.col("day").str.to_date().dt.strftime("%d/%m/%Y"))


def _requests(model, inputs, options, forecasts):
    """By route, a path and a body; a GET has none."""
    one, many, asked = inputs.head(1), inputs.head(1_000), {"model": model} | options
    requests = {
        "GET /predict": (f"/predict?{urlencode(asked | one.to_dicts()[0])}", None),
        "/predict, 1 row": ("/predict", asked | {"rows": one.to_dicts()}),
        "/predict, 1,000 arrays": ("/predict", asked | {"columns": many.columns, "rows": many.rows()}),
        "/predict, 1,000 objects": ("/predict", asked | {"rows": many.to_dicts()}),
    }
    for rows in () if "explain" in options else (one, many):
        tensors = [
            {
                "name": c.name,
                "shape": [len(c)],
                "datatype": "FP64" if c.dtype.is_numeric() else "BYTES",
                "data": list(c),
            }
            for c in rows
        ]
        requests[f"/v2, {rows.height:,} by name"] = (
            f"/v2/models/{model}/infer",
            {"inputs": tensors, "parameters": options},
        )
    for steps in (1, 100) if forecasts else ():
        requests[f"/forecast, {steps} ahead"] = "/forecast", asked | {"rows": inputs.head(steps).to_dicts()}
    return requests
