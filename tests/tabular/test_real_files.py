"""Synthetic tables in the shapes that statistics packages, data services and spreadsheets write."""

import gzip
import io
import pickle
import tarfile
import zipfile
from datetime import time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

from service.limits import Limits
from service.tabular.formats.opening import open_source
from service.tabular.options import ReadOptions

FRAME = pd.DataFrame({"x": [3, -1, 40, 6], "g": ["a", "b", "a", "c"], "y": [7.1, 2.85, -9.0, 113.2]})
VALUES = FRAME.to_dict("list")
CSV = FRAME.to_csv(index=False).encode()
X = [3, 1, 4, 6, 5, 9, 2, 7, 8, 12, 10, 11]
Y = [7.1, 2.8, 9.0, 13.2, 10.9, 19.1, 4.9, 15.0, 17.2, 24.8, 21.1, 22.9]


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


@pytest.mark.parametrize("above", ["Category: All\n\n", "# site report\n# from 20240304\n", "A, B\n\n"])
def test_the_header_says_whether_a_comma_is_decimal(read, above):
    rows = "".join(f"{n},{n + 5}\n" for n in range(10, 30))
    assert read(above + "n,visits\n" + rows).values["visits"][:2] == [15, 16]
    assert read(above + "price\n" + rows).values["price"][:2] == [10.15, 11.16]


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


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def excel(fill):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        fill(book, book.add_worksheet())
    return file.getvalue()


def test_packed_tables(read):
    extras = {"data/": "", "__MACOSX/data/._t.csv": "x", "README.txt": "x", ".DS_Store": "x", "codebook.pdf": "x"}
    book = io.BytesIO()
    FRAME.to_excel(book, index=False, engine="xlsxwriter")
    for data, packing in [
        (zipped({"data/t.csv": CSV} | extras), ["zip"]),
        (zipped({"licenses.csv": CSV, "LICENSE": "x", "License.txt": "x", "LICENSE-MIT": "x"}), ["zip"]),
        (zipped({"t.xlsx": book.getvalue()}), ["zip"]),
        (gzip.compress(zipped({"t.parquet": FRAME.to_parquet()})), ["gzip", "zip"]),
        (zstd(CSV[:20]) + zstd(CSV[20:]), ["zstd"]),
    ]:
        result = read(data)
        assert (result.values, result.info.reading.packing) == (VALUES, packing)


@pytest.mark.parametrize("pack", [zstd, lambda data: zipped({"t.csv": data})])
def test_unpacking_is_bounded_and_checked(read, pack):
    data = pack(b"x\n" + b"1\n" * 100_000)
    read.refusal(data, "too_large", {"max_upload_bytes": 50_000})
    read.refusal(data[:-8], "damaged_file")


def tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return file.getvalue()


def stata(version):
    file = io.BytesIO()
    FRAME.to_stata(file, version=version)
    return file.getvalue()


OTHER_FILES = {
    "2 files: 'a.csv', 'b.csv'": lambda: zipped({"a.csv": CSV, "b.csv": CSV}),
    "2 files: 'license_plates.csv'": lambda: zipped({"license_plates.csv": CSV, "owners.csv": CSV}),
    "another method": lambda: zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2),
    "Word": lambda: zipped({"_rels/.rels": "", "word/document.xml": ""}),
    "more than 2 times": lambda: zstd(zstd(zstd(CSV))),
    "password": lambda: b"\xd0\xcf\x11\xe0" + bytes(999) + "EncryptedPackage".encode("utf-16-le"),
    "tar archive": tar,
    "Stata": lambda: stata(114),
    "Stata data": lambda: stata(118),
    "SPSS": lambda: b"$FL2@(#) SPSS DATA FILE",
    "saved R data": lambda: gzip.compress(b"RDX3\nX\n"),
    "pickle": lambda: pickle.dumps(FRAME),
    "picture": lambda: b"GIF89a\x01\0",
    "web page": lambda: b"\n<HTML><table>",
    "not text": lambda: np.random.default_rng(0).bytes(999),
}


@pytest.mark.parametrize("cause", OTHER_FILES)
def test_other_files_are_named(read, cause):
    assert cause in read.refusal(OTHER_FILES[cause](), "unsupported_format")


def test_merged_cells(read):
    def fill(book, sheet):
        sheet.merge_range("A1:C2", "Report")
        sheet.write_row("A3", ["site", "x", "y"])
        sheet.merge_range("A4:A6", "north")
        sheet.merge_range("B4:B5", "")
        sheet.write("B4", 1.5)
        sheet.write("B6", 2)
        sheet.write_column("C4", [1, 2, 3])
        for column, cell in zip("ABC", ["south", 4, 5], strict=True):
            sheet.merge_range(f"{column}7:{column}8", cell)
        sheet.write_row("B9", [6, 7])
        sheet.merge_range("A10:C11", "Source: the till")

    assert read(excel(fill)).values == {
        "site": ["north", "north", "north", "south", None],
        "x": [1.5, 1.5, 2, 4, 6],
        "y": [1, 2, 3, 5, 7],
    }


def ods(*rows):
    content = (
        '<office:document-content><office:body><office:spreadsheet><table:table table:name="a">'
        + "".join(
            row if row.startswith("<table:table-row") else f"<table:table-row>{row}</table:table-row>" for row in rows
        )
        + "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    mimetype = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": mimetype, "content.xml": content, "META-INF/manifest.xml": "<manifest/>"})


def cell(value, more=""):
    kind = "string" if isinstance(value, str) else "float"
    stored = "" if kind == "string" else f'office:value="{value}"'
    return f'<table:table-cell office:value-type="{kind}" {stored} {more}><text:p>{value}</text:p></table:table-cell>'


def test_merged_cells_of_opendocument(read):
    gap = '<table:table-cell table:number-columns-repeated="2"/>'
    data = ods(
        '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>',
        gap + cell("g") + cell("y"),
        gap + cell("a", 'table:number-rows-spanned="2"') + cell(1),
        gap + "<table:covered-table-cell/>" + cell(2),
        gap + cell("b") + cell(3),
    )
    result = read(data)
    assert (result.values, result.info.reading.header_row) == ({"g": ["a", "a", "b"], "y": [1, 2, 3]}, 3)


def test_times_durations_and_errors_in_a_workbook(tmp_path):
    def fill(book, sheet):
        sheet.write_row("A1", ["at", "took", "y"])
        sheet.write_column("A2", [time(8, 30), 1.25, 0], book.add_format({"num_format": "h:mm"}))
        sheet.write_column("B2", [timedelta(hours=30), -0.0625, 0.001], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column("C2", [1, 2])
        sheet.write_formula("C4", "=A1", None, "#REF!")

    with zipfile.ZipFile(io.BytesIO(excel(fill))) as archive:
        parts = {name: archive.read(name).replace(b"#REF!", b"#SPILL!") for name in archive.namelist()}
    (tmp_path / "book").write_bytes(zipped(parts))
    with open_source(tmp_path / "book", tmp_path, ReadOptions(), Limits()) as source:
        columns = next(source.chunks(dict))().columns
    assert {name: array.to_pylist() for name, array in columns.items()} == {
        "at": ["08:30:00", "30:00:00", "00:00:00"],
        "took": ["30:00:00", "-01:30:00", "00:01:26.400000"],
        "y": ["1", "2", "#SPILL!"],
    }


def test_a_tiny_workbook_cannot_take_all_memory(read):
    def far_apart(book, sheet):
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)

    def repeated(book, sheet):
        sheet.write_column("A1", ["a" * 32_000] * 12_000)

    rows = '<table:table-row table:number-rows-repeated="999999">' + cell(1, 'table:number-columns-repeated="9999"')
    for data in (excel(far_apart), excel(repeated), ods(rows + "</table:table-row>")):
        assert "`max_workbook_cells`" in read.refusal(data, "too_many_cells", {"max_workbook_cells": 20_000})
