"""Every other feature through its route, small and large."""

from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.timing import timed

FITS = {
    "plain": {},
    "qr": {"solver": "qr"},
    "weights": {"weights": "weight"},
    "HC3 standard errors": {"options": {"standard_errors": "hc3"}},
    "degree 3": {"degree": 3},
    "interactions": {"interactions": True},
    "holdout": {"validation": {"holdout": 0.2}},
    "5 folds": {"validation": {"folds": 5}},
    "max_correlation": {"max_correlation": 0.9, "more": ["twin"]},
    "a date": {"more": ["at"]},
    "missing values dropped": {"more": ["gappy"]},
    "missing values imputed": {"more": ["gappy"], "missing": "impute"},
    "ill-conditioned, refined": {"more": ["twin"]},
    "500 and 200 levels": {"more": ["town", "product"]},
    "the same and a nested category": {"more": ["town", "product", "region"]},
}


def run(bench):
    for rows in (1_000, bench.rows(1_000_000)):
        with bench.server() as server:
            frame = _table(rows)
            dataset = data.upload(server.api, frame)
            for name, fields in FITS.items():
                _time(bench, f"fit, {rows:,} × 10: {name}", partial(_fit, server.api, dataset, **fields))
            _inspection(bench, server.api, dataset, frame)


def _table(rows):
    rng, frame = np.random.default_rng(3), data.linear(rows, 10, seed=3)
    town = rng.zipf(1.3, rows) % 500
    return frame.with_columns(
        weight=rng.uniform(0.5, 2, rows),
        twin=pl.col("x0") + 1e-5 * rng.standard_normal(rows),
        gappy=pl.Series(np.where(rng.random(rows) < 0.05, np.nan, rng.random(rows))).fill_nan(None),
        at=datetime(2024, 1, 1) + pl.duration(minutes=pl.int_range(rows)),
        town="t" + pl.Series(town).cast(pl.String),
        region="r" + pl.Series(town % 20).cast(pl.String),
        product="p" + pl.Series(rng.integers(0, 200, rows)).cast(pl.String),
    )


def _fit(api, dataset, more=(), **fields):
    return data.fit_job(api, dataset, features=[*(f"x{index}" for index in range(10)), *more], **fields)


def _time(bench, work, call, repeats=3):
    bench.report(work, timed(call, repeats)[0])


def _inspection(bench, api, dataset, frame):
    model = f"/models/{_fit(api, dataset)['model']}"
    new_rows = frame.head(100).write_csv()
    calls = {
        "update with 100 rows": partial(api.post, f"{model}/observations?wait=60&force=true", content=new_rows),
        "evaluate": partial(api.post, f"{model}/evaluate", json={"dataset": dataset["id"]}),
        "profile": partial(api.get, f"/datasets/{dataset['id']}/profile"),
        "diagnostics": partial(api.get, f"{model}@1/diagnostics"),
        "plot of residuals": partial(api.get, f"{model}@1/plots/residuals"),
        "json export": partial(api.get, f"{model}/export?format=json"),
    }
    for name, call in calls.items():
        _time(bench, f"{name}, {frame.height:,} rows", lambda call=call: call().raise_for_status())
