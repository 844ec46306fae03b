"""Transactions in blocks give what pandas gives on all of them, and the stated rates hold by simulation."""

import numpy as np
import pandas as pd
import pytest

from service.numerics.calendars.aggregation import Activity, Totals
from service.numerics.calendars.calendar import named_step
from service.numerics.calendars.opening import TRANSACTIONS, find_open_steps

MONDAY = 19_723  # 2024-01-01


def test_blocks_add_up_to_a_group_by():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(0, size, 3000) for name, size in (("s", 7), ("t", 90), ("level", 3))})
    rows["x"] = np.where(rng.random(3000) < 0.2, np.nan, rng.normal(size=3000))
    totals = Totals(*rows.groupby("s").t.agg(["min", "max"]).to_numpy().T, 1, 1)
    for block in np.array_split(np.arange(3000), 11):
        s, t, level, x = (rows[name].to_numpy()[block] for name in rows)
        totals.add(s, t, [x], [level.astype(float)])
    groups, real = rows.groupby(["s", "t"]), totals.rows > 0
    assert list(zip(*(part[real] for part in totals.steps()[::-1]), strict=True)) == list(groups.size().index)
    np.testing.assert_allclose(totals.sums[0][real], groups.x.sum())
    np.testing.assert_allclose(totals.means(0)[real], groups.x.mean())
    np.testing.assert_array_equal(totals.commonest(0)[real], groups["level"].agg(lambda levels: levels.mode().min()))


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5, 0.9])
def test_a_slow_seller_proves_no_closed_day(rate):
    series, ticks = np.nonzero(np.random.default_rng(0).random((2000, 200)) < rate)
    chosen = find_open_steps(ticks, np.unique(series, return_inverse=True)[1], 1, TRANSACTIONS)[1]
    assert np.count_nonzero(chosen) <= 1


@pytest.mark.parametrize(("rate", "days"), [(1, 30), (0.7, 120), (0.3, 500)])
def test_enough_sales_prove_one(rate, days):
    sold = (np.random.default_rng(0).random((100, days)) < rate) & (np.arange(days) % 7 < 6)
    weeks, chosen = find_open_steps(*np.nonzero(sold)[::-1], 1, TRANSACTIONS)
    assert np.mean([weeks[at] == tuple(range(6)) for at in chosen]) >= 0.95


def ends(times, step):
    bins = named_step(step)
    first, second = (Activity.of(bins.containing(half), half) for half in (times[::2], times[1::2]))
    return Activity.merged([first, second]).partial_ends(bins)


def sales(rng, days, a_day):
    """In a shop that is open from 9 to 18."""
    return MONDAY + np.sort(rng.integers(0, days, days * a_day) + rng.uniform(9, 18, days * a_day) / 24)


@pytest.mark.parametrize(("step", "days"), [("day", 10), ("day", 200), ("week", 70), ("month", 366)])
@pytest.mark.parametrize("a_day", [2, 40])
def test_a_whole_step_is_seldom_called_partial(step, days, a_day):
    rng = np.random.default_rng(0)
    assert np.mean([ends(sales(rng, days, a_day), step) for _ in range(100)]) <= 0.03


@pytest.mark.parametrize("dates_only", [False, True])
@pytest.mark.parametrize(("step", "cut"), [("day", 200.45), ("week", 200), ("month", 200), ("month", 210)])
def test_a_step_that_is_cut_short_is_partial(step, cut, dates_only):
    times = sales(np.random.default_rng(0), 300, 100)
    times = np.floor(times[times < MONDAY + cut]) if dates_only else times[times < MONDAY + cut]
    assert ends(times, step) == (False, True)
