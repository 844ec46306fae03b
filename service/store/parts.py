"""A version's encoded model as rows of `model_parts`. An update stores only the bytes that are new in it."""

import struct
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from io import BytesIO
from itertools import accumulate, starmap
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from service.store.backend import Backend
from service.store.checksums import Damage, checksum, require, sealed, unsealed
from service.store.lines import OPEN, Place
from service.store.matching import find_matches
from service.store.tables import layouts, model_parts

# Large enough that rows cost little. A part is kept whole while any of it is in use.
_PART_BYTES = 64 << 10
_PARTS_AT_ONCE = 64
_EXTENT = struct.Struct("<4I8s")

_LAYOUT = select(layouts.c.line, layouts.c.extents).filter_by(model=bindparam("name"), version=bindparam("number"))
_PARTS = select(model_parts.c.version, model_parts.c.part, model_parts.c.data).where(
    model_parts.c.model == bindparam("name"),
    model_parts.c.line == bindparam("line"),
    model_parts.c.version <= bindparam("number"),
    model_parts.c.last_version >= bindparam("number"),
)
_CLOSE = (
    model_parts.update()
    .filter_by(model=bindparam("name"), version=bindparam("writer"), part=bindparam("number"))
    .values(last_version=bindparam("last"))
)

PartKey = tuple[int, int]
"""The version that wrote a part, and the part's number among that version's."""


class Extent(NamedTuple):
    """A stretch of one part. A model is its extents, end to end."""

    version: int
    part: int
    start: int
    stop: int
    checksum: bytes
    """Of the whole part."""

    @property
    def key(self) -> PartKey:
        return self.version, self.part

    @property
    def size(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class StoredParts:
    """A stored version's model, its extents, and the size of each part that those lie in."""

    encoded: bytes = b""
    extents: list[Extent] = field(default_factory=list)
    sizes: dict[PartKey, int] = field(default_factory=dict)


def read_parts(connection: Connection, name: str, version: int) -> StoredParts:
    """Raises Damage unless all of them are there, and as they were written."""
    (extents, key), places = _layout(connection, name, version), defaultdict(list)
    for extent, start in zip(extents, _starts(extents), strict=False):
        places[extent.key].append((start, extent))
    # Each part goes straight to its places. Held all at once, they would leave the process as large again.
    encoded, sizes, checksums = BytesIO(), {}, {}
    for row in connection.execute(_PARTS, key):
        require(isinstance(row.data, bytes))
        sizes[row.version, row.part], checksums[row.version, row.part] = len(row.data), checksum(row.data)
        for start, extent in places[row.version, row.part]:
            encoded.seek(start)
            encoded.write(memoryview(row.data)[extent.start : extent.stop])
    _verify_extents(extents, checksums)
    return StoredParts(encoded.getvalue(), extents, sizes)


def verify_parts(connection: Connection, name: str, version: int, checksums: Mapping[PartKey, bytes]) -> None:
    """Raises Damage where `read_parts` would, given the `checksums` of all the model's parts as they are now."""
    extents, key = _layout(connection, name, version)
    found = connection.execute(_PARTS.with_only_columns(model_parts.c.version, model_parts.c.part), key)
    _verify_extents(extents, {(writer, part): checksums.get((writer, part), b"") for writer, part in found})


def _layout(connection: Connection, name: str, version: int) -> tuple[list[Extent], dict[str, object]]:
    """A version's extents, and the parameters of `_PARTS` that find them."""
    key: dict[str, object] = {"name": name, "number": version}
    if not (layout := connection.execute(_LAYOUT, key).first()):
        raise Damage
    return list(starmap(Extent, _EXTENT.iter_unpack(unsealed(layout.extents)))), key | {"line": layout.line}


def _verify_extents(extents: list[Extent], found: Mapping[PartKey, bytes]) -> None:
    """`found` has the checksums of the parts as they are now."""
    require(all(found.get(extent.key) == extent.checksum for extent in extents))


class PartRows:
    """The rows that store `encoded`, given the parts of the version before it in its line."""

    def __init__(self, encoded: bytes, before: StoredParts) -> None:
        self._parts: list[memoryview] = []
        self._extents: list[Extent] = []
        """Those in new parts have version 0, as the number is not known yet."""
        found = list(_shared(encoded, before)) if before.extents else []
        used: Counter[PartKey] = Counter()
        for _, extent in found:
            used[extent.key] += extent.size
        # Else a few bytes would keep each old part, and a model would take ever longer to read.
        kept = {key for key, size in used.items() if 2 * size >= before.sizes[key]}
        self._dropped = before.sizes.keys() - kept
        done = 0
        for start, extent in found:
            if extent.key in kept:
                self._add(encoded, done, start)
                self._extents.append(extent)
                done = start + extent.size
        self._add(encoded, done, len(encoded))
        self.new_bytes = sum(map(len, self._parts))

    def extents(self, version: int) -> bytes:
        return sealed(b"".join(_EXTENT.pack(writer or version, *rest) for writer, *rest in self._extents))

    def insert(self, backend: Backend, connection: Connection, place: Place) -> None:
        if self._dropped:
            closed = {"name": place.model, "last": place.before}
            connection.execute(_CLOSE, [closed | {"writer": writer, "number": part} for writer, part in self._dropped])
        constants = {"model": place.model, "version": place.version, "line": place.line, "last_version": OPEN}
        for start in range(0, len(self._parts), _PARTS_AT_ONCE):
            parts = self._parts[start : start + _PARTS_AT_ONCE]
            columns = {"part": range(start, start + len(parts)), "data": parts}
            backend.insert_columns(connection, model_parts, columns, constants)

    def _add(self, encoded: bytes, start: int, stop: int) -> None:
        for first in range(start, stop, _PART_BYTES):
            data = memoryview(encoded)[first : min(first + _PART_BYTES, stop)]
            self._extents.append(Extent(0, len(self._parts), 0, len(data), checksum(data)))
            self._parts.append(data)


def _shared(encoded: bytes, before: StoredParts) -> Iterator[tuple[int, Extent]]:
    """The stretches of `encoded` that are stored already: where each starts, and where it is stored."""
    starts = _starts(before.extents)
    for start, stop, source in find_matches(before.encoded, encoded):
        while start < stop:
            at = bisect_right(starts, source) - 1
            extent, size = before.extents[at], min(stop - start, starts[at + 1] - source)
            first = extent.start + source - starts[at]
            yield start, extent._replace(start=first, stop=first + size)
            start, source = start + size, source + size


def _starts(extents: list[Extent]) -> list[int]:
    """Where each extent starts in the model, and last the model's size."""
    return list(accumulate((extent.size for extent in extents), initial=0))
