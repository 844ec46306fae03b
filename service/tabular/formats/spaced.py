"""Tables whose cells are set apart by spaces. They are rewritten line for line with tabs, and read as TSV."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from service.tabular.cells import dates, numbers
from service.tabular.formats.lines import Block

# The mark of a comment stays with the first name after it, as numpy.savetxt writes a header.
_WORD = r'^# +[^ \t\r\n]+|"(?:[^"\\]|\\.|"")*"|[^ \t\r\n]+'
_VALUE = re.compile(r"[-+]?[$€£]?[.,]?\d(?:[\d.,]*[\d.])?(?:[eE][-+]?\d+)?%?|NA|NaN|nan")
_RULE = r"^[-=\s]*[-=]{3}[-=\s]*$"
_NOTE = r"(?i)^(?:# |(?:sources?|notes?)\s*:)"
# Names, a rule, and two lines of units or remarks.
_MOST_HEADER_LINES = 4


@dataclass(frozen=True)
class Spacing:
    """How to cut the lines of a table into cells."""

    first_row: int
    """Lines above it are titles, and stay whole."""
    cuts: tuple[int, ...] = ()
    """For aligned columns, a blank position between each two. Otherwise each word is a cell."""

    def with_tabs(self, block: Block) -> bytes:
        edges = np.append(0, np.cumsum(block.lengths))
        rows = pa.Array.from_buffers(pa.large_string(), block.rows, [None, *map(pa.py_buffer, (edges, block.data))])
        line, row = pl.col("line").str.strip_chars_end(), block.first_row + pl.int_range(pl.len())
        words = line.str.extract_all(_WORD)
        # R writes a quote inside a cell as \".
        cells = words.list.join("\t").str.replace_all('\\"', '""', literal=True)
        if self.cuts:
            spans = zip((0, *self.cuts), (*np.diff([0, *self.cuts]).tolist(), None), strict=True)
            cells = (
                pl.when(pl.all_horizontal(line.str.slice(cut, 1).is_in([" ", ""]) for cut in self.cuts))
                .then(pl.concat_str([line.str.slice(*span).str.strip_chars() for span in spans], separator="\t"))
                .when(words.list.len() == len(self.cuts) + 1)
                .then(cells)
                .otherwise(line)
            )
        text = (
            pl.when(line.str.contains(_RULE) | (line == ""))
            .then(pl.lit(""))
            .when((row < self.first_row) | (row > self.first_row) & line.str.contains(_NOTE))
            .then(line)
            .otherwise(cells)
        )
        joined: str = pl.DataFrame({"line": pl.Series(rows)}).select(text.str.join("\n")).item()
        return joined.encode() + b"\n"


def find_spacing(lines: list[str], sure: bool) -> Spacing | str | None:
    """None if the lines are no such table, and a space if each single one ends a cell, empty or not."""
    lines = [line.rstrip("\r\n") for line in lines]
    words = {i: re.findall(_WORD, line) for i, line in enumerate(lines) if line.strip() and not re.match(_RULE, line)}
    data = [i for i in words if not re.match(_NOTE, lines[i]) and any(map(_VALUE.fullmatch, words[i]))]
    if not data:
        return None
    order = list(words)
    top = order.index(_first_row(data, words))
    body = [i for i in order[top:] if i <= data[-1] and not re.match(_NOTE, lines[i])]
    header = order[top - 1] if top else None
    width = Counter(len(words[i]) for i in body).most_common(1)[0][0]
    if header is not None and lines[header].startswith("#") and len(words[header]) != width:
        header = None  # A comment names the columns only if it has a word for each.
    table = body if header is None else [header, *body]
    if width < 2 or (not sure and _is_one_column([lines[i] for i in body], [words[i] for i in body])):
        return None
    if any(len(words[i]) != width for i in table):
        if header is not None and (cuts := _find_cuts(lines[header], [lines[i] for i in body])):
            return _from_names(lines, header, cuts, [lines[i] for i in body])
        if len({re.sub(_WORD, "", lines[i]) for i in table}) == 1:
            return " "
    if not sure and 2 * sum(len(words[i]) == width for i in body) <= len(body):
        return None
    # A header is as wide as its rows or, over row names, one short. Among comments only the last can be one.
    above = [i for i in order[:top] if not lines[i].startswith("# ") or i == header]
    fitting = [i for i in above if len(words[i]) == width]
    short = header is not None and len(words[header]) == width - 1 and header - 1 not in fitting
    if not sure and not fitting:
        # One name may stand over numbers such as `1 234`, and words with a number among them are an address.
        few_values = sum(1 for word in words[body[0]] if _VALUE.fullmatch(word)) < 2
        if (width == 2 and '"' not in lines[body[0]]) if short else few_values:
            return None
    first = table[0] if short else fitting[-1] if fitting else body[0]
    while first - 1 in fitting:
        first -= 1
    return Spacing(_row_number(lines, first))


def _from_names(lines: list[str], lowest: int, cuts: tuple[int, ...], rows: list[str]) -> Spacing:
    """Aligned columns from their line of names: the `lowest` over the rows, unless that only adds units to some."""

    def filled(line: str, cuts: tuple[int, ...]) -> set[int]:
        return {at for at, (start, end) in enumerate(pairwise((0, *cuts, None))) if line[start:end].strip()}

    for upper in range(lowest - 1, max(lowest - _MOST_HEADER_LINES, -1), -1):
        below = [line for line in lines[upper + 1 : lowest + 1] if not re.match(_RULE, line)]
        if not lines[upper].strip():
            break
        own = () if re.match(_RULE, lines[upper]) else _find_cuts(lines[upper], [*below, *rows])
        if len(own) >= len(cuts) and all(filled(line, own) < filled(lines[upper], own) for line in below):
            return Spacing(_row_number(lines, upper), own)
    return Spacing(_row_number(lines, lowest), cuts)


def _first_row(data: list[int], words: dict[int, list[str]]) -> int:
    """Titles may hold numbers too, so the rows are followed upwards from the middle."""
    middle = len(data) // 2
    shapes = {i: [bool(_VALUE.fullmatch(word)) for word in words[i]] for i in data}
    top, usual = data[middle], [shapes[i] for i in data[middle:]]
    for line in reversed(data[:middle]):
        # What lies between may be rows without a number, if none is blank and the one above is like the others.
        between = [i in words for i in range(line + 1, top)]
        if any(between) and not (all(between) and shapes[line] in usual):
            break
        top = line
    return top


def _row_number(lines: list[str], index: int) -> int:
    """A quote may join lines into one row."""
    return 1 + sum(1 for _ in csv.reader(lines[:index], delimiter=" "))


def _is_one_column(lines: list[str], words: list[list[str]]) -> bool:
    """`5 Jan 2024`, `5 kg` and `Store 5` are one cell each."""
    if all(len(row) == 2 for row in words) and len(words) > 1 and not re.search('  |"', "\n".join(lines)):
        for column in zip(*words, strict=True):
            if len(set(column)) == 1 and not _VALUE.fullmatch(column[0]):
                return True
    text = pl.Series(lines).str.strip_chars()
    whole = text.str.contains(f"(?:{numbers.NUMBER})|(?:{dates.DATE})") & text.str.contains(r"[^-+0-9., ]")
    return bool(2 * whole.sum() > len(lines))


def _find_cuts(header: str, rows: list[str]) -> tuple[int, ...]:
    """Where aligned columns part: at the positions that are blank in every line, but for those inside a cell."""
    lines = [header, *rows]
    if header.startswith("#") or re.search(r'["\t]', "".join(lines)) or "  " not in "\n".join(lines):
        return ()
    length = max(map(len, lines))
    inked = np.array([line.ljust(length) for line in lines]).view(np.uint32).reshape(len(lines), length) != ord(" ")
    runs = np.flatnonzero(np.diff(inked.any(axis=0), prepend=False, append=False)).reshape(-1, 2).tolist()
    spans = runs[:1]

    def is_column(start: int, end: int) -> bool:
        """It has a name and values or, as row names do, comes first and differs in every row."""
        cells = {row[start:end].strip() for row in rows} - {""}
        return bool(cells) if header[start:end].strip() else start == runs[0][0] and len(cells) == len(rows)

    def ends_flush(start: int, end: int) -> bool:
        return bool(inked[0, end - 1] and (inked[:, start:end].any(axis=1) == inked[:, end - 1]).all())

    for run in runs[1:]:
        # One space away, a part that is no column belongs to its neighbour.
        left = spans[-1]
        if run[0] == left[1] + 1 and not (is_column(*left) and (is_column(*run) or ends_flush(*left))):
            spans[-1] = [left[0], run[1]]
        else:
            spans.append(run)
    cells = [row[start:end].split() for row in rows for start, end in spans]
    if any(len(cell) > 1 and all(map(_VALUE.fullmatch, cell)) for cell in cells):
        return ()
    # Later rows may have longer cells.
    return tuple(left[1] if ends_flush(*left) else (left[1] + right[0]) // 2 for left, right in pairwise(spans))
