"""The distinct values of an array, and each value's position among them."""

import numpy as np

from service.numerics.arrays import Array


class RisingIndex:
    """Finds numbers among rising ones: by a table where those are whole and close together, as ids mostly are."""

    def __init__(self, numbers: Array) -> None:
        self.numbers, self._table = numbers, None
        if len(numbers) and numbers[-1] - numbers[0] < 16 * len(numbers) + 1_000 and (numbers % 1 == 0).all():
            self._table = np.zeros(int(numbers[-1] - numbers[0]) + 1, np.intp)
            self._table[(numbers - numbers[0]).astype(np.intp)] = np.arange(len(numbers))

    def find(self, values: Array) -> Array:
        """Each value's position, or -1."""
        if not len(self.numbers):
            return np.full(len(values), -1)
        if self._table is None:
            places = self.numbers.searchsorted(values)
        else:
            with np.errstate(invalid="ignore"):
                places = self._table.take((values - self.numbers[0]).astype(np.intp), mode="clip")
        places[self.numbers.take(places, mode="clip") != values] = -1
        return places


def distinct(values: Array) -> Array:
    """The values in rising order, each once, and without NaN."""
    if values.dtype.kind == "i" and len(values) and int(values.max()) - (low := int(values.min())) < 4 * len(values):
        return np.flatnonzero(np.bincount(values - low)) + low
    ordered = np.sort(values)
    ordered = ordered[: ordered.searchsorted(np.nan)] if ordered.dtype.kind == "f" else ordered
    found: Array = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
    return found + 0  # -0.0 and 0.0 are one value.
