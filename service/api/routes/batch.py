"""Predictions for a whole table."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Query, Request
from fastapi.responses import FileResponse
from pydantic import ConfigDict, Field

from service.api.http.routing import new_router, requires
from service.api.http.state import ServiceDep
from service.api.http.uploads import TABLE_BODY, scratch_folder, spool
from service.api.routes.table_formats import MEDIA_TYPES, TABLE_CONTENT, accepted_format
from service.jobs.tasks.training import score_batch
from service.model.decisions import Decision, EstimateField, ThresholdField
from service.model.prediction import Interval
from service.serving.batch.request import BatchRequest, OutputFormat
from service.tabular.options import ReadOptions

router = new_router("predictions")

_COUNTS = {
    "Fitline-Rows": "Rows in the answer.",
    "Fitline-Failed-Rows": "Rows with an `error` in place of a prediction.",
    "Fitline-Extrapolated-Rows": "Rows scored with a value outside its training range.",
}
_SCORED: dict[str, Any] = {
    "description": "The table, with `prediction`, any bounds and class probabilities, and `error`.",
    "content": TABLE_CONTENT,
    "headers": {name: {"description": text, "schema": {"type": "integer"}} for name, text in _COUNTS.items()}
    | {"Fitline-Model": {"description": "The version that answered, as `stock@3`.", "schema": {"type": "string"}}},
}


class BatchQuery(ReadOptions):
    model_config = ConfigDict(extra="forbid")

    model: str = Field(description="`stock` for the live version, `stock@3` or `stock@staging`.", examples=["stock"])
    interval: Interval | None = Field(default=None, description="Adds the columns `lower` and `upper`.")
    level: float = Field(default=0.95, gt=0, lt=1)
    explain: bool = Field(default=False, description="Adds `baseline`, and `contribution_NAME` for each feature.")
    estimate: EstimateField = "median"
    threshold: ThresholdField = None
    output: OutputFormat | None = Field(default=None, description="Default: by `Accept`, or else CSV.")


class _TableResponse(FileResponse):
    chunk_size = 1 << 20


async def _folder(service: ServiceDep) -> AsyncIterator[Path]:
    """As a dependency, it lasts until the answer has been sent."""
    async with scratch_folder(service) as folder:
        yield folder


@router.post("/predict/batch", response_class=FileResponse, responses={200: _SCORED}, openapi_extra=TABLE_BODY)
@requires("predict")
async def predict_batch(
    service: ServiceDep,
    request: Request,
    query: Annotated[BatchQuery, Query()],
    folder: Annotated[Path, Depends(_folder)],
) -> FileResponse:
    """Score a table of any size. Rows keep their order, and a bad row gets an `error` while the rest are scored."""
    name, version, predictor = service.cache.get(query.model) or await service.cache.load(query.model)
    predictor.check(query.interval, query.level, query.explain)
    (decision := Decision(query.estimate, query.threshold)).check(predictor.model)
    upload = await spool(request, service, folder)
    # Many clients send `Accept: application/json` with every call.
    output = query.output or accepted_format(request.headers.get("accept", "")) or "csv"
    batch = BatchRequest(
        upload.path, folder / "scored", query.plain(), output, query.interval, query.level, query.explain, decision
    )
    summary = await service.pool.run(score_batch, name, version, batch)
    service.metrics.predictions[name] += summary.rows - summary.failed
    headers = dict(zip(_COUNTS, map(str, (summary.rows, summary.failed, summary.extrapolated)), strict=True))
    headers["Fitline-Model"] = f"{quote(name)}@{version}"
    return _TableResponse(batch.destination, media_type=MEDIA_TYPES[output], headers=headers)
