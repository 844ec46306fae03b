"""From the cells of a request or a file to a feature's values, by the grammar that uploads are read with."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from service.errors import Notice, quoted
from service.features.faults import RowFault, unseen_level
from service.features.schema import BOOLEAN_LEVELS, UNKNOWN, Feature, number_text
from service.features.spellings import spelled_values
from service.numerics.arrays import Array
from service.tabular.reading.expected import Values, plain_values, read_texts

_NUMBERS, _TEXT, _TRUTHS = {int, float}, {str}, {bool}
_EXPECTED = {
    "number": "a finite number",
    "complex": 'a finite number, or text such as "2+1.1j"',
    "boolean": "true or false",
    "datetime": "a date or time, such as 2024-01-31",
    "category": "text",
}


def feature_values(feature: Feature, read: Values, shown: Callable[[int], object]) -> tuple[Array, list[RowFault]]:
    """The values of cells that have been read, NaN where one is missing. `shown` gives a cell for a message."""
    name = quoted(feature.name)
    values = feature.values_of(read.array, feature.lookup(read.levels) if read.array.dtype.kind == "i" else None)
    faults = []
    if read.faults:
        rows = np.array(sorted(read.faults))
        faults.append(RowFault("invalid_value", rows, lambda row: f"{name}: {read.faults[row].message}"))
    if feature.type == "category" and feature.is_key and not feature.is_open:
        faults += RowFault.where(
            values == UNKNOWN,
            "unknown_group",
            lambda row: f"the model has no group where {name} is {quoted(shown(row))}.",
        )
    elif feature.type == "category" and not feature.is_open:
        faults += RowFault.where(
            values == UNKNOWN, "unknown_category", lambda row: unseen_level(feature.name, shown(row), feature.levels)
        )
    if feature.fill is None:
        faults += RowFault.where(np.isnan(values), "missing_feature", lambda _: f"the feature {name} has no value.")
    return values, faults


def json_values(feature: Feature, cells: Sequence[Any]) -> tuple[Array | Sequence[float], list[RowFault]]:
    """`feature_values` of JSON values."""
    if (values := usual_values(feature, cells)) is not None:
        return values, []
    return feature_values(feature, _read(feature, cells), lambda row: _shown(cells[row]))


def usual_values(feature: Feature, cells: Sequence[Any]) -> Sequence[float] | None:
    """The shortcut for numbers, dates and known levels, plain or spelled as in training, with none missing."""
    kinds, source = set(map(type, cells)), feature.source_type
    values: Sequence[Any] | None = None
    try:
        if kinds == _TEXT:
            if source == "category":
                with suppress(KeyError):
                    return list(map(feature.positions.__getitem__, cells))
            else:
                values = plain_values(feature.expected, cells)
            values = values or spelled_values(feature.expected, cells)
        elif source == "number" and kinds <= _NUMBERS and math.isfinite(sum(cells)):
            values = None if feature.missing_codes and not set(cells).isdisjoint(feature.missing_codes) else cells
        elif source == "boolean" and kinds == _TRUTHS and not feature.missing_codes:
            values = cells
        if values is None or feature.type != "category":
            return values
        return list(map((feature.positions if source == "category" else feature.number_positions).__getitem__, values))
    except (KeyError, OverflowError):
        return None


def level_position(feature: Feature, text: str) -> int | None:
    """Of the level that this text spells."""
    (value,), faults = json_values(feature, [text])
    return None if faults or not feature.levels or math.isnan(value) else int(value)


def _read(feature: Feature, cells: Sequence[Any]) -> Values:
    if set(map(type, cells)) == _TEXT:
        return _read_repeating(feature, cells)
    takes_numbers = feature.source_type in ("number", "complex")
    numbers: dict[int, float] = {}
    faults: dict[int, Notice] = {}
    texts = []
    for row, cell in enumerate(cells):
        text = cell if type(cell) is str else ""
        if type(cell) is bool and not takes_numbers:
            text = BOOLEAN_LEVELS[cell]
        elif type(cell) in _NUMBERS and abs(cell) <= 1.7976931348623157e308:
            if not takes_numbers:
                text = str(cell) if type(cell) is int else number_text(cell)
            elif cell not in feature.missing_codes:
                numbers[row] = cell
        elif cell is not None and type(cell) is not str:
            faults[row] = Notice("stray_value", f"{quoted(_shown(cell))} is not {_EXPECTED[feature.source_type]}.")
        texts.append(text)
    read = _read_repeating(feature, texts)
    read.array[list(numbers)] = list(numbers.values())
    return Values(read.array, read.levels, read.faults | faults)


def _read_repeating(feature: Feature, texts: Sequence[str]) -> Values:
    """Labels and dates repeat, so each is read once. The empty text is missing, and needs no reading."""
    distinct = dict.fromkeys(texts)
    distinct.pop("", None)
    read = read_texts(feature.expected, list(distinct))
    if len(distinct) == len(texts):
        return Values(read.array.copy(), read.levels, read.faults)
    places = dict(zip(distinct, range(len(distinct)), strict=True)) | {"": -1}
    indices = list(map(places.__getitem__, texts))
    array = np.append(read.array, -1 if read.array.dtype.kind == "i" else np.nan)[indices]
    faults = {row: read.faults[at] for row, at in enumerate(indices) if at in read.faults} if read.faults else {}
    return Values(array, read.levels, faults)


def _shown(cell: object) -> object:
    return BOOLEAN_LEVELS[cell] if isinstance(cell, bool) else cell
