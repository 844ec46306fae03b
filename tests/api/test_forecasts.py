"""Time series through a real server: fits, forecasts, updates and every other route."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.regression.linear_model import OLS
from statsmodels.tsa.ar_model import AutoReg

from tests.support.client import as_csv, ok, problem, unique

LAGGED = "price ~ lag(price, 1) + lag(price, 3) + temperature"


def prices(rows=200, seed=0, frequency="D"):
    rng = np.random.default_rng(seed)
    temperature = rng.normal(20, 5, rows).round(1)
    price = lfilter([1], [1, -0.6], 1.2 * temperature + rng.normal(size=rows), zi=[36])[0]
    dates = pd.date_range("2023-01-02", periods=rows, freq=frequency)
    return pd.DataFrame({"date": dates.astype(str), "temperature": temperature, "price": price})


def text(frame):
    return frame.to_csv(index=False)


def estimates(model):
    return {entry["term"]: entry["estimate"] for entry in model["coefficients"]}


def codes(answer):
    return {warning["code"] for warning in answer["warnings"]}


def try_forecast(api, model, temperatures=(), **fields):
    rows = [{"temperature": value} for value in temperatures]
    return api.post("/forecast", json={"model": model["name"], "rows": rows, "interval": "prediction", **fields})


def forecast(api, model, temperatures=(), **fields):
    return ok(try_forecast(api, model, temperatures, **fields))


def figures(answer):
    return np.array([answer[name] for name in ("predictions", "lower", "upper")])


def observe(api, model, frame, **query):
    return api.post(f"/models/{model['name']}/observations", params={"wait": 100, **query}, content=text(frame))


@pytest.fixture(scope="module")
def shuffled(api):
    return api.upload(text(prices().sample(frac=1, random_state=0)))


@pytest.fixture(scope="module")
def stock(api, shuffled):
    return api.fit(shuffled, "price", time="date", features=["temperature"])


def test_given_lags_agree_with_autoreg(api, shuffled):
    frame, ahead = prices(), [31, 28, 15, 20, 22, 19]
    theirs = AutoReg(frame.price, [1, 3], exog=frame[["temperature"]]).fit()
    model = api.fit(shuffled, None, formula=LAGGED, time="date")
    np.testing.assert_allclose(list(estimates(model).values()), theirs.params, rtol=1e-9)
    assert model["features"] == ["temperature"]
    assert model["coefficients"][1]["p_value"] < 1e-9
    expected = theirs.get_prediction(200, 205, exog_oos=np.c_[ahead])
    answer = forecast(api, model, ahead, level=0.9)
    np.testing.assert_allclose(answer["predictions"], expected.predicted_mean, rtol=1e-9)
    # AutoReg takes the coefficients as known. One step ahead, least squares says what they add.
    x = np.c_[np.ones(197), frame.price[2:-1], frame.price[:-3], frame.temperature[3:]]
    row = [1, frame.price.iloc[-1], frame.price.iloc[-3], ahead[0]]
    first = OLS(frame.price[3:].to_numpy(), x).fit().get_prediction(row).conf_int(obs=True, alpha=0.1)[0]
    np.testing.assert_allclose(figures(answer)[1:, 0], first, rtol=1e-9)
    widening = np.subtract(answer["upper"], answer["lower"]) / np.diff(expected.conf_int(0.1))[:, 0]
    assert ((widening > 1) & (widening < 1.1)).all()
    assert answer["times"] == pd.date_range("2023-07-21", periods=6).astype(str).tolist()


def test_a_differenced_logarithm_is_autoreg_with_a_unit_root(api, shuffled):
    logs = np.log(prices().price)
    theirs = AutoReg(logs.diff().dropna().to_numpy(), 1).fit()
    model = api.fit(shuffled, None, formula="diff(log(price)) ~ lag(diff(log(price)), 1)", time="date")
    centre = logs.iloc[-1] + theirs.forecast(5).cumsum()
    radius = 1.959963984540054 * np.sqrt(theirs.sigma2 * ((theirs.params[1] ** np.arange(5)).cumsum() ** 2).cumsum())
    found = np.log(figures(forecast(api, model, horizon=5)))
    np.testing.assert_allclose(found[0], centre, rtol=1e-9)
    np.testing.assert_allclose(found[2] - found[0], found[0] - found[1], rtol=1e-9)
    assert ((found[2] - found[0] > radius) & (found[2] - found[0] < 1.1 * radius)).all()


def test_time_functions_of_inputs_and_gaps_match_columns_made_by_hand(api):
    frame = prices()
    frame.loc[[50, 51, 120], ["price", "temperature"]] = np.nan
    formula = "price ~ rolling_mean(price, 4) + diff(temperature) + log(lag(temperature, 2)) + date"
    model = api.fit(text(frame.dropna()), None, formula=formula, time="date")
    frame.loc[200] = ["2023-07-21", 31, np.nan]
    days = (pd.to_datetime(frame.date) - pd.Timestamp(0)).dt.days
    made = [frame.price.shift().rolling(4).mean(), frame.temperature.diff(), np.log(frame.temperature.shift(2)), days]
    x = np.column_stack([np.ones(201), *made])
    used = np.isfinite(x.sum(axis=1) + frame.price)
    expected = np.linalg.lstsq(x[used], frame.price[used])[0]
    np.testing.assert_allclose(list(estimates(model).values()), expected, rtol=1e-6)
    assert "missing_periods" in codes(model)
    assert forecast(api, model, [31])["predictions"] == pytest.approx([x[200] @ expected])


def test_a_lag_in_a_product_is_followed_step_by_step(api, shuffled):
    model = api.fit(shuffled, None, formula="price ~ lag(price, 1) * temperature", time="date")
    (constant, on_lag, on_temperature, on_both), path = estimates(model).values(), [prices().price.iloc[-1]]
    for temperature in (31, 12, 20):
        path.append(constant + on_temperature * temperature + (on_lag + on_both * temperature) * path[-1])
    assert forecast(api, model, [31, 12, 20])["predictions"] == pytest.approx(path[1:], rel=1e-10)
    assert api.predict(model, [{"temperature": 31}])["predictions"] == pytest.approx(path[1:2], rel=1e-10)


def test_the_plain_relation_is_found_and_beats_the_naive_forecast(stock):
    assert estimates(stock) == pytest.approx({"(intercept)": 0, "lag(price, 1)": 0.6, "temperature": 1.2}, abs=1)
    assert list(estimates(stock).values())[1:] == pytest.approx([0.6, 1.2], abs=0.03)
    assert all(entry["p_value"] is None for entry in stock["coefficients"])
    test = stock["metrics"]["test"]
    assert test["naive_rmse"] == pytest.approx(np.sqrt((prices().price.diff().tail(test["rows"]) ** 2).mean()))
    assert test["rmse"] < test["naive_rmse"] / 4
    assert stock["warnings"] == []
    assert stock["time"] | {"step": "day", "season": 7, "next": "2023-07-21"} == stock["time"]


@pytest.mark.parametrize(("frequency", "period"), [("MS", 12), ("W-WED", 52.1775), ("h", 24)])
def test_the_reported_equation_gives_the_forecast(api, frequency, period):
    dates = pd.date_range("2001-03-01", periods=301, freq=frequency)
    y = lfilter([1], [1, -0.5], np.random.default_rng(1).normal(size=301)) + 5 * np.sin(
        np.arange(301) / period * 2 * np.pi
    )
    model = api.fit({"date": dates.astype(str)[:300], "y": y[:300]}, "y", time="date")
    day = (dates[300] - pd.Timestamp(0)) / pd.Timedelta(days=1)

    def value(term):
        if term.startswith("fourier"):
            wave = term.rpartition("[")[2][:-1]
            return getattr(np, wave[:3])(2 * np.pi * int(wave[3:]) * day / float(term.split(", ")[1]))
        if (name := term.partition("(")[0]) in ("level", "trend", "profile"):
            return float(re.search(rf"{name} (?:is )?(\S+) \(rate", model["equation"])[1])
        if "=" in term:
            return getattr(dates[300], term.partition("(")[0]) == int(term.partition("=")[2])
        return y[300 - int(term[7:-1])] if term.startswith("lag") else 1

    assert any("date" in term for term in estimates(model))
    by_hand = sum(estimate * value(term) for term, estimate in estimates(model).items())
    answer = ok(api.get("/forecast", params={"model": model["name"], "horizon": 1}))
    assert answer["predictions"] == pytest.approx([by_hand], abs=1e-5)
    assert pd.Timestamp(answer["times"][0]) == dates[300]


def test_a_share_price_is_no_better_than_naive_and_skips_weekends(api):
    frame = prices(400, frequency="B").assign(
        price=100 * np.exp(np.random.default_rng(2).normal(0, 0.01, 400).cumsum())
    )
    model = api.fit(text(frame.drop([30, 31, 200])), "price", time="date")
    assert codes(model) == {"no_better_than_naive"}
    answer = forecast(api, model, horizon=7)
    assert answer["times"] == pd.bdate_range(frame.date.iloc[-1], periods=8)[1:].astype(str).tolist()
    assert (np.diff(np.subtract(answer["upper"], answer["lower"])) > 0).all()


def test_a_copy_of_the_target_is_a_leak(api):
    model = api.fit(text(prices(40).eval("cents = 100 * price")), "price", time="date", features=["cents"])
    assert codes(model) == {"target_leak"}


def test_electricity_cuts_the_naive_error_by_a_third(api, reference):
    formula = "Demand ~ lag(Demand, 1) + lag(Demand, 7) + poly(Temperature, 2) + WorkDay"
    test = api.fit(reference / "r" / "electricity.csv", None, formula=formula, time="date")["metrics"]["test"]
    assert test["rmse"] < 0.7 * test["naive_rmse"]


def test_every_route_gives_a_what_if_for_the_next_step(api, stock):
    expected = np.hstack([figures(forecast(api, stock, [value])) for value in (31, 12)])
    answer = api.predict(stock, [{"temperature": 31}, {"temperature": 12}], interval="prediction")
    np.testing.assert_allclose(figures(answer), expected)
    assert answer["times"] == ["2023-07-21"] * 2
    query = {"model": stock["name"], "interval": "prediction"}
    scored = pd.read_csv(io.StringIO(api.post("/predict/batch", params=query, content="temperature\n31\n12\n").text))
    np.testing.assert_allclose(scored[["prediction", "lower", "upper"]].T, expected)
    tensor = {"name": "temperature", "shape": [2], "datatype": "FP64", "data": [31, 12]}
    inferred = ok(api.post(f"/v2/models/{stock['name']}/infer", json={"inputs": [tensor]}))
    np.testing.assert_allclose(inferred["outputs"][0]["data"], expected[0])
    held = ok(api.get("/forecast", params=query | {"temperature": 31, "horizon": 3}))
    assert held == forecast(api, stock, [31] * 3)


def test_a_prediction_for_another_step_than_the_next_is_refused(api, stock):
    def ways(date):
        row = {"temperature": 1, "date": date}
        yield api.get("/predict", params={"model": f"{stock['name']}@{stock['version']}"} | row)
        yield api.try_predict(stock, [row])
        yield api.try_predict(stock, [list(row.values())], columns=list(row))

    assert [ok(answer)["times"] for answer in ways("2023-07-21")] == [["2023-07-21"]] * 3
    assert all("2023-07-21" in problem(answer, 422, "wrong_time") for answer in ways("2023-12-25"))

    def infer(date):
        given = [("temperature", "FP64", 1), ("date", "BYTES", date)]
        inputs = [{"name": name, "datatype": kind, "shape": [1], "data": [value]} for name, kind, value in given]
        return api.post(f"/v2/models/{stock['name']}@{stock['version']}/infer", json={"inputs": inputs})

    assert ok(infer("2023-07-21"))["outputs"][0]["data"] == ok(next(ways("2023-07-21")))["predictions"]
    assert "2023-07-21" in ok(infer("2023-12-25"), 422)["error"]

    table, query = (
        "temperature,Date\n1,2023-07-21\n1,\n1,2023-12-25\n",
        {"model": f"{stock['name']}@{stock['version']}"},
    )
    scored = pd.read_csv(io.StringIO(api.post("/predict/batch", params=query, content=table).text))
    assert list(scored.prediction[:2]) == pytest.approx(2 * ok(next(ways("2023-07-21")))["predictions"])
    assert list(scored.error.str.contains("not 2023-07-21", na=False)) == [False, False, True]
    problem(api.try_predict(stock, [{"temperature": 1, "DATE": "2023-12-25"}]), 422, "wrong_time")
    assert ok(api.try_predict(stock, [{"temperature": 1, "dates": 3}]))["times"] == ["2023-07-21"]


def test_what_a_forecast_lacks_is_named(api, stock):
    assert "'temperature'" in problem(try_forecast(api, stock, horizon=3), 422, "missing_feature")
    assert "step 3" in problem(try_forecast(api, stock, [1, 2], horizon=3), 422, "missing_feature")
    assert "Row 2" in problem(try_forecast(api, stock, [1, None]), 422, "missing_feature")
    assert "1,000" in problem(try_forecast(api, stock, [20] * 1001), 422, "horizon_too_long")
    rows = [{"temperature": 1, "date": "2023-07-21"}, {"temperature": 1, "date": "2023-07-23"}]
    assert "2023-07-22" in problem(try_forecast(api, stock, rows=rows), 422, "wrong_time")
    api.import_line(name := unique(), 1)
    problem(api.get("/forecast", params={"model": name, "horizon": 1}), 422, "not_a_time_series")


@pytest.mark.parametrize(
    "fields", [{"target": "price", "features": ["temperature"]}, {"target": None, "formula": LAGGED}]
)
def test_observations_extend_the_series_as_a_refit_would(api, shuffled, fields):
    frame = prices()
    model, whole = api.fit(text(frame[:197]), time="date", **fields), api.fit(shuffled, time="date", **fields)
    problem(observe(api, model, frame[196:]), 422, "repeated_observations")
    problem(observe(api, model, frame[198:]), 422, "missing_periods")
    problem(observe(api, model, frame[197:].assign(price=1e6)), 422, "implausible_rows")
    ok(observe(api, model, frame[197:][::-1]), 201)
    np.testing.assert_allclose(figures(forecast(api, model, [31, 28])), figures(forecast(api, whole, [31, 28])))


def test_evaluation_goes_one_step_at_a_time_from_the_history(api, stock):
    later = prices().tail(1).copy()
    frame = pd.concat([later, prices(30, seed=5).assign(date=pd.date_range("2023-07-21", periods=30).astype(str))])
    scored = ok(api.post(f"/models/{stock['name']}/evaluate", json={"dataset": api.upload(text(frame[1:]))["id"]}))
    constant, lag, slope = estimates(stock).values()
    errors = frame.price - (constant + lag * frame.price.shift() + slope * frame.temperature)
    assert (scored["rows"], scored["rmse"]) == (30, pytest.approx(np.sqrt((errors**2).mean())))
    assert scored["naive_rmse"] <= np.sqrt((frame.price.diff() ** 2).mean()) + 1e-9


def test_exports_and_plots_work_or_are_refused(api, stock):
    path = f"/models/{stock['name']}"
    copy = ok(api.post("/models/import", json=ok(api.get(f"{path}/export?format=json")) | {"name": unique()}), 201)
    assert forecast(api, copy, [31, 28])["upper"] == forecast(api, stock, [31, 28])["upper"]
    assert "naive_rmse" in api.get(f"{path}/export?format=text").text
    for refused in ("export?format=sql", "export?format=onnx", "plots/fit", "diagnostics", "anova"):
        assert "time series" in problem(api.get(f"{path}/{refused}"), 422)
    drawn = api.get(f"{path}/plots/forecast").text
    assert all(word in drawn for word in ("history", "backtest", "forecast, 95%"))


def test_if_better_compares_backtests(api, shuffled):
    name = api.fit(shuffled, None, formula=LAGGED, time="date")["name"]
    worse = api.fit(shuffled, "price", time="date", name=name, promote="if_better")
    assert (worse["aliases"], worse["comparison"]["better"]) == ([], False)
    assert worse["comparison"]["candidate"] == pytest.approx(worse["metrics"]["test"]["rmse"], rel=0.05)


@pytest.mark.parametrize(
    "fields", [{"target": "price"}, {"target": None, "formula": "price ~ lag(price, 1) + month(date)"}]
)
def test_each_group_is_forecast_as_if_alone(api, fields):
    stores = {"north": prices(90, 1, "MS"), "south": prices(70, 2, "MS"), "new": prices(2, 3, "MS")}
    if "formula" not in fields:  # The automatic equation forecasts a series of any length.
        del stores["new"]
    frame = pd.concat(table.assign(store=name) for name, table in stores.items()).sample(frac=1, random_state=0)
    assert "group_by" in problem(api.try_fit(text(frame), time="date", **fields), 422, "repeated_time")
    model = api.fit(text(frame), time="date", group_by=["store"], **fields)
    fits = [api.fit(text(stores[name]), time="date", **fields) for name in ("north", "south")]
    alone = [forecast(api, one, horizon=3) for one in fits]
    every = forecast(api, model, horizon=3)
    np.testing.assert_allclose(figures(every), np.hstack(list(map(figures, alone))), rtol=1e-8)
    assert every["times"] == alone[0]["times"] + alone[1]["times"]
    assert every["groups"] == [{"store": "north"}] * 3 + [{"store": "south"}] * 3
    query = {"model": model["name"], "horizon": 3}
    assert ok(api.get("/forecast", params=query | {"store": "south"}))["predictions"] == every["predictions"][3:]
    assert api.predict(model, [{"store": "south"}])["predictions"] == pytest.approx(every["predictions"][3:4])
    refusal = problem(api.get("/forecast", params=query | {"store": "new"}), 422, "unknown_group")
    assert ("rows" in refusal) == ("new" in stores)
    assert "'stor'" in problem(api.get("/forecast", params=query | {"stor": "south"}), 422)
    assert "south" in api.get(f"/models/{model['name']}/plots/forecast?store=south").text
    assert "lag(price, 1)" in api.get(f"/models/{model['name']}/export?format=text&store=south").text
    problem(api.get(f"/models/{model['name']}/export?format=sql&store=south"), 422, "not_exportable")
    listed = ok(api.get(f"/models/{model['name']}/coefficients?store=south"))["items"]
    assert estimates({"coefficients": listed}) == pytest.approx(estimates(fits[1]))
    ok(observe(api, model, prices(60, 3, "MS")[2:].assign(store="new")), 201)
    assert ok(api.get("/forecast", params=query))["predictions"][3:] == pytest.approx(every["predictions"])


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"formula": "price ~ diff(price)"}, "target_as_feature", "lag"),
        ({"formula": "price ~ lag(price, 0)"}, "invalid_formula", "whole number"),
        ({"formula": "price ~ lag(price, 1)", "time": None}, "invalid_formula", "`time`"),
        ({"formula": "price ~ lag(log(temperature - 15), 1)"}, "invalid_value", "Data row"),
        ({"formula": "price ~ lag(price, 199)"}, "too_few_rows", "needs"),
        ({"target": "price", "time": "temperature"}, "irregular_time", "whole numbers"),
        ({"target": "price", "solver": "lasso"}, "not_for_time_series", "formula"),
        ({"target": "price", "missing": "impute"}, "not_for_time_series", "later rows"),
    ],
)
def test_refusals_name_their_cause(api, shuffled, fields, code, words):
    assert words in problem(api.try_fit(shuffled, **{"target": None, "time": "date"} | fields), 422, code)


@pytest.mark.parametrize(
    ("values", "expected"), [([4] * 9, 4), ([1, 2, 3, 4, 5, 6], 7), ([0, 0, 0, 6, 0] * 3 + [0, 3] + [0] * 9, 0.8)]
)
def test_short_constant_and_sparse_series_get_sensible_answers(api, values, expected):
    model = api.fit(as_csv({"t": range(10, 10 + len(values)), "y": values}), "y", time="t")
    answer = forecast(api, model, horizon=1)
    assert answer["predictions"] == pytest.approx([expected], abs=0.5)
    assert answer["lower"][0] >= 0
    assert json.dumps(answer["times"]) == f"[{10 + len(values)}]"


def test_an_input_is_held_to_its_own_groups_range(api):
    north, south = prices(60).assign(store="north", temperature=5.0), prices(60, seed=1).assign(store="south")
    dataset = api.upload(text(pd.concat([north, south])))
    name = api.fit(dataset, None, formula=LAGGED, time="date", group_by=["store"])["name"]
    for route in ("/predict", "/forecast"):
        for store, temperature, expected in (("north", 20, ["extrapolation"]), ("north", 5, []), ("south", 20, [])):
            rows = [{"store": store, "temperature": temperature}]
            for count in (1, 2):
                answer = ok(api.post(route, json={"model": name, "rows": rows * count}))
                assert [warning["code"] for warning in answer["warnings"]] == expected


@pytest.mark.parametrize("fields", [{"features": ["offer"]}, {"target": None, "formula": f"{LAGGED} + offer"}])
@pytest.mark.parametrize("route", ["/predict", "/forecast"])
def test_a_level_that_a_group_never_had_is_refused_there(api, fields, route):
    stores = [prices(60).assign(store=name, offer=list(offers) * 20) for name, offers in (("n", "bcb"), ("s", "abc"))]
    model = api.fit(text(pd.concat(stores)), time="date", group_by=["store"], **{"target": "price"} | fields)

    def ask(store):
        rows = [{"store": store, "offer": offer, "temperature": 20} for offer in "ba"]
        return api.post(route, json={"model": model["name"], "rows": rows})

    ok(ask("s"))
    assert re.search("2.*'a'.*'b', 'c'", problem(ask("n"), 422, "unknown_category"))


def test_inputs_that_almost_give_each_other_do_not_blow_up_the_backtest(api):
    """A panel, taken as one series: the year follows from the row and the firm, and each fold meets a new firm."""
    rng, (firm, year) = np.random.default_rng(0), np.divmod(np.arange(220), 20)
    invest = np.exp(6 - 0.4 * firm + 0.06 * year + rng.normal(0, 0.2, (11, 20)).cumsum(axis=1).ravel())
    table = {"row": range(220), "firm": [f"f{at}" for at in firm], "year": 1935 + year, "invest": invest}
    horizon = api.fit(table, "invest", time="row", features=["firm", "year"])["metrics"]["horizon"]
    assert horizon["rmse"] < invest.max()
