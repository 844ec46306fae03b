"""How the server feels: start-up, idle memory, a small fit, and /predict while heavy work runs."""

import multiprocessing
import statistics
import time
from contextlib import contextmanager
from functools import partial

import psutil

from benchmarks import data
from benchmarks.harness import KEY
from benchmarks.load import load
from benchmarks.timing import timed
from tests.support.client import Api


def run(bench):
    for part in (start_up, small_fit, under_load):
        part(bench)


def start_up(bench):
    with bench.site() as site:
        site.serve().stop()
        seconds = []
        for _ in range(5):
            started = time.perf_counter()
            server = site.serve()
            seconds.append(time.perf_counter() - started)
            time.sleep(3)
            processes = [psutil.Process(server.popen.pid), *server.descendants()]
            megabytes = [process.memory_full_info().pss / 1e6 for process in processes]
            server.stop()
    bench.report("start-up, to the first answer", statistics.median(seconds))
    bench.report("idle memory (PSS), API process", megabytes[0], "MB")
    bench.report(f"idle memory (PSS), all {len(megabytes)} processes", sum(megabytes), "MB")


def small_fit(bench):
    for postgres in (False, True):
        with bench.server(postgres) as server:
            dataset = data.upload(server.api, data.linear(100, 5))
            seconds, _ = timed(partial(data.fit_job, server.api, dataset), 101)
            bench.report(f"a 100-row fit, request to answer, {'Postgres' if postgres else 'SQLite'}", seconds)


def under_load(bench):
    frame, path = data.linear(bench.rows(1_000_000), 20), bench.folder / "table.csv"
    frame.write_csv(path, float_precision=6)
    with bench.server() as server:
        dataset = data.upload_file(server.api, path)
        name = data.fit_job(server.api, dataset)["model"]
        body = {"model": name, "rows": frame.head(1).drop("y").to_dicts()}

        def p99(connections):
            url = f"{server.url}/predict"
            return statistics.median(load(url, body, bench.folder, connections=connections).p99 for _ in range(3))

        works = {
            "a large fit": partial(data.fit_job, dataset=dataset, solver="qr"),
            "an upload": partial(data.upload_file, path=path),
            "a batch": partial(data.score_file, model=name, path=path, destination=bench.folder / "scored.csv"),
        }
        for connections in (1, 16):
            idle = p99(connections)
            bench.report(f"p99 of /predict, {connections} connections, idle", idle)
            for what, work in works.items():
                with _repeating(server.url, work):
                    busy = p99(connections)
                bench.report(f"  during {what} ({busy / idle:.1f}× idle)", busy)


@contextmanager
def _repeating(url, work):
    stop = multiprocessing.Event()
    process = multiprocessing.Process(target=_repeat, args=(url, work, stop))
    process.start()
    try:
        yield
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0


def _repeat(url, work, stop):
    # This client stands for one on another machine, which would take none of the server's processor time.
    psutil.Process().nice(19)
    with Api(url, KEY) as api:
        while not stop.is_set():
            work(api)
