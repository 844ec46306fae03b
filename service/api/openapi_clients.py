"""Shapes the description for client generators, so that the SDKs made from it are pleasant to use."""

import json
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_PREFIX = "#/components/schemas/"
# Left inline, these would get names such as PredictRequestRowsItemType0. By the field or parameter that has them.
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
    "task": "Task",
}
# Answers that leave out the fields that do not apply.
_SPARSE = {"InferenceResponse", "ListedCoefficient", "Predictions", "Problem"}
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


def shape_for_clients(spec: dict[str, Any]) -> None:
    schemas = spec["components"]["schemas"]
    operations = [operation for path in spec["paths"].values() for operation in path.values()]
    sent = _reachable([operation.get("requestBody") for operation in operations], schemas)
    for name, schema in schemas.items():
        if name in sent:
            _defaults_in_words(schema)
        elif name not in _SPARSE and "properties" in schema:
            schema["required"] = list(schema["properties"])
    fields = [field for schema in schemas.values() for field in schema.get("properties", {}).items()]
    fields += [(item["name"], item["schema"]) for operation in operations for item in operation.get("parameters", ())]
    for field, schema in fields:
        if field in _NAMES:
            _name_inline_type(schema, _NAMES[field], schemas)
    spec["components"]["schemas"] = dict(sorted(schemas.items()))
    for operation in operations:
        # Generated clients parse every answer as the first type that they know, and only bytes suit every file.
        if len(content := operation["responses"].get("200", {}).get("content", {})) > 1:
            operation["responses"]["200"]["content"] = _BYTES | content


def _defaults_in_words(schema: Schema) -> None:
    """openapi-typescript makes callers supply every field that has a `default`."""
    for field in schema.get("properties", {}).values():
        if (default := field.pop("default", None)) is not None:
            field["description"] = f"{field.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()


def _name_inline_type(field: Schema, name: str, schemas: dict[str, Schema]) -> None:
    for schema in list(_objects(field)):
        keys = ("type", "enum", "additionalProperties", "minProperties")
        kind = {key: schema[key] for key in keys if key in schema}
        if kind.keys() & {"enum", "additionalProperties"} and schemas.setdefault(name, kind) == kind:
            for key in (*kind, "title"):
                schema.pop(key, None)
            schema["$ref"] = _PREFIX + name


def _reachable(start: Any, schemas: dict[str, Schema]) -> set[str]:
    found: set[str] = set()
    pending = [start]
    while pending:
        names = {part["$ref"].removeprefix(_PREFIX) for part in _objects(pending.pop()) if "$ref" in part} - found
        found |= names
        pending += [schemas[name] for name in names]
    return found


def _objects(value: Any) -> Iterator[Schema]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _objects(inner)
