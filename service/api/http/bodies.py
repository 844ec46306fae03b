"""Request bodies that are held in memory. uploads.py handles tables."""

import codecs
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from service.errors import Invalid, Malformed, TooLarge
from service.limits import Limits


def declared_length(scope: Scope) -> int:
    return next((int(value) for name, value in scope["headers"] if name == b"content-length"), 0)


async def read_body(scope: Scope, receive: Receive, limits: Limits) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        size += len(message["body"])
        more = message.get("more_body")
        if size > limits.max_request_bytes or (
            more and not chunks and declared_length(scope) > limits.max_request_bytes
        ):
            raise TooLarge(
                "request_too_large",
                f"The body is over {limits.max_request_bytes:,} bytes (FITLINE_MAX_REQUEST_BYTES)."
                " Send many rows as a table, to /predict/batch or /datasets.",
            )
        chunks.append(message["body"])
        if not more:
            return b"".join(chunks)


def parse_json(body: bytes, limits: Limits) -> Any:
    """Strict JSON: no NaN, no infinity and no lone surrogate."""
    try:
        value = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep(limits) from None
        where = f"{error.msg} at line {error.lineno}, column {error.colno}" if body else "it is empty"
        raise Malformed("invalid_json", f"The body must be JSON in UTF-8, but: {where}.") from None
    if body.count(b"[") + body.count(b"{") > limits.max_json_depth:
        _check_depth(value, limits)
    return value


def _check_depth(value: object, limits: Limits) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.max_json_depth):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if type(inner) in (dict, list)
        ]
    if level:
        raise _too_deep(limits)


def _too_deep(limits: Limits) -> Invalid:
    return Invalid("json_too_deep", f"The JSON is nested over {limits.max_json_depth} deep (FITLINE_MAX_JSON_DEPTH).")
