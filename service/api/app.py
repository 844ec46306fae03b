"""Puts the routes together."""

from functools import cache
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Lifespan

from service.api import console
from service.api.openapi import TAGS, complete_description
from service.api.routes import (
    analysis,
    backtest,
    batch,
    coefficients,
    datasets,
    effects,
    exports,
    forecast,
    groups,
    health,
    inference_protocol,
    jobs,
    models,
    performance,
    plots,
    predict,
    preview,
    training,
)

_RESOURCES = (
    datasets,
    preview,
    training,
    models,
    performance,
    coefficients,
    groups,
    backtest,
    jobs,
    predict,
    forecast,
    batch,
    analysis,
    effects,
    plots,
    exports,
    inference_protocol,
    health,
    console,
)


def create_app(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    app = FastAPIOffline(
        title="Fitline",
        version=version("fitline"),
        summary="Upload a table, fit it in the background, predict.",
        openapi_tags=TAGS,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        # FastAPI's telemetry records the input that failed validation.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys((Exception, HTTPException, RequestValidationError), _leave_to_gateway),
        lifespan=lifespan,
    )
    for resource in _RESOURCES:
        app.include_router(resource.router)
    describe = app.openapi

    @cache
    def describe_fully() -> dict[str, Any]:
        spec = describe()
        complete_description(app, spec)
        return spec

    app.openapi = describe_fully  # type: ignore[method-assign]
    return app


async def _leave_to_gateway(_request: Request, error: Exception) -> NoReturn:
    raise error
