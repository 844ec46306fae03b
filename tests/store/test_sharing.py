"""Versions share what did not change, and each stays whole whichever others are deleted."""

import random
from datetime import timedelta

import numpy as np
import pytest

from service.features.schema import Feature
from service.model.groups import GroupKeys, Groups
from service.model.results import CoefficientTable, Results
from service.store.database import now
from service.store.matching import find_matches
from service.store.scratch import Scratch
from service.store.tables import versions
from service.store.versions import VersionRows
from tests.support.client import as_csv, ok
from tests.support.stored import new_version

SHARED_TABLES = ("model_parts", "stored_groups", "stored_group_coefficients", "stored_group_metrics")
ROWS = """
SELECT version, group_key, estimate, rmse FROM model_groups
JOIN group_coefficients USING (model, version, group_number) JOIN group_metrics USING (model, version, group_number)
"""


def groups_with(slopes, tested=None):
    """From each shop's number to its slope."""
    shops, values = np.array(sorted(slopes.items()), float).T
    table = CoefficientTable((("x", None),), np.arange(len(shops)), np.zeros(len(shops), int), np.tile(values, (6, 1)))
    metrics = {"train": {"rows": np.full(len(shops), 3.0), "rmse": shops / 2}}
    metrics |= {"test": {"rows": np.ones(len(shops)), "rmse": shops + tested}} if tested else {}
    return {"groups": Groups((Feature("shop", "number"),), GroupKeys(shops[None])), "by_group": Results(table, metrics)}


def edited(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(rng.choice([0, 1, 8, 70_000])) + data[at + rng.choice([0, 8, 50_000]) :]


@pytest.mark.parametrize("values", ["normal", "counts", "rising", "constant", "text"])
def test_an_insertion_costs_only_the_bytes_around_it(values):
    rng, count = np.random.default_rng(0), 200_000
    old = {
        "normal": rng.normal(size=count),
        "counts": rng.poisson(3, count).astype(float),
        "rising": np.arange(count),
        "constant": np.ones(count),
        "text": np.array([f"shop {number}" for number in range(count)], bytes),
    }[values].tobytes()
    new = b"abc" + old[:800_000] + old[80:88] + old[800_000:]
    matches = find_matches(old, new)
    assert all(new[start:stop] == old[source : source + stop - start] for start, stop, source in matches)
    assert len(new) - sum(match.stop - match.start for match in matches) < 30_000


def test_any_order_of_updates_refits_and_deletions_keeps_each_version_and_nothing_else(each_new_site, store):
    rng, kept, tests = random.Random(3), {}, {}
    for _ in range(40):
        if len(kept) > 1 and rng.random() < 0.4:
            version = rng.choice([*kept, max(kept)])
            store.models.delete(f"m@{version}")
            del kept[version]
        else:
            parent = rng.choice([*kept, max(kept), max(kept), None]) if kept else None
            encoded, slopes = kept.get(parent) or (rng.randbytes(300_000), dict.fromkeys(range(0, 20, 2), 1.0))
            encoded, slopes = edited(encoded, rng), slopes | {rng.randrange(20): rng.choice([-1.0, 1.0, 2.0])}
            test = rng.choice([None, None, 100, 200])
            new = new_version(encoded=encoded, alias=None, parent=parent, **groups_with(slopes, test))
            kept[version := store.models.add(new, None)], tests[version] = (encoded, slopes), test
        assert all(store.models.encoded("m", version) == encoded for version, (encoded, _) in kept.items())
        assert sorted(each_new_site.sql(ROWS)) == sorted(
            (version, f'{{"shop":{shop}}}', slope, rmse)
            for version, (_, slopes) in kept.items()
            for shop, slope in slopes.items()
            for rmse in ([shop / 2, shop + tests[version]] if tests[version] else [shop / 2])
        )
    last = store.models.delete_old("m", keep=1, before=1_000).remaining and max(kept)
    assert each_new_site.sql("SELECT sum(length(data)) FROM model_parts")[0][0] <= 2 * len(kept[last][0])
    assert each_new_site.sql("SELECT count(*) FROM stored_group_coefficients") == [(len(kept[last][1]),)]
    store.models.delete("m")
    assert [each_new_site.sql(f"SELECT 1 FROM {table}") for table in SHARED_TABLES] == [[]] * 4


def test_an_update_whose_base_is_deleted_before_it_commits_is_whole(each_new_site, store):
    encoded, groups = random.Random(4).randbytes(200_000), groups_with({1: 1.0})
    store.models.add(new_version(encoded=encoded, alias=None, **groups), None)
    rows = VersionRows(store.database, new_version(encoded=encoded + b"!", parent=1, **groups))
    store.models.delete("m@1")
    with store.database.write() as connection:
        rows.insert(connection, None)
    assert store.models.encoded("m", 2) == encoded + b"!"
    assert each_new_site.sql(ROWS) == [(2, '{"shop":1}', 1, 0.5)]


def test_one_row_into_many_groups_stores_little_whether_its_group_is_old_or_new(sqlite_site, api):
    rng, shops = np.random.default_rng(0), np.repeat(np.arange(0, 40_000, 2), 4)
    x = rng.normal(size=len(shops)).round(3)
    table = {"shop": shops, "x": x, "y": (x + rng.normal(size=len(x))).round(3)}
    name = api.fit(table, "y", group_by=["shop"], validation={"holdout": 0.25}, promote=True)["name"]
    for body in ("shop,x,y\n20000,1,1\n", "shop,x,y\n10001,1,1\n10001,2,3\n10001,3,3\n"):
        ok(api.post(f"/models/{name}/observations?wait=60", content=body), 201)

    def written(table, amount):
        query = f"SELECT {amount} FROM {table} WHERE model = :name GROUP BY version ORDER BY version"
        return [row[0] for row in sqlite_site.sql(query, name=name)]

    fit, *updates = written("model_parts", "sum(length(data))")
    assert max(updates) < fit / 10
    assert written("stored_group_coefficients", "count(*)") == [40_000, 2, 2]
    assert written("group_coefficients", "count(*)") == [40_000, 40_000, 40_002]


def test_a_day_of_many_series_does_not_store_their_history_again(sqlite_site, api):
    rng, (day, shop) = np.random.default_rng(0), (grid.ravel() for grid in np.indices((1_001, 51)))
    table = {"day": day, "shop": shop, "sales": rng.poisson(1 + shop / 20)}
    known, new = (day < 1_000) & (day >= 7 * shop), day == 1_000
    request = {"formula": "sales ~ lag(sales, 1)", "time": "day", "group_by": ["shop"]}
    name = api.fit({column: values[known] for column, values in table.items()}, None, **request)["name"]
    body = as_csv({column: values[new] for column, values in table.items()})
    ok(api.post(f"/models/{name}/observations?wait=60&force=true", content=body), 201)
    query = "SELECT sum(length(data)) FROM model_parts WHERE model = :name GROUP BY version ORDER BY version"
    (fit,), (update,) = sqlite_site.sql(query, name=name)
    assert update < fit / 4


def test_retention_takes_old_updates_that_nothing_names_and_is_off_by_default(site):
    store = site.store
    for parent in (None, 1, 2, 3, 4, 5):
        store.models.add(new_version(parent=parent, alias={1: "staging", 4: "live"}.get(parent)), None)
    with store.database.write() as connection:
        connection.execute(versions.update().where(versions.c.version != 4).values(created_at=now() - timedelta(8)))
    for days, left in ((None, [1, 2, 3, 4, 5, 6]), (7, [1, 2, 4, 5, 6])):
        store._settings.update_retention_days = days
        store.tidy(Scratch(site.data_dir))
        assert [row[0] for row in site.sql("SELECT version FROM versions ORDER BY version")] == left


def test_a_groups_precision_recall_and_brier_score_are_in_its_view(each_site):
    x, shops = np.arange(80) % 40, np.repeat(["a", "b"], 40)
    sold = np.random.default_rng(0).uniform(0, 40, 80) < x
    api = each_site.processes[0].api
    name = api.fit({"shop": shops, "x": x, "y": np.where(sold, "yes", "no")}, "y", group_by=["shop"])["name"]
    answer = api.predict(name, [{"shop": "a", "x": value} for value in range(40)])
    chances, sold = np.array([each["yes"] for each in answer["probabilities"]]), sold[:40]
    query = 'SELECT "precision", recall, brier FROM group_metrics WHERE model = :name AND group_number = 0'
    expected = sold[chances > 0.5].mean(), (chances[sold] > 0.5).mean(), np.mean((chances - sold) ** 2)
    assert each_site.sql(query, name=name) == [pytest.approx(expected)]


@pytest.mark.parametrize("count", [100, 300])
def test_a_key_that_repeats_each_day_is_stored_once(count):
    def stored(days):
        return (
            np.random.default_rng(days).bytes(3000 + days % 7 * 13)
            + np.tile(np.arange(count, dtype=float), days).tobytes()
        )

    for days in range(300, 307):
        new = stored(days + 1)
        assert sum(match.stop - match.start for match in find_matches(stored(days), new)) > len(new) - 50_000
