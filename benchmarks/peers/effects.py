"""Each gives the seconds that marginaleffects takes, given a fitted model, and its figures by feature."""

import polars as pl
import statsmodels.formula.api as smf
from marginaleffects import avg_slopes

from benchmarks.timing import timed


def slopes(path, kind):
    frame = pl.read_parquet(path)
    features = [name for name in frame.columns if name != "y"]
    fit = getattr(smf, kind)("y ~ " + " + ".join(features), frame.to_pandas()).fit
    model = fit() if kind == "ols" else fit(disp=0)
    seconds, found = timed(lambda: avg_slopes(model), 1, warm_up=False)
    return seconds, {row["term"]: (row["estimate"], row["std_error"]) for row in found.to_dicts()}
