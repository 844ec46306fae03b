"""Merged cells, times and errors in workbooks."""

import io
import zipfile
from datetime import time, timedelta

from service.limits import Limits
from service.tabular.formats.opening import open_source
from service.tabular.options import ReadOptions
from tests.tabular.small_table import excel, zipped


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
