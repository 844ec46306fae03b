"""The general decoder of a request: any rows, and an error that names the place."""

import json
from collections import Counter
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from service.api.http.bodies import parse_json
from service.api.routes.predict.schemas import ModelOptions, PredictOptions, PredictRequest
from service.errors import Invalid, Malformed, quoted
from service.limits import Limits
from service.numerics.arrays import Array
from service.serving.decoding import from_arrays, from_columns, from_objects, near_misses
from service.serving.future_rows import for_next_step
from service.serving.predictor import Predictor
from service.tabular.schema import fold_name, match_names

_Options = TypeVar("_Options", bound=ModelOptions)
_QUICK_COMPARISONS = 5_000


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
        return validated(PredictRequest, document, "body")
    request = validated(PredictRequest, document | {"rows": []}, "body")
    request.rows = rows
    return request


def request_values(predictor: Predictor, request: PredictRequest) -> Array:
    schema = predictor.inputs(request.interval)
    if request.columns is None:
        return for_next_step(predictor, from_objects(schema, request.rows), request.rows)
    values = from_arrays(schema, request.columns, request.rows)
    if schema.time and match_names([schema.time.name], request.columns) != [None]:
        rows = [dict(zip(request.columns, row, strict=True)) for row in request.rows]
        return for_next_step(predictor, values, rows)
    return values


def has_many_spellings(predictor: Predictor, request: PredictRequest) -> bool:
    """Whether the rows differ so in their keys that matching those to the features is slow."""
    spellings = {tuple(row) for row in request.rows if type(row) is dict}
    return len(spellings) > 1 and sum(map(len, spellings)) * len(predictor.schema.names) > _QUICK_COMPARISONS


def read_query(kind: type[_Options], query: bytes) -> tuple[_Options, dict[str, str]]:
    try:
        fields = (field.partition("=") for field in query.decode().replace("+", " ").split("&") if field)
        pairs = [(name, value) for name, _, value in fields]
        if b"%" in query:
            pairs = [(unquote(name, errors="strict"), unquote(value, errors="strict")) for name, value in pairs]
    except ValueError:
        raise Malformed("invalid_query", "The query must be UTF-8, percent-encoded.") from None
    given = dict(pairs)
    if len(given) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise Invalid("repeated_feature", f"The query gives {quoted(name)} more than once. POST takes many rows.")
    options = validated(kind, {name: given.pop(name) for name in _parameters(kind) & given.keys()}, "query")
    return options, given


def chosen_version(reference: str, predictor: Predictor | None, given: dict[str, str]) -> str | None:
    """The reference that `version=` or `alias=` makes, unless the model has a feature of that name."""
    keys = [key for key in ("version", "alias") if key in given and not (predictor and key in predictor.schema.places)]
    chosen = {given.pop(key) for key in keys}
    name, _, selector = reference.partition("@")
    if len(chosen | {selector} - {""}) > 1:
        raise Invalid("invalid_request", f"The query names more than one version of {quoted(name)}.")
    return f"{name}@{chosen.pop()}" if chosen else None


def query_values(predictor: Predictor, options: PredictOptions, given: dict[str, str]) -> Array:
    schema = predictor.inputs(options.interval)
    if given.keys() == schema.places.keys():
        return from_columns(schema, [(given[name],) for name in schema.names], 1)
    rows = [query_row(predictor, options, given)]
    return for_next_step(predictor, from_objects(schema, rows), rows)


def query_row(predictor: Predictor, options: ModelOptions, given: dict[str, str]) -> dict[str, str]:
    """The query's values by feature. A spare name that nearly spells a parameter is refused."""
    schema = predictor.inputs(options.interval)
    prefixed = {name[2:]: value for name, value in given.items() if name[:2] == "x." and name not in schema.places}
    own = map(fold_name, [*predictor.schema.with_weights.names, schema.target.name])
    spare = {fold_name(name): name for name in given}.keys() - own
    for parameter, name in near_misses(sorted(_parameters(type(options)) - options.model_fields_set), spare):
        raise Invalid("invalid_request", f"Parameter {quoted(name)} is unknown. Did you mean {quoted(parameter)}?")
    return given | prefixed


@cache
def _parameters(kind: type[ModelOptions]) -> frozenset[str]:
    return frozenset(kind.model_fields)


def validated(kind: type[_Options], fields: Any, source: str) -> _Options:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        faults = [{**fault, "loc": (source, *fault["loc"])} for fault in error.errors(include_input=False)]
        raise RequestValidationError(faults) from None
