"""How the parts of a model from outside say whether they hold together."""

from collections.abc import Iterator

import numpy as np

from service.numerics.arrays import Array

Checks = Iterator[tuple[str, bool]]
"""Each part's name, and whether it is sound. A later check may rely on the earlier ones."""


def is_array(array: Array, shape: tuple[int | None, ...], kind: str) -> bool:
    """Whether it is finite, and of this kind and shape. None stands for any size."""
    fits = array.ndim == len(shape) and all(size in (None, got) for size, got in zip(shape, array.shape, strict=True))
    return fits and array.dtype.kind == kind and bool(np.isfinite(array).all())
