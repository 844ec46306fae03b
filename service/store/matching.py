"""Finds the stretches that two long strings of bytes have in common, wherever they have moved to.

Both are cut where their own content says (content-defined chunking), so an insertion changes only the chunk it is in.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from service.numerics.arrays import Array

# A change costs the chunk around it, about 4 kB, and each chunk costs a step in Python.
_MEAN_CHUNK, _LEAST_CHUNK, _MOST_CHUNK = 2 << 10, 128, 8 << 10
# The hash of a window doubles in width at each of these odd multipliers, to 64 bytes. A narrower one would meet too
# few different windows in an array of small whole numbers.
_MULTIPLIERS = (0x9E37, 0x79B9, 0x7F4B, 0x7C15, 0xBF59, 0x476D)
_WINDOW = 1 << len(_MULTIPLIERS)
_BLOCK = 64 << 10
"""As much as stays in the processor's cache while it is hashed."""


class Match(NamedTuple):
    """`new[start:stop]` is found in `old`, from `source` on."""

    start: int
    stop: int
    source: int


def find_matches(old: bytes, new: bytes) -> list[Match]:
    """In the order of `new`, and without overlap there."""
    chunks = {start: digest for start, _, digest in _chunks(old)}
    sources = {digest: start for start, digest in reversed(chunks.items())}
    matches: list[Match] = []
    for start, stop, digest in _chunks(new):
        last = matches[-1] if matches else None
        if last and last.stop == start and chunks.get(last.source + start - last.start) == digest:
            matches[-1] = Match(last.start, stop, last.source)
        elif digest in sources:
            matches.append(Match(start, stop, sources[digest]))
    return matches


def _chunks(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each chunk's start, stop and digest."""
    view = memoryview(data)
    for start, last in pairwise([0, *_cuts(data), len(data)]):
        while start < last:
            # An array that repeats itself may have no cuts. Ending at the highest hash keeps its chunks alike.
            ahead = view[start + _MOST_CHUNK : min(start + 2 * _MOST_CHUNK, last)]
            stop = start + _MOST_CHUNK + int(_hashes(ahead).argmax()) if len(ahead) >= _WINDOW else last
            yield start, stop, xxh3_128_digest(view[start:stop])
            start = stop


def _cuts(data: bytes) -> list[int]:
    """Where the hash of the next bytes is among the highest, unless that was so just before."""
    view, found = memoryview(data), [np.zeros(1, np.intp)]
    for start in range(0, len(data) - _WINDOW, _BLOCK):
        hashes = _hashes(view[start : start + _BLOCK + _WINDOW - 1])
        found.append(start + np.flatnonzero(hashes >= (1 << 16) - (1 << 16) // _MEAN_CHUNK))
    places = np.concatenate(found)
    cuts: list[int] = places[1:][np.diff(places) >= _LEAST_CHUNK].tolist()
    return cuts


def _hashes(data: memoryview) -> Array:
    """One for each window of the bytes."""
    hashes = np.frombuffer(data, np.uint8).astype(np.uint16)
    for power, multiplier in enumerate(_MULTIPLIERS):
        hashes = hashes[: -(1 << power)] * np.uint16(multiplier) + hashes[1 << power :]
    return hashes
