"""Nightly refits on uploaded synthetic tables: broken exports are held back, and changes in the world are not."""

import numpy as np
import pytest
from scipy import signal

from tests.support.client import as_csv, ok

DAYS = 160
DAY, GROUP = np.divmod(np.arange(DAYS * 5), 5)
GROUPED = {"features": ["x"], "group_by": ["g"]}
SERIES = {"time": "day", "group_by": ["g"]}
_rng = np.random.default_rng(0)
X = _rng.normal(size=len(DAY)).round(3)
LINE = 100 + 20 * GROUP + 10 * X + 5 * _rng.normal(size=len(DAY))
COUNTS = _rng.poisson(np.exp(1 + 0.5 * X))
CLASSES = np.where(2 * X + _rng.normal(size=len(DAY)) > 0, "yes", "no")
LAST_DAYS = DAY >= DAYS - 10


def table(y, rows=slice(None)):
    columns = {"day": np.datetime64("2024-01-01") + DAY, "g": np.array(list("abcde"))[GROUP], "x": X, "y": y}
    return {name: values[rows] for name, values in columns.items()}


def codes(model):
    return [notice["code"] for notice in model["warnings"]]


def refit(api, name, rows):
    """Why it was held back, or None."""
    job = ok(api.post(f"/models/{name}/refit?wait=60", json={"dataset": api.upload(rows)["id"]}), 201)
    return None if job["promoted"] else job["warnings"][-1]["message"]


BROKEN = {
    "no targets at the end": (LINE, {}, table(np.where(DAY > 130, "", LINE.astype(str))), "ends earlier"),
    "zeros over known days": (COUNTS, {"solver": "poisson"}, table(COUNTS * ~LAST_DAYS), "repeat one value"),
    "counts in hundreds": (COUNTS, {"solver": "poisson"}, table(COUNTS * 100), "runs from 0"),
    "one class at the end": (CLASSES, {}, table(np.where(LAST_DAYS, "no", CLASSES)), "repeat one value"),
    "zeros in one group": (LINE, GROUPED, table(LINE * ~(LAST_DAYS & (GROUP == 2))), "where 'g' is 'c'"),
    "lost groups": (LINE, GROUPED, table(LINE, GROUP < 2), "2 of the groups, against 5"),
    "groups cut short": (LINE, GROUPED, table(LINE, (GROUP < 2) | (DAY < 120)), "2 of the groups, against 5"),
    "series cut short": (LINE, SERIES, table(LINE, (GROUP == 0) | (DAY < 120)), "1 of the groups, against 5"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_export_is_held_back(api, case):
    y, asked, broken, reason = BROKEN[case]
    name = api.fit(table(y, DAY < DAYS - 1), "y", **{"features": ["x"], **asked})["name"]
    assert reason in refit(api, name, broken)


def test_an_ending_that_is_live_already_is_accepted(api):
    closed = LINE * ~(LAST_DAYS & (GROUP == 2))
    name = api.fit(table(closed, DAY < DAYS - 1), "y", **GROUPED)["name"]
    assert refit(api, name, table(closed)) is None


@pytest.mark.parametrize("asked", [GROUPED, {"features": ["x", "g"], "solver": "quantile"}])
def test_a_doubled_level_goes_live_but_not_a_table_that_is_mostly_zeros(api, asked):
    name = api.fit(table(LINE), "y", **asked)["name"]
    assert "explains" in refit(api, name, table(LINE * (DAY < 60)))
    assert refit(api, name, table(LINE * np.where(DAY > 110, 2, 1))) is None


def test_pooled_groups_warn_of_leaks_and_of_errors_that_follow_each_other(api):
    pooled = GROUPED | {"pool": True}
    assert "autocorrelated_errors" in codes(api.fit(table(X + np.sin(DAY / 9)), "y", **pooled))
    assert "target_leak" in codes(api.fit(table(3 * X + 1) | {"z": LINE}, "y", **pooled | {"features": ["x", "z"]}))


def test_errors_that_follow_each_other_within_groups_raise_no_alarm(api):
    for seed in range(6):
        errors = signal.lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=(DAYS, 5)), axis=0)
        y = 50 + 3 * X + errors.ravel()
        name = api.fit(table(y, DAY < 60), "y", **GROUPED)["name"]
        assert not ok(api.post(f"/models/{name}/actuals", content=as_csv(table(y, DAY >= 60))), 201)["stale"]


@pytest.mark.parametrize(
    ("y", "asked", "constant"),
    [
        (LINE, {"solver": "knn"}, 2.0),
        (LINE, {"group_by": ["g"]}, 2.0),
        (CLASSES, {"solver": "knn"}, 2.0),
        (np.roll(LINE, 1), {}, 2.0),
        (np.roll(LINE, 1), {}, True),
        (np.roll(LINE, 1), {}, "yes"),
    ],
)
def test_a_table_whose_only_feature_has_turned_constant_is_held_back(api, y, asked, constant):
    x = {2.0: X, True: X > 0, "yes": np.where(X > 0, "yes", "no")}[constant]
    name = api.fit(table(y) | {"x": x}, "y", features=["x"], **asked)["name"]
    assert "none of its features varies" in refit(api, name, table(y) | {"x": np.full(len(X), constant)})


def test_tied_neighbours_are_not_taken_to_explain_anything(api):
    rows = table(LINE - 20 * GROUP + np.random.default_rng(1).normal(0, 5, len(X)))
    name = api.fit(rows, "y", features=["x", "g"], solver="knn")["name"]
    assert "it explains" in refit(api, name, rows | {"x": np.ones(len(X))})
