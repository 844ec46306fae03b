"""The formats in which a route may answer with a table."""

import re
from typing import Any

from service.serving.batch.request import OutputFormat

MEDIA_TYPES: dict[OutputFormat, str] = {
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
    "arrow_file": "application/vnd.apache.arrow.file",
    "parquet": "application/vnd.apache.parquet",
}
TABLE_CONTENT: dict[str, Any] = {
    media_type: {"schema": {"type": "string"} | ({} if output == "csv" else {"format": "binary"})}
    for output, media_type in MEDIA_TYPES.items()
}
"""For OpenAPI."""

_FORMATS: dict[str, OutputFormat] = {
    **{media_type: output for output, media_type in MEDIA_TYPES.items()},
    "application/parquet": "parquet",
    "application/x-parquet": "parquet",
}
_QUALITY = re.compile(r";\s*q=([01](?:\.[0-9]*)?)")


def accepted_format(accept: str, or_json: bool = False) -> OutputFormat | None:
    """The format that an `Accept` header likes best. None if it names none or, with `or_json`, prefers JSON."""
    best: OutputFormat | None = None
    highest = 0.0
    for offer in accept.lower().split(","):
        stated, media_type = _QUALITY.search(offer), offer.partition(";")[0].strip()
        quality = float(stated[1]) if stated else 1.0
        if quality > highest and (media_type in _FORMATS or (or_json and media_type == "application/json")):
            best, highest = _FORMATS.get(media_type), quality
    return best
