import csv
import io
import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.support.client import as_csv, ok, problem, unique

SHOPS = "shop,x,y\n" + "".join(
    f"{shop},{x},{slope * x + x % 3 / 10}\n" for shop, slope in (("a", 2), ("=b", 5)) for x in range(1, 21)
)


@pytest.fixture(scope="module")
def cigar(api, reference):
    path = reference / "r" / "cigar.csv"
    return pd.read_csv(path), api.fit(path, None, formula="log(sales) ~ log(price / cpi) + ndi", group_by=["state"])


@pytest.fixture(scope="module")
def shops(api):
    """Two groups with a fit, one whose target is always missing, and one with a value that has no logarithm."""
    return api.fit(SHOPS + "c,1,\nd,1,1\nd,-1,2\n,1,1\n", None, formula="y ~ x + offset(0 * log(x))", group_by=["shop"])


def get(api, model, path, **query):
    return api.get(f"/models/{model['name']}/{path}", params=query)


def pages(api, model, path, **query):
    page = ok(get(api, model, path, **query))
    return page["items"] + (
        pages(api, model, path, **query | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
    )


def test_each_state_agrees_with_statsmodels(api, cigar):
    frame, model = cigar
    coefficients, groups = pages(api, model, "coefficients", limit=100), pages(api, model, "groups", limit=30)
    answer = api.predict(model, frame.to_dict("records"), interval="prediction")
    for at, (state, rows) in enumerate(frame.groupby("state")):
        fit = smf.ols("np.log(sales) ~ np.log(price / cpi) + ndi", rows).fit()
        own = pd.DataFrame(coefficients[3 * at : 3 * at + 3])
        assert [*own["group"], groups[at]["group"]] == [{"state": state}] * 4
        figures = own[["estimate", "std_error", "p_value", "lower", "upper"]]
        np.testing.assert_allclose(figures, np.column_stack([fit.params, fit.bse, fit.pvalues, fit.conf_int()]), 1e-9)
        train = [groups[at]["metrics"]["train"][name] for name in ("rows", "r2", "adjusted_r2", "f_p_value", "aic")]
        np.testing.assert_allclose(train, [30, fit.rsquared, fit.rsquared_adj, fit.f_pvalue, fit.aic + 2], 1e-9)
        expected = np.exp(fit.get_prediction(rows).summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]])
        got = np.column_stack([answer[name] for name in ("predictions", "lower", "upper")])
        np.testing.assert_allclose(got[rows.index], expected, 1e-10)
    assert (model["groups"]["fitted"], model["coefficients"], model["metrics"]["train"]["rows"]) == (46, [], 1380)
    assert model["groups"]["terms"][1]["median"] == np.median([entry["estimate"] for entry in coefficients[1::3]])
    assert len(json.dumps(model)) < 5_000


def test_groups_are_searched_and_sorted(api, cigar, shops):
    ranked = pages(api, cigar[1], "groups", sort="-rmse", limit=40)
    errors = [item["metrics"]["train"]["rmse"] for item in ranked]
    assert (len(errors), errors) == (46, sorted(errors, reverse=True))
    assert [item["group"]["state"] for item in pages(api, cigar[1], "groups", search="9")] == [9, 19, 29, 39, 49]
    assert [item["term"] for item in pages(api, cigar[1], "coefficients", state="5.0", term="ndi")] == ["ndi"]
    failed = ok(get(api, shops, "groups", status="failed"))
    assert [item["failure"]["code"] for item in failed["items"]] == ["no_usable_rows", "invalid_value"]
    assert "They have 'rows'" in problem(get(api, shops, "groups", sort="luck"), 422)
    assert "are by 'shop'" in problem(get(api, shops, "coefficients", store="a"), 422, "invalid_request")
    problem(get(api, shops, "coefficients", shop="z"), 422, "unknown_group")
    table = api.get(f"/models/{shops['name']}/coefficients", headers={"Accept": "text/csv"}).text
    assert [row[:2] for row in csv.reader(io.StringIO(table))][:3] == [
        ["shop", "term"],
        ["'=b", "(intercept)"],
        ["'=b", "x"],
    ]


def test_a_group_without_a_fit_is_refused_with_its_reason(api, shops):
    assert (shops["groups"]["fitted"], shops["groups"]["failed"], shops["rows_dropped"]) == (2, 2, 2)
    assert {"groups_failed", "rows_dropped"} <= {warning["code"] for warning in shops["warnings"]}
    reasons = {
        "c": "No row is usable",
        "d": "Data row 43: 'log(x)' has no finite value",
        "e": "no group where 'shop' is 'e'",
    }
    for shop, reason in reasons.items():
        detail = problem(api.try_predict(shops, [{"shop": "a", "x": 1}, {"shop": shop, "x": 1}]), 422, "unknown_group")
        assert detail.startswith("Row 2")
        assert reason in detail
    scored = api.post("/predict/batch", params={"model": shops["name"]}, content="shop,x\nc,3\nd,3\ne,3\n=b,3\na,3\n")
    rows = list(csv.DictReader(io.StringIO(scored.text)))
    assert all(reason in row["error"] for reason, row in zip(reasons.values(), rows, strict=False))
    assert [float(row["prediction"]) for row in rows[3:]] == pytest.approx([15.1, 6.1], abs=0.05)
    scores = ok(
        api.post(f"/models/{shops['name']}/evaluate", json={"dataset": api.upload(SHOPS + "e,1,1\nd,1,1\n")["id"]})
    )
    assert (scores["rows"], scores["rows_dropped"]) == (40, 2)
    assert scores["rmse"] == pytest.approx(shops["metrics"]["train"]["rmse"])


def test_keys_of_every_type_route_rows_on_every_route(api):
    keys = [(f"s{at % 2500}", at % 3 / 2, f"{at % 2 + 1:02}.03.2024") for at in range(3000)]
    rows = [(*key, x, at + at % 7 * x) for at, key in enumerate(keys) for x in (1, 2, 4)]
    data = dict(zip(["shop", "size", "day", "x", "y"], zip(*rows, strict=True), strict=True))
    model = api.fit(api.upload(data, date_format="dmy"), "y", group_by=["shop", "size", "day"])
    assert (model["features"], model["groups"]["fitted"]) == (["x"], 3000)
    row, expected = {"shop": "s499", "size": 1, "day": "2024-03-02", "x": 3}, 2999 + 3 * 3
    assert api.predict(model, [row])["predictions"] == api.predict(model, [row, row])["predictions"][:1]
    assert ok(api.get("/predict", params={"model": model["name"]} | row))["predictions"] == pytest.approx([expected])
    inputs = [
        {"name": name, "shape": [1], "datatype": "BYTES" if isinstance(value, str) else "FP64", "data": [value]}
        for name, value in row.items()
    ]
    answer = ok(api.post(f"/v2/models/{model['name']}/infer", json={"inputs": inputs}))
    assert answer["outputs"][0]["data"] == pytest.approx([expected])
    scored = api.post("/predict/batch", params={"model": model["name"]}, content=as_csv(data)).text
    assert pd.read_csv(io.StringIO(scored))["prediction"].tolist() == pytest.approx(data["y"])
    assert "'size' is '0'" in problem(api.try_predict(model, [row | {"size": 0}]), 422, "unknown_group")
    assert pages(api, model, "groups", shop="s499", day="02.03.2024", size=1)[0]["group"] | {"x": 3} == row
    more = {name: [f"new{value}" if name == "shop" else value for value in values] for name, values in data.items()}
    ok(api.post(f"/models/{model['name']}/observations", params={"wait": 60}, content=as_csv(more)), 201)
    both = api.predict(model["name"], [row, row | {"shop": "news499"}])
    assert (both["version"], both["predictions"]) == (2, pytest.approx([expected] * 2))


def test_plain_sql_reads_the_groups_of_a_fit_and_of_its_import(each_site, each_api):
    model = each_api.fit(SHOPS + "c,1,\n", "y", group_by=["shop"], validation={"folds": 2})
    copy = ok(each_api.post("/models/import", json=ok(get(each_api, model, "export")) | {"name": unique()}), 201)
    rows = [{"shop": "=b", "x": 2}]
    assert (
        each_api.predict(copy, rows, interval="prediction")["upper"]
        == each_api.predict(model, rows, interval="prediction")["upper"]
    )
    slopes = [item["estimate"] for item in pages(each_api, model, "coefficients", term="x")]
    errors = [item["metrics"]["test"]["rmse"] for item in pages(each_api, model, "groups", status="fitted")]
    for name in (model["name"], copy["name"]):
        found = each_site.sql(
            "SELECT group_key, estimate, rmse FROM model_groups "
            "JOIN group_coefficients USING (model, version, group_number) "
            "JOIN group_metrics USING (model, version, group_number) "
            f"WHERE model = '{name}' AND term = 'x' AND split = 'test' ORDER BY group_number"
        )
        assert found == list(zip(['{"shop":"=b"}', '{"shop":"a"}'], slopes, errors, strict=True))
        assert each_site.sql(f"SELECT error_code FROM model_groups WHERE model = '{name}' AND group_number = 2") == [
            ("no_usable_rows",)
        ]
    ok(each_api.delete(f"/models/{copy['name']}"), 204)
    for table in ("model_groups", "group_coefficients", "group_metrics"):
        assert each_site.sql(f"SELECT * FROM {table} WHERE model = '{copy['name']}'") == []


def test_plain_sql_has_every_row_of_many_groups_under_keys_with_odd_names(each_site, each_api):
    groups, x = np.repeat(np.arange(1_051), 4), np.tile([0, 1, 2, 4], 1_051)
    keys = {'100% "%s"': [f"it's {group % 2}" for group in groups], "n": groups // 2}
    model = each_api.fit(keys | {"x": x, "y": groups * x + (x == 1)}, "y", group_by=list(keys))
    found = each_site.sql(
        "SELECT group_key, position, term, estimate, std_error FROM model_groups "
        "JOIN group_coefficients USING (model, version, group_number) "
        f"WHERE model = '{model['name']}' ORDER BY group_number, position"
    )
    assert len(found) == 2 * 1_051
    for key, position, term, estimate, error in found:
        text, number = map(json.loads(key).__getitem__, keys)
        expected = [("(intercept)", 0.4), ("x", 2 * number + int(text[-1]) - 3 / 35)][position]
        assert (term, estimate, error > 0) == (expected[0], pytest.approx(expected[1], abs=1e-9), True)


def test_one_group_has_the_analyses_and_exports_of_a_model_alone(api, cigar):
    frame, model = cigar
    rows = frame[frame["state"] == 5]
    alone = api.fit(rows.to_csv(index=False), None, formula=model["formula"])
    ours, theirs = ok(get(api, model, "diagnostics", state=5)), ok(get(api, alone, "diagnostics"))
    assert ours["durbin_watson"]["statistic"] == pytest.approx(theirs["durbin_watson"]["statistic"])
    assert [row["row"] for row in ours["influence"]["rows"]] == [
        row["row"] + rows.index[0] for row in theirs["influence"]["rows"]
    ]
    tests = [[item["statistic"] for item in ok(get(api, m, "anova", state=5))["items"]] for m in (model, alone)]
    assert tests[0] == pytest.approx(tests[1])
    database = sqlite3.connect(":memory:")
    rows.to_sql("cigar", database)
    expression = get(api, model, "export", format="sql", dialect="sqlite", state=5).text
    found = [value for (value,) in database.execute(f"SELECT {expression} FROM cigar")]
    database.close()
    assert found == pytest.approx(api.predict(alone, rows.to_dict("records"))["predictions"], rel=1e-10)
    for path, query in (("diagnostics", {}), ("anova", {}), ("export", {"format": "sql"})):
        assert "'state=1'" in problem(get(api, model, path, **query), 422, "group_needed")
    assert "46 of 46 fitted" in get(api, model, "export", format="text").text
    one = ok(api.post("/models/import", json=ok(get(api, model, "export", state=5)) | {"name": unique()}), 201)
    assert "one group" in problem(api.post(f"/models/{one['name']}/refit"), 422)
    ok(api.post(f"/models/{one['name']}/refit?wait=60", json={"dataset": alone["dataset"]}), 201)


def test_plots_show_a_coefficient_across_groups_or_one_group(api, cigar):
    model = cigar[1]
    assert "ndi by state" in get(api, model, "plots/coefficients", term="ndi").text
    assert "The group where 'state' is '5'" in get(api, model, "plots/fit", state=5).text
    assert "one group at a time" in problem(get(api, model, "plots/fit"), 422, "plot_not_applicable")
    problem(get(api, model, "plots/coefficients", term="tax"), 422, "unknown_term")


def test_updates_are_guarded_by_each_groups_own_rows(api):
    name = api.fit(SHOPS + "big,1,1e6\nbig,2,2e6\n", "y", group_by=["shop"])["name"]

    def observe(table, **query):
        return api.post(f"/models/{name}/observations", params={"wait": 60} | query, content=table)

    problem(observe("shop,x,y\na,3,5000\n"), 422, "implausible_rows")
    ok(observe(SHOPS), 201)
    problem(observe(SHOPS), 422, "repeated_observations")
    ok(observe(SHOPS.replace("a,", "c,")), 201)
    assert ok(api.get(f"/models/{name}"))["groups"]["count"] == 4


def test_if_better_compares_a_grouped_model_with_a_plain_one_either_way(api):
    dataset, name = api.upload(SHOPS), unique()
    api.fit(dataset, "y", name=name)
    for fields, better in (({"group_by": ["shop"]}, True), ({}, False), ({"group_by": ["shop"]}, True)):
        model = api.fit(dataset, "y", name=name, promote="if_better", **fields)
        assert (model["comparison"]["better"], model["aliases"]) == (better, ["live"] * better)
    assert (
        model["comparison"]["candidate"]
        == model["comparison"]["live"]
        == pytest.approx(model["metrics"]["test"]["rmse"])
    )


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"group_by": ["town"]}, "unknown_column"),
        ({"group_by": ["shop", "SHOP"]}, "repeated_feature"),
        ({"group_by": ["y"]}, "invalid_option"),
        ({"group_by": ["shop"], "features": ["x", "shop"]}, "invalid_option"),
        ({"group_by": ["shop"], "solver": "knn"}, "invalid_option"),
        ({"group_by": ["shop"], "missing": "error"}, "missing_value"),
        ({"group_by": ["shop", "x"], "formula": "y ~ 1", "validation": {"folds": 2}}, "too_few_rows"),
        ({"group_by": ["shop"], "formula": "y ~ log(-x)"}, "invalid_value"),
    ],
)
def test_what_cannot_be_grouped_is_refused(api, fields, code):
    problem(api.try_fit(SHOPS + ",1,1\n", None if "formula" in fields else "y", **fields), 422, code)


def test_a_pooled_model_answers_a_new_group_through_every_route(api):
    model = api.fit(SHOPS + "c,3,12\n", None, formula="y ~ x", group_by=["shop"], pool=True)
    name, (height, slope) = model["name"], model["groups"]["common"]
    expected, rows = pytest.approx(height["estimate"] + 4 * slope["estimate"]), "shop,x,y\nnew,4,15\nc,4,15\n"
    tensors = [("x", "FP64", 4), ("shop", "BYTES", "new")]
    inputs = [{"name": column, "shape": [1], "datatype": kind, "data": [value]} for column, kind, value in tensors]
    answer = api.predict(model, [{"shop": "new", "x": 4}])
    inferred = api.post(f"/v2/models/{name}/infer", json={"inputs": inputs})
    batch = pd.read_csv(io.StringIO(api.post("/predict/batch", params={"model": name}, content=rows).text))
    assert answer["predictions"][0] == expected == ok(inferred)["outputs"][0]["data"][0]
    assert [warning["code"] for warning in answer["warnings"]] == ["new_group"]
    assert "new_group" in inferred.text
    assert (batch["prediction"][0], batch["new_group"].tolist()) == (expected, [True, False])
    evaluated = api.post(f"/models/{name}/evaluate", json={"dataset": api.upload(rows)["id"]})
    for scores in (evaluated.json(), api.post(f"/models/{name}/actuals", content=rows).json()):
        assert scores["mae"] == pytest.approx((batch["prediction"] - 15).abs().mean())
    assert "common term" in get(api, model, "export", format="text").text
    assert ok(get(api, model, "diagnostics", shop="c"))["rows"] == 1
    problem(get(api, model, "coefficients", shop="new"), 422, "unknown_group")
    ok(api.post(f"/models/{name}/observations?wait=60", content=rows), 201)
    assert api.predict(f"{name}@2", [{"shop": "new", "x": 4}])["warnings"] == []
