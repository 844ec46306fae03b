"""Each fast path, with and without it. One that shows no gain here has no place in the service.

The servers run on one core and wrk on another. The answers are compared before any time is reported.
"""

import shlex
import sys
from contextlib import contextmanager

import numpy as np

from benchmarks import data
from benchmarks.harness import ROOT, on_cores
from benchmarks.load import load
from benchmarks.timing import in_turns
from tests.support.client import ok


def run(bench):
    for part in (shortcuts, connection):
        part(bench)


def shortcuts(bench):
    training = data.linear(10_000, 10)
    with _servers(bench, "shortcuts", training, target="y") as servers:
        for count in (1, 1_000):
            rows = training.drop("y").head(count)
            arrays = {"model": "m", "columns": rows.columns, "rows": rows.rows()}
            _compare(bench, f"shortcuts: /predict, {count:,} × 10, arrays", servers, "/predict", arrays)
            objects = {"model": "m", "rows": rows.to_dicts()}
            _compare(bench, f"shortcuts: /predict, {count:,} × 10, objects", servers, "/predict", objects)
        tensor = {"name": "x", "shape": rows.shape, "datatype": "FP64", "data": rows.to_numpy().ravel().tolist()}
        _compare(bench, "shortcuts: /v2 infer, 1,000 × 10", servers, "/v2/models/m/infer", {"inputs": [tensor]})


def connection(bench):
    training = data.linear(10_000, 10)
    with _servers(bench, "connection", training, target="y") as servers:
        body = {"model": "m", "rows": training.drop("y").head(1).to_dicts()}
        _compare(bench, "connection: /predict, 1 × 10", servers, "/predict", body)


@contextmanager
def _servers(bench, switch, training, target, **fields):
    """A server with every fast path and one without this one, each with the same model `m`."""
    launcher = bench.folder / f"without-{switch}"
    python = shlex.join(["env", f"PYTHONPATH={ROOT}", sys.executable])
    launcher.write_text(f'#!/bin/sh\nexec {python} -m benchmarks.without {switch} "$@"\n')
    launcher.chmod(0o700)
    with on_cores([0]), bench.server() as usual, bench.server(command=launcher) as without:
        for server in (usual, without):
            data.fit_job(server.api, data.upload(server.api, training), target, name="m", **fields)
        yield {"with": usual, "without": without}


def _compare(bench, work, servers, path, body):
    answers = [ok(server.api.post(path, json=body)) for server in servers.values()]
    np.testing.assert_allclose(*(it.get("predictions") or it["outputs"][0]["data"] for it in answers), rtol=1e-9)
    with on_cores([1]):
        rates = in_turns(lambda: {name: load(it.url + path, body, bench.folder).rate for name, it in servers.items()})
    bench.compare(work, rates["with"], "without", rates["without"], 1, "/s")
