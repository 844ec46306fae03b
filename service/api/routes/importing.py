"""Reads an import in the pool: an export can be tens of megabytes of JSON, and parsing it would stall predictions."""

from pydantic import ValidationError

from service.api.http.bodies import parse_json
from service.api.http.validation import explain_faults
from service.jobs.context import TaskContext
from service.model.storage.codec import encode
from service.store.references import LIVE
from service.store.versions import NewVersion
from service.training.imports import ImportRequest, import_model


def read_import(context: TaskContext, body: bytes) -> NewVersion:
    try:
        request = ImportRequest.model_validate(parse_json(body, context.settings))
    except ValidationError as error:
        raise explain_faults([{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors()]) from None
    model = import_model(request, context.settings)
    alias = LIVE if request.promote else None
    return NewVersion(
        name=request.name,
        origin="import",
        report=model.report,
        encoded=encode(model),
        alias=alias,
        groups=model.groups,
        by_group=model.by_group,
    )
