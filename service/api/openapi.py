"""Adds to FastAPI's description what only the gateway knows: keys, scopes and errors."""

from typing import Any

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from service.api.http.problems import MEDIA_TYPE, Problem
from service.api.http.routing import access_of
from service.api.http.uploads import TABLE_FILE
from service.api.openapi_clients import shape_for_clients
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
        "TableFile": TABLE_FILE,
    }
    spec["components"]["schemas"] = dict(sorted(schemas.items()))
    spec["components"]["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "From `fitline keys create`."}
    }
    for route in iter_route_contexts(app.routes):
        for method in route.methods or ():
            if operation := spec["paths"].get(route.path_format, {}).get(method.lower()):
                _complete_operation(operation, route.path or "", access_of(route, method))
    shape_for_clients(spec)


def _complete_operation(operation: dict[str, Any], path: str, access: str) -> None:
    operation["summary"] = operation["summary"].capitalize()
    operation["x-scope"] = access
    operation["security"] = [] if access == "public" else [{"key": []}]
    media_type, failure = ("application/json", "InferenceError") if path.startswith("/v2") else (MEDIA_TYPE, "Problem")
    operation["responses"].pop("422", None)
    for status, description in _FAILURES.items():
        content = {media_type: {"schema": {"$ref": f"#/components/schemas/{failure}"}}}
        operation["responses"][status] = {"description": description, "content": content}
    for parameter in operation.get("parameters", ()):
        parameter["schema"] = schema = _without_null(parameter["schema"])
        # Swagger UI fills in only this, and the examples of one call lead on to those of the next.
        if "examples" in schema and (parameter.get("required") or path == "/datasets"):
            parameter["example"] = schema["examples"][0]


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A parameter can be left out, but has no way to be null."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) != 1:
        return schema
    return {**choices[0], **{key: value for key, value in schema.items() if key != "anyOf"}}
