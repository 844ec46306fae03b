"""Tunes the C allocator and the garbage collector for processes that work through data block by block."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@cache
def reuse_freed_memory() -> None:
    """By default glibc hands each freed block back to the kernel, and faults the next one in page by page.

    That takes as long as the arithmetic of a fit. Other allocators have no such switch, and need none.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 64 << 20)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """A wide model is many small objects, and walking them again and again would take a quarter of its fit."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
