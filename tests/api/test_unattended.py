"""A nightly job with nobody watching, on the cases in ../shared/cases/judging and on synthetic rows."""

import numpy as np
import pandas as pd
import pytest

from tests.api.test_performance import line, performance, send, try_send
from tests.support.client import ok, problem, unique


@pytest.fixture(scope="module")
def case(reference):
    return lambda name: pd.read_csv(reference.parent / "cases" / "judging" / f"{name}.csv")


@pytest.fixture(scope="module")
def demand(reference):
    """Daily, with its columns named `day` and `y`."""
    frame = pd.read_csv(reference / "demand" / "victoria.csv")
    return frame.iloc[:, :2].set_axis(["day", "y"], axis=1)


def csv(frame):
    return frame.to_csv(index=False)


def warnings(answer):
    return {notice["code"]: notice["message"] for notice in answer["warnings"]}


def refit(api, name, table=None, **body):
    body |= {} if table is None else {"dataset": api.upload(csv(table))["id"]}
    return ok(api.post(f"/models/{name}/refit", params={"wait": 100}, json=body), 201)


def forecast(api, name, **query):
    return ok(api.get("/forecast", params={"model": name, "horizon": 1} | query))


@pytest.mark.parametrize("promote", [None, "if_better", True])
def test_a_shuffled_table_goes_live_only_if_the_caller_insists(api, case, promote):
    name = api.fit(csv(case("good")), "y")["name"]
    job = refit(api, name, case("good_shuffled"), promote=promote)
    assert job["promoted"] == (promote is True)
    assert promote is True or "explains 0% of" in warnings(job)["not_promoted"]


@pytest.mark.parametrize("promote", [None, "if_better"])
def test_a_series_that_ends_in_zeros_is_held_back_and_the_rows_are_named(api, demand, promote):
    name = api.fit(csv(demand), "y", time="day")["name"]
    before = forecast(api, name)
    job = refit(api, name, demand.assign(y=demand["y"].where(demand.index < len(demand) - 10, 0)), promote=promote)
    assert not job["promoted"]
    assert f"10 rows, from {demand['day'].iloc[-10]} to {demand['day'].iloc[-1]}" in warnings(job)["not_promoted"]
    assert forecast(api, name) == before
    # Nor does it get in as an update, unless that is forced.
    days = pd.date_range(demand["day"].iloc[-1], periods=11)[1:].strftime("%F")
    sent = try_send(api, name, {"day": days, "y": [0] * 10}, "observations")
    assert sent.status_code == 422 or not sent.json()["promoted"]
    assert forecast(api, name) == before
    assert send(api, name, {"day": days, "y": [0] * 10}, "observations", force=True)["promoted"]


def test_the_dates_of_an_uploaded_table_guard_a_model_that_is_no_series(api):
    rows = pd.DataFrame(line(0, 300, shift=100) | {"day": pd.date_range("2024-01-01", periods=100).repeat(3)})
    name = api.fit(csv(rows), "y", features=["x"])["name"]
    broken = {
        "the last 9 rows, from 2024-04-07": rows.assign(y=rows["y"].where(rows.index < 291, 0)).sort_values("x"),
        "its 'day' runs to 2024-03-20, against 2024-04-09": rows[:240],
        "its 'y' runs from 10": rows.assign(y=100 * rows["y"]),
    }
    for reason, table in broken.items():
        assert reason in warnings(refit(api, name, table))["not_promoted"]
    zeros = line(1, 20, shift=100)
    zeros["y"][10:] = 0
    assert "is 0 here and in the 4 rows before" in problem(try_send(api, name, zeros, "observations"), 422)
    assert refit(api, name, rows.assign(y=rows["y"] + 500))["promoted"]


def transactions(days):
    rng = np.random.default_rng(0)
    moments = np.datetime64("2024-01-01T00:00") + np.sort(rng.integers(days * 1440, size=days * 40))
    return pd.DataFrame(
        {"day": moments, "shop": rng.choice(["a", "b"], len(moments)), "y": rng.gamma(2, 5, len(moments))}
    )


@pytest.mark.parametrize("kind", ["one", "grouped", "summed", "counted"])
def test_a_refit_of_a_series_keeps_what_it_has_observed(api, demand, kind):
    rows, asked = demand, {"time": "day"}
    if kind == "grouped":
        rows = pd.concat([demand.assign(shop="b"), demand.assign(shop="a", y=demand["y"] / 2)]).sort_values("day")
    elif kind != "one":
        rows, asked = transactions(150), asked | {"step": "1 day", "aggregate": "sum" if kind == "summed" else "count"}
    asked |= {} if kind == "one" else {"group_by": ["shop"]}
    days = pd.to_datetime(rows["day"]).dt.normalize()
    age = (days.max() - days).dt.days
    name = api.fit(csv(rows[age >= 30]), "y", **asked)["name"]
    send(api, name, csv(rows[age < 30]), "observations")
    whole = forecast(api, api.fit(csv(rows), "y", **asked)["name"])
    for table in (None, rows[age >= 10], None):
        job = refit(api, name, table)
        assert job["promoted"]
        assert "observations_kept" in warnings(job)
        found = forecast(api, name)
        assert (found["times"], found["predictions"]) == (whole["times"], pytest.approx(whole["predictions"]))
    # A fit that is no refit would go back in time.
    job = ok(api.try_fit(csv(rows[age >= 30]), "y", name=name, **asked), 201)
    assert "ends earlier" in warnings(job)["not_promoted"]


def test_an_observation_is_judged_by_the_error_that_is_expected(api, case):
    name = api.fit(csv(case("index")), "y", time="t")["name"]
    refused = problem(try_send(api, name, csv(case("index_zero")), "observations"), 422, "implausible_rows")
    assert "times the expected error" in refused
    # A fall of 7% in a day has happened.
    assert send(api, name, {"t": ["2015-12-02"], "y": [1950]}, "observations")["promoted"]

    name, slip = api.fit(line(0, 200), "y")["name"], line(1, 20)
    slip["y"][7] += 40
    assert "Data row 8" in problem(try_send(api, name, slip, "observations"), 422, "implausible_rows")
    assert send(api, name, line(2, 20, shift=40), "observations")["promoted"]


@pytest.mark.parametrize(
    ("old", "new", "solver"), [("counts", "counts_all_zero", "poisson"), ("amounts", "amounts_down", "gamma")]
)
def test_targets_that_fall_are_stale_though_the_errors_do_not_grow(api, case, old, new, solver):
    name = api.fit(csv(case(old)), "y", solver=solver)["name"]
    assert send(api, name, csv(case(new)[:50]))["stale"]
    verdict = performance(api, name)
    assert "Predictions are too high" in verdict["reason"]
    assert "grown" not in verdict["reason"] or verdict["recent"]["rmse"] > verdict["expected_rmse"]


def test_a_slow_seller_that_has_not_changed_is_not_stale(api, case):
    old = case("rare_sales")
    name = api.fit(csv(old), old.columns[-1], time=old.columns[0])["name"]
    assert not any(send(api, name, csv(case("rare_sales_next")[at : at + 20]))["stale"] for at in range(0, 100, 20))


def test_rows_that_cannot_be_scored_count(api):
    name = api.fit(line(0, 200) | {"g": ["a", "b"] * 100}, "y")["name"]
    assert send(api, name, line(1, 200) | {"g": ["a"] * 10 + ["c"] * 190})["stale"]
    assert "190 of the last 200 rows could not be scored: most have a level" in performance(api, name)["reason"]
    assert not send(api, name, line(2, 100) | {"g": ["a"] * 100})["stale"]
    # Rows whose outcome is still to come are no fault of the model's.
    pending = line(3, 200) | {"g": ["a"] * 200}
    assert not send(api, name, pending | {"y": [*pending["y"][:10], *[""] * 190]})["stale"]


@pytest.mark.parametrize("count", [300, 20_000])
def test_rows_that_it_has_had_neither_count_twice_nor_clear_an_alarm(api, count):
    training, calm, few = line(0, count), line(1, 150), line(2, 3, shift=10)
    name = api.fit(training, "y")["name"]
    send(api, name, calm)
    assert not any(send(api, name, few)["stale"] for _ in range(12))
    assert send(api, name, line(3, 50, shift=10))["stale"]
    before = performance(api, name)
    for again in (training, {column: values[:250] for column, values in training.items()}, calm):
        record = send(api, name, again)
        assert (record["stale"], record["rows"]) == (True, len(again["y"]))
    assert performance(api, name)["recent"] == before["recent"]
    assert not send(api, name, line(4, 400))["stale"]


def test_rows_that_are_alike_by_chance_all_count(api):
    def rows(seed, count):
        rng = np.random.default_rng(seed)
        return {"x": (x := rng.integers(3, size=count)), "y": x + rng.integers(3, size=count)}

    name = api.fit(rows(0, 300), "y")["name"]
    for seed in (1, 2, 2):
        send(api, name, rows(seed, 30))
    assert performance(api, name)["recent"]["rows"] == 60


def test_a_series_that_gets_only_actuals_says_that_it_is_behind(api, demand):
    name, last = unique(), demand[-5:]
    api.fit(csv(demand[:-5]), "y", time="day", name=name)
    send(api, name, csv(demand[-50:-5]))
    assert "series_behind" not in warnings(forecast(api, name))
    send(api, name, csv(last))
    for answer in (forecast(api, name), ok(api.get("/predict", params={"model": name}))):
        assert f"its rows up to {last['day'].iloc[-1]}" in warnings(answer)["series_behind"]
    send(api, name, csv(last), "observations")
    assert "series_behind" not in warnings(forecast(api, name))
    assert performance(api, name)["recent"]["rows"] == 5
