"""Forecasts of a time series, several steps ahead."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast
from urllib.parse import quote

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope

from service.api.http.bodies import parse_json
from service.api.http.predicting import in_work_process, predicting
from service.api.http.routing import Answer, new_router, requires, served_by
from service.api.http.state import Service
from service.api.http.uploads import TABLE_BODY, ScratchResponse, spool
from service.api.routes.predict.reading import query_row, read_query, validated
from service.api.routes.predict.routes import FEATURES_IN_QUERY, load_chosen
from service.api.routes.predict.schemas import Cell, ModelOptions
from service.api.routes.table_formats import MEDIA_TYPES, TABLE_CONTENT, accepted_format
from service.errors import Invalid, Notice, TooLarge
from service.features.faults import refuse_first
from service.limits import Limits
from service.model.estimators.series.estimator import series_of
from service.model.report import KeyValue
from service.serving.answer import Serving, TooSlowForLoop
from service.serving.cache import Loaded
from service.serving.forecast import Forecasts as Forecasted
from service.serving.forecast import check_forecast_size, forecast_ahead, forecast_cost
from service.serving.forecast_output import as_json, write_forecasts
from service.serving.future_rows import as_listed, future_rows, stated_times
from service.serving.given_rows import GivenRows, JsonRows, TableRows
from service.tabular.options import ReadOptions
from service.tabular.schema import match_names

router = new_router("predictions")

_OR_TABLE: dict[int | str, dict[str, Any]] = {200: {"content": TABLE_CONTENT}}
_MODEL_IN_QUERY = {"name": "model", "in": "query", "description": "Only with a table.", "schema": {"type": "string"}}
_TABLE_IN = {"parameters": [_MODEL_IN_QUERY], "requestBody": {"content": TABLE_BODY["requestBody"]["content"]}}


class ForecastOptions(ModelOptions):
    horizon: int | None = Field(default=None, ge=1, description="How many steps ahead. By default, one for each row.")
    total: bool = Field(default=False, description="Add each series' sum over the steps, with its interval.")
    explain: bool = Field(default=False, description="Add what each input, and the holidays, contribute to each step.")


class _TableOptions(ForecastOptions, ReadOptions):
    model_config = ConfigDict(extra="forbid")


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


class Total(BaseModel):
    group: dict[str, KeyValue] | None = Field(default=None, description="From a grouped model.")
    prediction: float = Field(
        description="The sum of the steps' means. Under a root or a log, each is above its median."
    )
    lower: float
    upper: float


class Forecasts(BaseModel):
    model: str
    version: int
    groups: list[dict[str, KeyValue]] | None = Field(default=None, description="From a grouped model: each forecast's.")
    times: list[str | int] = Field(description="In order of group and then of time. They are on the series' own clock.")
    predictions: list[float]
    lower: list[float] | None = Field(default=None, description="With `interval`.")
    upper: list[float] | None = None
    totals: list[Total] | None = Field(default=None, description="With `total`: one for each series.")
    baseline: list[float] | None = Field(
        default=None, description="With `explain`: the forecast with usual inputs and no holidays."
    )
    contributions: list[dict[str, float]] | None = Field(
        default=None, description="With `explain`, by input and for `holidays`. With `baseline` they give the forecast."
    )
    warnings: list[Notice]


async def _respond(file: Path | None, serving: Serving, scope: Scope, body: bytes) -> Answer:
    """With a `file`, which is beside any table that was sent, the answer is written there and not given."""
    accept = dict(scope["headers"]).get(b"accept", b"").decode("latin-1")
    if (output := accepted_format(accept, or_json=True)) and file is None:
        raise TooSlowForLoop
    loaded, options, rows = await _read(file, serving, scope, body)
    found = await _forecast(serving, loaded, options, rows, scope, in_memory=not output)
    if file is None:
        return as_json(loaded, found)
    if output:
        write_forecasts(loaded.predictor.model, found, file, output)
    else:
        file.write_bytes(as_json(loaded, found))
    headers = {
        "content-type": MEDIA_TYPES[output] if output else "application/json",
        "fitline-model": f"{quote(loaded.name)}@{loaded.version}",
        "fitline-warnings": ",".join(dict.fromkeys(warning.code for warning in found.prediction.warnings)),
    }
    return b"", [(name.encode(), value.encode()) for name, value in headers.items()]


async def _from_file(service: Service, scope: Scope, body: bytes, table: Request | None = None) -> Response:
    """A table, or any large answer, is made in a work process and streamed from disk."""
    async with ScratchResponse.written(service) as response:
        if table:
            await spool(table, service, response.file.parent)
        _, headers = await in_work_process(service, partial(_respond, response.file), scope, body)
        response.headers.update({name.decode(): value.decode() for name, value in cast(list[Any], headers)})
    return response


_handle_json = predicting(partial(_respond, None), _from_file)


async def _handle_post(service: Service, scope: Scope, receive: Receive) -> Answer | Response:
    if not _takes_table(scope):
        return await _handle_json(service, scope, receive)
    series_of((await service.cache.load(_table_options(scope).model)).predictor.model)
    return await _from_file(service, scope, b"", Request(scope, receive))


@router.post("/forecast", responses=_OR_TABLE, openapi_extra=_TABLE_IN)
@requires("predict")
@served_by(_handle_post)
async def forecast(request: ForecastRequest) -> Forecasts:
    """The steps after a time series' last. `horizon` alone does where no input must be known ahead.

    With `model` in the query, the body is a table of the rows, and the other options and those of reading a table go
    in the query too, as does `x.store=north` for a column that it lacks. With `Accept: text/csv`, Parquet or Arrow,
    the answer is a table.
    """
    raise NotImplementedError("the gateway answers this route")


@router.get("/forecast", responses=_OR_TABLE, openapi_extra={"parameters": [FEATURES_IN_QUERY]})
@requires("predict")
@served_by(_handle_json)
async def forecast_by_query(options: Annotated[ForecastOptions, Query()]) -> Forecasts:
    """The same, with any input held at one value. `store=north` picks groups."""
    raise NotImplementedError("the gateway answers this route")


def _takes_table(scope: Scope) -> bool:
    return bool(scope["query_string"]) and "model" in QueryParams(scope["query_string"])


def _table_options(scope: Scope) -> _TableOptions:
    query = QueryParams(scope["query_string"])
    lists = {name: query.getlist(name) for name in ("missing_values", "types") if name in query}
    options = {name: value for name, value in query.items() if not name.startswith("x.")}
    return validated(_TableOptions, options | lists, "query")


def _held_in_query(scope: Scope) -> dict[str, str]:
    """The values, written as `x.store=north`, for every row of a table that has no such column."""
    return {name[2:]: value for name, value in QueryParams(scope["query_string"]).items() if name.startswith("x.")}


async def _read(
    file: Path | None, serving: Serving, scope: Scope, body: bytes
) -> tuple[Loaded, ForecastOptions, GivenRows]:
    if scope["method"] != "POST":
        options, given = read_query(ForecastOptions, scope["query_string"])
        loaded = await load_chosen(serving, options.model, given)
        return loaded, options, JsonRows(loaded.predictor.schema, [query_row(loaded.predictor, options, given)])
    if file and _takes_table(scope):
        loaded = await serving.models.load((asked := _table_options(scope)).model)
        schema, parts = loaded.predictor.schema.with_time, series_of(loaded.predictor.model).timeline.time_parts
        table = TableRows.of(file.with_name("upload"), asked.plain(), serving.limits, schema, parts)
        return loaded, asked, table.holding(loaded.predictor.schema, _held_in_query(scope))
    serving.admit_decoding(len(body))
    request = validated(ForecastRequest, parse_json(body, serving.limits), "body")
    loaded = await serving.models.load(request.model)
    return loaded, request, JsonRows(loaded.predictor.schema, _as_objects(request.rows, request.columns) or [{}])


def _as_objects(rows: list[Any], columns: list[str] | None) -> list[dict[str, Any]]:
    """Refuses a column that is named twice."""
    match_names([], columns or ())
    for number, row in enumerate(rows, 1):
        if isinstance(row, list) != (columns is not None) or (columns is not None and len(row) != len(columns)):
            detail = f"Row {number} must be an object of names and values or, with `columns`, an array of as many."
            raise Invalid("invalid_row", detail)
    return rows if columns is None else [dict(zip(columns, row, strict=True)) for row in rows]


async def _forecast(
    serving: Serving, loaded: Loaded, options: ForecastOptions, rows: GivenRows, scope: Scope, in_memory: bool
) -> Forecasted:
    """In a query, one row stands for every step. An answer that is made `in_memory` has a limit on its bytes."""
    predictor, limits = loaded.predictor, serving.limits
    model, estimator = predictor.model, series_of(predictor.model)
    _check_horizon(options.horizon or 1, limits)
    future = future_rows(model, rows, options.horizon, holds=scope["method"] != "POST")
    future, withheld = as_listed(model, rows, future, scope["caller"].sees_rows)
    lengths = np.bincount(future.series) * future.repeats
    horizon, bounded = int(lengths.max()), bool(options.interval or options.total)
    _check_horizon(horizon, limits)
    check_forecast_size(model, int(np.count_nonzero(lengths)), horizon, options.interval)
    work, size = forecast_cost(predictor, future.count, horizon, bounded, options.explain)
    if (slow := work > limits.max_prediction_work) or (in_memory and size > limits.max_prediction_bytes):
        setting, advice = ("WORK", "") if slow else ("BYTES", ", or ask for a table with `Accept: text/csv`")
        detail = f"{future.count:,} forecasts are too many for one answer (FITLINE_MAX_PREDICTION_{setting})."
        raise TooLarge("prediction_too_large", f"{detail} Name a group or shorten the horizon{advice}.")
    if serving.must_wait(work, size):
        await serving.take_turn()
    places, series = np.repeat([future.rows, future.series], future.repeats, axis=1)
    stated = stated_times(model, rows)
    if (
        stated is not None and future.repeats == 1 and isinstance(rows, TableRows)
    ):  # A table's rows may come in any order.
        places, series = np.array([places, series])[:, np.argsort(stated[places], kind="stable")]
    found = forecast_ahead(
        model, future.inputs[places], series, options.interval, options.level, options.total, options.explain
    )
    if stated is not None:
        firsts = found.rows % future.repeats == 0
        given = places[found.rows[firsts]]
        refuse_first(
            estimator.wrong_times(stated[given], found.times[firsts], found.series[firsts]),
            lambda at: f"Row {given[at] + 1}",
        )
    found.prediction.warnings += withheld
    serving.counts[loaded.name] += future.count
    return found


def _check_horizon(horizon: int, limits: Limits) -> None:
    if horizon > limits.max_horizon:
        detail = f"A forecast may run {limits.max_horizon:,} steps ahead (FITLINE_MAX_HORIZON), not {horizon:,}."
        raise Invalid("horizon_too_long", detail)
