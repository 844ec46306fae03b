"""`where` and a computed target through every route that reads rows. A twin is fitted on rows prepared beforehand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.support.client import ok, problem, unique

WHERE = "claims > 0 & region != 'north' & active & sold >= '2024-01-03'"
SEVERITY = {"formula": "I(cost / claims) ~ age", "weights": "claims", "where": WHERE}


def policies(seed, count=120):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "region": rng.choice(["north", "south", "west"], count),
            "active": rng.choice([True, True, False], count),
            "sold": pd.date_range("2024-01-01", periods=count).strftime("%Y-%m-%d"),
            "age": rng.integers(20, 70, count),
            "claims": rng.integers(0, 4, count),
        }
    )
    return frame.assign(cost=frame.claims * rng.gamma(20, 5 + frame.age / 10))


def prepared(frame):
    chosen = frame.query("claims > 0 and region != 'north' and active and sold >= '2024-01-03'")
    return chosen.assign(each=chosen.cost / chosen.claims)


def csv(frame):
    return frame.to_csv(index=False)


def slopes(model):
    return [coefficient["estimate"] for coefficient in model["coefficients"]]


@pytest.fixture(scope="module")
def twins(api):
    frame = policies(0)
    by_hand = api.fit(csv(prepared(frame)), None, formula="each ~ age", weights="claims")
    return api.fit(csv(frame), None, **SEVERITY), by_hand


def test_severity_equals_statsmodels_and_is_predicted_from_the_features_alone(api):
    frame = policies(0)
    model, chosen = api.fit(csv(frame), None, solver="gamma", **SEVERITY), prepared(frame)
    family = sm.families.Gamma(sm.families.links.Log())
    expected = smf.glm("each ~ age", chosen, family=family, var_weights=chosen.claims).fit(tol=1e-13)
    assert slopes(model) == pytest.approx(expected.params.tolist(), rel=1e-6)
    assert [it["std_error"] for it in model["coefficients"]] == pytest.approx(expected.bse.tolist(), rel=1e-6)
    assert (model["target"], model["features"]) == ("I(cost/claims)", ["age"])
    assert (model["where"], model["rows_excluded"], model["rows_dropped"]) == (WHERE, 120 - len(chosen), 0)
    assert api.predict(model, [{"age": 30}])["predictions"] == pytest.approx([np.exp(expected.params @ [1, 30])])
    assert "Where: claims > 0" in api.get(f"/models/{model['name']}/export", params={"format": "text"}).text


def test_later_tables_are_scored_and_taken_in_on_the_same_terms(api, twins):
    # This one has no row from the north, and spells a name in capitals.
    later = policies(1).query("region != 'north'")
    tables = csv(later.rename(columns={"region": "REGION"})), csv(prepared(later))
    answers = []
    for model, table in zip(twins, tables, strict=True):
        path = f"/models/{model['name']}@1"
        scores = ok(api.post(f"{path}/evaluate", json={"dataset": api.upload(table)["id"]}))
        actuals = api.post(f"{path}/actuals", content=table).json()
        versions = [
            ok(api.post(f"{path}/observations", params={"wait": 60}, content=table), 201),
            ok(api.post(f"{path}/refit", params={"wait": 60}, json={"dataset": api.upload(table)["id"]}), 201),
        ]
        updated, again = (ok(api.get(f"/models/{job['model']}@{job['version']}")) for job in versions)
        figures = [scored[name] for scored in (scores, actuals) for name in ("rows", "rows_dropped", "rmse")]
        answers.append((figures + slopes(updated) + slopes(again), scores["rows_excluded"]))
    assert answers[0][0] == pytest.approx(answers[1][0])
    assert answers[0][1] == len(later) - len(prepared(later))


def test_diagnostics_and_plots_are_of_the_chosen_rows(api, twins):
    ours, theirs = (ok(api.get(f"/models/{model['name']}@1/diagnostics"))["influence"]["rows"] for model in twins)
    assert [it["cooks_distance"] for it in ours] == pytest.approx([it["cooks_distance"] for it in theirs])
    assert [it["row"] for it in ours] == [prepared(policies(0)).index[it["row"] - 1] + 1 for it in theirs]
    for query in ({}, {"dataset": api.upload(csv(policies(2)))["id"]}):
        assert api.get(f"/models/{twins[0]['name']}@1/plots/residuals", params=query).status_code == 200


def test_an_export_keeps_the_rule_and_a_table_must_have_its_columns(api, twins):
    document = ok(api.get(f"/models/{twins[0]['name']}@1/export"))
    path = f"/models/{ok(api.post('/models/import', json=document | {'name': unique()}), 201)['name']}"
    assert api.post(f"{path}/actuals", content=csv(policies(3))).json()["rows"] == len(prepared(policies(3)))
    assert "'region'" in problem(api.post(f"{path}/actuals", content=csv(policies(3).drop(columns="region"))), 422)
    problem(api.post(f"{path}/actuals", content=csv(policies(3).assign(claims=0))), 422, "no_usable_rows")
    document["model"]["row_rule"]["where"] = "absent > 0"
    problem(api.post("/models/import", json=document | {"name": unique()}), 422, "damaged_export")


def test_rows_are_chosen_by_local_time_and_by_text_of_many_levels(api):
    count = 12_000
    times = pd.date_range("2024-03-01", periods=count, freq="min").strftime("%Y-%m-%d %H:%M")
    frame = pd.DataFrame({"at": times, "who": [f"c{at}" for at in range(count)], "y": np.arange(count)})
    dataset = api.upload(csv(frame), timezone="Asia/Tokyo")
    assert dataset["columns"][1]["problem"]["code"] == "too_many_levels"
    model = api.fit(dataset, None, formula="y ~ 1", where="at < '2024-03-02' & hour(at) == 1 | who == 'c9000'")
    assert slopes(model) == pytest.approx([np.mean([*range(60, 120), 9000])])
    assert "'c9000'" in problem(api.try_fit(dataset, None, formula="y ~ 1", where="who != 'C9000'"), 422)


@pytest.mark.parametrize("name", ["rownames", "row_number", "idx"])
def test_row_numbers_that_were_shuffled_are_no_feature(api, name):
    frame = policies(4)[["age", "cost"]].sort_values("cost").assign(**{name: range(1, 121)}).sample(90, random_state=0)
    model = api.fit(csv(frame), "cost")
    assert model["features"] == ["age"]
    assert "identifier_column" in {notice["code"] for notice in model["warnings"]}


def test_a_row_number_is_still_no_feature_and_a_doubtful_column_is_pointed_out(api):
    frame = policies(4)[["region", "age", "cost"]].assign(no=range(1, 121))
    frame.loc[7, "region"] = "North"
    model = api.fit(csv(frame), "cost", where="region != 'north'", exclude=["region"])
    assert model["features"] == ["age"]
    assert {"identifier_column", "similar_levels"} <= {notice["code"] for notice in model["warnings"]}
