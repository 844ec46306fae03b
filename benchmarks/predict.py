"""POST /predict beside the baseline and MLServer: each server on one core, wrk on another."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx
import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import KEY, PEERS, ROOT, on_cores
from benchmarks.load import load
from benchmarks.timing import in_turns
from tests.support.conditions import wait_for
from tests.support.relay import free_port


def run(bench):
    training = data.linear(10_000, 10)
    names = training.columns[:-1]
    with ExitStack() as stack:
        with on_cores([0]):
            server = stack.enter_context(bench.server())
            model = server.api.fit(data.upload(server.api, training), "y")
            baseline = stack.enter_context(_baseline(names, data.estimates(model)))
            mlserver = stack.enter_context(_mlserver(bench, training))
        # The baseline reads short numbers much faster than long ones, so the ratio depends on their length.
        for count, decimals, goals in ((1, 6, (3.2, 6, 2.5)), (1_000, 6, (7.5, 2, 3)), (1_000, 15, (7.5, 2, 3))):
            # Drawn towards the mean, so that rounding takes no row out of the training range.
            rows = training.drop("y").select((pl.all() * 0.99 + pl.all().mean() * 0.01).round(decimals))
            rows = rows.sample(count, seed=1)
            arrays, objects = {"rows": rows.rows()}, {"rows": rows.to_dicts()}
            tensor = {"name": "x", "shape": rows.shape, "datatype": "FP64", "data": rows.to_numpy().ravel().tolist()}
            rates = _rates(
                bench,
                arrays=(f"{server.url}/predict", {"model": model["name"], "columns": names} | arrays),
                objects=(f"{server.url}/predict", {"model": model["name"]} | objects),
                tensor=(f"{server.url}/v2/models/{model['name']}/infer", {"inputs": [tensor]}),
                baseline_arrays=(f"{baseline}/arrays", arrays),
                baseline_objects=(f"{baseline}/objects", objects),
                mlserver=(f"{mlserver}/v2/models/linear/infer", {"inputs": [tensor]}),
            )
            size = f"{count:,} × 10, {decimals} decimals"
            work = f"/predict, {size}"
            bench.compare(f"{work}, arrays", rates["arrays"], "baseline", rates["baseline_arrays"], goals[0], "/s")
            bench.compare(f"{work}, arrays", rates["arrays"], "MLServer", rates["mlserver"], goals[1], "/s")
            bench.compare(f"/v2 infer, {size}", rates["tensor"], "MLServer", rates["mlserver"], unit="/s")
            bench.compare(f"{work}, objects", rates["objects"], "baseline", rates["baseline_objects"], goals[2], "/s")


def _rates(bench, **requests):
    answers = []
    for url, body in requests.values():
        response = httpx.post(url, json=body, headers={"Authorization": f"Bearer {KEY}"}, trust_env=False)
        answer = response.raise_for_status().json()
        answers.append(answer["predictions"] if "predictions" in answer else answer["outputs"][0]["data"])
        np.testing.assert_allclose(answers[-1], answers[0], rtol=1e-9, atol=1e-9)
    with on_cores([1]):
        return in_turns(lambda: {name: load(*request, bench.folder).rate for name, request in requests.items()})


def _baseline(names, coefficients):
    port = free_port()
    model = {"names": names, "intercept": coefficients[0], "slopes": coefficients[1:].tolist()}
    command = [sys.executable, "-m", "uvicorn", "benchmarks.baseline:app", f"--port={port}", "--no-access-log"]
    return _serving(command, {"BASELINE_MODEL": json.dumps(model)}, ROOT, port, "/docs")


def _mlserver(bench, training):
    port, folder = free_port(), bench.folder / "mlserver"
    folder.mkdir()
    bench.peer("fits:save_model", data.save_arrays(training, folder / "training.npz"), folder / "model.joblib")
    tuned = {"parallel_workers": 0, "metrics_endpoint": None, "gzip_enabled": False, "debug": False}
    addresses = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    (folder / "settings.json").write_text(json.dumps(tuned | addresses))
    model = {"name": "linear", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "model-settings.json").write_text(json.dumps(model))
    command = [PEERS / "mlserver", "start", folder]
    return _serving(command, {"OTEL_SDK_DISABLED": "true"}, folder, port, "/v2/models/linear/ready")


@contextmanager
def _serving(command, environment, folder, port, ready_path):
    url = f"http://127.0.0.1:{port}"

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(url + ready_path, trust_env=False).is_success

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | environment, cwd=folder, **quiet) as process:
        try:
            wait_for(ready, f"{command[0]} to answer")
            yield url
        finally:
            process.kill()
