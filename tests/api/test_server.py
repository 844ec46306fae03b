"""Several API processes behind one port."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import Api, ok
from tests.support.conditions import is_alive, wait_for


def scrape(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value for family in families for sample in family.samples
    }


def test_processes_agree_on_metrics_aliases_and_keys_and_die_with_their_parent(site):
    server = site.serve("--workers", "2")
    # Each client keeps its connection, and a request's id begins with its process's own prefix.
    clients = {}

    def reach_both():
        client = Api(server.url)
        clients.setdefault(client.get("/health/live").headers["X-Request-ID"].split("-")[0], client)
        return len(clients) == 2

    wait_for(reach_both, "a connection to each process")
    first, second = clients.values()
    first.fit({"x": [1, 2, 3], "y": [3, 5, 8]}, "y", name="m")
    second.import_line("m", 2)
    for api in [first, second, second] * 3:
        api.predict("m@1", [{"x": 1}, {"x": 2}])
    expected = {
        ("fitline_predictions_total", "m"): 18,
        ("fitline_requests_total", "/predict", "200", "POST"): 9,
        ("fitline_request_seconds_bucket", "+Inf", "/predict", "POST"): 9,
        ("fitline_job_seconds_count", "succeeded"): 1,
        ("fitline_jobs", "queued"): 0,
        ("fitline_cached_models",): 2,
    }
    for api in (first, second):
        wait_for(lambda api=api: expected.items() <= scrape(api).items(), "the counts to add up")

    wait_for(lambda: first.predict("m", [{"x": 1}])["version"] == 2, "the promotion to spread")
    ok(second.put("/models/m/aliases/live", json={"version": 1}))
    wait_for(lambda: first.predict("m", [{"x": 1}])["version"] == 1, "the rollback to spread")

    # The first key closes the door, and revoking it does not open it again.
    site.store.keys.revoke(site.store.keys.create("", "admin", None)[0])
    wait_for(lambda: {api.get("/models").status_code for api in (first, second)} == {401}, "the door to close")

    descendants = server.descendants()
    assert len(descendants) >= 5
    server.kill()
    wait_for(lambda: not any(map(is_alive, descendants)), "every descendant to exit")
