"""The accuracy of default forecasts on the reference series, and on real demand. Nothing here is timed."""

import json

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import ROOT
from tests.support.client import ok

REFERENCE = ROOT.parent / "shared" / "reference"


def _from_origins(api, table, time, target, inputs, origins, horizon):
    """Origins × steps of what happened, and of the forecasts and their bounds. Each origin's rows are a group."""
    known = pl.concat(table[:origin].with_columns(origin=origin) for origin in origins)
    ahead = pl.concat(table[origin : origin + horizon].with_columns(origin=origin) for origin in sorted(origins))
    job = data.fit_job(api, data.upload(api, known), target, time=time, features=inputs, group_by=["origin"])
    body = {"model": job["model"], "rows": ahead.select("origin", *inputs).to_dicts(), "interval": "prediction"}
    answer = ok(api.post("/forecast", json=body))
    columns = ahead[target].cast(float).to_numpy(), *(answer[part] for part in ("predictions", "lower", "upper"))
    return np.reshape(columns, (4, len(origins), horizon))


def _check(bench, name, figure, most, least=0):
    print(f"{name:<58} {figure:>11.3f}   (goal {f'{least} to ' * bool(least)}{most})", flush=True)
    if not least <= figure <= most:
        bench.missed.append(name)


def reference_series(bench, api):
    ratios, covered = {}, []
    for name, about in json.loads((REFERENCE / "forecasts" / "series.json").read_text()).items():
        table = pl.read_csv(REFERENCE / "forecasts" / f"{name}.csv", infer_schema_length=None)
        origins = about["origins"]
        actual, predicted, lower, upper = _from_origins(
            api, table, "t", "y", about["inputs"], origins, about["horizon"]
        )
        scales = [table["y"][:origin].diff(about["season"]).abs().mean() for origin in origins]
        ratios[name] = (np.abs(actual - predicted).mean(axis=1) / scales).mean() / about["mase"]["ets"]
        covered.append(((lower <= actual) & (actual <= upper)).mean())
    for kind, prefix, goal in (("all", "", 0.88), ("daily", "d_", 0.95), ("monthly", "m_", 0.95)):
        logs = [np.log(ratio) for name, ratio in ratios.items() if name.startswith(prefix)]
        _check(bench, f"reference, {kind}: MASE over that of ets", np.exp(np.mean(logs)), goal)
    _check(bench, "reference: coverage", np.mean(covered), 0.97, 0.93)


def victoria(bench, api):
    table = pl.read_csv(REFERENCE / "demand" / "victoria.csv")
    origins = len(table) - 14 * np.arange(12, 0, -1)
    actual, predicted, *_ = _from_origins(api, table, "date", "demand", ["temp", "holiday"], origins.tolist(), 14)
    _check(bench, "victoria, 14 days: RMSE", np.sqrt(np.mean((actual - predicted) ** 2)), 7.5)


def juice(bench, api):
    table, keys, inputs = pl.read_csv(REFERENCE / "demand" / "juice.csv"), ["store", "brand"], ["price", "deal", "feat"]
    known = table.filter(pl.col("week") < 153)
    job = data.fit_job(api, data.upload(api, known), "units", time="week", features=inputs, group_by=keys)
    # Each series goes on from its own last week. A week without a row keeps the inputs before it, and is not scored.
    weeks = known.group_by(keys).agg(week=pl.int_range(pl.col("week").max(), 161)).explode("week")
    ahead = weeks.join(table, on=[*keys, "week"], how="left").sort(*keys, "week")
    ahead = ahead.with_columns(pl.col(inputs).forward_fill()).join(known, on=[*keys, "week"], how="anti")
    ahead = ahead.sort(*keys, "week")
    answer = ok(api.post("/forecast", params={"model": job["model"]}, content=ahead.drop("units").write_csv()))
    scored = ahead.with_columns(predicted=np.array(answer["predictions"])).drop_nulls("units")
    _check(bench, "juice: WAPE", (scored["units"] - scored["predicted"]).abs().sum() / scored["units"].sum(), 0.39)
    _check(bench, "juice: forecasts of zero", (scored["predicted"] <= 0).sum(), 0)


def car_parts(bench, api):
    table = pl.read_csv(REFERENCE / "demand" / "car_parts.csv")
    known = table.filter(pl.col("month") < "2001-04")
    job = data.fit_job(api, data.upload(api, known), "units", time="month", group_by=["part"], aggregate="sum")
    answer = ok(api.get("/forecast", params={"model": job["model"], "horizon": 12}))
    found = pl.DataFrame(answer["groups"]).with_columns(
        month=pl.Series(answer["times"]).str.slice(0, 7), predicted=np.array(answer["predictions"])
    )
    means = known.filter(pl.col("month") >= "2000-04").group_by("part").agg(mean=pl.col("units").sum() / 12)
    found = found.join(table, on=["part", "month"], how="left").join(means, on="part", how="left").fill_null(0)
    ours, theirs = (((found["units"] - found[name]) ** 2).mean() ** 0.5 for name in ("predicted", "mean"))
    _check(bench, f"car parts: RMSE over the {theirs:.3f} of a 12-month mean", ours / theirs, 1)


def long_seasons(bench, api):
    """Each is forecast a cycle ahead, from 48 origins."""
    for name, time, target, cycle in (("taxi", "time", "#Passengers", 336), ("yosemite", "ds", "y", 288)):
        table = pl.read_csv(REFERENCE / "demand" / f"{name}.csv")
        origins = np.linspace(len(table) // 4, len(table) - cycle, 48).astype(int).tolist()
        actual, predicted, *_ = _from_origins(api, table, time, target, [], origins, cycle)
        naive = [table[target][origin - cycle : origin].cast(float).to_numpy() for origin in origins]
        for error, power in (("MAE", 1), ("RMSE", 2)):
            ours, theirs = (np.nanmean(np.abs(actual - each) ** power) ** (1 / power) for each in (predicted, naive))
            _check(bench, f"{name}: {error} over that of repeating the last cycle", ours / theirs, 1)


def run(bench):
    with bench.server() as server:
        for part in (reference_series, victoria, juice, car_parts, long_seasons):
            part(bench, server.api)
