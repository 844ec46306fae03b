"""A separate worker, whose work process is held still so that a job stays running."""

import time
from contextlib import closing, suppress

import psutil
import pytest

from tests.support.client import ok, problem, unique
from tests.support.conditions import is_alive, wait_for
from tests.support.site import Site

LINE = {"x": [1, 2, 3], "y": [3, 5, 8]}


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    """A site whose API runs no jobs itself."""
    with closing(Site(tmp_path_factory.mktemp("queue"), max_queued_jobs=2)) as site:
        site.serve("--no-worker")
        yield site


@pytest.fixture
def api(queue):
    api = queue.processes[0].api
    yield api
    for worker in queue.processes[1:]:
        worker.kill()
    for job in ok(api.get("/jobs"))["items"]:
        api.post(f"/jobs/{job['id']}/cancel")


def read(api, job, wait=0):
    return ok(api.get(f"/jobs/{job['id']}", params={"wait": wait}))


def hold_new_process(worker, *known):
    [process] = wait_for(lambda: set(worker.descendants()) - set(known), "a work process")
    # Stopped between its fork and its exec, it would stop the worker too.
    wait_for(lambda: "service.jobs.child" in process.cmdline(), "it to be a process of its own")
    process.suspend()
    return process


def held_job(api, worker):
    process = hold_new_process(worker)
    job = ok(api.try_fit(LINE, "y", wait=0), 202)
    wait_for(lambda: read(api, job)["status"] == "running", "the job to start")
    return job, process


def test_a_full_queue_is_a_429_and_holds_what_its_jobs_need(queue, api):
    name, dataset = unique(), api.upload(LINE)
    api.import_line(name, 1)
    jobs = [ok(api.try_fit(dataset, "y", name=name, wait=0.05), 202) for _ in range(2)]
    response = api.try_fit(dataset, "y")
    problem(response, 429, "queue_full")
    assert int(response.headers["Retry-After"]) >= 1
    assert 'fitline_jobs{status="queued"} 2.0' in api.get("/metrics").text
    problem(api.delete(f"/datasets/{dataset['id']}"), 409, "dataset_in_use")
    problem(api.delete(f"/models/{name}"), 409, "model_in_use")

    for job in [*jobs, jobs[0]]:
        assert ok(api.post(f"/jobs/{job['id']}/cancel"))["status"] == "cancelled"
    ok(api.delete(f"/datasets/{dataset['id']}"), 204)
    ok(api.delete(f"/models/{name}"), 204)


def test_cancelling_kills_the_fit_and_the_worker_goes_on_but_a_stored_version_is_left_to_finish(queue, api):
    job, cancelled = held_job(api, worker := queue.worker())
    ok(api.post(f"/jobs/{job['id']}/cancel"))
    wait_for(lambda: not is_alive(cancelled), "the fit to stop")
    problem(api.get(f"/models/{job['model']}"), 404)

    job, process = held_job(api, worker)
    # As the process leaves it while SQLite copies the log of a large commit.
    queue.sql("UPDATE jobs SET status = 'succeeded' WHERE id = :id", id=job["id"])
    time.sleep(1)  # Three heartbeats.
    assert is_alive(process)
    process.resume()
    assert wait_for(lambda: worker.events("job stopped")[1:])[0]["outcome"] == "finished"
    assert api.fit(LINE, "y")["version"] == 1


def test_a_small_job_passes_long_ones(queue, api):
    worker = queue.worker()
    first, held = held_job(api, worker)
    second = ok(api.try_fit(LINE, "y", wait=0), 202)
    other = hold_new_process(worker, held)
    assert api.fit(LINE, "y")["version"] == 1
    assert [read(api, job)["status"] for job in (first, second)] == ["running", "running"]
    for process in (held, other):
        process.kill()


def test_a_job_that_keeps_killing_its_process_fails_with_the_reason(queue, api):
    worker = queue.worker()
    job, _ = held_job(api, worker)

    def kill_until_failed():
        for process in worker.descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return read(api, job)["error"]

    error = wait_for(kill_until_failed, "the job to fail")
    assert (error["code"], read(api, job)["attempts"]) == ("worker_died", 3)
    assert "SIGKILL" in error["detail"]


def test_sigterm_lets_a_running_job_finish_and_starts_no_other(queue, api):
    worker = queue.worker(job_concurrency=1)
    running, process = held_job(api, worker)
    waiting = ok(api.try_fit(LINE, "y", wait=0), 202)
    worker.popen.terminate()
    worker.wait_for_event("draining")
    process.resume()
    assert worker.popen.wait(60) == 0
    assert [read(api, job)["status"] for job in (running, waiting)] == ["succeeded", "queued"]


def test_sigterm_gives_back_a_job_that_takes_too_long(queue, api):
    worker = queue.worker(drain_seconds=0)
    job, process = held_job(api, worker)
    assert worker.stop() == 0
    assert read(api, job)["status"] == "queued"
    assert not is_alive(process)
