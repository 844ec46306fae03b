"""The levels of a category, gathered chunk by chunk."""

from collections.abc import Iterable, Mapping
from itertools import count

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import Kind
from service.tabular.cells.numbers import octets_of
from service.tabular.schema import SPACES, plain_text
from service.tabular.table import levels_key, recoded

MOST_LEVEL_BYTES = 256 << 20
"""For all of a table's columns that are past `max_levels`: room for some eight million short texts."""


def level_texts(cells: Cells) -> tuple[list[str], NDArray[np.int32]]:
    """The different levels in a chunk, and which each row has; -1 where it is missing."""
    texts, indices = _present(cells)
    levels = texts.to_pylist()
    if not "".join(levels).isascii():
        levels = list(map(plain_text, levels))
    if len(set(levels)) == len(levels):
        return levels, indices
    codes = dict(zip(dict.fromkeys(levels), count()))
    return list(codes), recoded(map(codes.__getitem__, levels), indices)


def _present(cells: Cells) -> tuple[pa.Array, NDArray[np.int32]]:
    """`cells.distinct()` without the empty text and the spellings of a missing value, for which rows have -1."""
    texts, indices = cells.distinct()
    present = np.diff(octets_of(texts)[1]) > 0
    if Kind.MISSING in cells.counts:
        present[indices[cells.meanings.kinds == Kind.MISSING]] = False
    if present.all():
        return texts, indices
    return texts.filter(present), np.where(present, present.cumsum(dtype=np.int32) - 1, -1)[indices]


class ManyLevels:
    """Numbers texts as they appear, with no Python work for each.

    A text is known by a hash of 64 bits. Among two million, two share one in about one table in ten million. The
    hashes are kept in a table with linear probing, where 0 marks a free slot.
    """

    def __init__(self, first: pa.Array) -> None:
        self._hashes, self._codes = np.zeros(1, np.uint64), np.full(1, -1, np.int32)
        self.texts: list[pa.Array] = []
        self.count = self.bytes = 0
        self._number(first)

    def encode(self, cells: Cells) -> NDArray[np.int32]:
        texts, indices = _present(cells)
        if octets_of(texts)[0].max(initial=0) > 127:
            plain = pl.Series(texts).str.normalize("NFC").str.replace_all(SPACES.pattern, " ")
            texts = plain.to_arrow().cast(pa.string())
        return np.append(self._number(texts), np.int32(-1))[indices]

    def _number(self, texts: pa.Array) -> NDArray[np.int32]:
        """Threads may share the numbering of known texts, which changes nothing."""
        hashes = np.maximum(pl.Series(texts).hash().to_numpy(), 1)
        codes = self._codes[self._slots(hashes, claim=False)]
        new = np.flatnonzero(codes < 0)
        if len(new):
            self._make_room(self.count + len(new))
            slots = self._slots(hashes[new], claim=True)
            # Written backwards, so that the first of equal texts is the one that stays.
            self._codes[slots[::-1]] = new[::-1]
            first = self._codes[slots] == new
            self.texts.append(texts if np.count_nonzero(first) == len(texts) else texts.take(new[first]))
            before, self.count = self.count, self.count + len(self.texts[-1])
            self._codes[slots[first]] = np.arange(before, self.count)
            codes[new] = self._codes[slots]
            self.bytes += self.texts[-1].nbytes + 12 * (self.count - before)
        return codes

    def _slots(self, hashes: NDArray[np.uint64], claim: bool) -> NDArray[np.int64]:
        """Where each hash is, or else the free slot that its search ends at."""
        last = len(self._hashes) - 1
        at = slots = hashes.view(np.int64) & last
        searching = np.arange(len(hashes))
        while len(searching):
            held = self._hashes[at]
            if claim:
                free = np.flatnonzero(held == 0)
                self._hashes[at[free]] = hashes[free]
                held = self._hashes[at]
            taken = np.flatnonzero((held != hashes) & (held != 0))
            searching, hashes, at = searching[taken], hashes[taken], (at[taken] + 1) & last
            slots[searching] = at
        return slots

    def _make_room(self, count: int) -> None:
        if (size := 1 << (3 * count // 2).bit_length()) > len(self._hashes):
            used = np.flatnonzero(self._hashes)
            hashes, codes = self._hashes[used], self._codes[used]
            self._hashes, self._codes = np.zeros(size, np.uint64), np.full(size, -1, np.int32)
            self._codes[self._slots(hashes, claim=True)] = codes


class Levels:
    """One column's levels: in sorted order up to the limit, and past it as they appear, if there is room."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._codes: dict[str, int] = {}
        self._many: ManyLevels | None = None
        self.too_many = False
        self.filled = 0
        self._distinct_in_chunks = 0

    def encode(self, cells: Cells) -> NDArray[np.int32]:
        texts, indices = cells.distinct()
        self.filled += len(indices) - cells.counts.get(Kind.EMPTY, 0) - cells.counts.get(Kind.MISSING, 0)
        self._distinct_in_chunks += len(texts)
        if not self.too_many:
            # Padding, accents and missing values can make a few texts one level.
            self.too_many = len(texts) > 4 * self._limit + 100
            levels, indices = ([], indices) if self.too_many else level_texts(cells)
            for level in sorted(set(levels) - self._codes.keys()):
                self._codes[level] = len(self._codes)
            self.too_many |= len(self._codes) > self._limit
            if not self.too_many:
                return recoded(map(self._codes.__getitem__, levels), indices)
            self._many = ManyLevels(pa.array(list(self._codes), pa.string()))
        return self._many.encode(cells) if self._many else np.full(len(indices), -1, np.int32)

    def sorted(self) -> list[str] | None:
        return None if self.too_many else sorted(self._codes)

    def renumbering(self) -> NDArray[np.int32] | None:
        """Each code's position among the sorted levels, ending with -1 for -1. None if they are the same."""
        levels = self.sorted()
        if levels is None or levels == list(self._codes):
            return None
        positions = {level: position for position, level in enumerate(levels)}
        return np.array([*map(positions.__getitem__, self._codes), -1], np.int32)

    def packed(self) -> bytes | None:
        """The texts past the limit, for `unpack_levels`."""
        if not self._many:
            return None
        table, packed = pa.table({"level": pa.chunked_array(self._many.texts, pa.string())}), pa.BufferOutputStream()
        with pa.ipc.new_stream(packed, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(table)
        return bytes(packed.getvalue())

    @property
    def count(self) -> int | None:
        """None if their codes were not kept."""
        return self._many.count if self._many else None if self.too_many else len(self._codes)

    @property
    def identifier(self) -> bool:
        distinct = self._distinct_in_chunks if self.count is None else self.count
        return self.filled > 2 and distinct >= 0.9 * self.filled

    @staticmethod
    def keep_within_memory(columns: Iterable["Levels"]) -> None:
        """Gives up the columns with the most text, which is seldom a grouping."""
        room = MOST_LEVEL_BYTES
        for size, levels in sorted(((c._many.bytes, c) for c in columns if c._many), key=lambda pair: pair[0]):
            room -= size
            if room < 0:
                levels._many = None


def level_attachments(levels: Mapping[str, Levels]) -> dict[str, bytes]:
    return {levels_key(name): packed for name, found in levels.items() if (packed := found.packed())}
