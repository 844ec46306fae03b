"""Forecasts of a time series, several steps ahead."""

from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.types import Scope

from service.api.http.bodies import parse_json
from service.api.http.predicting import predicting
from service.api.http.routing import new_router, requires, served_by
from service.api.routes.predict.reading import query_row, read_query, validated
from service.api.routes.predict.routes import FEATURES_IN_QUERY, load_chosen
from service.api.routes.predict.schemas import Cell, ModelOptions
from service.errors import Invalid, Notice
from service.features.faults import refuse_first
from service.limits import Limits
from service.model.estimators.series.estimator import series_of
from service.model.report import KeyValue
from service.serving.answer import Serving
from service.serving.cache import Loaded
from service.serving.forecast import check_forecast_size, forecast_ahead, forecast_cost
from service.serving.future_rows import future_rows, stated_times
from service.tabular.schema import match_names

router = new_router("predictions")


class ForecastOptions(ModelOptions):
    horizon: int | None = Field(default=None, ge=1, description="How many steps ahead. By default, one for each row.")


class ForecastRequest(ForecastOptions):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        json_schema_extra={
            "examples": [
                {"model": "stock", "rows": [{"temperature": 31}, {"temperature": 28}], "interval": "prediction"}
            ]
        },
    )

    rows: list[dict[str, Any] | list[Cell]] = Field(
        default=[],
        description="The inputs of consecutive steps, as for /predict. Rows that name no group stand for every group.",
    )
    columns: list[str] | None = None


class Forecasts(BaseModel):
    model: str
    version: int
    groups: list[dict[str, KeyValue]] | None = Field(default=None, description="From a grouped model: each forecast's.")
    times: list[str | int] = Field(description="In order of group and then of time. They are on the series' own clock.")
    predictions: list[float]
    lower: list[float] | None = Field(default=None, description="With `interval`.")
    upper: list[float] | None = None
    warnings: list[Notice]


async def _answer_body(serving: Serving, _scope: Scope, body: bytes) -> bytes:
    serving.admit_decoding(len(body))
    request = validated(ForecastRequest, parse_json(body, serving.limits), "body")
    loaded = await serving.models.load(request.model)
    return await _answer(serving, loaded, request, _as_objects(request.rows, request.columns), holds=False)


async def _answer_query(serving: Serving, scope: Scope, _body: bytes) -> bytes:
    options, given = read_query(ForecastOptions, scope["query_string"])
    loaded = await load_chosen(serving, options.model, given)
    return await _answer(serving, loaded, options, [query_row(loaded.predictor, options, given)], holds=True)


@router.post("/forecast")
@requires("predict")
@served_by(predicting(_answer_body))
async def forecast(request: ForecastRequest) -> Forecasts:
    """The steps after a time series' last. `horizon` alone does where no input must be known ahead."""
    raise NotImplementedError("the gateway answers this route")


@router.get("/forecast", openapi_extra={"parameters": [FEATURES_IN_QUERY]})
@requires("predict")
@served_by(predicting(_answer_query))
async def forecast_by_query(options: Annotated[ForecastOptions, Query()]) -> Forecasts:
    """The same, with any input held at one value. `store=north` picks groups."""
    raise NotImplementedError("the gateway answers this route")


def _as_objects(rows: list[Any], columns: list[str] | None) -> list[dict[str, Any]]:
    """Refuses a column that is named twice."""
    match_names([], columns or ())
    for number, row in enumerate(rows, 1):
        if isinstance(row, list) != (columns is not None) or (columns is not None and len(row) != len(columns)):
            detail = f"Row {number} must be an object of names and values or, with `columns`, an array of as many."
            raise Invalid("invalid_row", detail)
    return rows if columns is None else [dict(zip(columns, row, strict=True)) for row in rows]


async def _answer(
    serving: Serving, loaded: Loaded, options: ForecastOptions, rows: list[dict[str, Any]], holds: bool
) -> bytes:
    name, version, predictor = loaded
    model, estimator = predictor.model, series_of(predictor.model)
    _check_horizon(options.horizon or 1, serving.limits)
    future = future_rows(model, rows, options.horizon, holds)
    lengths = np.bincount(future.series) * future.repeats
    horizon, count = int(lengths.max()), int(np.count_nonzero(lengths))
    _check_horizon(horizon, serving.limits)
    check_forecast_size(model, count, horizon, options.interval)
    if serving.must_wait(*forecast_cost(predictor, future.count, horizon, options.interval is not None)):
        await serving.take_turn()
    places, series = np.repeat([future.rows, future.series], future.repeats, axis=1)
    found = forecast_ahead(model, future.inputs[places], series, options.interval, options.level)
    if (stated := stated_times(model, rows)) is not None:
        firsts = found.rows % future.repeats == 0
        given = places[found.rows[firsts]]
        refuse_first(
            estimator.wrong_times(stated[given], found.times[firsts], found.series[firsts]),
            lambda at: f"Row {given[at] + 1}",
        )
    serving.counts[name] += future.count
    body: dict[str, Any] = {"model": name, "version": version}
    if model.schema.keys:
        series, places = np.unique(found.series, return_inverse=True)
        keys = model.groups.key_columns(series)
        shown = [dict(zip(keys, key, strict=True)) for key in zip(*keys.values(), strict=True)]
        body["groups"] = list(map(shown.__getitem__, places.tolist()))
    result = found.prediction
    body |= {
        "times": estimator.timeline.calendars.written(found.times, found.series).tolist(),
        "predictions": result.values,
    }
    if result.lower is not None:
        body["lower"], body["upper"] = result.lower, result.upper
    return orjson.dumps(body | {"warnings": result.warnings}, option=orjson.OPT_SERIALIZE_NUMPY)


def _check_horizon(horizon: int, limits: Limits) -> None:
    if horizon > limits.max_horizon:
        detail = f"A forecast may run {limits.max_horizon:,} steps ahead (FITLINE_MAX_HORIZON), not {horizon:,}."
        raise Invalid("horizon_too_long", detail)
