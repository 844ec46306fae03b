"""Finding the column names under whatever titles and notes a sheet starts with, in one row or in several."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, count, pairwise, takewhile

from service.errors import Invalid, Notice, listed
from service.tabular.formats.source import no_rows
from service.tabular.options import ReadOptions

SAMPLE_ROWS = 100
_BODY_ROWS = 20
_FIGURE = re.compile(r"[-+−($€£\s]*[.,]?\d[-+\d.,:/'’\sTZeEij]*[%$€£)]*")
_YEAR = re.compile(r"(?:18|19|20|21)[0-9][0-9]")
_MOST_DETAILS = 8
_MOST_LEVELS = 4
_REMARK = re.compile(r"#(?!\w*\Z).*|.*:", re.DOTALL)
_NO_VALUE = {"", "na", "n/a", "nan", "null", "none", "-", "?"}

Rows = Sequence[Sequence[str]]


@dataclass
class Header:
    """A table's column names, and the number of the last row that holds them; 0 if there are none."""

    row: int
    names: list[str]
    notices: list[Notice] = field(default_factory=list)


def find_header(rows: Rows, options: ReadOptions) -> Header:
    """`rows` are a sheet's first, with their cells trimmed."""
    if not any(map(any, rows)):
        raise no_rows()
    if (given := options.header_row) is not None:
        if given and not any(map(any, rows[given - 1 : given])):
            raise Invalid("invalid_option", f"`header_row` is {given}, but that row is empty.")
        return Header(given, list(rows[given - 1]) if given else [])
    sample = _Sample(rows, options.skipped_ranges())
    row = sample.choose()
    header = sample.levels_over_index(row) or Header(row + 1, sample.names_under_groups(row))
    if header.row == row + 1 and sample.is_data(row, rows[row + 1 :]) and not sample.splits_groups(row, row - 1):
        raise Invalid(
            "no_header",
            f"Row {row + 1} holds data ({listed(rows[row], 4)}) where column names should be. Pass "
            f"`header_row=0` to number the columns, or `header_row={row + 1}` if these are the names.",
        )
    passed = [n for n in sample.filled if n < row and not sample.is_remark(n) and len(_figures(rows[n])) > 1]
    if len(passed) > 2:
        message = (
            f"The table whose header is row {row + 1} was read, but there is another from row {passed[0] + 1}. "
            "`header_row` and `skip_rows` pick that one."
        )
        header.notices.append(Notice("second_table", message))
    return header


def has_row_names(names: Sequence[str], body: Rows, quoted: bool, delimiter: str) -> bool:
    """Whether the rows start with a label that the header has no cell for, as R's write.table leaves it."""
    rows = [row for row in body if len(row) == len(names) + 1]
    labels = [row[0] for row in rows]
    if 2 * sum(1 for row in rows if row[-1]) <= len(body) or len(set(labels) - {""}) < len(labels):
        return False
    if quoted:
        return True
    # Without R's quotes, they might as well be a column under the wrong name, or numbers cut at their commas.
    counted = all(label.isdecimal() and len(label) < 12 for label in labels) and labels == sorted(labels, key=int)
    if len(rows) < 3 or not (counted or not any(re.fullmatch(r"[-+]?[\d.,]+", label) for label in labels)):
        return False
    columns = list(zip(*rows, strict=True))
    pointed = any(re.fullmatch(r"-?\d+\.\d+", cell) for row in rows for cell in row)
    tail = r"\d{3}(\.\d+)?" if pointed else r"\d+"
    cut = (
        all(re.fullmatch(rf"\D?\d+,{tail}", f"{a},{b}") for a, b in zip(left, right, strict=True))
        for left, right in pairwise(columns)
    )
    return delimiter != "," or not any(cut)


def _figures(cells: Sequence[str]) -> list[str]:
    return list(filter(_FIGURE.fullmatch, cells))


def _filled(cells: Iterable[object]) -> Iterator[int]:
    return compress(count(), cells)


def _mostly_filled(rows: Sequence[Iterable[object]]) -> set[int]:
    counts = Counter(chain.from_iterable(map(_filled, rows)))
    return {position for position, times in counts.items() if 2 * times >= len(rows)}


def _spread(cells: Sequence[str]) -> list[str]:
    """The name of a group is written once, over its first column."""
    last = ""
    return [last := cell or last for cell in cells]


class _Sample:
    """The first rows of a sheet, numbered from 0, with what its later ones show about the columns."""

    def __init__(self, rows: Rows, skipped: list[range]) -> None:
        self._rows = rows
        first, *rest = [number for number, row in enumerate(rows) if any(row)]
        self.filled = [first, *(number for number in rest if not any(number + 1 in part for part in skipped))]
        body = [rows[number] for number in self.filled[len(self.filled) // 2 :][-_BODY_ROWS:]]
        self._used = _mostly_filled(body)
        self._figures = _mostly_filled([map(_FIGURE.fullmatch, row) for row in body[-5:]])

    def choose(self) -> int:
        """The first row that spans the table, unless it only leads up to a better one."""
        header, *later = list(filter(self._spans, self.filled)) or self.filled
        passed = 0
        for number in later if self._figures else ():
            own, other = self._names(header), self._names(number)
            if self.splits_groups(number, header):
                header = number
            elif self._is_wordy(number):
                # Units repeat where names do not.
                units = len(set(other)) < len(other) == len(own) == len(set(own))
                set_apart = (self.is_remark(header) and not units) or not any(self._rows[number - 1])
                if set_apart or len(other) > len(own) or len(set(own)) < len(own):
                    header = number
            elif not (self.is_remark(header) and self.is_remark(number)):
                passed += 1
                # One row of values under names, and then a gap, describes the table below.
                described = passed == 1 and not any(map(any, self._rows[number + 1 : number + 2]))
                is_table = self._is_wordy(header) and len(other) >= len(self._used) and not described
                if passed > _MOST_DETAILS or is_table:
                    break
        # A header with too few names is still the header, and its rows are ragged.
        above = header - 1
        if above in self.filled and len(self._names(above)) > 1 and self._is_wordy(above):
            return above if self.is_data(header, ()) and not self.splits_groups(header, above) else header
        return header

    def splits_groups(self, number: int, above: int) -> bool:
        """Whether a row names the columns that the one above leaves blank, as a group's name spans several."""
        if above != number - 1 or above not in self.filled or not self._is_label(number):
            return False
        row, groups = self._rows[number], self._rows[above]
        gaps = [i for i in self._used if i < len(groups) and not groups[i] and any(groups[:i])]
        return bool(gaps) and self._is_label(above) and all(any(row[i : i + 1]) for i in gaps)

    def names_under_groups(self, number: int) -> list[str]:
        """A blank takes the name above it, and a repeated name is joined to that of its group."""
        names = list(self._rows[number])
        for above in takewhile(self.filled.__contains__, range(number - 1, number - _MOST_LEVELS, -1)):
            groups = [*self._rows[above], *[""] * len(names)][: len(names)]
            if len(set(groups) - {""}) < 2 or self.is_remark(above) or not self._is_label(above):
                break
            counts = Counter(filter(None, names))
            names = [
                f"{group} {name}".strip() if counts[name] > 1 and group != name else name or cell
                for name, cell, group in zip(names, groups, _spread(groups), strict=True)
            ]
        return names

    def levels_over_index(self, header: int) -> Header | None:
        """As pandas writes columns of several levels: a row for each level, then one that names only the index."""
        for number in self.filled[self.filled.index(header) + 1 :][:_MOST_LEVELS]:
            index = self._names(number)
            if list(self._rows[number][: len(index)]) == index and len(index) <= max(self._figures, default=0):
                break
        else:
            return None

        def is_level(above: int) -> bool:
            row = self._rows[above]
            labelled = (0 in self._figures and not _figures(row[:1])) or self._is_label(above)
            return above in self.filled and labelled and any(row[len(index) : len(index) + 1])

        levels = [self._rows[above] for above in takewhile(is_level, range(number - 1, -1, -1))][::-1]
        # Under a header of one row, or among others like it, such a row is the title of a section.
        alone = sum(len(self._names(other)) == len(index) for other in self.filled if other >= number) == 1
        if len(levels) < 2 or number - len(levels) > header or _figures(index):
            return None
        if (levels[0][0] or not alone) and (0 not in self._figures or not all(level[0] for level in levels)):
            return None
        width = max(map(len, levels))
        spread = [_spread([*level, *[""] * width][len(index) : width]) for level in levels]
        telling = [level for level in spread if len(set(level)) > 1] or spread[:1]
        named = [any(any(level[i : i + 1]) for level in levels) for i in range(len(index), width)]
        names = [" ".join(parts) * own for own, *parts in zip(named, *telling, strict=True)]
        return Header(number + 1, [*index, *names])

    def is_data(self, number: int, below: Rows) -> bool:
        row, cells = self._rows[number], self._over_figures(number)
        if not cells or not all(map(_FIGURE.fullmatch, cells)):
            return False
        # Years, or the numbers that pandas gives to columns, are names.
        years = all(map(_YEAR.fullmatch, cells)) and cells == sorted(set(cells))
        counted = len(cells) > 1 and cells == list(map(str, range(len(cells))))
        labels = {(i, cell) for i, cell in enumerate(row) if cell and i not in self._figures}
        return not (years or counted) or any(labels & set(enumerate(other)) for other in below)

    def is_remark(self, number: int) -> bool:
        return bool(_REMARK.fullmatch(self._names(number)[0]))

    def _names(self, number: int) -> list[str]:
        return list(filter(None, self._rows[number]))

    def _over_figures(self, number: int) -> list[str]:
        row = self._rows[number]
        return [
            cell for position, cell in enumerate(row) if position in self._figures and cell.lower() not in _NO_VALUE
        ]

    def _spans(self, number: int) -> bool:
        # An index column has no name, so its header starts with an empty cell.
        return 2 * len(self._used.intersection([0, *_filled(self._rows[number])])) > len(self._used)

    def _is_wordy(self, number: int) -> bool:
        """It has words, and only words, over the columns of figures."""
        cells = self._over_figures(number)
        return bool(cells) and not any(map(_FIGURE.fullmatch, cells))

    def _is_label(self, number: int) -> bool:
        """It has words over the columns of figures, or years where the last row has none."""
        cells, last = self._over_figures(number), self._over_figures(self.filled[-1])
        years = [cell for cell in cells if _YEAR.fullmatch(cell)]
        dated = len(years) > 1 and years == _figures(cells) and not all(map(_YEAR.fullmatch, last))
        return dated or self._is_wordy(number)
