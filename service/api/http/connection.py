"""uvicorn's HTTP connection, with a limit on a request's head and with fewer system calls."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.api.http.problems import Refusal

_MAX_HEAD_BYTES = 1 << 20
_GATHERED_BYTES = 1 << 13


class Connection(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast("asyncio.Transport", _Gathering(transport, self.loop))

    def data_received(self, data: bytes) -> None:
        """uvicorn's own would go on buffering a request's line and headers for ever."""
        super().data_received(data)
        if not self.scope or "method" in self.scope:
            self._head_bytes = 0
            return
        self._head_bytes += len(data)
        if self._head_bytes > _MAX_HEAD_BYTES:
            self.send_400_response(f"The request's line and headers are over {_MAX_HEAD_BYTES:,} bytes.")

    def send_400_response(self, msg: str) -> None:
        """What never reaches the gateway is answered with a problem all the same."""
        path = getattr(self, "url", b"")[:100].decode("latin-1")
        response = Refusal(400, "invalid_http", msg).response(path, "")
        fields = b"".join(b"%s: %s\r\n" % field for field in response.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%sconnection: close\r\n\r\n%s" % (fields, response.body))
        self.transport.close()


class _Gathering:
    """A transport that holds small writes until the other requests of this turn of the event loop have run.

    Head and body then leave in one packet, and handlers run back to back while the processor's caches are warm.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._soon = loop.call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._held:
            self._soon(self._flush)
        self._held += data
        if len(self._held) > _GATHERED_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
