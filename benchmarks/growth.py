"""What a model costs to keep as it is updated, and to serve, in bytes. All data is synthetic."""

import io
import time

import numpy as np
import polars as pl
import psutil

from tests.support.client import ok


def run(bench):
    daily_series(bench)
    one_row(bench)
    serving(bench)


def daily_series(bench):
    """1,000 series of two years, each with a weekly season and an input, and then a day at a time."""
    rng, count, days = np.random.default_rng(0), 1_000, 730
    day, shop = (grid.ravel() for grid in np.indices((days + 5, count)))
    promo = rng.random(len(day)) < 0.1
    mean = rng.uniform(20, 200, count)[shop] * (1 + 0.2 * np.sin(2 * np.pi * day / 7) + 0.3 * promo)
    dates = np.datetime64("2024-01-01") + day
    table = pl.DataFrame({"day": dates, "shop": shop, "promo": promo.astype(int), "sales": rng.poisson(mean)})
    updates = [table.slice(at * count, count) for at in range(days, days + 5)]
    _update(bench, "a day of 1,000 series", table.head(days * count), updates, time="day", group_by=["shop"])


def one_row(bench):
    """250,000 groups of ten rows and five features."""
    table = _groups(bench.rows(250_000), 10, 5)
    updates = [table.slice(at, 1) for at in (0, len(table) // 3, len(table) // 2)]
    _update(bench, "one row into 250,000 groups", table, updates, group_by=["shop"])


def serving(bench):
    """5,000 groups of 93 terms."""
    table = _groups(bench.rows(5_000), 100, 92)
    with bench.site() as site:
        server = site.serve()
        ok(server.api.try_fit(_parquet(table), "sales", 600, name="m", group_by=["shop"]), 201)
        before = _memory(server)
        for interval in (None, "prediction"):
            server.api.predict("m", table.head(2).drop("sales").to_dicts(), interval=interval)
        counted = server.api.get("/metrics").text.split("\nfitline_cache_bytes ")[1].split()[0]
        bench.report("5,000 groups of 93 terms: in the cache", float(counted) / 1e6, "MB")
        bench.report("  the API process grew by", (_memory(server) - before) / 1e6, "MB")
        bench.report("  stored", _stored(site) / 1e6, "MB")


def _groups(count, rows, features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(features, count * rows))
    columns = {f"x{at}": values for at, values in enumerate(x)}
    sales = x.sum(axis=0) + rng.normal(size=count * rows)
    return pl.DataFrame({"shop": np.repeat(np.arange(count), rows), **columns, "sales": sales})


def _update(bench, work, table, updates, **request):
    with bench.site() as site:
        api = site.serve().api
        ok(api.try_fit(_parquet(table), "sales", 600, name="m", **request), 201)
        sizes, seconds = [_stored(site)], []
        for rows in updates:
            started = time.perf_counter()
            ok(api.post("/models/m/observations?wait=600", content=rows.write_csv(), timeout=600), 201)
            seconds.append(time.perf_counter() - started)
            sizes.append(_stored(site))
        bench.report(f"{work}: the fit", sizes[0] / 1e6, "MB")
        bench.report("  the first update", (sizes[1] - sizes[0]) / 1e6, "MB")
        bench.report("  each later one", np.diff(sizes[1:]).mean() / 1e6, "MB")
        bench.report("  an update takes", np.median(seconds))


def _stored(site):
    """The bytes of SQLite's pages that are in use."""
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return site.sql(f"SELECT (page_count - freelist_count) * page_size FROM {pages}")[0][0]


def _memory(server):
    return psutil.Process(server.popen.pid).memory_info().rss


def _parquet(table):
    table.write_parquet(file := io.BytesIO())
    return file.getvalue()
