"""From the rows of a request, of any shape, to a matrix of feature values, or to an error that names the cell."""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np

from service.errors import Invalid, quoted
from service.features.faults import RowFault, refuse_first
from service.features.schema import InputSchema
from service.features.values import json_values
from service.numerics.arrays import Array
from service.tabular.schema import fold_name, match_names

# Comparing names is slow, so a row with very many is not searched for a slip.
_MOST_COMPARED_NAMES = 2_000


def from_columns(schema: InputSchema, columns: Iterable[Sequence[Any] | None], rows: int) -> Array:
    """rows × features. `columns` has the cells of each feature in turn, or None where the request lacks it."""
    values, faults = [], list[RowFault]()
    for feature, cells in zip(schema.features, columns, strict=True):
        column, found = json_values(feature, [None] * rows if cells is None else cells)
        values.append(column)
        if found:
            faults += found
    if faults:
        refuse_first(faults)
    return as_matrix(schema, values, rows)


def as_matrix(schema: InputSchema, columns: Sequence[Array | Sequence[float]], rows: int) -> Array:
    if rows < 10 or schema.is_complex:
        return np.array(columns, schema.dtype).reshape(len(columns), rows).T
    # Packing is several times as fast as NumPy's own way from Python's numbers.
    pack = struct.Struct(f"{rows}d").pack
    packed = b"".join([c.astype(np.float64).tobytes() if isinstance(c, np.ndarray) else pack(*c) for c in columns])
    return np.frombuffer(packed).reshape(len(columns), rows).T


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
        absent = [feature for feature, name in zip(schema.names, matched, strict=True) if name is None]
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
