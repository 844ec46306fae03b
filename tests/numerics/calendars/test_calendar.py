"""Calendars are found from times, and continue as pandas continues them."""

import numpy as np
import pandas as pd
import pytest

from service.numerics.calendars.calendar import named_step
from service.numerics.calendars.odd_times import far_times, uneven_spacing
from service.numerics.calendars.spacing import find_calendars


def days(index):
    index = index if index.tz is None else index.tz_convert(None)
    return ((index - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()


def found(times, dated=True, timezone=None, step=None):
    return find_calendars(times, np.zeros(len(times), int), dated, timezone, step).usual


def following(calendar, times, count):
    return calendar.following(times[-1:], count)[0][0]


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


@pytest.mark.parametrize("zone", ["Europe/London", "America/Sao_Paulo", "Australia/Sydney"])
@pytest.mark.parametrize(
    ("frequency", "known"), [("15min", 400), ("h", 100), ("3h", 3000), ("D", 9), ("B", 9), ("MS", 9)]
)
def test_steps_follow_the_local_clock_across_its_changes(zone, frequency, known):
    if frequency[-1] in "nh":
        times = pd.date_range("2017-01-01", "2019-01-01", freq=frequency, tz=zone)
    else:
        times = pd.date_range("2017-01-01", "2019-01-01", freq=frequency).tz_localize(zone, nonexistent="shift_forward")
    calendar = found(days(times[:known]), timezone=zone)
    ahead = following(calendar, days(times[:known]), len(times) - known)
    np.testing.assert_allclose(ahead, days(times[known:]), rtol=0, atol=1e-9)
    written = [time.isoformat() if frequency[-1] in "nh" else str(time.date()) for time in times[known:]]
    assert calendar.written(ahead).tolist() == written
    if frequency == "h":
        assert len(set((calendar.ticks(days(times)) - times.hour) % 24)) == 1


def test_each_series_has_the_calendar_that_it_has_alone():
    rng = np.random.default_rng(0)
    masks = ["Mon Tue Wed Thu Fri", "Tue Wed Thu Fri Sat Sun", "Mon Tue Wed Thu Fri Sat"]
    indexes = [pd.bdate_range("2023-01-02", periods=90, freq="C", weekmask=mask) for mask in masks]
    for frequency in ("D", "W-SUN", "W-WED", "ME", "MS", "BME", "QS", "QS-FEB", "h", "bh", "15min"):
        indexes.append(pd.date_range("2023-01-02", periods=int(rng.integers(60, 200)), freq=frequency))
    each = [np.delete(days(index), 30) for index in indexes]
    together = find_calendars(np.concatenate(each), np.repeat(np.arange(len(each)), list(map(len, each))), True)
    assert [together[at] for at in range(len(each))] == list(map(found, each))
    assert len(together.distinct) == len(each)


@pytest.mark.parametrize(("weeks", "strays"), [(5, 1), (80, 1), (52, 4)])
def test_rare_rows_do_not_open_a_closed_day(weeks, strays):
    sundays = days(pd.date_range("2023-01-15", periods=strays, freq="W-SUN"))
    times = np.union1d(days(pd.bdate_range("2023-01-02", periods=5 * weeks)), sundays)
    calendar = found(times)
    assert calendar.open_steps == (0, 1, 2, 3, 4)
    np.testing.assert_array_equal(times[calendar.is_closed(times)], sundays)


def test_a_day_that_has_lately_opened_is_open():
    saturdays = days(pd.date_range(end="2023-12-30", periods=5, freq="W-SAT"))
    assert found(np.union1d(days(pd.bdate_range("2022-01-03", "2023-12-29")), saturdays)).open_steps == tuple(range(6))


def test_a_saturday_keeps_its_shorter_hours():
    hours = pd.date_range("2024-01-01", periods=8 * 168, freq="h")
    times = days(hours[(hours.hour >= 9) & (hours.hour < np.array([18] * 5 + [13, 0])[hours.day_of_week])])
    calendar = found(times[:300])
    np.testing.assert_allclose(following(calendar, times[:300], len(times) - 300), times[300:], rtol=0, atol=1e-9)
    assert calendar.cycles().season == 49
    assert not calendar.missing(calendar.ticks(np.delete(times, range(49, 58)))).any()


@pytest.mark.parametrize("frequency", ["D", "h", "min"])
def test_rows_that_are_missing_by_chance_close_nothing(frequency):
    rng, every = np.random.default_rng(0), days(pd.date_range("2024-01-01", periods=3000, freq=frequency))
    each = [every[:size][rng.random(size) < 0.9] for size in rng.integers(60, 3000, 100)]
    calendars = find_calendars(np.concatenate(each), np.repeat(np.arange(100), list(map(len, each))), True)
    assert not any(calendar.open_steps for calendar in calendars.distinct)


def test_readings_around_the_first_are_monthly():
    months = days(pd.date_range("2020-01-01", periods=40, freq="MS"))
    times = months[:36] + np.random.default_rng(0).integers(-4, 5, 36)
    calendar = found(times)
    assert (np.diff(calendar.ticks(times)) == 1).all()
    np.testing.assert_array_equal(following(calendar, times, 4), months[36:])


def test_a_given_step_is_kept():
    times = days(pd.date_range("2020-01-01", periods=9, freq="2MS"))
    calendar = found(times, step=named_step("month"))
    assert calendar.missing(calendar.ticks(times)).tolist() == [1] * 8


@pytest.mark.parametrize("frequency", ["D", "B", "W", "MS"])
@pytest.mark.parametrize(("row", "years"), [(20, 9), (20, -10), (-1, 1), (0, -1), (30, 180)])
def test_a_mistyped_year_is_far(frequency, row, years):
    index = pd.date_range("2023-01-01", periods=40, freq=frequency)
    slip = days(index[[row]] + pd.DateOffset(years=years))
    times = np.union1d(np.delete(days(index), row), slip)
    np.testing.assert_array_equal(times[far_times(times, np.zeros(40, int), True)], slip)


@pytest.mark.parametrize("others", [2, 4, 7])
@pytest.mark.parametrize("slip", [-365, 366, 6574])
def test_a_mistyped_year_is_far_from_a_few_others(others, slip):
    times = np.union1d(19_723.0 + np.arange(others), 19_723 + slip)
    assert times[far_times(times, np.zeros(len(times), int), True)].tolist() == [19_723 + slip]


def test_rows_after_a_long_pause_are_not_far():
    before = days(pd.date_range("2023-01-01", periods=100))
    for later in (before[-1] + [60, 61], before[-1] + 900 + np.arange(5)):
        times = np.append(before, later)
        assert not far_times(times, np.zeros(len(times), int), True).any()


@pytest.mark.parametrize(
    ("times", "name"),
    [
        (days(pd.date_range("2023-01-01", periods=9, freq="SMS")), "twice_monthly"),
        (days(pd.date_range("2023-01-01", periods=50, freq="SME")), "twice_monthly"),
        (19_358 + 7 * np.cumsum([4, 4, 5] * 9), "4-4-5"),
        (days(pd.date_range("2023-01-01", periods=30, freq="WOM-1MON")), None),
        (np.delete(days(pd.date_range("2023-01-01", periods=12, freq="2W")), 0), None),
    ],
)
def test_uneven_spacings_are_named(times, name):
    assert uneven_spacing(times) == name
