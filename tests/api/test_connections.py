"""What clients and proxies do to HTTP: upgrades, compression, prefixes, other origins, and going quiet."""

import gzip
import json
import re
import resource
import socket
import time
import zlib
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse

import pytest
from pydantic import ValidationError

from service.settings import Settings
from tests.support.client import Api, ok, problem, unique
from tests.support.conditions import wait_for
from tests.support.site import FITLINE, Site

PAGE = "https://app.example"
DESCRIPTORS = 200
ASK = b'{"model": "line", "rows": [{"x": 4}]}'
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Impatient, short of descriptors, and published under a prefix."""
    folder = tmp_path_factory.mktemp("edge")
    command = folder / "fitline"
    command.write_text(f'#!/bin/sh\nulimit -n {DESCRIPTORS}\nexec {FITLINE} "$@"\n')
    command.chmod(0o755)
    settings = {"path_prefix": "/tools/fit/", "cors_origins": f"{PAGE}/, http://localhost:5173"}
    with closing(Site(folder, command=command, header_seconds=2, stall_seconds=2, **settings)) as site:
        server = site.serve("--no-worker", max_request_bytes=100_000)
        server.api.import_line("line", 2)
        yield server


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def head(path, fields):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode()


def answer(link):
    response = HTTPResponse(link)
    response.begin()
    return response.status, json.loads(response.read())


def test_a_request_for_an_upgrade_is_served_as_http_1_with_its_body(server):
    sized = head("/predict", f"{H2C}Content-Length: {len(ASK)}\r\n")
    chunked = head("/predict", f"{H2C}Transfer-Encoding: chunked\r\n") + b"%x\r\n%s\r\n0\r\n\r\n" % (len(ASK), ASK)
    with connect(server) as link:
        for pieces in ([sized + ASK], [sized[:30], sized[30:], ASK], [chunked]):
            for piece in pieces:
                link.sendall(piece)
                time.sleep(0.02)
            assert answer(link)[1]["predictions"] == [8]


def test_requests_sent_without_waiting_are_answered_in_order(server):
    def query(method, x, fields=""):
        return f"{method} /predict?model=line&x={x} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode()

    posts = [head(path, f"Content-Length: {len(ASK)}\r\n") + ASK for path in ("/predict", "/models", "/predict")]
    with connect(server) as link:
        link.sendall(b"".join([query("HEAD", 1), *posts, query("GET", 5, "Connection: close\r\n")]))
        received = link.makefile("rb").read()
    assert re.findall(rb"HTTP/1.1 (\d+)", received) == [b"200", b"200", b"422", b"200", b"200"]
    assert re.findall(rb'"predictions":\[(\d+)', received) == [b"8", b"8", b"10"]


def test_a_url_may_hold_utf_8_as_curl_sends_it(server):
    request = {"name": "cities", "target": "y", "intercept": 0, "coefficients": {"Größe": 2}}
    ok(server.api.post("/models/import", json=request), 201)

    def ask(link, target):
        link.sendall(b"GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n" % target)
        return answer(link)

    with connect(server) as link:
        assert ask(link, "/predict?model=cities&Größe=4".encode())[1]["predictions"] == [8]
        assert ask(link, "/predict?model=cities&Gr%C3%B6ße=5".encode())[1]["predictions"] == [10]
        assert "'Zürich'" in ask(link, "/datasets/Zürich".encode())[1]["detail"]
        # A body that only looks like a request stays as it is.
        table = "GET /ü HTTP/1.1,y\n1,2\n".encode()
        link.sendall(head("/datasets", f"Content-Length: {len(table)}\r\n"))
        time.sleep(0.05)
        link.sendall(table)
        assert answer(link)[1]["columns"][0]["name"] == "GET /ü HTTP/1.1"
    for target in ("/datasets?name=Zürich".encode("latin-1"), b"/datasets?name=New York"):
        with connect(server) as link:
            status, body = ask(link, target)
            assert (status, "percent-encode" in body["detail"]) == (400, True)


@pytest.mark.parametrize("path", ["/predict", "/v2/models/line/infer", "/models", "/models/import", "/datasets"])
@pytest.mark.parametrize("sent", [0, 1 << 22], ids=["the client waits", "it does not"])
def test_a_body_that_is_declared_too_large_is_not_invited_and_ends_the_connection(server, path, sent):
    with connect(server) as link:
        link.sendall(head(path, f"Expect: 100-continue\r\nContent-Length: {10**13}\r\n") + b" " * sent)
        received = link.makefile("rb").read()
    assert re.findall(rb"HTTP/1.1 (\d+)", received) == [b"413"]
    assert b"connection: close" in received


def test_an_invited_body_keeps_its_connection(server):
    with connect(server) as link:
        for _ in range(2):
            link.sendall(head("/predict", f"Expect: 100-continue\r\nContent-Length: {len(ASK)}\r\n"))
            assert link.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            link.sendall(ASK)
            assert answer(link)[1]["predictions"] == [8]


def test_trailers_are_no_headers_and_have_their_limit(server):
    chunked = head("/predict", "Transfer-Encoding: chunked\r\n") + b"%x\r\n%s\r\n0\r\n" % (len(ASK), ASK)
    with connect(server) as link:
        link.sendall(chunked + b"Origin: https://elsewhere.example\r\n\r\n")
        assert answer(link)[0] == 200
        with suppress(ConnectionError):
            link.sendall(chunked + b"X-Note: %s\r\n" % (b"a" * 1000) * 1500)
        status, body = answer(link)
        assert (status, "trailers" in body["detail"]) == (400, True)


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_a_compressed_body_is_read_and_bounded_once_decompressed(server, compress):
    api = server.api
    assert ok(api.post("/predict", content=compress(ASK)))["predictions"] == [8]
    assert "decompressed" in problem(api.post("/predict", content=compress(ASK + b" " * 100_000)), 413)
    problem(api.post("/predict", content=compress(ASK)[:-6]), 400, "invalid_compression")


def test_quiet_clients_are_cut_off_and_a_slow_upload_is_not(server):
    rows = [b"x,y\n", *(b"%d,1\n" % number for number in range(14))]
    with connect(server) as silent, connect(server) as dripping, connect(server) as stalled, connect(server) as slow:
        dripping.sendall(b"GET /models HTTP/1.1\r\nX-Note: ")
        stalled.sendall(head("/predict", "Content-Length: 100\r\n") + b"{")
        slow.sendall(head("/datasets", f"Content-Length: {len(b''.join(rows))}\r\n"))
        for number, row in enumerate(rows):
            slow.sendall(row)
            if number < 4:
                dripping.sendall(b"a")
            time.sleep(0.2)
        assert answer(slow)[1]["rows"] == 14
        for link, code in ((silent, "headers_stalled"), (dripping, "headers_stalled"), (stalled, "upload_stalled")):
            status, body = answer(link)
            assert (status, body["code"], link.recv(1)) == (408, code, b"")


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 1000, reason="needs many descriptors")
def test_idle_connections_past_the_descriptors_make_way_for_callers(server):
    with ExitStack() as links:
        for _ in range(2 * DESCRIPTORS):
            # Once answered, such a connection would be kept for over a minute.
            link = links.enter_context(connect(server))
            link.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert answer(link)[0] == 200
        with Api(server.url) as newcomer:
            assert newcomer.upload("x,y\n1,2\n")["rows"] == 1


@pytest.mark.parametrize("kept", ["", "/tools/fit"], ids=["the proxy strips the prefix", "it leaves it on"])
def test_under_a_prefix_every_link_points_there(server, kept):
    with Api(server.url) as api:
        made = api.post(f"{kept}/datasets", content="x,y\n1,2\n")
        assert made.headers["Location"] == f"/tools/fit/datasets/{made.json()['id']}"
        assert ok(api.get(f"{kept}/predict?model=line&x=4"))["predictions"] == [8]
        assert ok(api.get(f"{kept}/openapi.json"))["servers"][0] == {"url": "/tools/fit"}
        dataset = f"/console/datasets/{made.json()['id']}"
        for page in ("/", "/docs", dataset, "/console/models/line", "/console/models/line/versions"):
            links = re.findall(r"""(?:src=|href=|url: )["'](/.*?)["']""", api.get(kept + page).text)
            assert len(links) >= 3
            assert all(link.startswith("/tools/fit/") and api.get(link).is_success for link in links), links


def test_only_the_listed_origins_may_call(server, api):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    with Api(server.url) as page:
        allowed = page.options("/predict", headers={"Origin": PAGE, **asking})
        assert (allowed.status_code, allowed.headers["Access-Control-Allow-Headers"]) == (200, "authorization")
        for response, status in (
            (page.post("/predict", content=ASK, headers={"Origin": PAGE}), 200),
            (page.get(f"/models/{unique()}", headers={"Origin": PAGE}), 404),
        ):
            assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (status, PAGE)
        problem(page.get("/models", headers={"Origin": f"{PAGE}.org"}), 403, "foreign_origin")
    assert "Access-Control-Allow-Origin" not in api.options("/predict", headers={"Origin": PAGE, **asking}).headers


@pytest.mark.parametrize(
    "setting", [{"path_prefix": "/a b"}, {"path_prefix": "/a/../b"}, {"cors_origins": "app.example"}]
)
def test_a_prefix_or_origin_that_could_never_match_is_refused(setting):
    with pytest.raises(ValidationError, match="give "):
        Settings(**setting)


def test_a_storm_of_sigterms_ends_the_server_cleanly(server):
    """It stands last, as it ends the module's server."""

    def ended():
        for _ in range(200):
            server.popen.terminate()
        return server.popen.poll() is not None

    wait_for(ended, "the server to end")
    assert server.popen.returncode == 0, server.log()[-2000:]
