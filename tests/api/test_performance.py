"""Keeping score over HTTP, on synthetic rows."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sqlalchemy import make_url

from service.jobs.context import TaskContext
from service.jobs.tasks.performance import score_actuals
from service.settings import Settings
from service.store.performance import forget_records
from service.tabular.options import ReadOptions
from tests.support.client import as_body, ok, problem, unique
from tests.support.postgres import postgres_binaries

MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "monitoring.md").read_text()


def line(seed, rows, shift=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows)
    return {"x": x, "y": 3 + 2 * x + shift + rng.normal(size=rows)}


def try_send(api, model, table, route="actuals", key=None, **query):
    query |= {"wait": 100} if route == "observations" else {}
    headers = {"Idempotency-Key": key} if key else {}
    return api.post(f"/models/{model}/{route}", params=query, content=as_body(table), headers=headers)


def send(*arguments, **options):
    return ok(try_send(*arguments, **options), 201)


def performance(api, model, **query):
    return ok(api.get(f"/models/{model}/performance", params=query))


def gauge(api, name):
    return re.findall(rf'^fitline_model_stale{{model="{name}"}} (.*)$', api.get("/metrics").text, re.MULTILINE)


def test_a_record_agrees_with_statsmodels_and_counts_once(each_site):
    api, old, new = each_site.processes[0].api, line(0, 200), line(1, 50, shift=0.5)
    name = api.fit(old, "y")["name"]
    fitted = sm.OLS(old["y"], sm.add_constant(old["x"])).fit()
    before = performance(api, name)
    assert (before["items"], before["recent"], before["stale"]) == ([], None, False)
    assert before["expected_rmse"] == pytest.approx(np.sqrt(fitted.scale * (1 + 2 / 200)))

    new["x"][:2], key = (-1, 11), unique()
    truth = fitted.get_prediction(sm.add_constant(new["x"])).summary_frame()
    errors = new["y"] - truth["mean"]
    figures = {
        "rows": 50,
        "rmse": np.sqrt((errors**2).mean()),
        "mae": errors.abs().mean(),
        "bias": errors.mean(),
        "coverage": ((truth.obs_ci_lower <= new["y"]) & (new["y"] <= truth.obs_ci_upper)).mean(),
        "out_of_range": ((new["x"] < old["x"].min()) | (new["x"] > old["x"].max())).mean(),
    }
    table = as_body(new) + "5,\n"
    record = send(api, name, table, key=key)
    assert {figure: record[figure] for figure in figures} == pytest.approx(figures)
    assert (record["rows_dropped"], record["version"], record["source"]) == (1, 1, "actuals")
    assert send(api, name, table, key=key) == record
    problem(try_send(api, name, old, key=key), 422, "idempotency_key_reused")
    found = performance(api, name)
    assert (found["items"], found["version"]) == ([record], 1)
    assert found["recent"]["rmse"] == record["rmse"]
    kept = "SELECT rows, rmse FROM performance WHERE model = :name"
    assert each_site.sql(kept, name=name) == [(50, record["rmse"])]

    send(api, name, new, "observations")
    assert performance(api, name)["items"][0]["rmse"] == record["rmse"]
    each_site.sql("UPDATE performance SET at = '2020-01-01 00:00:00' WHERE seq = :id", id=record["id"])
    with each_site.store.database.write() as connection:
        forget_records(connection, 400)
    ok(api.delete(f"/models/{name}@1"), 204)
    assert [item["source"] for item in performance(api, name)["items"]] == ["observations"]
    assert gauge(api, name) == ["0.0"]
    ok(api.delete(f"/models/{name}"), 204)
    assert (
        each_site.sql(kept, name=name) == each_site.sql("SELECT 1 FROM verdicts WHERE model = :name", name=name) == []
    )


def test_the_verdict_follows_updates_and_starts_afresh_with_a_refit(api):
    dataset = api.upload(line(0, 200))
    name = api.fit(dataset, "y")["name"]
    expected = performance(api, name)["expected_rmse"]
    send(api, name, line(1, 20), "observations")
    send(api, name, line(2, 20), "observations")
    problem(try_send(api, name, line(2, 20), "observations"), 422, "repeated_observations")
    problem(try_send(api, name, {"x": [1], "y": [1e6]}, "observations"), 422, "implausible_rows")
    assert (len(performance(api, name)["items"]), gauge(api, name)) == (2, ["0.0"])

    for seed in range(3, 7):
        send(api, name, line(seed, 40, shift=8), "observations")
        found = performance(api, name, limit=1)
        assert (found["stale"], found["expected_rmse"], gauge(api, name)) == (True, expected, ["1.0"])
    assert (found["version"], found["items"][0]["version"], found["recent"]["rows"]) == (7, 6, 120)
    assert "too low" in found["reason"]
    assert len(performance(api, name, cursor=found["next_cursor"])["items"]) == 5
    assert not performance(api, f"{name}@2")["stale"]
    picture = api.get(f"/models/{name}/plots/performance").text
    assert all(word in picture for word in (">stale<", ">expected<", "RMSE of y"))

    newer = line(7, 200, shift=8)
    api.upload(newer | {"z": np.sin(newer["x"])}, name=dataset["name"])
    job = ok(api.post(f"/models/{name}/refit", params={"wait": 100}), 201)
    refitted = ok(api.get(f"/models/{name}"))
    assert (job["promoted"], refitted["version"], refitted["features"]) == (True, 8, ["x"])
    assert refitted["coefficients"][1]["estimate"] == pytest.approx(np.polyfit(newer["x"], newer["y"], 1)[0])
    found = performance(api, name)
    assert (found["stale"], found["recent"], len(found["items"]), gauge(api, name)) == (False, None, 6, ["0.0"])


def test_a_refit_takes_a_dataset_and_promote(api):
    dataset = api.upload(line(0, 50))
    name = api.fit(dataset, "y", solver="ridge", options={"alpha": 3.0}, promote=False)["name"]

    def refit(model, **body):
        return api.post(f"/models/{model}/refit", params={"wait": 100} | body.pop("query", {}), json=body)

    assert not ok(refit(f"{name}@1"), 201)["promoted"]
    assert ok(refit(f"{name}@1", query={"promote": "true"}), 201)["promoted"]
    other = api.upload(line(1, 60))
    assert not ok(refit(name, dataset=other["name"], promote=False), 201)["promoted"]
    made = ok(api.get(f"/models/{name}@4"))
    assert (made["dataset"], made["solver"], made["options"]["alpha"]) == (other["id"], "ridge", 3)
    ok(api.put(f"/models/{name}/aliases/live", json={"version": 1}))
    assert ok(refit(name), 201)["promoted"]
    ok(api.delete(f"/datasets/{dataset['id']}"), 204)
    assert "Name another" in problem(refit(name), 404, "dataset_not_found")
    problem(refit(api.import_line(unique(), 2)["name"]), 422, "no_request")


def test_an_imported_line_learns_what_is_usual_from_its_first_rows(api):
    name = api.import_line(unique(), 2, 3)["name"]
    problem(try_send(api, name, {"x": [1, 2], "y": ["", ""]}), 422, "no_usable_rows")
    assert [send(api, name, line(shift, 60, shift))["stale"] for shift in (0, 4)] == [False, True]


def test_a_classifier_is_scored_by_log_loss_whatever_the_order_of_its_rows(api):
    def labelled(seed, flip=False):
        rows = line(seed, 300)
        return pd.DataFrame({"x": rows["x"], "y": np.where((rows["y"] > 13) != flip, "b", "a")})

    name = api.fit(labelled(0).to_csv(index=False), "y")["name"]
    new = labelled(1).sort_values("y")
    chances = np.array([row["b"] for row in api.predict(name, [{"x": x} for x in new.x])["probabilities"]])
    right = np.where(new.y == "b", chances, 1 - chances)
    record = send(api, name, new.to_csv(index=False))
    assert (record["log_loss"], record["accuracy"]) == pytest.approx((-np.log(right).mean(), (right > 0.5).mean()))
    assert (record["rmse"], record["stale"]) == (None, False)
    assert send(api, name, labelled(2, flip=True)[:20].to_csv(index=False))["stale"]
    assert "log loss" in performance(api, name)["reason"]


def test_a_log_target_is_scored_and_expected_in_its_own_units(api):
    old, new = ({"x": rows["x"], "y": np.exp(rows["y"] / 10)} for rows in (line(0, 500), line(1, 5_000)))
    name = api.fit(old, None, formula="log(y) ~ x")["name"]
    predicted = np.exp(np.polyval(np.polyfit(old["x"], np.log(old["y"]), 1), new["x"]))
    record = send(api, name, new)
    assert record["rmse"] == pytest.approx(np.sqrt(((new["y"] - predicted) ** 2).mean()))
    found = performance(api, name)
    assert (found["expected_rmse"], found["stale"]) == (pytest.approx(record["rmse"], rel=0.1), False)


def test_the_worst_groups_are_those_furthest_from_their_own_fit(api):
    def stores(seed, each, shift=0):
        rows, store = line(seed, 4 * each), np.repeat(["big", "b", "c", "d"], each)
        return rows | {"store": store, "y": rows["y"] * np.where(store == "big", 100, 1) + shift * (store == "c")}

    name = api.fit(stores(0, 60), "y", group_by=["store"])["name"]
    send(api, name, stores(1, 30))
    assert performance(api, name)["worst_groups"] == []
    assert send(api, name, {"x": [1, 1], "y": [5, 5], "store": ["b", "a"]}, "observations")["promoted"]
    assert performance(api, name)["items"][0]["rows_dropped"] == 1
    send(api, name, stores(2, 30, shift=6), "observations")
    (worst,) = performance(api, name)["worst_groups"]
    assert (worst["group"], worst["rows"], worst["bias"]) == ({"store": "c"}, 60, pytest.approx(3, abs=0.6))


def test_a_series_is_scored_one_step_ahead_beside_the_naive_forecast(api):
    y = np.random.default_rng(0).normal(size=103).cumsum()
    name = api.fit({"t": range(100), "y": y[:100]}, None, formula="y ~ lag(y, 1)", time="t")["name"]
    forecasts = np.polyval(np.polyfit(y[:99], y[1:100], 1), y[99:102])
    for step, forecast in enumerate(forecasts, 100):
        record = send(api, name, {"t": [step], "y": [y[step]]})
        assert (record["bias"], record["naive_rmse"]) == pytest.approx((y[step] - forecast, abs(y[step] - y[step - 1])))
    assert "steps before" in problem(try_send(api, name, {"t": [110], "y": [0]}), 422, "no_usable_rows")


def test_tables_that_are_scored_at_once_all_keep_their_lags(sqlite_site, api):
    y, stores = np.random.default_rng(0).normal(size=(3, 65)).cumsum(axis=1), "abc"
    table = {"store": np.repeat(list(stores), 60), "t": np.tile(range(60), 3), "y": y[:, :60].ravel()}
    name = api.fit(table, None, formula="y ~ lag(y, 1) + lag(y, 2)", time="t", group_by=["store"])["name"]
    context, source = TaskContext(Settings(data_dir=sqlite_site.data_dir), print, print), sqlite_site.folder / name
    for day in range(60, 65):
        scored = []
        for at, store in enumerate(stores):
            source.write_text(as_body({"store": [store], "t": [day], "y": [y[at, day]]}))
            scored.append(score_actuals(context, name, 1, source, ReadOptions()))
        for at, new in enumerate(scored):
            fit = sm.OLS(y[at, 2:60], np.column_stack([np.ones(58), y[at, 1:59], y[at, :58]])).fit()
            forecast = fit.params @ [1, y[at, day - 1], y[at, day - 2]]
            assert context.store.performance.add(new, 1, None).bias == pytest.approx(y[at, day] - forecast)
    assert len(context.store.performance.monitor(name, 1).lags.cells) == 3 * 2 * 4
    context.store.close()


def test_rows_scored_during_an_update_count_for_the_version_that_it_makes(sqlite_site, api):
    name = api.fit(line(0, 200), "y")["name"]
    (source := sqlite_site.folder / name).write_text(as_body(line(1, 30, shift=5)))
    context = TaskContext(Settings(data_dir=sqlite_site.data_dir), print, print)
    new = score_actuals(context, name, 1, source, ReadOptions())
    context.store.close()
    send(api, name, line(2, 5), "observations")
    sqlite_site.store.performance.add(new, 1, None)
    found = performance(api, name)
    assert (found["version"], found["stale"], found["recent"]["rows"]) == (2, True, 35)


def test_the_manuals_lines_take_a_dataframe_and_give_one_back(sqlite_site, api):
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    names = {}
    exec(
        code.replace("http://localhost:8000", sqlite_site.processes[0].url).replace("600", "600, trust_env=False"),
        names,
    )
    old, frame = line(0, 100), pd.DataFrame(line(1, 30), index=range(500, 530))
    name = api.fit(old, "y")["name"]
    with names["fitline"]:
        predicted, records = names["predict"](name, frame)["prediction"], names["record"](name, frame)
    np.testing.assert_allclose(predicted, np.polyval(np.polyfit(old["x"], old["y"], 1), frame.x))
    assert records.bias.tolist() == pytest.approx([(frame.y - predicted).mean()])


def test_the_manuals_nightly_job_refits_a_stale_model(sqlite_site, api, postgres):
    (script,) = re.findall(r"```sh\n(set -euo.*?)```", MANUAL, re.DOTALL)
    old, url = line(0, 100), make_url(postgres.new_database()).set(drivername="postgresql")
    name = api.fit({"temperature": old["x"], "price": old["y"]}, "price")["name"]
    setup = f"""
        curl() {{ command curl --noproxy '*' "$@"; }}
        psql() {{ {postgres_binaries() / "psql"} '{url.render_as_string(False)}' "$@"; }}
        psql -c 'CREATE TABLE sales AS SELECT current_date - 1 - n / 30 AS day, n % 10 AS temperature,
                 20 + 2 * (n % 10) + sin(n) AS price FROM generate_series(0, 119) AS n'
    """
    script = script.replace("localhost:8000", sqlite_site.processes[0].url).replace("stock", name)
    run = subprocess.run(["bash", "-c", setup + script], env=os.environ | {"KEY": ""}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert api.predict(name, [{"temperature": 0}])["predictions"] == pytest.approx([20], abs=0.2)
    assert [item["stale"] for item in performance(api, name)["items"]] == [True]


def test_the_manuals_nightly_job_moves_a_series_on(sqlite_site, api, postgres):
    first, (script,) = (
        MANUAL[MANUAL.index("set -euo") :].splitlines()[:2],
        re.findall(r"```sh\n(fitline .*?)```", MANUAL, re.DOTALL),
    )
    old, url = line(0, 100), make_url(postgres.new_database()).set(drivername="postgresql")
    rows = {
        "day": pd.date_range(end="2024-05-30", periods=100).strftime("%F"),
        "temperature": old["x"],
        "price": old["y"],
    }
    name = api.fit(rows, "price", time="day", features=["temperature"])["name"]
    setup = f"""
        curl() {{ command curl --noproxy '*' "$@"; }}
        psql() {{ {postgres_binaries() / "psql"} '{url.render_as_string(False)}' "$@"; }}
        psql -c "CREATE TABLE sales AS SELECT date '2024-05-31' AS day, 5 AS temperature, 13 AS price"
    """
    script = "\n".join([*first, script]).replace("current_date", "date '2024-06-01'").replace("stock", name)
    script = script.replace("localhost:8000", sqlite_site.processes[0].url)
    run = subprocess.run(["bash", "-c", setup + script], env=os.environ | {"KEY": ""}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert api.predict(name, [{"temperature": 0}])["times"] == ["2024-06-01"]
