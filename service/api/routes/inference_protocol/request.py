"""Decodes a request, with its tensors in JSON or in binary after it, to the predictor's matrix."""

import math
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np

from service.api.routes.inference_protocol.schemas import Datatype
from service.api.routes.inference_protocol.shortcuts import read_tensors_lazily
from service.errors import Invalid, Malformed, listed, quoted
from service.features.schema import InputSchema
from service.model.prediction import Interval
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.serving.answer import Serving
from service.serving.decoding import Cells, from_columns, from_matrix, locate

_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_NESTED = {list, dict}
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
# Below this, a Python object for each value costs less than setting the shortcut up.
_SHORTCUT_BYTES = 4_000


class Parameters(msgspec.Struct, frozen=True, gc=False):
    """Of a request, an input or an output. Those meant for other servers are ignored."""

    interval: Interval | None = None
    level: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.95
    binary_data_size: _Size | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


NO_PARAMETERS = Parameters()


class _Input(msgspec.Struct, gc=False):
    name: str
    datatype: Datatype
    shape: Annotated[list[_Size], msgspec.Meta(min_length=1, max_length=2)]
    data: Any = None
    parameters: Parameters | None = None


class _Output(msgspec.Struct, gc=False):
    name: str
    parameters: Parameters | None = None


class Request(msgspec.Struct, gc=False):
    inputs: list[_Input]
    id: str | None = None
    outputs: list[_Output] | None = None
    parameters: Parameters | None = None


_decode_request = msgspec.json.Decoder(Request).decode


def read_request(serving: Serving, body: bytes, json_length: bytes | None) -> tuple[Request, memoryview]:
    """With the binary data that follows the JSON."""
    end = len(body)
    if json_length is not None:
        if not json_length.isdigit() or len(json_length) > 18 or int(json_length) > end:
            raise Malformed("invalid_tensor", f"Inference-Header-Content-Length must be a number from 0 to {end}.")
        end = int(json_length)
    whole = memoryview(body)
    try:
        if json_length is None and end > _SHORTCUT_BYTES and (fields := read_tensors_lazily(serving, body)):
            return msgspec.convert(fields, Request), whole[end:]
        serving.admit_decoding(end)
        request = _decode_request(whole[:end])
        if end < len(body) and any(tensor.datatype == "BYTES" for tensor in request.inputs):
            serving.admit_decoding(len(body))
        return request, whole[end:]
    except msgspec.ValidationError as error:
        raise Invalid("invalid_request", f"This is not an inference request: {_short(error)}.") from None
    except (ValueError, RecursionError) as error:
        raise Malformed(
            "invalid_json",
            f"The body must be JSON in UTF-8, with null for a missing value, but: {_short(error)}. "
            "Binary tensors need the header Inference-Header-Content-Length.",
        ) from None


def request_values(predictor: Predictor, request: Request, binary: memoryview, interval: Interval | None) -> Array:
    tensors, schema = _read_tensors(request.inputs, binary), predictor.schema
    if not tensors:
        if schema.features:
            raise Invalid("invalid_tensor", f"`inputs` is empty, but the model needs {listed(schema.names)}.")
        return from_columns(schema, [], 1)
    first = request.inputs[0]
    rows, width = first.shape[0], math.prod(first.shape[1:])
    if len(tensors) == 1 and (width != 1 or len(schema.features) == 1):
        if width != len(schema.features):
            raise _wrong_shape(schema, first)
        if isinstance(cells := tensors[0], np.ndarray):
            return from_matrix(schema, cells.reshape(rows, width))
        return from_columns(schema, [cells[at::width] for at in range(width)], rows)
    # Only named inputs can bring a weight or a time.
    names, column_shapes = [tensor.name for tensor in request.inputs], ([rows], [rows, 1])
    schema = schema if names == schema.names else predictor.inputs(interval)
    places = locate(schema, names)
    if places.count(None) == len(places):
        raise _wrong_shape(predictor.schema, first)
    for tensor in request.inputs:
        if tensor.shape not in column_shapes:
            raise _fault(tensor, f"has shape {tensor.shape}, but each named input must be [{rows}] or [{rows}, 1]")
    return from_columns(schema, [None if place is None else tensors[place] for place in places], rows)


def _read_tensors(inputs: list[_Input], binary: memoryview) -> list[Cells]:
    """Each flat, row by row."""
    tensors, start = [], 0
    for tensor in inputs:
        size = (tensor.parameters or NO_PARAMETERS).binary_data_size
        if (size is None) == (tensor.data is None):
            raise _fault(tensor, "needs either `data` or the parameter `binary_data_size`")
        if size is None:
            cells = _from_json(tensor)
        elif start + size > len(binary):
            raise _fault(tensor, f"needs {size:,} bytes of binary data, but {len(binary) - start:,} are left")
        else:
            cells = _from_binary(tensor, binary[start : start + size])
            start += size
        if len(cells) != math.prod(tensor.shape):
            raise _fault(tensor, f"has {len(cells):,} values, which do not fill its shape {tensor.shape}")
        tensors.append(cells)
    if start < len(binary):
        raise Invalid("invalid_tensor", f"{len(binary) - start:,} bytes of binary data belong to no input.")
    return tensors


def _from_json(tensor: _Input) -> Cells:
    cells = tensor.data
    if type(cells) is list:
        if _NESTED.isdisjoint(map(type, cells)):
            return cells
        if set(map(type, cells)) == {list}:
            if len(cells) != tensor.shape[0] or len(set(map(len, cells))) != 1:
                raise _fault(tensor, f"is nested in a way that does not match its shape {tensor.shape}")
            if _NESTED.isdisjoint(map(type, flat := list(chain.from_iterable(cells)))):
                return flat
    elif isinstance(cells, np.ndarray):
        return cells
    raise _fault(tensor, "has `data` that is not an array of values")


def _from_binary(tensor: _Input, data: memoryview) -> Cells:
    if (dtype := _DTYPES.get(tensor.datatype)) is not None:
        if len(data) % dtype.itemsize:
            raise _fault(tensor, f"has {len(data):,} bytes, which is not a whole number of {tensor.datatype} values")
        return np.frombuffer(data, dtype)
    packed, texts, end = bytes(data), [], 0
    try:
        while end < len(packed):
            start = end + 4
            end = start + int.from_bytes(packed[end:start], "little")
            texts.append(packed[start:end].decode())
    except UnicodeDecodeError:
        raise _fault(tensor, f"is not UTF-8 in value {len(texts) + 1:,}") from None
    if end > len(packed):
        raise _fault(tensor, f"ends in the middle of value {len(texts):,}")
    return texts


def _wrong_shape(schema: InputSchema, tensor: _Input) -> Invalid:
    return _fault(
        tensor,
        f"has shape {tensor.shape}. Send one tensor of shape [rows, {len(schema.names)}], or one named for "
        f"each feature. In order, they are {listed(schema.names)}",
    )


def _fault(tensor: _Input, text: str) -> Invalid:
    return Invalid("invalid_tensor", f"Input {quoted(tensor.name)} {text}.")


def _short(error: Exception) -> str:
    message, mark, place = str(error).rpartition(" - at ")
    return message[:100] + mark + place[:100]
