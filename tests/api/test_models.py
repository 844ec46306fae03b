import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import ok, problem, unique


def point(api, name, alias, version):
    return api.put(f"/models/{name}/aliases/{alias}", json={"version": version})


def answering(api, reference):
    return api.predict(reference, [{"x": 1}])["version"]


@pytest.fixture
def name(each_api):
    """A model whose versions 1 and 2 predict their own number at x = 1."""
    name = unique()
    for slope in (1, 2):
        each_api.import_line(name, slope)
    return name


def test_rollback_takes_effect_at_once_and_is_kept_as_history(each_api, name):
    assert answering(each_api, name) == 2
    ok(point(each_api, name, "staging", 2))
    ok(point(each_api, name, "live", 1))
    assert [answering(each_api, name + suffix) for suffix in ("", "@live", "@staging", "@2")] == [1, 1, 2, 2]
    versions = ok(each_api.get(f"/models/{name}/versions"))["items"]
    assert [(item["version"], item["aliases"]) for item in versions] == [(2, ["staging"]), (1, ["live"])]

    ok(each_api.delete(f"/models/{name}/aliases/staging"), 204)
    problem(each_api.try_predict(f"{name}@staging", [{"x": 1}]), 404, "alias_not_found")
    history = ok(each_api.get(f"/models/{name}/history"))["items"]
    assert [(item["alias"], item["previous"], item["version"]) for item in reversed(history)] == [
        ("live", None, 1),
        ("live", 1, 2),
        ("staging", None, 2),
        ("live", 2, 1),
        ("staging", 2, None),
    ]


def test_an_alias_needs_a_name_and_a_version_that_exists(each_api, name):
    problem(point(each_api, name, "live", 3), 404, "version_not_found")
    problem(point(each_api, unique(), "live", 1), 404, "model_not_found")
    problem(point(each_api, name, "7", 1), 422, "invalid_alias")
    problem(point(each_api, name, "live", True), 422)


def test_a_version_is_deleted_only_when_no_alias_needs_it(each_api, name):
    assert answering(each_api, f"{name}@1") == 1
    assert "'live'" in problem(each_api.delete(f"/models/{name}@2"), 409, "version_in_use")
    ok(each_api.delete(f"/models/{name}@1"), 204)
    problem(each_api.try_predict(f"{name}@1", [{"x": 1}]), 404, "version_not_found")
    assert answering(each_api, name) == 2

    ok(each_api.delete(f"/models/{name}"), 204)
    problem(each_api.try_predict(name, [{"x": 1}]), 404, "model_not_found")
    problem(each_api.delete(f"/models/{name}"), 404, "model_not_found")


def test_pages_hold_each_model_once(each_api, name):
    each_api.import_line(unique(), 1)
    seen, query = [], {"limit": 1}
    while True:
        page = ok(each_api.get("/models", params=query))
        seen += page["items"]
        if page["next_cursor"] is None:
            break
        query = {"limit": 100, "cursor": page["next_cursor"]}
    [item] = [item for item in seen if item["name"] == name]
    assert (item["versions"], item["latest_version"], item["aliases"]) == (2, 2, {"live": 2})
    assert len({item["name"] for item in seen}) == len(seen) >= 2


def test_flipping_an_alias_under_load_never_fails_or_mislabels(each_api, name):
    done = threading.Event()

    def predict_until_done():
        answers = set()
        while not done.is_set():
            answer = each_api.predict(name, [{"x": 1}])
            answers.add((answer["version"], *answer["predictions"]))
        return answers

    with ThreadPoolExecutor(3) as threads:
        load = [threads.submit(predict_until_done) for _ in range(3)]
        try:
            for version in [1, 2] * 15:
                ok(point(each_api, name, "live", version))
                assert answering(each_api, name) == version
        finally:
            done.set()
    assert set().union(*(thread.result() for thread in load)) == {(1, 1), (2, 2)}
