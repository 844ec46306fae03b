"""`aggregate`: summing a stored table's transactions by product and day, beside Polars on a frame in memory.

The sums are compared before any time is reported.
"""

import time
import tracemalloc
from functools import partial

import numpy as np
import polars as pl

from benchmarks.timing import in_turns
from service.features.binding import declared
from service.features.schema import InputSchema
from service.limits import Limits
from service.numerics.calendars.calendar import named_step
from service.rows.series.transactions import summed
from service.tabular.options import ReadOptions
from service.tabular.reading.reader import read_table
from service.tabular.stored import open_table

ROWS, PRODUCTS = 20_000_000, 10_000


def run(bench):
    for days in (90, 730):
        frame = sales(bench.rows(ROWS), days)
        frame.write_parquet(upload := bench.folder / "sales.parquet")
        stored, limits = bench.folder / f"sales{days}", Limits(max_levels=PRODUCTS)
        table = open_table(stored, read_table(upload, stored, ReadOptions(), limits))
        product, day, amount = map(declared, table.info.columns)
        schema = InputSchema((product._replace(is_key=True),), amount, time=day)
        ours = partial(summed, schema, table, "sum", named_step("day"), limits)
        theirs = partial(frame.group_by("product", "day").agg, pl.col("amount").sum())
        tracemalloc.start()
        sums, peak = ours().cells["amount"].values, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(sums, theirs().sort(pl.col("product").cast(pl.String), "day")["amount"])
        seconds = in_turns(partial(_timed, ours=ours, theirs=theirs))
        work = f"{len(frame):,} transactions into {len(sums):,} steps"
        bench.compare(work, seconds["ours"], "Polars group_by", seconds["theirs"], 0.5)
        bench.report("  memory at its peak", peak / 1e6, "MB")


def sales(rows, days):
    """Synthetic sales in order of their day, each of any product."""
    rng, names = np.random.default_rng(0), [f"product {number:05}" for number in range(PRODUCTS)]
    return pl.DataFrame(
        {
            "product": pl.Series(names, dtype=pl.Categorical).gather(rng.integers(0, PRODUCTS, rows)),
            "day": np.datetime64("2024-01-01") + np.sort(rng.integers(0, days, rows)),
            "amount": rng.gamma(2, 10, rows),
        }
    )


def _timed(**calls):
    seconds = {}
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        seconds[name] = time.perf_counter() - start
    return seconds
