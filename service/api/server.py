"""Runs the API under uvicorn, in this process or in several."""

import asyncio
import gc
import math
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

import uvicorn
from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from service.api.app import create_app
from service.api.http.connection import Connection
from service.api.http.gateway import Gateway
from service.api.http.state import Deployment, Service
from service.logs import configure_logs
from service.memory import reuse_freed_memory
from service.settings import Settings
from service.store.store import Store

_EXPOSED_HEADERS = (
    "Location",
    "Retry-After",
    "X-Request-ID",
    "Content-Disposition",
    "Inference-Header-Content-Length",
    "Fitline-Model",
    "Fitline-Rows",
    "Fitline-Failed-Rows",
    "Fitline-Extrapolated-Rows",
    "Fitline-Withheld",
    "Fitline-Warnings",
)


def serve_alone(
    settings: Settings, store: Store, listener: socket.socket, loopback: bool, draining: threading.Event
) -> None:
    build = partial(_build, settings, store, Deployment(loopback), draining)
    uvicorn.Server(_config(build, settings, 1)).run([listener])


def serve_in_processes(
    settings: Settings, listener: socket.socket, loopback: bool, draining: threading.Event, processes: int
) -> None:
    # Not in the data folder, which other hosts may share and tidy.
    with TemporaryDirectory(prefix="fitline-") as shared:
        build = partial(_build_in_child, settings, Deployment(loopback, Path(shared)))
        supervisor = Multiprocess(_config(build, settings, processes), [listener])
        supervisor.should_exit = draining
        supervisor.run()


def _config(build: Callable[[], ASGIApp], settings: Settings, processes: int) -> uvicorn.Config:
    return uvicorn.Config(
        build,
        factory=True,
        interface="asgi3",
        lifespan="on",
        workers=processes,
        http=partial(Connection, settings),  # type: ignore[arg-type]
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than the usual load balancer's minute, so that it is never we who close first.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds) + 1,
        timeout_worker_healthcheck=30,
    )


def _build_in_child(settings: Settings, deployment: Deployment) -> ASGIApp:
    configure_logs(settings.log_level)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return _build(settings, Store(settings), deployment, threading.Event())


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _build(settings: Settings, store: Store, deployment: Deployment, draining: threading.Event) -> ASGIApp:
    threadpool_limits(1)  # A prediction is too small to gain from BLAS threads, which spin while they wait.
    reuse_freed_memory()
    service = Service(settings, store, deployment, draining)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        # Not in the handler itself: `set` takes a lock, and a second signal can arrive while the first holds it.
        start_draining = partial(asyncio.get_running_loop().call_soon_threadsafe, draining.set)
        for number in (signal.SIGTERM, signal.SIGINT):
            _also_on_signal(number, start_draining)
        async with service.running():
            gc.freeze()  # What exists by now stays, and need not be walked by every collection.
            gc.enable()
            yield

    gateway = Gateway(create_app(lifespan), service)
    if not settings.allowed_origins:
        return gateway
    return CORSMiddleware(
        gateway, settings.allowed_origins, allow_methods=["*"], allow_headers=["*"], expose_headers=_EXPOSED_HEADERS
    )


def _also_on_signal(number: int, action: Callable[[], object]) -> None:
    earlier = signal.getsignal(number)

    def handle(number: int, frame: FrameType | None) -> None:
        action()
        if callable(earlier):
            earlier(number, frame)

    signal.signal(number, handle)
