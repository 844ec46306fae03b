"""Both routes are answered ahead of FastAPI: a warm request meets no database, thread or pydantic object."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import Query
from starlette.types import Scope

from service.api.http.predicting import predicting
from service.api.http.routing import new_router, requires, served_by
from service.api.routes.predict.reading import (
    chosen_version,
    has_many_spellings,
    query_values,
    read_query,
    read_request,
    request_values,
    with_shared_names,
)
from service.api.routes.predict.schemas import Predictions, PredictOptions, PredictRequest
from service.api.routes.predict.shortcuts import read_envelope, read_values
from service.errors import NotFound
from service.features.schema import complex_text
from service.model.prediction import Prediction
from service.numerics.arrays import Array
from service.serving.answer import Serving, TooSlowForLoop
from service.serving.cache import Loaded

router = new_router("predictions")

# Below this, Python's own numbers are written faster than an array.
_FEW_ROWS = 8

FEATURES_IN_QUERY = {
    "name": "features",
    "in": "query",
    "style": "form",
    "explode": True,
    "description": "A parameter for each feature: `temperature=31`, or `x.level=2` for one named like a parameter.",
    "schema": {"type": "object", "additionalProperties": {"type": "string"}, "examples": [{"temperature": "31"}]},
}


async def _answer_body(serving: Serving, _scope: Scope, body: bytes) -> bytes:
    cache = serving.models
    if envelope := read_envelope(body):
        loaded = cache.get(envelope.model) or await cache.load(envelope.model)
        values = read_values(loaded.predictor, envelope, serving.limits.max_json_depth)
        if values is not None:
            return await serving.answer(loaded, envelope, len(values), lambda: values, _as_json)
    serving.admit_decoding(len(body))
    request = read_request(body, serving.limits)
    loaded = cache.get(request.model) or await cache.load(request.model)
    if serving.on_loop and has_many_spellings(loaded.predictor, request):
        raise TooSlowForLoop
    read = partial(request_values, loaded.predictor, request)
    return await serving.answer(loaded, request, len(request.rows), read, _as_json)


async def _answer_query(serving: Serving, scope: Scope, _body: bytes) -> bytes:
    options, given = read_query(PredictOptions, scope["query_string"])
    loaded = await load_chosen(serving, options.model, given)
    options = with_shared_names(options, loaded.predictor, given)
    return await serving.answer(loaded, options, 1, partial(query_values, loaded.predictor, options, given), _as_json)


async def load_chosen(serving: Serving, reference: str, given: dict[str, str]) -> Loaded:
    """The version that a query names. It takes `version` and `alias` out of `given`."""
    cache = serving.models
    if "version" in given or "alias" in given:
        predictor = None
        with suppress(NotFound):  # It may have versions and no live one.
            predictor = (await cache.load(reference)).predictor
        reference = chosen_version(reference, predictor, given) or reference
    return cache.get(reference) or await cache.load(reference)


@router.post("/predict")
@requires("predict")
@served_by(predicting(_answer_body))
async def predict(request: PredictRequest) -> Predictions:
    """Features match by name. A value outside the training range is answered, with a warning."""
    raise NotImplementedError("the gateway answers this route")


@router.get("/predict", openapi_extra={"parameters": [FEATURES_IN_QUERY]})
@requires("predict")
@served_by(predicting(_answer_query))
async def predict_one(options: Annotated[PredictOptions, Query()]) -> Predictions:
    """The same for one row, given in the query. `version=3` stands for `model=stock@3`."""
    raise NotImplementedError("the gateway answers this route")


def _as_json(loaded: Loaded, result: Prediction) -> bytes:
    name, version, predictor = loaded
    body: dict[str, Any] = {"model": name, "version": version}
    if result.times is not None:
        body["times"] = result.times.tolist()
    if result.probabilities is None:
        body["predictions"] = _plain(result.values)
    else:
        classes = predictor.model.classes
        body["predictions"] = list(map(classes.__getitem__, result.values.tolist()))
        body["probabilities"] = _objects(classes, result.probabilities)
    if result.lower is not None:
        body["lower"], body["upper"] = result.lower, result.upper
    if result.baseline is not None and result.contributions is not None:
        body["baseline"] = _plain(result.baseline)
        body["contributions"] = _objects(predictor.schema.names, result.contributions)
    body["warnings"] = result.warnings
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


def _objects(keys: Sequence[str], rows: Array) -> Any:
    """An object for each row. Many are written as one array of numbers, with a key in place of each comma."""
    if rows.dtype.kind == "c":
        return [dict(zip(keys, _plain(row), strict=True)) for row in rows]
    if len(rows) < _FEW_ROWS or not keys:
        return [dict(zip(keys, row, strict=True)) for row in rows.tolist()]
    first, *others = [orjson.dumps(key) + b":" for key in keys]
    between = (b"},{" + first, *(b"," + key for key in others)) * len(rows)
    numbers = orjson.dumps(np.ravel(rows), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    return orjson.Fragment(b"[{%b%b}]" % (first, numbers.replace(b",", b"%b") % between[1:]))


def _plain(values: Array) -> Any:
    if values.dtype.kind == "c":
        return list(map(complex_text, values.tolist()))
    return values.tolist() if len(values) < _FEW_ROWS else values
