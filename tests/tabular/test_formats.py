"""What is particular to JSON, Parquet, Arrow and workbooks."""

import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

VALUES = {"x": [1.5, None, 3], "g": ["a", "b}", 'a"\\']}
FRAME = pd.DataFrame(VALUES)


def workbook(*sheets, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd", **options}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    if isinstance(cell, tuple):
                        sheet.write_formula(row, column, cell[0], None, cell[1])
                    else:
                        sheet.write(row, column, cell)
    return file.getvalue()


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        *(FRAME.to_json(orient=orient) for orient in ("records", "split", "columns", "index", "table")),
        json.dumps(FRAME.to_dict("records")),
        json.dumps(VALUES),
        json.dumps({"rows": list(zip(*VALUES.values(), strict=True)), "columns": list(VALUES)}),
        json.dumps([list(VALUES), *zip(*VALUES.values(), strict=True)]),
        json.dumps({"count": 3, "sales": FRAME.to_dict("records")}),
        "\n".join(json.dumps(row, indent=1) for row in FRAME.to_dict("records")),
        "\ufeff" + FRAME.to_json(orient="records", lines=True).replace("\n", "\r\n \r\n"),
    ],
)
def test_json_shapes(read, text):
    values = read(text).values
    assert {name: values[name] for name in VALUES} == VALUES


def test_one_json_line(read):
    assert read('{"x": 1, "g": "a"}\n').values == {"x": [1], "g": ["a"]}


def test_nested_objects_become_columns(read):
    assert read('[{"p": {"x": 1}}, {"p": null}, {"p": {"x": 2}}]').values == {"p.x": [1, None, 2]}


def test_one_of_the_columns_may_hold_objects(read):
    assert read('{"y": [1, 2], "p": [{"x": 3}, {"x": 4}]}').values == {"y": [1, 2], "p.x": [3, 4]}


@pytest.mark.parametrize("orient", ["index", "columns"])
@pytest.mark.parametrize(
    ("index", "values"),
    [
        (["ann", "bob", "cy"], {"x": [1, 2, 3], "g": ["a", "b", "a"]}),
        (pd.date_range("2024", periods=3), {"x": [1, 2, 3]}),
    ],
)
def test_json_with_an_index_of_names_or_dates(read, orient, index, values):
    assert read(pd.DataFrame(values, index).to_json(orient=orient, date_format="iso")).values == values


def test_json_numbers_ignore_the_decimal_mark_of_text(read):
    assert read('[{"x": 1.234}, {"x": "2,5"}, {"x": "1.234"}]').values["x"] == [1.234, 2.5, 1234]


@pytest.mark.parametrize("stray", ["true", '"many"', "[1]", "Infinity", "1e999", "9" * 400])
def test_json_strays(read, stray):
    assert "Row 2" in read(f'[{{"x": 1.5}}, {{"x": {stray}}}, {{"x": 3}}]').problem("x", "stray_value")


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ('[{"x": 1},\n{"x": 2},\n]', "invalid_json", "trailing comma"),
        ('[{"x": 1}, {"x": 2}', "invalid_json", "never closed"),
        ('[{"x": 1}] more', "invalid_json", "follows"),
        ('{"x": 1}\n{"x": 2}\n{"x":', "invalid_json", "Line 3"),
        ('// exported\n[{"x": 1}]', "invalid_json", "// exported"),
        ('[{"x": 1, "x": 2}]', "duplicate_column", "'x'"),
        ('{"x": [1], "x": [2]}', "duplicate_column", "'x'"),
        ('[{"a": {"b": 1}, "a.b": 2}]', "duplicate_column", "'a.b'"),
        ('[{"x": 1}, 2]', "not_a_table", "Row 2"),
        ("[1, 2]", "not_a_table", "Row 1"),
        ("[[1, 2]]", "not_a_table", "names"),
        ('{"x": [1], "y": [1, 2]}', "not_a_table", "'y'"),
        ('{"columns": ["x", "y"], "rows": [[1, 2], [3]]}', "ragged_row", "Row 2"),
        ('[{"g": "ü"}]'.encode("cp1252"), "wrong_charset", "`charset`"),
    ],
)
def test_bad_json(read, text, code, cause):
    assert cause in read.refusal(text, code)


def test_a_header_in_brackets_is_csv(read):
    assert read("[m],[kg]\n1,2\n").values == {"[m]": [1], "[kg]": [2]}


def test_arrow_types(read):
    table = pa.table(
        {
            "small": pa.array([1, None], pa.uint8()),
            "single": pa.array([0.5, float("nan")], pa.float32()),
            "decimal": [Decimal("0.30"), None],
            "flag": [True, None],
            "day": [date(1970, 1, 3), None],
            "time": pa.array([36 * 3600 * 10**9, None], pa.timestamp("ns", "Asia/Tokyo")),
            "coded": pa.array(["7", None]).dictionary_encode(),
            "list": [[1], None],
            "nothing": [None, None],
        }
    )
    result = read(parquet(table))
    assert [values[0] for values in result.values.values()] == [1, 0.5, 0.3, 1, 2, 1.5, "7", "[1]", None]
    assert all(values[1] is None for values in result.values.values())
    assert [column.type for column in result.info.columns][3:7] == [
        "boolean",
        "datetime",
        "datetime",
        "category",
    ]


def test_stored_numbers_as_categories(read):
    table = pa.table({"x": [12345678901.0, 2.5, -1.0]})
    assert read(parquet(table), types=["x:category"], missing_values=["-1"]).values["x"] == [
        "12345678901",
        "2.5",
        None,
    ]


def test_workbook_cells_keep_their_digits_and_kinds(read):
    rows = [
        ["x", "code", "flag", "day"],
        [0.1234567890123456, "02134", True, datetime(1970, 1, 2, 12)],
        [1e-20, 10001, False, "1970-01-03"],
        ["2.5", 10001, None, None],
        [("=NA()", "#N/A"), 10001, True, None],
    ]
    for date_1904 in (False, True):
        assert read(workbook(rows, date_1904=date_1904)).values == {
            "x": [0.1234567890123456, 1e-20, 2.5, None],
            "code": ["02134", "10001", "10001", "10001"],
            "flag": [1, 0, None, 1],
            "day": [1.5, 2, None, None],
        }


def test_workbook_text_with_thousands_beside_stored_numbers(read):
    assert read(workbook([["x"], [1.234], ["1.234"], ["2,5"]])).values["x"] == [1.234, 1234, 2.5]
    assert read(workbook([["x", "y"], ["1,234", "1,234.5"], [869, 2]])).values["x"] == [1234, 869]


def test_workbook_text_that_could_be_a_number_stays_as_typed(read):
    cells = ["Nan", "1E5", "1.50", 12345678901, "a", "b", "c", "d"]
    assert read(workbook([["x", "y"], *([cell, 1] for cell in cells)])).values["x"] == list(map(str, cells))


def test_the_first_sheet_of_numbers_is_read(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=first!$A$2:$A$3"})
        book.add_chartsheet().set_chart(chart)
        for name, rows in {"hidden": 5, "first": 2, "larger": 9}.items():
            book.add_worksheet(name).write_column(0, 0, [name, *range(rows)])
        book.get_worksheet_by_name("hidden").hide()
    assert read(file.getvalue()).values == {"first": [0, 1]}


def test_workbook_errors_are_placed_as_the_sheet_shows_them(read):
    rows = [[], [None, "Report"], [], [None, "x", "y"], [None, 1, 2], [None, ("=1/0", "#DIV/0!"), 3]]
    result = read(workbook(rows))
    assert "Row 6, column 'x': '#DIV/0!'" in result.problem("x", "stray_value")
    assert list(result.values) == ["x", "y"]


def test_sheets(read):
    book = workbook([["Read me"], ["Notes"]], [["x", "y"], [1, 2], [3, 4]], [["z"], [5]])
    result = read(book)
    assert (result.info.reading.sheet, result.values["x"]) == ("Sheet2", [1, 3])
    assert "`sheet`" in result.warning("several_sheets")
    assert read(book, sheet="sheet3").values == read(book, sheet="3").values == {"z": [5]}
    assert "'Sheet1', 'Sheet2', 'Sheet3'" in read.refusal(book, "unknown_sheet", sheet="Data")
    read.refusal(workbook([]), "empty_table")


def test_damaged_files(read):
    for data in (parquet(pa.table(VALUES)), workbook([["x"], [1]]), gzip.compress(b"x\n1\n" * 99)):
        read.refusal(data[:-10], "damaged_file")
    read.refusal("x,y\n1,2\n", "damaged_file", format="parquet")


@pytest.mark.parametrize(
    ("data", "limit", "value", "code"),
    [
        (gzip.compress(b"x\n" + b"1\n" * 10_000), "max_upload_bytes", 5_000, "too_large"),
        (parquet(pa.table({"x": [1] * 100_000})), "max_upload_bytes", 5_000, "too_large"),
        (workbook([["x"], *[[1]] * 1_000]), "max_upload_bytes", 20_000, "too_large"),
        ("a,b,c\n1,2,3\n", "max_columns", 2, "too_many_columns"),
        ('[{"a": 1}, {"b": 1}, {"c": 1}]', "max_columns", 2, "too_many_columns"),
        ("g,x\nabcdef,1\n", "max_cell_length", 5, "cell_too_long"),
        ('[{"g": "abcdef"}]', "max_cell_length", 5, "cell_too_long"),
        ("g,x\n" + "a,1\n" * 200 + "a" * 50 + ",1\n", "max_row_bytes", 40, "row_too_long"),
        ('[{"x": [[[1]]]}]', "max_json_depth", 4, "too_deep"),
        ("[" * 100_000, "max_json_depth", 32, "too_deep"),
        (workbook([["x"], *[[]] * 99, [None] * 99 + [1]]), "max_workbook_cells", 9_999, "too_many_cells"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("max") else "",
)
def test_limits(read, data, limit, value, code):
    assert f"`{limit}`" in read.refusal(data, code, {limit: value})


def test_too_many_levels_trouble_only_their_column(read):
    info = read.info("g,x\n" + "a,1\nb,2\nc,3\n" * 2, {"max_levels": 2})
    assert (info.find("g").levels, info.find("g").problem.code) == (None, "too_many_levels")
    assert info.column("x").type == "number"
