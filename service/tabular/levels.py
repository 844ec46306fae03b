"""The levels of a category, gathered chunk by chunk."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import Kind
from service.tabular.cells.numbers import octets_of
from service.tabular.schema import SPACES, plain_text
from service.tabular.table import levels_key

MOST_LEVEL_BYTES = 256 << 20
"""For all of a table's columns that are past `max_levels`: room for some eight million short texts."""


def level_texts(cells: Cells) -> tuple[list[str | None], NDArray[np.int32]]:
    """The different values in a chunk as levels are spelled, None for missing, and which each row has."""
    texts, indices = cells.distinct()
    levels: list[str | None] = [plain_text(text) or None for text in texts.to_pylist()]
    for index in _missing(cells):
        levels[index] = None
    return levels, indices


def _missing(cells: Cells) -> NDArray[np.int32]:
    """Which of the different texts are spellings of a missing value."""
    if Kind.MISSING not in cells.counts:
        return np.empty(0, np.int32)
    return np.unique(cells.distinct()[1][cells.meanings.kinds == Kind.MISSING])


class ManyLevels:
    """Numbers texts as they appear, with no Python work for each.

    A text is known by a hash of 64 bits. Among two million, two share one in about one table in ten million.
    """

    def __init__(self, first: pa.Array) -> None:
        self._hashes, self._codes = np.empty(0, np.uint64), np.empty(0, np.int32)
        self.texts: list[pa.Array] = []
        self.bytes = 0
        self._number(first)

    @property
    def count(self) -> int:
        return len(self._codes)

    def encode(self, cells: Cells) -> NDArray[np.int32]:
        texts, indices = cells.distinct()
        octets, edges = octets_of(texts)
        if octets.max(initial=0) > 127:
            plain = pl.Series(texts).str.normalize("NFC").str.replace_all(SPACES.pattern, " ")
            texts = plain.to_arrow().cast(pa.string())
        present = np.diff(edges) > 0
        present[_missing(cells)] = False
        codes = np.full(len(texts), -1, np.int32)
        codes[present] = self._number(texts if present.all() else texts.filter(present))
        return codes[indices]

    def _number(self, texts: pa.Array) -> NDArray[np.int32]:
        hashes, indices = np.unique(pl.Series(texts).hash().to_numpy(), return_inverse=True)
        places = np.searchsorted(self._hashes, hashes)
        known = places < self.count
        known[known] = self._hashes[places[known]] == hashes[known]
        codes, first = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.intp)
        codes[known] = self._codes[places[known]]
        if not known.all():
            first[indices[::-1]] = np.arange(len(texts))[::-1]
            appearances = np.sort(first[~known])
            codes[indices[appearances]] = self.count + np.arange(len(appearances))
            self._hashes = np.insert(self._hashes, places[~known], hashes[~known])
            self._codes = np.insert(self._codes, places[~known], codes[~known])
            self.texts.append(texts if len(appearances) == len(texts) else texts.take(appearances))
            self.bytes += self.texts[-1].nbytes + 12 * len(appearances)
        return codes[indices]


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
            levels = [] if self.too_many else level_texts(cells)[0]
            for level in sorted({level for level in levels if level} - self._codes.keys()):
                self._codes[level] = len(self._codes)
            self.too_many |= len(self._codes) > self._limit
            if not self.too_many:
                return np.array([self._codes[level] if level else -1 for level in levels], np.int32)[indices]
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


def unpack_levels(packed: bytes) -> pa.Array:
    return pa.ipc.open_stream(packed).read_all()["level"].combine_chunks()


def level_attachments(levels: Mapping[str, Levels]) -> dict[str, bytes]:
    return {levels_key(name): packed for name, found in levels.items() if (packed := found.packed())}
