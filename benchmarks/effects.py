"""GET /effects beside the fit and marginaleffects, and how often 95% intervals of totals and of /solve cover."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.inference import counts
from benchmarks.timing import timed
from tests.support.client import ok
from tests.support.coverage import SOLUTIONS, TOTALS, solution_is_covered, total_is_covered

ROWS, FEATURES, TRIALS = 1_000_000, 20, 2_000
# marginaleffects holds about 35 kB for each row, so it is given only these, against all of them for Fitline.
PEER_ROWS = 50_000


def run(bench):
    speed(bench)
    coverage(bench)


def speed(bench):
    rows = bench.rows(ROWS)
    line = data.linear(rows, FEATURES)
    classes = counts(rows, FEATURES)
    for solver, kind, frame in (
        ("auto", "ols", line),
        ("logistic", "logit", classes.with_columns(y=(classes["y"] > 1).cast(int))),
    ):
        few = frame.head(PEER_ROWS)
        with bench.server() as server:
            fitting, _ = data.first_fits(server.api, frame, 5, solver=solver)
            seconds, _ = _effects(server.api, frame, solver)
            _, items = _effects(server.api, few, solver)
        work = f"effects, {kind}, {rows:,} × {FEATURES}"
        bench.compare(work, seconds, "the fit", fitting, 0.5)
        few.write_parquet(path := bench.folder / "table.parquet")
        theirs, expected = bench.peer("effects:slopes", path, kind, environment="effects")
        ours = [(item["estimate"], item["std_error"]) for item in items]
        # Its errors are forward differences of differences, which leaves them two or three digits.
        gaps = np.abs(np.divide(ours, [expected[item["feature"]] for item in items]) - 1).max(axis=0)
        assert (gaps < [1e-6, 1e-2]).all(), gaps
        bench.compare(work, seconds, f"marginaleffects on {few.height:,} rows", theirs, 10)


def coverage(bench):
    seeds = range(max(round(TRIALS * bench.scale), 10))
    for name, is_covered, cases in (("total", total_is_covered, TOTALS), ("solve", solution_is_covered, SOLUTIONS)):
        for case in cases:
            bench.report(f"{name} covered: {case}", 100 * np.mean([is_covered(case, seed) for seed in seeds]), "%")


def _effects(api, frame, solver):
    job = data.fit_job(api, data.upload(api, frame), solver=solver)
    seconds, response = timed(partial(api.get, f"/models/{job['model']}/effects"))
    return seconds, ok(response)["items"]
