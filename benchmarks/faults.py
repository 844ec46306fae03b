"""Faults and scale, with real processes, on SQLite and on Postgres.

Each run checks its own outcome and raises if anything was lost, repeated or mislabelled.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import httpx
import psutil

from tests.support.client import Api, as_csv, ok
from tests.support.conditions import is_alive, wait_for
from tests.support.postgres import Postgres, postgres_binaries
from tests.support.relay import free_port
from tests.support.site import Site

_ROWS = 50
_MODELS = 4


class Cluster:
    """An API with its embedded worker, and a separate worker, started again whenever they are killed."""

    def __init__(self, site: Site, postgres: Postgres | None) -> None:
        self._site, self._postgres, self._port = site, postgres, free_port()
        self._worker = site.worker()
        self._server = site.serve("--port", self._port)
        self.url = self._server.url
        self.faults: Counter[str] = Counter()
        self.orphans: list[psutil.Process] = []

    def strike(self, fault: str) -> None:
        self.faults[fault] += 1
        if fault == "api":
            self.orphans += self._server.descendants()
            self._server.kill()
            self._server = self._site.serve("--port", self._port)
        elif fault == "worker":
            self.orphans += self._worker.descendants()
            self._worker.kill()
            self._worker = self._site.worker()
            self._worker.wait_for_event("working")
        elif fault == "postgres" and self._postgres:
            self._postgres.stop()
            self._postgres.start()
        else:
            for process in self._worker.descendants() + self._server.descendants():
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _insist(api: Api, path: str, key: str, **body: object) -> dict:
    """As a careful client would: repeat the call, with one key, until it is accepted."""

    def attempt() -> dict | None:
        with suppress(httpx.TransportError):
            response = api.post(path, headers={"Idempotency-Key": key}, **body)
            if response.status_code != 503:
                return response.raise_for_status().json()
        return None

    return wait_for(attempt, path, 120)


def _line(slope: int) -> str:
    return as_csv({"x": range(_ROWS), "y": [slope * x for x in range(_ROWS)]})


def _submit(api: Api, number: int) -> dict:
    """Odd jobs add rows to one of a few shared models; even ones upload a table and fit their own."""
    if number % 2:
        path = f"/models/shared-{number // 2 % _MODELS}/observations?force=true"
        return _insist(api, path, f"job-{number}", content=_line(1))
    dataset = _insist(api, "/datasets", f"table-{number}", content=_line(number + 1))
    request = {"name": f"own-{number}", "dataset": dataset["id"], "target": "y"}
    return _insist(api, "/models", f"job-{number}", json=request)


def survive_kills(site: Site, postgres: Postgres | None, jobs: int, burst: int = 10) -> str:
    """Each burst of jobs is struck, while it is being submitted and run, by one fault."""
    site.settings |= {"lease_seconds": 1, "max_job_attempts": 100}
    cluster, chance = Cluster(site, postgres), random.Random(jobs)
    faults = [*(["postgres"] if postgres else []), "api", "worker", "work processes"]
    ended = []
    with Api(cluster.url) as api, ThreadPoolExecutor(3) as clients:
        first = api.upload(_line(1))
        for number in range(_MODELS):
            api.fit(first, "y", name=f"shared-{number}")
        for start in range(0, jobs, burst):
            calls = [clients.submit(_submit, api, number) for number in range(start, min(start + burst, jobs))]
            calls[chance.randrange(len(calls) // 2 + 1)].result()
            time.sleep(chance.uniform(0, 0.02))
            cluster.strike(faults[start // burst % len(faults)])
            accepted = [call.result() for call in calls]
            ended += [_ended(api, job) for job in accepted]
        _check_versions(site, api, ended)
    datasets = {row[0] for row in site.sql("SELECT id FROM datasets")}
    assert len(datasets) == 1 + (jobs + 1) // 2
    wait_for(lambda: site.files() == datasets, "orphaned files to be removed")
    wait_for(lambda: not any(map(is_alive, cluster.orphans)), "orphaned processes to exit")
    again = sum(job["attempts"] > 1 for job in ended)
    return f"{jobs} jobs ended once each; {again} had to start again; kills: {dict(cluster.faults)}"


def _ended(api: Api, job: dict) -> dict:
    def poll() -> dict | None:
        with suppress(httpx.TransportError):
            latest = api.get(f"/jobs/{job['id']}?wait=5").json()
            return latest if latest.get("ended_at") else None
        return None

    return wait_for(poll, f"job {job['id']}", 120)


def _check_versions(site: Site, api: Api, ended: list[dict]) -> None:
    assert {job["status"] for job in ended} == {"succeeded"}, [job["error"] for job in ended if job["error"]]
    versions = site.sql("SELECT model, version, job FROM versions")
    assert len(versions) == len(site.sql("SELECT id FROM jobs")) == len(ended) + _MODELS
    assert {(job["model"], job["version"], job["id"]) for job in ended} <= set(versions)
    for number, job in enumerate(ended):
        [prediction] = api.predict(f"{job['model']}@{job['version']}", [{"x": 1}])["predictions"]
        assert abs(prediction - (1 if number % 2 else number + 1)) < 1e-9
    for name, updates in Counter(job["model"] for job in ended[1::2]).items():
        assert ok(api.get(f"/models/{name}"))["metrics"]["train"]["rows"] == _ROWS * (1 + updates)


def flip_under_load(site: Site, seconds: float) -> str:
    """One server takes the flips, and another only learns of them through the database."""
    near, far = site.serve("--no-worker"), site.serve("--no-worker")
    for slope in (1, 2):
        near.api.import_line("flipped", slope)
    done = threading.Event()

    def predict(url: str) -> int:
        answers = 0
        with Api(url) as api:
            while not done.is_set():
                answers += 1
                answer = api.predict("flipped", [{"x": 1}])
                assert answer["predictions"] == [answer["version"]]
        return answers

    def live(api: Api) -> int:
        return api.predict("flipped", [{"x": 1}])["version"]

    lags, deadline = [], time.monotonic() + seconds
    with ThreadPoolExecutor(4) as threads:
        load = [threads.submit(predict, server.url) for server in (near, far) * 2]
        try:
            while time.monotonic() < deadline:
                version = 1 + len(lags) % 2
                ok(near.api.put("/models/flipped/aliases/live", json={"version": version}))
                flipped = time.monotonic()
                assert live(near.api) == version
                while live(far.api) != version:
                    assert time.monotonic() - flipped < 1
                lags.append(time.monotonic() - flipped)
        finally:
            done.set()
    answers = sum(thread.result() for thread in load)
    return f"{len(lags)} flips, {answers} right answers, no error; longest lag {max(lags):.3f} s"


def serve_many(site: Site, models: int) -> str:
    server = site.serve("--no-worker")
    api, process = server.api, psutil.Process(server.popen.pid)
    before = process.memory_info().rss

    def timed(call: Callable[[int], object]) -> float:
        started = time.perf_counter()
        for number in range(models):
            call(number)
        return (time.perf_counter() - started) / models * 1e3

    def predict(number: int) -> None:
        assert api.predict(f"m{number}", [{"x": 1}])["predictions"] == [number]

    made, cold, warm = (
        timed(lambda number: api.import_line(f"m{number}", number)),
        timed(predict),
        timed(predict),
    )
    assert f"fitline_cached_models {models:.1f}" in api.get("/metrics").text
    started, listed, page = time.perf_counter(), 0, {"next_cursor": ""}
    while page["next_cursor"] is not None:
        page = ok(api.get("/models", params={"limit": 1000, "cursor": page["next_cursor"]}))
        listed += len(page["items"])
    assert listed == models
    return (
        f"{models} models in {(process.memory_info().rss - before) / 1e6:.0f} MB; ms a call,"
        f" client included: import {made:.1f}, first prediction {cold:.1f}, later {warm:.1f};"
        f" all listed in {time.perf_counter() - started:.2f} s"
    )


def run(bench) -> None:
    for part in (kills, flips, many_models):
        part(bench)


def kills(bench) -> None:
    with bench.site(api_key=None) as site:
        print("SQLite:", survive_kills(site, None, jobs=200), flush=True)
    with closing(Postgres(postgres_binaries(), fsync=True)) as postgres, bench.site(api_key=None) as site:
        site.settings["database_url"] = postgres.new_database()
        print("Postgres:", survive_kills(site, postgres, jobs=200), flush=True)


def flips(bench) -> None:
    _on_each_database(bench, partial(flip_under_load, seconds=10))


def many_models(bench) -> None:
    _on_each_database(bench, partial(serve_many, models=bench.rows(10_000)))


def _on_each_database(bench, check: Callable[[Site], str]) -> None:
    for database in ("SQLite", "Postgres"):
        with bench.site(postgres=database == "Postgres", api_key=None) as site:
            print(f"{database}:", check(site), flush=True)
