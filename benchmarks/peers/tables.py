"""Each gives its median seconds."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
from sklearn.linear_model import LinearRegression

from benchmarks.timing import timed


def score_csv(path, destination, coefficients):
    model = LinearRegression()
    model.intercept_, model.coef_ = coefficients[0], np.array(coefficients[1:])

    def work():
        frame = pd.read_csv(path)
        frame["prediction"] = model.predict(frame.to_numpy())
        frame.to_csv(destination, index=False)

    return timed(work, 3, warm_up=False)[0]


def csv_to_report(path):
    """Also gives the coefficients and their standard errors, with the intercept first."""

    def work():
        frame = pl.read_csv(path)
        report = pds.lin_reg_report(*frame.drop("y").columns, target="y", add_bias=True)
        return frame.select(report.alias("report")).unnest("report")

    seconds, report = timed(work)
    return seconds, np.roll(report["beta"].to_numpy(), 1), np.roll(report["std_err"].to_numpy(), 1)


def read(path, function, options):
    return timed(partial(getattr(pd, function), path, **options), 3, warm_up=False)[0]
