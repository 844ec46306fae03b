"""Reads text that is spelled as in a model's training file, without the table libraries' milliseconds.

The grammar of uploads stays the one authority. It is asked once what a spelling means, such as `$1,234.5` or
`03/04/2001`, and each value in that spelling then only brings its own digits.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache, partial

import numpy as np

from service.clocks import clock_named
from service.tabular.cells.answers import ANSWERS, answer_pair
from service.tabular.reading.expected import read_texts
from service.tabular.schema import plain_text
from service.tabular.spelling import ExpectedColumn, Spelling, missing_numbers

# Past this, the table libraries are the faster.
_MOST_TEXTS = 1_500
_LONGEST = 100
_PADDING = " \t"
_DIGITS, _ZEROS = re.compile("0+"), str.maketrans("123456789", "0" * 9)
_TWELVE_HOURS = re.compile(r"[ap]\.?m", re.IGNORECASE)
_IN_UTC = re.compile(r"(?:Z|UTC|GMT)$", re.IGNORECASE)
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
    layouts: dict[str, str] = {}
    timezone = expected.spelling and expected.spelling.timezone
    if expected.spelling and timezone:
        expected = replace(expected, spelling=replace(expected.spelling, timezone=None))

    def read(text: str) -> float:
        if (shape := text.translate(_ZEROS)) not in layouts:
            layouts[shape] = _layout(expected, shape)
        if (moment := datetime.fromisoformat(layouts[shape].format(*text))).year < 1000:
            raise ValueError(text)
        days = (moment - _EPOCH) / _DAY
        return days if not timezone or _IN_UTC.search(text) else float(clock_named(timezone).instants(np.array(days)))

    return read


@lru_cache(4096)
def _layout(expected: ExpectedColumn, shape: str) -> str:
    """A template that makes ISO 8601 of the characters of a date. In `shape`, each digit is a zero."""
    runs, marks = [range(*run.span()) for run in _DIGITS.finditer(shape)], _DIGITS.split(shape)
    if len(runs) > 6 or _TWELVE_HOURS.search(shape) or not {1, 2, 4}.issuperset(map(len, runs)):
        raise ValueError(shape)
    samples = []
    for first in (2, 3):
        numbers = [first + at + 2000 * (len(run) == 4) for at, run in enumerate(runs)]
        digits = [f"{number:0{len(run)}}" for number, run in zip(numbers, runs, strict=True)]
        days = _meaning(expected, "".join(map(str.__add__, marks, [*digits, ""])))
        samples.append((numbers, (_EPOCH + timedelta(seconds=round(days * 86_400))).timetuple()[:6]))
    # Each field from the year to the second is either constant, or else follows one run.
    (numbers, fields), (_, later) = samples
    unused, parts = dict(zip(numbers, runs, strict=True)), []
    for field, after in zip(fields, later, strict=True):
        if after == field:
            parts.append(f"{field:02}")
        elif after == field + 1 and (run := unused.pop(field, None)):
            parts.append("0" * (2 - len(run)) + "".join(f"{{{at}}}" for at in run))
        else:
            raise ValueError(shape)
    if unused:
        raise ValueError(shape)
    return "{}-{}-{}T{}:{}:{}".format(*parts)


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
