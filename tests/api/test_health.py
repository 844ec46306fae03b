from contextlib import closing

from tests.support.client import ok, problem
from tests.support.conditions import wait_for
from tests.support.postgres import Postgres
from tests.support.site import Site

LINE = {"x": [1, 2, 3], "y": [3, 5, 8]}


def test_loaded_models_predict_while_the_database_is_down(tmp_path, postgres):
    with (
        closing(Postgres(postgres.binaries)) as cluster,
        closing(Site(tmp_path, cluster.url("postgres"))) as site,
    ):
        server = site.serve(api_key="secret")
        api = server.api
        answer = api.predict(api.fit(LINE, "y", name="m"), [{"x": 2}])
        files = site.files()

        cluster.stop()
        server.wait_for_event("database is down")
        assert api.predict("m", [{"x": 2}]) == answer
        assert api.post("/predict/batch?model=m", content="x\n2\n").headers["Fitline-Rows"] == "1"
        for response in (api.get("/health/ready"), api.get("/models"), api.try_upload(LINE)):
            assert "database" in problem(response, 503, "database_unavailable")
            assert response.headers["Retry-After"]
        problem(api.try_predict("other", [{"x": 2}]), 503)
        ok(api.get("/health/live"))
        assert "fitline_database_up 0.0" in api.get("/metrics").text
        assert site.files() == files

        cluster.start()
        wait_for(lambda: api.get("/health/ready").is_success, "the service to recover")
        assert api.fit(LINE, "y", name="m")["version"] == 2
