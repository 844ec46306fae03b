"""Each gives its median seconds."""

from functools import partial

import numpy as np
import pandas as pd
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


def read(path, function, options):
    return timed(partial(getattr(pd, function), path, **options), 3, warm_up=False)[0]
