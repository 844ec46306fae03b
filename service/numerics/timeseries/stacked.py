"""A base for values whose arrays all have one row a series, so that they can be indexed and joined as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from service.numerics.arrays import Array


class Stacked:
    """For a dataclass of arrays, and of others like it. The fields in `shared` are the same for every row."""

    shared: ClassVar[tuple[str, ...]] = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self._stacked()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The parts' rows, one after another. A part that is narrower than the rest is filled out with zeros."""
        return replace(parts[0], **{name: _joined([getattr(part, name) for part in parts]) for name in cls._stacked()})

    def where(self, condition: Array, other: Self) -> Self:
        """Its own rows where the condition holds, and the other's elsewhere."""
        return self.joined([self, other])[np.arange(len(condition)) + len(condition) * ~condition]

    @classmethod
    def _stacked(cls) -> list[str]:
        return [name for name in cls.__dataclass_fields__ if name not in (*cls.shared, "shared") and name[0] != "_"]


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], Stacked):
        return parts[0].joined(parts)
    if len({part.shape[1:] for part in parts}) > 1:
        width = max(part.shape[1] for part in parts)
        parts = [np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts]
    return np.concatenate(parts)
