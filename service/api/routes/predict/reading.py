"""The general decoder of a request: any rows, and an error that names the place."""

import json
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from service.api.http.bodies import parse_json
from service.api.routes.predict.schemas import PredictOptions, PredictRequest
from service.errors import Invalid, Malformed, quoted
from service.limits import Limits
from service.numerics.arrays import Array
from service.serving.decoding import from_arrays, from_objects
from service.serving.predictor import Predictor

_Options = TypeVar("_Options", bound=PredictOptions)
_PARAMETERS = frozenset(PredictOptions.model_fields)


def read_request(body: bytes, limits: Limits) -> PredictRequest:
    try:
        document = parse_json(body, limits)
    except Malformed as malformed:
        # NaN and 1e999 are not JSON, but Python writes them, and the user needs to hear which row has one.
        try:
            document = json.loads(body.decode())
        except (ValueError, RecursionError):
            raise malformed from None
    rows = document.get("rows") if isinstance(document, dict) else None
    if not isinstance(rows, list):
        return _validated(PredictRequest, document, "body")
    request = _validated(PredictRequest, document | {"rows": []}, "body")
    request.rows = rows
    return request


def request_values(predictor: Predictor, request: PredictRequest) -> Array:
    if request.columns is None:
        return from_objects(predictor, request.rows)
    return from_arrays(predictor, request.columns, request.rows)


def read_query(query: bytes) -> tuple[PredictOptions, dict[str, str]]:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise Malformed("invalid_query", "The query must be UTF-8, percent-encoded.") from None
    given: dict[str, str] = {}
    for name, value in pairs:
        if name in given:
            raise Invalid("repeated_feature", f"The query gives {quoted(name)} more than once. POST takes many rows.")
        given[name] = value
    options = _validated(PredictOptions, {name: given.pop(name) for name in _PARAMETERS & given.keys()}, "query")
    return options, given


def query_values(predictor: Predictor, given: dict[str, str]) -> Array:
    prefixed = {name[2:]: value for name, value in given.items() if name[:2] == "x." and name not in predictor.name_set}
    return from_objects(predictor, [given | prefixed])


def _validated(kind: type[_Options], fields: Any, source: str) -> _Options:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        faults = [{**fault, "loc": (source, *fault["loc"])} for fault in error.errors(include_input=False)]
        raise RequestValidationError(faults) from None
