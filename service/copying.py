"""Copies between types that have fields in common, such as a type and its stored form."""

from collections.abc import Hashable
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar, cast

from msgspec import Struct

T = TypeVar("T")


def copied(source: object, kind: type[T], **changed: Any) -> T:
    """A `kind` with the fields that the source has under the same names, but for those that are `changed`."""
    shared = {
        name: getattr(source, name)
        for name in _field_names(cast(Hashable, kind))
        if name not in changed and hasattr(source, name)
    }
    return kind(**shared, **changed)


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return kind.__struct_fields__ if issubclass(kind, Struct) else tuple(each.name for each in fields(kind))
