"""uvicorn's HTTP connection, with limits and deadlines on what a client sends, and with fewer system calls."""

import asyncio
import heapq
import re
import resource
import string
from functools import cache, partial
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import quote_from_bytes

import httptools
from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from service.api.http.departure import client_left
from service.api.http.gathering import GatheringTransport
from service.api.http.problems import Refusal
from service.settings import Settings

_MAX_HEAD_BYTES = 1 << 20
_MOST_DESCRIPTORS = 1 << 16
_CHECKS_PER_DEADLINE = 5
_RAW_TARGET = re.compile(rb"[A-Z]+ ([!-~]*+[\x80-\xff][!-~\x80-\xff]*+) HTTP/")


@cache
def connection_limit() -> int:
    """Raises this process's limit on descriptors, and keeps a quarter of them for files, pipes and the database."""
    soft, hard = (
        _MOST_DESCRIPTORS if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    descriptors = max(soft, min(hard, _MOST_DESCRIPTORS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    return descriptors * 3 // 4


class Connection(HttpToolsProtocol):
    """One client's connection. A request's `scope["whole"]` is its body, if that came with its head."""

    def __init__(self, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._settings = settings
        self._left = self.loop.create_future()
        self._next: asyncio.Future[RequestResponseCycle | None] = self.loop.create_future()
        self._heard = self.loop.time()
        """When the client last made progress, or was last owed something."""
        self._head_began: float | None = self._heard
        self._head_bytes = 0
        """The bytes since the last head, piece of a body or whole request: those of a head, or else of trailers."""
        self._between_requests = True
        self._ignoring = False
        """Whether the last answer has been given, so that what still comes is dropped."""
        self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast("asyncio.Transport", GatheringTransport(transport, self.loop))
        self._check_later()
        self.tasks.add(task := self.loop.create_task(self._serve()))
        task.add_done_callback(self.tasks.discard)
        if len(self.connections) > connection_limit():
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._check.cancel()
        self._left.set_result(None)
        if not self._next.done():
            self._next.set_result(None)

    def data_received(self, data: bytes) -> None:
        if self._ignoring:
            return None
        self._heard = self.loop.time()
        self._head_bytes += len(data)
        unread = _with_encoded_target(data) if self._between_requests and not data.isascii() else data
        while unread:
            try:
                self.parser.feed_data(unread)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":
                    return self._refuse(400, "invalid_http", "Fitline is no proxy.")
                unread = self._decline_upgrade() + unread[upgrade.args[0] :]
            except httptools.HttpParserError as error:
                return self._refuse(400, "invalid_http", self._explain(error))
        if self._head_bytes > _MAX_HEAD_BYTES:
            detail = f"The request's line and headers, or its trailers, are over {_MAX_HEAD_BYTES:,} bytes."
            return self._refuse(400, "invalid_http", detail)
        if self.scope and "method" in self.scope:
            self._head_began = None
            if self.flow.read_paused and not (self.cycle.more_body or self.pipeline):
                self.flow.resume_reading()  # Only a connection that is read shows that its client has left.
        else:
            self._head_began = self._head_began or self._heard
        return None

    def on_url(self, url: bytes) -> None:
        self.url += url
        self._between_requests = False

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._head_bytes = 0
        self.headers = []  # uvicorn adds trailers to this list, and they must not pass for headers.

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._head_bytes, self._between_requests = 0, True

    def on_body(self, body: bytes) -> None:
        """uvicorn's own copies each piece into a buffer and out again. One that comes alone needs neither."""
        cycle: Any = self.cycle
        self._head_bytes = 0
        if not cycle.body:
            cycle.body = b""  # Adding to empty bytes copies nothing.
        elif isinstance(cycle.body, bytes):
            cycle.body = bytearray(cycle.body)
        super().on_body(body)

    def on_response_complete(self) -> None:
        """uvicorn's own also starts a timer, which `_check_deadlines` makes needless."""
        self._heard = self.loop.time()
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._next.set_result(cycle)

    async def _serve(self) -> None:
        """One task for all of a connection's requests, as making one for each takes as long as a prediction."""
        client_left.set(self._left)
        try:
            while not self._left.done() and (cycle := await self._next):
                self._next, scope = self.loop.create_future(), cast("Any", cycle.scope)
                scope["whole"] = None if cycle.more_body else bytes(cycle.body)
                send = self._send_to_waiting_client if cycle.waiting_for_100_continue else _send
                await self.app(scope, cycle.receive, partial(send, cycle))
                scope["whole"], cycle.body = None, bytearray()  # An idle connection keeps its last request.
                if not cycle.response_complete:
                    break  # The gateway answers every error itself, unless the answer had begun.
        finally:
            self.transport.close()

    async def _send_to_waiting_client(self, cycle: RequestResponseCycle, message: Message) -> None:
        """An answer in place of `100 Continue` is the connection's last, as the body may now come or never come.

        Only our half is closed: a reset, for bytes left unread, could cost the client its answer.
        """
        if cycle.waiting_for_100_continue and cycle.more_body:
            self._ignoring, cycle.keep_alive = True, False
        await _send(cycle, message)
        if self._ignoring:
            cycle.keep_alive = True  # The head has said `close`, and uvicorn would close both halves.
            if cycle.response_complete and not self.transport.is_closing():
                self.transport.write_eof()

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting on a request that asks for an upgrade: the parser skips the body of one."""
        return True

    def _decline_upgrade(self) -> bytes:
        """Gives the request's head without `Upgrade`, for a new parser to read as plain HTTP."""
        line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        fields = (b"%s: %s" % field for field in self.scope["headers"] if field[0] != b"upgrade")
        return b"\r\n".join([line, *fields, b"\r\n"])

    def _explain(self, error: httptools.HttpParserError) -> str:
        reason = "a bad URL" if isinstance(error, httptools.HttpParserCallbackError) else str(error)
        in_first_line = self.scope and not self.scope["headers"] and "method" not in self.scope
        advice = " In a URL, percent-encode spaces and any text that is not ASCII, as UTF-8." if in_first_line else ""
        return f"The request is not valid HTTP ({reason}).{advice}"

    @property
    def _in_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def _awaits_body(self) -> bool:
        cycle = self.cycle
        return self._in_request and cycle.more_body and not (cycle.waiting_for_100_continue or self.flow.read_paused)

    @property
    def _awaits_client(self) -> bool:
        return not self._in_request or self._awaits_body or self.transport.get_write_buffer_size() > 0

    def _check_later(self) -> None:
        shortest = min(self._settings.header_seconds, self._settings.stall_seconds)
        self._check = self.loop.call_later(shortest / _CHECKS_PER_DEADLINE, self._check_deadlines)

    def _check_deadlines(self) -> None:
        """One slow timer for each connection, as one for each request would cost every prediction."""
        self._check_later()
        now, unsent = self.loop.time(), self.transport.get_write_buffer_size()
        header_seconds, stall_seconds = self._settings.header_seconds, self._settings.stall_seconds
        if unsent != self._unsent or not self._awaits_client:
            self._heard, self._unsent = now, unsent
        stalled = now - self._heard > stall_seconds
        if unsent:
            if stalled:
                self.transport.abort()
        elif self._in_request:
            if stalled:
                detail = f"No bytes came for {stall_seconds:g} seconds (FITLINE_STALL_SECONDS)."
                self._refuse(408, "upload_stalled", detail)
        elif self._head_began is not None and now - self._head_began > header_seconds:
            detail = f"The request's headers did not come within {header_seconds:g} seconds (FITLINE_HEADER_SECONDS)."
            self._refuse(408, "headers_stalled", detail)
        elif now - self._heard > self.timeout_keep_alive:
            self.transport.close()

    def _make_room(self) -> None:
        """Drops the tenth that has kept us waiting longest. If all are being served, the newcomer is refused."""
        waiting = [
            other
            for other in self.connections
            if isinstance(other, Connection) and other is not self and other._awaits_client
        ]
        # A request under way may pause, and still outlast connections that have sent none.
        grace = self._settings.header_seconds
        dropped = heapq.nsmallest(len(waiting) // 10 + 1, waiting, lambda it: it._heard + grace * it._in_request)
        for other in dropped:
            self.connections.discard(other)
            other.transport.abort()
        if not dropped:
            self._refuse(503, "too_many_connections", "The server has no connection to spare. Try again shortly.")

    def _refuse(self, status: int, code: str, detail: str) -> None:
        """What the gateway cannot answer is answered with a problem all the same."""
        path = getattr(self, "url", b"")[:100].decode("latin-1")
        response = Refusal(status, code, detail).response(path, "")
        line = b"HTTP/1.1 %d %s\r\n" % (status, HTTPStatus(status).phrase.encode())
        fields = b"".join(b"%s: %s\r\n" % field for field in response.raw_headers)
        self.transport.write(b"%s%sconnection: close\r\n\r\n%s" % (line, fields, response.body))
        self.transport.close()


def _with_encoded_target(data: bytes) -> bytes:
    """The start of a request, with any UTF-8 in its URL percent-encoded. curl sends a query as it was typed."""
    if not (line := _RAW_TARGET.match(data)):
        return data
    try:
        line[1].decode()
    except UnicodeDecodeError:
        return data
    return data[: line.start(1)] + quote_from_bytes(line[1], string.punctuation).encode() + data[line.end(1) :]


async def _send(cycle: RequestResponseCycle, message: Message) -> None:
    """ASGI's `send`, where the start of a 200 may bring the `whole` body. Its headers must be sound already.

    uvicorn would check each header against two patterns, which takes as long as a prediction.
    """
    body = message.get("whole")
    if body is None:
        return await cycle.send(message)  # type: ignore[arg-type]
    if cycle.flow.write_paused and not cycle.disconnected:
        await cycle.flow.drain()
    if not cycle.disconnected:
        fields = b"\r\n".join(map(b": ".join, cycle.default_headers + message["headers"]))
        last = b"" if cycle.keep_alive else b"connection: close\r\n"
        head = b"HTTP/1.1 200 OK\r\n%b\r\ncontent-length: %d\r\n%b\r\n" % (fields, len(body), last)
        cycle.transport.write(head)
        if cycle.scope["method"] != "HEAD":
            cycle.transport.write(body)
        cycle.response_started = cycle.response_complete = True
        if not cycle.keep_alive:
            cycle.transport.close()
        cycle.on_response()
    return None
