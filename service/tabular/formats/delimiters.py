"""Finding what separates the cells of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

from service.tabular.formats.spaced import Spacing, find_spacing

# On a tie the comma loses, as it also turns up inside numbers.
_MARKS = "\t;|,"
_COMMA_NUMBER = re.compile(r" *-?[\d.]+(?:,\d+)?[ \r\n]*")
_PUNCTUATING_COMMA = re.compile(r"(?<!\d),|,(?!\d)")
_WORD = re.compile(r'"[^"]*"|\S+')
_ALIGNED_NUMBERS = re.compile(r"\d  +-?\d")

csv.field_size_limit(1 << 30)


def split_lines(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")


def find_delimiter(lines: list[str], given: str | None) -> str | Spacing:
    """The mark between cells or, where there is none, how spaces set them apart."""
    if given:
        return (find_spacing(lines, sure=True) or given) if given == " " else given
    filled = [line for line in lines if line.strip()]
    if _is_one_column_of_numbers(filled):
        return ";" if any("," in line for line in filled) else ","
    mark = _commonest_mark(filled)
    rows = [line for line in filled if not line.startswith("#")]
    incidental = (
        mark is None
        or (mark == "," and not any(map(_PUNCTUATING_COMMA.search, rows)))
        or (mark == "\t" and _tabs_only_pad(rows))
    )
    return (find_spacing(lines, sure=False) if incidental else None) or mark or ","


def _tabs_only_pad(lines: list[str]) -> bool:
    """Whether spaces part numbers too: in every line with a tab, or in all but a header that has a word for each."""
    others = [line for line in lines if "\t" in line and not _ALIGNED_NUMBERS.search(line)]
    if others != lines[:1] or others == lines:
        return not others
    return len(_WORD.findall(lines[-1])) - len(_WORD.findall(lines[0])) in (0, 1)


def _is_one_column_of_numbers(lines: list[str]) -> bool:
    """`2019,12` is one number under one name, and two under two."""
    first = next((index for index, line in enumerate(lines) if _COMMA_NUMBER.fullmatch(line)), len(lines))
    above, below = lines[:first], lines[first:]
    header = [*above[-1:], *[line for line in above if not line.startswith("#")][-1:]] or below[:1]
    if not below or any("," in line for line in header):
        return False
    return 4 * sum(1 for line in below if _COMMA_NUMBER.fullmatch(line)) >= 3 * len(below)


def _commonest_mark(lines: list[str]) -> str | None:
    """The one that cuts the most rows into the same number of cells."""
    lines = [line for line in lines if not line.startswith("# ")] or lines
    text = "".join(lines)

    def agreeing_rows(mark: str) -> int:
        widths = Counter(map(len, split_lines(lines, mark)))
        single = widths.pop(1, 0)
        # A mark that is missing from most rows is more likely part of the text.
        return max(widths.values(), default=0) if 2 * widths.total() >= single else 0

    scores = {mark: agreeing_rows(mark) for mark in _MARKS if mark in text}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else None
