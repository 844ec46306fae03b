"""Synthetic tables, and quick ways to put them in the server and before the peers."""

import io
import json
import statistics
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import numpy as np
import polars as pl

from benchmarks.timing import timed
from tests.support.client import ok, unique


def linear(rows, features, seed=0):
    """Mildly correlated features on mixed scales, and a noisy target `y`."""
    rng = np.random.default_rng(seed)
    standard = rng.standard_normal((features, rows)) + 0.5 * rng.standard_normal(rows)
    y = 3 + (rng.standard_normal(features) * (rng.random(features) < 0.7)) @ standard + rng.standard_normal(rows)
    x = standard * rng.uniform(0.5, 20, (features, 1)) + rng.uniform(-50, 50, (features, 1))
    return pl.DataFrame({f"x{index}": column for index, column in enumerate(x)} | {"y": y})


def upload(api, frame):
    return _upload(api, frame.write_ipc(None))


def upload_file(api, path):
    """With sendfile, since a client that copies the bytes takes a tenth of the cores that are being measured."""
    headers = {"Authorization": api.headers["authorization"], "Content-Length": path.stat().st_size}
    with closing(HTTPConnection(api.base_url.host, api.base_url.port)) as connection, path.open("rb") as file:
        connection.request("POST", f"/datasets?name={unique('d')}", headers=headers)
        connection.sock.sendfile(file)
        response = connection.getresponse()
        assert response.status == 201, response.read()
        return json.load(response)


def _upload(api, file):
    size = {"Content-Length": str(file.seek(0, io.SEEK_END))}
    file.seek(0)
    pieces = iter(lambda: file.read(1 << 20), b"")
    return ok(api.post("/datasets", params={"name": unique("d")}, content=pieces, headers=size), 201)


def save_arrays(frame, path):
    """For a peer: `x` as rows × features, and `y`."""
    np.savez(path, x=frame.drop("y").to_numpy(order="c"), y=frame["y"].to_numpy())
    return path


def fit_job(api, dataset, target="y", **fields):
    """POST /models?wait, and nothing else: what the benchmarks time."""
    return ok(api.try_fit(dataset, target, wait=600, **fields), 201)


def first_fits(api, frame, repeats, **fields):
    """The median seconds of a fit, each of a table just uploaded so that none gains from another, and the last job."""
    body, seconds = frame.write_ipc(None), []
    for _ in range(1 + repeats):
        dataset = _upload(api, body)
        took, job = timed(partial(fit_job, api, dataset, **fields), 1, warm_up=False)
        seconds.append(took)
        ok(api.delete(f"/datasets/{dataset['id']}"), 204)
    return statistics.median(seconds[1:]), job


def model_of(api, job):
    return ok(api.get(f"/models/{job['model']}@{job['version']}"))


def estimates(model):
    return np.array([coefficient["estimate"] for coefficient in model["coefficients"]])


def check_figures(model, figures):
    """`figures` are a peer's, under the names of a coefficient's fields."""
    for name, expected in figures.items():
        np.testing.assert_allclose([term[name] for term in model["coefficients"]], expected, rtol=1e-7)


def score_file(api, model, path, destination):
    """Through /predict/batch; gives the number of rows."""
    with path.open("rb") as file, destination.open("wb") as out:
        pieces = iter(lambda: file.read(1 << 20), b"")
        with api.stream("POST", "/predict/batch", params={"model": model}, content=pieces) as response:
            assert response.status_code == 200, response.read()
            out.writelines(response.iter_raw())
    assert response.headers["fitline-failed-rows"] == "0"
    return int(response.headers["fitline-rows"])
