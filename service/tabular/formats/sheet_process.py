"""A script that reads one sheet of the workbook on its standard input, within a limit on its memory.

The library allocates a sheet's whole rectangle, and a copy of a shared text for each cell that shows it, so a tiny
file can ask for any amount. When it cannot have that it aborts its process, which therefore does nothing else.

The output is JSON Lines: a summary, then each column's numbers and texts. It imports little, so as to start fast.
"""

import io
import resource
import sys
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.parsers import expat

import orjson
from python_calamine import CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

Merge = tuple[int, int, int]
"""The column, first row and last row of merged cells, from 0."""

_BYTES_A_CELL = 128
_SPARE_BYTES = 256 << 20
_NUMBERS = (float, int)
# Times are counted from here, so one of 24 hours or more comes as a date early in 1900.
_DAY_ZERO = datetime(1899, 12, 31)
_MOST_DAYS = 60


def main(file_format: str, wanted: str | None, most_cells: int) -> None:
    data = sys.stdin.buffer.read()
    try:
        ods_merges = _ods_merges(data, most_cells) if file_format == "ods" else {}
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        summary: dict[str, Any] = {"sheets": book.sheet_names}
        name, rows, merges = _choose_sheet(book, _candidates(book, wanted), file_format != "ods", most_cells)
    except BaseException as error:  # The library's panics are no Exception.
        if isinstance(error, MemoryError) or "Cell limit exceeded" in str(error):
            raise MemoryError from error
        locked = isinstance(error, PasswordError) or "EncryptedPackage".encode("utf-16-le") in data
        return _write({"fault": "password" if locked else "damaged"})
    if name is not None:
        summary |= {"sheet": name, "merges": ods_merges.get(name, merges)}
    _write(summary)
    for cells in zip(*rows, strict=True):
        spell = _as_time if time in set(map(type, cells)) else _as_text
        numbers = [cell if type(cell) in _NUMBERS else None for cell in cells]
        _write([numbers, [None if cell is None or type(cell) in _NUMBERS else spell(cell) for cell in cells]])
    return None


def _write(value: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    if wanted is None:
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return visible or book.sheet_names
    known = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
    known |= {name.casefold(): name for name in book.sheet_names}
    return [known[wanted.casefold()]] if wanted.casefold() in known else []


def _choose_sheet(
    book: CalamineWorkbook, names: list[str], with_merges: bool, most_cells: int
) -> tuple[str | None, list[list[Any]], list[Merge]]:
    """The first with a column of numbers, or else the largest."""
    best: tuple[str | None, list[list[Any]], list[Merge]] = (None, [], [])
    largest = -1
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=with_merges)
        if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > most_cells:
            raise MemoryError
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        ranges = sheet.merged_cell_ranges if with_merges else []
        found = name, rows, [(left, top, bottom) for (top, left), (bottom, _) in ranges]
        kinds = (list(map(type, cells)) for cells in zip(*rows, strict=True))
        if any(sum(map(column.count, (*_NUMBERS, bool))) > 1 for column in kinds):
            return found
        if sheet.width * sheet.height > largest:
            best, largest = found, sheet.width * sheet.height
    return best


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours:02}{str(rest)[1:]}"
    return str(cell).lower() if isinstance(cell, bool) else str(cell) or None


def _as_time(cell: Any) -> str | None:
    if isinstance(cell, date):
        elapsed = datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO
        cell = elapsed if 0 <= elapsed.days < _MOST_DAYS else cell
    return _as_text(cell)


def _ods_merges(data: bytes, most_cells: int) -> dict[str, list[Merge]]:
    """By sheet: the library tells those of Excel's formats only. It would also take too many cells for damage."""
    import zipfile

    merges: dict[str, list[Merge]] = {}
    current, next_row, row, column = "", 0, 0, 0

    def enter(tag: str, attributes: dict[str, str]) -> None:
        nonlocal current, next_row, row, column
        if tag == "table:table":
            current, next_row = attributes.get("table:name", ""), 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            if spanned := attributes.get("table:number-rows-spanned"):
                merges.setdefault(current, []).append((column, row, row + int(spanned) - 1))
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes and next_row * column > most_cells:
                raise MemoryError

    parser = expat.ParserCreate()
    parser.StartElementHandler = enter
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parser.ParseFile(archive.open("content.xml"))
    return merges


if __name__ == "__main__":
    file_format, wanted, most_cells = orjson.loads(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (_SPARE_BYTES + _BYTES_A_CELL * most_cells, resource.RLIM_INFINITY))
    main(file_format, wanted, most_cells)
