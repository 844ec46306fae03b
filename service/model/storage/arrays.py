"""Arrays and numbers as they are stored. `pack` and `unpack` are msgspec's hooks, so any field may be an array."""

import math
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from service.numerics.arrays import Array

Number = float | tuple[float, float]
"""A complex number is its two parts."""
Index = Annotated[int, Meta(ge=0)]

_SPARSE_SIZES = range(1 << 10, 1 << 25)


class StoredArray(Struct, omit_defaults=True, kw_only=True):
    dtype: Literal["<f8", "<c16", "<i8"] | None = None
    """None for booleans, which take a bit each."""
    shape: list[Index]
    data: bytes
    nonzero: bytes | None = None
    """A bit for each entry, where `data` leaves the zeros out."""


def pack(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array.item()  # One of NumPy's scalars.
    if array.dtype == bool:
        return StoredArray(shape=list(array.shape), data=np.packbits(array.ravel()).tobytes())
    dtype: Any = {"f": "<f8", "c": "<c16"}.get(array.dtype.kind, "<i8")
    array, nonzero = array.astype(dtype, copy=False), None
    shape = list(array.shape)
    if array.size in _SPARSE_SIZES and 4 * np.count_nonzero(kept := array != 0) < 3 * array.size:
        array, nonzero = array[kept], np.packbits(kept).tobytes()
    return StoredArray(dtype=dtype, shape=shape, data=array.tobytes(), nonzero=nonzero)


def unpack(_type: Any, parts: Any) -> Array:
    stored = msgspec.convert(parts, StoredArray)
    size = math.prod(stored.shape)
    if stored.dtype is None:
        return _bits(stored.data, size).reshape(stored.shape)
    values = np.frombuffer(stored.data, stored.dtype)
    if stored.nonzero is None:
        return values.reshape(stored.shape)
    if size not in _SPARSE_SIZES:
        raise ValueError("a sparse array's shape")
    array = np.zeros(size, stored.dtype)
    array[_bits(stored.nonzero, size)] = values
    return array.reshape(stored.shape)


def pack_number(value: complex) -> Number:
    return (float(value.real), float(value.imag)) if isinstance(value, complex) else float(value)


def unpack_number(stored: Number) -> complex:
    return complex(*stored) if isinstance(stored, tuple) else stored


def _bits(data: bytes, size: int) -> Array:
    return np.unpackbits(np.frombuffer(data, np.uint8))[:size].view(bool)
