"""A model reads rows in one way, whichever route brings them. All data is synthetic."""

import csv
import io
import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.client import as_body, ok, problem


class Refused(Exception):
    pass


def answered(response):
    if response.status_code == 422:
        raise Refused(response.text)
    assert response.is_success, response.text
    return response


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def by_query(api, model, rows):
    answers = (answered(api.get("/predict", params={"model": model, **row})) for row in rows)
    return [answer.json()["predictions"][0] for answer in answers]


def by_objects(api, model, rows):
    return answered(api.try_predict(model, rows)).json()["predictions"]


def by_arrays(api, model, rows):
    arrays = [list(row.values()) for row in rows]
    return answered(api.try_predict(model, arrays, columns=list(rows[0]))).json()["predictions"]


def by_tensors(api, model, rows):
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [len(rows)], "data": cells}
        for name, cells in columns_of(rows).items()
    ]
    return answered(api.post(f"/v2/models/{model}/infer", json={"inputs": inputs})).json()["outputs"][0]["data"]


def batch(api, model, table):
    response = answered(api.post("/predict/batch", params={"model": model}, content=as_body(table)))
    scored = list(csv.DictReader(io.StringIO(response.text)))
    if errors := [row["error"] for row in scored if row["error"]]:
        raise Refused(errors[0])
    return [float(row["prediction"]) for row in scored]


def by_batch(api, model, rows):
    return batch(api, model, columns_of(rows))


def evaluate(api, model, table):
    return answered(api.post(f"/models/{model}/evaluate", json={"dataset": api.upload(table)["id"]})).json()


def update(api, model, table):
    job = answered(api.post(f"/models/{model}@1/observations?wait=100", content=as_body(table))).json()
    return ok(api.get(f"/models/{model}@{job['version']}"))


def estimates(model):
    return {coefficient["term"]: coefficient["estimate"] for coefficient in model["coefficients"]}


PREDICTING = (by_query, by_objects, by_arrays, by_tensors, by_batch)


@dataclass
class Style:
    """A way to write a column. Each value is drawn as a whole number from 1 to 60."""

    spelled: Callable[[int], str]
    plain: Callable[[int], str]
    wrong: str
    effect: Callable[[int], float] = float
    options: dict = field(default_factory=dict)


def day(number):
    return date(2024, 1, 1) + timedelta(5 * number)


def grouped(number):
    return f"{number * 250:,}"


VERSIONS = ("1.1", "1.10", "1.100", "2")
STYLES = {
    "area": [
        Style(lambda n: grouped(n).replace(",", ".") + ",0" * (n % 2), lambda n: str(250 * n), "12 m²"),
        Style(lambda n: f"${grouped(n)}" + ".00" * (n % 2), lambda n: f"{n / 4}e3", "€3"),
        Style(lambda n: f"{n * 50}K" if n < 20 else f"{n / 20}M", lambda n: str(50_000 * n), "5%"),
    ],
    "rate": [
        Style(lambda n: f"{n}%", lambda n: str(n / 100), "5 kg"),
        Style(lambda n: f"{n} kg", str, "50 lb"),
        Style(lambda n: f"{n // 4}:{n % 4 * 15:02}", lambda n: str(900 * n), "5 min"),
    ],
    "day": [
        Style(lambda n: day(n).strftime("%d/%m/%Y"), lambda n: day(n).isoformat(), "31/02/2024"),
        Style(lambda n: day(n).strftime("%m/%d/%y"), lambda n: f"{day(n)}T00:00:00Z", "soon"),
        Style(lambda n: day(n).strftime("%d%m%Y"), lambda n: str(day(n)), "5", options={"date_format": "%d%m%Y"}),
    ],
    "open": [
        Style(lambda n: "ft"[n % 2], lambda n: ("false", "true")[n % 2], "2", lambda n: 7 * (n % 2)),
        Style(lambda n: ("no", "Yes", "NO", "yes")[n % 4], lambda n: str(n % 2), "maybe", lambda n: 7 * (n % 2)),
        Style(lambda n: ("no", "yes")[n % 2], lambda n: ("false", "true")[n % 2], "#REF!", lambda n: 7 * (n % 2)),
    ],
    "ver": [
        Style(
            lambda n: VERSIONS[n % 4],
            lambda n: VERSIONS[n % 4],
            "1.2.",
            lambda n: (n % 4) ** 2,
            {"types": "ver:category"},
        )
    ],
}


@pytest.mark.parametrize("seed", range(3))
def test_the_same_rows_get_the_same_values_refusals_and_levels(api, seed):
    draw = random.Random(seed)
    # The seeds go through every style, each time with other neighbours.
    styles = {name: some[(seed + len(name)) % len(some)] for name, some in STYLES.items()}

    def sample(count, way):
        numbers = [{name: draw.randint(1, 60) for name in styles} for _ in range(count)]
        rows = [{name: getattr(styles[name], way)(number) for name, number in row.items()} for row in numbers]
        return rows, [sum(styles[name].effect(number) for name, number in row.items()) for row in numbers]

    training, truth = sample(40, "spelled")
    options = {key: value for style in styles.values() for key, value in style.options.items()}
    fitted = api.fit(api.upload(columns_of(training) | {"y": truth}, **options), "y", features=list(styles))
    model = fitted["name"]

    # The fewer the rows, the less they say of their own spelling.
    for count, way in ((1, "spelled"), (4, "spelled"), (4, "plain")):
        rows, truth = sample(count, way)
        for route in PREDICTING:
            assert route(api, model, rows) == pytest.approx(truth, abs=1e-7), (route.__name__, rows)
        table = columns_of(rows) | {"y": truth}
        assert evaluate(api, model, table)["rmse"] < 1e-7, rows
        updated = update(api, model, table)
        assert estimates(updated) == pytest.approx(estimates(fitted), rel=1e-7, abs=1e-7), rows
        assert updated["metrics"]["train"]["rows"] == 40 + count

    for name, style in styles.items():
        rows, truth = sample(2, "spelled")
        rows[1][name] = style.wrong
        for route in PREDICTING:
            with pytest.raises(Refused, match=name):
                route(api, model, rows)
        # To an update, a new level is news.
        for route in (evaluate, update) if f"{name}=" not in "".join(estimates(fitted)) else (evaluate,):
            with pytest.raises(Refused, match=name):
                route(api, model, columns_of(rows) | {"y": truth})


@pytest.fixture
def inputs(reference):
    return lambda name: reference.parent / "cases" / "inputs" / f"{name}.csv"


def with_target(path, truth):
    header, *cells = path.read_text().split()
    return {header: cells, "y": truth}


def test_missing_codes_are_remembered(api, inputs):
    problem(api.try_fit(inputs("sentinel_train"), "y"), 422, "ambiguous_missing_code")
    model = api.fit(api.upload(inputs("sentinel_train"), missing_values="-999"), "y")["name"]
    assert estimates(update(api, model, inputs("sentinel_new")))["x0"] == pytest.approx(2.086, abs=5e-4)
    told = api.upload(inputs("sentinel_new"), missing_values="-999")["id"]
    expected = ok(api.post(f"/models/{model}/evaluate", json={"dataset": told}))["rmse"]
    assert evaluate(api, model, inputs("sentinel_new"))["rmse"] == expected
    for code in (-999, -999.0, "-999"):
        problem(api.try_predict(model, [{"x0": code, "x1": 1}]), 422, "missing_feature")
    problem(api.try_predict(model, [[-999, 1]], columns=["x0", "x1"]), 422, "missing_feature")
    problem(api.get(f"/predict?model={model}&x0=-999&x1=1"), 422, "missing_feature")
    for rows in (1, 2000):
        tensor = {"name": "input-0", "datatype": "FP64", "shape": [rows, 2], "data": [-999, 1] * rows}
        assert "x0" in ok(api.post(f"/v2/models/{model}/infer", json={"inputs": [tensor]}), 422)["error"]
    problem(api.try_predict(model, [{"x0": 1.5, "x1": 1}] * 2000 + [{"x0": -999, "x1": 1}]), 422, "missing_feature")


def test_another_unit_is_an_error_that_names_both(api, inputs):
    mass, price = (api.fit(inputs(name), "y")["name"] for name in ("kg_train", "dollars_train"))
    with pytest.raises(Refused, match=r"lb.*kg"):
        batch(api, mass, inputs("kg_score"))
    with pytest.raises(Refused, match=r"€.*\$"):
        batch(api, price, inputs("dollars_score"))
    for route in (update, evaluate):
        with pytest.raises(Refused, match=r"lb.*kg|€.*\$"):
            route(api, mass, inputs("kg_new"))
        with pytest.raises(Refused, match=r"€.*\$"):
            route(api, mass, {"mass": ["10 kg"], "y": ["€20"]})


def test_percentages(api, inputs):
    model = api.fit(inputs("percent_train"), "y")["name"]
    assert by_objects(api, model, [{"rate": "5%"}, {"rate": 0.05}]) == pytest.approx([151, 151], abs=0.2)
    with pytest.raises(Refused, match="ambiguous_percentage"):
        update(api, model, inputs("percent_new"))


def test_decimal_marks_and_date_orders_are_remembered(api, inputs):
    area, dated = (api.fit(inputs(name), "y")["name"] for name in ("thousands_train", "dmy_train"))
    assert batch(api, area, inputs("thousands_score")) == pytest.approx([3, 4.5])
    assert evaluate(api, area, with_target(inputs("thousands_score"), [3, 4.5]))["rmse"] < 1e-9
    assert by_query(api, dated, [{"day": "04/03/2024"}]) == pytest.approx([5.015], abs=5e-4)
    assert batch(api, dated, inputs("dmy_score")) == pytest.approx([22.44], abs=5e-3)
    assert evaluate(api, dated, with_target(inputs("dmy_score"), [22.44]))["rmse"] < 5e-3


def test_text_stays_text(api):
    table = {"ver": ["1.1", "1.10", "beta"] * 4, "y": [10, 50, 0] * 4}
    fitted = api.fit(api.upload(table, types="ver:category"), "y")
    later = {"ver": ["1.10"] * 4, "y": [50] * 4}
    assert estimates(update(api, fitted["name"], later)) == pytest.approx(estimates(fitted))
    assert evaluate(api, fitted["name"], later)["rmse"] < 1e-9


def test_a_boolean_category_keeps_two_levels(api):
    fitted = api.fit({"open": ["true", "false"] * 3, "y": [5, 1] * 3}, "y", categorical=["open"])
    assert estimates(update(api, fitted["name"], {"open": [1, 0], "y": [5, 1]})) == pytest.approx(estimates(fitted))


@pytest.mark.parametrize("cells", [["t", "f", "t", "f"], ["Yes", "no", "y", "NO"]])
def test_booleans_score_as_they_were_written(api, cells):
    model = api.fit({"open": cells, "y": [5, 1, 5, 1]}, "y")["name"]
    assert by_objects(api, model, [{"open": True}, {"open": "false"}]) == pytest.approx([5, 1])
    expression = api.get(f"/models/{model}/export?format=sql&dialect=sqlite").text
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE source (open)")
        database.executemany("INSERT INTO source VALUES (?)", [(cell,) for cell in [*cells, True]])
        scores = [score for (score,) in database.execute(f"SELECT {expression}\nFROM source")]
    assert scores == pytest.approx([5, 1, 5, 1, 5])


def test_two_columns_for_one_feature_are_refused(api):
    model = api.fit({"price": [1, 2, 4], "y": [2, 4, 8]}, "y")["name"]
    for route in (batch, evaluate, update):
        with pytest.raises(Refused, match="repeated_feature"):
            route(api, model, {"PRICE": [1], "Price": [2], "y": [2]})


def test_a_duration_is_the_same_in_any_unit(api):
    def parquet(unit):
        file = io.BytesIO()
        waits = pa.array([timedelta(seconds=seconds) for seconds in (1, 4, 10)], pa.duration(unit))
        pq.write_table(pa.table({"wait": waits, "y": [2.0, 8, 20]}), file)
        return file.getvalue()

    model = api.fit(parquet("ns"), "y")["name"]
    assert batch(api, model, parquet("us")) == pytest.approx([2, 8, 20])
    assert by_query(api, model, [{"wait": "0:00:10"}]) == pytest.approx([20])


def test_a_name_with_a_colon_is_not_an_interaction(api):
    draw = random.Random(0)
    table = {name: [draw.random() for _ in range(20)] for name in ("a", "b", "a:b", "y")}
    terms = [coefficient["term"] for coefficient in api.fit(table, "y", interactions=True)["coefficients"]]
    assert len(set(terms)) == len(terms) == 7


def test_a_damaged_dataset_is_named_and_not_fitted(api, sqlite_site):
    dataset = api.upload({"x": range(1, 20_001), "y": [number % 7 for number in range(20_000)]})
    (path,) = sqlite_site.folder.rglob(f"datasets/{dataset['id']}.arrow")
    api.fit(dataset, "y", features=["x"])
    with path.open("r+b") as file:
        file.seek(65_536)
        file.write(bytes(65_536))
    assert dataset["name"] in problem(api.try_fit(dataset, "y", features=["x"]), 409, "dataset_damaged")
