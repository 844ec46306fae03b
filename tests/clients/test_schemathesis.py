"""Generated requests, valid and not, get no 5xx and no answer outside the description.

For a long run: FUZZ_EXAMPLES=200 FUZZ_SEED=2 pytest tests/clients/test_schemathesis.py
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.support.client import as_csv, ok

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
CHECKS = ["not_a_server_error"] + [
    f"{part}_conformance" for part in ("status_code", "content_type", "response_headers", "response_schema")
]
FITS = {
    "stock": {"target": "price", "features": ["temperature"]},
    "mixed": {"target": "price", "solver": "ridge", "missing": "impute", "validation": {"holdout": 0.3}},
    "descent": {"target": "price", "features": ["temperature"], "solver": "gradient_descent"},
    "classes": {"target": "shop", "features": ["temperature"], "solver": "logistic"},
    "near": {"target": "open", "features": ["temperature"], "solver": "knn"},
}


def synthetic_table():
    rng = np.random.default_rng(0)
    return {
        "temperature": rng.normal(20, 5, 40),
        "shop": rng.choice(list("abc"), 40),
        "open": rng.choice(["true", "false"], 40),
        "day": np.datetime64("2024-01-01") + rng.integers(0, 99, 40),
        "price": rng.normal(30, 5, 40),
    }


def with_real_names(spec, table, job):
    """Random names would end every request at a 404, so most that are drawn exist."""
    schemas, columns = spec["components"]["schemas"], {"enum": list(table)}
    real = {"model": list(FITS), "name": list(FITS), "dataset": ["prices"], "version": ["1"], "id": [job]}
    for path in spec["paths"].values():
        for method, operation in path.items():
            for parameter in operation.get("parameters", ()):
                name = parameter["name"]
                if name == "wait":
                    parameter["schema"]["maximum"] = 1
                elif name in real and parameter.get("required"):
                    names = ["spare", "spare@1"] if method == "delete" else real[name]
                    parameter["schema"] = {"type": "string", "enum": names}
            if body := operation.get("requestBody", {}).get("content", {}).get("application/octet-stream"):
                body["example"] = as_csv(table)
    some_columns = {"type": "array", "items": columns, "maxItems": 3}
    schemas["FitRequest"]["properties"] |= {
        "dataset": {"enum": ["prices"]},
        **dict.fromkeys(["target", "weights"], columns),
        **dict.fromkeys(["features", "categorical"], some_columns),
    }
    schemas["EvaluationRequest"]["properties"]["dataset"] = {"enum": ["prices"]}
    schemas["PredictRequest"]["properties"] |= {"model": {"enum": list(FITS)}, "columns": some_columns}
    schemas["Row"] = {"type": "object", "properties": {"temperature": {"type": "number"}}, "required": ["temperature"]}
    return spec


def test_no_request_breaks_the_description(site, tmp_path):
    server, table = site.serve(), synthetic_table()
    dataset = server.api.upload(table, name="prices")
    jobs = [ok(server.api.try_fit(dataset, name=name, **fields), 201) for name, fields in FITS.items()]
    server.api.upload(table, name="spare")
    server.api.import_line("spare", 1)
    spec = with_real_names(ok(server.api.get("/openapi.json")), table, jobs[0]["id"])
    (tmp_path / "spec.json").write_text(json.dumps(spec))

    options = {
        "url": server.url,
        "seed": os.environ.get("FUZZ_SEED", "1"),
        "max-examples": EXAMPLES,
        "phases": "examples,fuzzing" if EXAMPLES < 50 else "examples,coverage,fuzzing",
        "checks": ",".join(CHECKS),
        "generation-database": "none",
        "suppress-health-check": "all",
        "request-timeout": 120,
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", "spec.json"]
    command += [f"--{name}={value}" for name, value in options.items()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) == sum(map(len, spec["paths"].values()))
