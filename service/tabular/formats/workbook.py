"""Workbooks: xlsx, xls and ods. A sheet is read whole, within a limit on its cells."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from service.errors import Invalid, Notice, TooLarge, listed, quoted
from service.limits import Limits
from service.tabular.cells.classify import as_text
from service.tabular.formats.header import SAMPLE_ROWS, find_header
from service.tabular.formats.signatures import unsupported
from service.tabular.formats.source import Chunk, Plain, Source, check_size, check_width, damaged, no_rows
from service.tabular.options import ReadOptions
from service.tabular.schema import PADDING, Reading

_SCRIPT = Path(__file__).with_name("sheet_process.py")


class WorkbookSource(Source):
    """One sheet of a workbook, as a single chunk."""

    def __init__(self, file: BinaryIO, reading: Reading, options: ReadOptions, limits: Limits) -> None:
        super().__init__(reading)
        summary, columns = _read_sheet(file, reading.format, options.sheet, limits)
        sheets, reading.sheet = summary["sheets"], summary.get("sheet")
        if options.sheet is not None and reading.sheet is None:
            raise Invalid("unknown_sheet", f"There is no `sheet` {quoted(options.sheet)}, only {listed(sheets)}.")
        if not columns:
            raise no_rows()
        if len(sheets) > 1 and options.sheet is None:
            message = f"Of the sheets {listed(sheets)}, {quoted(reading.sheet)} was read. `sheet` picks another."
            self.notices.append(Notice("several_sheets", message))
        _fill_merged(columns, summary["merges"])
        sample = (_spelled(cells[: (options.header_row or 0) + SAMPLE_ROWS]).to_pylist() for cells in columns)
        header = find_header(
            [[(cell or "").strip(PADDING) for cell in row] for row in zip(*sample, strict=True)], options
        )
        self.notices += header.notices
        top = reading.header_row = header.row
        names = header.names or [""] * len(columns)
        kept = [i for i, cells in enumerate(columns) if names[i] or _filled(cells[top:]).any()]
        self.names = self.name_columns([names[i] for i in kept], limits)
        self._chunk = Chunk({}, np.arange(top + 1, len(columns[0]) + 1), last=True)
        for name, position in zip(self.names, kept, strict=True):
            cells = columns[position][top:]
            if cells["text"].null_count == len(cells):
                self._chunk.columns[name] = cells["number"]
            else:
                self._chunk.columns[name], self._chunk.exact[name] = _spelled(cells), cells["number"]

    def chunks(self, plain: Callable[[], Plain]) -> Iterator[Callable[[], Chunk]]:
        yield lambda: self._chunk


def _read_sheet(
    file: BinaryIO, file_format: str, sheet: str | None, limits: Limits
) -> tuple[dict[str, Any], list[pa.RecordBatch]]:
    """What the script says of the workbook, and for each column its cells as `number` or as `text`."""
    file.seek(0)
    command = [
        sys.executable,
        "-P",
        str(_SCRIPT),
        orjson.dumps([file_format, sheet, limits.max_workbook_cells]).decode(),
    ]
    # Rust needs memory to print a backtrace.
    environment = os.environ | {"RUST_BACKTRACE": "0"}
    child = subprocess.run(command, input=file.read(), env=environment, capture_output=True, check=False)
    if child.returncode < 0 or b"MemoryError" in child.stderr:
        raise TooLarge(
            "too_many_cells",
            f"A sheet spans more than {limits.max_workbook_cells} cells (`max_workbook_cells`), or takes more memory "
            "than those would. Delete stray cells, or save it as CSV.",
        )
    if child.returncode:
        raise RuntimeError(child.stderr.decode(errors="replace"))
    lines = child.stdout.splitlines()
    summary = orjson.loads(lines[0])
    if "fault" in summary:
        raise unsupported("a workbook with a password") if summary["fault"] == "password" else damaged(file_format)
    check_width(len(lines) - 1, limits)
    schema = pa.schema({"number": pa.float64(), "text": pa.string()})
    columns = [pa.record_batch(orjson.loads(line), schema) for line in lines[1:]]
    check_size(sum(cells["text"].nbytes for cells in columns), limits)
    return summary, columns


def _spelled(cells: pa.RecordBatch) -> pa.Array:
    return pc.coalesce(as_text(cells["number"]), cells["text"])


def _filled(cells: pa.RecordBatch) -> Any:
    return pc.or_(cells["number"].is_valid(), cells["text"].is_valid()).to_numpy(zero_copy_only=False)


def _fill_merged(columns: list[pa.RecordBatch], merges: list[list[int]]) -> None:
    """A merged cell holds for each of its rows, but for those that have nothing else: they only make it taller."""
    sources: dict[int, Any] = {}
    rows = np.arange(len(columns[0]))
    for column, first, last in merges:
        if last > first and column < len(columns):
            if column not in sources:
                sources[column] = rows.copy()
            sources[column][first : last + 1] = first
    used = np.logical_or.reduce(list(map(_filled, columns)))
    for column, source in sources.items():
        columns[column] = columns[column].take(np.where(used, source, rows))
