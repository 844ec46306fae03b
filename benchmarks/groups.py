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


def run(bench):
    for part in (fit, growth, predict):
        part(bench)


def stores(rows):
    """Each store has its own slopes, and the rows come in no order."""
    rng, count = np.random.default_rng(3), rows // ROWS_A_GROUP
    store, x = rng.permutation(rows) % count, rng.normal(size=(FEATURES, rows))
    y = (rng.normal(size=(FEATURES, count))[:, store] * x).sum(axis=0) + rng.normal(size=rows)
    names = pl.Series([f"store {number:06}" for number in range(count)]).gather(store)
    return pl.DataFrame({"store": names, **{f"x{at}": column for at, column in enumerate(x)}, "y": y})


def fit(bench):
    frame = stores(bench.rows(ROWS))
    frame.write_parquet(path := bench.folder / "table.parquet")
    with bench.server() as server:
        seconds, job = data.first_fits(server.api, frame, 7, group_by=["store"])
        answer = server.api.get(f"/models/{job['model']}/coefficients", headers={"Accept": "application/x-parquet"})
    ours = pl.read_parquet(io.BytesIO(answer.content)).filter(term="x0")
    for peer, (function, goal) in _PEERS.items():
        theirs, expected = bench.peer(f"groups:{function}", path)
        for field, values in expected.items():
            np.testing.assert_allclose(ours[field], values, rtol=1e-8, atol=1e-10)
        bench.compare(f"{len(ours):,} groups, {len(frame):,} × {FEATURES}", seconds, peer, theirs, goal)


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
