"""Forecasts over a horizon: their backtest, totals and explanations, holidays, and tables in and out."""

import io

import holidays
import numpy as np
import pandas as pd
import pytest

from tests.api.test_forecasts import codes, estimates, figures, forecast, prices, text
from tests.support.client import ok, problem

CSV = {"Accept": "text/csv"}


def shop(seed, days=800):
    """Sales that follow a price by a constant elasticity, and halve on a holiday."""
    rng, dates = np.random.default_rng(seed), pd.date_range("2021-10-01", periods=days)
    price, shut = rng.uniform(2, 4, days).round(2), np.isin(dates.date, list(holidays.US(years=range(2021, 2024))))
    level = 7 + rng.normal(0, 0.005, days).cumsum() + 0.2 * (dates.day_of_week == 5)
    sales = np.exp(level - 2 * np.log(price) + np.log(0.5) * shut + rng.normal(0, 0.05, days))
    return pd.DataFrame({"date": dates.astype(str), "price": price, "sales": sales})


@pytest.fixture(scope="module")
def shops(api):
    frame = pd.concat([shop(0).assign(store="north"), shop(1).assign(store="=south")])
    fields = {"time": "date", "features": ["price"], "group_by": ["store"], "holidays": "us", "horizon": 14}
    return api.fit(text(frame), "sales", **fields), frame


def ahead(api, model, **fields):
    """From 2023-12-10, so that the sixteenth step is Christmas."""
    rows = [{"price": 2.5 + step % 2} for step in range(20)]
    return ok(api.post("/forecast", json={"model": model["name"], "rows": rows, **fields}))


def test_the_backtest_has_the_rows_behind_the_metrics(api, shops):
    (model, frame), path = shops, f"/models/{shops[0]['name']}/backtest"
    rows, scores = pd.read_csv(io.StringIO(api.get(path, headers=CSV).text)), model["metrics"]["horizon"]
    assert (scores["steps"], scores["rows"]) == (14, len(rows))
    errors = rows.actual - rows.prediction
    found = [np.sqrt((errors**2).mean()), errors.abs().mean(), rows.actual.between(rows.lower, rows.upper).mean()]
    assert found == pytest.approx([scores[name] for name in ("rmse", "mae", "coverage")])
    assert ((pd.to_datetime(rows.time) - pd.to_datetime(rows.origin)).dt.days == rows.step).all()
    assert set(rows.store) == {"north", "'=south"}
    north = rows[rows.store == "north"]
    first = ok(api.get(path, params={"store": "north", "limit": 5}))
    second = ok(api.get(path, params={"store": "north", "limit": 5, "cursor": first["next_cursor"]}))
    assert [row["prediction"] for row in first["items"] + second["items"]] == pytest.approx(list(north.prediction[:10]))

    # The first path is what a fit of the rows up to its origin would have forecast.
    own, path_rows = frame[frame.store == "north"], north[north.origin == north.origin.iloc[0]]
    fields = {"time": "date", "features": ["price"], "holidays": "US", "horizon": 14}
    earlier = api.fit(text(own[own.date <= path_rows.origin.iloc[0]]), "sales", **fields)
    inputs = own[own.date.isin(path_rows.time)][["price"]].to_dict("records")
    expected = figures(forecast(api, earlier, rows=inputs))
    np.testing.assert_allclose(path_rows[["prediction", "lower", "upper"]].T, expected, rtol=1e-6)


def test_effects_are_learned_and_explained(api, shops):
    listed = ok(api.get(f"/models/{shops[0]['name']}/coefficients?store=north"))["items"]
    found = estimates({"coefficients": listed})
    assert found["log(price)"] == pytest.approx(-2, abs=0.05)
    assert found["holiday=Christmas Day"] == pytest.approx(np.log(0.5), abs=0.1)
    answer = ahead(api, shops[0], explain=True)
    parts = pd.DataFrame(answer["contributions"])
    np.testing.assert_allclose(parts.sum(axis=1) + answer["baseline"], answer["predictions"])
    assert np.flatnonzero(parts.holidays[:20]).tolist() == [15]
    assert answer["predictions"][15] / answer["predictions"][17] == pytest.approx(0.5, abs=0.06)
    assert (np.sign(parts.price[:20]) == [1, -1] * 10).all()


def test_a_holiday_on_a_weekend_changes_only_what_is_left_to_change(api):
    """An office has as few visitors on a holiday as on a weekend. Christmas was a Saturday and a Sunday before."""
    dates = pd.date_range("2020-01-01", "2023-12-31")
    quiet = (dates.day_of_week >= 5) | np.isin(dates.date, list(holidays.US(years=range(2020, 2024))))
    visitors = np.where(quiet, 30, 100) + np.random.default_rng(0).normal(0, 2, len(dates))
    known = pd.DataFrame({"date": dates.astype(str), "visitors": visitors})[dates < "2023-11-01"]
    found = forecast(api, api.fit(text(known), "visitors", time="date", holidays="US"), horizon=61)
    expected = np.where(quiet, 30, 100)[-61:]
    np.testing.assert_allclose(found["predictions"], expected, atol=5)


def test_a_total_is_from_means_and_of_one_step_is_that_step(api, shops):
    answer = ahead(api, shops[0], total=True, interval="prediction")
    (centre, lower, upper), total = figures(answer)[:, :20], answer["totals"][0]
    assert [total["group"] for total in answer["totals"]] == answer["groups"][::20]
    assert lower.sum() < total["lower"] < centre.sum() < total["prediction"] < total["upper"] < upper.sum()
    one = ok(
        api.get("/forecast", params={"model": shops[0]["name"], "price": 3, "total": True, "interval": "prediction"})
    )
    assert [one["totals"][0][end] for end in ("lower", "upper")] == pytest.approx([one["lower"][0], one["upper"][0]])


def test_tables_go_in_and_come_out(api, shops):
    expected, query = ahead(api, shops[0], interval="prediction"), {"model": shops[0]["name"], "interval": "prediction"}
    table = pd.DataFrame(expected["groups"]).assign(date=expected["times"], price=[2.5, 3.5] * 20)
    shuffled = table.sample(frac=1, random_state=0).to_csv(index=False, sep=";", decimal=",")
    assert ok(api.post("/forecast", params=query | {"decimal": ","}, content=shuffled)) == expected
    parquet = {"Accept": "application/vnd.apache.parquet"}
    found = pd.read_parquet(
        io.BytesIO(api.post("/forecast", params=query, content=text(table), headers=parquet).content)
    )
    assert list(found) == ["store", "time", "prediction", "lower", "upper"]
    np.testing.assert_array_equal(found[["prediction", "lower", "upper"]].T, figures(expected))
    far = api.get("/forecast", params=query | {"price": 3, "horizon": 43, "total": True}, headers=CSV)
    assert (far.headers["fitline-warnings"], len(far.text.splitlines())) == ("beyond_horizon", 87)
    for broken, code, words in [
        (table.drop(columns="price"), "missing_feature", "price"),
        (table.drop(3), "wrong_time", "2023-12-13"),
        (table.assign(price=["x", *table.price[1:]]), "invalid_value", "Row 2"),
        (table.assign(price=0), "invalid_value", "log"),
    ]:
        assert words in problem(api.post("/forecast", params=query, content=text(broken)), 422, code)


def test_json_has_a_limit_on_bytes_and_a_table_does_not(site):
    api = site.serve(max_prediction_bytes=5000).api
    query = {"model": api.fit(text(prices(60)), "price", time="date")["name"], "horizon": 500}
    assert "text/csv" in problem(api.get("/forecast", params=query), 413, "prediction_too_large")
    assert len(api.get("/forecast", params=query, headers=CSV).text.splitlines()) == 501


def test_an_explosive_formula_is_warned_of_and_named_by_its_scale(api):
    frame = prices(60).assign(price=np.exp(1.03 ** np.arange(60) + np.random.default_rng(0).normal(0, 0.01, 60)))
    model = api.fit(text(frame), None, formula="log(price) ~ lag(log(price))", time="date")
    assert "not_stationary" in codes(model)
    assert "<var>log(price)</var> =" in api.get(f"/console/models/{model['name']}").text
    assert "not_stationary" not in codes(
        api.fit(text(prices(60)), None, formula="diff(price) ~ lag(diff(price))", time="date")
    )


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"target": "price", "holidays": "XX"}, "invalid_option", "DE-BY"),
        ({"formula": "price ~ lag(price)", "holidays": "us"}, "not_for_time_series", "holiday(date, 'US')"),
        ({"target": "price", "time": None, "horizon": 3}, "invalid_request", "`time`"),
    ],
)
def test_refusals_name_their_cause(api, fields, code, words):
    assert words in problem(api.try_fit(text(prices(40)), **{"target": None, "time": "date"} | fields), 422, code)
