"""Templates into answers, for callers whose key may read."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import cache, wraps
from importlib.resources import files
from inspect import signature
from typing import TYPE_CHECKING, Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from service.api.console import forms, wording
from service.api.http.problems import as_refusal
from service.api.http.routing import in_its_lane, requires
from service.errors import NotFound
from service.features.formula_syntax import quoted_name
from service.plots.numerals import numeral

if TYPE_CHECKING:
    from jinja2 import Environment

Page = tuple[str, dict[str, Any]]
"""A template's name, and its variables."""

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def page(read: Callable[..., Page | Awaitable[Page]]) -> Callable[..., Awaitable[Response]]:
    """A browser that follows a link sends no key. It gets the sign-in page, whose script asks again with one."""
    reading = in_its_lane(read)

    @requires("public")
    @wraps(read)
    async def answer(request: Request, **parameters: Any) -> Response:
        gate, caller = request.scope["service"].gate, request.scope["caller"]
        status = 200
        try:
            gate.admit(caller, "read")
            template, variables = await reading(request=request, **parameters)
        except Exception as error:
            refusal = as_refusal(error, request.scope["request_id"])
            template = "sign_in.html" if refusal.status in (401, 403) else "error.html"
            variables = {"refusal": refusal}
            if refusal.status != 401 or "authorization" in request.headers:
                status = refusal.status
        variables |= {"may_change": caller.scope == "admin", "signed_in": gate.needs_key and caller.scope != "public"}
        variables |= {"root": request.scope["root_path"], "sees_rows": caller.sees_rows}
        html = await asyncio.to_thread(lambda: _templates().get_template(template).render(variables))
        return HTMLResponse(html, status, _HEADERS)

    answer.__signature__ = signature(read).replace(return_annotation=Response)  # type: ignore[attr-defined]
    return answer


def static_file(name: str) -> Response:
    if name not in _static():
        raise NotFound("not_found", "The console has no such file.")
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    return Response(_static()[name], headers={"Cache-Control": "no-cache"}, media_type=media_type)


def _breakable(name: str) -> Markup:
    """A name that may wrap after the signs between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[_:=(/])|(?<=[a-z])(?=[A-Z])|(?<=\D\.)", name))


@cache
def _static() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}


@cache
def _templates() -> "Environment":
    # Imported here so that a server which only predicts never loads it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"numeral": numeral, "control": forms.control, "term": quoted_name, "span": wording.span}
    templates.filters |= {"cell": wording.cell, "scale": wording.fitted_scale, "query": wording.group_query}
    templates.filters |= {"typed": forms.as_typed, "breakable": _breakable}
    templates.globals |= {"METRICS": wording.METRICS, "MOST_TERMS": wording.MOST_TERMS, "READING": forms.READING}
    return templates
