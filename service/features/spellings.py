"""Reads text that is spelled as in a model's training file, without the table libraries' milliseconds.

The grammar of uploads stays the one authority. It is asked once what a spelling means, such as `$1,234.5` or
`03/04/2001`, and each value in that spelling then only brings its own digits.
"""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from service.tabular.cells.answers import ANSWERS, answer_pair
from service.tabular.expected import read_texts
from service.tabular.schema import plain_text
from service.tabular.spelling import ExpectedColumn, Spelling, missing_numbers

# Past this, the table libraries are the faster.
_MOST_TEXTS = 1_500
_LONGEST = 100
_PADDING = " \t"
_DIGITS = re.compile(r"([0-9]+)")
_TWELVE_HOURS = re.compile(r"[ap]\.?m", re.IGNORECASE)
_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(1)


def _number(digits: str) -> re.Pattern[str]:
    return re.compile(rf"([^0-9.,]*)({digits})([^0-9.,]*)")


# Digits with the model's own decimal mark prove nothing against it, so each cell can be read alone.
_NUMBERS = {
    None: (_number(r"[0-9]+(?:\.[0-9]+)?"), "1234.5", {}),
    ".": (
        _number(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:[, '][0-9]{3})+)(?:\.[0-9]+)?"),
        "1,234.5",
        str.maketrans("", "", ", '"),
    ),
    ",": (
        _number(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:[. '][0-9]{3})+)(?:,[0-9]+)?"),
        "1.234,5",
        str.maketrans(",", ".", ". '"),
    ),
}


def spelled_values(expected: ExpectedColumn, texts: Sequence[str]) -> list[float | str] | None:
    """Numbers or, for a text column, its levels. None unless every text is in a spelling that is known."""
    spelling, distinct = expected.spelling or Spelling(), set(texts)
    if len(distinct) > _MOST_TEXTS or max(map(len, distinct)) > _LONGEST or expected.type not in _READERS:
        return None
    read, trimmed = _READERS[expected.type](expected), [text.strip(_PADDING) for text in distinct]
    try:
        meanings = list(map(read, trimmed))
    except (KeyError, ValueError):
        return None
    missing = spelling.missing_values
    if missing and not {*missing, *missing_numbers(missing)}.isdisjoint([*trimmed, *meanings]):
        return None
    return list(map(dict(zip(distinct, meanings, strict=True)).__getitem__, texts))


def _level(expected: ExpectedColumn, text: str) -> str:
    pair = answer_pair(expected.levels)
    return pair[int(ANSWERS[text.lower()])] if pair else plain_text(text)


def _number_reader(expected: ExpectedColumn) -> Callable[[str], float]:
    pattern, sample, plain = _NUMBERS[expected.spelling.decimal if expected.spelling else None]
    scales: dict[tuple[str, str], str] = {}

    def read(text: str) -> float:
        if not (match := pattern.fullmatch(text)):
            raise ValueError(text)
        before, digits, after = match.groups()
        if (before, after) not in scales:
            scales[before, after] = _scale(expected, before + sample + after)
        return float(scales[before, after] % digits.translate(plain))

    return read


@lru_cache(4096)
def _scale(expected: ExpectedColumn, sample: str) -> str:
    """What the signs and units around a number do to it, as a template for its digits."""
    value = _meaning(expected, sample)
    exponent = round(math.log10(abs(value) / 1234.5))
    template = f"{'-' * (value < 0)}%se{exponent}"
    if float(template % "1234.5") != value:
        raise ValueError(sample)
    return template


def _date_reader(expected: ExpectedColumn) -> Callable[[str], float]:
    layouts: dict[tuple[Any, ...], list[int]] = {}

    def read(text: str) -> float:
        parts = _DIGITS.split(text)
        runs = parts[1::2]
        if (shape := (*parts[::2], *map(len, runs))) not in layouts:
            layouts[shape] = _layout(expected, shape[: len(runs) + 1], shape[len(runs) + 1 :])
        year, month, day, hour, minute, second = [int(runs[~at]) if at < 0 else at for at in layouts[shape]]
        if year < 1000:
            raise ValueError(text)
        return (datetime(year, month, day, hour, minute, second) - _EPOCH) / _DAY

    return read


@lru_cache(4096)
def _layout(expected: ExpectedColumn, marks: tuple[str, ...], sizes: tuple[int, ...]) -> list[int]:
    """For each field from the year to the second: its constant value, or else `~` the run of digits that gives it."""
    text = "#".join(marks)
    if len(sizes) > 6 or _TWELVE_HOURS.search(text):
        raise ValueError(text)
    samples = []
    for first in (2, 3):
        numbers = [first + at + 2000 * (size == 4) for at, size in enumerate(sizes)]
        runs = [f"{number:0{size}}" for number, size in zip(numbers, sizes, strict=True)]
        days = _meaning(expected, "".join(map(str.__add__, marks, [*runs, ""])))
        samples.append((numbers, (_EPOCH + timedelta(seconds=round(days * 86_400))).timetuple()[:6]))
    (numbers, fields), (_, later) = samples
    layout = [
        ~numbers.index(field) if after == field + 1 else field for field, after in zip(fields, later, strict=True)
    ]
    if sorted(~at for at in layout if at < 0) != list(range(len(sizes))) or sum(later) - sum(fields) != len(sizes):
        raise ValueError(text)
    return layout


def _meaning(expected: ExpectedColumn, sample: str) -> float:
    if not math.isfinite(value := float(read_texts(expected, [sample]).array[0])):
        raise ValueError(sample)
    return value


_READERS: dict[str, Callable[[ExpectedColumn], Callable[[str], float | str]]] = {
    "number": _number_reader,
    "datetime": _date_reader,
    "boolean": lambda _: lambda text: ANSWERS[text.lower()],
    "category": lambda expected: partial(_level, expected),
}
