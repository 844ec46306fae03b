"""Least squares through POST /models?wait, beside the fastest libraries on data already in memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.timing import in_turns, timed
from service.memory import reuse_freed_memory

_PEERS = {"polars_ds lin_reg_report": "fits:report", "Cholesky Ridge": "fits:cholesky_ridge"}


def run(bench):
    for part in (tall, broad, floor, descent):
        part(bench)


def tall(bench):
    _least_squares(bench, 1_000_000, 20, 2)


def broad(bench):
    _least_squares(bench, 200_000, 200, 1.6)


def _least_squares(bench, rows, features, goal):
    frame = data.linear(bench.rows(rows), features)
    arrays = data.save_arrays(frame, bench.folder / "arrays.npz")

    def turn(api):
        seconds, job = data.first_fits(api, frame, 5)
        model, times = data.model_of(api, job), {"ours": seconds}
        for peer, function in _PEERS.items():
            times[peer], figures = bench.peer(function, arrays)
            data.check_figures(model, figures)
        return times

    with bench.server() as server:
        times = in_turns(partial(turn, server.api))
    seconds = times.pop("ours")
    for peer, theirs in times.items():
        to_reach = goal if theirs == min(times.values()) else None
        bench.compare(f"least squares, {frame.height:,} × {features}", seconds, peer, theirs, to_reach)


def floor(bench):
    """What NumPy alone needs for the two passes of least squares, on arrays in memory, with no checks and no job."""

    def cross_products(part):
        with np.errstate():
            np.setbufsize(256)
            blocks = (block - part[:, :1] for block in np.array_split(part, 8, axis=1))
            return sum(np.dot(centred, centred.T) for centred in blocks)

    def absolute_errors(part):
        return np.abs(np.dot(part[:, 0], part)).sum()

    def passes(parts):
        return [sum(threads.map(each, parts)) for each in (cross_products, absolute_errors)]

    reuse_freed_memory()
    with threadpool_limits(1), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        for rows, features in ((1_000_000, 20), (200_000, 200)):
            frame = data.linear(bench.rows(rows), features)
            parts = [part.to_numpy().T.copy() for part in frame.iter_slices(2_000_000 // features)]
            bench.report(f"two bare passes, {frame.height:,} × {features}", timed(partial(passes, parts), 11)[0])


def descent(bench):
    frame = data.linear(bench.rows(1_000_000), 20)
    arrays = data.save_arrays(frame, bench.folder / "arrays.npz")
    with bench.server() as server:
        seconds, job = data.first_fits(server.api, frame, 5, solver="gradient_descent", options={"tolerance": 1e-6})
        ours = data.estimates(data.model_of(server.api, job))
    exact = np.array(bench.peer("fits:cholesky_ridge", arrays)[1]["estimate"])
    theirs, rough = bench.peer("fits:sgd", arrays)
    errors = [np.linalg.norm(found - exact) / np.linalg.norm(exact) for found in (ours, rough)]
    assert errors[0] < 1e-6 and errors[1] < 0.1, errors  # noqa: PT018
    work = f"gradient descent to 1e-6, {frame.height:,} × 20"
    bench.compare(work, seconds, f"SGDRegressor (off by {errors[1]:.0e})", theirs, 10)
