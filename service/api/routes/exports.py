"""A model in other tools' formats."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Response

from service.api.http.parameters import ModelReference, SeesRows
from service.api.http.problems import Refusal
from service.api.http.routing import new_router
from service.api.http.state import ServiceDep
from service.api.routes.group_query import KEYS_IN_QUERY, keys_beside
from service.exports.request import ExportRequest
from service.jobs.tasks.exports import write_export
from service.serving.choosing import GroupQuery

router = new_router("models")

_FILES = {
    "json": ("application/json", "json"),
    "sql": ("text/plain", "sql"),
    "onnx": ("application/octet-stream", "onnx"),
    "text": ("text/plain", "txt"),
}
_EXPORTED: dict[str, Any] = {
    "description": "The export, as a file.",
    "content": {
        "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        "application/json": {"schema": {"$ref": "#/components/schemas/ImportRequest"}},
        "text/plain": {"schema": {"type": "string"}},
    },
}


@router.get("/models/{model}/export", response_class=Response, responses={200: _EXPORTED}, openapi_extra=KEYS_IN_QUERY)
async def export_model(
    service: ServiceDep,
    sees_rows: SeesRows,
    model: ModelReference,
    export: Annotated[ExportRequest, Query()],
    keys: Annotated[GroupQuery, keys_beside(*ExportRequest.model_fields)],
) -> Response:
    """A version as a file. The `json` of a knn model or a time series holds its rows, and needs a `rows` key."""
    name, version = await asyncio.to_thread(service.store.models.resolve, model)
    if export.format == "json" and not sees_rows:
        loaded = await service.cache.load(f"{name}@{version}")
        if loaded.predictor.model.estimator.keeps_rows:
            raise Refusal(403, "forbidden", "This export holds the training rows, so it needs the scope `rows`.")
    content = await service.pool.run(write_export, name, version, export, keys)
    media_type, extension = _FILES[export.format]
    disposition = "inline" if media_type == "text/plain" else "attachment"
    headers = {"Content-Disposition": f'{disposition}; filename="{name}-v{version}.{extension}"'}
    return Response(content, media_type=media_type, headers=headers)
