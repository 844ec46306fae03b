"""Decodes JSON tensors of plain floats in one pass, without a Python object for each value.

It never reports an error: it gives None for anything unusual, and the general decoder takes over.
"""

from typing import Any

import numpy as np
import orjson

from service.api.routes.predict.shortcuts import HAS_SIMDJSON, count_openings, parse_lazily

if HAS_SIMDJSON:
    import simdjson

_FLOATS = ("FP64", "FP32")


def read_floats(body: bytes) -> dict[str, Any] | None:
    """The request, with a flat array as each input's `data`."""
    if not HAS_SIMDJSON:
        return None
    try:
        request = _fields(parse_lazily(body), "inputs")
        request["inputs"] = inputs = [_fields(tensor, "data") for tensor in request["inputs"]]
        arrays = [tensor.pop("data") for tensor in inputs]
        expected = count_openings(orjson.dumps(request))
        for tensor, data in zip(inputs, arrays, strict=True):
            # Large integers may be a category's levels, which float64 would round.
            if tensor["datatype"] not in _FLOATS:
                return None
            expected += 1 + _nested_rows(data, tensor["shape"])
            tensor["data"] = np.frombuffer(data.as_buffer(of_type="d"))
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError):
        return None
    # A buffer flattens whatever is nested, so every bracket must be accounted for.
    return request if count_openings(body) == expected else None


def _fields(document: Any, lazy: str) -> dict[str, Any]:
    fields = {key: document[key] for key in document}
    if len(fields) != len(document):
        raise ValueError("a key is repeated")
    for key, value in fields.items():
        if key != lazy and isinstance(value, simdjson.Array | simdjson.Object):
            fields[key] = value.as_list() if isinstance(value, simdjson.Array) else value.as_dict()
    return fields


def _nested_rows(data: Any, shape: list[int]) -> int:
    if not isinstance(data[0], simdjson.Array):
        return 0
    rows, width = shape
    if len(data) != rows or set(map(len, data)) != {width}:
        raise ValueError("not a matrix")
    return rows
