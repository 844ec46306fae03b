"""The levels of a category, gathered chunk by chunk."""

import numpy as np
from numpy.typing import NDArray

from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import Kind
from service.tabular.schema import plain_text


def level_texts(cells: Cells) -> tuple[list[str | None], NDArray[np.int32]]:
    """The different values in a chunk as levels are spelled, None for missing, and which each row has."""
    texts, indices = cells.distinct()
    levels: list[str | None] = [plain_text(text) or None for text in texts.to_pylist()]
    if Kind.MISSING in cells.counts:
        for index in np.unique(indices[cells.meanings.kinds == Kind.MISSING]):
            levels[index] = None
    return levels, indices


class Levels:
    """Numbers levels in sorted order within the first chunk, and as they appear after it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._codes: dict[str, int] = {}
        self.too_many = False
        self.filled = 0
        self._distinct_in_chunks = 0

    def encode(self, cells: Cells) -> NDArray[np.int32]:
        texts, indices = cells.distinct()
        self.filled += len(indices) - cells.counts.get(Kind.EMPTY, 0) - cells.counts.get(Kind.MISSING, 0)
        self._distinct_in_chunks += len(texts)
        # Padding, accents and missing values can make a few texts one level.
        self.too_many |= len(texts) > 4 * self._limit + 100
        if not self.too_many:
            levels, _ = level_texts(cells)
            for level in sorted({level for level in levels if level} - self._codes.keys()):
                self._codes[level] = len(self._codes)
            self.too_many = len(self._codes) > self._limit
        if self.too_many:
            return np.full(len(indices), -1, np.int32)
        return np.array([self._codes[level] if level else -1 for level in levels], np.int32)[indices]

    def sorted(self) -> list[str] | None:
        return None if self.too_many else sorted(self._codes)

    def renumbering(self) -> NDArray[np.int32] | None:
        """Each code's position among the sorted levels, ending with -1 for -1. None if they are the same."""
        levels = self.sorted()
        if levels is None or levels == list(self._codes):
            return None
        positions = {level: position for position, level in enumerate(levels)}
        return np.array([*map(positions.__getitem__, self._codes), -1], np.int32)

    @property
    def identifier(self) -> bool:
        distinct = self._distinct_in_chunks if self.too_many else len(self._codes)
        return self.filled > 2 and distinct >= 0.9 * self.filled
