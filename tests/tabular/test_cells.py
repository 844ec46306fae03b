"""The spellings of values, and the types that columns get from them."""

from datetime import UTC, datetime

import pytest


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86_400


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "-2.5E-2", "+.5", "7."], [1000, -0.025, 0.5, 7]),
        (["1,234.5", "12,345", "1,234,567", "869"], [1234.5, 12345, 1234567, 869]),
        (["1.234,5", "12.345", "1.234.567", "1,5e3"], [1234.5, 12345, 1234567, 1500]),
        (["1 234,5", "1\u202f234", "2\xa0000"], [1234.5, 1234, 2000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["1,234", "0,123"], [1.234, 0.123]),
        (["1,234", "-2,5"], [1.234, -2.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["−2.5", "(3.5)", "4.5-"], [-2.5, -3.5, -4.5]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "6"], [1200.5, -3, -4, -5, 6]),
        (["12,5 €", "1.200,00 €"], [12.5, 1200]),
        (["1.1%", "-20 %"], [0.011, -0.2]),
        (["12.5 kg", "3kg"], [12.5, 3]),
        (["007.5", "010"], [7.5, 10]),
        (["0", "1", "0e0"], [0, 1, 0]),
        (["1", "", "NA", "n/a", "NaN", "null", "None", "-", "?", "#N/A", ".", "\\N"], [1] + [None] * 11),
    ],
)
def test_numbers(read, cells, values):
    result = read.column(*cells)
    assert result.info.column("x").type == "number"
    assert result.values["x"] == values
    assert result.info.column("x").missing == values.count(None)


def test_an_ambiguous_number_is_not_guessed(read):
    result = read.column("869", "1,234")
    detail = result.problem("x", "ambiguous_number")
    assert all(part in detail for part in ("Row 3", "'x'", "'1,234'", "`decimal"))
    assert result.warning("ambiguous_number") == detail
    assert result.info.column("n").type == "number"
    assert read.column("869", "1,234", decimal=".").values["x"] == [869, 1234]
    assert read.column("869", "1,234", decimal=",").values["x"] == [869, 1.234]


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1.234;2,5\n").values["a"] == [1234]
    assert read("a;b\n1.234;2.5\n").values["a"] == [1.234]
    assert read('a,b\n"1,234",2.5\n').values["a"] == [1234]
    read("a;b\n1.234;2\n").problem("a", "ambiguous_number")
    read('a,b\n1.234,"2,5"\n').problem("a", "ambiguous_number")


def test_mixed_spellings(read):
    assert "Row 4" in read.column("1.5", "2.5", "3,5").problem("x", "mixed_decimal_marks")
    assert "Row 2" in read.column("1.5", "2.5", decimal=",").problem("x", "mixed_decimal_marks")
    for cells in (["$5", "€6"], ["5%", "6"], ["5 kg", "600 g"]):
        assert "Row 3" in read.column(*cells).problem("x", "mixed_units")


@pytest.mark.parametrize("stray", ["approx 12", "#DIV/0!", "inf", "1e999", "<5", "1.2.3", "１２", "true", "2024-01-01"])
def test_a_stray_among_numbers_never_makes_a_category(read, stray):
    result = read.column("1", "2.5", stray, "4")
    detail = result.problem("x", "stray_value")
    assert all(part in detail for part in ("Row 4", "'x'", f"'{stray}'", "`missing_values`", "`types`"))
    assert read.column("1", "2.5", stray, "4", missing_values=[stray]).values["x"] == [1, 2.5, None, 4]
    assert read.column("1", "2.5", stray, "4", types=["X:category"]).values["x"] == ["1", "2.5", stray, "4"]


def test_a_category_with_numbers_is_pointed_out(read):
    assert "row 3 has '5'" in read.column("low", "5", "low").warning("numbers_as_text")
    assert "'3 apples'" in read.column("3 apples", "4 apples").warning("numbers_as_text")


def test_codes_stay_text(read):
    result = read.column("10001", "02134", "NA", "10001")
    assert result.values["x"] == ["10001", "02134", None, "10001"]
    assert "'02134'" in result.warning("codes_as_text")
    assert read.column("10001", "02134", types=["x:number"]).values["x"] == [10001, 2134]
    assert "15 digits" in read.column("9007199254740993", "1").warning("digits_rounded")


def test_na_as_a_name(read):
    text = "region,x\nEU,1\nNA,NA\nAPAC,-999\nEU,4\n"
    result = read(text)
    assert result.values["region"] == ["EU", None, "APAC", "EU"]
    assert all(part in result.warning("read_as_missing") for part in ("'NA'", "'region'", "`missing_values"))
    assert read(text, missing_values=["-999"]).values == {
        "region": ["EU", "NA", "APAC", "EU"],
        "x": [1, None, None, 4],
    }
    assert read(text, missing_values=[""]).info.column("region").levels == ["APAC", "EU", "NA"]


def test_none_is_a_level_among_words(read):
    result = read.column("None", "low", "Na", "low")
    assert result.info.column("x").levels == ["Na", "None", "low"]
    assert "'None'" in result.warning("read_as_level")


def test_levels(read):
    result = read.column("north", " North", "North.", "é", "e\u0301", "A+", "A-", "1.5x", "15x", "north")
    assert result.info.column("x").levels == ["1.5x", "15x", "A+", "A-", "North", "North.", "north", "é"]
    assert "'North', 'North.', 'north'" in result.warning("similar_levels")


def test_identifiers(read):
    assert read.column(*(f"id{n}" for n in range(50))).info.column("x").identifier
    assert not read.column(*(f"id{n % 25}" for n in range(50))).info.column("x").identifier


def test_a_spreadsheet_error_is_no_level(read):
    assert "Row 3" in read.column("a", "#REF!", "a").problem("x", "stray_value")


def test_booleans(read):
    result = read.column("TRUE", "false", "True", "NA")
    assert (result.info.column("x").type, result.values["x"]) == ("boolean", [1, 0, 1, None])
    assert read.column("0", "1").info.column("x").type == "number"
    assert read.column("yes", "no").info.column("x").type == "category"
    assert read.column("Yes", "n", "1", types=["x:boolean"]).values["x"] == [1, 0, 1]


def test_complex(read):
    result = read.column("2+1.1j", "i", "-1", "-i", "(1.4-2j)", "1e-3 + 2e2i", "-2.5j", "(1+-2j)", "")
    assert result.info.column("x").type == "complex"
    assert result.values["x"] == [2 + 1.1j, 1j, -1, -1j, 1.4 - 2j, 0.001 + 200j, -2.5j, 1 - 2j, None]
    assert read.column("1", "i", "-1", "-i").values["x"] == [1, 1j, -1, -1j]
    assert read.column("h", "i", "j", "i").info.column("x").type == "category"
    assert "Row 42" in read.column(*range(40), "5i").problem("x", "stray_value")


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-01-31", "2024/1/31", "2024.01.31", "31/01/2024", "1/31/2024", "31.01.2024", "31. 1. 2024"),
        *(
            "31-01-2024",
            "31/01/24",
            "1/31/24",
            "31 Jan 2024",
            "31-JAN-24",
            "January 31, 2024",
            "Jan. 31st 2024",
        ),
        *("Wed, 31 Jan 2024 00:00:00 GMT", "2024年1月31日", "2024-01-31T00:00:00Z", "2024-01-31 02:00:00+02"),
        *("1/31/2024 12:00 AM", "2024-01-30 20:30:00.000 -0330", "2024-01-31 00:00:00 UTC"),
    ],
)
def test_dates(read, spelling):
    result = read.column(spelling, "NA")
    assert (result.info.column("x").type, result.values["x"]) == ("datetime", [days(2024, 1, 31), None])


def test_times_and_months(read):
    cells = ("1/31/2024 1:05:09 pm", "2024-02-29T23:59:59.5", "2024-03", "Apr 2024", "05/2024", "12/31/69")
    expected = [
        (2024, 1, 31, 13, 5, 9),
        (2024, 2, 29, 23, 59, 59, 500_000),
        (2024, 3, 1),
        (2024, 4, 1),
        (2024, 5, 1),
        (1969, 12, 31),
    ]
    assert read.column(*cells).values["x"] == [days(*parts) for parts in expected]


def test_an_ambiguous_date_is_not_guessed(read):
    cells = ("01/01/2024", "01/02/2024", "01/03/2024")
    detail = read.column(*cells).problem("x", "ambiguous_date")
    assert all(part in detail for part in ("Row 3", "'01/02/2024'", "`date_format"))
    for date_format, expected in {"dmy": (2, 1), "mdy": (1, 2), "%d/%m/%Y": (2, 1)}.items():
        assert read.column(*cells, date_format=date_format).values["x"][1] == days(2024, *expected)
    settled = read.column(*cells, "01/13/2024")
    assert (settled.values["x"][1], settled.info.column("x").date_format) == (days(2024, 1, 2), "mdy")
    assert read("a,b\n01/02/2024,31/01/2024\n").values["a"] == [days(2024, 2, 1)]


def test_a_short_year_may_come_first(read):
    cells = ("24/01/05", "24/01/20", "24/01/31")
    for ambiguous in (cells, ["23/12/01", "24/01/01"], ["24-01-13"]):
        read.column(*ambiguous).problem("x", "ambiguous_date")
    assert read.column(*cells, date_format="ymd").values["x"][2] == days(2024, 1, 31)
    assert read.column(*cells, date_format="dmy").values["x"][2] == days(2031, 1, 24)


def test_bad_dates(read):
    assert "Row 4" in read.column("13/01/2024", "14/01/2024", "01/15/2024").problem("x", "mixed_date_orders")
    assert "'2023-02-29'" in read.column("2023-02-28", "2023-02-29").problem("x", "stray_value")
    assert read.column("1.2.10", "1.2.11").info.column("x").type == "category"


def test_dates_that_look_like_numbers(read):
    expected = [days(2024, 1, 31), days(2024, 2, 1)]
    assert read.column("20240131", "20240201", types=["x:datetime"]).values["x"] == expected
    assert read.column("31012024", "01022024", date_format="%d%m%Y").values["x"] == expected


def test_spreadsheet_serials(read):
    text = "date,y\n45322,1\n45323,2\n"
    assert "date_format=serial" in read(text).problem("date", "ambiguous_date")
    assert read(text, types=["date:number"]).info.column("date").type == "number"
    values = read(text + "45323.5,3\n", types=["date:datetime"], date_format="serial").values
    assert values == {"date": [days(2024, 1, 31), days(2024, 2, 1), days(2024, 2, 1, 12)], "y": [1, 2, 3]}
    read(text, types=["date:datetime"]).problem("date", "stray_value")


def test_serials_are_doubted_only_under_the_name_of_a_date(read):
    dates = ["Order Date", "shipDate", "date_of_birth", "DOB", "Month"]
    measurements = ["price", "sales_to_date", "steps per day", "rent_month", "updates"]
    result = read("\n".join(map(",".join, [dates + measurements, ["21000"] * 10, ["45323"] * 10])))
    assert [column.name for column in result.info.columns if column.problem] == dates
    assert read("date,y\n1,2\n45323,3\n").info.column("date").type == "number"
    read("date,y\n45322.25,2\n45323.5,3\n").problem("date", "ambiguous_date")
    assert "date_format=serial" in read("start_day,y\n45322,1\n45323,2\n").warning("dates_as_numbers")


def test_dates_half_converted_by_a_spreadsheet(read):
    assert "swapped" in read.column("2024-12-01", "13/01/2024").warning("mixed_date_spellings")


def test_types_must_name_a_column(read):
    assert "'z'" in read.refusal("x,y\n1,2\n", "unknown_column", types=["x:number,z:category"])
