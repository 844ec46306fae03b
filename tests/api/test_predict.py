import json
import random

import pytest
from pydantic import ValidationError

from service.api.routes.predict.schemas import Predictions, PredictRequest
from tests.support.client import ok, problem, unique

PLANE = {"b": [1, 2, 4, 3, 9, 5], "a": [3, 1, 2, 7, 4, 0]}
PLANE["y"] = [1 + 10 * a + 100 * b for a, b in zip(PLANE["a"], PLANE["b"], strict=True)]


@pytest.fixture(scope="module")
def plane(api):
    return api.fit(PLANE, "y")["name"]


@pytest.fixture(scope="module")
def mixed(api):
    table = {
        "day": ["2024-01-01", "2024-01-02", "2024-01-04", "2024-01-08", "2024-01-09", "2024-01-13"],
        "Région": ["north", "south", "north", "south", "north", "north"],
        "open": ["true", "true", "false", "false", "true", "false"],
        "level": [1, 5, 2, 2, 7, 3],
    }
    table["y"] = [
        int(day[-2:]) + 20 * (region == "south") + 300 * (is_open == "true") + 4000 * level
        for day, region, is_open, level in zip(*table.values(), strict=True)
    ]
    return api.fit(table, "y")["name"]


def test_imported_coefficients_predict(api):
    name = unique()
    request = {"name": name, "target": "price", "intercept": -2.3, "coefficients": {"temperature": 1.2}}
    ok(api.post("/models/import", json=request), 201)
    answer = ok(api.get("/predict", params={"model": name, "temperature": 31}))
    assert answer == {"model": name, "version": 1, "predictions": [pytest.approx(34.9, rel=1e-15)], "warnings": []}


def test_features_match_by_name_in_every_form(api, plane):
    expected = pytest.approx([321, 141])
    assert api.predict(plane, [{"a": 2, "b": 3, "note": [1]}, {"b": 1, "a": 4}])["predictions"] == expected
    assert api.predict(plane, [{"A ": 2, "b": "3"}, {"B": 1, "a": 4}])["predictions"] == expected
    assert api.predict(plane, [[2, 3], [4, 1]], columns=["a", "b"])["predictions"] == expected
    assert api.predict(plane, [["x", 3, 2], [None, 1, 4]], columns=["id", "B", "a"])["predictions"] == expected
    assert ok(api.get(f"/predict?a=2&model={plane}&b=3"))["predictions"] == pytest.approx([321])


def test_dates_categories_and_booleans(api, mixed):
    row = {"day": "2024-01-05T14:00:00+02:00", "Re\u0301gion": "south", "open": True}
    assert api.predict(mixed, [row | {"level": 2}])["predictions"] == pytest.approx([8325.5])
    answer = ok(api.get("/predict", params=row | {"model": mixed, "x.level": 2, "level": 0.9}))
    assert answer["predictions"] == pytest.approx([8325.5])


def test_a_comma_in_a_query_is_a_decimal_mark_only_where_it_was_in_training(api, plane):
    def get(model, a):
        return api.get("/predict", params={"model": model, "a": a, "b": 1})

    for two in ("1,5", "-1.500,2", "0,125"):
        assert "two values" in problem(get(plane, two), 422, "invalid_value")
    assert ok(get(plane, "1,500.5"))["predictions"] == ok(get(plane, 1500.5))["predictions"]
    commas = api.fit(api.upload("a;b;y\n0,5;1;1\n1,5;2;3\n2,5;1;5\n4,5;5;9\n"), "y")["name"]
    assert ok(get(commas, "1,25"))["predictions"] == pytest.approx([2.5])


def test_no_rows_give_no_predictions(api, plane, mixed):
    assert api.predict(plane, [])["predictions"] == []
    assert api.predict(mixed, [], explain=True)["contributions"] == []
    grouped = api.fit({"g": list("ab") * 4, "x": range(8), "y": range(8)}, "y", group_by=["g"], solver="ridge")
    assert api.predict(grouped, [])["predictions"] == []


@pytest.mark.parametrize(
    "fields", [{}, {"degree": 3, "interactions": True}, {"absorb": ["h"]}, {"group_by": ["h"]}, {"time": "t"}]
)
def test_one_row_is_predicted_as_in_any_batch(api, fields):
    rng = random.Random(1)
    table = {name: [rng.gauss(5, 1) for _ in range(300)] for name in "abcdefghy"}
    table |= {"h": [10, 20, 35] * 100, "t": range(300)}
    model = api.fit(
        table, "y", features=list("abcdefg" if "absorb" in fields or "group_by" in fields else "abcdefgh"), **fields
    )
    rows = [{name: rng.gauss(5, 2) for name in "abcdefg"} | {"h": rng.choice([10, 35])} for _ in range(37)]
    more = {"explain": True} if "absorb" in fields else {"interval": "prediction"}
    together = api.predict(model, rows, **more)["predictions"]
    assert [api.predict(model, [row])["predictions"][0] for row in rows] == together
    assert api.predict(model, [list(row.values()) for row in rows], columns=list("abcdefgh"))["predictions"] == together


def test_a_value_outside_the_training_range_is_answered_with_a_warning(api, plane, mixed):
    assert api.predict(plane, [{"a": 0, "b": 9}])["warnings"] == []
    answer = api.predict(plane, [{"a": 1, "b": 1}, {"a": 8, "b": 1}])
    assert answer["predictions"] == pytest.approx([111, 181])
    assert answer["warnings"] == [
        {"code": "extrapolation", "message": "Row 2: 'a' is outside the training range, 0.0 to 7.0."}
    ]
    late = api.predict(mixed, [{"day": "2025-01-01", "Région": "north", "open": False, "level": 1}])
    assert "2024-01-01 to 2024-01-13" in late["warnings"][0]["message"]


def test_an_unknown_category_names_the_feature_the_value_and_the_levels(api):
    model = api.fit({"g": list("aabb"), "y": [1, 1, 5, 5]}, "y")
    detail = problem(api.try_predict(model, [{"g": "a"}, {"g": "c"}]), 422, "unknown_category")
    assert detail == "Row 2: 'g' is 'c', which the model has not seen. Its levels are 'a', 'b'."


@pytest.mark.parametrize("value", ["NaN", "-Infinity", "1e999", "true", "1e308", "null", '"nan"', "[1]", "9" * 400])
@pytest.mark.parametrize("rows", ['"rows": [{"x": 1}, {"x": %s}]', '"columns": ["x"], "rows": [[1], [%s]]'])
def test_what_is_not_a_finite_number_is_refused_by_row_and_feature(api, rows, value):
    name = api.import_line(unique(), 10)["name"]
    detail = problem(api.post("/predict", content=f'{{"model": "{name}", {rows % value}}}'), 422)
    assert detail.startswith("Row 2: ")
    assert "'x'" in detail


@pytest.mark.parametrize("query", ["a=nan&b=1", "a=1e999&b=1", "a=true&b=1", "a=1,5,2&b=1", "a=1&a=2&b=1", "b=1"])
def test_a_bad_query_names_the_feature(api, plane, query):
    assert "'a'" in problem(api.get(f"/predict?model={plane}&{query}"), 422)


def test_complex_numbers_are_text_and_a_lost_plus_sign_is_not_misread(api):
    name = unique()
    ok(api.post("/models/import", json={"name": name, "target": "y", "coefficients": {"x": "2+1j"}}), 201)
    assert api.predict(name, [{"x": "1 - 1i"}, {"x": 2}])["predictions"] == ["3-1j", "4+2j"]
    problem(api.get(f"/predict?model={name}&x=2+1j"), 422, "invalid_value")


def test_contributions_add_up_to_the_prediction(api, plane):
    answer = api.predict(plane, [{"a": 2, "b": 3}], explain=True, interval="confidence")
    Predictions.model_validate(answer)
    assert answer["baseline"] == pytest.approx([sum(PLANE["y"]) / 6])
    assert answer["contributions"] == [pytest.approx({"a": 10 * (2 - 17 / 6), "b": 100 * (3 - 24 / 6)})]


def test_an_interval_without_a_formula_says_how_to_get_one(api):
    name = api.import_line(unique(), 2)["name"]
    assert "validation" in problem(api.try_predict(name, [{"x": 1}], interval="prediction"), 422, "no_interval")


def test_nesting_in_an_ignored_key_is_limited(api, plane):
    body = f'{{"model": "{plane}", "rows": [{{"a": 1, "b": 1, "c": {"[" * 100}{"]" * 100}}}]}}'
    problem(api.post("/predict", content=body), 422, "json_too_deep")


def _random_request(rng, model):
    """A good request, long enough at times for every decoder, with at most one thing spoiled."""
    rows = [[rng.randint(0, 7), rng.uniform(1, 9)] for _ in range(rng.choice([1, 3, 250]))]
    request = {"model": model, "columns": ["a", "b"], "rows": rows}
    junk = rng.choice([None, True, "text", 0.5, 2, [], [1], [[1], 2], [1, 2, 3], [[], 1], {}, {"a": 1, "b": 2}])
    spoil = rng.choice(["nothing", "field", "row", "cell", "ragged"])
    if spoil == "cell":
        rng.choice(rows)[rng.randrange(2)] = junk
    if rng.random() < 0.5:
        rows[:] = [dict(zip("ab", row, strict=True)) for row in rows]
        del request["columns"]
    elif spoil == "ragged":
        rows += [[1], [1, 2, 3]]
    if spoil == "row":
        rows[rng.randrange(len(rows))] = junk
    if spoil == "field":
        request[rng.choice(["model", "columns", "rows", "interval", "level", "explain", "other"])] = junk
    return dict(rng.sample(sorted(request.items()), len(request)))


def _expected(request):
    """By the published schema and plain arithmetic; None for a request that must be refused."""
    try:
        valid = PredictRequest.model_validate(request)
    except ValidationError:
        return None
    predictions = []
    for row in request["rows"]:
        if valid.columns is not None:
            if not isinstance(row, list) or len(row) != len(valid.columns):
                return None
            row = dict(zip(valid.columns, row, strict=True))
        if not isinstance(row, dict) or {type(row.get("a")), type(row.get("b"))} - {int, float}:
            return None
        predictions.append(1 + 10 * row["a"] + 100 * row["b"])
    return None if valid.model == "text" else predictions


def test_the_decoders_agree_with_the_schema(api, plane):
    rng = random.Random(7)
    outcomes = set()
    for _ in range(600):
        request = _random_request(rng, plane)
        response, expected = api.post("/predict", content=json.dumps(request)), _expected(request)
        outcomes.add(response.status_code)
        if expected is None:
            assert response.status_code in (404, 422), request
        else:
            assert Predictions.model_validate(ok(response)).predictions == pytest.approx(expected), request
    assert outcomes >= {200, 422}
