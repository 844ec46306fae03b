"""From the rows of a request, of any shape, to the predictor's matrix, or to an error that names the cell."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from service.errors import Invalid, listed, quoted
from service.features.feature import Feature
from service.numerics.arrays import Array
from service.serving.cells import read_cell
from service.serving.predictor import Predictor
from service.tabular.schema import fold_name

_NUMBERS = frozenset((int, float))


def from_columns(predictor: Predictor, columns: Iterable[Sequence[Any] | None], rows: int) -> Array:
    """`columns` has the cells of each feature in turn, or None where the request lacks it."""
    values = np.empty((rows, len(predictor.features)), predictor.dtype)
    for index, (feature, cells) in enumerate(zip(predictor.features, columns, strict=True)):
        values[:, index] = _read_column(feature, [None] * rows if cells is None else cells)
    return values


def from_objects(predictor: Predictor, rows: list[Any]) -> Array:
    for number, row in enumerate(rows, 1):
        if type(row) is not dict:
            raise Invalid(
                "invalid_row",
                f"Row {number} is not an object of feature names and values. Rows as arrays need `columns`.",
            )
    return from_columns(predictor, (_cells(predictor, feature, rows) for feature in predictor.features), len(rows))


def from_arrays(predictor: Predictor, names: Sequence[str], rows: list[Any]) -> Array:
    places = locate(predictor, names)
    for number, row in enumerate(rows, 1):
        if type(row) is not list or len(row) != len(names):
            raise Invalid("invalid_row", f"Row {number} must be an array of {len(names)} values, as in `columns`.")
    columns = (None if place is None else [row[place] for row in rows] for place in places)
    return from_columns(predictor, columns, len(rows))


def locate(predictor: Predictor, names: Sequence[str]) -> list[int | None]:
    """Where each feature stands among the names. Letter case and the form of accents may differ."""
    places = {name: place for place, name in enumerate(names)}
    if len(places) < len(names):
        repeated = listed(name for name, count in Counter(names).items() if count > 1)
        raise Invalid("repeated_feature", f"The request gives {repeated} more than once.")
    spellings: dict[str, list[str]] = {}
    if not places.keys() >= predictor.name_set:
        for name in places.keys() - predictor.name_set:
            spellings.setdefault(fold_name(name), []).append(name)
    found = []
    for name in predictor.names:
        matches = [name] if name in places else spellings.get(fold_name(name), [])
        if len(matches) > 1:
            raise Invalid("repeated_feature", f"{listed(sorted(matches))} could each be the feature {quoted(name)}.")
        found.append(places[matches[0]] if matches else None)
    return found


def _cells(predictor: Predictor, feature: Feature, rows: list[dict[str, Any]]) -> list[Any]:
    name = feature.name
    with suppress(KeyError):
        return [row[name] for row in rows]
    index = predictor.names.index(name)
    keys: dict[tuple[str, ...], str | None] = {}
    cells = []
    for row in rows:
        names = tuple(row)
        if names not in keys:
            place = locate(predictor, names)[index]
            keys[names] = None if place is None else names[place]
        cells.append(None if (key := keys[names]) is None else row[key])
    return cells


def _read_column(feature: Feature, cells: Sequence[Any]) -> Array | list[complex]:
    kinds = set(map(type, cells))
    if feature.type == "number" and kinds <= _NUMBERS:
        with suppress(OverflowError):
            numbers = np.array(cells, np.float64)
            if np.count_nonzero(np.isfinite(numbers)) == len(numbers):
                return numbers
    if len(kinds) == 1 and not kinds & {list, dict} and len(cells) > 1:
        # Labels and dates repeat, so each is read once.
        with suppress(Invalid):
            known = {cell: read_cell(feature, cell, "") for cell in set(cells)}
            return list(map(known.__getitem__, cells))
    return [read_cell(feature, cell, f"Row {number}") for number, cell in enumerate(cells, 1)]
