"""Each kind of model through each route that reads a table or a whole model, small and large, to find slow corners."""

from datetime import date
from functools import partial

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.timing import timed

_INPUTS = ["price", "heat", "stock", "rain", "aisle"]
_PLAIN = {"target": "sales", "features": _INPUTS}
_SERIES = {"target": "sales", "features": ["price"], "time": "day", "group_by": ["store"]}
KINDS = {
    "plain": _PLAIN,
    "default features": {"target": "sales"},
    "where": _PLAIN | {"where": "rain == 0 & aisle != 'a1'"},
    "computed target": {"target": None, "formula": "I(sales / price) ~ pmax(18 - heat, 0) + I(stock > 50) + aisle"},
    "log target": {"target": None, "formula": "log(sales) ~ log(price) + heat + holiday(day, 'US') + aisle"},
    "binomial": _PLAIN | {"target": "sold_out"},
    "s()": {"target": None, "formula": "sales ~ s(price) + s(heat) + stock + aisle"},
    "additive": _PLAIN | {"solver": "additive"},
    "additive classes": _PLAIN | {"target": "sold_out", "solver": "additive"},
    "groups": _PLAIN | {"group_by": ["store"]},
    "pooled": _PLAIN | {"group_by": ["store"], "pool": True},
    "poisson groups": _PLAIN | {"group_by": ["store"], "solver": "poisson"},
    "series": _SERIES | {"holidays": "US"},
    "weekly sums": _SERIES | {"aggregate": "sum", "step": "week"},
    "series formula": {
        "target": None,
        "formula": "sales ~ lag(sales, 1) + price",
        "time": "day",
        "group_by": ["store"],
    },
}
_DAYS, _NEW_DAYS = 500, 7


def run(bench):
    for stores in (4, bench.rows(500_000) // _DAYS):
        frame = _table(stores)
        is_new = pl.col("day") > pl.col("day").max() - pl.duration(days=_NEW_DAYS)
        old, new = frame.filter(~is_new), frame.filter(is_new)
        with bench.server() as server:
            dataset = data.upload(server.api, old)
            for kind, request in KINDS.items():
                times = _times(server.api, dataset, old, new, request)
                print(
                    f"{old.height:,} rows, {kind}, in ms:",
                    *(f"{route} {1e3 * s:,.0f};" for route, s in times),
                    flush=True,
                )


def _table(stores):
    """Synthetic daily sales of some stores."""
    rng, rows = np.random.default_rng(11), stores * _DAYS
    store, day = np.divmod(np.arange(rows), _DAYS)
    price, heat, aisle = rng.uniform(1, 5, rows), rng.normal(15, 8, rows), rng.integers(0, 4, rows)
    level = 4 + rng.normal(0, 0.3, stores)[store] - 0.7 * np.log(price) + (heat - 15) ** 2 / 900 + 0.1 * aisle
    sales = 1.0 + rng.poisson(np.exp(level + 0.2 * (day % 7 > 4)))
    columns = {
        "store": "s" + pl.Series(store).cast(pl.String),
        "day": np.datetime64(date(2023, 1, 2)) + day,
        "price": price.round(2),
        "heat": heat.round(1),
        "stock": rng.uniform(0, 100, rows),
        "rain": rng.binomial(1, 0.3, rows),
        "aisle": "a" + pl.Series(aisle).cast(pl.String),
        "sold_out": 1.0 * (sales > rng.uniform(0, 100, rows)),
        "sales": sales,
    }
    return pl.DataFrame(columns)


def _times(api, dataset, old, new, request):
    """Each route's seconds, without those that refuse this kind."""
    seconds, job = timed(partial(data.fit_job, api, dataset, **request), 1, warm_up=old.height < 10_000)
    yield "fit", seconds
    name, is_series = job["model"], "time" in request
    model, scored = f"/models/{name}", (new if is_series else old).write_csv()
    get, post = (lambda path: partial(api.get, model + path)), (lambda path, **sent: partial(api.post, path, **sent))
    row = new.drop("day", "price").row(0, named=True) | {"day": "2024-01-02"}
    scenarios = {"set": {"price": 2}, "versus": {"price": 3}, "by": ["aisle"]}
    reads = {
        "report": get(""),
        "coefficients": get("/coefficients"),
        "batch": post(f"/predict/batch?model={name}&interval=prediction", content=scored),
        "explained batch": post(f"/predict/batch?model={name}&explain=true", content=scored),
        "forecast": post(f"/forecast?model={name}&total=true", content=scored),
        "backtest": get("/backtest"),
        "evaluate": post(f"{model}/evaluate", json={"dataset": dataset["id"]}),
        "effects": get("/effects"),
        "scenarios": post(f"{model}/effects", json=scenarios),
        "total": post(f"{model}/effects", json={"sum": True, "interval": "prediction"}),
        "solve": post(
            f"{model}/solve", json={"for": "price", "target": 0.4 if "sold_out" in request.values() else 40, "row": row}
        ),
        "diagnostics": get("/diagnostics"),
        "effect plot": get("/plots/effect?feature=price"),
        "sql": get("/export?format=sql"),
        "onnx": get("/export?format=onnx"),
        "json": get("/export?format=json"),
        "page": partial(api.get, f"/console{model}"),
    }
    writes = {
        "actuals": post(f"{model}/actuals", content=new.write_csv()),
        "update": post(f"{model}/observations?wait=600&promote=false", content=new.write_csv()),
        "refit": post(f"{model}/refit?wait=600"),
        "if_better": post(f"{model}/refit?wait=600&promote=if_better"),
    }
    for route, call in (reads | writes).items():
        seconds, response = timed(call, 1, warm_up=route in reads and old.height < 10_000)
        assert response.status_code < 500, response.text
        if response.is_success:
            yield route, seconds
