"""Both routes are answered ahead of FastAPI: a warm request meets no database, thread or pydantic object."""

import asyncio
from typing import Annotated, Any

import orjson
from fastapi import Query
from starlette.types import Receive, Scope

from service.api.http.bodies import read_body
from service.api.http.routing import new_router, requires, served_by
from service.api.http.state import Service
from service.api.routes.predict.reading import query_values, read_query, read_request, request_values
from service.api.routes.predict.schemas import Predictions, PredictOptions, PredictRequest
from service.api.routes.predict.shortcuts import Envelope, read_envelope, read_values
from service.features.feature import complex_text
from service.numerics.arrays import Array
from service.serving.cache import Loaded

router = new_router("predictions")

_FEATURES_IN_QUERY = {
    "name": "features",
    "in": "query",
    "style": "form",
    "explode": True,
    "description": "A parameter for each feature: `temperature=31`, or `x.level=2` for one named like a parameter.",
    "schema": {"type": "object", "additionalProperties": {"type": "string"}, "examples": [{"temperature": "31"}]},
}


async def _answer_body(service: Service, scope: Scope, receive: Receive) -> bytes:
    body, cache = await read_body(scope, receive, service.settings), service.cache
    if shortcut := read_envelope(body):
        envelope, matrix = shortcut
        loaded = cache.get(envelope.model) or await cache.load(envelope.model)
        values = read_values(loaded.predictor, envelope, matrix, service.settings.max_json_depth)
        if values is not None:
            return await _answer(service, loaded, values, envelope)
    request = read_request(body, service.settings)
    loaded = cache.get(request.model) or await cache.load(request.model)
    return await _answer(service, loaded, request_values(loaded.predictor, request), request)


async def _answer_query(service: Service, scope: Scope, _receive: Receive) -> bytes:
    options, given = read_query(scope["query_string"])
    loaded = service.cache.get(options.model) or await service.cache.load(options.model)
    return await _answer(service, loaded, query_values(loaded.predictor, given), options)


@router.post("/predict")
@requires("predict")
@served_by(_answer_body)
async def predict(request: PredictRequest) -> Predictions:
    """Features match by name. A value outside the training range is answered, with a warning."""
    raise NotImplementedError("the gateway answers this route")


@router.get("/predict", openapi_extra={"parameters": [_FEATURES_IN_QUERY]})
@requires("predict")
@served_by(_answer_query)
async def predict_one(options: Annotated[PredictOptions, Query()]) -> Predictions:
    """The same for one row, given in the query."""
    raise NotImplementedError("the gateway answers this route")


async def _answer(service: Service, loaded: Loaded, values: Array, options: PredictOptions | Envelope) -> bytes:
    if loaded.predictor.is_slow(len(values), options.interval is not None):
        answer = await asyncio.to_thread(_as_json, loaded, values, options)
    else:
        answer = _as_json(loaded, values, options)
    service.metrics.predictions[loaded.name] += len(values)
    return answer


def _as_json(loaded: Loaded, values: Array, options: PredictOptions | Envelope) -> bytes:
    name, version, predictor = loaded
    result = predictor.predict(values, options.interval, options.level, options.explain)
    if result.overflowed is not None:
        row = int(result.overflowed.argmax())
        raise predictor.overflow(values[row], f"Row {row + 1}")
    answer: dict[str, Any] = {"model": name, "version": version}
    if result.probabilities is None:
        answer["predictions"] = _plain(result.values)
    else:
        classes = predictor.model.classes
        answer["predictions"] = [classes[position] for position in result.values.tolist()]
        answer["probabilities"] = [dict(zip(classes, row, strict=True)) for row in result.probabilities.tolist()]
    if result.lower is not None:
        answer["lower"], answer["upper"] = result.lower, result.upper
    if result.baseline is not None and result.contributions is not None:
        answer["baseline"] = _plain(result.baseline)
        rows = (
            map(_plain, result.contributions) if predictor.model.encoder.is_complex else result.contributions.tolist()
        )
        answer["contributions"] = [dict(zip(predictor.names, row, strict=True)) for row in rows]
    answer["warnings"] = result.warnings
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


def _plain(values: Array) -> Any:
    return list(map(complex_text, values.tolist())) if values.dtype.kind == "c" else values
