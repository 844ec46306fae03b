"""The exact median of a value for each row, in passes whose results do not grow with the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.numerics.arrays import Array
from service.numerics.design import Block
from service.numerics.methods.cached_blocks import Passable

MOST_KEPT = 1 << 17
_BIN_BITS = 14
_EVERYTHING = (0, 2**63 - 1)


@dataclass(frozen=True)
class _Window:
    """What lies in a range of keys. A float that is not negative sorts as its bits do, so those are its key."""

    below: int
    histogram: Array
    keys: tuple[Array, ...] | None
    """None where they are too many to keep."""

    def __add__(self, other: "_Window") -> "_Window":
        histogram = self.histogram + other.histogram
        keys = None
        if self.keys is not None and other.keys is not None and histogram.sum() <= MOST_KEPT:
            keys = self.keys + other.keys
        return _Window(self.below + other.below, histogram, keys)


def median(data: Passable, sizes: Callable[[Block], Array], rows: int, guess: tuple[float, float] | None) -> float:
    """The median of `sizes`, which are not negative. It takes one pass if the range `guess` is narrow and right."""
    if rows <= MOST_KEPT:
        return float(np.median(np.concatenate(data.reduce(partial(_listed, sizes)))))
    low, high = _EVERYTHING if guess is None else np.array(guess).view(np.int64).tolist()
    keys = _select(data, sizes, [(rows - 1) // 2, rows // 2], low, high)
    return float(np.array(keys, np.int64).view(np.float64).mean())


def _select(data: Passable, sizes: Callable[[Block], Array], ranks: list[int], low: int, high: int) -> list[int]:
    """The keys of these ranks, looking first from `low` to `high`."""
    shift = max((high - low).bit_length() - _BIN_BITS, 0)
    window = data.reduce(partial(_look, sizes, low, high, shift))
    ends = window.below + window.histogram.cumsum()
    found, elsewhere = [], dict[tuple[int, int], list[int]]()
    for rank in ranks:
        start = low + (int(np.searchsorted(ends, rank, "right")) << shift)
        if not window.below <= rank < ends[-1]:
            elsewhere.setdefault(_EVERYTHING, []).append(rank)
        elif window.keys is not None:
            found.append(int(np.partition(np.concatenate(window.keys), rank - window.below)[rank - window.below]))
        elif shift == 0:
            found.append(start)
        else:
            elsewhere.setdefault((start, min(start + (1 << shift) - 1, high)), []).append(rank)
    return found + [key for bounds, wanted in elsewhere.items() for key in _select(data, sizes, wanted, *bounds)]


def _listed(sizes: Callable[[Block], Array], block: Block) -> list[Array]:
    return [sizes(block)]


def _look(sizes: Callable[[Block], Array], low: int, high: int, shift: int, block: Block) -> _Window:
    keys = sizes(block).view(np.int64)
    reached = keys >= low
    inside = keys[reached & (keys <= high)]
    histogram = np.bincount((inside - low) >> shift, minlength=1 << _BIN_BITS)
    return _Window(len(keys) - int(np.count_nonzero(reached)), histogram, (inside,))
