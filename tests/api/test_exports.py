"""The route. tests/exports checks what each format holds."""

import pytest

from tests.support.client import Api, ok, problem, unique

LINE = {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]}


def test_each_format_is_a_file_named_for_the_version(api):
    name = unique()
    api.import_line(name, 1)
    api.import_line(name, 2)
    for format, media_type, disposition in [
        ("json", "application/json", f'attachment; filename="{name}-v1.json"'),
        ("onnx", "application/octet-stream", f'attachment; filename="{name}-v1.onnx"'),
        ("sql", "text/plain; charset=utf-8", f'inline; filename="{name}-v1.sql"'),
        ("text", "text/plain; charset=utf-8", f'inline; filename="{name}-v1.txt"'),
    ]:
        headers = api.get(f"/models/{name}@1/export", params={"format": format}).headers
        assert (headers["content-type"], headers["content-disposition"]) == (media_type, disposition)
    assert ok(api.get(f"/models/{name}/export"))["model"]["report"]["coefficients"][1]["estimate"] == 2


@pytest.mark.parametrize(
    ("query", "code", "mention"),
    [
        ("format=pickle", "invalid_request", "'onnx'"),
        ("format=onnx&dialect=sqlite", "invalid_request", "dialect needs format=sql"),
        ("fromat=sql", "invalid_request", "'fromat'"),
        ("format=sql&probability_of=yes", "unknown_class", "not a classifier"),
    ],
)
def test_a_wrong_query_is_refused(api, query, code, mention):
    name = api.import_line(unique(), 1)["name"]
    assert mention in problem(api.get(f"/models/{name}/export?{query}"), 422, code)


def test_an_unknown_model_is_a_404(api):
    problem(api.get("/models/nothing/export"), 404, "model_not_found")


@pytest.mark.parametrize("format", ["sql", "onnx"])
def test_what_a_format_cannot_express_is_refused(api, format):
    for model, cause in [(api.fit(LINE, "y", solver="knn"), "knn"), (api.import_line(unique(), "1+2j"), "complex")]:
        assert cause in problem(api.get(f"/models/{model['name']}/export?format={format}"), 422, "not_exportable")
        assert api.get(f"/models/{model['name']}/export?format=text").status_code == 200


def test_a_knn_export_is_guarded_for_its_rows_and_its_size(api, site):
    reader = site.run("keys", "create", "--scope", "read").stdout.split()[0]
    server = site.serve(api_key="a-test-key-of-some-length", max_request_bytes=10_000)
    model = server.api.fit({"x": range(1_000), "y": [n % 7 / 2 for n in range(1_000)]}, "y", solver="knn")
    path = f"/models/{model['name']}/export"
    with Api(server.url, reader) as reading:
        assert "training rows" in problem(reading.get(path), 403, "forbidden")
        assert reading.get(path, params={"format": "text"}).status_code == 200

    detail = problem(server.api.get(path), 422, "export_too_large")
    exported = server.api.get(path, params={"allow_large": True}).content
    assert f"FITLINE_MAX_REQUEST_BYTES to at least {len(exported)}" in detail
    copy = ok(api.post("/models/import", content=exported), 201)
    assert api.predict(copy, [{"x": 3.2}])["predictions"] == server.api.predict(model, [{"x": 3.2}])["predictions"]
