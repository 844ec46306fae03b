"""Whatever a released build stored still opens, and answers as it did."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.conftest import DATABASES
from tests.support.client import ok, unique
from tests.support.conditions import require
from tests.support.site import Site

RELEASED = Path(__file__).resolve().parents[2] / "shared" / "released"
RELEASES = ["8c76513", "c799a18"]


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    require(RELEASED.is_dir(), "the backups in ../shared/released")
    return RELEASED / request.param


@pytest.fixture(scope="module", params=DATABASES)
def restored(request, release, tmp_path_factory):
    """A client of a server on the release's backup, and the calls that the release answered."""
    backup = release / request.param
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with closing(Site(tmp_path_factory.mktemp("released"), url)) as site:
        result = site.run("restore", backup)
        assert result.returncode == 0, result.stderr
        yield site.serve().api, read_calls(backup)


def read_calls(backup):
    return [json.loads(line) for line in (backup / "calls.jsonl").read_text().splitlines()]


def differences(answer, recorded, place=""):
    """Where an answer departs from the record. It may add fields and fill in nulls."""
    if isinstance(recorded, dict) and isinstance(answer, dict):
        for name, value in recorded.items():
            yield from differences(answer.get(name, "(absent)"), value, f"{place}.{name}")
    elif isinstance(recorded, list) and isinstance(answer, list) and len(answer) == len(recorded):
        for position, pair in enumerate(zip(answer, recorded, strict=True)):
            yield from differences(*pair, f"{place}[{position}]")
    elif recorded is not None and not agrees(as_number(answer), as_number(recorded)):
        yield f"{place}: {answer!r}, was {recorded!r}"


def agrees(value, recorded):
    return value == (
        pytest.approx(recorded, rel=1e-8, abs=1e-12) if isinstance(recorded, float | complex) else recorded
    )


def as_number(value):
    """Complex numbers travel as text."""
    try:
        return complex(value) if isinstance(value, str) and value.endswith("j") else value
    except ValueError:
        return value


def test_recorded_calls_get_the_recorded_answers(restored):
    api, calls = restored
    found = []
    for line, call in enumerate(calls, 1):
        response = api.request(call["method"], call["path"], json=call.get("json"), content=call.get("content"))
        assert response.is_success, f"line {line}, {call['path']}: {response.text}"
        found += differences(response.json(), call["answer"], f"line {line}, {call['path']} ")
    assert calls
    assert found == []


def test_stored_jobs_carry_their_versions_outcome(restored):
    api, _ = restored
    jobs = ok(api.get("/jobs"))["items"]
    for job in jobs:
        history = ok(api.get(f"/models/{job['model']}/history"))["items"]
        assert job["promoted"] is any(change["job"] == job["id"] for change in history)
        assert job["warnings"] == ok(api.get(f"/models/{job['model']}@{job['version']}"))["warnings"]
    assert any(job["warnings"] for job in jobs)


def test_exports_import_and_predict_the_same(release, api):
    exports = sorted((release / "exports").iterdir())
    predictions = [call for call in read_calls(release / "sqlite") if call["path"] == "/predict"]
    for export in exports:
        name = unique()
        ok(api.post("/models/import", json={**json.loads(export.read_text()), "name": name}), 201)
        call = next(call for call in predictions if call["json"]["model"] == export.stem)
        answer = ok(api.post("/predict", json={**call["json"], "model": name}))
        assert list(differences(answer, {**call["answer"], "version": 1}, export.name)) == []
    assert exports
