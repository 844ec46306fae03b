"""Finding the row of column names under whatever titles and notes a sheet starts with."""

import re
from collections import Counter
from collections.abc import Sequence

from service.errors import Invalid, listed
from service.tabular.formats.source import no_rows

SAMPLE_ROWS = 100
_BODY_ROWS = 20
_FIGURE = re.compile(r"[-+−($€£\s]*[.,]?\d[-+\d.,:/'’\sTZeEij]*[%$€£)]*")
_MOST_DETAILS = 8
_REMARK = re.compile(r"#(?!\w*\Z).*|.*:", re.DOTALL)
_NO_VALUE = {"", "na", "n/a", "nan", "null", "none", "-", "?"}

Rows = Sequence[Sequence[str]]


def find_header(rows: Rows, header_row: int | None) -> int:
    """The number of the header among a sheet's first rows, whose cells are trimmed; 0 if there is none."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    if not filled:
        raise no_rows()
    if header_row is not None:
        if header_row and header_row - 1 not in filled:
            raise Invalid("invalid_option", f"`header_row` is {header_row}, but that row is empty.")
        return header_row
    body = [rows[number] for number in filled[len(filled) // 2 :][-_BODY_ROWS:]]
    used = _mostly(Counter(i for row in body for i, cell in enumerate(row) if cell), len(body))
    figures = _mostly(
        Counter(i for row in body[-5:] for i, cell in enumerate(row) if _FIGURE.fullmatch(cell)),
        len(body[-5:]),
    )
    header = _choose(rows, filled, used, figures)
    if _is_data(rows[header], rows[header + 1 :], figures):
        raise Invalid(
            "no_header",
            f"Row {header + 1} holds data ({listed(rows[header], 4)}) where column names should be. Pass "
            f"`header_row=0` to number the columns, or `header_row={header + 1}` if these are the names.",
        )
    return header + 1


def _mostly(counts: Counter[int], rows: int) -> set[int]:
    return {position for position, count in counts.items() if 2 * count >= rows}


def _choose(rows: Rows, filled: list[int], used: set[int], figures: set[int]) -> int:
    """The first row that spans the table, unless it only leads up to a better one."""

    def names(number: int) -> list[str]:
        return list(filter(None, rows[number]))

    def spans(number: int) -> bool:
        row = rows[number]
        # An index column has no name, so its header starts with an empty cell.
        return 2 * sum(1 for position in used if position == 0 or any(row[position : position + 1])) > len(used)

    def wordy(number: int) -> bool:
        """It has words, and only words, over the columns of figures."""
        cells = [cell for position, cell in enumerate(rows[number]) if position in figures]
        return not any(map(_FIGURE.fullmatch, cells)) and any(cell.lower() not in _NO_VALUE for cell in cells)

    def remark(number: int) -> bool:
        return bool(_REMARK.fullmatch(names(number)[0]))

    header, *later = [number for number in filled if spans(number)] or filled
    passed = 0
    for number in later if figures else ():
        own = names(header)
        if wordy(number):
            set_apart = remark(header) or not any(rows[number - 1])
            if set_apart or len(names(number)) > len(own) or len(set(own)) < len(own):
                header = number
        elif not (remark(header) and remark(number)):
            passed += 1
            if passed > _MOST_DETAILS or (wordy(header) and len(names(number)) >= len(used)):
                break
    # A header with too few names is still the header, and its rows are ragged.
    above = header - 1
    if above in filled and len(names(above)) > 1 and wordy(above) and _is_data(rows[header], (), figures):
        return above
    return header


def _is_data(row: Sequence[str], below: Rows, figures: set[int]) -> bool:
    cells = [cell for position, cell in enumerate(row) if position in figures and cell.lower() not in _NO_VALUE]
    if not cells or not all(map(_FIGURE.fullmatch, cells)):
        return False
    if all(cell.isascii() and cell.isdigit() and len(cell) < 5 for cell in cells):
        # Years, or the numbers that pandas gives to columns, are names.
        numbers = [int(cell) for cell in cells]
        years = numbers == sorted(set(numbers)) and numbers[0] >= 1800 and numbers[-1] <= 2200
        counted = len(numbers) > 1 and numbers == list(range(len(numbers)))
        labels = {(i, cell) for i, cell in enumerate(row) if cell and i not in figures}
        return not (years or counted) or any(labels & set(enumerate(other)) for other in below)
    return True
