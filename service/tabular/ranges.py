"""The range and the mean of each number column, gathered while a table is written."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.tabular.schema import Range


class Ranges:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._minima, self._maxima = np.full((2, len(names)), np.nan)
        self._means, self._counts = np.zeros((2, len(names)))

    def add(self, matrix: NDArray[Any]) -> None:
        """A row of the matrix for each column."""
        self._minima = np.fmin(self._minima, np.fmin.reduce(matrix, axis=1))
        self._maxima = np.fmax(self._maxima, np.fmax.reduce(matrix, axis=1))
        rows = matrix.shape[1]
        # Dividing first, the largest numbers do not overflow.
        shares, counts = np.full(rows, 0.5 / rows), np.full(len(matrix), float(rows))
        halves = matrix @ shares
        for column in np.flatnonzero(np.isnan(halves)):
            present = ~np.isnan(matrix[column])
            halves[column], counts[column] = np.where(present, matrix[column], 0) @ shares, np.count_nonzero(present)
        before, self._counts = self._counts, self._counts + counts
        total = np.maximum(self._counts, 1)
        self._means = self._means * (before / total) + halves * (rows / total)

    def found(self) -> dict[str, Range]:
        means = 2 * self._means.clip(self._minima / 2, self._maxima / 2)
        figures = zip(self._names, self._minima.tolist(), self._maxima.tolist(), means.tolist(), strict=True)
        return {name: Range(minimum=low, maximum=high, mean=mean) for name, low, high, mean in figures if low <= high}
