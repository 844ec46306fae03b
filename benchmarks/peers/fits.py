"""Each gives its median seconds, and the coefficients with the intercept first."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor

from benchmarks.timing import timed


def _arrays(path):
    with np.load(path) as arrays:
        return arrays["x"], arrays["y"]


def save_model(path, destination):
    joblib.dump(LinearRegression().fit(*_arrays(path)), destination)


def cholesky_ridge(path):
    """Without a penalty, scikit-learn's fastest least squares. It gives no standard errors and no metrics."""
    x, y = _arrays(path)
    seconds, model = timed(lambda: Ridge(0, solver="cholesky").fit(x, y))
    return seconds, {"estimate": np.append(model.intercept_, model.coef_)}


def report(path):
    x, y = _arrays(path)
    frame = pl.DataFrame(x).with_columns(y=y).rechunk()
    return timed(lambda: _report(frame), 3)


def csv_to_report(path):
    return timed(lambda: _report(pl.read_csv(path)))


def _report(frame):
    report = pds.lin_reg_report(*frame.drop("y").columns, target="y", add_bias=True)
    found = frame.select(report.alias("report")).unnest("report")
    return {"estimate": np.roll(found["beta"].to_numpy(), 1), "std_error": np.roll(found["std_err"].to_numpy(), 1)}


def sgd(path):
    """It diverges on raw units, so it is handed z-scores, made outside the timing."""
    x, y = _arrays(path)
    means, deviations = x.mean(axis=0), x.std(axis=0)
    z = (x - means) / deviations
    seconds, model = timed(lambda: SGDRegressor(penalty=None, tol=1e-6, random_state=0).fit(z, y), 1, warm_up=False)
    slopes = model.coef_ / deviations
    return seconds, np.append(model.intercept_ - slopes @ means, slopes)


def csv_to_ols(path):
    def work():
        frame = pd.read_csv(path)
        result = sm.OLS(frame.pop("y"), sm.add_constant(frame)).fit()
        return {"estimate": result.params.to_numpy(), "std_error": result.bse.to_numpy()}

    return timed(work, 3, warm_up=False)
