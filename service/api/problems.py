"""Errors as HTTP answers: RFC 9457 problems, or the inference protocol's own form under /v2."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from service import errors
from service.errors import FitlineError, Invalid, quoted
from service.jobs.failures import as_known_error
from service.store.leases import kind_of

MEDIA_TYPE = "application/problem+json"

_STATUS_BY_KIND = {
    errors.Malformed.__name__: 400,
    errors.NotFound.__name__: 404,
    errors.Conflict.__name__: 409,
    errors.TooLarge.__name__: 413,
    errors.Invalid.__name__: 422,
    errors.Unavailable.__name__: 503,
}
_STATUS_BY_CODE = {"queue_full": 429, "disk_full": 507}
_SHOWN_FAULTS = 5


class Problem(BaseModel):
    """An error, as RFC 9457 lays it out."""

    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(description="Stable, for programs to act on.", examples=["model_not_found"])
    detail: str = Field(
        description="What is wrong, where, and what to do.",
        examples=["There is no model 'stock'. GET /models lists them."],
    )
    request_id: str = Field(description="Finds the request in the server's log.")
    job: str | None = Field(default=None, description="The id of the job that ended this way.")


class Refusal(Exception):
    """An error that names its own status."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        headers: Mapping[str, str] | None = None,
        job: str | None = None,
    ) -> None:
        super().__init__(status, code)
        self.status, self.code, self.detail, self.job = status, code, detail, job
        self.headers = {"Retry-After": "1"} if status in (429, 503) else {}
        self.headers |= headers or {}

    def response(self, path: str, request_id: str) -> Response:
        detail = self.detail.encode(errors="replace").decode()
        if path == "/v2" or path.startswith("/v2/"):
            return Response(orjson.dumps({"error": detail}), self.status, self.headers, "application/json")
        problem = Problem(
            title=HTTPStatus(self.status).phrase,
            status=self.status,
            code=self.code,
            detail=detail,
            request_id=request_id,
            job=self.job,
        )
        return Response(problem.model_dump_json(exclude_none=True), self.status, self.headers, MEDIA_TYPE)


def status_of(kind: str, code: str) -> int:
    return _STATUS_BY_CODE.get(code) or _STATUS_BY_KIND.get(kind, 500)


def as_refusal(error: Exception, request_id: str) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return Refusal(error.status_code, code, str(error.detail), error.headers)
    known = (
        _explain_validation(error)
        if isinstance(error, RequestValidationError)
        else as_known_error(error, request_id=request_id)
    )
    return Refusal(status_of(kind_of(known), known.code), known.code, known.detail)


def _explain_validation(error: RequestValidationError) -> FitlineError:
    faults = error.errors()
    sentences = [_explain_fault(fault) for fault in faults[:_SHOWN_FAULTS]]
    if len(faults) > _SHOWN_FAULTS:
        sentences.append(f"And {len(faults) - _SHOWN_FAULTS} more.")
    return Invalid("invalid_request", " ".join(sentences))


def _explain_fault(fault: dict[str, Any]) -> str:
    source, *steps = fault["loc"]
    kind = "Field" if source == "body" else "Header" if source == "header" else "Parameter"
    place = f"{kind} {quoted('.'.join(map(str, steps)), 100)}" if steps else f"The {source}"
    if fault["type"] == "missing":
        return f"{place} is required."
    if fault["type"] == "extra_forbidden":
        return f"{place} is unknown. /docs lists those that there are."
    return f"{place}: {fault['msg'].removeprefix('Value error, ')[:400].rstrip('.')}."
