"""`group_by`: from request to stored model beside polars_ds and a statsmodels loop, then one-row predictions.

The answers are compared before any time is reported.
"""

import io
import tracemalloc
from functools import partial

import numpy as np
import orjson
import polars as pl

from benchmarks import data
from benchmarks.harness import on_cores
from benchmarks.load import load
from benchmarks.timing import in_turns
from service.model.predictor import Predictor
from service.model.storage.codec import decode, encode, from_document

ROWS, ROWS_A_GROUP, FEATURES = 1_000_000, 100, 5
_PEERS = {
    "polars_ds lin_reg_report": ("polars_ds", 2),
    "statsmodels in a pandas groupby": ("pandas_loop", 20),
    "statsmodels on slices of an array": ("array_loop", 20),
}
_FAMILIES = {"poisson": "count", "gamma": "amount", "tweedie": "count", "negative_binomial": "count"}


def run(bench):
    for part in (fit, solvers, pooled, growth, predict):
        part(bench)


def stores(rows, rows_a_group=ROWS_A_GROUP, features=FEATURES):
    """Each store has its own slopes, and the rows come in no order."""
    rng, count = np.random.default_rng(3), rows // rows_a_group
    store, x = rng.permutation(rows) % count, rng.normal(size=(features, rows))
    y = (rng.normal(size=(features, count))[:, store] * x).sum(axis=0) + rng.normal(size=rows)
    names = pl.Series([f"store {number:06}" for number in range(count)]).gather(store)
    return pl.DataFrame({"store": names, **{f"x{at}": column for at, column in enumerate(x)}, "y": y})


def fit(bench):
    frame = stores(bench.rows(ROWS))
    frame.write_parquet(path := bench.folder / "table.parquet")
    with bench.server() as server:
        seconds, job = data.first_fits(server.api, frame, 7, group_by=["store"])
        ours = first_slopes(server.api, job)
    for peer, (function, goal) in _PEERS.items():
        theirs, expected = bench.peer(f"groups:{function}", path)
        for field, values in expected.items():
            np.testing.assert_allclose(ours[field], values, rtol=1e-8, atol=1e-10)
        bench.compare(f"{len(ours):,} groups, {len(frame):,} × {FEATURES}", seconds, peer, theirs, goal)


def first_slopes(api, job):
    answer = api.get(f"/models/{job['model']}/coefficients", headers={"Accept": "application/x-parquet"})
    return pl.read_parquet(io.BytesIO(answer.content)).filter(term="x0")


def solvers(bench):
    """The other stacked fits, on half the rows."""
    frame, rng = stores(bench.rows(ROWS // 2)), np.random.default_rng(4)
    y, features = frame["y"].to_numpy(), [f"x{at}" for at in range(FEATURES)]
    frame = frame.with_columns(
        sold=rng.logistic(size=len(y)) < 0.4 * y,
        count=rng.poisson(np.exp(1 + 0.2 * y)),
        amount=rng.gamma(3, np.exp(0.2 * y)),
        gappy=pl.Series(np.where(rng.random(len(y)) < 0.1, np.nan, frame["x0"])).fill_nan(None),
    )
    frame.write_parquet(path := bench.folder / "table.parquet")
    with bench.server() as server:

        def fitted(**fields):
            return data.first_fits(server.api, frame, 5, **{"group_by": ["store"], "features": features} | fields)

        ridge = fitted(solver="ridge", options={"alpha": 1}, standardize=False)
        logistic = fitted(target="sold", solver="logistic")
        for name, (seconds, job), arguments, error in ("ridge", ridge, [1], 1e-9), ("logistic", logistic, [], 1e-3):
            theirs, expected = bench.peer(f"groups:polars_ds_{name}", path, *arguments)
            np.testing.assert_allclose(first_slopes(server.api, job)["estimate"], expected, atol=error)
            bench.compare(f"{name}, {len(expected):,} groups", seconds, "polars_ds, coefficients alone", theirs, 1)
        for solver, target in _FAMILIES.items():
            bench.compare(solver, fitted(solver=solver, target=target)[0], "logistic", logistic[0])
        for solver in "huber", "bisquare":
            bench.compare(solver, fitted(solver=solver)[0], "logistic", logistic[0])
        plain, spline = fitted()[0], " + ".join(["y ~ ns(x0, df=4)", *features[1:]])
        for name, fields in {
            "hc3": {"options": {"standard_errors": "hc3"}},
            "ns(x0, df=4)": {"formula": spline, "target": None, "features": None},
            "impute": {"features": ["gappy", *features[1:]], "missing": "impute"},
        }.items():
            bench.compare(name, fitted(**fields)[0], "the plain fit", plain, 0.2)


def pooled(bench):
    count = bench.rows(ROWS) // ROWS_A_GROUP
    with bench.server() as server:
        for rows, features in (ROWS_A_GROUP, FEATURES), (10, FEATURES), (6, 1):
            frame = stores(count * rows, rows, features)
            ours, apart = (data.first_fits(server.api, frame, 5, group_by=["store"], pool=p)[0] for p in (True, False))
            bench.compare(f"pool, {count:,} groups of {rows} × {features}", ours, "unpooled", apart, 0.5)


def growth(bench):
    with bench.server() as server:
        for rows in (bench.rows(ROWS) // 10, bench.rows(ROWS), bench.rows(ROWS) * 10):
            seconds, _ = data.first_fits(server.api, stores(rows), 3, group_by=["store"])
            bench.report(f"{rows // ROWS_A_GROUP:,} groups, {rows:,} × {FEATURES}", seconds)


def predict(bench):
    frame = stores(bench.rows(ROWS))
    with on_cores([0]), bench.server() as server:
        dataset, row = data.upload(server.api, frame), frame.drop("y").row(0, named=True)
        grouped = data.fit_job(server.api, dataset, group_by=["store"])["model"]
        plain = data.fit_job(server.api, dataset, exclude=["store"])["model"]
        ask = partial(load, f"{server.url}/predict", folder=bench.folder)
        with on_cores([1]):
            rates = in_turns(lambda: {name: ask({"model": name, "rows": [row]}).rate for name in (grouped, plain)})
        document = orjson.loads(server.api.get(f"/models/{grouped}/export").content)
    bench.compare("/predict, one row of a grouped model", rates[grouped], "a plain model", rates[plain], 0.8, "/s")
    stored = encode(from_document(document["format_version"], document["model"]))
    tracemalloc.start()
    predictor = Predictor(decode(stored))
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    bench.report(f"{len(predictor.model.groups):,} groups, loaded (goal: under 30)", megabytes, "MB")
    if megabytes >= 30:
        bench.missed.append("a grouped model's memory")
