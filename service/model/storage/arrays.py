"""Arrays and numbers as they are stored."""

import math
from typing import Annotated, Literal, overload

import numpy as np
from msgspec import Meta, Struct

from service.numerics.arrays import Array

Number = float | tuple[float, float]
"""A complex number is its two parts."""

_SPARSE_SIZES = range(1 << 10, 1 << 25)


class StoredArray(Struct, omit_defaults=True):
    dtype: Literal["<f8", "<c16", "<i8"]
    shape: list[Annotated[int, Meta(ge=0)]]
    data: bytes
    nonzero: bytes | None = None
    """A bit for each entry, where `data` leaves the zeros out."""


@overload
def pack(array: Array) -> StoredArray: ...
@overload
def pack(array: None) -> None: ...
def pack(array: Array | None) -> StoredArray | None:
    if array is None:
        return None
    dtype: Literal["<f8", "<c16", "<i8"] = (
        "<f8" if array.dtype.kind == "f" else "<c16" if array.dtype.kind == "c" else "<i8"
    )
    array = array.astype(dtype, copy=False)
    if array.size in _SPARSE_SIZES and 4 * np.count_nonzero(kept := array != 0) < 3 * array.size:
        return StoredArray(dtype, list(array.shape), array[kept].tobytes(), np.packbits(kept).tobytes())
    return StoredArray(dtype, list(array.shape), array.tobytes())


@overload
def unpack(stored: StoredArray) -> Array: ...
@overload
def unpack(stored: None) -> None: ...
def unpack(stored: StoredArray | None) -> Array | None:
    if stored is None:
        return None
    values = np.frombuffer(stored.data, stored.dtype)
    if stored.nonzero is None:
        return values.reshape(stored.shape)
    if (size := math.prod(stored.shape)) not in _SPARSE_SIZES:
        raise ValueError("a sparse array's shape")
    array = np.zeros(size, stored.dtype)
    array[np.unpackbits(np.frombuffer(stored.nonzero, np.uint8))[:size].view(bool)] = values
    return array.reshape(stored.shape)


def pack_number(value: complex) -> Number:
    return (float(value.real), float(value.imag)) if isinstance(value, complex) else float(value)


def unpack_number(stored: Number) -> complex:
    return complex(*stored) if isinstance(stored, tuple) else stored
