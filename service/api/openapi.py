"""Adds to FastAPI's description what only the gateway knows: keys, scopes and errors."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.routing import RouteContext, iter_route_contexts
from pydantic import TypeAdapter

from service.api.http.problems import MEDIA_TYPE, Problem
from service.api.http.routing import access_of, fast_handler_of
from service.api.openapi_clients import NULL, objects, put_usual_type_first, reachable, shape_for_clients
from service.training.imports import ImportRequest

TAGS = [
    {"name": "datasets", "description": "Tables to fit on."},
    {"name": "models", "description": "Fits, and the numbered versions that they make."},
    {"name": "jobs", "description": "Fits and updates as they run in the background."},
    {"name": "predictions", "description": "Answers for new rows."},
    {"name": "analysis", "description": "Profiles, diagnostics and plots."},
    {"name": "inference", "description": "The Open Inference Protocol, for KServe and Triton clients."},
    {"name": "operations", "description": "Health and metrics."},
]
_INFERENCE_ERROR = {
    "title": "InferenceError",
    "type": "object",
    "properties": {"error": {"type": "string"}},
    "required": ["error"],
}
_FAILURES = {"4XX": "The request is the cause.", "5XX": "The server is the cause; a 503 is worth retrying."}


def complete_description(app: FastAPI, spec: dict[str, Any]) -> None:
    schemas = spec["components"]["schemas"]
    schemas.pop("HTTPValidationError", None)
    schemas.pop("ValidationError", None)
    schemas |= {
        "ImportRequest": ImportRequest.model_json_schema(),
        "Problem": Problem.model_json_schema(),
        "InferenceError": _INFERENCE_ERROR,
    }
    spec["components"]["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "From `fitline keys create`."}
    }
    optional = set[tuple[str, str]]()
    for route in iter_route_contexts(app.routes):
        for method in route.methods or ():
            if operation := spec["paths"].get(route.path_format, {}).get(method.lower()):
                _complete_operation(operation, route.path or "", access_of(route, method))
                put_usual_type_first(operation, answers_json=getattr(route, "response_model", None) is not None)
                optional |= _optional_fields(route, operation, schemas)
    shape_for_clients(spec, optional)


def _optional_fields(route: RouteContext, operation: dict[str, Any], schemas: dict[str, Any]) -> set[tuple[str, str]]:
    """The schemas' fields that a route's answers may leave out.

    Pydantic writes every field but those with `exclude_if`. Other answers, such as a problem or what the gateway
    serves, leave out any field that has a default.
    """
    model, answers = getattr(route, "response_model", None), operation["responses"]
    leaves_out = any(
        getattr(route, f"response_model_exclude_{which}", False) for which in ("none", "unset", "defaults")
    )
    sparse = reachable(answers if leaves_out or fast_handler_of(route) else answers["4XX"], schemas)
    with_defaults = {
        (name, field)
        for name in sparse
        for field in schemas[name].get("properties", ())
        if field not in schemas[name].get("required", ())
    }
    return with_defaults | set(_excluded_fields(model))


def _excluded_fields(model: Any) -> Iterator[tuple[str, str]]:
    """Each class and field with `exclude_if` in a type, which only pydantic's core schema shows."""
    for part in objects(TypeAdapter(model).core_schema):
        if part.get("type") == "model-fields":
            owner, fields = part["model_name"], part["fields"]
        elif part.get("type") == "dataclass-args":
            owner, fields = part["dataclass_name"], {field["name"]: field for field in part["fields"]}
        else:
            continue
        yield from ((owner, name) for name, field in fields.items() if field.get("serialization_exclude_if"))


def _complete_operation(operation: dict[str, Any], path: str, access: str) -> None:
    operation["summary"] = operation["summary"].capitalize()
    operation["x-scope"] = access
    operation["security"] = [] if access == "public" else [{"key": []}]
    media_type, failure = ("application/json", "InferenceError") if path.startswith("/v2") else (MEDIA_TYPE, "Problem")
    operation["responses"].pop("422", None)
    for status, description in _FAILURES.items():
        content = {media_type: {"schema": {"$ref": f"#/components/schemas/{failure}"}}}
        operation["responses"][status] = {"description": description, "content": content}
    for body in operation.get("requestBody", {}).get("content", {}).values():
        body["schema"] = _without_null(body["schema"])
    for parameter in operation.get("parameters", ()):
        parameter["schema"] = schema = _without_null(parameter["schema"])
        # Swagger UI fills in only this, and the examples of one call lead on to those of the next.
        if "examples" in schema and (parameter.get("required") or path == "/datasets"):
            parameter["example"] = schema["examples"][0]


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A parameter or a body can be left out, and has no need to be null."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice != NULL]
    if len(choices) != 1:
        return schema
    return {**choices[0], **{key: value for key, value in schema.items() if key != "anyOf"}}
