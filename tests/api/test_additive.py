"""An additive model on a table with gaps, through the routes that read rows."""

import csv
import io

import numpy as np
import pytest

from tests.support.client import ok


def gappy(rows, seed, town="c"):
    """Synthetic prices. Most houses have no pool, and that tells."""
    rng = np.random.default_rng(seed)
    area, pool, towns = rng.uniform(50, 200, rows), rng.uniform(10, 50, rows), rng.choice(["a", "b", town, ""], rows)
    has_pool, has_area = rng.random(rows) < 0.3, rng.random(rows) < 0.9
    price = 100 + 10 * np.sqrt(area) + 40 * has_pool + 20 * (towns == "b") + rng.normal(0, 5, rows)
    cells = zip(np.where(has_area, area, ""), np.where(has_pool, pool, ""), towns, price, strict=True)
    return "area,pool,town,price\n" + "".join(",".join(map(str, row)) + "\n" for row in cells)


@pytest.fixture(scope="module", params=[None, ["area"], ["town"]])
def model(request, api):
    fields = {"solver": "additive", "features": request.param, "validation": {"holdout": 0.2}}
    return api.fit(api.upload(gappy(400, 0)), "price", **fields)


def test_no_row_is_dropped_or_refused(api, model):
    name, later = model["name"], gappy(100, 1, town="new")
    assert (model["rows_dropped"], model["imputed"], model["warnings"]) == (0, {}, [])
    assert model["metrics"]["train"]["rows"] + model["metrics"]["test"]["rows"] == 400
    assert "pool" in model["features"] or len(model["features"]) == 1
    assert ok(api.post(f"/models/{name}/evaluate", json={"dataset": api.upload(later)["id"]}))["rows"] == 100
    assert ok(api.post(f"/models/{name}/actuals", content=later), 201)["rows"] == 100
    scored = api.post("/predict/batch", params={"model": name, "interval": "prediction"}, content=later)
    rows = list(csv.DictReader(io.StringIO(scored.text)))
    assert all(float(row["lower"]) < float(row["prediction"]) < float(row["upper"]) for row in rows)
    answer = api.predict(name, [{"area": None, "pool": None, "town": "new"}])
    assert [warning["code"] for warning in answer["warnings"]] == ["new_level"] * ("town" in model["features"])


def test_every_view_of_it_opens(api, model):
    name = model["name"]
    for path in (
        "plots/fit",
        "plots/effect",
        "plots/residuals",
        "diagnostics",
        "anova",
        "effects",
        "export?format=text",
    ):
        response = api.get(f"/models/{name}/{path}")
        assert response.status_code == 200, (path, response.text)
        assert "nan" not in response.text.lower().replace("dominant", "")
    assert "plots/effect" in api.get(f"/console/models/{name}").text
    again = api.fit(api.upload(gappy(400, 0)), "price", name=name, solver="additive", promote="if_better")
    assert again["comparison"]["better"]
