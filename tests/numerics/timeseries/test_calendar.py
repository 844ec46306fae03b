"""Calendars are found from times, and continue as pandas continues them."""

import numpy as np
import pandas as pd
import pytest

from service.numerics.timeseries.calendar import find_calendar


def days(index):
    return ((index - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()


def found(times, dated=True):
    return find_calendar(times, np.ones(len(times) - 1, bool), dated)


def following(calendar, times, count):
    return calendar.times(calendar.ticks(times[-1:]) + np.arange(1, count + 1))


@pytest.mark.parametrize("known", [8, 60])
@pytest.mark.parametrize(
    ("frequency", "name", "season"),
    [
        ("250ms", "250 milliseconds", 240),
        ("s", "second", 60),
        ("15min", "15 minutes", 96),
        ("h", "hour", 24),
        ("D", "day", 7),
        ("B", "trading day", 5),
        ("3D", "3 days", 1),
        ("W-FRI", "week", 52),
        ("4W", "4 weeks", 1),
        ("MS", "month", 12),
        ("ME", "month", 12),
        ("BMS", "month", 12),
        ("BME", "month", 12),
        (pd.DateOffset(months=1), "month", 12),
        ("QS", "quarter", 4),
        ("QE-NOV", "quarter", 4),
        ("6MS", "2 quarters", 2),
        ("YS", "year", 1),
        ("YE-FEB", "year", 1),
    ],
)
def test_regular_times_continue(frequency, name, season, known):
    times = days(pd.date_range("1967-05-17", periods=known + 30, freq=frequency))
    calendar = found(times[:known])
    assert (calendar.name, calendar.cycles().season) == (name, season)
    assert not calendar.is_off(times).any()
    assert not calendar.missing(calendar.ticks(times)).any()
    np.testing.assert_allclose(following(calendar, times[:known], 30), times[known:], rtol=0, atol=1e-9)


@pytest.mark.parametrize("frequency", ["h", "D", "W", "MS", "QE", "YS"])
def test_missing_steps_are_counted(frequency):
    times = np.delete(days(pd.date_range("2001-01-01", periods=40, freq=frequency)), [3, 20, 21])
    calendar = found(times)
    missing = calendar.missing(calendar.ticks(times))
    assert {int(place): missing[place] for place in np.flatnonzero(missing)} == {2: 1, 18: 2}


@pytest.mark.parametrize("week", ["Mon Tue Wed Thu Fri", "Sun Mon Tue Wed Thu", "Mon Tue Wed Thu Fri Sat"])
def test_holidays_are_not_gaps_and_closed_days_are_skipped(week):
    times = days(pd.bdate_range("2023-01-02", periods=110, freq="C", weekmask=week))
    known = np.delete(times[:100], [10, 41, 42, 77])
    calendar = found(known)
    assert not calendar.missing(calendar.ticks(known)).any()
    np.testing.assert_array_equal(following(calendar, known, 10), times[100:])
    assert calendar.cycles().season == len(week.split())


def test_opening_hours_continue_the_next_morning():
    times = days(pd.date_range("2024-03-04 09:00", periods=140, freq="bh"))
    calendar = found(times[:120])
    np.testing.assert_allclose(following(calendar, times[:120], 20), times[120:], rtol=0, atol=1e-9)
    assert (calendar.cycles().season, calendar.cycles().week) == (8, 40)


def test_summer_time_and_jitter_keep_their_steps():
    local = days(pd.date_range("2024-01-01", periods=200, tz="Europe/Paris").tz_convert(None))
    jittered = 19_000 + (np.arange(200) * 60 + np.random.default_rng(0).uniform(-2, 2, 200)) / 86_400
    for times, name in ((local, "day"), (jittered, "minute")):
        calendar = found(times)
        assert calendar.name == name
        assert not calendar.is_off(times).any()
        assert (np.diff(calendar.ticks(times)) == 1).all()


def test_times_at_random_are_on_no_calendar():
    times = 19_000 + np.random.default_rng(0).exponential(1, 200).cumsum()
    assert found(times).is_off(times).mean() > 0.2


def test_whole_numbers_step_by_their_common_divisor():
    times = np.array([1952.0, 1957, 1962, 1972])
    calendar = found(times, dated=False)
    assert calendar.missing(calendar.ticks(times)).tolist() == [0, 0, 1]
    assert following(calendar, times, 2).tolist() == [1977, 1982]
