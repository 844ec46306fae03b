"""How a route is declared: its router, the scope that it needs, and whether it bypasses FastAPI."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response, params
from fastapi.routing import APIRoute, RouteContext
from starlette.types import Receive, Scope

from service.api.http.access import Access
from service.api.http.bodies import declared_length, parse_json, read_body
from service.api.http.lanes import Lane
from service.api.http.state import Service
from service.errors import TooLarge

Answer = bytes | tuple[bytes, list[tuple[bytes, bytes]]]
"""The body of a 200: JSON, or else with headers of its own that include its content type."""

FastHandler = Callable[[Service, Scope, Receive], Awaitable[Answer | Response]]

_Endpoint = TypeVar("_Endpoint", bound=Callable[..., Any])
_DOCS_PATHS = ("/docs", "/openapi.json")
# Declared bodies are checked on the event loop, so they get no more room than any valid one needs: a fit may name
# every column, and what only reads names a few things. Routes that predict take rows, and bound their own work.
_MOST_BYTES: dict[Access, int] = {"admin": 4 << 20, "rows": 1 << 16, "read": 1 << 16}


def new_router(tag: str, *, include_in_schema: bool = True) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_JsonRoute, include_in_schema=include_in_schema)


def requires(access: Access) -> Callable[[_Endpoint], _Endpoint]:
    """Without this, a GET needs `read` and anything else `admin`."""
    return _marking("access", access)


def served_by(handler: FastHandler) -> Callable[[_Endpoint], _Endpoint]:
    """The gateway calls `handler` itself; the decorated function only describes the route for OpenAPI."""
    return _marking("fast_handler", handler)


def access_of(route: RouteContext, method: str) -> Access:
    if (route.path or "").startswith(_DOCS_PATHS):
        return "public"
    default: Access = "read" if method in ("GET", "HEAD") else "admin"
    return getattr(route.endpoint, "access", default)


def lane_of(path: str, access: Access) -> Lane:
    """The threads on which a route's blocking calls run."""
    if "/health/" in path:
        return "health"
    if path == "/metrics":
        return "metrics"
    if "/aliases/" in path:
        return "aliases"
    return "writes" if access == "admin" else "predictions" if access == "predict" else "reads"


def fast_handler_of(route: RouteContext) -> FastHandler | None:
    return getattr(route.endpoint, "fast_handler", None)


def _marking(name: str, value: object) -> Callable[[_Endpoint], _Endpoint]:
    def mark(endpoint: _Endpoint) -> _Endpoint:
        setattr(endpoint, name, value)
        return endpoint

    return mark


def in_its_lane(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """FastAPI would run every plain function on one set of threads."""
    if iscoroutinefunction(endpoint):
        return endpoint

    @wraps(endpoint)
    async def call(**parameters: Any) -> Any:
        return await asyncio.to_thread(endpoint, **parameters)

    return call


class _JsonRoute(APIRoute):
    """Reads a declared body as strict JSON within the limits, whatever content type it came with."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, in_its_lane(endpoint), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None or isinstance(self.body_field.field_info, params.Form):
            return handle

        most = _MOST_BYTES.get(getattr(self.endpoint, "access", "admin"))
        optional = not self.body_field.field_info.is_required()

        async def handle_json(request: Request) -> Response:
            limits = request.scope["service"].settings
            if most and declared_length(request.scope) > most:
                raise _too_many_options(most)
            body = await read_body(request.scope, request.receive, limits)
            if most and (len(body) > most or body.count(b",") > 3 * limits.max_columns + 1_000):
                raise _too_many_options(most)
            value = None if optional and not body else parse_json(body, limits)
            return await handle(_ParsedRequest(request, body, value))

        return handle_json


def _too_many_options(most: int) -> TooLarge:
    detail = f"This route takes up to {most:,} bytes of options, and no rows. Send a table to /datasets."
    return TooLarge("request_too_large", detail)


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes, value: object) -> None:
        others = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*others, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._sent, self._value = body, value

    async def body(self) -> bytes:
        return self._sent

    async def json(self) -> object:
        return self._value
