"""The whole model, as a body for /models/import."""

import orjson

from service.errors import Invalid
from service.model.fitted import FittedModel
from service.model.storage.codec import to_document


def write_document(model: FittedModel, name: str, max_bytes: int | None) -> bytes:
    document = orjson.dumps({"name": name, **to_document(model)})
    if max_bytes is not None and len(document) > max_bytes:
        raise Invalid(
            "export_too_large",
            f"The export is {len(document):,} bytes, and /models/import here takes {max_bytes:,}. Add "
            f"allow_large=true to get it, and set FITLINE_MAX_REQUEST_BYTES to at least {len(document)} on the "
            "server that will import it.",
        )
    return document
