"""The `fitline` command with one fast path switched off: `python -m benchmarks.without NAME serve …`."""

import sys
from unittest.mock import patch

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.api.http.departure import client_left
from service.cli import main


def shortcuts():
    """The general decoders read every body, and still on the event loop, so that only the decoding differs."""
    return [
        patch("service.api.routes.predict.routes.read_envelope", lambda body: None),
        patch("service.api.routes.inference_protocol.request.read_tensors_lazily", lambda serving, body: None),
        patch("service.serving.answer.Serving.admit_decoding", lambda serving, size: None),
    ]


def connection():
    """uvicorn's own protocol stands in for Fitline's."""
    return [patch("service.api.server.Connection", _PlainConnection)]


def gathering():
    """Each write goes to its socket at once."""
    return [patch("service.api.http.connection.GatheringTransport", lambda transport, loop: transport)]


def design_free():
    """Every prediction goes through its design matrix."""
    return [patch("service.model.fitted.FittedModel.shortcut", None)]


class _PlainConnection(HttpToolsProtocol):
    """uvicorn's protocol, with the gateway's whole bodies turned into standard ASGI messages."""

    def __init__(self, settings, **arguments):
        super().__init__(**arguments)
        self._gateway, self.app = self.app, self._standard
        self._never = self.loop.create_future()

    async def _standard(self, scope, receive, send):
        async def in_two(message):
            if (body := message.get("whole")) is None:
                return await send(message)
            await send(message | {"headers": [*message["headers"], (b"content-length", b"%d" % len(body))]})
            return await send({"type": "http.response.body", "body": body})

        scope["whole"] = None
        client_left.set(self._never)
        await self._gateway(scope, receive, in_two)


if __name__ == "__main__":
    for switch in globals()[sys.argv.pop(1)]():
        switch.start()
    main()
