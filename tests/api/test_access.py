import re
from contextlib import closing
from xml.etree import ElementTree

import pytest
from fastapi.routing import iter_route_contexts

from service.api.app import create_app
from tests.support.client import Api, ok, problem
from tests.support.conditions import wait_for
from tests.support.site import Site

ADMIN = "a-long-secret-for-this-test"
PUBLIC = re.compile(r"/health/.*|/v2/health/.*|/docs.*|/openapi\.json|/|/console(/.*)?")
PREDICTING = re.compile(r"/predict(/batch)?|/forecast|/v2.*")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    settings = {"api_key": ADMIN, "max_request_bytes": 10_000, "max_upload_bytes": 20_000}
    with closing(Site(tmp_path_factory.mktemp("guarded"), **settings)) as site:
        site.serve()
        yield site


def client_with_new_key(site, scope, rate_limit=None):
    _, secret = site.store.keys.create("", scope, rate_limit)
    client = Api(site.processes[0].url, secret)
    wait_for(lambda: client.get("/nothing").status_code != 401, "the key to be known")
    return client


def test_every_route_needs_a_key_of_its_scope(guarded):
    url = guarded.processes[0].url
    callers = {"none": Api(url), "wrong": Api(url, ADMIN + "x"), "admin": Api(url, ADMIN)}
    callers |= {scope: client_with_new_key(guarded, scope) for scope in ("predict", "read")}
    routes = [
        (method, re.sub(r"\{.*?\}", "x", route.path))
        for route in iter_route_contexts(create_app().routes)
        for method in route.methods or ["GET"]
    ]
    assert {("GET", "/predict"), ("POST", "/predict"), ("GET", "/metrics")} <= set(routes)
    for method, path in [*routes, ("HEAD", "/models")]:
        if PUBLIC.fullmatch(path):
            continue
        statuses = {name: api.request(method, path).status_code for name, api in callers.items()}
        expected = {"none": 401, "wrong": 401}
        if not PREDICTING.fullmatch(path):
            expected["predict"] = 403
            if (
                method not in ("GET", "HEAD") and not path.endswith(("/evaluate", "/effects", "/solve"))
            ) or path.endswith(("/rows", "/backtest")):
                expected["read"] = 403
        assert {name: status for name, status in statuses.items() if status in (401, 403)} == expected, path


def test_a_read_key_is_shown_no_single_row(guarded):
    admin, x = guarded.processes[0].api, list(range(40))
    table = {"person": [f"person-{n}@example.com" for n in x], "x": x, "y": [n + (n * 7) % 5 for n in x]}
    dataset = (uploaded := admin.upload(table))["id"]
    line, knn = (admin.fit(uploaded, "y", features=["x"], **fit)["name"] for fit in ({}, {"solver": "knn"}))

    def seen_with(scope):
        with closing(client_with_new_key(guarded, scope)) as api:
            pages = [f"/datasets/{dataset}", f"/datasets/{dataset}/profile"]
            pictures = [ElementTree.fromstring(api.get(f"/models/{line}/plots/{plot}").text) for plot in ("fit", "qq")]
            return {
                "names": ["person-7@" in str(ok(api.get(page))) for page in pages],
                "dots": [len(picture.findall(".//*[@id='rows-2563a8']//{*}use")) for picture in pictures],
                "influential": bool(ok(api.get(f"/models/{line}/diagnostics"))["influence"]["rows"]),
                "export": api.get(f"/models/{knn}/export?format=json").status_code,
                "delete": api.delete(f"/models/{knn}").status_code,
            }

    assert seen_with("read") == {
        "names": [False] * 2,
        "dots": [8] * 2,
        "influential": False,
        "export": 403,
        "delete": 403,
    }
    assert seen_with("rows") == {
        "names": [True] * 2,
        "dots": [40] * 2,
        "influential": True,
        "export": 200,
        "delete": 403,
    }


def test_a_read_key_is_shown_no_group_of_a_few_rows(guarded):
    admin, people = guarded.processes[0].api, ["ann@example.com", "bob@example.com"]
    table = {"email": [*people, *["all"] * 8, *["most"] * 8], "salary": [71_234, 83_456, *range(16)]}
    request = {"formula": "salary ~ 1", "group_by": ["email"], "validation": {"holdout": 0.25}}
    mixed = admin.fit(table, None, **request)["name"]
    alone = admin.fit({name: values[:2] for name, values in table.items()}, None, **request | {"validation": None})
    of_one = ["export?format=json", "export?format=sql", "export?format=text", "anova?", "diagnostics?"]
    of_one += ["effects?", "plots/coefficients?", "plots/residuals?", "groups?", "coefficients?"]

    def answers(api, name):
        found = [api.get(f"/models/{name}/{path}") for path in of_one]
        found += [api.get(f"/models/{name}/coefficients", headers={"Accept": "text/csv"})]
        return found + [api.get(f"/console/models/{name}{page}") for page in ("", "/groups")]

    with closing(client_with_new_key(guarded, "read")) as api:
        for name in (mixed, alone["name"]):
            assert not [
                answer.url for answer in answers(api, name) if "bob@" in answer.text or answer.status_code > 499
            ]
        for path in of_one:
            problem(api.get(f"/models/{mixed}/{path}&email=bob@example.com"), 403, "forbidden")
        assert api.get(f"/console/models/{mixed}?email=bob@example.com").status_code == 403
        assert [answer.status_code for answer in answers(api, mixed)[-2:]] == [200, 200]
        listed = ok(api.get(f"/models/{mixed}/groups"))
        assert [(item["group"]["email"], item["metrics"]["test"]) for item in listed["items"]] == [
            ("all", None),
            ("most", None),
        ]
        assert listed["withheld"] == ok(api.get(f"/models/{mixed}/coefficients"))["withheld"] == 2
        problem(api.get(f"/models/{mixed}/export?format=json"), 403, "forbidden")
        assert ok(api.get(f"/models/{mixed}/export?format=json&email=all"))
    with closing(client_with_new_key(guarded, "rows")) as api:
        assert all("bob@" in answer.text for answer in answers(api, mixed)[-5:])


def test_a_group_of_a_few_rows_is_answered_only_to_one_who_names_it(guarded):
    admin, bob = guarded.processes[0].api, {"email": "bob@example.com"}
    table = {"email": [bob["email"], *["all"] * 30], "t": [30, *range(1, 31)], "x": [n % 7 for n in range(31)]}
    dataset = admin.upload(table | {"salary": [83_456, *(n % 5 for n in range(30))]})
    series, line = (
        admin.fit(dataset, "salary", group_by=["email"], **fit)["name"] for fit in ({"time": "t"}, {"features": ["x"]})
    )
    forecast = {"model": series, "horizon": 1}
    assert bob in ok(admin.get("/forecast", params=forecast))["groups"]
    with closing(client_with_new_key(guarded, "predict")) as api:
        listed = ok(api.get("/forecast", params=forecast))
        assert (listed["groups"], listed["warnings"][-1]["code"]) == ([{"email": "all"}], "groups_withheld")
        assert "bob@" not in api.get("/forecast", params=forecast, headers={"Accept": "text/csv"}).text
        for answer in (ok(api.get("/forecast", params=forecast | bob)), api.predict(line, [bob | {"x": 0}])):
            assert answer["predictions"] == [pytest.approx(83_456)]
    with closing(client_with_new_key(guarded, "read")) as api:
        assert [ok(api.get(f"/models/{series}/{path}"))["withheld"] for path in ("groups", "coefficients")] == [1, 1]
        solving = {"for": "x", "target": 2, "row": bob}
        problem(api.post(f"/models/{line}/solve", json=solving), 403, "forbidden")
        ok(api.post(f"/models/{line}/solve", json=solving | {"row": {"email": "all"}}))


def test_health_and_the_description_are_open_and_need_no_network(guarded):
    with Api(guarded.processes[0].url) as anyone:
        for path in ("/health/live", "/health/ready", "/openapi.json"):
            ok(anyone.get(path))
        links = re.findall(r'(?:src|href)="(.*?)"', anyone.get("/docs").text)
        assert len(links) >= 2
        assert all(link.startswith("/docs/") and anyone.get(link).is_success for link in links)


def test_the_command_creates_lists_and_revokes_keys(guarded):
    secret = guarded.run("keys", "create", "--scope", "read", "--name", "dashboard").stdout.strip()
    with Api(guarded.processes[0].url, secret) as holder:
        wait_for(lambda: holder.get("/models").is_success, "the key to be known")
        listing = guarded.run("keys", "list").stdout
        assert secret not in listing + str(guarded.sql("SELECT * FROM api_keys"))
        [key_id] = [line.split()[0] for line in listing.splitlines() if line.endswith("dashboard")]
        assert guarded.run("keys", "revoke", key_id).returncode == 0
        wait_for(lambda: holder.get("/models").status_code == 401, "the key to be refused")


def test_a_rate_limit_holds_for_its_key_alone(guarded):
    with closing(client_with_new_key(guarded, "predict", rate_limit=0.001)) as limited:
        response = limited.get("/predict?model=m&x=1")
        problem(response, 429, "rate_limited")
        assert 900 < int(response.headers["Retry-After"]) <= 1000
        ok(limited.get("/health/live"))
    ok(guarded.processes[0].api.get("/models"))


def test_bodies_past_the_limits_are_refused_whether_or_not_they_declare_a_length(guarded):
    api = guarded.processes[0].api
    for path, setting in (("/models", "MAX_REQUEST_BYTES"), ("/datasets", "MAX_UPLOAD_BYTES")):
        for content in (b"1\n" * 15_000, iter([b"1\n" * 1_000] * 15)):
            assert setting in problem(api.post(path, content=content), 413)


def test_logs_hold_no_key_and_no_data(guarded):
    server = guarded.processes[0]
    server.api.fit({"x": [1, 2, 3], "y": [731.25, 5, 7]}, "y", name="logged")
    server.api.get("/predict?model=logged&x=731.25", headers={"X-Request-ID": "find-me"})
    [line] = wait_for(lambda: [event for event in server.events("request") if event["request_id"] == "find-me"])
    assert (line["method"], line["route"], line["status"], line["key"]) == (
        "GET",
        "/predict",
        200,
        "environment",
    )
    assert ADMIN not in server.log()
    assert "731.25" not in server.log()


@pytest.mark.parametrize(
    ("header", "value", "code"),
    [
        ("Host", "rebound.example", "foreign_host"),
        ("Host", "localhost.example", "foreign_host"),
        ("Host", "127.0.0.1.example:8000", "foreign_host"),
        ("Origin", "https://page.example", "foreign_origin"),
        ("Origin", "http://127.0.0.1:1", "foreign_origin"),
        ("Origin", "null", "foreign_origin"),
    ],
)
def test_without_a_key_web_pages_are_refused(api, header, value, code):
    for path in ("/datasets", "/predict"):
        problem(api.post(path, headers={header: value}), 403, code)


def test_without_a_key_its_own_pages_are_served(api):
    ok(api.get("/jobs", headers={"Host": "localhost:8000", "Origin": "http://localhost:8000"}))


def test_a_read_key_is_not_shown_the_error_of_single_rows(guarded):
    admin, reader = guarded.processes[0].api, client_with_new_key(guarded, "read")
    admin.import_line("scored", 2)
    for rows in ("1,9\n", "1,3\n" * 5):
        ok(admin.post("/models/scored/actuals", content="x,y\n" + rows), 201)
    for api, errors in ((admin, [1, 7]), (reader, [1, None])):
        assert [item["bias"] for item in ok(api.get("/models/scored/performance"))["items"]] == errors
    reader.close()


def test_a_read_key_is_not_shown_the_scores_of_the_few_rows_that_where_leaves(guarded):
    admin, reader = guarded.processes[0].api, client_with_new_key(guarded, "read")
    model = admin.fit({"x": range(20), "y": [at % 3 for at in range(20)]}, "y", where="x > 5")
    path = f"/models/{model['name']}/evaluate"
    for count, status in ((10, 403), (11, 200)):
        body = {"dataset": admin.upload({"x": range(count), "y": range(count)})["id"]}
        assert ok(admin.post(path, json=body))["rows"] == count - 6
        assert reader.post(path, json=body).status_code == status
    record = ok(admin.post(f"/models/{model['name']}/actuals", content="x,y\n1,1\n2,1\n7,1\n8,\n"), 201)
    assert (record["rows"], record["rows_dropped"], record["rows_excluded"]) == (1, 1, 2)
    reader.close()
