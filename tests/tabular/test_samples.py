"""Sample files in the shapes that statistics packages, data services and spreadsheets write."""

from pathlib import Path

import numpy as np
import pytest

from tests.tabular.small_table import X, Y


@pytest.fixture
def sample():
    folder = Path(__file__).resolve().parents[3] / "shared" / "cases" / "files"
    if not folder.is_dir():
        pytest.skip("the sample files are not beside the repository")
    return lambda name: (folder / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("aligned_spaces.txt", "x z y"),
        ("r_write_table.txt", "column_1 x g y"),
        ("r_write_table_tab.tsv", "column_1 x g y"),
        ("two_row_header.xlsx", "x z y"),
        ("one_csv.zip", "x y"),
        ("one.csv.zst", "x y"),
        ("old_workbook.xls", "x y"),
        ("calc.ods", "x y"),
        ("parts_at_root.xlsx", "x y"),
    ],
)
def test_samples(read, sample, name, columns):
    values = read(sample(name)).values
    assert (values["x"], values["y"]) == (X, Y)
    assert list(values) == columns.split()


@pytest.mark.parametrize("name", ["nested_nanoseconds.parquet", "nested_far_timestamp.parquet"])
def test_samples_with_nested_times(read, sample, name):
    values = read(sample(name)).values
    assert (list(values), values["x"]) == (["x", "y", "meta"], [1, 2, 3])


def test_a_sample_of_unicode_text_from_excel(read, sample):
    values = read(sample("excel_unicode.txt")).values
    assert (values["size"], values["city"][:2], values["y"]) == (X, ["Köln", "Zürich"], Y)


def test_samples_with_more_above_the_header(read, sample):
    values = read(sample("ticker_header.csv")).values
    assert (list(values), values["Open"], values["Close"]) == (["Date", "Close", "Open"], X, Y)
    values = read(sample("title_two_integers.csv"), types=["year:number"]).values
    assert values == {"year": [2019, 2020, 2021, 2022, 2023], "visits": [12, 17, 25, 31, 38]}
    assert read(sample("comments_two_integers.csv")).values["visits"] == X


@pytest.mark.parametrize(("name", "rows"), [("merged_groups.xlsx", 4), ("merged_pairs.xlsx", 2)])
def test_samples_with_merged_cells(read, sample, name, rows):
    assert read(sample(name)).values["site"] == np.repeat(["north", "south", "west"] * (4 // rows), rows).tolist()


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("two_tables.csv", "second_table", "starts at row 15"),
        ("one_csv.tgz", "unsupported_format", "a tar archive"),
        ("stata.dta", "unsupported_format", "Stata"),
    ],
)
def test_samples_that_are_refused(read, sample, name, code, cause):
    assert cause in read.refusal(sample(name), code)


def test_spaced_samples_that_an_option_settles(read, sample):
    comments, units = sample("spaced_comment_header.txt"), sample("spaced_units.txt")
    assert "header_row=0" in read.refusal(comments, "no_header")
    assert [cells[0] for cells in read(comments, header_row=0).values.values()] == [2000, 1, 2000.0417, 297.51, 0.65]
    assert "skip_rows=4" in read.refusal(units, "units_row")
    first = {name: cells[0] for name, cells in read(units, skip_rows="4").values.items()}
    assert first == {"year": 2000, "mo": 1, "high": 23.2, "low": 8.2, "rain": 82.8}
