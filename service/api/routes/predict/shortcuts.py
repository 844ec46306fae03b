"""Decodes the common requests, rows of plain numbers, without a Python object for each value.

A shortcut never reports an error. It gives None for anything unusual, and the general decoder takes over.
"""

import struct
import sys
from collections.abc import Callable
from itertools import starmap
from typing import Annotated, Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from service.model.estimator import Interval
from service.numerics.arrays import Array
from service.serving.decoding import locate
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
_decode_numbers = msgspec.json.Decoder(list[list[float]]).decode
_object_readers: WeakKeyDictionary[Predictor, Callable[[msgspec.Raw], Array]] = WeakKeyDictionary()


def read_envelope(body: bytes) -> tuple[Envelope, Array | None] | None:
    """With the rows as a matrix, if they are arrays."""
    try:
        # Skipping over many rows to find the model would cost more than parsing them.
        if len(body) > _SMALL_BYTES and (b'"columns"' in body[:200] or b'"columns"' in body[-2_000:]):
            return _read_large(body)
        envelope = _decode_envelope(body)
        if envelope.columns is None:
            return envelope, None
        if len(body) > _SMALL_BYTES:
            return envelope, _matrix(parse_lazily(bytes(envelope.rows)), len(envelope.columns), body)
        matrix = np.array(_decode_numbers(envelope.rows))
        return (envelope, matrix) if matrix.shape[1:] == (len(envelope.columns),) else None
    except (ValueError, TypeError, KeyError, RuntimeError):
        return None


def read_values(predictor: Predictor, envelope: Envelope, matrix: Array | None, max_depth: int) -> Array | None:
    schema = predictor.schema
    if not schema.plain_numbers or predictor.inputs(envelope.interval) is not schema:
        return None
    if matrix is not None and envelope.columns is not None:
        if envelope.columns == schema.names:
            return matrix
        places = locate(schema, envelope.columns)
        return None if None in places else matrix.take(np.array(places), axis=1)
    try:
        values = (_object_readers.get(predictor) or _object_reader(predictor))(envelope.rows)
    except (ValueError, RuntimeError):
        return None
    # The keys that were skipped could hide any amount of nesting.
    return values if count_openings(envelope.rows) - len(values) + 2 <= max_depth else None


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


def _object_reader(predictor: Predictor) -> Callable[[msgspec.Raw], Array]:
    width = len(predictor.schema.names)
    keys = {f"feature{index}": name for index, name in enumerate(predictor.schema.names)}
    row: Any = msgspec.defstruct("Row", [(field, float) for field in keys], rename=keys, gc=False)
    decode, pack = msgspec.json.Decoder(list[row]).decode, struct.Struct(f"{width}d").pack

    def read(rows: msgspec.Raw) -> Array:
        packed = b"".join(starmap(pack, map(msgspec.structs.astuple, decode(rows))))
        return np.ndarray((len(packed) // (8 * width), width), np.float64, packed)

    _object_readers[predictor] = read
    return read
