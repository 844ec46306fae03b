"""What client generators need of the description, so that the SDKs made from it work and are pleasant to use.

Each function is a rule over the whole description, so a new route needs nothing here.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

Schema = dict[str, Any]

NULL = {"type": "null"}
_PREFIX = "#/components/schemas/"
# Left inline, these would get names such as PredictRequestRowsItemType0. By the field or parameter that has them.
# Java sends a union's object rightly only if its name sorts before the union's: Scenario, ScenarioRequestVersus.
_NAMES = {
    "coefficients": "Slopes",
    "datatype": "Datatype",
    "decimal": "DecimalMark",
    "error_scales": "ErrorScales",
    "interval": "Interval",
    "missing": "MissingPolicy",
    "rows": "Row",
    "solver": "Solver",
    "standard_errors": "StandardErrors",
    "status": "JobStatus",
    "set": "Scenario",
    "task": "Task",
    "versus": "Scenario",
}
_WIDTHS = {"number": "double", "integer": "int64"}
_ANY_OBJECT = {"type": "object", "additionalProperties": True}
_JSON = "application/json"
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


def shape_for_clients(spec: dict[str, Any], optional: Collection[tuple[str, str]]) -> None:
    """`optional` holds each schema and field that an answer may leave out. Its other fields are always there."""
    schemas = spec["components"]["schemas"]
    operations = [operation for path in spec["paths"].values() for operation in path.values()]
    sent = reachable([operation.get("requestBody") for operation in operations], schemas)
    for name, schema in schemas.items():
        if name in sent:
            _defaults_in_words(schema)
        elif "properties" in schema:
            schema["required"] = [field for field in schema["properties"] if (name, field) not in optional]
    fields = [field for schema in schemas.values() for field in schema.get("properties", {}).items()]
    fields += [(item["name"], item["schema"]) for operation in operations for item in operation.get("parameters", ())]
    for field, schema in fields:
        if field in _NAMES:
            _name_inline_type(schema, _NAMES[field], schemas)
    for schema in reversed(list(objects(spec))):
        _state_width(schema)
        if isinstance(schema.get("anyOf"), list):
            _simplify_union(schema, schemas)
    spec["components"]["schemas"] = dict(sorted(schemas.items()))


def put_usual_type_first(operation: Schema, answers_json: bool) -> None:
    """Generated clients send a body, and parse an answer, as the first type that they know."""
    if body := operation.get("requestBody"):
        body["content"] = _json_first(body["content"])
    for answer in operation["responses"].values():
        if len(content := answer.get("content", {})) > 1:
            answer["content"] = _json_first(content) if answers_json else _BYTES | content


def _json_first(content: Schema) -> Schema:
    return dict(sorted(content.items(), key=lambda offer: offer[0] != _JSON))


def _state_width(schema: Schema) -> None:
    """OpenAPI Generator takes a number without a format for 32 bits."""
    if isinstance(kind := schema.get("type"), str) and kind in _WIDTHS:
        schema.setdefault("format", _WIDTHS[kind])


def _simplify_union(union: Schema, schemas: dict[str, Schema]) -> None:
    """OpenAPI Generator's Java makes a class of a union, and gets it right only for scalars, classes and one list."""
    choices = [choice for choice in union["anyOf"] if choice != NULL]
    kinds = [choice.get("type") for choice in choices]
    if len(choices) < 2:
        return
    union.pop("title", None)  # It would name the class, and `Time` is taken in Go.
    if set(kinds) == {"array"}:
        union["anyOf"] = [{"type": "array", "items": {}}, *(choice for choice in union["anyOf"] if choice == NULL)]
    for choice in choices:
        name = choice.get("$ref", "").removeprefix(_PREFIX)
        if "additionalProperties" in (named := schemas.get(name, {})) and not named.keys() & {"properties", "allOf"}:
            schemas[name] = _ANY_OBJECT | {"allOf": [dict(_ANY_OBJECT)]}  # As a class, and not a map.


def _defaults_in_words(schema: Schema) -> None:
    """openapi-typescript makes callers supply every field that has a `default`."""
    for field in schema.get("properties", {}).values():
        if (default := field.pop("default", None)) is not None:
            field["description"] = f"{field.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()


def _name_inline_type(field: Schema, name: str, schemas: dict[str, Schema]) -> None:
    for schema in list(objects(field)):
        keys = ("type", "enum", "additionalProperties", "minProperties")
        kind = {key: schema[key] for key in keys if key in schema}
        if kind.keys() & {"enum", "additionalProperties"} and schemas.setdefault(name, kind) == kind:
            for key in (*kind, "title"):
                schema.pop(key, None)
            schema["$ref"] = _PREFIX + name


def reachable(start: Any, schemas: dict[str, Schema]) -> set[str]:
    """The names of the schemas that a part of the description refers to, directly or through others."""
    found: set[str] = set()
    pending = [start]
    while pending:
        names = {part["$ref"].removeprefix(_PREFIX) for part in objects(pending.pop()) if "$ref" in part} - found
        found |= names
        pending += [schemas[name] for name in names]
    return found


def objects(value: Any) -> Iterator[Schema]:
    """Every dict within a value, each before those within it."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from objects(inner)
