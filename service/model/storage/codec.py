"""A model as bytes (MessagePack) and as a JSON document. Both hold data only: nothing in them is run."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from service.errors import Invalid
from service.model.fitted import FittedModel
from service.model.storage import format1
from service.model.storage.arrays import pack, unpack
from service.model.storage.format import StoredModel, pack_model, unpack_model

FORMAT_VERSION = 3


class _Envelope(msgspec.Struct):
    format_version: int
    model: msgspec.Raw


def encode(model: FittedModel) -> bytes:
    return msgspec.msgpack.encode({"format_version": FORMAT_VERSION, "model": pack_model(model)}, enc_hook=pack)


def decode(stored: bytes) -> FittedModel:
    envelope = msgspec.msgpack.decode(stored, type=_Envelope)
    return _read(envelope.format_version, partial(msgspec.msgpack.decode, envelope.model, dec_hook=unpack))


def to_document(model: FittedModel) -> dict[str, Any]:
    """The model as JSON's values. Arrays are base64, so that every bit survives."""
    return {"format_version": FORMAT_VERSION, "model": msgspec.to_builtins(pack_model(model), enc_hook=pack)}


def from_document(format_version: int, model: dict[str, Any]) -> FittedModel:
    try:
        return _read(format_version, partial(msgspec.convert, model, dec_hook=unpack))
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        place = str(error).rpartition(" - at ")[2][:100] if isinstance(error, msgspec.ValidationError) else "its parts"
        raise Invalid("damaged_export", f"This is not an export as Fitline wrote it: see {place}.") from None


def _read(version: int, parse: Callable[..., Any]) -> FittedModel:
    if version not in range(1, FORMAT_VERSION + 1):
        raise Invalid(
            "unknown_model_format",
            f"The model is in format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade Fitline.",
        )
    return unpack_model(format1.upgrade(parse(type=format1.Model)) if version == 1 else parse(type=StoredModel))
