"""One caller's work, held still or abandoned, does not hold up the others."""

import socket
import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.support.client import Api, ok, problem
from tests.support.conditions import is_alive, wait_for
from tests.support.site import Site


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    settings = {"api_key": "secret", "pool_processes": 1, "max_queued_requests": 3}
    with closing(Site(tmp_path_factory.mktemp("narrow"), **settings)) as site:
        site.serve("--no-worker").api.import_line("line", 2)
        yield site


def send(server, request, body=b""):
    """Leaves the answer unread."""
    link = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    fields = f"Host: localhost\r\nAuthorization: Bearer secret\r\nContent-Length: {len(body)}"
    link.sendall(f"{request} HTTP/1.1\r\n{fields}\r\n\r\n".encode() + body)
    return link


def answered(server, route, status):
    return sum((line["route"], line["status"]) == (route, status) for line in server.events("request"))


def test_a_full_pool_is_a_429_and_its_work_stops_when_the_clients_leave(narrow):
    server = narrow.processes[0]
    [process] = server.descendants()
    process.suspend()
    with ExitStack() as links:
        for _ in range(5):
            links.enter_context(send(server, "POST /predict/batch?model=line", b"x\n" + b"1\n" * 100_000))
        wait_for(lambda: answered(server, "/predict/batch", 429), "the fifth to be refused")
        response = server.api.get("/models/line/export")
        problem(response, 429, "queue_full")
        assert response.headers["Retry-After"]
    wait_for(lambda: answered(server, "/predict/batch", 499) == 4, "the batches to be dropped")
    assert not is_alive(process)
    assert narrow.files() == set()
    ok(server.api.get("/models/line/export"))


def test_a_wait_ends_when_its_client_leaves_and_the_job_stays(narrow):
    server = narrow.processes[0]
    job = ok(server.api.try_fit({"x": [1, 2, 3], "y": [3, 5, 8]}, "y", wait=0), 202)
    with send(server, f"GET /jobs/{job['id']}?wait=3600"):
        ok(server.api.get("/health/live"))
    wait_for(lambda: answered(server, "/jobs/{id}", 499), "the wait to end")
    assert ok(server.api.get(f"/jobs/{job['id']}"))["status"] == "queued"


def test_writers_behind_a_held_lock_leave_reads_health_and_metrics_alone(narrow):
    server = narrow.processes[0]
    with closing(sqlite3.connect(narrow.data_dir / "fitline.db")) as holder, ExitStack() as links:
        holder.execute("BEGIN IMMEDIATE")
        for _ in range(60):
            links.enter_context(send(server, "POST /jobs/none/cancel"))
        with Api(server.url, "secret") as api:
            api.timeout = 30  # Less than a writer waits.
            for path in ("/models", "/models/line/export", "/predict?model=line&x=1", "/health/ready"):
                ok(api.get(path))
            # A scrape gives the database two seconds, which a busy machine may overrun.
            wait_for(lambda: "fitline_database_up 1.0" in api.get("/metrics").text, "the scrape", seconds=20)
        holder.rollback()
    wait_for(lambda: [line["route"] for line in server.events("request")].count("/jobs/{id}/cancel") == 60, "them")


def test_slow_predictions_hold_up_no_revocation_rollback_or_health_check(narrow):
    """It stands last, as it leaves a second work process."""
    server, keys = narrow.processes[0], narrow.store.keys
    api, (key_id, secret) = server.api, keys.create("", "predict", None)
    for slope in (1, 2):
        api.import_line("rolled", slope)
    # Too large for the event loop, so that it is answered by a process, which can be held still.
    slow = b'{"model": "line", "rows": [{"x": 4}]}'.ljust(1_300_000)
    others = set(server.descendants())
    assert ok(api.post("/predict", content=slow))["predictions"] == [8]
    [process] = set(server.descendants()) - others
    process.suspend()
    with Api(server.url, secret) as caller, ExitStack() as links:
        links.callback(process.kill)
        wait_for(lambda: caller.try_predict("rolled", [{"x": 1}]).is_success, "the new key")
        sent = [links.enter_context(send(server, "POST /predict", slow)) for _ in range(20)]
        wait_for(lambda: answered(server, "/predict", 429) == 16, "all but one and the queue to be refused")

        ok(api.put("/models/rolled/aliases/live", json={"version": 1}))
        assert caller.predict("rolled", [{"x": 1}])["version"] == 1
        keys.revoke(key_id)
        wait_for(lambda: caller.try_predict("rolled", [{"x": 1}]).status_code == 401, "the revocation")
        ok(api.get("/health/ready"))

        process.resume()
        assert sorted(link.recv(12) for link in sent) == [b"HTTP/1.1 200"] * 4 + [b"HTTP/1.1 429"] * 16
