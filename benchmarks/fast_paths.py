"""Each fast path, with and without it. One that shows no gain here has no place in the service.

The servers run on one core and wrk on another. The answers are compared before any time is reported.
"""

import shlex
import sys
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import data, groups
from benchmarks.harness import ROOT, on_cores
from benchmarks.load import load
from benchmarks.timing import in_turns, timed
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.training.fit import fit
from service.training.request import FitRequest
from tests.support.client import ok
from tests.training.tables import table


def run(bench):
    for part in (shortcuts, connection, design_free, stacked_groups):
        part(bench)


def shortcuts(bench):
    training = data.linear(10_000, 10)
    with _servers(bench, "shortcuts", training) as servers:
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
    for switch in ("connection", "gathering"):
        with _servers(bench, switch, training) as servers:
            body = {"model": "m", "rows": training.drop("y").head(1).to_dicts()}
            _compare(bench, f"{switch}: /predict, 1 × 10", servers, "/predict", body)


def design_free(bench):
    stores = groups.stores(bench.rows(100_000))
    for kind, training, fields in (
        ("plain", data.linear(10_000, 10), {}),
        ("grouped", stores, {"group_by": ["store"]}),
    ):
        with _servers(bench, "design_free", training, **fields) as servers:
            for count in (1, 1_000):
                rows = training.drop("y").head(count)
                body = {"model": "m", "columns": rows.columns, "rows": rows.rows()}
                _compare(bench, f"no design matrix: /predict, {kind}, rows: {count:,}", servers, "/predict", body)


def stacked_groups(bench):
    """In this process, since a server's fit processes would not inherit the patch."""
    frame = groups.stores(bench.rows(100_000))
    rows, request = (
        table(frame.to_dict(as_series=False)),
        FitRequest(name="m", dataset="d", target="y", group_by=["store"]),
    )
    work = partial(fit, request, rows, LocalPasses(), Limits())
    seconds, stacked = timed(work, 3)
    with patch("service.training.methods.by_group.stacking._has_stacked_form", lambda plan: False):
        without, alone = timed(work, 3)
    np.testing.assert_allclose(stacked.results.coefficients.figures, alone.results.coefficients.figures, 1e-6, 1e-9)
    bench.compare(
        f"stacked groups: {len(stacked.groups):,} groups, {len(frame):,} rows", seconds, "without", without, 1
    )


@contextmanager
def _servers(bench, switch, training, **fields):
    """A server with every fast path and one without this one, each with the same model `m`."""
    launcher = bench.folder / f"without-{switch}"
    python = shlex.join(["env", f"PYTHONPATH={ROOT}", sys.executable])
    launcher.write_text(f'#!/bin/sh\nexec {python} -m benchmarks.without {switch} "$@"\n')
    launcher.chmod(0o700)
    with on_cores([0]), bench.server() as usual, bench.server(command=launcher) as without:
        for server in (usual, without):
            data.fit_job(server.api, data.upload(server.api, training), name="m", **fields)
        yield {"with": usual, "without": without}


def _compare(bench, work, servers, path, body):
    answers = [ok(server.api.post(path, json=body)) for server in servers.values()]
    np.testing.assert_allclose(*(it.get("predictions") or it["outputs"][0]["data"] for it in answers), rtol=1e-9)
    with on_cores([1]):
        rates = in_turns(lambda: {name: load(it.url + path, body, bench.folder).rate for name, it in servers.items()})
    bench.compare(work, rates["with"], "without", rates["without"], 1, "/s")
