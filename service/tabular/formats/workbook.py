"""Excel workbooks. A sheet is read whole, within a limit on its cells."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from string import ascii_uppercase, digits
from typing import BinaryIO, Literal

import fastexcel
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from service.errors import Invalid, Notice, TooLarge, listed, quoted
from service.limits import Limits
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
            sheet = self._choose_sheet(options.sheet)
            reading.sheet = sheet.name
            check_width(sheet.width, limits)
            texts = _texts(sheet)
            numbers = self._numbers(sheet.name, texts, options)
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
                self._chunk.columns[name] = pc.coalesce(exact.cast(pa.string()), text)
                self._chunk.exact[name] = exact

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        yield lambda: self._chunk

    def _load(self, name: str, cells: Literal["string", "float", "boolean"]) -> fastexcel.ExcelSheet:
        return self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=cells)

    def _choose_sheet(self, wanted: str | None) -> fastexcel.ExcelSheet:
        names = self._book.sheet_names
        if wanted is not None:
            known = {str(number): name for number, name in enumerate(names, 1)}
            known |= {name.casefold(): name for name in names}
            if wanted.casefold() not in known:
                raise Invalid("unknown_sheet", f"There is no `sheet` {quoted(wanted)}, only {listed(names)}.")
            return self._load(known[wanted.casefold()], "string")
        sheets = (self._load(name, "string") for name in names)
        # Notes and cover sheets are smaller than the data they introduce.
        chosen = max(sheets, key=lambda s: (s.visible == "visible", s.width * s.height), default=None)
        if chosen is None:
            raise no_rows()
        if len(names) > 1:
            self.notices.append(
                Notice(
                    "several_sheets",
                    f"Of the sheets {listed(names)}, the largest, {quoted(chosen.name)}, was read. "
                    "`sheet` picks another.",
                )
            )
        return chosen

    def _numbers(self, sheet: str, texts: list[pa.Array], options: ReadOptions) -> list[pa.Array]:
        """The cells stored as numbers. Asked for floats, the library converts text and booleans too."""
        floats = self._load(sheet, "float").to_arrow().columns
        holds = partial(pc.match_substring_regex, pa.chunked_array(texts, pa.string()))
        if options.decimal == "," or pc.any(holds(r"\d,\d|^\d{16}|^\+")).as_py():
            # Here the text 1.234 may mean 1234. Text is what has no truth value.
            truths = self._load(sheet, "boolean").to_arrow().columns
            floats = [pc.if_else(truth.is_valid(), n, None) for truth, n in zip(truths, floats, strict=True)]
        return [
            pc.if_else(pc.match_substring_regex(text, r"^(0\d|true$|false$)"), None, numbers)
            for text, numbers in zip(texts, floats, strict=True)
        ]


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
