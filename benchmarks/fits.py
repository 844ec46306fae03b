"""Least squares through POST /models?wait, beside scikit-learn on arrays already in memory."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.timing import timed


def run(bench):
    with bench.server() as server:
        for rows, features, goal in ((1_000_000, 20, 3), (200_000, 200, 5)):
            frame = data.linear(bench.rows(rows), features)
            dataset, arrays = data.upload(server.api, frame), data.save_arrays(frame, bench.folder / "arrays.npz")
            shape = f"{frame.height:,} × {features}"
            seconds, job = timed(partial(data.fit_job, server.api, dataset), 9)
            theirs, exact = bench.peer("fits:linear_regression", arrays)
            np.testing.assert_allclose(data.estimates(data.model_of(server.api, job)), exact, rtol=1e-7)
            bench.compare(f"least squares, {shape}", seconds, "LinearRegression", theirs, goal)
            if features == 20:
                _descent(bench, server.api, dataset, arrays, np.array(exact), shape)


def _descent(bench, api, dataset, arrays, exact, shape):
    seconds, job = timed(partial(data.fit_job, api, dataset, solver="gradient_descent", options={"tolerance": 1e-6}), 9)
    theirs, rough = bench.peer("fits:sgd", arrays)
    ours = data.estimates(data.model_of(api, job))
    errors = [np.linalg.norm(found - exact) / np.linalg.norm(exact) for found in (ours, rough)]
    assert errors[0] < 1e-6 and errors[1] < 0.1, errors  # noqa: PT018
    bench.compare(f"gradient descent to 1e-6, {shape}", seconds, f"SGDRegressor (off by {errors[1]:.0e})", theirs, 10)
