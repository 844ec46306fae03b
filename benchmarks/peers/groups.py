"""Each gives its median seconds on data in memory, and its figures for x0 in each store, in the stores' order."""

import numpy as np
import polars as pl

from benchmarks.timing import timed


def _table(path):
    frame = pl.read_parquet(path)
    return frame, [name for name in frame.columns if name.startswith("x")]


def polars_ds(path):
    import polars_ds as pds

    frame, features = _table(path)
    report = pds.lin_reg_report(*features, target="y", add_bias=True).alias("report")
    seconds, found = timed(lambda: frame.group_by("store").agg(report), 5)
    found = found.explode("report").unnest("report").filter(features="x0").sort("store")
    return seconds, {"estimate": found["beta"].to_numpy(), "std_error": found["std_err"].to_numpy()}


def statsmodels_loop(path):
    """On arrays, which is several times faster than through formulas or data frames."""
    import statsmodels.api as sm

    frame, features = _table(path)

    def work():
        ordered = frame.sort("store")
        x, y = sm.add_constant(ordered.select(features).to_numpy()), ordered["y"].to_numpy()
        ends = ordered["store"].rle().struct.field("len").cum_sum().to_numpy()[:-1]
        fits = (sm.OLS(*rows).fit() for rows in zip(np.split(y, ends), np.split(x, ends), strict=True))
        return [(fit.params, fit.bse, fit.pvalues, fit.conf_int(), fit.rsquared) for fit in fits]

    seconds, found = timed(work, 1, warm_up=False)
    return seconds, {"estimate": [fit[0][1] for fit in found], "std_error": [fit[1][1] for fit in found]}
