"""Errors as HTTP answers: RFC 9457 problems, or the inference protocol's own form under /v2."""

from collections.abc import Mapping
from http import HTTPStatus

import orjson
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from service import errors
from service.api.http.validation import explain_faults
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
_STATUS_BY_CODE = {"forbidden": 403, "queue_full": 429, "disk_full": 507}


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
        explain_faults(error.errors())
        if isinstance(error, RequestValidationError)
        else as_known_error(error, request_id=request_id)
    )
    return Refusal(status_of(kind_of(known), known.code), known.code, known.detail)
