"""Writes an export in a work process: a large model takes long enough to hold up predictions."""

from importlib.util import find_spec

from service.errors import Invalid, listed
from service.exports.document import write_document
from service.exports.request import ExportRequest
from service.exports.sql import write_sql
from service.exports.text import write_text
from service.jobs.context import TaskContext
from service.serving.choosing import GroupQuery, as_seen, choose_group, needs_rows_scope, withheld_groups


def write_export(context: TaskContext, name: str, version: int, request: ExportRequest, keys: GroupQuery) -> bytes:
    if request.format == "onnx" and find_spec("onnx") is None:
        raise Invalid(
            "onnx_not_installed",
            'This server lacks the extra `onnx`. Install Fitline with it: pip install ".[onnx]".',
        )
    model, reference = context.model(name, version), f"{name}@{version}"
    if keys and model.by_group is None:
        raise Invalid("invalid_request", f"Parameter {listed(keys)} is unknown.")
    if keys or request.format in ("sql", "onnx"):
        model = as_seen(model, keys).alone(choose_group(model, keys))
    elif request.format == "json" and withheld_groups(model, keys).any():
        raise needs_rows_scope()
    match request.format:
        case "json":
            return write_document(model, name, None if request.allow_large else context.settings.max_request_bytes)
        case "sql":
            return write_sql(model, reference, request.dialect, request.probability_of).encode()
        case "text":
            return write_text(model.report, reference).encode()
        case "onnx":
            from service.exports.onnx_graph import write_onnx

            return write_onnx(model, reference)
