"""What a version costs to keep."""

import numpy as np
import pytest

from tests.support.client import ok

LEVELS = 700
STORED_BYTES = """
SELECT (SELECT sum(length(data)) FROM model_parts WHERE model = :name AND version = :version)
     + (SELECT length(report) + length(request) FROM versions WHERE model = :name AND version = :version)
     + (SELECT 150 * count(*) FROM coefficients WHERE model = :name AND version = :version)
"""


@pytest.mark.parametrize("errors", ["classical", "hc3"])
def test_a_one_row_update_of_700_levels_is_small_and_versions_answer_as_they_did(sqlite_site, api, errors):
    rng = np.random.default_rng(0)
    shops, x = np.arange(4 * LEVELS + 3) % LEVELS, rng.normal(size=4 * LEVELS + 3)
    y = rng.normal(size=LEVELS)[shops] + 2 * x + rng.normal(size=len(x))
    table = {"shop": [f"s{shop}" for shop in shops[:-3]], "x": x[:-3], "y": y[:-3]}
    name = api.fit(table, "y", features=["shop", "x"], options={"standard_errors": errors})["name"]

    def answers(version):
        rows = [{"shop": "s1", "x": 0.5}, {"shop": "s699", "x": -1}]
        reference = f"{name}@{version}"
        interval = "prediction" if errors == "classical" else None
        return api.predict(reference, rows, interval=interval), ok(api.get(f"/models/{reference}"))["coefficients"]

    earlier = {1: answers(1)}
    for version, row in enumerate((-3, -2, -1), 2):
        body = f"shop,x,y\ns{shops[row]},{x[row]},{y[row]}\n"
        ok(api.post(f"/models/{name}/observations?wait=60", content=body), 201)
        assert sqlite_site.sql(STORED_BYTES, name=name, version=version)[0][0] < 1_000_000
        earlier[version] = answers(version)

    # A version needs none before it. The deletion also drops the rest from memory, so they are read anew.
    assert ok(api.delete(f"/models/{name}/versions?before=3"))["deleted"] == 2
    assert [answers(3), answers(4)] == [earlier[3], earlier[4]]

    # With one effect for each shop, least squares is a regression on deviations from the shops' means.
    counts = np.bincount(shops)
    x_means, y_means = np.bincount(shops, x) / counts, np.bincount(shops, y) / counts
    dx, dy = x - x_means[shops], y - y_means[shops]
    slope = dx @ dy / (dx @ dx)
    sigma = np.sqrt(np.sum((dy - slope * dx) ** 2) / (len(x) - LEVELS - 1))
    prediction, coefficients = earlier[4]
    assert prediction["predictions"][0] == pytest.approx(y_means[1] + slope * (0.5 - x_means[1]), rel=1e-9)
    [entry] = (entry for entry in coefficients if entry["term"] == "x")
    assert entry["estimate"] == pytest.approx(slope, rel=1e-9)
    # Robust errors need the old rows, so an update has none.
    assert entry["std_error"] == (pytest.approx(sigma / np.sqrt(dx @ dx), rel=1e-9) if errors == "classical" else None)
