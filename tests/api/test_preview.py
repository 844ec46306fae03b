"""A dataset's first rows and default features."""

from tests.support.client import ok, problem


def test_first_rows_are_the_cells_as_they_were_read(api):
    rows = ["1.5,2024-03-01,true,b,1+2j,1", ",,,,,2", "3,2024-03-02 06:00,false,a,3j,about 3", "4,,false,a,1j,4"]
    text = "\n".join(["n,day,ok,kind,z,bad", *rows])
    path = f"/datasets/{api.upload(text)['id']}/rows"
    assert ok(api.get(path, params={"limit": 3})) == {
        "columns": ["n", "day", "ok", "kind", "z"],
        "rows": [[1.5, "2024-03-01", True, "b", "1+2j"], [None] * 5, [3, "2024-03-02T06:00:00", False, "a", "0+3j"]],
    }
    assert len(ok(api.get(path))["rows"]) == 4


def test_default_features_are_those_that_a_fit_uses(api):
    count = range(40)
    columns = {"id": count, "x": [n % 7 for n in count], "gappy": [n % 5 if n % 3 else "" for n in count]}
    dataset = api.upload(columns | {"y": [n * n % 11 for n in count]})
    path = f"/datasets/{dataset['id']}/features"
    for fields, features in (
        ({}, ["x"]),
        ({"missing": "impute", "exclude": ["X"]}, ["gappy"]),
        ({"where": "gappy >= 0"}, ["x", "gappy"]),
        ({"solver": "additive"}, ["x", "gappy"]),
    ):
        chosen, fitted = ok(api.get(path, params={"target": "y", **fields})), api.fit(dataset, "y", **fields)
        assert chosen["features"] == fitted["features"] == features
        assert chosen["warnings"][0] in fitted["warnings"]
    problem(api.get(path, params={"target": "y", "exclude": "nothing"}), 422, "unknown_column")


def test_the_upload_that_the_docs_fill_in_has_the_name_that_their_fit_asks_for(api):
    spec = ok(api.get("/openapi.json"))
    filled = {p["name"]: p["example"] for p in spec["paths"]["/datasets"]["post"]["parameters"] if "example" in p}
    assert filled == {"name": spec["components"]["schemas"]["FitRequest"]["examples"][0]["dataset"]}
