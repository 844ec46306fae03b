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
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import partial
from types import FrameType

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from service.api.app import create_app
from service.api.http.connection import Connection
from service.api.http.gateway import Gateway
from service.api.http.state import Deployment, Service
from service.logs import configure_logs
from service.memory import reuse_freed_memory
from service.settings import Settings
from service.store.scratch import Scratch
from service.store.store import Store

# These threads mostly wait, on the database or the disk.
_THREADS = 40


def serve_alone(
    settings: Settings, store: Store, listener: socket.socket, loopback: bool, draining: threading.Event
) -> None:
    build = partial(_build, settings, store, Deployment(loopback), draining)
    uvicorn.Server(_config(build, settings, 1)).run([listener])


def serve_in_processes(
    settings: Settings, listener: socket.socket, loopback: bool, draining: threading.Event, processes: int
) -> None:
    with closing(Scratch(settings.data_dir)) as shared:
        build = partial(_build_in_child, settings, Deployment(loopback, shared.folder))
        supervisor = Multiprocess(_config(build, settings, processes), [listener])
        supervisor.should_exit = draining
        supervisor.run()


def _config(build: Callable[[], Gateway], settings: Settings, processes: int) -> uvicorn.Config:
    return uvicorn.Config(
        build,
        factory=True,
        interface="asgi3",
        lifespan="on",
        workers=processes,
        http=Connection,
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


def _build_in_child(settings: Settings, deployment: Deployment) -> Gateway:
    configure_logs(settings.log_level)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return _build(settings, Store(settings), deployment, threading.Event())


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _build(settings: Settings, store: Store, deployment: Deployment, draining: threading.Event) -> Gateway:
    threadpool_limits(1)  # A prediction is too small to gain from BLAS threads, which spin while they wait.
    reuse_freed_memory()
    service = Service(settings, store, deployment, draining)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        for number in (signal.SIGTERM, signal.SIGINT):
            _also_on_signal(number, draining.set)
        async with service.running():
            gc.freeze()  # What exists by now stays, and need not be walked by every collection.
            yield

    return Gateway(create_app(lifespan), service)


def _also_on_signal(number: int, action: Callable[[], None]) -> None:
    earlier = signal.getsignal(number)

    def handle(number: int, frame: FrameType | None) -> None:
        action()
        if callable(earlier):
            earlier(number, frame)

    signal.signal(number, handle)
