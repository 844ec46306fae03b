"""A model as bytes (MessagePack) and as a JSON document. Both hold data only: nothing in them is run."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from service.errors import Invalid
from service.model.fitted import FittedModel
from service.model.report import Report

FORMAT_VERSION = 1


@dataclass
class _StoredArray:
    dtype: Literal["<f8", "<c16", "<i8"]
    shape: list[int]
    data: bytes


@dataclass
class _Envelope:
    format_version: int
    model: msgspec.Raw


def encode(model: FittedModel) -> bytes:
    return msgspec.msgpack.encode({"format_version": FORMAT_VERSION, "model": model}, enc_hook=_flatten)


def decode(stored: bytes) -> FittedModel:
    envelope = msgspec.msgpack.decode(stored, type=_Envelope)
    _check_version(envelope.format_version)
    return msgspec.msgpack.decode(envelope.model, type=FittedModel, dec_hook=_rebuild)


def to_document(model: FittedModel) -> dict[str, Any]:
    """Arrays are base64, so that every bit survives."""
    return {"format_version": FORMAT_VERSION, "model": msgspec.to_builtins(model, enc_hook=_flatten)}


def from_document(format_version: int, model: dict[str, Any]) -> FittedModel:
    _check_version(format_version)
    try:
        return msgspec.convert(model, FittedModel, dec_hook=_rebuild)
    except msgspec.ValidationError as error:
        place = str(error).rpartition(" - at ")[2][:100]
        raise Invalid("damaged_export", f"This is not an export as Fitline wrote it: see {place}.") from None


def _check_version(version: int) -> None:
    if version != FORMAT_VERSION:
        raise Invalid(
            "unknown_model_format",
            f"The model is in format {version}, and this release reads format {FORMAT_VERSION}. Upgrade Fitline.",
        )


def _flatten(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        dtype = {"f": "<f8", "c": "<c16"}.get(value.dtype.kind, "<i8")
        return {"dtype": dtype, "shape": value.shape, "data": value.astype(dtype, copy=False).tobytes()}
    if isinstance(value, complex):
        return [float(value.real), float(value.imag)]
    if isinstance(value, Report):
        return value.model_dump()
    return value.item()


def _rebuild(kind: Any, value: Any) -> Any:
    if kind is Report:
        return Report.model_validate(value)
    if kind is complex:
        return complex(*msgspec.convert(value, tuple[float, float])) if isinstance(value, list) else value + 0j
    stored = msgspec.convert(value, _StoredArray)
    return np.frombuffer(stored.data, stored.dtype).reshape(stored.shape)
