"""From the rows of a request, of any shape, to a matrix of feature values, or to an error that names the cell."""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain
from typing import Any

import numpy as np

from service.errors import Invalid, listed, quoted
from service.features.faults import RowFault, refuse_first
from service.features.schema import UNKNOWN, Feature, InputSchema
from service.features.values import json_values, usual_values
from service.numerics.arrays import Array
from service.tabular.reading.expected import plain_values
from service.tabular.schema import fold_name, match_names

# Comparing names is slow, so a row with very many is not searched for a slip.
_MOST_COMPARED_NAMES = 2_000
_FEW_ROWS = 20

Cells = Sequence[Any] | Array
"""JSON values, or an array of numbers in which NaN stands for a missing one."""


def from_columns(schema: InputSchema, columns: Iterable[Cells | None], rows: int) -> Array:
    """rows × features. `columns` has the cells of each feature in turn, or None where the request lacks it."""
    values: list[Any] = [[None] * rows if cells is None else cells for cells in columns]
    unread: Iterable[int] = range(len(values))
    if rows and schema.plain_places and (numbers := _plain_together(schema, values, rows)) is not None:
        if not schema.other_places:
            return as_matrix(schema, [numbers], rows)
        for start, at in enumerate(schema.plain_places):
            values[at] = numbers[start * rows : (start + 1) * rows]
        unread = schema.other_places
    faults = list[RowFault]()
    for at in unread:
        values[at], found = _column_values(schema.features[at], values[at])
        faults += found
    if faults:
        refuse_first(faults)
    return as_matrix(schema, values, rows)


def from_matrix(schema: InputSchema, matrix: Array) -> Array:
    """`from_columns` of rows × features of numbers."""
    if not schema.other_places and _are_finite(matrix):
        return np.require(matrix, np.float64, "A")
    return from_columns(schema, matrix.T, len(matrix))


def _plain_together(schema: InputSchema, columns: list[Any], rows: int) -> Cells | None:
    """The plain features read as one column, where setting out on each would cost more than its cells."""
    plain = list(map(columns.__getitem__, schema.plain_places))
    if set(map(type, plain)) == {np.ndarray}:
        numbers = np.concatenate(plain)
        return numbers if _are_finite(numbers) and all(cells.dtype.kind != "b" for cells in plain) else None
    if rows >= _FEW_ROWS:
        return None
    cells = list(chain.from_iterable(plain))
    if type(cells[0]) is str:
        return plain_values(schema.strictest_plain.expected, cells) if set(map(type, cells)) == {str} else None
    return usual_values(schema.strictest_plain, cells)


def _column_values(feature: Feature, cells: Cells) -> tuple[Cells, list[RowFault]]:
    if not isinstance(cells, np.ndarray):
        return json_values(feature, cells)
    if feature.source_type == "number" and not feature.missing_codes and _are_finite(cells):
        values = feature.values_of(cells.astype(np.float64, copy=False))
        if not feature.levels or UNKNOWN not in values:
            return values, []
    if cells.dtype.kind == "f":
        cells = np.where(np.isnan(cells), np.array(None), cells)
    return json_values(feature, cells.tolist())


def _are_finite(cells: Array) -> bool:
    return cells.dtype.kind in "fiu" and np.count_nonzero(np.isfinite(cells)) == cells.size


def as_matrix(schema: InputSchema, columns: Sequence[Cells], rows: int) -> Array:
    """From the features' values, one feature after another."""
    shape = len(schema.features), rows
    if schema.is_complex or set(map(type, columns)) == {np.ndarray}:
        return np.array(columns, schema.dtype).reshape(shape).T
    # Packing is several times as fast as NumPy's own way from Python's numbers.
    if rows < _FEW_ROWS:
        packed = struct.pack(f"{shape[0] * rows}d", *chain.from_iterable(columns))
    else:
        pack = struct.Struct(f"{rows}d").pack
        packed = b"".join([c.astype(np.float64).tobytes() if isinstance(c, np.ndarray) else pack(*c) for c in columns])
    return np.ndarray(shape, np.float64, packed).T


def from_objects(schema: InputSchema, rows: list[Any]) -> Array:
    if not set(map(type, rows)) <= {dict}:
        number = next(number for number, row in enumerate(rows, 1) if type(row) is not dict)
        raise Invalid(
            "invalid_row", f"Row {number} is not an object of feature names and values. Rows as arrays need `columns`."
        )
    with suppress(KeyError):
        return from_columns(schema, [[row[name] for row in rows] for name in schema.names], len(rows))
    keys: dict[tuple[str, ...], list[str | None]] = {}
    cells = []
    for row in rows:
        if (names := tuple(row)) not in keys:
            keys[names] = match_features(schema, names)
        cells.append(list(map(row.get, keys[names])))
    return from_columns(schema, zip(*cells, strict=True), len(rows))


def from_arrays(schema: InputSchema, names: Sequence[str], rows: list[Any]) -> Array:
    places = locate(schema, names)
    for number, row in enumerate(rows, 1):
        if type(row) is not list or len(row) != len(names):
            raise Invalid("invalid_row", f"Row {number} must be an array of {len(names)} values, as in `columns`.")
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    return from_columns(schema, (None if at is None else columns[at] for at in places), len(rows))


def locate(schema: InputSchema, names: Sequence[str]) -> list[int | None]:
    """Where each feature stands among the names."""
    if names == schema.names:
        return list(range(len(names)))
    places = {name: place for place, name in enumerate(names)}
    return [None if name is None else places[name] for name in match_features(schema, names)]


def match_features(schema: InputSchema, names: Sequence[str]) -> list[str | None]:
    """The name that stands for each feature. One that is absent while a name nearly spells it is refused."""
    matched = match_names(schema.names, names)
    if None in matched:
        spare = set(names).difference(matched, [schema.target.name])
        time = schema.time and schema.time.name  # A row is no worse for leaving it out.
        absent = [own for own, name in zip(schema.names, matched, strict=True) if name is None and own != time]
        for feature, name in near_misses(absent, spare):
            raise Invalid(
                "missing_feature",
                f"The feature {quoted(feature)} has no value, but {quoted(name)} has. Correct the name.",
            )
    return matched


def near_misses(wanted: Sequence[str], names: Iterable[str]) -> Iterable[tuple[str, str]]:
    """Each wanted name that one of the others nearly spells, with that one."""
    folded = {fold_name(name[:60]): name for name in sorted(names)}
    if folded and len(wanted) * len(folded) <= _MOST_COMPARED_NAMES:
        for name in wanted:
            for close in get_close_matches(fold_name(name[:60]), folded, 1, 0.8):
                yield name, folded[close]


def named_inputs(schema: InputSchema, names: list[str], field: str) -> list[Feature]:
    """The features of these names, which match as in a prediction."""
    inputs = schema.inputs
    found = dict(zip(match_names([feature.name for feature in inputs], names), inputs, strict=True))
    for name in (name for name in names if name not in found):
        known = listed(feature.name for feature in inputs) or "none"
        raise Invalid("unknown_column", f"`{field}` names {quoted(name)}. The model's features are {known}.")
    return [found[name] for name in names]
