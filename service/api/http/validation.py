"""Says what is wrong with a request's fields, without repeating their values."""

from collections.abc import Mapping, Sequence
from typing import Any

from service.errors import Invalid, quoted

_SHOWN_FAULTS = 5


def explain_faults(faults: Sequence[Mapping[str, Any]]) -> Invalid:
    """From pydantic's errors, each located as FastAPI does it: first the part of the request."""
    sentences = [_explain(fault) for fault in faults[:_SHOWN_FAULTS]]
    if len(faults) > _SHOWN_FAULTS:
        sentences.append(f"And {len(faults) - _SHOWN_FAULTS} more.")
    return Invalid("invalid_request", " ".join(sentences))


def _explain(fault: Mapping[str, Any]) -> str:
    source, *steps = fault["loc"]
    kind = "Field" if source == "body" else "Header" if source == "header" else "Parameter"
    place = f"{kind} {quoted('.'.join(map(str, steps)), 100)}" if steps else f"The {source}"
    if fault["type"] == "missing":
        return f"{place} is required."
    if fault["type"] == "extra_forbidden":
        return f"{place} is unknown. /docs lists those that there are."
    return f"{place}: {fault['msg'].removeprefix('Value error, ')[:400].rstrip('.')}."
