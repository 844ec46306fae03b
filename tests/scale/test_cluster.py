import gc
import signal
import socket
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info

from service.errors import Conflict, Invalid, NotFound, Unavailable
from service.limits import Limits
from service.numerics.methods import conditioned_design, fold_passes
from service.numerics.solvers import additive
from service.numerics.solvers.registry import SOLVERS
from service.rows import cluster as cluster_module
from service.rows.cluster import ClusterPasses
from service.rows.passes import LocalPasses
from service.tabular.options import ReadOptions
from service.tabular.reading.reader import read_table
from service.tabular.stored import open_table
from service.training.fit import fit
from service.training.request import FitRequest
from service.training.update import update
from tests.scale.tables import as_arrow, as_parquet, mixed, numbers, open_in_place, register, wide, write_parts
from tests.support.client import ok
from tests.support.cluster import Cluster
from tests.support.conditions import wait_for
from tests.support.object_store import SiteWithStore
from tests.support.relay import Relay, free_port

NUMBERS = {"features": ["a", "b"]}
POSITIVE = {"target": "weight", "features": ["b", "group"]}
FIELDS = {
    "logistic": {"target": "label", "features": ["a", "b", "group"]},
    **dict.fromkeys(["poisson", "gamma", "tweedie"], POSITIVE),
    "negative_binomial": POSITIVE | {"options": {"theta": 2}},
    "binomial": {"target": None, "features": None, "formula": "I(1 * (y > 10)) ~ a + b"},
    "total_least_squares": NUMBERS,
    "lms": NUMBERS,
    "knn": NUMBERS,
    "huber": {"options": {"tolerance": 1e-4}},
    "bisquare": {"options": {"tolerance": 1e-4}},
}
VARIANTS = {
    "three_classes": {"solver": "logistic", "target": "group", "features": ["b", "y"], "options": {"alpha": 1}},
    "wide_descent": {"solver": "gradient_descent", "max_summary_terms": 2, "options": {"tolerance": 1e-3}},
    "wide_ridge": {"solver": "ridge", "max_summary_terms": 2, "options": {"alpha": 1}},
    "wide_lasso": {"solver": "lasso", "max_summary_terms": 2, "options": {"alpha": 0.1}},
    "groups": {"group_by": ["label"], "features": ["a", "b", "group"], "validation": {"folds": 2}},
    "groups_reweighted": {
        "group_by": ["label"],
        "target": None,
        "features": None,
        "formula": "weight ~ ns(b, df=2) + a",
        "solver": "poisson",
        "missing": "impute",
    },
    "groups_pooled": {"group_by": ["group"], "features": ["b"], "pool": True},
    "groups_alone": {"group_by": ["label"], "features": ["a", "b"], "solver": "huber"},
    "hc3": {"options": {"standard_errors": "hc3"}},
    "hac": {"options": {"lags": 5}},
    "absorb": {"features": ["a", "b"], "absorb": ["group", "label"], "options": {"cluster": ["weight", "group"]}},
    "weights": {"weights": "weight", "missing": "impute", "max_correlation": 0.9},
    "refinement": {"degree": 8, "interactions": True},
    "formula": {"target": None, "features": None, "formula": "y ~ ns(a, df=3)*group + log1p(abs(b)) + offset(b)"},
    "where": {"target": None, "features": None, "formula": "I(y / weight) ~ a", "where": "weight > 0 & a != b"},
    "smooths": {"target": None, "features": None, "formula": "y ~ s(a) + b + group"},
    "folds": {"validation": {"folds": 2}},
    "latest": {"validation": {"holdout": 0.2, "order_by": "b"}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, scaled_site):
    with closing(Cluster(tmp_path_factory.mktemp("dask"), scaled_site.environment())) as cluster:
        cluster.add_workers(2)
        yield cluster


@pytest.fixture(autouse=True, scope="module")
def _collect_abandoned_tasks():
    """Dask's log a traceback when they are collected, which breaks Python 3.11 if it is parsing just then."""
    yield
    gc.collect()


@pytest.fixture(scope="module")
def passes(cluster):
    with closing(ClusterPasses(cluster.address, 60)) as passes:
        yield passes


@pytest.fixture(scope="module")
def table(warehouse):
    return open_in_place(write_parts(mixed(12_000), warehouse, 3), warehouse)


@pytest.fixture(scope="module")
def link(cluster):
    with closing(Relay(cluster.port)) as relay:
        yield relay


@pytest.fixture(scope="module")
def cluster_api(tmp_path_factory, scaled_site, s3, link):
    settings = scaled_site.settings | {"dask_scheduler": f"tcp://127.0.0.1:{link.port}"}
    del settings["data_dir"], settings["database_url"]
    with closing(SiteWithStore(s3.relay.port, tmp_path_factory.mktemp("coordinator"), **settings)) as site:
        yield site.serve().api


@pytest.fixture(scope="module")
def many_parts(warehouse):
    return write_parts(mixed(6_000), warehouse, 100)


@pytest.fixture(scope="module")
def dataset(cluster_api, many_parts):
    return register(cluster_api, many_parts)


def fitted(table, passes, max_summary_terms=4_000, **fields):
    request = {"name": "m", "dataset": "d", "target": "y", "features": ["a", "b", "group"], **fields}
    return fit(FitRequest(**request), table, passes, Limits(max_summary_terms=max_summary_terms))


def exactly(report):
    return pytest.approx(numbers(report), rel=1e-12, abs=0)


@contextmanager
def held_up_job(api, dataset, cluster, worker):
    """A running job, part of the way through, that waits for tasks on a frozen worker."""
    job = ok(api.try_fit(dataset, "y", wait=0), 202)["id"]
    given = cluster.tasks_given()
    wait_for(lambda: cluster.tasks_given() > given + 10, "the first tasks")
    worker.popen.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: cluster.client.processing()[worker.address], "tasks on the frozen worker")
        assert ok(api.get(f"/jobs/{job}"))["status"] == "running"
        yield job
    finally:
        worker.popen.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    "fields",
    [{"solver": name, **FIELDS.get(name, {})} for name in SOLVERS] + list(VARIANTS.values()),
    ids=[*SOLVERS, *VARIANTS],
)
def test_a_fit_on_the_cluster_equals_the_local_one(cluster, passes, table, fields, monkeypatch):
    for module in (conditioned_design, fold_passes):
        monkeypatch.setattr(module, "_CACHED_CELLS", 0)  # Or so few rows would be kept, and not passed over.
    monkeypatch.setattr(additive, "SAMPLE_ROWS", 300)
    given = cluster.tasks_given()
    report = fitted(table, passes, **fields).report.model_dump()
    assert cluster.tasks_given() >= given + 2 * len(table.partitions)
    assert numbers(report) == exactly(fitted(table, LocalPasses(), **fields).report.model_dump())


def test_an_update_on_the_cluster_equals_the_local_one(passes, table):
    model = fitted(table, LocalPasses())
    ours, theirs = (update(model, table, each, Limits(), 0.5, force=True) for each in (passes, LocalPasses()))
    assert numbers(ours.report.model_dump()) == exactly(theirs.report.model_dump())


def test_workers_multiply_on_one_thread(passes, table):
    def threads(_partition, libraries=threadpool_info):
        return {library["num_threads"] for library in libraries() if library["user_api"] == "blas"}

    assert list(passes.map(threads, table.partitions)) == [{1}] * 3


def test_few_results_wait_for_their_turn_and_fewer_large_ones(cluster, passes, table, monkeypatch):
    def given_by_the_tenth(size):
        given = cluster.tasks_given()
        with closing(passes.map(lambda _: bytes(size), list(table.partitions) * 100)) as results:
            assert all(len(next(results)) == size for _ in range(10))
        wait_for(lambda: not cluster.tasks_held(), "the scheduler to forget an abandoned pass")
        return cluster.tasks_given() - given

    monkeypatch.setattr(cluster_module, "_WAITING_BYTES", 100_000)
    assert given_by_the_tenth(1) <= 10 + 64
    assert given_by_the_tenth(100_000) <= 10 + 4


def test_bad_data_is_reported_as_in_a_local_fit(passes, table):
    details = set()
    for each in (passes, LocalPasses()):
        with pytest.raises(Invalid, match=r"Data row \d+: 'a' is missing") as refusal:
            fitted(table, each, missing="error")
        details.add(refusal.value.detail)
    assert len(details) == 1


def test_workers_find_a_file_that_changes_or_goes_during_a_fit(passes, warehouse):
    folder = write_parts(mixed(90), warehouse, 3)
    table = open_in_place(folder, warehouse)
    (folder / "part-0002.parquet").write_bytes(as_parquet(mixed(30, seed=1)))
    with pytest.raises(Conflict, match=r"part-0002\.parquet' has changed"):
        fitted(table, passes)
    (folder / "part-0001.parquet").unlink()
    with pytest.raises(NotFound, match=r"part-0001\.parquet' is gone"):
        fitted(table, passes)


def test_workers_read_a_shared_data_folder_and_say_if_they_cannot(passes, tmp_path):
    (tmp_path / "upload").write_bytes(as_arrow(wide(120_000)))
    info = read_table(tmp_path / "upload", tmp_path / "stored", ReadOptions(), Limits())
    run = partial(fitted, open_table(tmp_path / "stored", info), features=None)
    assert numbers(run(passes).report.model_dump()) == exactly(run(LocalPasses()).report.model_dump())
    (tmp_path / "stored").unlink()
    with pytest.raises(NotFound, match="A Dask worker cannot open"):
        run(passes)


@pytest.mark.parametrize(
    ("name", "other", "needed"),
    [
        ("version", lambda _: "0.0.1", r"Fitline 0\.0\.1"),
        ("sys", SimpleNamespace(version_info=SimpleNamespace(major=3, minor=99)), r"Python 3\.99"),
    ],
)
def test_workers_of_another_release_or_python_are_refused(passes, table, monkeypatch, name, other, needed):
    monkeypatch.setattr(cluster_module, "_release", cluster_module._release.__wrapped__)
    monkeypatch.setattr(cluster_module, name, other)
    with pytest.raises(Unavailable, match=needed):
        fitted(table, passes)


def test_an_unreachable_scheduler_fails_only_what_needs_it(table):
    address = f"tcp://127.0.0.1:{free_port()}"
    with closing(ClusterPasses(address, 1)) as passes:
        assert fitted(replace(table, partitions=table.partitions[:1]), passes).report.coefficients
        with pytest.raises(Unavailable, match=f"{address}' .* did not answer within 1 s"):
            fitted(table, passes)


def test_a_scheduler_that_stays_silent_is_given_up_on(table):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        passes = ClusterPasses(f"tcp://127.0.0.1:{silent.getsockname()[1]}", 1)
        with pytest.raises(Unavailable, match="did not answer within 1 s"):
            fitted(table, passes)


def test_a_job_reads_the_object_store_from_the_cluster(cluster_api, scaled_api, cluster, link):
    body = as_arrow(wide(120_000))
    given, received = cluster.tasks_given(), link.answered_bytes
    assert numbers(cluster_api.fit(body, "y")) == exactly(scaled_api.fit(body, "y"))
    assert cluster.tasks_given() > given
    assert link.answered_bytes - received < len(body) / 100


def test_cancelling_a_job_drops_its_tasks(cluster_api, cluster, dataset):
    with held_up_job(cluster_api, dataset, cluster, cluster.workers[0]) as job:
        assert cluster.tasks_held()
        assert ok(cluster_api.post(f"/jobs/{job}/cancel"))["status"] == "cancelled"
        wait_for(lambda: not cluster.tasks_held(), "the scheduler to drop the tasks")


def test_losing_the_scheduler_fails_the_job_and_nothing_else(cluster_api, cluster, link, dataset):
    try:
        with held_up_job(cluster_api, dataset, cluster, cluster.workers[0]) as job:
            link.cut()
            error = ok(cluster_api.get(f"/jobs/{job}?wait=100"))["error"]
        assert error["code"] == "cluster_unavailable"
        assert "stopped answering" in error["detail"]
        model = cluster_api.fit(as_parquet(mixed(100)), "y")
        assert cluster_api.predict(model, mixed(1).to_pylist())["predictions"]
        ok(cluster_api.post(f"/models/{model['name']}/evaluate", json={"dataset": dataset["id"]}))
    finally:
        link.mend()


def test_a_killed_worker_changes_nothing_and_having_none_is_explained(
    cluster_api, scaled_api, cluster, many_parts, dataset, table
):
    """Last, as it uses up the cluster."""
    with held_up_job(cluster_api, dataset, cluster, cluster.workers[0]) as job:
        cluster.workers[0].kill()
    ended = ok(cluster_api.get(f"/jobs/{job}?wait=100"))
    assert (ended["status"], ended["attempts"]) == ("succeeded", 1)
    local = scaled_api.fit(register(scaled_api, many_parts), "y")
    assert numbers(ok(cluster_api.get(f"/models/{ended['model']}"))) == exactly(local)

    with closing(ClusterPasses(cluster.address, 60)) as passes:
        results = passes.map(lambda partition: partition.rows, list(table.partitions) * 100)
        next(results)
        passes._patience = 2  # Only now, as a busy machine may take longer to connect.
        cluster.workers[1].kill()
        with pytest.raises(Unavailable, match="had no workers for 2 seconds"):
            list(results)
