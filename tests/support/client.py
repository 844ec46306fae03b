import csv
import io
import secrets
from pathlib import Path

import httpx


def unique(prefix="m"):
    """A name that no other test uses on a shared server."""
    return f"{prefix}-{secrets.token_hex(4)}"


def as_csv(columns):
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    return text.getvalue()


def as_body(table):
    """A table given as a path, text, bytes, or a dict of columns."""
    if isinstance(table, Path):
        return table.read_bytes()
    return as_csv(table) if isinstance(table, dict) else table


def ok(response, status=200):
    assert response.status_code == status, f"{response.status_code}: {response.text[:2000]}"
    return response.json() if response.content else None


def problem(response, status, code=None):
    """Checks that the answer is that problem, and gives its detail."""
    body = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == status
    assert code in (None, body["code"]), body
    return body["detail"]


class Api(httpx.Client):
    """An httpx client with shortcuts. Those that give JSON assert success."""

    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Plain HTTP on loopback: loading certificates would only cost time.
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)

    def try_upload(self, table, **query):
        return self.post("/datasets", params={"name": unique("d"), **query}, content=as_body(table))

    def upload(self, table, **query):
        return ok(self.try_upload(table, **query), 201)

    def try_fit(self, dataset, target, wait=100, **fields):
        """`dataset` is what `upload` gave, or else a table to upload."""
        if not (isinstance(dataset, dict) and "created_at" in dataset):
            dataset = self.upload(dataset)
        request = {"name": unique(), "dataset": dataset["id"], "target": target, **fields}
        return self.post("/models", params={"wait": wait}, json=request)

    def fit(self, dataset, target, **fields):
        """The version that the fit made."""
        job = ok(self.try_fit(dataset, target, **fields), 201)
        return ok(self.get(f"/models/{job['model']}@{job['version']}"))

    def import_line(self, name, slope, intercept=0):
        """A version that predicts y from x."""
        request = {"name": name, "target": "y", "intercept": intercept, "coefficients": {"x": slope}}
        return ok(self.post("/models/import", json=request), 201)

    def try_predict(self, model, rows, **fields):
        """`model` is a reference, or what `fit` gave."""
        reference = model if isinstance(model, str) else f"{model['name']}@{model['version']}"
        return self.post("/predict", json={"model": reference, "rows": rows, **fields})

    def predict(self, model, rows, **fields):
        return ok(self.try_predict(model, rows, **fields))
