"""Headers of several rows, and what stands above or below a table."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.tabular.small_table import CSV


@pytest.mark.parametrize("above", ["Category: All\n\n", "# site report\n# from 20240304\n", "A, B\n\n"])
def test_the_header_says_whether_a_comma_is_decimal(read, above):
    rows = "".join(f"{n},{n + 5}\n" for n in range(10, 30))
    assert read(above + "n,visits\n" + rows).values["visits"][:2] == [15, 16]
    assert read(above + "price\n" + rows).values["price"][:2] == [10.15, 11.16]


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        ([["Close", "Open"], ["ZZZ"]], ["Close", "Open"]),
        ([["ZZZ"], ["Close", "Open"]], ["Close", "Open"]),
        ([["Close"], ["ZZZ"]], ["Close"]),
        ([["Close", "Open"], ["7203.T", "ZZZ"]], ["Close 7203.T", "Close ZZZ", "Open 7203.T", "Open ZZZ"]),
    ],
)
@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("excel", [True, False])
def test_columns_of_several_levels(read, levels, names, dated, excel):
    if not dated and "7203.T" in levels[1]:
        levels, names = [levels[0], [2023, 2024]], ["Close 2023", "Close 2024", "Open 2023", "Open 2024"]
    index = pd.date_range("2024-03-04", periods=6) if dated else pd.Index(list("abcdef"))
    columns = pd.MultiIndex.from_product(levels, names=["Price", "Ticker"] if dated else None)
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 99, (6, len(names))) / 4, index.rename("Date"), columns)
    file = io.BytesIO()
    frame.to_excel(file, engine="xlsxwriter") if excel else frame.to_csv(file)
    values = read(file.getvalue()).values
    assert list(values) == ["Date", *names]
    assert [values[name] for name in names] == frame.T.to_numpy().tolist()


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("site,Inputs,,,y\n,a,b,c,", "site|a|b|c|y"),
        ("site,Men,,Women,\n,n,pay,n,pay", "site|Men n|Men pay|Women n|Women pay"),
        (",2023,,2024,\nsite,n,pay,n,pay", "site|2023 n|2023 pay|2024 n|2024 pay"),
        ("site,Sales,,Cost,\n,2023,2024,2023,2024", "site|Sales 2023|Sales 2024|Cost 2023|Cost 2024"),
        ("site,a,b,c,y\nEurope,,,,", "site|a|b|c|y"),
    ],
)
def test_groups_of_columns(read, header, names):
    values = read(header + "\n" + "".join(f"s{n},{n},2,3,{n}.5\n" for n in range(8))).values
    assert list(values) == names.split("|")
    assert values[names.split("|")[-1]][-8:] == [n + 0.5 for n in range(8)]


def test_rows_that_are_skipped_are_no_part_of_the_header(read):
    text = "Price,Close,Open\nTicker,Z,Z\nDate,,\n" + "".join(f"2024-03-1{n},{n},2\n" for n in range(6))
    assert list(read(text, skip_rows="2,3").values) == ["Price", "Close", "Open"]


def test_units_as_a_second_comment(read):
    text = "#YY  MM WSPD GST\n#yr  mo m/s  m/s\n2024 01  5.1  6.2\n2024 02  4.0  7.5\n2024 03  3.3  4.1\n"
    assert "skip_rows=2" in read.refusal(text, "units_row")
    assert read(text, skip_rows="2").values["GST"] == [6.2, 7.5, 4.1]


@pytest.mark.parametrize(
    "second",
    [
        "\nyear,n,z\n1,2,3\n",
        "Yearly,,\nyear,n,z\n1,2,3\n",
        "\nYearly\n\nk,v\n1,2\n3,4\n",
        "\na,b,c,d\n" + "1,2,3,4\n" * 40,
    ],
)
def test_a_second_table(read, second):
    text = "a,x,y\n" + "".join(f"{n},{n},1.5\n" for n in range(10)) + second
    start = 12 + second.startswith("\n")
    assert f"`skip_rows={start}-`" in read.refusal(text, "second_table")
    assert read(text, skip_rows=f"{start}-").values["x"] == list(range(10))


def test_files_that_were_joined(read):
    assert "`skip_rows=6`" in read.refusal(CSV + CSV, "second_table")


def test_a_small_table_above_the_one_that_is_read(read):
    text = "k,v\n1,2\n3,4\n5,6\n\na,b,c,d,e\n" + "1,2,3,4,5\n" * 20
    assert "row 6" in read(text).warning("second_table")
