"""How a query names a model's groups, and a place in a list of one version's parts."""

import re
from typing import Any

from fastapi import Depends, Request

from service.api.http.parameters import SeesRows
from service.errors import Invalid, quoted
from service.serving.choosing import GroupQuery

KEYS_IN_QUERY = {
    "parameters": [
        {
            "name": "group",
            "in": "query",
            "style": "form",
            "explode": True,
            "description": "With `group_by`: `store=a`, or `x.limit=a` for a key that is named like a parameter.",
            "schema": {"type": "object", "additionalProperties": {"type": "string"}, "examples": [{"store": "a"}]},
        }
    ]
}
"""For OpenAPI."""
WITHHELD_HELP = "How many of the model's groups have under 5 rows, and so are left out for a `read` key."

# A cursor names its version, so that a promotion between two pages cannot mix two fits.
_CURSOR = re.compile(r"([1-9][0-9]{0,8})-([0-9]{1,12})")


def keys_beside(*parameters: str) -> Any:
    """A dependency that gives the rest of the query."""

    async def keys(request: Request, sees_rows: SeesRows) -> GroupQuery:
        given = GroupQuery(sees_rows)
        for name, value in request.query_params.multi_items():
            if name not in parameters and given.setdefault(name, value) != value:
                raise Invalid("repeated_feature", f"The query gives {quoted(name)} more than once.")
        return given

    return Depends(keys)


def page_start(cursor: str | None, version: int) -> tuple[int, int]:
    """The version to list, and where the page starts."""
    if not cursor:
        return version, 0
    if not (found := _CURSOR.fullmatch(cursor)):
        raise Invalid("invalid_cursor", "`cursor` must be the `next_cursor` of an earlier page of this list.")
    return int(found[1]), int(found[2])
