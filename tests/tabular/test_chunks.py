"""What shows only late in a long file holds for the whole column."""

import pytest

pytestmark = pytest.mark.usefixtures("small_chunks")


def test_a_late_fraction(read):
    assert read.column(*["1"] * 300, "2.5").values["x"] == [1] * 300 + [2.5]


def test_a_late_code_makes_the_column_text(read):
    assert read.column(*["10001"] * 300, "02134").values["x"] == ["10001"] * 300 + ["02134"]


def test_late_words_outnumber_the_numbers(read):
    assert read.column(*["1.50"] * 200, *["b"] * 300).values["x"] == ["1.50"] * 200 + ["b"] * 300


def test_the_last_chunk_alone_can_make_a_column_text(read):
    assert read.column(*["1.50"] * 20, *["b"] * 60).values["x"] == ["1.50"] * 20 + ["b"] * 60


def test_a_late_value_in_an_empty_column(read):
    assert read.column(*[""] * 300, "a").values["x"] == [None] * 300 + ["a"]


def test_a_late_decimal_comma_settles_the_earlier_rows(read):
    assert read.column(*["1.234"] * 300, "2,5").values["x"] == [1234] * 300 + [2.5]


def test_a_late_date_settles_the_earlier_rows(read):
    assert read.column(*["01/02/1970"] * 300, "01/13/1970").values["x"] == [1] * 300 + [12]


def test_late_levels_are_sorted_in(read):
    cells = ["m"] * 300 + ["z", ""] * 150 + ["a"] * 300
    result = read.column(*cells)
    assert result.info.column("x").levels == ["a", "m", "z"]
    assert result.values["x"] == [cell or None for cell in cells]


@pytest.mark.parametrize("stray", ["approx 12", "1.5x", "inf", "2,5", "0x10", "1_0", "1.5 2"])
def test_a_late_stray_is_placed(read, stray):
    problem = read.column(*["1.5"] * 300, stray, *["1.5"] * 100).info.find("x").problem
    assert f"Row 302, column 'x': '{stray}'" in problem.message


@pytest.mark.parametrize("row", ["1.5", "1.5,2.5,3.5", "1.5,2.5,", '"1,5"'])
def test_a_late_ragged_row_is_placed(read, row):
    assert "Row 302" in read.refusal("x,y\n" + "1.5,\n" * 300 + row + "\n" + "1.5,2.5\n" * 99, "ragged_row")


def test_late_blank_rows_and_missing_values(read):
    rows = "1.5,2.5\n" * 100
    result = read(f'x,y\n{rows}\n{rows} , \n{rows}NA,""\n{rows}nan, 3.5\n{rows}')
    assert result.values["y"] == [2.5] * 300 + [None] + [2.5] * 100 + [3.5] + [2.5] * 100
    assert result.values["x"].count(None) == result.info.column("x").missing == 2


@pytest.mark.parametrize("gap", ["NA", "nan"])
def test_late_rows_of_missing_values_are_not_blank_rows(read, gap):
    result = read("x,y\nNA,NA\n" + f"1.5,2.5\n{gap},{gap}\n,\n" * 200)
    assert result.values["x"] == [None] + [1.5, None] * 200


def test_rows_may_start_as_compressed_data_does(read):
    assert read("term,y\n" + "x^2,1.5\n" * 300).values == {"term": ["x^2"] * 300, "y": [1.5] * 300}


@pytest.mark.parametrize(("cell", "value"), [("1.234", 1234), ("1,234", 1.234), ("1.234,5", 1234.5), ("7", 7)])
@pytest.mark.parametrize("day", ["", ";31.01.2024"])
def test_a_late_spelling_among_decimal_commas(read, cell, value, day):
    rows = f"2,5;1{day}\n" * 300
    assert read(f"x;n{day and ';day'}\n{rows}{cell};1{day}\n{rows}").values["x"] == [2.5] * 300 + [value] + [2.5] * 300


def test_late_totals(read):
    assert "Row 302" in read.refusal("x,y\n" + "1.5,2.5\n" * 300 + "450,750\n", "totals_row")


def test_late_json_keys_and_types(read):
    rows = '{"x": 1}, ' * 500
    result = read(f'[{rows}{{"x": "2.5", "g": "a"}}]')
    assert result.values == {"x": [1] * 500 + [2.5], "g": [None] * 500 + ["a"]}


def test_late_json_codes_keep_their_digits(read):
    rows = '{"id": null}\n' * 200 + f'{{"id": {2**60 + 1}}}\n' * 200
    assert read(rows, types=["id:category"]).values["id"] == [None] * 200 + [str(2**60 + 1)] * 200


def test_a_late_json_error_is_placed(read):
    assert "Line 502" in read.refusal("[\n" + '{"x": 1},\n' * 500 + '{"x": 1 2}\n]', "invalid_json")


@pytest.mark.parametrize("code", ["007", " 007", '"007"'])
@pytest.mark.parametrize("row", ["{},5", "5,{}"])
def test_a_late_code_among_whole_numbers(read, row, code):
    rows = f"{row.format(12)}\n" * 300
    values = read(f"{row.format('x').replace('5', 'y')}\n{rows}{row.format(code)}\n{rows}").values
    assert values["x"] == ["12"] * 300 + ["007"] + ["12"] * 300


@pytest.mark.parametrize(("cell", "value"), [("1.000", 1), ("1e3", 1000), ("+5", 5), ("9" * 20, 1e20), ("NA", None)])
def test_a_late_spelling_among_whole_numbers(read, cell, value):
    assert read.column(*["12"] * 300, cell, *["12"] * 300).values["x"] == [12] * 300 + [value] + [12] * 300


@pytest.mark.parametrize("stray", ["12abc", "0x10", "1_0", "1 2", "true"])
def test_a_late_stray_among_whole_numbers(read, stray):
    assert "Row 302" in read.column(*["12"] * 300, stray, *["12"] * 300).problem("x", "stray_value")


@pytest.mark.parametrize("row", [b"1.5,\xfc\n", b"1.5\xa0,a\n"])
def test_a_late_byte_in_another_charset(read, row):
    assert "Row 302" in read.refusal(b"x,g\n" + b"1.5,a\n" * 300 + row + b"1.5,a\n" * 99, "wrong_charset")
