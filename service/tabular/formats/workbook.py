"""Excel workbooks. A sheet is read whole, within a limit on its cells."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from string import ascii_uppercase, digits
from typing import BinaryIO, Literal

import fastexcel
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from service.errors import Invalid, Notice, TooLarge, listed, quoted
from service.limits import Limits
from service.tabular.cells.classify import as_text
from service.tabular.formats.header import SAMPLE_ROWS, find_header
from service.tabular.formats.source import PADDING, Chunk, Plain, Source, check_size, check_width, no_rows
from service.tabular.options import ReadOptions
from service.tabular.schema import Reading

_FILLED_CELL = r'c r="[A-Z]{1,9}[0-9]{1,12}"[^>/]*>'
_ERRORS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, fastexcel.FastExcelError)


class WorkbookSource(Source):
    def __init__(self, file: BinaryIO, reading: Reading, options: ReadOptions, limits: Limits) -> None:
        super().__init__(reading)
        try:
            _check_archive(file, limits)
            file.seek(0)
            self._book = fastexcel.read_excel(file.read())
            name, truths = self._choose_sheet(options.sheet)
            reading.sheet = name
            check_width(len(truths), limits)
            texts = _texts(self._load(name, "string"))
            numbers = list(map(_numbers, self._load(name, "float").to_arrow().columns, truths, texts))
        except _DAMAGE as error:
            raise Invalid(
                "damaged_file",
                "The file is not a whole, valid workbook. With curl, send it with --data-binary.",
            ) from error
        sample = (text[: (options.header_row or 0) + SAMPLE_ROWS].to_pylist() for text in texts)
        rows = [[(cell or "").strip(PADDING) for cell in row] for row in zip(*sample, strict=True)]
        top = reading.header_row = find_header(rows, options.header_row)
        header = rows[top - 1] if top else [""] * len(texts)
        kept = [i for i, text in enumerate(texts) if header[i] or text[top:].null_count < len(text) - top]
        self.names = self.name_columns([header[i] for i in kept], limits)
        self._chunk = Chunk({}, np.arange(top + 1, len(texts[0]) + 1), last=True)
        for name, position in zip(self.names, kept, strict=True):
            text, exact = texts[position][top:], numbers[position][top:]
            if exact.null_count == text.null_count:
                self._chunk.columns[name] = exact
            else:
                # The library's text for a number has lost digits.
                self._chunk.columns[name] = pc.coalesce(as_text(exact), text)
                self._chunk.exact[name] = exact

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        yield lambda: self._chunk

    def _load(self, name: str, cells: Literal["string", "float", "boolean"]) -> fastexcel.ExcelSheet:
        return self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=cells)

    def _choose_sheet(self, wanted: str | None) -> tuple[str, list[pa.Array]]:
        """Also gives its cells as booleans, which are null but where it stores a number or a boolean."""
        names = self._book.sheet_names
        if wanted is not None:
            known = {str(number): name for number, name in enumerate(names, 1)}
            known |= {name.casefold(): name for name in names}
            if wanted.casefold() not in known:
                raise Invalid("unknown_sheet", f"There is no `sheet` {quoted(wanted)}, only {listed(names)}.")
            names = [known[wanted.casefold()]]
        if not names:
            raise no_rows()
        largest: list[tuple[int, str, list[pa.Array]]] = []
        for name in names:
            sheet = self._load(name, "boolean")
            truths = sheet.to_arrow().columns if sheet.width else []
            size = sheet.width * sheet.height if sheet.visible == "visible" else 0
            if size and any(len(column) - column.null_count > 1 for column in truths):
                break
            largest = [max([*largest, (size, name, truths)], key=itemgetter(0))]
        else:
            _, name, truths = largest[0]
        if not truths:
            raise no_rows()
        if len(names) > 1:
            message = f"Of the sheets {listed(names)}, {quoted(name)} was read. `sheet` picks another."
            self.notices.append(Notice("several_sheets", message))
        return name, truths


def _numbers(floats: pa.Array, truths: pa.Array, text: pa.Array) -> pa.Array:
    """The cells stored as numbers. Asked for floats, the library converts text and booleans too."""
    return pc.if_else(pc.and_not(truths.is_valid(), pc.is_in(text, pa.array(["true", "false"]))), floats, None)


def _texts(sheet: fastexcel.ExcelSheet) -> list[pa.Array]:
    """Every cell as text, with errors such as #DIV/0! put back where the library leaves them empty."""
    batch, failures = sheet.to_arrow_with_errors()
    columns: list[pa.Array] = batch.columns
    errors: dict[int, dict[int, str]] = {}
    for failure in failures.errors if failures else ():
        row, column = failure.offset_position
        kind = failure.detail.rpartition("(")[2].partition(")")[0]
        errors.setdefault(column, {})[row] = _ERRORS.get(kind, "#VALUE!")
    for column, cells in errors.items():
        failed = np.zeros(batch.num_rows, bool)
        failed[list(cells)] = True
        spelled = pa.array([cells[row] for row in sorted(cells)], columns[column].type)
        columns[column] = pc.replace_with_mask(columns[column], pa.array(failed), spelled)
    return columns


def _check_archive(file: BinaryIO, limits: Limits) -> None:
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise Invalid(
                "unsupported_format",
                "The file is a zip archive but not an xlsx workbook. Send the table itself, gzipped or not.",
            )
        check_size(sum(member.file_size for member in archive.infolist()), limits)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                with archive.open(name) as sheet:
                    _check_extent(iter(partial(sheet.read, 1 << 20), b""), limits)


def _check_extent(pieces: Iterator[bytes], limits: Limits) -> None:
    """The library allocates the whole rectangle, so one stray cell far out would exhaust memory."""
    width, height, overlap = 0, 0, b""
    for piece in pieces:
        text, overlap = pl.Series([(overlap + piece).decode("latin-1")]), piece[-200:]
        cells = text.str.extract_all(_FILLED_CELL)[0].str.split_exact('"', 1).struct.field("field_1")
        for letters in cells.str.strip_chars_end(digits).unique():
            width = max(width, sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1])))
        height = int(cells.str.strip_chars_start(ascii_uppercase).cast(pl.Int64).to_numpy().max(initial=height))
        if width * height > limits.max_workbook_cells:
            raise TooLarge(
                "too_many_cells",
                f"A sheet spans {height} rows and {width} columns, more than {limits.max_workbook_cells} "
                "cells (`max_workbook_cells`). Delete stray cells, or save it as CSV.",
            )
