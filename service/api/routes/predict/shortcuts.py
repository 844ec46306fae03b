"""Decodes the common requests, of plain numbers, ISO dates and known levels, with few Python objects.

A shortcut never reports an error. It gives None for anything unusual, and the general decoder takes over.
"""

import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import starmap
from operator import itemgetter
from typing import Annotated, Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from service.features.schema import InputSchema
from service.features.values import usual_values
from service.model.estimator import Interval
from service.numerics.arrays import Array
from service.serving.decoding import as_matrix, locate
from service.serving.predictor import Predictor

# pysimdjson has no wheels for later Pythons, where large matrices are read as small ones are.
if HAS_SIMDJSON := sys.version_info < (3, 14):
    import simdjson

    _parser = simdjson.Parser()

# A parser keeps the memory of its largest document, so the shared one sees only small ones.
_SHARED_PARSER_BYTES = 1 << 21
_SMALL_BYTES = 2_000 if HAS_SIMDJSON else sys.maxsize


class Envelope(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """`PredictRequest`, with the rows left unread."""

    model: str
    rows: msgspec.Raw
    columns: list[str] | None = None
    interval: Interval | None = None
    level: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.95
    explain: bool = False


_decode_envelope = msgspec.json.Decoder(Envelope).decode
_Cell = str | int | float | bool | None


def read_envelope(body: bytes) -> tuple[Envelope, Array | None] | None:
    """With the rows as a matrix, if they are many arrays of numbers."""
    # Skipping over many rows to find the model would cost more than parsing them.
    if len(body) > _SMALL_BYTES and (b'"columns"' in body[:200] or b'"columns"' in body[-2_000:]):
        start = body.find(b"[[", 0, 100_000)
        if start < 0 or b'"' not in body[start : body.find(b"]", start)]:
            with suppress(ValueError, TypeError, KeyError, RuntimeError):
                return _read_large(body)
    try:
        return _decode_envelope(body), None
    except (ValueError, RuntimeError):
        return None


def read_values(predictor: Predictor, envelope: Envelope, matrix: Array | None, max_depth: int) -> Array | None:
    schema, names = predictor.schema, envelope.columns
    if schema.time or predictor.inputs(envelope.interval) is not schema:
        return None
    if matrix is not None and names is not None:
        return _from_matrix(schema, names, matrix)
    reader = _readers.get(predictor) or _readers.setdefault(predictor, _RowReader(schema))
    try:
        rows = reader.objects(envelope.rows) if names is None else reader.arrays(names, envelope.rows)
    except (ValueError, RuntimeError):
        return None
    # The keys that were skipped could hide any amount of nesting.
    if not rows or (names is None and count_openings(envelope.rows) - len(rows) + 2 > max_depth):
        return None
    return reader.values(rows)


def _from_matrix(schema: InputSchema, names: list[str], matrix: Array) -> Array | None:
    if names != schema.names:
        if None in (places := locate(schema, names)):
            return None
        matrix = matrix.take(np.array(places, np.intp), axis=1)
    if schema.plain_numbers:
        return matrix
    # A number may also be a level, or a code for a missing value.
    sources = zip(schema.features, matrix.T, strict=True)
    if any(f.source_type != "number" or np.isin(column, f.missing_codes).any() for f, column in sources):
        return None
    values = np.array([f.values_of(column) for f, column in zip(schema.features, matrix.T, strict=True)], schema.dtype)
    known = all(column.min() >= 0 for f, column in zip(schema.features, values.real, strict=True) if f.levels)
    return values.reshape(-1, len(matrix)).T if known else None


class _RowReader:
    """Decodes rows to tuples in the order of a schema's features, with the types checked on the way."""

    def __init__(self, schema: InputSchema) -> None:
        self._schema = schema
        plain = [f.type == "number" and not f.missing_codes and not schema.is_complex for f in schema.features]
        self._others = [(at, feature) for at, feature in enumerate(schema.features) if not plain[at]]
        self._types: list[Any] = [float if is_plain else _Cell for is_plain in plain]
        self._pack = struct.Struct(f"{len(plain)}d").pack
        self._decode_arrays = msgspec.json.Decoder(list[tuple[*self._types]]).decode  # type: ignore[name-defined]

    @cached_property
    def _decode_objects(self) -> Callable[[msgspec.Raw], list[Any]]:
        keys = {f"feature{index}": name for index, name in enumerate(self._schema.names)}
        row: Any = msgspec.defstruct("Row", list(zip(keys, self._types, strict=True)), rename=keys, gc=False)
        return msgspec.json.Decoder(list[row]).decode

    def objects(self, text: msgspec.Raw) -> list[tuple[Any, ...]]:
        return list(map(msgspec.structs.astuple, self._decode_objects(text)))

    def arrays(self, names: list[str], text: msgspec.Raw) -> list[tuple[Any, ...]]:
        if names == self._schema.names:
            return self._decode_arrays(text)
        places = [place for place in locate(self._schema, names) if place is not None]
        if len(places) < max(len(self._types), 1):
            return []
        types = dict(zip(places, self._types, strict=True))
        rows = msgspec.json.decode(text, type=list[tuple[*(types.get(at, _Cell) for at in range(len(names)))]])  # type: ignore[misc]
        return list(zip(*(map(itemgetter(place), rows) for place in places), strict=True))

    def values(self, rows: list[tuple[Any, ...]]) -> Array | None:
        if not self._others:
            return np.ndarray((len(rows), len(self._types)), np.float64, b"".join(starmap(self._pack, rows)))
        columns: list[Any] = list(zip(*rows, strict=True))
        for at, feature in self._others:
            if (found := usual_values(feature, columns[at])) is None:
                return None
            columns[at] = found
        return as_matrix(self._schema, columns, len(rows))


_readers: WeakKeyDictionary[Predictor, _RowReader] = WeakKeyDictionary()


def _read_large(body: bytes) -> tuple[Envelope, Array]:
    document = parse_lazily(body)
    fields = {key: document[key] for key in document}
    if len(fields) != len(document):
        raise ValueError("a key is repeated")
    rows = fields["rows"]
    if isinstance(fields["columns"], simdjson.Array):
        fields["columns"] = fields["columns"].as_list()
    envelope = msgspec.convert(fields | {"rows": msgspec.Raw()}, Envelope)
    return envelope, _matrix(rows, len(envelope.columns or ()), body)


def parse_lazily(body: bytes) -> Any:
    return (_parser if len(body) <= _SHARED_PARSER_BYTES else simdjson.Parser()).parse(body)


def _matrix(rows: Any, width: int, body: bytes) -> Array:
    # The buffer flattens whatever is nested, so the shape needs checks of its own.
    if set(map(len, rows)) != {width} or count_openings(body) != len(rows) + 3 or not isinstance(rows, simdjson.Array):
        raise ValueError("not a matrix")
    return np.frombuffer(rows.as_buffer(of_type="d")).reshape(-1, width)


def count_openings(text: bytes | msgspec.Raw) -> int:
    """How many `[` and `{` there are."""
    if len(text) < 5_000:
        small = bytes(text)
        return small.count(b"[") + small.count(b"{")
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) | 0x20 == ord("{")))
