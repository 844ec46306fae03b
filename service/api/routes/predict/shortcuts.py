"""Decodes the common requests, with no value missing or odd, with few Python objects.

A shortcut never reports an error. It gives None for anything unusual, and the general decoder takes over.
"""

import re
import struct
import sys
from contextlib import suppress
from itertools import starmap
from typing import Annotated, Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from service.errors import Invalid
from service.features.schema import InputSchema
from service.features.values import usual_values
from service.model.decisions import Estimate
from service.model.prediction import Interval
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.serving.decoding import as_matrix, from_matrix, locate

# pysimdjson has no wheels for later Pythons, where large matrices are read as small ones are.
if HAS_SIMDJSON := sys.version_info < (3, 14):
    import simdjson

    _parser = simdjson.Parser()

# A parser keeps the memory of its largest document, so the shared one sees only small ones.
_SHARED_PARSER_BYTES = 1 << 21
_SMALL_BYTES = 2_000
_ROWS_KEY = re.compile(rb'"rows"\s*:')
_NO_ROWS = b"[\t\r]"
_LAYOUTS_KEPT = 8


class Envelope(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """`PredictRequest`, with the rows left unread."""

    model: str
    rows: msgspec.Raw
    columns: tuple[str, ...] | None = None
    interval: Interval | None = None
    level: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.95
    explain: bool = False
    estimate: Estimate = "median"
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None


_decode_envelope = msgspec.json.Decoder(Envelope).decode
_Cell = str | int | float | bool | None


def read_envelope(body: bytes) -> Envelope | None:
    try:
        if len(body) <= _SMALL_BYTES or not (key := _ROWS_KEY.search(body)):
            return _decode_envelope(body)
        # Skipping over many rows costs half as much as reading them, so they are cut out unseen. They end at the
        # last bracket but for that of `columns`. After a wrong cut, one of the two parts is not JSON.
        start, end = key.end(), body.rfind(b"]")
        if body[end - 20 : end].rstrip().endswith(b'"'):
            end = body.rfind(b"]", 0, body.rfind(b'"columns"'))
        envelope = _decode_envelope(b"".join([body[:start], _NO_ROWS, body[end + 1 :]]))
    except (ValueError, RuntimeError):
        return None
    if bytes(envelope.rows) != _NO_ROWS:
        return None
    envelope.rows = msgspec.Raw(memoryview(body)[start : end + 1])
    return envelope


def read_values(predictor: Predictor, envelope: Envelope, max_depth: int) -> Array | None:
    names, readers = envelope.columns, _readers.get(predictor) or _readers.setdefault(predictor, {})
    try:
        if (reader := readers.get((names, envelope.interval))) is None:
            reader = _RowReader(predictor.schema, predictor.inputs(envelope.interval), names)
            if len(readers) >= _LAYOUTS_KEPT:
                readers.clear()
            if len("".join(names or ())) <= len("".join(predictor.schema.names)) + _SMALL_BYTES:
                readers[names, envelope.interval] = reader
        return reader.read(envelope.rows, max_depth)
    except (ValueError, TypeError, RuntimeError, Invalid):
        return None


class _RowReader:
    """Decodes rows of one layout, objects or arrays with these names, and checks the types on the way."""

    def __init__(self, required: InputSchema, schema: InputSchema, names: tuple[str, ...] | None) -> None:
        """`schema` may have one feature more than is `required`."""
        places = list(range(len(required.names))) if names is None else locate(schema, list(names))
        self._places = [place for place in places if place is not None]
        if None in places[: len(required.names)] or not places:
            raise ValueError("a feature is absent")
        self._schema = schema if len(self._places) == len(schema.names) else required
        features = self._schema.features
        # Where the training file had a unit, callers may well send it too.
        bare = {at for at in self._schema.plain_places if not ((way := features[at].spelling) and way.unit)}
        self._others = [at for at in range(len(features)) if at not in bare]
        types: dict[int, Any] = {self._places[at]: float for at in bare}
        cells = [types.get(at, _Cell) for at in range(len(names or places))]
        self._width, self._by_name = len(cells), names is None
        self._is_matrix = HAS_SIMDJSON and all(f.source_type == "number" for f in features)
        self._in_order = self._places == list(range(self._width))
        self._pack = struct.Struct(f"{self._width}d").pack
        row: Any = tuple[*cells]  # type: ignore[valid-type]
        if names is None:
            keys = {f"feature{index}": name for index, name in enumerate(required.names)}
            # Another key could be the value that a row may leave out, in another letter case.
            strict = schema is not required
            fields = list(zip(keys, cells, strict=True))
            row = msgspec.defstruct("Row", fields, rename=keys, forbid_unknown_fields=strict, gc=False)
        self._decode = msgspec.json.Decoder(list[row]).decode

    def read(self, text: msgspec.Raw, max_depth: int) -> Array | None:
        schema = self._schema
        if len(text) > _SMALL_BYTES and self._is_matrix and not self._by_name:
            with suppress(TypeError):  # Some cell is no number.
                matrix = _matrix(text, self._width)
                return from_matrix(schema, matrix if self._in_order else matrix.take(self._places, axis=1))
        rows = self._decode(text)
        if self._by_name:
            # The keys that were skipped could hide any amount of nesting.
            if count_openings(text) - len(rows) + 2 > max_depth:
                return None
            rows = list(map(msgspec.structs.astuple, rows))
        if not rows:
            return None
        if self._in_order and not self._others:
            return np.ndarray((len(rows), self._width), np.float64, b"".join(starmap(self._pack, rows)))
        columns: list[Any] = list(zip(*rows, strict=True))
        if not self._in_order:
            columns = [columns[place] for place in self._places]
        for at in self._others:
            if (found := usual_values(schema.features[at], columns[at])) is None:
                return None
            columns[at] = found
        return as_matrix(schema, columns, len(rows))


_readers: WeakKeyDictionary[Predictor, dict[object, _RowReader]] = WeakKeyDictionary()


def parse_lazily(text: bytes | msgspec.Raw) -> Any:
    return (_parser if len(text) <= _SHARED_PARSER_BYTES else simdjson.Parser()).parse(memoryview(text))


def _matrix(text: msgspec.Raw, width: int) -> Array:
    rows = parse_lazily(text)
    # The buffer flattens whatever is nested, so the shape needs checks of its own.
    if set(map(len, rows)) != {width} or count_openings(text) != len(rows) + 1 or not isinstance(rows, simdjson.Array):
        raise TypeError("not a matrix")
    return np.frombuffer(rows.as_buffer(of_type="d")).reshape(-1, width)


def count_openings(text: bytes | msgspec.Raw) -> int:
    """How many `[` and `{` there are."""
    if len(text) < 5_000:
        small = bytes(text)
        return small.count(b"[") + small.count(b"{")
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) | 0x20 == ord("{")))
