"""Columns that spaces set apart, and row names."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.tabular.small_table import FRAME, VALUES


def savetxt():
    text = io.StringIO()
    np.savetxt(text, FRAME[["x", "y"]], header="made by a logger, version 2\nx y")
    return text.getvalue()


SPACED = {
    "right-aligned": FRAME.to_string(index=False),
    "with an index": FRAME.to_string(),
    "single spaces": FRAME.to_csv(sep=" ", index=False),
    "titles": "Station report for 2024\nHeight 25 m\n\n" + FRAME.to_string(index=False) + "\n\nSource: the logger\n",
    "a rule": "x   g  y\n--  -  -----\n3   a  7.1\n-1  b  2.85\n40  a  -9.0\n6   c  113.2\n",
    "decimal commas": FRAME.to_string(index=False).replace(".", ","),
    "crlf": FRAME.to_string(index=False).replace("\n", " \r\n"),
    "a quotation above": 'From "A long\ntitle"\n\n' + FRAME.to_string(index=False),
    "tabs among the spaces": "g\tx   y\na \t3   7.1\nb\t\t-1  2.85\na\t40  -9\nc\t6   113.2\n",
    "numpy": savetxt(),
    "R": '"x" "g" "y"\n"1" 3 "a" 7.1\n"2" -1 "b" 2.85\n"3" 40 "a" -9\n"4" 6 "c" 113.2\n',
    "R without quotes": "x g y\n1 3 a 7.1\n2 -1 b 2.85\n3 40 a -9\n4 6 c 113.2\n",
    "R with commas": "x,g,y\nAnn,3,a,7.1\nBo,-1,b,2.85\nCy,40,a,-9\nDi,6,c,113.2\n",
    "R's console": "       x g      y\nAn Li  3 a   7.10\nBo    -1 b   2.85\nCy W  40 a  -9.00\nDi     6 c 113.20\n",
}


@pytest.mark.parametrize("name", SPACED)
def test_spaces_and_row_names(read, name):
    result = read(SPACED[name])
    named = {column.name: result.values[column.name] for column in result.info.columns if column.name != "column_1"}
    assert named == {column: VALUES[column] for column in ("xy" if name == "numpy" else "xgy")}
    assert all(column.identifier for column in result.info.columns if column.name == "column_1")


@pytest.mark.parametrize("justify", ["right", "left"])
def test_aligned_cells_may_hold_spaces_or_nothing(read, small_chunks, justify):
    columns = {
        "n": [1, 2, 3],
        "home town": ["New York", "Köln", "Rio de Janeiro"],
        "rain": [1.5, None, 30],
        "y": [1, 20, 3],
    }
    frame = pd.concat([pd.DataFrame(columns)] * 60)
    text = frame.to_string(index=False, na_rep="", justify=justify, col_space={"rain": 6, "y": 4})
    assert read(text).values == {name: cells * 60 for name, cells in columns.items()}
    assert "Row 182" in read.refusal(text + "\nA town of a very long name  2.5  7", "ragged_row")


def test_an_aligned_row_without_numbers_is_no_header(read):
    frame = pd.DataFrame({"g": list("abcdefg"), "x": [1, 2, None, 4, 5, 6, 7], "y": [1, 4, None, 16, 25, 36, 49]})
    assert read(frame.to_string(index=False, na_rep="")).values["y"] == [1, 4, None, 16, 25, 36, 49]


def test_a_short_header_that_a_spreadsheet_padded(read):
    assert "row names" in read("x;y;\nAnn;1;2\nBo;3;4\nCy;5;6\n").warning("row_names")


def test_quoted_cells_between_spaces(read):
    text = '"g" "y"\n"1" "a b" 1\n"2" "say \\"hi\\"" NA\n"3" "" 3\n'
    assert read(text).values == {"column_1": [1, 2, 3], "g": ["a b", 'say "hi"', None], "y": [1, None, 3]}
    text = '18.0   8   307.0\t"big car"\n15.0   6   ?    \t"van"\n24.5   4   97.0\t"small car"\n'
    assert read(text, header_row=0).values["column_3"] == [307, None, 97]
    assert read("mpg\tcylinders size\tname\n" + text).values["name"] == ["big car", "van", "small car"]


@pytest.mark.parametrize("options", [{}, {"delimiter": "space"}])
def test_single_spaces_may_leave_a_cell_empty(read, options):
    assert read("a b c\n1  3\n4 5 6\n17 8 \n", **options).values == {
        "a": [1, 4, 17],
        "b": [None, 5, 8],
        "c": [3, 6, None],
    }


@pytest.mark.parametrize(
    "text",
    [
        "date of sale\n5 Jan 2024\n6 Feb 2024\n7 Mar 2024\n",
        "net weight\n5 kg\n6 kg\n",
        "store name\nStore 1\nStore 2\n",
        "sales\n1 234\n2 345\n3 456\n",
        "start time\n2024-01-01 10:00\n2024-01-02 11:00\n",
        "address\n1 High Street\n22 Mill Lane\n35 Long Road\n",
    ],
)
def test_spaces_inside_a_single_column(read, text):
    assert list(read(text).values) == text.splitlines()[:1]


@pytest.mark.parametrize(
    "text", ["x,y\n1,2,5\n2,3,25\n3,7,5\n", "g,y\na,1,234.5\nb,2,345.5\nc,3,456.5\n", "x;y\n5;1;2\n3;2;4\n4;3;6\n"]
)
def test_a_short_header_that_may_mean_something_else(read, text):
    read.refusal(text, "ragged_row")


ROWS = (
    "   2000   1   23.2     8.2\n   2000   2   11.2     4.7\n   2000   3   24.3     8.9\n   2001   4   18.5     4.3\n"
)
NAMES = "   year  mo   high     low\n"
COLUMNS = [[2000, 2000, 2000, 2001], [1, 2, 3, 4], [23.2, 11.2, 24.3, 18.5], [8.2, 4.7, 8.9, 4.3]]


@pytest.mark.parametrize(
    "comments",
    ["# three words here\n", "# A site\n#        mean   spread\n#  the   value  days\n", "#\n", "#no gap here\n"],
)
def test_a_comment_without_a_word_for_each_column_is_no_header(read, comments):
    assert "header_row=0" in read.refusal(comments + ROWS, "no_header")
    assert list(read(comments + ROWS, header_row=0).values.values()) == COLUMNS


@pytest.mark.parametrize("title", ["", "A field\nA star follows an estimate, and dashes stand for no data.\n"])
@pytest.mark.parametrize(
    "units",
    [
        "              degC    degC\n",
        "              degC     (F)\n",
        "          n   degC    degC\n",
        "              degC    degC\n   ----  --   ----    ----\n",
        "             deg C   deg C\n",
    ],
)
def test_units_under_some_aligned_names_are_pointed_out(read, title, units):
    text, row = title + NAMES + units + ROWS, title.count("\n") + 2
    assert f"skip_rows={row}" in read.refusal(text, "units_row")
    assert read(text, skip_rows=str(row)).values == dict(zip(NAMES.split(), COLUMNS, strict=True))


def test_a_title_over_row_names_is_not_taken_for_names(read):
    text = "A b c d\n          x      y\nAnnabel   3   7.10\nBo       -1   2.85\nCy       40  -9.00\n"
    assert read(text).values["x"] == [3, -1, 40]
