"""Decodes JSON tensors in one pass, without a Python object for each number.

It never reports an error: it gives None for anything unusual, and the general decoder takes over.
"""

from typing import Any

import numpy as np
import orjson

from service.api.routes.predict.shortcuts import HAS_SIMDJSON, count_openings, parse_lazily
from service.serving.answer import Serving

if HAS_SIMDJSON:
    import simdjson

# Integers stay exact: large ones may be a category's levels.
_BUFFERS = {"FP": ("d", np.float64), "IN": ("i", np.int64), "UI": ("u", np.uint64)}
# About what a value takes in JSON.
_VALUE_BYTES = 10


def read_tensors_lazily(serving: Serving, body: bytes) -> dict[str, Any] | None:
    """The request, with a flat array as the `data` of each input of numbers."""
    if not HAS_SIMDJSON:
        return None
    try:
        request = _fields(parse_lazily(body), "inputs")
        request["inputs"] = inputs = [_fields(tensor, "data") for tensor in request["inputs"]]
        numeric = [tensor for tensor in inputs if tensor["datatype"][:2] in _BUFFERS]
        arrays = [tensor.pop("data") for tensor in numeric]
        others = [tensor for tensor in inputs if "data" in tensor]
        serving.admit_decoding(_VALUE_BYTES * sum(len(tensor["data"]) for tensor in others))
        for tensor in others:
            if isinstance(tensor["data"][0], simdjson.Array):
                return None
            tensor["data"] = tensor["data"].as_list()
        expected = count_openings(orjson.dumps(request))
        for tensor, data in zip(numeric, arrays, strict=True):
            expected += 1 + _nested_rows(data, tensor["shape"])
            code, dtype = _BUFFERS[tensor["datatype"][:2]]
            tensor["data"] = np.frombuffer(data.as_buffer(of_type=code), dtype)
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
