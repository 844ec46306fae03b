import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.support.client import as_csv, ok, problem, unique

LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 9]}


def test_a_profile_of_every_type(api):
    rows = ["1,2024-01-01,true,a,1+1j,1", "3,2024-01-03,false,b,3-1j,2", ",2024-01-08,true,a,2+0j,oops"]
    dataset = api.upload("\n".join(["n,day,flag,kind,z,spoiled", *rows, "8,2024-01-04,true,b,2+4j,4"]))
    found = ok(api.get(f"/datasets/{dataset['name']}/profile"))
    assert (found["dataset"], found["rows"]) == (dataset["id"], 4)
    n, day, flag, kind, z, spoiled = found["columns"]
    assert [n[key] for key in ("missing", "minimum", "maximum", "mean", "std")] == pytest.approx([1, 1, 8, 4, 13**0.5])
    assert [day[key] for key in ("minimum", "maximum", "mean")] == ["2024-01-01", "2024-01-08", "2024-01-04"]
    assert flag["levels"] == [{"level": "false", "count": 1}, {"level": "true", "count": 3}]
    assert kind["levels"] == [{"level": "a", "count": 2}, {"level": "b", "count": 2}]
    assert z["mean"] == "2+1j"
    assert spoiled["mean"] is None
    assert "oops" in spoiled["problem"]["message"]
    assert found["correlation"]["columns"] == ["n", "day", "flag"]


def test_a_profile_of_labels_alone(api):
    found = ok(api.get(f"/datasets/{api.upload({'g': list('abab')})['id']}/profile"))
    assert found["correlation"] == {"columns": [], "matrix": []}


def test_diagnostics_of_real_data(api, reference):
    path = reference / "r" / "mtcars.csv"
    model = api.fit(path, "mpg", features=["wt", "hp", "cyl"], categorical=["cyl"])
    found = ok(api.get(f"/models/{model['name']}/diagnostics"))
    expected = smf.ols("mpg ~ wt + hp + C(cyl)", pd.read_csv(path)).fit()
    assert (found["model"], found["version"], found["rows"]) == (model["name"], 1, 32)
    assert found["condition_number"]["value"] == pytest.approx(expected.condition_number)
    distances = expected.get_influence().cooks_distance[0]
    rows = found["influence"]["rows"]
    assert rows[0]["row"] == distances.argmax() + 1
    assert_allclose([row["cooks_distance"] for row in rows], sorted(distances)[:-11:-1])


def test_diagnostics_say_when_the_rows_are_not_kept(api):
    def refusal(name):
        return problem(api.get(f"/models/{name}/diagnostics"), 404, "training_data_gone")

    dataset = api.upload(LINE)
    name = api.fit(dataset, "y")["name"]
    ok(api.post(f"/models/{name}/observations?wait=60", content=as_csv(LINE)), 201)
    assert "updated" in refusal(name)
    ok(api.get(f"/models/{name}@1/diagnostics"))
    ok(api.delete(f"/datasets/{dataset['id']}"), 204)
    assert "deleted" in refusal(f"{name}@1")
    assert "imported" in refusal(api.import_line(unique(), 2)["name"])


@pytest.mark.parametrize("route", ["/datasets/nothing/profile", "/models/nothing/diagnostics"])
def test_unknown_names(api, route):
    problem(api.get(route), 404)
