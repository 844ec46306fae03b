"""Default forecasts of the M3 and Tourism competitions, one grouped job a set, beside statsforecast's AutoETS."""

import os
from functools import partial

import numpy as np
import polars as pl

from benchmarks import data, demand
from benchmarks.timing import timed
from tests.support.client import ok

SEASONS = {"monthly": 12, "quarterly": 4}


def _competition(competition, spacing, bench):
    path, season = bench.folder / "series.parquet", SEASONS[spacing]
    peer = partial(bench.peer, environment="forecasters")
    peer("forecasts:save", competition, spacing, path)
    table = pl.read_parquet(path)
    known = table.filter("known").drop("known")
    scales = known.group_by("series", maintain_order=True).agg(pl.col("y").diff(season).abs().mean())["y"].to_numpy()
    actual = table.filter(~pl.col("known"))["y"].to_numpy().reshape(len(scales), -1)
    with bench.server() as server:
        dataset = data.upload(server.api, known)
        seconds, ours = timed(partial(_forecast, server.api, dataset, actual.shape), 3, warm_up=False)
    their_seconds, theirs = peer("forecasts:auto_ets", path, spacing, season, actual.shape[1])

    name = f"{competition} {spacing}"
    # The peer runs on one core, and is credited with perfect use of them all.
    their_seconds /= len(os.sched_getaffinity(0))
    bench.compare(f"{name}, {len(scales):,} series", seconds, "AutoETS", their_seconds, 20)
    (mase, coverage), (their_mase, their_coverage) = (_scores(actual, scales, *found) for found in (ours, theirs))
    print(f"  MASE {mase:.3f}, AutoETS {their_mase:.3f}; coverage {coverage:.2%}, AutoETS {their_coverage:.2%}")
    if mase > their_mase:
        bench.missed.append(f"{name}: MASE")
    if abs(coverage - 0.95) > abs(their_coverage - 0.95):
        bench.missed.append(f"{name}: coverage")


def _forecast(api, dataset, shape):
    """From the request for a fit, with its backtests, to the forecasts of every series."""
    job = data.fit_job(api, dataset, time="date", group_by=["series"])
    answer = ok(api.get("/forecast", params={"model": job["model"], "horizon": shape[1], "interval": "prediction"}))
    return [np.reshape(answer[part], shape) for part in ("predictions", "lower", "upper")]


def _scores(actual, scales, predicted, lower, upper):
    return (np.abs(actual - predicted).mean(axis=1) / scales).mean(), ((lower <= actual) & (actual <= upper)).mean()


m3_monthly = partial(_competition, "M3", "monthly")
m3_quarterly = partial(_competition, "M3", "quarterly")
tourism_monthly = partial(_competition, "Tourism", "monthly")
tourism_quarterly = partial(_competition, "Tourism", "quarterly")


def accuracy(bench):
    demand.run(bench)


def daily_series(bench):
    """Synthetic: a wandering level, a weekday and an input, for 2,000 series of two years and then three more days."""
    rng, shape = np.random.default_rng(0), (2000, 733)
    series, days = np.indices(shape).reshape(2, -1)
    x = rng.normal(size=len(days))
    y = 100 + rng.normal(size=shape).cumsum(axis=1).ravel() + 3 * x + 5 * (days % 7 == 0) + rng.normal(0, 3, len(days))
    table = pl.DataFrame({"series": series, "date": np.datetime64("2022-01-01") + days, "x": x, "y": y})
    later = iter([table.filter(days == day).write_csv() for day in range(730, 733)])
    with bench.server() as server:
        api, fields = server.api, {"time": "date", "features": ["x"], "group_by": ["series"]}
        fit = partial(data.fit_job, api, data.upload(api, table.filter(days < 730)), **fields)
        seconds, job = timed(fit, 3, warm_up=False)
        bench.report("2,000 daily series of two years, with an input", seconds)

        def observe():
            ok(api.post(f"/models/{job['model']}/observations", params={"wait": 600}, content=next(later)), 201)

        bench.report("one more day of each", timed(observe, 3, warm_up=False)[0])


def run(bench):
    accuracy(bench)
    daily_series(bench)
    for competition in (m3_monthly, m3_quarterly, tourism_monthly, tourism_quarterly):
        competition(bench)
