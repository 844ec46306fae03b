"""What goes live, on synthetic tables."""

import numpy as np
import pytest

from service.training.promotion import Succession
from tests.support.refits import BROKEN, KINDS, SOUND, START, breakages, draw, held_back
from tests.training.tables import fit, table


def reason(rows, live, **request):
    notice = Succession(fit(rows := table(rows), **request), live, rows).held_back("")
    return notice and notice.message


@pytest.mark.parametrize("kind", KINDS)
def test_broken_tables_are_held_back_and_changes_in_the_world_are_not(kind):
    assert [case for case in breakages(kind) if not held_back(kind, case, 1)] == []
    assert [why for case in SOUND if (why := held_back(kind, case, 1))] == []


def test_a_caller_who_drops_a_leak_or_chooses_fewer_rows_is_not_held_back():
    rows = draw(rng := np.random.default_rng(0), "line", 400, 0.3)
    rows["leak"] = rows["y"] + 0.01 * rng.normal(size=400)
    live = fit(rows, features=["x", "leak"])
    assert reason(rows, live, features=["x"]) is None
    assert reason(rows, live, features=["x", "leak"], where="day < '2024-02-01'") is None
    assert "explains" in reason(rows | {"leak": rng.permutation(rows["leak"])}, live, features=["x", "leak"])


def test_a_feature_that_comes_empty_is_no_change_of_the_request():
    rows = draw(rng := np.random.default_rng(0), "line", 400, 3)
    rows = {"x": rows["x"], "z": rng.normal(size=400), "y": rows["y"]}
    assert "explains" in reason(rows | {"x": np.full(400, np.nan)}, fit(rows))


def test_dates_in_no_order_may_end_a_little_earlier():
    rng = np.random.default_rng(0)
    first, second = (draw(rng, "line", 300, 2) | {"day": START + rng.integers(days, size=300)} for days in (9000, 8800))
    assert reason(second, fit(first, features=["x"]), features=["x"]) is None


@pytest.mark.parametrize("kind", ["line", "series"])
def test_an_ending_that_was_promoted_does_not_hold_the_next_version_back(kind):
    rows = draw(rng := np.random.default_rng(0), kind, 300, 2)
    closed = BROKEN["ten days of zeros"](rng, rows)
    before = {name: values[:-1] for name, values in closed.items()}
    assert "2024-10-17 to 2024-10-26" in reason(closed, fit(rows, **KINDS[kind]), **KINDS[kind])
    assert reason(closed, fit(before, **KINDS[kind]), **KINDS[kind]) is None


def test_one_shop_in_thirty_may_close_but_not_a_third_of_them():
    shop, day = np.divmod(np.arange(3000), 100)
    rows = {"shop": shop, "day": START + day, "y": 50 + np.random.default_rng(0).normal(size=3000)}
    asked = {"time": "day", "group_by": ["shop"]}
    live = fit(rows, **asked)
    one, ten = (rows | {"y": rows["y"] * ((shop >= count) | (day < 90))} for count in (1, 10))
    assert reason(one, live, **asked) is None
    assert "33% of the series" in reason(ten, live, **asked)


def test_groups_with_few_rows_may_end_on_any_day():
    def rows(seed):
        rng = np.random.default_rng(seed)
        return draw(rng, "line", 150, 2) | {"g": rng.integers(10, size=150)}

    live = fit(rows(0), **KINDS["10 groups"])
    assert [why for seed in range(1, 20) if (why := reason(rows(seed), live, **KINDS["10 groups"]))] == []
