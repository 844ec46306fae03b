"""Request bodies that are held in memory. uploads.py handles tables."""

import codecs
import gzip
import io
import zlib
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from service.api.http.lanes import in_lane
from service.errors import Invalid, Malformed, TooLarge
from service.limits import Limits

# No JSON starts with these, so the bytes tell a compressed body, as they do a table.
_GZIP = b"\x1f\x8b"
_COMPRESSED = {_GZIP, b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"}
_SMALL_BYTES = 1 << 16


def declared_length(scope: Scope) -> int:
    return next((int(value) for name, value in scope["headers"] if name == b"content-length"), 0)


async def read_body(scope: Scope, receive: Receive, limits: Limits) -> bytes:
    """The whole body, decompressed if it came as gzip or deflate."""
    body: bytes | None = scope["whole"]
    if body is None or len(body) > limits.max_request_bytes:
        body = await _receive_all(scope, receive, limits)
    return await _decompress(body, limits) if body[:2] in _COMPRESSED else body


async def _receive_all(scope: Scope, receive: Receive, limits: Limits) -> bytes:
    if declared_length(scope) > limits.max_request_bytes:
        raise _too_large(limits)  # Before the first `receive`, which invites the body with `100 Continue`.
    chunks: list[bytes] = []
    size = 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        size += len(message["body"])
        if size > limits.max_request_bytes:
            raise _too_large(limits)
        chunks.append(message["body"])
        if not message.get("more_body"):
            return b"".join(chunks)


async def _decompress(body: bytes, limits: Limits) -> bytes:
    """A small body is done at once. Large ones take turns, as each may fill the limit from a few bytes."""
    most = limits.max_request_bytes
    if len(body) > _SMALL_BYTES or len(plain := _inflate(body, 4 * _SMALL_BYTES)) > 4 * _SMALL_BYTES:
        plain = await in_lane("decompression", lambda: _inflate(body, most))
    if len(plain) > most:
        raise _too_large(limits, " once decompressed")
    return plain


def _inflate(body: bytes, most: int) -> bytes:
    """Stops at the first byte past `most`."""
    try:
        if body.startswith(_GZIP):
            plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
        else:
            stream = zlib.decompressobj()
            plain = stream.decompress(body, most + 1)
            if len(plain) <= most and not stream.eof:
                raise EOFError
    except (OSError, EOFError, zlib.error):
        raise Malformed("invalid_compression", "The compressed body is damaged or cut short.") from None
    return plain


def _too_large(limits: Limits, when: str = "") -> TooLarge:
    return TooLarge(
        "request_too_large",
        f"The body is over {limits.max_request_bytes:,} bytes{when} (FITLINE_MAX_REQUEST_BYTES)."
        " Send many rows as a table, to /predict/batch or /datasets.",
    )


def parse_json(body: bytes, limits: Limits) -> Any:
    """Strict JSON: no NaN, no infinity and no lone surrogate."""
    try:
        value = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep(limits) from None
        where = f"{error.msg} at line {error.lineno}, column {error.colno}" if body else "it is empty"
        raise Malformed("invalid_json", f"The body must be JSON in UTF-8, but: {where}.") from None
    _check_depth(value, body.count(b"[") + body.count(b"{"), limits)
    return value


def _check_depth(value: object, openings: int, limits: Limits) -> None:
    """Level by level, until too few of the body's brackets are left to pass the limit."""
    level, room = [value] if isinstance(value, dict | list) else [], limits.max_json_depth
    while level:
        openings, room = openings - len(level), room - 1
        if room < 0:
            raise _too_deep(limits)
        if openings <= room:
            return
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if type(inner) in (dict, list)
        ]


def _too_deep(limits: Limits) -> Invalid:
    return Invalid("json_too_deep", f"The JSON is nested over {limits.max_json_depth} deep (FITLINE_MAX_JSON_DEPTH).")
