"""Series as people keep them: closed days, local time, time in parts, planned rows and odd dates."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.client import ok, problem


@pytest.fixture
def case(reference):
    return lambda name: reference.parent / "cases" / "series" / f"{name}.csv"


def fit(api, table, timezone=None, **fields):
    dataset = api.upload(table, **{"timezone": timezone} if timezone else {})
    return api.fit(dataset, fields.pop("target", "y"), **{"time": "date"} | fields)


def forecast(api, model, **query):
    return ok(api.get("/forecast", params={"model": model["name"], **query}))


def send(api, model, route, table, **query):
    table = table.to_csv(index=False) if isinstance(table, pd.DataFrame) else table
    return api.post(f"/models/{model['name']}/{route}", content=table, params=query)


def observe(api, model, table, **query):
    ok(send(api, model, "observations", table, wait=100, **query), 201)
    return ok(api.get(f"/models/{model['name']}"))


def warnings(model, code):
    return " ".join(warning["message"] for warning in model["warnings"] if warning["code"] == code)


def test_a_stray_row_does_not_open_its_day(api, case):
    model = fit(api, case("stray_weekend"))
    assert (model["time"]["next"], model["time"]["season"]) == ("2024-07-29", 5)
    assert "Saturday 2024-" in warnings(model, "unusual_value")
    assert not warnings(model, "missing_periods")


def test_a_day_opens_once_it_has_rows_each_week(api):
    days = pd.date_range("2023-01-02", periods=57 * 7 - 1)
    rows = pd.DataFrame({"date": days, "y": 100 + np.arange(len(days)) % 3})
    rows = rows[(days.day_of_week < 5) | ((days.day_of_week == 5) & (days > "2024-01-01"))]
    model = fit(api, rows[:-6].to_csv(index=False))
    assert model["time"]["season"] == 5
    assert observe(api, model, rows[-6:])["time"]["season"] == 6


@pytest.mark.parametrize(
    ("name", "store", "next_time"),
    [("group_closed_days", "town", "2024-05-20"), ("group_weekday", "north", "2024-02-25")],
)
def test_a_group_keeps_its_own_calendar(api, case, name, store, next_time):
    rows = pd.read_csv(case(name))
    together = forecast(api, fit(api, case(name), group_by=["store"]), horizon=9, store=store)
    alone = forecast(api, fit(api, rows[rows.store == store].to_csv(index=False)), horizon=9)
    assert together["times"][0] == next_time
    assert together["times"] == alone["times"]
    assert together["predictions"] == pytest.approx(alone["predictions"], 1e-6)


def test_local_midnight_is_its_own_date(api, case):
    ahead = forecast(api, fit(api, case("local_midnight")))
    assert (ahead["times"], ahead["predictions"]) == (["2023-12-16"], [pytest.approx(140, abs=3)])
    assert api.fit(case("local_midnight"), None, formula="y ~ weekday(date)")["metrics"]["train"]["r2"] > 0.99


@pytest.mark.parametrize(
    ("name", "next_time"),
    [("local_month_start", "2024-01-01"), ("meter_readings", "2024-01-01"), ("dotted_months", "2023-07-01")],
)
def test_months_as_people_date_them(api, case, name, next_time):
    model = fit(api, case(name))
    assert (model["time"]["step"], model["time"]["next"]) == ("month", next_time)
    assert not warnings(model, "missing_periods")


def office_hours(start, stop):
    times = pd.date_range(start, stop, freq="h", tz="Europe/Berlin")
    noise = np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"date": times, "y": 50 + 30 * ((times.hour >= 8) & (times.hour <= 16)) + noise})


@pytest.mark.parametrize(("start", "end"), [("2023-09-17", "2023-10-28 23:00"), ("2024-02-18", "2024-03-31 01:00")])
def test_a_forecast_keeps_local_hours_across_a_change_of_the_clock(api, start, end):
    model = fit(api, office_hours(start, end).to_csv(index=False), "Europe/Berlin")
    ahead, truth = forecast(api, model, horizon=72), office_hours(end, pd.Timestamp(end) + pd.Timedelta(days=4))[1:73]
    assert ahead["times"] == [time.isoformat() for time in truth.date]
    assert ahead["predictions"] == pytest.approx(truth.y.tolist(), abs=6)
    assert api.predict(model, [{}])["times"] == ahead["times"][:1]


@pytest.mark.parametrize(("start", "change"), [("2023-10-01", "2023-10-29"), ("2024-03-03", "2024-03-31")])
def test_one_offset_becomes_a_zone_when_later_rows_show_its_change(api, start, change):
    rows = office_hours(start, pd.Timestamp(change) + pd.Timedelta(days=3))
    later = rows.date >= pd.Timestamp(change, tz="Europe/Berlin")
    model = fit(api, rows[~later].to_csv(index=False))
    assert "timezone=Europe/" in warnings(model, "unknown_zone")
    assert ok(send(api, model, "actuals", rows[later]), 201)["rows"] > 48
    updated = observe(api, model, rows[later])
    assert updated["time"]["next"] == (rows.date.iloc[-1] + pd.Timedelta(hours=1)).isoformat()
    assert not warnings(updated, "missing_periods") + warnings(updated, "unknown_zone")


def test_the_repeated_hour_is_read_with_a_zone_and_may_come_alone(api, case):
    detail = problem(api.try_fit(case("repeated_hour"), "y", time="date"), 422, "repeated_time")
    assert "summer time" in detail
    model = fit(api, case("repeated_hour"), detail.split("`timezone=")[1].split("`")[0])
    assert (model["time"]["next"], model["rows_dropped"]) == ("2023-11-12T01:00:00+01:00", 0)
    rows = pd.read_csv(case("repeated_hour"))
    model = fit(api, rows[:339].to_csv(index=False), "Europe/Berlin")
    assert model["time"]["next"] == "2023-10-29T02:00:00+01:00"
    assert observe(api, model, rows[339:340])["time"]["next"] == "2023-10-29T03:00:00+01:00"
    problem(send(api, model, "observations", rows[339:340], wait=100), 422, "repeated_observations")


def test_time_in_two_columns_holds_on_every_route(api, case):
    rows = pd.read_csv(case("split_time"))
    assert '["date", "hour"]' in problem(api.try_fit(case("split_time"), "y", time="date"), 422, "repeated_time")
    model = fit(api, rows[:-48].to_csv(index=False), time=["date", "hour"])
    assert (model["time"]["step"], model["time"]["next"]) == ("hour", "2024-01-19T00:00:00")
    assert ok(send(api, model, "actuals", rows[-48:]), 201)["rows"] == 48
    for day in (rows[-48:-24], rows[-24:]):
        updated = observe(api, model, day)
    assert updated["time"]["next"] == "2024-01-21T00:00:00"
    request = {"model": model["name"], "rows": [{"date": "2024-01-21", "hour": hour} for hour in (0, 1, 3)]}
    assert "Row 3" in problem(api.post("/forecast", json=request), 422, "wrong_time")


@pytest.mark.parametrize(
    ("frequency", "layouts"),
    [
        ("MS", {"year": "%Y", "month": "%m"}),
        ("MS", {"Month": "%b", "Year": "%Y"}),
        ("W-MON", {"yr": "%G", "week": "%V"}),
        ("D", {"a": "%Y", "b": "%m", "c": "%d"}),
        ("30min", {"day": "%d %b %Y", "at": "%H:%M"}),
    ],
)
def test_parts_of_a_time(api, frequency, layouts):
    times = pd.date_range("2020-09-01", periods=31, freq=frequency)
    table = {name: times[:-1].strftime(layout) for name, layout in layouts.items()} | {"y": np.arange(30) % 4}
    assert pd.Timestamp(fit(api, table, time=list(layouts))["time"]["next"]) == times[-1]


def test_a_part_that_is_no_date_is_named(api):
    table = {"year": [2023] * 3, "month": [2] * 3, "day": [27, 28, 29], "y": [1, 2, 3]}
    assert "Data row 3" in problem(api.try_fit(table, "y", time=["year", "month", "day"]), 422, "invalid_value")


def test_planned_rows_are_the_inputs_of_the_forecast(api, case):
    rows, model = pd.read_csv(case("future_rows")), fit(api, case("future_rows"), features=["promo"], missing="error")
    sent = ok(api.post("/forecast", json={"model": model["name"], "rows": rows[-5:][["promo"]].to_dict("records")}))
    assert forecast(api, model) == sent
    assert (sent["times"], model["rows_dropped"]) == (rows.date[-5:].tolist(), 0)
    assert forecast(api, model, horizon=2)["predictions"] == sent["predictions"][:2]
    problem(api.get("/forecast", params={"model": model["name"], "horizon": 6}), 422, "missing_feature")
    observe(api, model, rows[-5:-3].assign(y=50 + 20 * rows.promo))
    assert forecast(api, model)["times"] == sent["times"][2:]


def test_a_mistyped_year_does_not_move_the_end(api, case):
    model = fit(api, case("mistyped_year"))
    assert model["time"]["next"] == "2023-07-20"
    assert "2032-05-01 (data row 121)" in warnings(model, "unusual_value")
    assert observe(api, model, "date,y\n2023-07-20,200\n")["time"]["next"] == "2023-07-21"


def test_a_window_drops_old_steps(api):
    rows = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=100), "y": np.arange(100) % 7})
    model = fit(api, rows[:90].to_csv(index=False), window=30)
    assert (model["time"]["first"], model["rows_dropped"]) == ("2024-03-01", 0)
    assert observe(api, model, rows[90:])["time"]["first"] == "2024-03-11"


@pytest.mark.parametrize(
    ("days", "name", "season"),
    [
        (pd.date_range("2022-01-01", periods=48, freq="SMS"), "twice a month", 24),
        (pd.Timestamp("2022-01-01") + pd.to_timedelta(7 * np.cumsum([4, 4, 5] * 12), "D"), "4-4-5", 12),
    ],
)
def test_uneven_periods_are_refused_with_a_way_round(api, days, name, season):
    table = {"date": days, "n": range(len(days)), "y": np.arange(len(days)) % 5}
    detail = problem(api.try_fit(table, "y", time="date"), 422, "irregular_time")
    assert name in detail
    assert f"`season` of {season}" in detail
    assert fit(api, table, time="n", season=season)["time"]["season"] == season


def test_years_as_columns_are_named(api):
    table = {"country": ["a", "b"], "2020": [1, 2], "2021": [2, 3], "2022": [3, 5]}
    assert "years as columns" in problem(api.try_fit(table, "2022", time="year"), 422, "unknown_column")


def followed(advice):
    """The options that a message says to set."""
    found = re.findall(r"`(time|group_by|aggregate|step)` to (?:'([^']+)'|([a-z]+))", advice)
    return {name: [quoted] if name == "group_by" else quoted or word for name, quoted, word in found}


@pytest.mark.parametrize(
    ("rows", "request_", "options"),
    [
        ("daily", {"solver": "qr"}, {"time"}),
        ("daily", {"solver": "additive"}, {"time"}),
        ("stacked", {}, {"time", "group_by"}),
        ("irregular", {"weights": "w"}, {"time", "aggregate", "step"}),
    ],
)
def test_the_advice_on_errors_that_follow_each_other_is_taken(api, rows, request_, options):
    rng = np.random.default_rng(0)
    days = {"daily": np.arange(200), "stacked": np.arange(200) % 100, "irregular": rng.exponential(1, 200).cumsum()}
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.rint(days[rows] * 86_400), "s")
    table = {"date": dates, "x": rng.normal(size=200), "w": [1] * 200, "y": rng.normal(size=200).cumsum()}
    dataset = api.upload(table | {"shop": np.repeat(["a", "b"], 100)})
    advice = warnings(api.fit(dataset, "y", features=["x"], **request_), "autocorrelated_errors")
    assert followed(advice).keys() == options
    kept = {name: value for name, value in request_.items() if f"leave out `{name}`" not in advice}
    api.fit(dataset, "y", features=["x"], **kept, **followed(advice))


@pytest.mark.parametrize("fields", [{}, {"solver": "huber"}, {"solver": "additive"}])
def test_diagnostics_advise_hac_only_for_a_fit_that_takes_it(api, fields):
    x, shocks = np.random.default_rng(0).normal(size=(2, 200))
    dataset = api.upload({"x": x, "y": shocks.cumsum()})
    advice = ok(api.get(f"/models/{api.fit(dataset, 'y', **fields)['name']}/diagnostics"))["durbin_watson"]["advice"]
    assert "hac" in advice
    kept = {} if "Least squares" in advice else fields
    api.fit(dataset, "y", options={"standard_errors": "hac"}, **kept)


@pytest.mark.parametrize("name", ["transactions", "group_closed_days"])
def test_the_cures_for_a_repeated_time_are_taken(api, case, name):
    cures = followed(problem(api.try_fit(case(name), "y", time="date"), 422, "repeated_time"))
    assert cures.keys() == ({"aggregate"} if name == "transactions" else {"aggregate", "group_by"})
    for option, value in cures.items():
        fit(api, case(name), **{option: value})


def test_a_zone_holds_for_a_time_in_parts(api):
    times = office_hours("2023-10-20", "2023-11-03").date.dt
    rows = pd.DataFrame({part: getattr(times, part) for part in ("year", "month", "day", "hour")} | {"y": times.hour})
    model = fit(api, rows[:-5].to_csv(index=False), "Europe/Berlin", time=["year", "month", "day", "hour"])
    assert observe(api, model, rows[-5:])["time"]["next"] == "2023-11-03T01:00:00+01:00"
