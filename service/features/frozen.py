"""The base of the values that a model has one of for each column."""

from typing import Any, Self

import msgspec


class Frozen(msgspec.Struct, frozen=True):
    """Like a named tuple, but built in C: a wide model makes tens of thousands."""

    def _replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)
