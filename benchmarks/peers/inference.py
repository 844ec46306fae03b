"""Each gives its median seconds, and its figures for the features x0, x1, …, in the data's own units."""

import numpy as np
import pandas as pd

from benchmarks.timing import timed


def _table(path):
    frame = pd.read_parquet(path)
    return frame, [name for name in frame if name.startswith("x")]


def glum(path):
    from glum import GeneralizedLinearRegressor

    frame, features = _table(path)
    y = frame.pop("y").to_numpy(float)
    x = frame.astype({name: "category" for name in frame if name not in features})

    def work():
        model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True).fit(x, y)
        return model.coef_, model.std_errors(x, y, robust=False, dispersion=1.0)[1:]

    seconds, (estimates, errors) = timed(work, 3)
    # It scales the covariance by rows / (rows - terms).
    errors = errors * np.sqrt(1 - (len(errors) + 1) / len(y))
    return seconds, {"estimate": estimates[: len(features)], "std_error": errors[: len(features)]}


def scikit_learn(path):
    """The faster of its two solvers, on z-scores made outside the timing. It gives no standard errors."""
    from sklearn.linear_model import PoissonRegressor

    frame, features = _table(path)
    x, y = np.ascontiguousarray(frame[features]), frame["y"].to_numpy(float)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    models = [PoissonRegressor(alpha=0, solver=solver, tol=1e-6) for solver in ("lbfgs", "newton-cholesky")]
    seconds, model = min((timed(lambda model=model: model.fit(z, y), 5) for model in models), key=lambda pair: pair[0])
    return seconds, {"estimate": model.coef_ / x.std(axis=0)}


def fixest(path):
    import pyfixest

    frame, features = _table(path)
    formula = f"y ~ {' + '.join(features)} | worker + firm"
    seconds, model = timed(lambda: pyfixest.feols(formula, frame, vcov={"CRV1": "worker"}), 3)
    return seconds, {"estimate": model.coef().to_numpy(), "std_error": model.se().to_numpy()}
