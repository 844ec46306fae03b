"""The expression runs on real databases, and /predict is the oracle."""

import sqlite3
from contextlib import closing

import numpy as np
import psycopg
import pytest

from tests.support.client import ok, problem, unique

TYPES = {"year": "SMALLINT", "stamp": "INTEGER", "when": "TIMESTAMP", "flag": "BOOLEAN"}


class Database:
    def __init__(self, dialect, connection, mark):
        self.dialect, self.connection, self.mark = dialect, connection, mark

    def score(self, expression, rows, types=TYPES):
        def declared(name):
            is_text = any(isinstance(row[name], str) for row in rows)
            return '"{}" {}'.format(name.replace('"', '""'), types.get(name, "TEXT" if is_text else "DOUBLE PRECISION"))

        run = self.connection.execute
        run("DROP TABLE IF EXISTS rows")
        run(f"CREATE TEMPORARY TABLE rows (id INTEGER, {', '.join(map(declared, rows[0]))})")
        for number, row in enumerate(rows):
            run(f"INSERT INTO rows VALUES ({number}, {', '.join([self.mark] * len(row))})", list(row.values()))
        return [value for (value,) in run(f"SELECT {expression} AS result FROM rows ORDER BY id")]


@pytest.fixture(scope="module")
def on_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Database("sqlite", connection, "?")


@pytest.fixture(scope="module")
def on_postgres(postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute("SET TIME ZONE 'Asia/Tokyo'")
        yield Database("postgres", connection, "%s")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(f"on_{request.param}")


def test_gives_what_predict_gives(api, fitted, model, database):
    rows = fitted.rows(model)
    expected = api.predict(model, rows)
    scored = database.score(fitted.export(model, "sql", dialect=database.dialect).text, rows)
    assert scored == (expected["predictions"] if model["classes"] else pytest.approx(expected["predictions"], 1e-12))
    assert {type(value) for value in scored} == {str if model["classes"] else float}
    for label in model["classes"] or ():
        expression = fitted.export(model, "sql", probability_of=label).text
        assert database.score(expression, rows) == pytest.approx([p[label] for p in expected["probabilities"]], 1e-12)


@pytest.mark.parametrize("kind", ["every type", "two classes", "three classes", "only compared"])
def test_a_row_that_predict_refuses_is_null(fitted, database, kind):
    model = fitted.model(kind)
    good = fitted.rows(model)[0]
    faults = [{name: None} for name in good] + [{"group": "Mars"}, {"group": "eu"}, {"x": float("nan")}, {"code": 5}]
    rows = [good] + [good | fault for fault in faults if fault.keys() <= good.keys()]
    first, *others = database.score(fitted.export(model, "sql", dialect=database.dialect).text, rows)
    assert first is not None
    assert others == [None] * len(others)


def test_imputation_does_not_cover_an_unknown_level(fitted, database):
    model = fitted.model("imputed")
    rows = [fitted.rows(model)[-1] | {"group": "Mars"}]
    assert database.score(fitted.export(model, "sql", dialect=database.dialect).text, rows) == [None]


@pytest.mark.parametrize("kind", ["two classes", "three classes"])
def test_a_certain_class_does_not_overflow(fitted, database, kind):
    model = fitted.model(kind)
    rows = [fitted.rows(model)[0] | {"x": x} for x in (-1e6, 1e6)]
    expected = [p[model["classes"][0]] for p in fitted.api.predict(model, rows)["probabilities"]]
    expression = fitted.export(model, "sql", probability_of=model["classes"][0]).text
    assert database.score(expression, rows) == pytest.approx(expected, abs=1e-290)


def test_sqlite_text_is_read_as_a_number_only_where_it_is_one(api, fitted, on_sqlite):
    expression = fitted.export(api.import_line(unique(), 2, 1), "sql").text
    rows = [{"x": text} for text in ("12.5", "9", "", "NA", "12 kg")]
    assert on_sqlite.score(expression, rows) == [26, 19, None, None, None]
    assert on_sqlite.score(expression, [{"another": 1.0}]) == [None]


@pytest.mark.parametrize("column_type", ["DATE", "TIMESTAMPTZ"])
def test_dates_and_time_zones(api, fitted, database, column_type):
    model = fitted.model("every type")
    rows = [
        fitted.rows(model)[0] | {"when": "2024-03-01" if column_type == "DATE" else "2024-03-01T10:00:00.250+05:30"}
    ]
    expression = fitted.export(model, "sql", dialect=database.dialect).text
    scored = database.score(expression, rows, TYPES | {"when": column_type})
    assert scored == pytest.approx(api.predict(model, rows)["predictions"], 1e-13)


def test_more_terms_than_sqlite_nests(api, fitted, database):
    slopes = {f"x{number}": number for number in range(1_200)}
    model = ok(api.post("/models/import", json={"name": unique(), "target": "y", "coefficients": slopes}), 201)
    rows, types = [dict.fromkeys(slopes, 2)], dict.fromkeys(slopes, "SMALLINT")
    assert database.score(fitted.export(model, "sql").text, rows, types) == [2 * sum(slopes.values())]


def test_names_that_postgres_would_confuse_are_refused(api):
    request = {"name": unique(), "target": "y", "coefficients": {"q" * 63 + "a": 1, "q" * 63 + "b": 2}}
    path = f"/models/{ok(api.post('/models/import', json=request), 201)['name']}/export"
    assert "63 bytes" in problem(api.get(path, params={"format": "sql"}), 422, "not_exportable")
    assert api.get(path, params={"format": "sql", "dialect": "sqlite"}).status_code == 200


def test_a_row_that_is_undefined_or_not_estimable_gives_null(api, fitted, refusing, database):
    model, rows = refusing
    scored = database.score(fitted.export(model, "sql", dialect=database.dialect).text, rows)
    assert scored == [pytest.approx(api.predict(model, rows[:1])["predictions"][0])] + [None] * 5


@pytest.mark.parametrize(
    ("terms", "vanishing", "overflowing"),
    [
        ("I(0.5^a) + b", [(1200, 1), (1073, 1), (1e305, 1)], [(-1200, 1)]),
        ("I(a^3) + I(a * b) + I(a / b)", [(1e-200, 1e-200), (5e-324, 9), (0, 2)], [(1e200, 1), (9, 5e-324)]),
        ("exp(-a):exp(-b) - 1", [(400, 400), (740, 1)], [(-400, -400)]),
        ("I(exp(-a) * exp(b))", [(400, 400), (700, -700)], [(-400, 400)]),
        ("s(a) + b", [(5e-324, 5e-324), (1e300, 1)], []),
        ("a * b + ns(a, 3) - 1", [(5e-324, 5e-324), (1e-200, 1e-200)], [(1e200, 1e200), (-1e307, 1e307)]),
    ],
)
def test_no_number_is_so_small_or_large_that_it_stops_the_query(
    api, on_sqlite, on_postgres, terms, vanishing, overflowing
):
    rng = np.random.default_rng(0)
    table = {"a": [0, *rng.uniform(0, 3, 29)], "b": rng.uniform(1, 3, 30), "y": rng.normal(0, 0.1, 30)}
    model = api.fit(table, None, formula=f"y ~ {terms}")
    rows = [{"a": float(a), "b": float(b)} for a, b in vanishing + overflowing]
    expected = api.predict(model, rows[: len(vanishing)])["predictions"]
    expression = api.get(f"/models/{model['name']}@1/export", params={"format": "sql"}).text
    for database in (on_sqlite, on_postgres):
        scored = database.score(expression, rows)
        assert scored == [pytest.approx(value, 1e-12, 1e-15) for value in expected] + [None] * len(overflowing)


@pytest.mark.parametrize(("offset", "kind"), [("", "TIMESTAMP"), ("Z", "TIMESTAMPTZ"), ("-08:00", "TIMESTAMPTZ")])
def test_the_calendar_follows_the_local_clock(api, fitted, zoned, database, offset, kind):
    model, rows = zoned[0], [{"when": time + offset} for time in zoned[1]]
    scored = database.score(fitted.export(model, "sql", dialect=database.dialect).text, rows, {"when": kind})
    assert scored == pytest.approx(api.predict(model, rows)["predictions"], 1e-10)


def test_an_additive_model_takes_gaps_and_unseen_levels_and_keeps_its_limits(api, fitted, gappy, database):
    model, rows = gappy
    scored = database.score(
        fitted.export(model, "sql", dialect=database.dialect).text, [*rows, rows[1] | {"a": np.inf}]
    )
    assert scored == [*(pytest.approx(value, 1e-12) for value in api.predict(model, rows)["predictions"]), None]


def test_an_additive_model_pairs_the_parts_of_a_time_on_a_clock(api, fitted, database):
    rng = np.random.default_rng(0)
    hours, x = rng.integers(24 * 60, size=600), rng.uniform(size=600)
    times = (np.datetime64("2024-01-01T00:00:00") + hours * 3_600).astype(str).tolist()
    y = np.exp(x * (hours // 24 % 7 > 4) + rng.normal(0, 0.05, 600))
    dataset = api.upload({"at": times, "x": x.tolist(), "y": y.tolist()}, timezone="Asia/Tokyo")
    model = api.fit(dataset, "y", solver="additive", options={"family": "gamma"})
    assert "s(weekday(at)):s(x)" in [smooth["term"] for smooth in model["smooths"]]
    rows = [{"at": at, "x": 0.7} for at in times[:9]]
    scored = database.score(fitted.export(model, "sql", dialect=database.dialect).text, rows, {"at": "TIMESTAMP"})
    assert scored == pytest.approx(api.predict(model, rows)["predictions"], 1e-9)


def test_a_condition_that_one_side_may_settle_beside_a_gap_is_refused(api):
    a, b = np.random.default_rng(0).normal(size=(2, 40))
    table = {"a": a.tolist(), "b": b.tolist(), "y": (3.0 * ((a > 0) | (b > 0)) + a / 10).tolist()}
    model = api.fit(table, None, solver="additive", formula="y ~ I(a > 0 | b > 0)")
    settled, whole = api.predict(model, [{"a": None, "b": 1}, {"a": 1, "b": 1}])["predictions"]
    assert settled == whole
    assert "one side is missing" in problem(
        api.get(f"/models/{model['name']}/export?format=sql"), 422, "not_exportable"
    )
