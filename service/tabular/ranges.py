"""The range and the mean of each number column, gathered while a table is written."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.tabular.schema import Range

_NINES = [10.0**digits - 1 for digits in range(2, 10)] + [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9]
MISSING_CODES = frozenset([*_NINES, *(-code for code in _NINES), -8888.0, -7777.0, -32768.0, -2147483648.0])
"""What loggers, surveys and statistics offices write for a missing value."""
_CODES = np.array(list(MISSING_CODES))


class Extremes(NamedTuple):
    """A column's range, with and without the numbers that often stand for a missing value."""

    range: Range
    inner: tuple[float, float]
    """The least and the greatest value that is not among the missing codes. NaN if all are."""
    total: float


class Ranges:
    """A running minimum, maximum and mean for each of some columns."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._minima, self._maxima, self._inner_minima, self._inner_maxima = np.full((4, len(names)), np.nan)
        self._means, self._counts = np.zeros((2, len(names)))

    def add(self, matrix: NDArray[Any]) -> None:
        """A row of the matrix for each column."""
        lows, highs = np.fmin.reduce(matrix, axis=1), np.fmax.reduce(matrix, axis=1)
        self._minima, self._maxima = np.fmin(self._minima, lows), np.fmax(self._maxima, highs)
        for column in np.flatnonzero(np.isin(lows, _CODES) | np.isin(highs, _CODES)):
            lows[column], highs[column] = _inner(matrix[column], lows[column], highs[column])
        self._inner_minima, self._inner_maxima = np.fmin(self._inner_minima, lows), np.fmax(self._inner_maxima, highs)
        rows = matrix.shape[1]
        # Dividing first, the largest numbers do not overflow.
        shares, counts = np.full(rows, 0.5 / rows), np.full(len(matrix), float(rows))
        # Not through BLAS, whose threads would then spin on the cores that are parsing.
        halves = np.einsum("ij,j->i", matrix, shares)
        for column in np.flatnonzero(np.isnan(halves)):
            present = ~np.isnan(matrix[column])
            halves[column], counts[column] = (matrix[column] * shares)[present].sum(), np.count_nonzero(present)
        before, self._counts = self._counts, self._counts + counts
        total = np.maximum(self._counts, 1)
        self._means = self._means * (before / total) + halves * (rows / total)

    def found(self) -> dict[str, Extremes]:
        means = 2 * self._means.clip(self._minima / 2, self._maxima / 2)
        figures = np.stack(
            [self._minima, self._maxima, means, self._inner_minima, self._inner_maxima, self._counts], 1
        ).tolist()
        return {
            name: Extremes(Range(minimum=low, maximum=high, mean=mean), (inner_low, inner_high), mean * count)
            for name, (low, high, mean, inner_low, inner_high, count) in zip(self._names, figures, strict=True)
            if low <= high
        }


def _inner(values: NDArray[Any], low: float, high: float) -> tuple[float, float]:
    while low in MISSING_CODES:
        low = np.fmin.reduce(values[values > low], initial=np.nan)
    while high in MISSING_CODES:
        high = np.fmax.reduce(values[values < high], initial=np.nan)
    return low, high
