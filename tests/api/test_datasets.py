import socket

import pytest

from tests.support.client import ok, problem, unique
from tests.support.conditions import wait_for

TABLE = "x,y\n1,3\n2,5\n3,7\n"


def test_a_name_means_its_newest_upload(each_site, each_api):
    name = unique("Preise März")
    first = each_api.upload(TABLE, name=name)
    second = each_api.upload(TABLE + "4,\n", name=name)
    assert [(column["name"], column["type"], column["missing"]) for column in second["columns"]] == [
        ("x", "number", 0),
        ("y", "number", 1),
    ]
    assert ok(each_api.get(f"/datasets/{name}")) == second
    assert ok(each_api.get(f"/datasets/{first['id']}")) == first

    ok(each_api.delete(f"/datasets/{name}"), 204)
    assert ok(each_api.get(f"/datasets/{name}")) == first
    assert each_site.files() & {first["id"], second["id"]} == {first["id"]}
    problem(each_api.get(f"/datasets/{second['id']}"), 404, "dataset_not_found")


def test_pages_hold_each_dataset_once_newest_first(each_api):
    name = unique()
    ids = [each_api.upload(TABLE, name=name)["id"] for _ in range(3)]
    first = ok(each_api.get("/datasets", params={"name": name, "limit": 2}))
    each_api.upload(TABLE, name=name)
    rest = ok(each_api.get("/datasets", params={"name": name, "cursor": first["next_cursor"]}))
    assert [item["id"] for item in first["items"] + rest["items"]] == ids[::-1]
    assert rest["next_cursor"] is None
    problem(each_api.get("/datasets", params={"cursor": "é!"}), 422, "invalid_cursor")


def test_a_multipart_file_is_named_after_itself(api):
    table = TABLE + "4,9\n" * 400_000
    dataset = ok(api.post("/datasets", files={"file": ("März 2024.csv", table)}), 201)
    assert (dataset["name"], dataset["rows"]) == ("März 2024", 400_003)


def test_a_multipart_body_is_refused_unless_it_is_one_whole_file(api):
    detail = problem(api.post("/datasets", data={"decimal": ","}, files={"file": TABLE}), 422)
    assert "'decimal'" in detail
    assert "`file`" in problem(api.post("/datasets", files={"table": TABLE}), 422)
    cut_short = f'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n{TABLE}'
    for content_type in ("multipart/form-data; boundary=b", "multipart/form-data"):
        response = api.post("/datasets", content=cut_short, headers={"Content-Type": content_type})
        problem(response, 400, "invalid_multipart")


@pytest.mark.parametrize("name", ["", "a/b", "a\0b", "..", "n" * 201])
def test_a_name_that_no_path_could_hold_is_refused(api, name):
    problem(api.try_upload(TABLE, name=name), 422, "invalid_name")


def test_a_misspelt_option_is_refused(api):
    assert "'delimeter'" in problem(api.try_upload(TABLE, delimeter=";"), 422)


def test_a_refused_upload_leaves_nothing(each_site, each_api):
    before = each_site.files()
    assert each_api.try_upload(b"").status_code in (400, 422)
    assert each_site.files() <= before


def test_an_aborted_upload_leaves_nothing(sqlite_site, api):
    before = sqlite_site.files()
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as link:
        link.sendall(b"POST /datasets?name=cut HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n")
        link.sendall(TABLE.encode())
        wait_for(lambda: sqlite_site.files() - before, "the upload to begin")
    wait_for(lambda: sqlite_site.files() <= before, "the upload to be removed")
    problem(api.get("/datasets/cut"), 404)


def test_a_retried_upload_is_stored_once(each_api):
    name, key = unique(), {"Idempotency-Key": unique()}
    first, again = (each_api.post(f"/datasets?name={name}", files={"file": TABLE}, headers=key) for _ in "12")
    assert ok(first, 201) == ok(again, 201)
    assert len(ok(each_api.get(f"/datasets?name={name}"))["items"]) == 1
    other = each_api.post(f"/datasets?name={name}", content=TABLE + "4,9\n", headers=key)
    problem(other, 422, "idempotency_key_reused")
