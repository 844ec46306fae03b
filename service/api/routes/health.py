"""Routes for whoever operates the service."""

import asyncio
import os
from typing import Literal

from fastapi import Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from service.api.http.routing import new_router, requires
from service.api.http.state import Service, ServiceDep
from service.errors import Unavailable

router = new_router("operations")

_PATIENCE_SECONDS = 2


class Health(BaseModel):
    status: Literal["ok"]


async def check_ready(service: Service) -> None:
    """Raises Unavailable, saying what is wrong."""
    if service.draining.is_set():
        raise Unavailable("shutting_down", "The server is shutting down.")
    if not os.access(service.scratch.folder, os.W_OK):
        raise Unavailable("data_dir_unavailable", "The data folder (FITLINE_DATA_DIR) cannot be written to.")
    try:
        await asyncio.wait_for(service.cache.refresh(), _PATIENCE_SECONDS)
    except TimeoutError:
        raise Unavailable(
            "database_unavailable", f"The database did not answer within {_PATIENCE_SECONDS} seconds."
        ) from None


@router.get("/health/live")
@requires("public")
async def get_liveness() -> Health:
    """Whether the process answers at all."""
    return Health(status="ok")


@router.get("/health/ready")
@requires("public")
async def get_readiness(service: ServiceDep) -> Health:
    """Whether every call can be served. If not, a 503 says what is wrong."""
    await check_ready(service)
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(service: ServiceDep) -> Response:
    """Prometheus metrics, added up over the server's processes."""
    return Response(await service.metrics.render(), media_type="text/plain; version=0.0.4")
