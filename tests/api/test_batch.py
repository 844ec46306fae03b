import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.client import ok, problem, unique

TRAINING = "x,g,day,y\n" + "".join(
    f"{x},{'ab'[x % 2]},2024-01-{1 + x * x % 28:02},{3 * x + 10 * (x % 2) + x % 3 / 10}\n" for x in range(20)
)
ROWS = [{"x": 1.5, "g": "a", "day": "2024-01-13"}, {"x": 30, "g": "b", "day": "2024-01-02"}]
PARQUET = {"Accept": "application/vnd.apache.parquet"}


@pytest.fixture(scope="module")
def model(api):
    return api.fit(TRAINING, "y")["name"]


@pytest.fixture(scope="module")
def line(api):
    request = {"name": unique(), "target": "price", "intercept": 1, "coefficients": {"temperature": 2}}
    return ok(api.post("/models/import", json=request), 201)["name"]


def send(api, model, body, headers=None, **query):
    return api.post("/predict/batch", params={"model": model, **query}, content=body, headers=headers)


def scored(api, model, body, **query):
    response = send(api, model, body, **query)
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def column(rows, name):
    return [float(row[name]) if row[name] else None for row in rows]


def as_bytes(write, **options):
    file = io.BytesIO()
    write(file, index=False, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        "x,g,day\n1.5,a,2024-01-13\n30,b,2024-01-02\n",
        "Plan\n\nDAY;G;X\n13.01.2024;a;1,5\n\n02.01.2024; b ;30\n;;\n",
        json.dumps(ROWS),
        gzip.compress("\n".join(map(json.dumps, ROWS)).encode()),
        as_bytes(pd.DataFrame(ROWS).to_parquet),
        as_bytes(pd.DataFrame(ROWS).to_excel),
    ],
    ids=["csv", "german", "json", "jsonl", "parquet", "xlsx"],
)
def test_any_table_gets_the_answers_of_predict(api, model, body):
    expected = api.predict(model, ROWS, interval="prediction", level=0.9)
    rows = scored(api, model, body, interval="prediction", level=0.9)
    assert column(rows, "prediction") == expected["predictions"]
    assert column(rows, "lower") == pytest.approx(expected["lower"], rel=1e-13)
    assert column(rows, "upper") == pytest.approx(expected["upper"], rel=1e-13)


def test_multipart(api, line):
    response = api.post("/predict/batch", params={"model": line}, files={"file": ("t.csv", "temperature\n2\n")})
    assert response.text == "temperature,prediction,error\n2,5.0,\n"


def test_values_come_back_as_they_were_sent(api, line):
    cells = ["02134", "1.50", "12345678901234567890", "NA", "01/02/2024", ' a, "b"\nc', "-1,5", "2.0"]
    text = io.StringIO()
    csv.writer(text).writerows([[*"abcdefg", "temperature"], cells])
    (row,) = scored(api, line, text.getvalue())
    assert list(row.values()) == [*cells, "5.0", ""]


def test_a_bad_cell_costs_only_its_row(api, model):
    bad = {
        "approx 12,a,2024-01-02": "'x': 'approx 12' is not a number",
        "inf,a,2024-01-02": "'inf' is not finite",
        "1e308,a,2024-01-02": "overflows",
        "1,c,2024-01-02": "'g' is 'c', which the model has not seen. Its levels are 'a', 'b'",
        "1,,2024-01-02": "'g' has no value",
        "1,a,01/02/2024": "`date_format",
        "1,a": "has 2 cells",
        "1,a,2024-01-02,9": "has 4 cells",
        ",,": "'x' has no value",
    }
    body = "x,g,day\n" + "".join(f"{row}\n30,b,2024-01-02\n" for row in bad)
    rows = scored(api, model, body)
    assert column(rows, "prediction") == [None, api.predict(model, ROWS)["predictions"][1]] * len(bad)
    assert all(cause in row["error"] for cause, row in zip(bad.values(), rows[::2], strict=True))
    assert not any(row["error"] for row in rows[1::2])
    headers = send(api, model, body).headers
    assert [headers[f"fitline-{name}"] for name in ("rows", "failed-rows", "extrapolated-rows")] == ["18", "9", "9"]
    assert headers["fitline-model"] == f"{model}@1"


def test_formulas_stay_text(api, line):
    notes = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\tx", "-2.5", "-", "a=b"]
    rows = scored(api, line, json.dumps([{"temperature": -1, "=name": note} for note in notes]))
    assert [row["'=name"] for row in rows] == ["'" + note for note in notes[:6]] + notes[6:]
    assert (rows[0]["temperature"], rows[0]["prediction"]) == ("-1", "-1.0")


def test_a_scored_table_can_be_scored_again(api, line):
    (row,) = scored(api, line, "temperature,prediction,prediction_input,error\n2,old,older,x\n")
    assert (row["prediction"], row["error"]) == ("5.0", "")
    assert (row["prediction_input_input"], row["prediction_input"], row["error_input"]) == ("old", "older", "x")


@pytest.mark.parametrize(
    ("accept", "load"),
    [
        ("application/vnd.apache.arrow.stream", lambda data: pa.ipc.open_stream(data).read_all()),
        ("text/csv;q=0.5, application/vnd.apache.arrow.file", lambda data: pa.ipc.open_file(data).read_all()),
        ("application/vnd.apache.parquet", lambda data: pq.read_table(pa.py_buffer(data))),
    ],
)
def test_typed_output(api, line, accept, load):
    body = "id,zip,long,note,temperature\n1,02134,9007199254740993,=A1,2.5\n2,10001,1,b,\n"
    table = load(send(api, line, body, {"Accept": accept}).content)
    assert table.to_pydict() == {
        "id": [1, 2],
        "zip": ["02134", "10001"],
        "long": ["9007199254740993", "1"],
        "note": ["=A1", "b"],
        "temperature": [2.5, None],
        "prediction": [6, None],
        "error": [None, "Row 3: the feature 'temperature' has no value."],
    }
    assert table.schema.field("id").type == pa.int64()


def test_typed_input_keeps_its_types(api, line):
    table = pa.table({"id": pa.array([2**63 + 1], pa.uint64()), "tags": [["a"]], "temperature": pa.array([2], "int8")})
    file = io.BytesIO()
    pq.write_table(table, file)
    answer = pq.read_table(pa.py_buffer(send(api, line, file.getvalue(), PARQUET).content))
    assert answer.select(table.column_names).equals(table)
    assert answer["prediction"].to_pylist() == [5]


def test_a_long_table_keeps_its_order_and_late_rows_settle_early_ones(api, line):
    count = 120_000
    padding = "x" * 60
    body = "note;temperature\n" + "".join(f"{padding};1.{n % 1000:03}\n" for n in range(count)) + "a;0,5\na;oops\n"
    expected = np.append(2 * (1000 + np.arange(count) % 1000) + 1, [2, np.nan])
    np.testing.assert_array_equal(pd.read_csv(io.BytesIO(send(api, line, body).content))["prediction"], expected)
    table = pq.read_table(pa.py_buffer(send(api, line, body, output="parquet").content))
    np.testing.assert_array_equal(table["prediction"], expected)
    assert table["temperature"][-1].as_py() == "oops"


def test_classifier(api):
    labels = ["=no", "=no", "yes", "=no", "yes", "yes"]
    model = api.fit({"x": [1, 2, 3, 4, 5, 6], "y": labels}, "y", solver="logistic")["name"]
    expected = api.predict(model, [{"x": 1}, {"x": 6}])["probabilities"]
    rows = scored(api, model, "x\n1\n6\nNA\n")
    assert [row["prediction"] for row in rows] == ["'=no", "yes", ""]
    assert column(rows, "probability_yes") == [expected[0]["yes"], expected[1]["yes"], None]


def test_levels_are_read_as_in_training(api):
    dataset = api.upload("region,size,y\nNA,1,1\nNA,2.5,3\nEU,1,11\nEU,2.5,13\nEU,1,11\n", missing_values="")
    model = api.fit(dataset, "y", categorical=["size"])["name"]
    rows = scored(api, model, "region;size\nNA;2,50\nEU;1\nEU;3\n")
    assert column(rows, "prediction") == [pytest.approx(3), pytest.approx(11), None]


def test_imputing_models_fill_gaps_but_not_strays(api):
    model = api.fit({"x": [1, 2, 3], "y": [2, 4, 6]}, "y", missing="impute")["name"]
    assert column(scored(api, model, "x,id\nNA,1\noops,2\n"), "prediction") == [pytest.approx(4), None]


def test_complex(api):
    model = api.fit("x,y\n1,2+i\ni,-1+2i\n-1,-2-i\n-i,1.4-2i\n", "y", intercept=False)["name"]
    (row,) = scored(api, model, "x\n(0+1j)\n")
    assert complex(row["prediction"]) == pytest.approx(-1.1 + 2j)


def test_a_complex_feature_gives_complex_predictions_of_a_real_target(api):
    model = api.fit("x,y\n1,2\n1+i,2\n", "y", intercept=False)["name"]
    (row,) = scored(api, model, "x\n3\n")
    assert complex(row["prediction"]) == pytest.approx(4 - 2j)


def test_refusals(api, line, model):
    assert "'g', 'day'" in problem(send(api, model, "x\n1\n"), 422, "missing_feature")
    assert "'temperature'" in problem(send(api, line, '[{"x": 1}]'), 422, "missing_feature")
    problem(send(api, line, ""), 422, "empty_table")
    problem(send(api, line, "temperature\n1\n", interval="prediction"), 422, "no_interval")
    assert send(api, "no-such-model", "x\n1\n").status_code == 404
    assert send(api, line, "temperature\n1\n", delimeter=";").status_code == 422
