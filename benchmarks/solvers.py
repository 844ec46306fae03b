"""Each solver through POST /models?wait, beside its counterpart on arrays already in memory.

The two answers are compared before any time is reported.
"""

from functools import partial

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.timing import timed
from service.model.storage.codec import decode, encode
from service.numerics.hashing import uniform_hash
from service.store.versions import NewVersion
from tests.support.client import ok

SMALL, LARGE = (1_000, 5), (1_000_000, 20)


def run(bench):
    for part in (
        lasso_cv,
        penalised,
        wide,
        storing,
        dependent,
        online,
        by_row,
        total,
        robust,
        quantile,
        logistic,
        knn,
        analysis,
    ):
        part(bench)


def lasso_cv(bench):
    with bench.server() as server:
        for size, goal in ((SMALL, None), (LARGE, 10)):
            case = _Case(bench, server.api, size)
            case.race("cross-validated lasso", "lasso_cv", "LassoCV", goal, 1e-3, [case.folds()], solver="lasso")


def penalised(bench):
    with bench.server() as server:
        for size, goal in ((SMALL, None), (LARGE, 1), ((20_000, 500), 1)):
            _race_penalties(_Case(bench, server.api, size), goal)


def wide(bench):
    with bench.server() as server:
        _race_penalties(_Case(bench, server.api, (200, 5_000)), None)


def storing(bench):
    """What it costs to store a wide model, and to read it back."""
    with bench.site() as site:
        case = _Case(bench, site.serve().api, (200, 5_000))
        job = data.fit_job(case.api, case.dataset, solver="ridge", options={"alpha": 10.0})
        models = site.store.models
        model = decode(models.encoded(job["model"], job["version"]))
        seconds, _ = timed(lambda: models.add(NewVersion("copy", "import", model.report, encode(model), None), None))
        bench.report("encoding and storing 5,000 terms", seconds)
        bench.report("GET /models/{model}, 5,000 terms", timed(partial(case.api.get, f"/models/{job['model']}"))[0])


def _race_penalties(case, goal):
    race, alpha = case.race, case.frame["y"].std() / 30
    race("ridge", "ridge", "Ridge", goal, 1e-8, [10.0], solver="ridge", options={"alpha": 10.0})
    for solver, ratio in (("lasso", 1.0), ("elastic_net", 0.5)):
        race(solver, "elastic_net", "ElasticNet", goal, 1e-4, [alpha, ratio], solver=solver, options={"alpha": alpha})
    race("cross-validated ridge", "ridge_cv", "RidgeCV", goal, None, solver="ridge")


def dependent(bench):
    """What numerics/partial_qr.py gains over a whole QR, where one term is the sum of two others."""
    frame = data.linear(bench.rows(100_000), 200).with_columns(both=pl.col("x0") + pl.col("x1"))
    with bench.server() as server:
        fit = partial(data.fit_job, server.api, data.upload(server.api, frame))
        (ours, first), (whole, second) = (timed(partial(fit, solver=solver), 3) for solver in ("auto", "qr"))
        found, expected = (data.estimates(data.model_of(server.api, job))[:-1].astype(float) for job in (first, second))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    bench.compare(f"a dependent term, {frame.height:,} × 201", ours, "the solver qr", whole, 1.3)


def by_row(bench):
    """What numerics/methods/block_lms.py gains over one update after another."""
    with bench.server() as server:
        fields = {"solver": "lms", "options": {"learning_rate": 1e-3, "epochs": 1}}
        _Case(bench, server.api, LARGE).race("lms, one epoch", "lms_by_row", "a NumPy loop", 2, 1e-8, [1e-3], **fields)


def online(bench):
    with bench.server() as server:
        for size, goal in ((SMALL, None), (LARGE, 1)):
            race = _Case(bench, server.api, size).race
            for epochs, work in ((1, "lms, one epoch"), (5, "lms, five epochs")):
                options = {"learning_rate": 1e-3, "epochs": epochs}
                race(work, "lms", "SGDRegressor", goal, 1e-8, [1e-3, epochs], solver="lms", options=options)
            race("lms, until it settles", "sgd", "SGDRegressor", goal, None, solver="lms")


def total(bench):
    _small_and_large(bench, "total least squares", "pca", "PCA", 1e-6, solver="total_least_squares")


def robust(bench):
    for solver in ("huber", "bisquare"):
        _small_and_large(bench, solver, "rlm", "RLM", 1e-5, [solver], target=_heavy_tailed, solver=solver)


def quantile(bench):
    """QuantReg only approaches the answer, and takes minutes on the largest table."""
    with bench.server() as server:
        for size, goal in ((SMALL, None), ((200_000, 20), 1)):
            case = _Case(bench, server.api, size, _heavy_tailed)
            case.race("quantile", "quant_reg", "QuantReg", goal, 1e-3, solver="quantile")


def logistic(bench):
    with bench.server() as server:
        for size, classes, goal in ((SMALL, 2, None), (LARGE, 2, 1), ((200_000, 200), 2, 1), ((200_000, 20), 8, 1)):
            race = _Case(bench, server.api, size, partial(_labels, classes)).race
            fields = {"solver": "logistic", "options": {"alpha": 1.0}}
            race(f"logistic, {classes} classes", "logistic", "LogisticRegression", goal, 1e-4, **fields)
            if classes == 2:
                race("logistic with standard errors", "logit", "Logit", goal, 1e-7, solver="logistic")


def knn(bench):
    """A fit scores training rows too, so the peer's time has as many predictions in it."""
    with bench.server() as server:
        for size, goal in ((SMALL, None), ((1_000_000, 3), 1), ((100_000, 20), 1)):
            case = _Case(bench, server.api, size)
            seconds, job = timed(partial(data.fit_job, server.api, case.dataset, solver="knn"), 3)
            scored = data.model_of(server.api, job)["metrics"]["train"]["rows"]
            rows = (case.frame.drop("y").head(1_000) + 0.1).rows()
            their_fit, their_batch, their_row, expected = bench.peer("solvers:knn", case.arrays, scored)
            bench.compare(f"knn fit, {case.shape}", seconds, "KNeighborsRegressor", their_fit, goal)
            for count, theirs in ((1_000, their_batch), (1, their_row)):
                asked = partial(server.api.predict, job["model"], rows[:count], columns=case.frame.columns[:-1])
                seconds, answer = timed(asked, 15)
                np.testing.assert_allclose(answer["predictions"], expected[:count], rtol=1e-9, atol=1e-9)
                bench.compare(f"knn, predict {count:,} from {case.shape}", seconds, "in process", theirs)


def analysis(bench):
    with bench.server() as server:
        for size, goal in ((SMALL, None), (LARGE, 1)):
            case, api = _Case(bench, server.api, size), server.api
            seconds, found = timed(lambda: ok(api.get(f"/datasets/{case.dataset['id']}/profile")))  # noqa: B023
            theirs, matrix = bench.peer("solvers:profile", case.arrays)
            np.testing.assert_allclose(found["correlation"]["matrix"], matrix, atol=1e-10)
            bench.compare(f"profile, {case.shape}", seconds, "pandas", theirs, goal)
            job = data.fit_job(api, case.dataset)
            seconds, found = timed(lambda: ok(api.get(f"/models/{job['model']}/diagnostics")))  # noqa: B023
            theirs, figures = bench.peer("solvers:diagnostics", case.arrays)
            ours = [found[name]["statistic"] for name in ("normality", "breusch_pagan", "durbin_watson")]
            np.testing.assert_allclose([*ours, found["influence"]["rows"][0]["cooks_distance"]], figures, rtol=1e-6)
            bench.compare(f"diagnostics, {case.shape}", seconds, "statsmodels", theirs, goal)


def _small_and_large(bench, work, function, peer, tolerance, arguments=(), target=None, **fields):
    with bench.server() as server:
        for size, goal in ((SMALL, None), (LARGE, 1)):
            _Case(bench, server.api, size, target).race(work, function, peer, goal, tolerance, arguments, **fields)


def _heavy_tailed(y, rng):
    return y + rng.standard_t(2, len(y))


def _labels(classes, y, rng):
    noisy = y + y.std() / 2 * rng.logistic(size=len(y))
    return np.digitize(noisy, np.quantile(noisy, np.arange(1, classes) / classes)).astype(float)


class _Case:
    def __init__(self, bench, api, size, target=None):
        frame = data.linear(bench.rows(size[0]), size[1])
        if target:
            frame = frame.with_columns(y=pl.Series(target(frame["y"].to_numpy(), np.random.default_rng(1))))
        self.bench, self.api, self.frame = bench, api, frame
        self.dataset, self.arrays = data.upload(api, frame), data.save_arrays(frame, bench.folder / "arrays.npz")
        self.shape = f"{frame.height:,} × {size[1]:,}"

    def folds(self):
        """A file of the five folds that the server's cross-validation makes."""
        keys = uniform_hash(np.arange(self.frame.height), 2**32)
        path = self.bench.folder / "folds.npy"
        np.save(path, keys.argsort().argsort() * 5 // len(keys))
        return path

    def race(self, work, function, peer, goal, tolerance, arguments=(), **fields):
        """Without a `tolerance` the two methods differ, and only their errors on the rows are compared."""
        seconds, job = timed(partial(data.fit_job, self.api, self.dataset, **fields), 5)
        theirs, expected = self.bench.peer(f"solvers:{function}", self.arrays, *arguments)
        x = self.frame.drop("y").to_numpy()
        stacks = (data.estimates(data.model_of(self.api, job)), expected)
        ours, expected = (
            both[:, :1] + both[:, 1:] @ x.T for both in (np.reshape(s, (-1, x.shape[1] + 1)) for s in stacks)
        )
        if tolerance:
            assert np.std(ours - expected) + abs(np.mean(ours - expected)) <= tolerance * np.std(expected), work
        elif len(x) > x.shape[1]:
            y = self.frame["y"].to_numpy()
            assert np.mean((y - ours) ** 2) <= 1.001 * np.mean((y - expected) ** 2), work
        self.bench.compare(f"{work}, {self.shape}", seconds, peer, theirs, goal)
