"""A series made of transactions. The oracle is the same series summed by pandas."""

import numpy as np
import pandas as pd
import pytest

from tests.api.test_calendars import case, fit, forecast, observe, send, warnings  # noqa: F401
from tests.support.client import ok, problem, unique


def shop(days=140):
    """Synthetic sales from 9 to 18, never on Sunday, of a product that sells daily and one that seldom does."""
    rng, count = np.random.default_rng(0), 30 * days
    seconds = 86_400 * rng.integers(0, days, count) + rng.integers(9 * 3600, 18 * 3600, count)
    rows = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(seconds), "s")})
    rows["product"], rows["y"] = np.where(rng.random(count) < 0.01, "slow", "fast"), rng.integers(1, 20, count)
    return rows[rows.date.dt.day_of_week < 6]


def by_day(rows, how):
    days = pd.bdate_range(rows.date.min().floor("D"), rows.date.max(), freq="C", weekmask="1111110")
    steps = rows.groupby(["product", rows.date.dt.floor("D")]).y.agg(how)
    filled = {
        name: own[name].reindex(days[days >= own[name].index[0]], fill_value=0)
        for name, own in steps.groupby("product")
    }
    return pd.concat(filled, names=["product", "date"]).reset_index()


def csv(rows):
    return rows.to_csv(index=False)


def assert_same_forecasts(api, *models):
    first, second = (forecast(api, model, horizon=8) for model in models)
    assert first["times"] == second["times"]
    assert first["predictions"] == pytest.approx(second["predictions"], 1e-6, 1e-9)


@pytest.mark.parametrize(("name", "daily"), [("transactions", 80), ("absent_zeros", 0.43)])
def test_the_cases(api, case, name, daily):  # noqa: F811
    model = fit(api, case(name), aggregate="sum")
    assert model["time"]["step"] == "day"
    assert np.mean(forecast(api, model, horizon=28)["predictions"]) == pytest.approx(daily, 0.25)


@pytest.mark.parametrize(("how", "target"), [("sum", "y"), ("count", None)])
def test_every_route_takes_raw_transactions(api, how, target):
    rows = shop()
    early, steps = rows.date < "2024-05-06", by_day(rows, how)
    model = fit(api, csv(rows[early]), target=target, aggregate=how, group_by=["product"])
    oracle = fit(api, csv(steps[steps.date < "2024-05-06"]), group_by=["product"])
    assert_same_forecasts(api, model, oracle)
    later = csv(rows[~early]), csv(steps[steps.date >= "2024-05-06"])
    scored, expected = (
        ok(send(api, one, "actuals", table), 201) for one, table in zip((model, oracle), later, strict=True)
    )
    assert (scored["rows"], scored["rows_dropped"], scored["rmse"]) == (24, 0, pytest.approx(expected["rmse"]))
    evaluated = ok(api.post(f"/models/{model['name']}/evaluate", json={"dataset": api.upload(later[0])["id"]}))
    assert evaluated["rmse"] == pytest.approx(expected["rmse"])
    observe(api, model, later[0])
    observe(api, oracle, later[1])
    assert_same_forecasts(api, model, oracle)
    problem(send(api, model, "observations", later[0], wait=100), 422, "repeated_observations")
    refit = {"dataset": api.upload(csv(rows))["id"], "promote": "if_better"}
    ok(api.post(f"/models/{model['name']}/refit", json=refit, params={"wait": 100}), 201)
    assert_same_forecasts(api, model, oracle)


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_an_incomplete_step_waits_for_its_other_rows(api, how):
    rows = shop().query("product == 'fast'")
    early = rows.date < "2024-05-09"
    model = fit(api, csv(rows[early]), aggregate=how, step="week")
    assert model["time"]["next"] == "2024-05-06"
    assert "2024-05-06" in warnings(model, "partial_step")
    whole = fit(api, csv(rows), aggregate=how, step="week")
    weeks = rows.groupby(rows.date.dt.to_period("W").dt.start_time).y.agg(how).reset_index()
    expected = ok(send(api, fit(api, csv(weeks[:-2])), "actuals", weeks[-2:]), 201)
    assert ok(send(api, model, "actuals", rows[~early]), 201)["rmse"] == pytest.approx(expected["rmse"])
    assert not warnings(observe(api, model, rows[~early]), "partial_step")
    assert_same_forecasts(api, model, whole)


def test_inputs_are_averaged_and_a_category_takes_its_commonest_level(api):
    rng, rows = np.random.default_rng(1), shop(60)
    day = rows.date.dt.day_of_year.to_numpy()
    rows["price"] = rng.uniform(1, 2, 99)[day] + rng.normal(0, 0.1, len(rows))
    rows["sky"] = np.where((day % 3 == 0) ^ (rng.random(len(rows)) < 0.1), "wet", "dry")
    steps = rows.groupby(rows.date.dt.floor("D")).agg({"y": "sum", "price": "mean", "sky": lambda own: own.mode()[0]})
    request = {"target": None, "formula": "y ~ lag(y) + price + sky"}
    models = fit(api, csv(rows), aggregate="sum", **request), fit(api, csv(steps.reset_index()), **request)
    ours, expected = ([term["estimate"] for term in model["coefficients"]] for model in models)
    assert ours == pytest.approx(expected)


def test_a_stray_and_a_mistyped_transaction_are_named_and_make_no_zeros(api):
    odd = pd.DataFrame({"date": pd.to_datetime(["2024-03-03", "2042-02-01"]), "product": "fast", "y": 5})
    model = fit(api, csv(pd.concat([shop(), odd])), aggregate="sum")
    assert all(day in warnings(model, "unusual_value") for day in ("Sunday 2024-03-03", "2042-02-01"))
    assert_same_forecasts(api, model, fit(api, csv(shop()), aggregate="sum"))


@pytest.mark.parametrize(
    ("days", "step", "slips"),
    [
        (7, "day", ["2042-01-03"]),
        (60, "day", ["2025-02-03"]),
        (60, "day", ["2024-03-12"]),
        (20, "hour", ["1900-01-01", "1970-01-01", "2014-01-02", "2023-01-03", "2204-01-04", "9999-12-31"]),
    ],
)
def test_slips_in_dates_are_left_out_however_few_the_other_steps(api, days, step, slips):
    rows = csv(shop(days))
    model = fit(api, rows + "".join(f"{day} 10:00:00,fast,5\n" for day in slips), aggregate="sum", step=step)
    assert slips[-1] in warnings(model, "unusual_value")
    assert_same_forecasts(api, model, fit(api, rows, aggregate="sum", step=step))


def test_days_that_are_lost_within_a_step_are_neither_scored_nor_learned(api):
    rows = shop(245)
    model, late = fit(api, csv(rows[rows.date < "2024-08-08"]), aggregate="sum", step="month"), rows.date > "2024-08-20"
    problem(send(api, model, "actuals", rows[late]), 422, "no_usable_rows")
    assert "12 days" in problem(send(api, model, "observations", rows[late], wait=100), 422, "missing_periods")


def test_a_product_with_no_whole_step_yet_stops_no_other(api):
    rows, request = shop(), {"aggregate": "sum", "step": "week", "group_by": ["product"]}
    early = rows.date < "2024-05-09"
    model = fit(api, csv(rows[early]) + "2024-05-08 10:00:00,new,5\n2042-05-08 10:00:00,slip,5\n", **request)
    assert model["time"]["next"] == "2024-05-06"
    assert_same_forecasts(api, model, fit(api, csv(rows[early]), **request))
    observe(api, model, rows[~early])
    assert forecast(api, model, product="new")["times"] == ["2024-05-20"]


def test_a_new_product_is_not_held_to_the_range_of_two_rows(api):
    rows = "date,product,y\n" + "".join(f"2024-01-{day:02},old,{10 + day % 3}\n" for day in range(1, 21))
    model = fit(api, rows + "2024-01-19,new,8.2\n2024-01-20,new,8.5\n", aggregate="mean", group_by=["product"])
    problem(send(api, model, "observations", "date,product,y\n2024-01-21,new,900\n", wait=100), 422, "implausible_rows")
    assert observe(api, model, "date,product,y\n2024-01-21,new,12\n")["time"]["last"] == "2024-01-21"


def test_a_lost_week_does_not_become_zeros_unasked(api):
    rows = shop()
    model, late = (
        fit(api, csv(rows[rows.date < "2024-05-06"]), aggregate="sum", window=60),
        rows[rows.date > "2024-05-13"],
    )
    problem(send(api, model, "observations", late, wait=100), 422, "missing_periods")
    updated = observe(api, model, late, force=True)
    assert "count as zero" in warnings(updated, "missing_periods")
    assert updated["time"]["first"] == "2024-03-11"
    whole = fit(api, csv(pd.concat([rows[rows.date < "2024-05-06"], late])), aggregate="sum")
    assert "between 2024-05-04 and 2024-05-13" in warnings(whole, "missing_periods")


def test_a_copy_goes_on_from_its_incomplete_step_under_its_where(api):
    rows, request = shop(), {"aggregate": "sum", "step": "week", "where": "product == 'fast'"}
    model = fit(api, csv(rows[rows.date < "2024-05-09"]), **request)
    exported = api.get(f"/models/{model['name']}/export", params={"format": "json"}).json()
    copy = ok(api.post("/models/import", json=exported | {"name": unique()}), 201)
    observe(api, copy, rows[rows.date >= "2024-05-09"])
    assert_same_forecasts(api, copy, fit(api, csv(rows), **request))
