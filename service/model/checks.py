"""How the parts of a model from outside say whether they hold together."""

from collections.abc import Iterator

import numpy as np

from service.numerics.arrays import Array
from service.numerics.inference import Conformal

Checks = Iterator[tuple[str, bool]]
"""Each part's name, and whether it is sound. A later check may rely on the earlier ones."""


def is_array(array: Array, shape: tuple[int | None, ...], kind: str) -> bool:
    """Whether it is finite, and of this kind and shape. None stands for any size."""
    fits = array.ndim == len(shape) and all(size in (None, got) for size, got in zip(shape, array.shape, strict=True))
    return fits and array.dtype.kind == kind and bool(np.isfinite(array).all())


def is_sound_conformal(conformal: Conformal) -> bool:
    shaped = is_array(conformal.ranks, (None,), "i") and is_array(conformal.sizes, conformal.ranks.shape, "f")
    spread = conformal.spread is None or conformal.spread.is_sound()
    return shaped and spread and conformal.ranks[-1:].tolist() == [conformal.count]
