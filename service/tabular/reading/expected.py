"""Later rows, read as a model's column was read: from a chunk of a table, or from the strings of a request.

The table libraries are imported on use, as the API process needs them only for text that is not plain.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from service.errors import Notice
from service.tabular.cells.iso import iso_column
from service.tabular.cells.kinds import Kind, among
from service.tabular.options import ReadOptions
from service.tabular.spelling import ExpectedColumn, Spelling, missing_numbers

if TYPE_CHECKING:
    from service.tabular.cells.classify import Cells
    from service.tabular.reading.plan import ColumnPlan

_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_MAY_BE_GROUPED = re.compile(r"[-+]?[0-9]{1,3}\.[0-9]{3}(?:[eE].*)?")
_PLAIN_BOOLEANS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
_NO_OPTIONS = ReadOptions()
_NO_SPELLING = Spelling()


@dataclass(frozen=True)
class Values:
    """What some cells of one column mean."""

    array: NDArray[Any]
    """As `Partition.read` gives it: NaN where a cell is missing or faulty. For text, indices in `levels`, or -1."""
    levels: Sequence[str] = ()
    """The texts of a text column, trimmed and normalised, in no order."""
    faults: dict[int, Notice] = field(default_factory=dict)
    """By position, what is wrong with each cell that cannot be read, as the end of a sentence."""


def read_cells(plan: "ColumnPlan", cells: "Cells") -> Values:
    """A chunk's column, under its plan from a `Scan` that was told what to expect."""
    from service.tabular.cells.classify import as_text
    from service.tabular.reading.levels import level_texts

    if plan.type == "category":
        levels, indices = level_texts(cells)
        return Values(indices, levels)
    if plan.strays.isdisjoint(cells.counts):
        return Values(plan.values(cells))
    strays = np.flatnonzero(among(cells.meanings.kinds, plan.strays))
    kinds = map(Kind, cells.meanings.kinds[strays].tolist())
    faults = map(cache(plan.fault), kinds, as_text(cells.array.take(strays)).to_pylist())
    return Values(plan.values(cells), faults=dict(zip(strays.tolist(), faults, strict=True)))


def read_texts(expected: ExpectedColumn, texts: Sequence[str]) -> Values:
    """Strings that together are one column, so that `1,234.5` among them says how to read `1.500`."""
    if plain := _read_plain(expected, texts):
        return plain
    if len(texts) == 1 and len(texts[0]) < 100 and not expected.levels:
        return _read_one(expected, texts[0])
    return _read_written(expected, texts)


@lru_cache(4096)
def _read_one(expected: ExpectedColumn, text: str) -> Values:
    """The table libraries take a millisecond or more however few the cells, and requests repeat themselves."""
    values = _read_written(expected, [text])
    values.array.flags.writeable = False
    return values


def _read_written(expected: ExpectedColumn, texts: Sequence[str]) -> Values:
    import pyarrow as pa

    from service.tabular.cells.classify import Classifier
    from service.tabular.reading.cell_counts import CellCounts
    from service.tabular.reading.plan import plan_columns

    # JSON can hold half of a surrogate pair, and UTF-8 cannot.
    array = pa.array([text.encode(errors="replace") for text in texts], pa.string())
    cells = Classifier(_NO_OPTIONS, expected).classify(array, expected.type)
    counts = CellCounts()
    counts.kinds.update(cells.counts)
    plans = plan_columns({"": counts}, lambda _: expected.type, _NO_OPTIONS, None, {"": expected})
    return read_cells(plans[""], cells)


def _read_plain(expected: ExpectedColumn, texts: Sequence[str]) -> Values | None:
    if expected.type == "category":
        codes: dict[str, int] = {}
        indices = [codes.setdefault(text, len(codes)) for text in texts]
        return Values(np.array(indices, np.int32), list(codes)) if codes.keys() <= expected.level_set else None
    values = plain_values(expected, texts)
    return (
        None
        if values is None
        else Values(np.array(values, np.complex128 if expected.type == "complex" else np.float64))
    )


def plain_values(expected: ExpectedColumn, texts: Sequence[str]) -> list[float] | None:
    """The shortcut for plain numbers, ISO dates, true and false. None unless all the texts are such."""
    spelling = expected.spelling or _NO_SPELLING
    if expected.type == "boolean":
        values = [_PLAIN_BOOLEANS.get(text, math.nan) for text in texts]
    elif expected.type == "datetime":
        if "%" in (spelling.date_format or "") or not (values := iso_column(texts, spelling.timezone)):
            return None
    elif all(map(_PLAIN_NUMBER.fullmatch, texts)) and not (
        spelling.decimal == "," and any(map(_MAY_BE_GROUPED.fullmatch, texts))
    ):
        values = list(map(float, texts))
    else:
        return None
    missing = spelling.missing_values
    if missing and not {*missing, *missing_numbers(missing)}.isdisjoint([*texts, *values]):
        return None
    return values if math.isfinite(sum(values)) else None
