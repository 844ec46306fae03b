import csv
import io

import polars as pl

from tests.support.client import ok, problem

TABLE = {"=x": [1, 2, 3, 4, 5, 7, 9], "g": list("abcabca"), "one": [1] * 7, "y": [1, 4, 2, 8, 5, 7, 6]}


def test_pages_stay_with_the_version_that_they_began_on(api):
    model = api.fit(TABLE, "y", features=["=x", "g", "one"])
    route = f"/models/{model['name']}/coefficients"
    first = ok(api.get(route, params={"limit": 3}))
    api.fit(TABLE, "y", features=["=x"], name=model["name"], promote=True)
    second = ok(api.get(route, params={"limit": 3, "cursor": first["next_cursor"]}))
    assert first["items"] + second["items"] == model["coefficients"]
    assert second["next_cursor"] is None
    problem(api.get(route, params={"cursor": "nonsense"}), 422, "invalid_cursor")


def test_tables_hold_every_coefficient_and_keep_text_from_running(api):
    model = api.fit(TABLE, "y", features=["=x", "g", "one"])
    route = f"/models/{model['name']}/coefficients?limit=1"
    expected = [{key: value for key, value in each.items() if key != "label"} for each in model["coefficients"]]
    parquet = api.get(route, headers={"Accept": "application/vnd.apache.parquet"})
    assert pl.read_parquet(parquet.content).to_dicts() == expected
    rows = list(csv.DictReader(io.StringIO(api.get(route, headers={"Accept": "text/csv"}).text)))
    assert [row["term"] for row in rows] == ["(intercept)", "'=x", "g=b", "g=c", "one"]
    assert [float(row["estimate"]) if row["estimate"] else None for row in rows] == [e["estimate"] for e in expected]
    assert "items" in ok(api.get(route, headers={"Accept": "application/json, text/csv;q=0.5"}))
