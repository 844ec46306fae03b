"""Each gives its median seconds, and its coefficients in the data's own units with the intercept first.

Fitline's penalties and steps work on z-scores, so these are handed z-scores, made outside the timing.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, LassoCV, LogisticRegression, Ridge, RidgeCV, SGDRegressor
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsRegressor
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson, jarque_bera

from benchmarks.peers.fits import _arrays
from benchmarks.timing import timed


def _timed(work, repeats=3):
    """What takes seconds is timed once."""
    seconds, result = timed(work, 1, warm_up=False)
    return (seconds, result) if seconds > 4 else timed(work, repeats, warm_up=False)


def _on_z_scores(path, estimator, own_constant=False):
    x, y = _arrays(path)
    means, deviations = x.mean(axis=0), x.std(axis=0)
    z = (x - means) / deviations
    z = sm.add_constant(z) if own_constant else z
    seconds, model = _timed(lambda: estimator.fit(z, y))
    found = np.atleast_2d(model.coef_)
    intercepts, slopes = (found[:, 0], found[:, 1:]) if own_constant else (model.intercept_, found)
    return seconds, np.column_stack([intercepts - slopes / deviations @ means, slopes / deviations])


def _with_constant(path, fit):
    x, y = _arrays(path)
    design = sm.add_constant(x)
    return _timed(lambda: fit(y, design).params)


def lasso_cv(path, folds):
    return _on_z_scores(path, LassoCV(cv=PredefinedSplit(np.load(folds))))


def ridge(path, alpha):
    return _on_z_scores(path, Ridge(alpha))


def ridge_cv(path):
    """Ten alphas by leave-one-out, its fastest way."""
    return _on_z_scores(path, RidgeCV(np.geomspace(1e-3, 1e6, 10)))


def elastic_net(path, alpha, l1_ratio):
    rows, features = _arrays(path)[0].shape
    return _on_z_scores(
        path, ElasticNet(alpha, l1_ratio=l1_ratio, precompute=rows > features, tol=1e-7, max_iter=10**5)
    )


def lms(path, rate, epochs):
    estimator = SGDRegressor(
        penalty=None, fit_intercept=False, learning_rate="constant", eta0=rate, max_iter=epochs, tol=None, shuffle=False
    )
    return _on_z_scores(path, estimator, own_constant=True)


def lms_by_row(path, rate):
    class Loop:
        def fit(self, z, y):
            weights = self.coef_ = np.zeros(z.shape[1])
            for row, target in zip(z, y, strict=True):
                weights += rate * (target - row @ weights) * row
            return self

    return _on_z_scores(path, Loop(), own_constant=True)


def sgd(path):
    return _on_z_scores(path, SGDRegressor(penalty=None, random_state=0))


def logistic(path):
    return _on_z_scores(path, LogisticRegression(tol=1e-7, max_iter=1_000))


def pca(path):
    both = np.column_stack(_arrays(path))
    seconds, model = _timed(lambda: PCA().fit(both))
    normal = model.components_[-1]
    return seconds, np.append(normal @ model.mean_, -normal[:-1]) / normal[-1]


def rlm(path, solver):
    norm = sm.robust.norms.HuberT() if solver == "huber" else sm.robust.norms.TukeyBiweight()
    return _with_constant(path, lambda y, design: sm.RLM(y, design, norm).fit(conv="coefs", tol=1e-7))


def quant_reg(path):
    return _with_constant(path, lambda y, design: sm.QuantReg(y, design).fit())


def logit(path):
    return _with_constant(path, lambda y, design: sm.Logit(y, design).fit(disp=False))


def knn(path, scored):
    x, y = _arrays(path)
    z, queries = x / x.std(axis=0), (x[:1_000] + 0.1) / x.std(axis=0)
    model = KNeighborsRegressor()
    fit, _ = _timed(lambda: model.fit(z, y).score(z[:scored], y[:scored]))
    batch, predictions = _timed(lambda: model.predict(queries))
    return fit, batch, _timed(lambda: model.predict(queries[:1]), 15)[0], predictions


def profile(path):
    frame = pd.DataFrame(np.column_stack(_arrays(path)))
    return _timed(lambda: (frame.agg(["min", "max", "mean", "std"]), frame.corr().to_numpy())[1])


def diagnostics(path):
    """From a model already fitted. It leaves out variance inflation, which takes a further fit for each term."""
    x, y = _arrays(path)
    design = sm.add_constant(x)
    result = sm.OLS(y, design).fit()

    def work():
        residuals, distances = result.resid, result.get_influence().cooks_distance[0]
        return [
            jarque_bera(residuals)[0],
            het_breuschpagan(residuals, design)[0],
            durbin_watson(residuals),
            distances.max(),
        ]

    return _timed(work)
