import json
import socket

import pytest

from tests.support.client import ok, problem, unique


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_json_is_taken_whatever_its_content_type(api, content_type):
    body = "\ufeff" + json.dumps({"name": unique(), "target": "y", "coefficients": {"x": 1}})
    headers = {"Content-Type": content_type} if content_type else {}
    assert ok(api.post("/models/import", content=body, headers=headers), 201)["version"] == 1


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"name=a", b'{"degree": NaN}', b'{"degree": 1e999}', b'{"name": "\\ud800"}', b'"\xff"'],
)
def test_what_is_not_strict_json_is_a_400(api, body):
    problem(api.post("/models", content=body), 400, "invalid_json")


@pytest.mark.parametrize("depth", [33, 100_000])
def test_deep_json_is_refused(api, depth):
    problem(api.post("/models", content="[" * depth + "]" * depth), 422, "json_too_deep")


def test_options_far_larger_than_any_valid_ones_are_refused_unread(api):
    for path, body in (("/models", {"features": [0] * 200_000}), ("/models/m/evaluate", {"dataset": "d" * 70_000})):
        problem(api.post(path, json=body), 413, "request_too_large")


def test_validation_names_the_fields_and_echoes_no_value(api):
    body = {"name": "a", "target": ["secret"], "k" * 10_000: "secret", **dict.fromkeys(map(str, range(99)))}
    detail = problem(api.post("/models", json=body), 422, "invalid_request")
    assert "Field 'dataset' is required" in detail
    assert "'target'" in detail
    assert "secret" not in detail
    assert len(detail) < 1000


@pytest.mark.parametrize("name", ["a%00b", "%ED%A0%80", "%FF", "a@", "a@99999999999999999999", "a@²", "n" * 9000])
def test_odd_names_are_simply_not_found(each_api, name):
    for path in ("/datasets/{}", "/models/{}", "/models/{}/versions", "/models/{}/history", "/jobs/{}"):
        assert len(problem(each_api.get(path.format(name)), 404)) < 200
    for path in ("/datasets?name={}", "/jobs?model={}"):
        assert ok(each_api.get(path.format(name)))["items"] == []


def test_unknown_paths_and_methods(api):
    problem(api.get("/nothing"), 404, "not_found")
    response = api.patch("/datasets")
    problem(response, 405, "method_not_allowed")
    assert response.headers["Allow"] == "GET, HEAD, POST"
    assert list(ok(api.get("/v2/nothing"), 404)) == ["error"]


def test_a_request_keeps_its_callers_id_or_gets_one(api):
    response = api.get("/jobs/none", headers={"X-Request-ID": "trace-1"})
    assert response.headers["X-Request-ID"] == response.json()["request_id"] == "trace-1"
    made = {api.get("/health/live", headers={"X-Request-ID": '"}'}).headers["X-Request-ID"] for _ in "12"}
    assert len(made) == 2


def test_endless_headers_are_cut_off(api):
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as link:
        link.sendall(b"GET /jobs HTTP/1.1\r\nHost: localhost\r\nX-Note: ")
        with pytest.raises(ConnectionError):
            link.sendall(b"a" * (64 << 20))


def test_what_is_not_http_is_a_problem_too(api):
    problem(api.get("/jobs", headers={"X-Note": "a\x01b"}), 400, "invalid_http")
