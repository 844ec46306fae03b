"""Requests with default settings that once gave a confident wrong answer."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.support.client import as_body, ok, problem, unique


@pytest.fixture
def case(reference):
    return lambda name: reference.parent / "cases" / "defaults" / f"{name}.csv"


def terms(model, field="estimate"):
    return {entry["term"]: entry[field] for entry in model["coefficients"]}


def warnings(answer):
    return {warning["code"]: warning["message"] for warning in answer["warnings"]}


@pytest.mark.parametrize(
    ("name", "left_out", "term", "slope"),
    [
        ("row_number", "Id", "x", 2.0042),
        ("numeric_id", "customer_id", "x", 2.0042),
        ("pandas_reread_index", "Unnamed: 0", "x", 2.0042),
        ("sorted_with_id", "id", "x0", 2.063),
        ("row_number_beside_date", "record", "day", 0.4812),
        ("near_unique_names", "model", "x", 2.0042),
        ("mixed_ticket", "ticket", "x", 2.0042),
    ],
)
def test_a_column_that_names_rows_is_left_out_by_name(api, case, name, left_out, term, slope):
    job = ok(api.try_fit(case(name), "y"), 201)
    assert f"'{left_out}' was left out" in "".join(warnings(job).values())
    assert terms(ok(api.get(f"/models/{job['model']}")))[term] == pytest.approx(slope, abs=5e-4)


def test_a_counter_that_is_data_stays_and_named_features_are_used_as_named(api):
    rng = np.random.default_rng(0)
    table = {"x": range(1, 201), "year": range(1801, 2001), "id": rng.permutation(200)}
    dataset = api.upload(table | {name: rng.normal(size=200) for name in "abcy"})
    assert api.fit(dataset, "y")["features"] == ["x", "year", "a", "b", "c"]
    assert api.fit(dataset, "y", exclude=["Year", "b"])["features"] == ["x", "a", "c"]
    assert api.fit(dataset, "y", features=["id"])["features"] == ["id"]
    problem(api.try_fit(dataset, "y", exclude=["d"]), 422, "unknown_column")


def test_gaps_cost_at_most_a_quarter_of_the_rows(api, case):
    model = api.fit(case("na_is_a_level"), "y")
    assert model["metrics"]["train"]["rows"] >= 9
    assert "'fireplace'" in warnings(model)["sparse_column"]
    rng = np.random.default_rng(0)
    together = {name: [None] * 10 + rng.normal(size=90).tolist() for name in "abcdef"}
    model = api.fit(together | {"g": rng.normal(size=70).tolist() + [None] * 30, "y": rng.normal(size=100)}, "y")
    assert (model["features"], model["rows_dropped"]) == (list("abcdef"), 10)


def test_auto_classifies_yes_and_no(api, case):
    model = api.fit(case("yes_no_target"), "left")
    assert (model["solver"], api.predict(model, [{"x": 1}, {"x": 12}])["predictions"]) == ("logistic", ["No", "Yes"])


def test_auto_penalises_classes_that_the_features_separate(api):
    table = {"x": [1, 2, 3, 7, 8, 9], "y": list("aaabbb")}
    model, asked = api.fit(table, "y"), api.fit(table, "y", solver="logistic", options={"alpha": 1})
    assert terms(model) == terms(asked)
    assert "separate" in warnings(model)["penalised"]


def test_a_leak_is_named_and_gets_no_tests(api, case):
    copy = api.fit(case("target_copy"), "price")
    assert "'price_cents'" in warnings(copy)["target_leak"]
    assert terms(copy)["x"] == pytest.approx(2.0042, abs=5e-4)
    parts = api.fit(case("target_parts"), "total")
    assert "'walk_in', 'booked'" in warnings(parts)["target_leak"]
    assert set(terms(parts, "p_value").values()) == {parts["metrics"]["train"]["f_p_value"]} == {None}
    rng = np.random.default_rng(0)
    table = {name: rng.integers(0, 99, 300) for name in ("casual", "temp", "hum", "wind", "registered")}
    rentals = api.fit(table | {"cnt": table["casual"] + table["registered"]}, "cnt")
    assert rentals["features"] == ["temp", "hum", "wind"]


def test_a_job_carries_the_dataset_s_warnings_about_the_columns_that_it_uses(api):
    dataset = api.upload("a,b,y\n1%,$1,3\n2%,$4,5\n4%,$2,8\n5%,$9,9\n")
    job = ok(api.try_fit(dataset, "y", features=["a"]), 201)
    assert ["'a'" in warning["message"] for warning in job["warnings"]] == [True]


def promoted(api, live, new):
    name = unique()
    api.fit(live.pop("table"), "y", name=name, **live)
    job = ok(api.try_fit(new.pop("table"), "y", name=name, promote="if_better", **new), 201)
    assert ("not_promoted" in warnings(job)) != job["promoted"]
    return job["promoted"], ok(api.get(f"/models/{name}@2"))["comparison"]["metric"]


def test_if_better_compares_fairly(api, case):
    table = case("overfitted_live")
    assert promoted(api, {"table": table}, {"table": table, "features": ["x0", "x1"]}) == (True, "rmse")
    upper = {"solver": "quantile", "options": {"quantile": 0.9}}
    assert promoted(api, {"table": case("quantile_old"), **upper}, {"table": case("quantile_new"), **upper}) == (
        True,
        "pinball",
    )
    assert promoted(api, {"table": case("dated")}, {"table": case("dated"), "degree": 6}) == (False, "rmse")


def test_a_fit_that_is_no_replacement_does_not_go_live_unasked(api):
    rng, name = np.random.default_rng(0), unique()
    dataset = api.upload({name: rng.normal(size=30) for name in "abcdefghy"})
    api.fit(dataset, "y", name=name, features=["a"])
    assert "'y'" in problem(api.try_fit(dataset, "a", name=name), 422, "target_changed")
    for table, fields in ((dataset, {"validation": {"folds": 5}}), ({"x": [1, 2], "y": [3, 5]}, {})):
        job = ok(api.try_fit(table, "y", name=name, **fields), 201)
        assert (job["promoted"], "not_promoted" in warnings(job)) == (False, True)
    assert ok(api.try_fit(dataset, "a", name=name, promote=True), 201)["promoted"]


def test_alpha_is_chosen_in_the_validation_s_order(api, case):
    features = [*(f"w{n}" for n in range(15)), "z"]
    model = api.fit(
        case("ordered_ridge"), "y", solver="ridge", features=features, validation={"holdout": 0.2, "order_by": "t"}
    )
    assert 100 < model["options"]["alpha"] < 400


@pytest.mark.parametrize(("name", "weight"), [("weights_counts", 2500), ("weights_shares", 0.00847)])
def test_an_interval_uses_the_row_s_weight(api, case, name, weight):
    model = api.fit(case(name), "y", weights="w")
    answer = api.predict(model, [{"x": 5, "w": weight}], interval="prediction")
    data = pd.read_csv(case(name))
    theirs = sm.WLS(data.y, sm.add_constant(data.x), data.w).fit().get_prediction([[1, 5]], weights=weight)
    assert (answer["upper"], answer["warnings"]) == (pytest.approx(theirs.conf_int(obs=True)[:, 1]), [])
    query = {"model": model["name"], "interval": "prediction"}
    assert ok(api.get("/predict", params=query | {"x": 5, "w": weight}))["upper"] == answer["upper"]
    (row,) = csv.DictReader(io.StringIO(api.post("/predict/batch", params=query, content=f"x,w\n5,{weight}\n").text))
    assert [float(row["upper"])] == pytest.approx(answer["upper"])
    without = api.predict(model, [{"x": 5}], interval="prediction")
    assert without["upper"] == pytest.approx(
        api.predict(model, [{"x": 5, "w": data.w.mean()}], interval="prediction")["upper"]
    )
    assert "mean_weight" in warnings(without)


def test_a_row_that_the_fit_cannot_determine_is_refused(api, case):
    for features in (["a", "b"], ["b", "a"]):
        model = api.fit(case("dependent"), "y", features=features)
        assert api.predict(model, [{"a": 2, "b": 4}])["predictions"] == pytest.approx([5.97], abs=0.01)
        assert "Row 2" in problem(api.try_predict(model, [{"a": 2, "b": 4}, {"a": 2, "b": 16}]), 422, "not_estimable")
    cells = api.fit(case("empty_cell"), "y", interactions=True)
    assert api.predict(cells, [{"a": "p", "b": "v"}])["predictions"] == pytest.approx([20], abs=0.2)
    problem(api.try_predict(cells, [{"a": "q", "b": "v"}]), 422, "not_estimable")
    near = api.fit(case("nearly_dependent"), "y")
    problem(api.try_predict(near, [{"total": 97.01, "a": 20, "b": 77}]), 422, "not_estimable")
    assert api.predict(near, [{"total": 97, "a": 20, "b": 77}])["predictions"] == pytest.approx([12.5], abs=1)
    constant = api.fit({"x": [1, 2, 4, 5], "c": [3] * 4, "y": [1, 2, 3, 5]}, "y", interactions=True)
    assert "'c'" in warnings(api.predict(constant, [{"x": 2, "c": 4}]))["extrapolation"]


def test_extrapolation_is_noticed_between_the_ranges_and_names_every_feature(api, case):
    model = api.fit(case("hidden_extrapolation"), "y")
    assert "combination" in warnings(api.predict(model, [{"a": 2, "b": 8}]))["extrapolation"]
    assert api.predict(model, [{"a": 5, "b": 5}])["warnings"] == []
    message = warnings(api.predict(model, [{"a": 50, "b": 50}]))["extrapolation"]
    assert ("'a'" in message, "'b'" in message) == (True, True)


def test_errors_that_follow_each_other_point_to_time(api, case):
    assert "`time`" in warnings(api.fit(case("random_walks"), "y", features=["x"]))["autocorrelated_errors"]


def test_an_imputed_row_is_marked_and_a_misspelled_feature_is_not_imputed(api, case):
    model = api.fit(case("imputed"), "y", missing="impute")
    assert "'temprature'" in problem(api.try_predict(model, [{"temprature": 38}]), 422, "missing_feature")
    query = {"model": model["name"], "interval": "prediction"}
    given, filled = csv.DictReader(
        io.StringIO(api.post("/predict/batch", params=query, content="temperature,n\n20,1\n,2\n").text)
    )
    assert (given["imputed"], filled["imputed"]) == ("false", "true")
    assert float(filled["lower"]) < 5 < 70 < float(filled["upper"])


def test_identical_rows_share_a_fold(api, case):
    model = api.fit(case("repeated_rows"), "y", solver="knn", options={"k": 1}, validation={"folds": 5})
    assert model["metrics"]["test"]["r2"] < 0.9


def test_query_keys_that_are_meant_as_parameters_are_honoured_or_refused(api):
    name = unique()
    api.import_line(name, 2), api.import_line(name, 3)

    def get(**query):
        return api.get("/predict", params={"model": name, "x": 1, **query})

    assert [ok(get(**query))["predictions"] for query in ({"version": 1}, {"note": "a", "y": 2})] == [[2], [3]]
    assert "'level'" in problem(get(levl=0.5), 422, "invalid_request")
    problem(get(model=f"{name}@2", version=1), 422, "invalid_request")


def test_evaluate_counts_the_rows_that_it_drops(api):
    model = api.fit({"x": [1, 2, 3, 4, 5], "y": [2, 4, 7, 8, 10]}, "y")
    other = api.upload({"x": [1, None, 3, 4], "y": [2, 4, None, 80]})
    scores = ok(api.post(f"/models/{model['name']}/evaluate", json={"dataset": other["id"]}))
    assert (scores["rows"], scores["rows_dropped"], scores["coverage"]) == (2, 2, 0.5)


@pytest.mark.parametrize("validation", [None, {"holdout": 0.2}])
def test_an_update_refuses_absurd_and_repeated_rows(api, validation):
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 30, 60)
    training = {"x": x, "y": 1.2 * x + rng.normal(size=60)}
    name = api.fit(training, "y", validation=validation)["name"]

    def send(table, **query):
        return api.post(f"/models/{name}/observations", params={"wait": 60, **query}, content=as_body(table))

    assert "Data row 2" in problem(send({"x": [20, 31], "y": [24, 36_400]}), 422, "implausible_rows")
    problem(send({key: column[::-1] for key, column in training.items()}), 422, "repeated_observations")
    shifted = training | {"y": training["y"] + 60}
    assert ok(send({"x": [5_000], "y": [6_000]}), 201)["promoted"]
    assert ok(send(shifted), 201)["promoted"]
    problem(send(shifted), 422, "repeated_observations")
    assert not ok(send(shifted, force=True, promote=False), 201)["promoted"]
    assert not ok(send({"x": [31], "y": [36_400]}, force=True, promote=False), 201)["promoted"]
    assert ok(api.get(f"/models/{name}"))["version"] == 3
