"""Every request passes here first: it is named, guarded, counted and logged, with no database call.

Routes marked `served_by` are answered from here, ahead of FastAPI's router and middleware.
"""

import itertools
import re
import secrets
from bisect import bisect_left
from dataclasses import dataclass
from time import perf_counter, time

import orjson
from fastapi import FastAPI, Response
from fastapi.routing import iter_route_contexts
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path
from starlette.types import Message, Receive, Scope, Send

from service.api.http.access import ANONYMOUS, Access
from service.api.http.lanes import Lane, current_lane
from service.api.http.metrics import REQUEST_SECONDS, RouteCounts
from service.api.http.problems import Refusal, as_refusal
from service.api.http.routing import FastHandler, access_of, fast_handler_of, lane_of
from service.api.http.state import Service
from service.jobs.pool import queue_full

_REQUEST_ID = re.compile(rb"[A-Za-z0-9._:-]{1,64}")
_JSON = [(b"content-type", b"application/json")]
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")
_CLIENT_LEFT = 499


@dataclass(frozen=True, slots=True)
class _Target:
    """One method of one route, with all that the gateway needs for it worked out in advance."""

    method: str
    pattern: re.Pattern[str]
    access: Access
    lane: Lane
    handler: FastHandler | None
    counts: RouteCounts
    logged: bytes


class Gateway:
    """The ASGI application that the server runs."""

    def __init__(self, app: FastAPI, service: Service) -> None:
        self._app = app
        self._service = service
        self._prefix = service.settings.path_prefix or ""
        self._id_prefix = secrets.token_hex(4).encode()
        self._numbers = itertools.count(1)
        self._targets: list[_Target] = []
        paths = set()
        for route in iter_route_contexts(app.routes):
            # Only a mount, of static files, has no methods.
            path = route.path or "" if route.methods else f"{route.path}/{{path:path}}"
            methods = route.methods or {"GET"}
            paths.add(path)
            for method in sorted(methods | ({"HEAD"} if "GET" in methods else set())):
                self._targets.append(self._target(method, path, access_of(route, method), fast_handler_of(route)))
        self._targets.sort(key=lambda target: target.handler is None)  # No other route has their paths.
        # An unknown path needs a key too, and never gets as far as the router.
        self._unknown = self._target("", "unknown", "predict", self._refuse_unknown)
        self._fixed = {
            (target.method, path): self._match(target.method, path, {})
            for target in self._targets
            for path in paths
            if "{" not in path and target.pattern.match(path)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()
        service = self._service
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%s-%x" % (self._id_prefix, next(self._numbers))
        method, path = scope["method"], scope["path"]
        target = self._fixed.get((method, path)) or self._match(method, path, scope)
        if target is self._unknown and self._prefix and f"{path}/".startswith(f"{self._prefix}/"):
            path = scope["path"] = path.removeprefix(self._prefix) or "/"  # The proxy has left the prefix on.
            target = self._match(method, path, scope)
        current_lane.set(target.lane)
        caller, reply = ANONYMOUS, None
        try:
            caller = scope["caller"] = service.gate.identify(headers)
            service.gate.admit(caller, target.access)
            if target.handler:
                answer = await target.handler(service, scope, receive)
                if isinstance(answer, Response):
                    reply = _Reply(send, request_id, self._prefix)
                    await answer(scope, receive, reply.send)
                else:
                    body, described = answer if isinstance(answer, tuple) else (answer, _JSON)
                    fields = [*described, (b"x-request-id", request_id)]
                    await send({"type": "http.response.start", "status": 200, "headers": fields, "whole": body})
                status = 200
            else:
                if service.lanes.queued(target.lane) >= service.settings.max_queued_requests:
                    raise queue_full(service.settings)
                scope.update(service=service, request_id=request_id.decode())
                scope.update(root_path=self._prefix, path=self._prefix + path)
                reply = _Reply(send, request_id, self._prefix)
                await self._app(scope, receive, reply.send)
                status = reply.status
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            refusal = as_refusal(error, request_id.decode())
            status = refusal.status
            if not (reply and reply.status):
                reply = _Reply(send, request_id, self._prefix)
                await refusal.response(path, request_id.decode())(scope, receive, reply.send)
        seconds = perf_counter() - started
        counts = target.counts
        counts.statuses[status] += 1
        counts.times[bisect_left(REQUEST_SECONDS, seconds)] += 1
        counts.times[-1] += seconds
        return service.access_log.add((time(), request_id, target.logged, status, seconds, caller.key_id))

    def _target(self, method: str, path: str, access: Access, handler: FastHandler | None) -> _Target:
        counts = self._service.metrics.routes[method, path]
        logged = orjson.dumps({"method": method, "route": path})[1:-1]
        return _Target(method, compile_path(path)[0], access, lane_of(path, access), handler, counts, logged)

    def _match(self, method: str, path: str, scope: Scope) -> _Target:
        """The first route that fits, as the router would choose it."""
        for target in self._targets:
            if target.method == method and (match := target.pattern.match(path)):
                if target.handler:
                    scope["path_params"] = match.groupdict()
                return target
        return self._unknown

    async def _refuse_unknown(self, _service: Service, scope: Scope, _receive: Receive) -> bytes:
        methods = {target.method for target in self._targets if target.pattern.match(scope["path"])}
        if allowed := ", ".join(sorted(methods)):
            raise Refusal(405, "method_not_allowed", f"This path takes {allowed}.", {"Allow": allowed})
        raise Refusal(404, "not_found", "There is nothing at this path. /docs lists the routes.")


class _Reply:
    """Adds to an answer what all of them carry, and puts its `Location` under the path prefix."""

    def __init__(self, send: Send, request_id: bytes, prefix: str) -> None:
        self._prefix = prefix.encode()
        self._send = send
        self._request_id = request_id
        self.status = 0

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [
                *(
                    (name, self._prefix + value if name == b"location" else value)
                    for name, value in message.get("headers", ())
                ),
                (b"x-request-id", self._request_id),
                _NO_SNIFFING,
            ]
        await self._send(message)
