"""Uploads and batch scoring through HTTP: beside pandas, in each format, and at 2 GB."""

import gzip
from functools import partial

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.memory import peak_memory
from benchmarks.timing import in_turns, timed
from tests.support.client import ok


def run(bench):
    for part in (csv_to_model, batch, formats, shapes, large):
        part(bench)


def _table(rows, features):
    """With about ten characters a number, so that 1,000,000 × 20 is 200 MB of CSV."""
    return data.linear(rows, features).select(pl.all().round(6))


def _megabytes(path):
    return f"{path.stat().st_size / 1e6:,.0f} MB"


def _fit_file(api, path):
    return data.fit_job(api, data.upload_file(api, path))


def csv_to_model(bench):
    """With the earlier tables deleted, as a peer frees its own, and with them kept, so that each takes fresh memory."""
    path = bench.folder / "table.csv"
    _table(bench.rows(1_000_000), 20).write_csv(path)
    peers = {"Polars + polars_ds": ("fits:csv_to_report", 1), "pandas + OLS": ("fits:csv_to_ols", 2)}

    def turn(api):
        deleted = []
        for _ in range(6):
            seconds, job = timed(partial(_fit_file, api, path), 1, warm_up=False)
            deleted.append(seconds)
            ok(api.delete(f"/datasets/{job['dataset']}"), 204)
        times = {"deleted": np.median(deleted[1:])}
        times["kept"], job = timed(partial(_fit_file, api, path))
        for peer, (function, _) in peers.items():
            times[peer], figures = bench.peer(function, path)
            data.check_figures(data.model_of(api, job), figures)
        return times

    with bench.server() as server:
        times = in_turns(partial(turn, server.api))
    for earlier in ("deleted", "kept"):
        work = f"{_megabytes(path)} of CSV to stored model, earlier tables {earlier}"
        for peer, (_, goal) in peers.items():
            bench.compare(work, times[earlier], peer, times[peer], goal)


def batch(bench):
    frame = _table(bench.rows(1_000_000), 10)
    path, ours, theirs = (bench.folder / f"{name}.csv" for name in ("rows", "ours", "theirs"))
    frame.drop("y").write_csv(path)
    with bench.server() as server:
        job = data.fit_job(server.api, data.upload(server.api, frame))
        coefficients = data.estimates(data.model_of(server.api, job)).tolist()
        seconds, _ = timed(partial(data.score_file, server.api, job["model"], path, ours), 3)
    peer_seconds = bench.peer("tables:score_csv", path, theirs, coefficients)
    np.testing.assert_allclose(pl.read_csv(ours).drop("error"), pl.read_csv(theirs), rtol=1e-9, atol=1e-9)
    bench.compare(f"/predict/batch, {frame.height:,} × 10 as CSV", seconds, "pandas", peer_seconds, 3)


def formats(bench):
    """An upload, which also types, checks and syncs the table, beside pandas only reading the file."""
    frame = _table(bench.rows(500_000), 10)
    sheet = frame.head(bench.rows(20_000))

    def write_gzip(path):
        path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))

    german = partial(frame.write_csv, separator=";", decimal_comma=True)
    cases = {
        "CSV": (frame.write_csv, "read_csv", {}),
        "CSV with decimal commas": (german, "read_csv", {"sep": ";", "decimal": ","}),
        "gzipped CSV": (write_gzip, "read_csv", {"compression": "gzip"}),
        "JSON": (frame.write_json, "read_json", {}),
        "JSON Lines": (frame.write_ndjson, "read_json", {"lines": True}),
        "Parquet": (frame.write_parquet, None, {}),
        "Arrow": (frame.write_ipc, None, {}),
        "xlsx": (sheet.write_excel, None, {}),
    }
    path = bench.folder / "table.xlsx"
    with bench.server() as server:
        for name, (write, reader, options) in cases.items():
            write(path)
            seconds, dataset = timed(partial(data.upload_file, server.api, path), 3)
            assert dataset["rows"] == (sheet if name == "xlsx" else frame).height
            assert {(column["type"], column["missing"]) for column in dataset["columns"]} == {("number", 0)}
            work = f"upload {dataset['rows']:,} × 11 as {name}"
            if reader:
                bench.compare(work, seconds, f"pandas.{reader}", bench.peer("tables:read", path, reader, options))
            else:
                bench.report(work, seconds)


def shapes(bench):
    rows, rng = bench.rows(500_000), np.random.default_rng(0)
    mixed = _table(rows, 1).with_columns(
        id=pl.format("order-{}", pl.int_range(rows)),
        shop=pl.Series(rng.choice([f"shop {number}" for number in range(300)], rows)),
        time=pl.Series(rng.integers(10**9, 2 * 10**9, rows) * 1000).cast(pl.Datetime("ms")),
    )
    cases = {"100 × 5": _table(100, 4), f"{rows:,} × 5 with ids, levels and times": mixed}
    cases[f"{rows:,} × 8 with quotes, gaps, prices and written dates"] = _sales(rows, rng)
    cases |= {f"200 × {width:,}": _table(200, width - 1) for width in (1_000, 10_000)}
    path = bench.folder / "table.csv"
    with bench.server() as server:
        for name, frame in cases.items():
            frame.write_csv(path)
            seconds, _ = timed(partial(data.upload_file, server.api, path), 3 if frame.height > 100 else 31)
            bench.report(f"upload CSV, {name}", seconds)


def _sales(rows, rng):
    times = pl.Series(rng.integers(16 * 10**8, 17 * 10**8, rows) * 1000).cast(pl.Datetime("ms"))
    return _table(rows, 1).with_columns(
        order=pl.int_range(rows),
        time=times.dt.strftime("%m/%d/%Y %H:%M"),
        city=pl.Series(rng.choice(["Paris, TX", "München", "New York", "Oslo"], rows)),
        price=pl.format("${}", pl.Series(rng.gamma(2, 20, rows).round(2))),
        count=pl.when(pl.Series(rng.random(rows) > 0.05)).then(pl.Series(rng.integers(0, 30, rows))),
        member=pl.Series(rng.random(rows) < 0.3),
    )


def large(bench):
    """Upload, fit and batch at two sizes, with the most anonymous memory that any process held."""
    frame = _table(bench.rows(1_000_000), 20)
    path, scored = bench.folder / "large.csv", bench.folder / "scored.csv"
    with bench.server() as server, peak_memory(server) as peaks:
        api = server.api
        warm_up = _fit_file(api, _write(path, frame.head(100), 1))
        data.score_file(api, warm_up["model"], path, scored)
        for copies in (1, 10):
            size = _megabytes(_write(path, frame, copies))
            seconds, dataset = timed(partial(data.upload_file, api, path), 1, warm_up=False)
            bench.report(f"{size} of CSV: upload", seconds)
            seconds, job = timed(partial(data.fit_job, api, dataset), 1, warm_up=False)
            bench.report(f"{size} of CSV: fit", seconds)
            seconds, rows = timed(partial(data.score_file, api, job["model"], path, scored), 1, warm_up=False)
            bench.report(f"{size} of CSV: batch", seconds)
            assert rows == dataset["rows"] == copies * frame.height
            bench.report(f"{size} of CSV: most anonymous memory in a process", max(peaks) / 1e6, "MB")
            ok(api.delete(f"/datasets/{dataset['id']}"), 204)
    if max(peaks) > 600e6:
        bench.missed.append("2 GB of CSV within 600 MB of anonymous memory")


def _write(path, frame, copies):
    header, body = frame.write_csv().encode().split(b"\n", 1)
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[body] * copies])
    return path
