"""The general decoder of a request: any rows, and an error that names the place."""

import json
import re
from collections import Counter
from functools import cache, lru_cache
from typing import Any, TypeVar
from urllib.parse import unquote

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from service.api.http.bodies import parse_json
from service.api.routes.predict.schemas import ModelOptions, PredictOptions, PredictRequest
from service.errors import Invalid, Malformed, quoted
from service.features.schema import InputSchema
from service.limits import Limits
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.serving.decoding import from_arrays, from_columns, from_objects, near_misses
from service.tabular.schema import fold_name, match_names

_Options = TypeVar("_Options", bound=ModelOptions)
_SHARED_NAMES = frozenset({"estimate", "threshold"})
"""Parameters that give way to a feature of the same name."""
_QUICK_COMPARISONS = 5_000
_FIELD = re.compile(r"(?=[^&])([^&=]*)=?([^&]*)")
_TWO_NUMBERS = re.compile(r"\s*[-+]?[0-9.]*,[0-9]*(?:[eE][-+]?[0-9]+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9][0-9]{0,2},[0-9]{3}\s*")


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
        return from_objects(schema, request.rows)
    return from_arrays(schema, request.columns, request.rows)


def has_many_spellings(predictor: Predictor, request: PredictRequest) -> bool:
    """Whether the rows differ so in their keys that matching those to the features is slow."""
    spellings = {tuple(row) for row in request.rows if type(row) is dict}
    return len(spellings) > 1 and sum(map(len, spellings)) * len(predictor.schema.names) > _QUICK_COMPARISONS


def read_query(kind: type[_Options], query: bytes) -> tuple[_Options, dict[str, str]]:
    try:
        pairs = _FIELD.findall(query.decode().replace("+", " "))
        if b"%" in query:
            pairs = [(unquote(name, errors="strict"), unquote(value, errors="strict")) for name, value in pairs]
    except ValueError:
        raise Malformed("invalid_query", "The query must be UTF-8, percent-encoded.") from None
    given = dict(pairs)
    if len(given) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise Invalid("repeated_feature", f"The query gives {quoted(name)} more than once. POST takes many rows.")
    return _query_options(kind, *[(name, given.pop(name)) for name in _parameters(kind) if name in given]), given


@lru_cache(256)
def _query_options(kind: type[_Options], *fields: tuple[str, str]) -> _Options:
    """Callers send few different ones, and pydantic would take as long as the prediction."""
    return validated(kind, dict(fields), "query")


def with_shared_names(options: PredictOptions, predictor: Predictor, given: dict[str, str]) -> PredictOptions:
    """The options with those of `_SHARED_NAMES` that the model has no feature for, which it takes out of `given`."""
    if _SHARED_NAMES.isdisjoint(given):
        return options
    own = {
        fold_name(name) for name in predictor.schema.with_weights.names if name not in given or name in _SHARED_NAMES
    }
    own -= {name[2:] for name in given if name[:2] == "x."}
    taken = {name: given.pop(name) for name in (_SHARED_NAMES & given.keys()) - own}
    return validated(PredictOptions, options.model_dump(exclude_unset=True) | taken, "query")


def chosen_version(reference: str, predictor: Predictor | None, given: dict[str, str]) -> str | None:
    """The reference that `version=` or `alias=` makes, unless the model has a feature of that name."""
    keys = [key for key in ("version", "alias") if key in given and not (predictor and key in predictor.schema.places)]
    chosen = {given.pop(key) for key in keys}
    name, _, selector = reference.partition("@")
    if len(chosen | {selector} - {""}) > 1:
        raise Invalid("invalid_request", f"The query names more than one version of {quoted(name)}.")
    return f"{name}@{chosen.pop()}" if chosen else None


def query_values(predictor: Predictor, options: PredictOptions, given: dict[str, str]) -> Array:
    schema = predictor.schema
    if given.keys() == schema.places.keys() and "," not in "".join(given.values()):
        return from_columns(schema, zip(map(given.__getitem__, schema.names)), 1)
    return from_objects(predictor.inputs(options.interval), [query_row(predictor, options, given)])


def query_row(predictor: Predictor, options: ModelOptions, given: dict[str, str]) -> dict[str, str]:
    """The query's values by feature. A spare name that nearly spells a parameter is refused, and so is a list."""
    schema = predictor.inputs(options.interval)
    prefixed = {name[2:]: value for name, value in given.items() if name[:2] == "x." and name not in schema.places}
    own = map(fold_name, [*schema.names, *predictor.schema.with_weights.names, schema.target.name])
    spare = {fold_name(name): name for name in given}.keys() - own
    for parameter, name in near_misses(sorted(_parameters(type(options)) - options.model_fields_set), spare):
        raise Invalid("invalid_request", f"Parameter {quoted(name)} is unknown. Did you mean {quoted(parameter)}?")
    row = given | prefixed
    _refuse_lists(schema, row)
    return row


def _refuse_lists(schema: InputSchema, row: dict[str, str]) -> None:
    """`a=1,5` is how many clients write a list. It is 1.5 only to a model whose `a` had decimal commas."""
    pairs = [name for name, text in row.items() if _TWO_NUMBERS.fullmatch(text) and not _THOUSANDS.fullmatch(text)]
    for feature, name in zip(schema.features, match_names(schema.names, pairs), strict=True) if pairs else ():
        if name and feature.source_type == "number" and not (feature.spelling and feature.spelling.decimal == ","):
            raise Invalid(
                "invalid_value",
                f"{quoted(name)} is {quoted(row[name])}, which could be two values. A query takes one, with a decimal "
                "point. POST takes many rows.",
            )


@cache
def _parameters(kind: type[ModelOptions]) -> frozenset[str]:
    return frozenset(kind.model_fields) - _SHARED_NAMES


def validated(kind: type[_Options], fields: Any, source: str) -> _Options:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        faults = [{**fault, "loc": (source, *fault["loc"])} for fault in error.errors(include_input=False)]
        raise RequestValidationError(faults) from None
