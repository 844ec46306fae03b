"""Where a prediction is answered: on the event loop if it is quick, or else by the same code in a work process."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.types import Receive, Scope

from service.api.http.bodies import read_body
from service.api.http.routing import Answer, FastHandler
from service.api.http.state import Service
from service.api.http.validation import explain_faults
from service.errors import Unavailable
from service.jobs.context import TaskContext
from service.serving.answer import Serving, TooSlowForLoop

Responder = Callable[[Serving, Scope, bytes], Coroutine[Any, Any, Answer]]
"""A module-level function from a request to its answer. It may be started on the loop and then again in a process."""

# The shortcuts decode this much in some milliseconds.
_LOOP_BYTES = 1_200_000
_TURN_BYTES = 1 << 13
_WAITING_BODIES = 8
"""How many bodies of the largest size may be held for the work processes."""


def predicting(
    respond: Responder, elsewhere: Callable[[Service, Scope, bytes], Awaitable[Response]] | None = None
) -> FastHandler:
    """What is too slow for the loop is answered `elsewhere`: by default, by the same responder in a work process."""

    async def handle(service: Service, scope: Scope, receive: Receive) -> Answer | Response:
        body = await read_body(scope, receive, service.settings) if scope["method"] == "POST" else b""
        if len(body) <= _LOOP_BYTES:
            if len(body) > _TURN_BYTES:
                await service.serving.take_turn()
            try:
                return await respond(service.serving, scope, body)
            except TooSlowForLoop:
                pass
        return await (elsewhere(service, scope, body) if elsewhere else in_work_process(service, respond, scope, body))

    return handle


async def in_work_process(service: Service, respond: Responder, scope: Scope, body: bytes) -> Answer:
    if service.prediction_bytes + len(body) > _WAITING_BODIES * service.settings.max_request_bytes:
        raise Unavailable("queue_full", "Too many large predictions are waiting. Try again shortly.")
    request = {key: scope.get(key) for key in ("method", "query_string", "path_params", "headers", "caller")}
    service.prediction_bytes += len(body)
    try:
        answer, counts = await service.prediction_pool().run(_respond, respond, request, body)
    finally:
        service.prediction_bytes -= len(body)
    for name, rows in counts.items():
        service.metrics.predictions[name] += rows
    return answer


def _respond(context: TaskContext, respond: Responder, scope: Scope, body: bytes) -> tuple[Answer, Counter[str]]:
    counts = Counter[str]()
    serving = Serving(context.served, context.settings, counts, on_loop=False)
    try:
        return asyncio.run(respond(serving, scope, body)), counts
    except RequestValidationError as error:
        raise explain_faults(error.errors()) from None
