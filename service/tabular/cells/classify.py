"""From a column of any Arrow type to the kind and value of each of its cells."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from service.tabular.arrow_types import nested_text
from service.tabular.cells import dates, numbers, times
from service.tabular.cells.answers import ANSWERS, answer_pair
from service.tabular.cells.kinds import NUMBERS, Kind, Meanings, among
from service.tabular.cells.number_dates import as_dates
from service.tabular.cells.patterns import Parsed, Parser
from service.tabular.options import ReadOptions
from service.tabular.schema import PADDING, ColumnType
from service.tabular.spelling import MISSING, USUAL_FIRST_YEAR, ExpectedColumn, missing_numbers

# In any letter case. Among words they are levels: no treatment is "none", and "Na" is sodium.
_NOTHING = (
    *(spelling.lower() for spelling in MISSING),
    *("none", "nil", "missing", "n.a.", "n.a", "#na", "#nv", "-nan", "(null)", "undefined"),
    *("-", "--", "---", "–", "—", ".", "..", "...", "$-", "$ -"),
)
_ERRORS = (
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!", "#wert!"),
    *("#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#python!", "#getting_data"),
)
_INFINITE = tuple(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
_KEYWORDS = (
    dict.fromkeys(_NOTHING, (Kind.NOTHING, np.nan))
    | dict.fromkeys(_ERRORS, (Kind.ERROR, np.nan))
    | dict.fromkeys(_INFINITE, (Kind.INFINITE, np.nan))
    # Yes and no are words with a value, which counts only if their column turns out to be a boolean.
    | {word: (Kind.WORD, value) for word, value in ANSWERS.items()}
    | {"true": (Kind.BOOLEAN, 1.0), "false": (Kind.BOOLEAN, 0.0), "": (Kind.EMPTY, np.nan)}
)
_ANSWERS = {word: (Kind.BOOLEAN, value) for word, value in ANSWERS.items()}
_BARE_NUMBER = re.compile(r"-?[0-9.,]+(?:[eE][-+]?[0-9]+)?")
_FIGURES = re.compile(r"[-+0-9.,:eETZ ]+")
_MAY_HAVE_VALUE = "|".join(
    f"(?:{shape})"
    for shape in (numbers.NUMBER, numbers.COMPLEX_SHAPE, dates.DATE, dates.OTHER_DATE_SHAPES, times.TIME_SHAPE)
)
_ZERO_OR_ONE = frozenset({Kind.NUMBER, Kind.POINT})
_KINDS = list(Kind)
_STACK_CELLS = 1 << 16

STRING, FLOAT = pa.string(), pa.float64()


class _Keywords:
    def __init__(self, meanings: dict[str, tuple[Kind, float]]) -> None:
        self._spellings = pa.array(list(meanings))
        kinds, values = zip(*meanings.values(), (Kind.WORD, np.nan), strict=True)
        self._meanings = Meanings(np.array(kinds, np.uint8), np.array(values))

    def find(self, text: pa.Array) -> Meanings:
        found = pc.index_in(pc.ascii_lower(text), self._spellings)
        return self._meanings.take(found.fill_null(len(self._spellings)).to_numpy())


_USUAL_KEYWORDS, _BOOLEAN_KEYWORDS = _Keywords(_KEYWORDS), _Keywords(_KEYWORDS | _ANSWERS)


def as_text(array: pa.Array) -> pa.Array:
    if pa.types.is_floating(array.type):
        # Arrow would write the code 12345678901 with an exponent.
        floats = pl.Series(array.cast(pa.float64()) if array.type == pa.float16() else array)
        return floats.fill_nan(None).cast(pl.String).str.strip_suffix(".0").to_arrow().cast(pa.string())
    try:
        return array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return nested_text(array)


@dataclass
class Cells:
    """One column of one chunk."""

    array: pa.Array
    meanings: Meanings
    encoded: tuple[pa.Array, NDArray[np.int32]] | None = None

    @classmethod
    def empty(cls, rows: int) -> "Cells":
        return cls(pa.nulls(rows, pa.string()), numbers.stored_numbers(np.full(rows, np.nan)))

    @cached_property
    def counts(self) -> dict[Kind, int]:
        kinds = self.meanings.kinds.tobytes()
        if kinds and kinds == kinds[:1] * len(kinds):
            return {_KINDS[kinds[0]]: len(kinds)}
        return {_KINDS[kind]: count for kind, count in enumerate(np.bincount(self.meanings.kinds).tolist()) if count}

    def text(self, index: int) -> str:
        cell = self.array[index] if self.array.type in (STRING, FLOAT) else as_text(self.array[index : index + 1])[0]
        return str(cell.as_py()).strip(PADDING) if cell.is_valid else ""

    def distinct(self) -> tuple[pa.Array, NDArray[np.int32]]:
        """The different texts, trimmed, and which of them each row has."""
        if self.encoded is None:
            self.encoded = _encode(as_text(self.array))
        return self.encoded


def _starts_as_number(text: pa.Array) -> bool:
    return bool(_BARE_NUMBER.fullmatch(text[0].as_py() or "0"))


def _encode(text: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    encoded = text.dictionary_encode(null_encoding="encode")
    return pc.utf8_trim(encoded.dictionary.fill_null(""), PADDING), encoded.indices.to_numpy()


class Classifier:
    """Finds the kind and value of each cell, under a request's options and what a model expects of the column."""

    def __init__(self, options: ReadOptions, expected: ExpectedColumn | None = None, *, released: bool = False) -> None:
        """What an earlier version stored, `released` or with no spelling, has durations in ticks and no clock times."""
        spelling = expected.spelling if expected else None
        if options.missing_values is None and expected:
            usual = MISSING if not spelling or spelling.missing_values is None else spelling.missing_values
            spellings = sorted(set(usual) - expected.level_set - {""})
        else:
            given = options.missing_spellings()
            spellings = sorted(set(MISSING if given is None else given) - {""})
        self._options = options = spelling.complete(options) if spelling else options
        self.missing_spellings = spellings
        self._missing = pa.array(spellings, pa.string())
        self._missing_numbers = missing_numbers(spellings)
        self._order = options.date_order()
        self._pattern = options.date_format if "%" in (options.date_format or "") else None
        self._first_year = options.first_year or USUAL_FIRST_YEAR
        self._expected = expected is not None
        self._unit = (spelling.unit or "") if spelling else None
        self._times = not released and (not expected or spelling is not None)
        self._answers = answer_pair(expected.levels) if expected else None

    def classify_together(self, columns: Mapping[str, pa.Array]) -> dict[str, Cells]:
        """Those of the columns that prove to be bare numbers when many short ones are taken as one."""
        found: dict[str, Cells] = {}
        if self._pattern or self._missing_numbers:
            return found
        names = [name for name, array in columns.items() if array.type == STRING and _starts_as_number(array)]
        rows = len(columns[names[0]]) if names else _STACK_CELLS
        size = _STACK_CELLS // rows
        for start in range(0, len(names) if size > 1 else 0, max(size, 1)):
            group = names[start : start + size]
            text = pa.concat_arrays([columns[name] for name in group])
            if stack := numbers.bare_numbers(text) or self._gappy_numbers(text):
                for position, name in enumerate(group):
                    found[name] = Cells(columns[name], stack.take(slice(position * rows, (position + 1) * rows)))
        return found

    def classify(self, array: pa.Array, declared: ColumnType | None, exact: pa.Array | None = None) -> Cells:
        kind = array.type
        if kind == STRING:
            cells = self._from_text(array, declared)
        elif kind == FLOAT and declared != "datetime":
            cells = Cells(array, numbers.stored_numbers(numbers.floats_of(array)))
        elif pa.types.is_dictionary(kind):
            return self.classify(array.dictionary_decode(), declared)
        elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return Cells(array, dates.stored_dates(array))
        elif self._times and (pa.types.is_duration(kind) or pa.types.is_time(kind)):
            return Cells(array, self._in_expected_unit(times.stored_times(array)))
        elif pa.types.is_boolean(kind):
            cells = Cells(array, numbers.stored_numbers(numbers.floats_of(array.cast(pa.float64()))))
            cells.meanings.kinds[cells.meanings.kinds == Kind.NUMBER] = Kind.BOOLEAN
        elif pa.types.is_decimal(kind):
            # Through text, which rounds correctly.
            cells = Cells(array, numbers.stored_numbers(numbers.floats_of(as_text(array).cast(pa.float64()))))
        elif (pa.types.is_floating(kind) or pa.types.is_integer(kind)) and declared != "datetime":
            cells = Cells(array, numbers.stored_numbers(numbers.floats_of(array.cast(FLOAT, safe=False))))
        else:
            cells = self._from_text(as_text(array), declared)
        found = cells.meanings
        if exact is not None and exact.null_count < len(exact) and declared != "datetime":
            stored = numbers.floats_of(exact)
            positions = np.flatnonzero(~np.isnan(stored))
            found = cells.meanings = copy.deepcopy(found)  # Arrow's values are read-only
            found.put(positions, numbers.stored_numbers(stored[positions]))
        if self._missing_numbers:
            values = (
                found.values if found.other is None else np.where(found.kinds == Kind.COMMA, found.other, found.values)
            )
            found.kinds[np.isin(values, self._missing_numbers) & among(found.kinds, NUMBERS)] = Kind.MISSING
        if declared == "boolean":
            found.kinds[among(found.kinds, _ZERO_OR_ONE) & np.isin(found.values, (0, 1))] = Kind.BOOLEAN
        elif declared == "datetime":
            cells.meanings = as_dates(found, self._options.date_format)
        elif self._answers:
            texts, indices = cells.distinct()
            meant = _BOOLEAN_KEYWORDS.find(texts).values
            cells.encoded = (
                pc.coalesce(pa.array(self._answers).take(pa.array(meant, from_pandas=True).cast("int8")), texts),
                indices,
            )
        return cells

    def _in_expected_unit(self, found: Meanings) -> Meanings:
        """For times, which all have one unit."""
        if self._unit not in (None, times.SECONDS):
            found.kinds[found.kinds == Kind.NUMBER] = Kind.OTHER_UNIT
        return found

    def _from_text(self, text: pa.Array, declared: ColumnType | None) -> Cells:
        pattern = self._pattern if declared in (None, "datetime") else None
        if pattern and not self._expected and not self._matches(text, pattern):
            pattern = None
        head = text[:8].to_pylist()
        if not pattern and (not any(head) or any(map(_FIGURES.fullmatch, filter(None, head)))):
            found = numbers.bare_numbers(text) or dates.iso_dates(text) or self._gappy_numbers(text)
            if found:
                return Cells(text, found)
        distinct, indices = _encode(text)
        return Cells(text, self._from_distinct(distinct, declared, pattern).take(indices), (distinct, indices))

    def _matches(self, text: pa.Array, pattern: str) -> bool:
        head = pl.Series(text.drop_null()[:100]).str.strip_chars()
        return 2 * len(dates.patterned_dates(head, pattern)[0]) > len(head)

    def _gappy_numbers(self, text: pa.Array) -> Meanings | None:
        """Bare numbers but for spaces around them and NA between them, as R and many people write."""
        trimmed = pc.ascii_trim_whitespace(text)
        missing = pc.is_in(trimmed, self._missing)
        found = numbers.bare_numbers(pc.if_else(pc.or_(missing, pc.equal(trimmed, "")), None, trimmed))
        if found:
            found.kinds[missing.to_numpy(zero_copy_only=False)] = Kind.MISSING
        return found

    def _from_distinct(self, text: pa.Array, declared: ColumnType | None, pattern: str | None) -> Meanings:
        found = (_BOOLEAN_KEYWORDS if declared == "boolean" else _USUAL_KEYWORDS).find(text)
        found.kinds[pc.is_in(text, self._missing).to_numpy(zero_copy_only=False)] = Kind.MISSING
        octets, edges = numbers.octets_of(text)
        if not ((octets >= ord("0")) & (octets <= ord("9"))).any() and np.diff(edges).min(initial=3) > 2:
            return found
        series = pl.Series(text)
        words = np.arange(len(series))
        if not pattern and declared != "datetime":
            words = np.flatnonzero(series.str.contains(_MAY_HAVE_VALUE).to_numpy())
        for parse in self._parsers(declared, pattern):
            words = words[found.kinds[words] == Kind.WORD]
            if not len(words):
                break
            positions, part = parse(series if len(words) == len(series) else series.gather(words))
            if len(positions):
                found.put(words[positions], part)
        return found

    def _parsers(self, declared: ColumnType | None, pattern: str | None) -> Iterator[Parser[[]]]:
        """Each is given the cells that none before it could read."""
        written_dates = partial(dates.written_dates, order=self._order, first_year=self._first_year)
        if pattern:
            # A pattern would hide that other cells prove another order.
            yield from [written_dates] if self._order else []
            yield partial(dates.patterned_dates, pattern=pattern, first_year=self._first_year)
        written_numbers = partial(numbers.written_numbers, only_unit=self._unit)
        yield from (written_numbers, written_dates, numbers.complex_numbers)
        yield partial(dates.periods, first_year=self._first_year)
        yield partial(dates.short_months, first_year=self._first_year, certain=declared == "datetime")
        yield partial(dates.unspaced_dates, first_year=self._first_year)
        yield dates.any_iso_dates if declared == "datetime" else dates.iso_weeks
        if self._times:
            yield partial(self._read_times, partial(times.clock_times, time_format=self._options.time_format))
            yield partial(self._read_times, times.iso_durations)

    def _read_times(self, parse: Parser[[]], text: pl.Series) -> Parsed:
        positions, found = parse(text)
        return positions, self._in_expected_unit(found)
