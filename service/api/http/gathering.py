"""Fewer and larger writes to the sockets."""

import asyncio
from typing import Any, ClassVar

_GATHERED_BYTES = 1 << 13
_UNCOPIED_BYTES = 1 << 18


class GatheringTransport:
    """A transport that holds small writes until the other requests of this turn of the event loop have run.

    Head and body then leave in one packet, and handlers run back to back while the processor's caches are warm.
    """

    _holding: ClassVar[list["GatheringTransport"]] = []

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._soon = loop.call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if len(data) > _UNCOPIED_BYTES:
            self._flush()
            if not self.is_closing():
                self._transport.write(data)
            return
        if not self._held:
            if not self._holding:
                self._soon(self._flush_all)
            self._holding.append(self)
        self._held += data
        if len(self._held) > _GATHERED_BYTES:
            self._flush()

    def write_eof(self) -> None:
        self._flush()
        self._transport.write_eof()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush_all(self) -> None:
        holding = self._holding.copy()
        self._holding.clear()
        for each in holding:
            each._flush()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
