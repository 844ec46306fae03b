"""Each gives its median seconds on data in memory, and its figures for x0 in each store, in the stores' order."""

from functools import partial

import numpy as np
import pandas as pd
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


def polars_ds_ridge(path, alpha):
    import polars_ds as pds

    return _coefficients(path, partial(pds.lin_reg, target="y", add_bias=True, l2_reg=alpha))


def polars_ds_logistic(path):
    import polars_ds as pds

    return _coefficients(path, partial(pds.logistic_reg, target="sold"))


def _coefficients(path, regression):
    """For a polars_ds function that gives nothing else."""
    frame, features = _table(path)
    seconds, found = timed(lambda: frame.group_by("store").agg(regression(*features).alias("beta")), 5)
    return seconds, np.array(found.sort("store")["beta"].to_list()).reshape(len(found), -1)[:, 0]


def pandas_loop(path):
    """As it is usually written, but with arrays handed to statsmodels, which is faster on those than on frames."""
    frame, features = _table(path)
    frame, columns = pd.DataFrame(frame.to_dict(as_series=False)).assign(one=1.0), ["one", *features]
    return _loop(lambda: ((rows["y"].to_numpy(), rows[columns].to_numpy()) for _, rows in frame.groupby("store")))


def array_loop(path):
    """The fastest that such a loop gets: on slices of one sorted array."""
    frame, features = _table(path)

    def groups():
        ordered = frame.sort("store")
        ends = ordered["store"].rle().struct.field("len").cum_sum().to_numpy()[:-1]
        x = ordered.select(pl.lit(1.0), *features).to_numpy()
        return zip(np.split(ordered["y"].to_numpy(), ends), np.split(x, ends), strict=True)

    return _loop(groups)


def _loop(groups):
    import statsmodels.api as sm

    def work():
        fits = (sm.OLS(y, x).fit() for y, x in groups())
        return [(fit.params, fit.bse, fit.pvalues, fit.conf_int(), fit.rsquared) for fit in fits]

    seconds, found = timed(work, 1, warm_up=False)
    return seconds, {"estimate": [fit[0][1] for fit in found], "std_error": [fit[1][1] for fit in found]}
