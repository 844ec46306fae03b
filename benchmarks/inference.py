"""Poisson fits and absorbed effects through POST /models?wait, with standard errors, beside peers on data in memory.

The two answers are compared before any time is reported.
"""

from functools import partial

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.memory import peak_memory
from benchmarks.timing import timed

ROWS = 1_000_000


def run(bench):
    for part in (categories, features, absorbed, memory):
        part(bench)


def categories(bench):
    frame = counts(bench.rows(ROWS), 10, (10, 50, 200))
    work = f"poisson, {frame.height:,} × 10 and three categories"
    _race(bench, work, frame, "glum", "glum", 3, 1e-5, solver="poisson")


def features(bench):
    frame = counts(bench.rows(ROWS), 20)
    _race(
        bench, f"poisson, {frame.height:,} × 20", frame, "scikit_learn", "PoissonRegressor", 2, 1e-4, solver="poisson"
    )


def absorbed(bench):
    rows = bench.rows(ROWS)
    work = f"absorb {rows // 10:,} and {rows // 1000:,} levels, {rows:,} × 5"
    _race(bench, work, panel(rows, rows // 10, rows // 1000), "fixest", "pyfixest", 4, 1e-6, absorb=["worker", "firm"])


def memory(bench):
    """Of an absorbed fit, with more rows and then with more levels."""
    few = bench.rows(ROWS)
    for rows, levels in ((few, few // 10), (4 * few, few // 10), (4 * few, few)):
        with bench.server() as server:
            dataset = data.upload(server.api, panel(rows, levels, 1_000))
            with peak_memory(server) as peaks:
                seconds, _ = timed(partial(data.fit_job, server.api, dataset, absorb=["worker", "firm"]), 1, False)
        bench.report(f"absorb {levels:,} levels, {rows:,} rows", seconds)
        bench.report("  most anonymous memory in a process", max(peaks) / 1e6, "MB")


def counts(rows, width, sizes=()):
    rng = np.random.default_rng(1)
    frame = data.linear(rows, width)
    x = frame.drop("y").to_numpy()
    eta = (x - x.mean(axis=0)) @ (rng.normal(0, 0.5 / width**0.5, width) / x.std(axis=0))
    for levels in sizes:
        codes = rng.integers(0, levels, rows)
        eta += rng.normal(0, 0.2, levels)[codes]
        frame = frame.with_columns(pl.Series(f"c{levels}", [f"l{level:03}" for level in range(levels)]).gather(codes))
    return frame.with_columns(y=rng.poisson(np.exp(0.5 + eta)))


def panel(rows, workers, firms):
    rng = np.random.default_rng(2)
    worker, firm = rng.integers(0, workers, rows), rng.integers(0, firms, rows)
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm]
    return data.linear(rows, 5).with_columns(pl.all() + pl.Series(effects), worker=worker, firm=firm)


def _race(bench, work, frame, function, peer, goal, tolerance, **fields):
    frame.write_parquet(path := bench.folder / "table.parquet")
    with bench.server() as server:
        seconds, job = timed(partial(data.fit_job, server.api, data.upload(server.api, frame), **fields), 7)
        slopes = [entry for entry in data.model_of(server.api, job)["coefficients"] if entry["term"].startswith("x")]
    theirs, expected = bench.peer(f"inference:{function}", path)
    for field, values in expected.items():
        ours = np.array([entry[field] for entry in slopes])
        assert np.abs(ours - values).max() <= tolerance * np.abs(ours).max(), (work, field)
    bench.compare(work, seconds, peer, theirs, goal)
