"""A large fit on Dask workers that are capped at 1 GB, what reaches the coordinator, and reads from an object store."""

import re
import shutil
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import KEY
from benchmarks.timing import timed
from tests.support.client import ok
from tests.support.cluster import Cluster
from tests.support.object_store import SeaweedStore, SiteWithStore
from tests.support.relay import Relay

FEATURES = 20
WORKER_BYTES = 10**9


def run(bench):
    large_fit(bench)
    coordinator_bytes(bench)
    object_store(bench)


def large_fit(bench):
    files, rows = 50, bench.rows(1_000_000)
    exact = _write_files(bench.folder / "large", files, rows)
    shape = f"{files * rows:,} × {FEATURES}"
    with _on_cluster(bench) as (api, cluster, link):
        started = time.perf_counter()
        dataset = _register(api, bench.folder / "large")
        bench.report(f"register {shape} in {files} Parquet files", time.perf_counter() - started)
        _write_files(bench.folder / "small", 8, 1_000)
        small, answers = _register(api, bench.folder / "small"), []
        for workers in ("one Dask worker", "two Dask workers"):
            cluster.add_workers(1, memory_limit=WORKER_BYTES)
            data.fit_job(api, small)
            processes, received = _worker_processes(cluster), link.answered_bytes
            seconds, job = timed(partial(data.fit_job, api, dataset), 1, warm_up=False)
            answers.append(data.estimates(data.model_of(api, job)))
            np.testing.assert_allclose(answers[-1], exact, rtol=1e-9)
            assert _worker_processes(cluster) == processes, "a worker was restarted"
            peak = max(map(_peak_memory, processes))
            assert peak < WORKER_BYTES
            bench.report(f"fit {shape} on {workers}", seconds)
            bench.report("  rows a second", files * rows / seconds, "/s")
            bench.report("  peak resident memory of a worker", peak / 1e6, "MB")
            bench.report("  received by the coordinator", (link.answered_bytes - received) / 1e3, "kB")
        np.testing.assert_array_equal(*answers)
    shutil.rmtree(bench.folder / "large")


def coordinator_bytes(bench):
    """Everything that the scheduler sends to the fit's process, counted on the wire."""
    files, counts = 10, []
    with _on_cluster(bench) as (api, cluster, link):
        cluster.add_workers(2, memory_limit=WORKER_BYTES)
        for rows in (bench.rows(1_000_000) // 100, bench.rows(1_000_000) // 2):
            _write_files(bench.folder / str(rows), files, rows)
            dataset, received = _register(api, bench.folder / str(rows)), link.answered_bytes
            data.fit_job(api, dataset)
            counts.append(link.answered_bytes - received)
            bench.report(f"to the coordinator, {files} partitions of {rows:,} rows", counts[-1] / 1e3, "kB")
    assert counts[1] < 2 * counts[0]  # Dask's own messages grow a little with time.


def object_store(bench):
    if not shutil.which("weed"):
        print("The object store is left out: SeaweedFS's `weed` is not on PATH.")
        return
    frame = data.linear(bench.rows(4_000_000), FEATURES)
    shape = f"{frame.height:,} × {FEATURES}"
    frame.write_ipc(bench.folder / "table.arrow")
    with closing(SeaweedStore(bench.folder)) as store:
        settings = {"dataset_url": f"s3://{store.bucket}/datasets", "api_key": KEY, "log_level": None}
        with closing(SiteWithStore(store.port, bench.folder / "site", **settings)) as site:
            api = site.serve().api
            data.upload(api, frame[:500_000])  # A new store takes 15 seconds over its first large write.
            seconds, dataset = timed(partial(data.upload_file, api, bench.folder / "table.arrow"), 1, warm_up=False)
            bench.report(f"upload {shape} to SeaweedFS", seconds)
            for what, features in (("all columns", None), ("two of them", ["x3", "x11"])):
                seconds, job = timed(partial(data.fit_job, api, dataset, features=features), 3)
                x = frame.select(features or pl.exclude("y")).with_columns(one=1.0).to_numpy()
                exact = np.roll(np.linalg.solve(x.T @ x, x.T @ frame["y"].to_numpy()), 1)
                np.testing.assert_allclose(data.estimates(data.model_of(api, job)), exact, rtol=1e-6, atol=1e-9)
                bench.report(f"  fit from there, {what}", seconds)


@contextmanager
def _on_cluster(bench):
    with (
        bench.site(register_prefixes=bench.folder) as site,
        closing(Cluster(site.folder, site.environment())) as cluster,
        closing(Relay(cluster.port)) as link,
    ):
        api = site.serve(dask_scheduler=f"tcp://127.0.0.1:{link.port}").api
        api.timeout = 900
        yield api, cluster, link


def _write_files(folder, files, rows):
    """Synthetic rows, one row group a file. Gives their least-squares coefficients, from NumPy."""
    folder.mkdir()
    rng, products = np.random.default_rng(0), 0
    table = np.ones((FEATURES + 2, rows))
    for number in range(files):
        rng.random(out=table[1:])
        table[-1] += np.arange(1.0, FEATURES + 2) @ table[:-1]
        products += table @ table.T
        columns = {f"x{index}": table[index + 1] for index in range(FEATURES)} | {"y": table[-1]}
        pl.DataFrame(columns).write_parquet(folder / f"{number:03}.parquet", compression="snappy", row_group_size=rows)
    return np.linalg.solve(products[:-1, :-1], products[:-1, -1])


def _register(api, folder):
    return ok(api.post("/datasets/register", json={"path": str(folder)}), 201)


def _worker_processes(cluster):
    return {process.pid for nanny in cluster.workers for process in nanny.descendants()}


def _peak_memory(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
