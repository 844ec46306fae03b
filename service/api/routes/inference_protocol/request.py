"""Decodes a request, with its tensors in JSON or in binary after it, to the predictor's matrix."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np

from service.api.routes.inference_protocol.schemas import Datatype
from service.api.routes.inference_protocol.shortcuts import read_floats
from service.errors import Invalid, Malformed, listed, quoted
from service.features.schema import InputSchema
from service.model.estimator import Interval
from service.numerics.arrays import Array
from service.serving.answer import Serving
from service.serving.decoding import from_columns, locate
from service.serving.future_rows import for_next_step
from service.serving.predictor import Predictor
from service.tabular.schema import match_names

_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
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
    inputs: Annotated[list[_Input], msgspec.Meta(min_length=1)]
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
        if json_length is None and end > _SHORTCUT_BYTES and (fields := read_floats(body)):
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
    tensors = _read_tensors(request.inputs, binary)
    # Only named inputs can bring a weight.
    schema = predictor.schema if len(tensors) == 1 else predictor.inputs(interval)
    first, width = request.inputs[0], len(schema.features)
    rows, columns = tensors[0].shape
    if len(tensors) == 1 and (columns != 1 or width == 1):
        if columns != width:
            raise _wrong_shape(schema, first)
        return _from_matrix(schema, tensors[0])
    names = [tensor.name for tensor in request.inputs]
    places = locate(schema, names)
    if places.count(None) == width:
        raise _wrong_shape(schema, first)
    for tensor, cells in zip(request.inputs, tensors, strict=True):
        if cells.shape != (rows, 1):
            raise _fault(tensor, f"has shape {tensor.shape}, but each named input must be [{rows}] or [{rows}, 1]")
    chosen = [None if place is None else tensors[place] for place in places]
    numeric = [cells for cells in chosen if cells is not None and cells.dtype.kind in "fiu"]
    if schema.plain_numbers and len(numeric) == width:
        values = _from_matrix(schema, np.hstack(numeric, dtype=np.float64))
    else:
        values = from_columns(schema, (None if cells is None else _cells(cells[:, 0]) for cells in chosen), rows)
    if schema.time and (time := match_names([schema.time.name], names)[0]) is not None:
        return for_next_step(predictor, values, [{time: cell} for cell in _cells(tensors[names.index(time)][:, 0])])
    return values


def _from_matrix(schema: InputSchema, matrix: Array) -> Array:
    if schema.plain_numbers and matrix.dtype.kind in "fiu" and np.count_nonzero(np.isfinite(matrix)) == matrix.size:
        return np.require(matrix, np.float64, "A")
    return from_columns(schema, map(_cells, matrix.T), len(matrix))


def _cells(column: Array) -> Sequence[Any]:
    """A binary tensor has no null, so NaN stands for a missing value."""
    if column.dtype.kind == "f":
        column = np.where(np.isnan(column), np.array(None), column)
    cells: list[Any] = column.tolist()
    return cells


def _read_tensors(inputs: list[_Input], binary: memoryview) -> list[Array]:
    """Each as rows × columns."""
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
        tensors.append(cells.reshape(tensor.shape[0], math.prod(tensor.shape[1:])))
    if start < len(binary):
        raise Invalid("invalid_tensor", f"{len(binary) - start:,} bytes of binary data belong to no input.")
    return tensors


def _from_json(tensor: _Input) -> Array:
    cells = tensor.data
    if isinstance(cells, np.ndarray):
        return cells
    if type(cells) is not list:
        raise _fault(tensor, "has `data` that is not an array of values")
    kinds = set(map(type, cells))
    if kinds == {list}:
        if len(cells) != tensor.shape[0] or len(set(map(len, cells))) != 1:
            raise _fault(tensor, f"is nested in a way that does not match its shape {tensor.shape}")
        cells = list(chain.from_iterable(cells))
        kinds = set(map(type, cells))
    if list in kinds or dict in kinds:
        raise _fault(tensor, "has `data` that is not an array of values")
    # Integers stay exact where they can: large ones may be a category's levels.
    with suppress(OverflowError):
        if kinds == {int}:
            return np.array(cells, np.int64)
        if kinds <= {int, float}:
            return np.array(cells, np.float64)
    return np.array(cells, object)


def _from_binary(tensor: _Input, data: memoryview) -> Array:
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
    return np.array(texts, object)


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
