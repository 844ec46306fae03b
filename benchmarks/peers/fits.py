"""Each gives its median seconds, and the coefficients with the intercept first."""

import joblib
import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, SGDRegressor

from benchmarks.timing import timed


def _arrays(path):
    with np.load(path) as arrays:
        return arrays["x"], arrays["y"]


def save_model(path, destination):
    joblib.dump(LinearRegression().fit(*_arrays(path)), destination)


def linear_regression(path):
    x, y = _arrays(path)
    seconds, model = timed(lambda: LinearRegression().fit(x, y))
    return seconds, np.append(model.intercept_, model.coef_)


def sgd(path):
    """It diverges on raw units, so it is handed z-scores, made outside the timing."""
    x, y = _arrays(path)
    means, deviations = x.mean(axis=0), x.std(axis=0)
    z = (x - means) / deviations
    seconds, model = timed(lambda: SGDRegressor(penalty=None, tol=1e-6, random_state=0).fit(z, y), 3, warm_up=False)
    slopes = model.coef_ / deviations
    return seconds, np.append(model.intercept_ - slopes @ means, slopes)


def csv_to_ols(path):
    def work():
        frame = pd.read_csv(path)
        result = sm.OLS(frame.pop("y"), sm.add_constant(frame)).fit()
        return result.params.to_numpy(), result.bse.to_numpy()

    seconds, (coefficients, errors) = timed(work, 3, warm_up=False)
    return seconds, coefficients, errors
