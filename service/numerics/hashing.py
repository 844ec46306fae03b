"""Random numbers that belong to rows, so that any machine draws the same for a row."""

from collections.abc import Sequence

import numpy as np

from service.numerics.arrays import Array

# Apart from the seeds that requests can name and that folds derive from them.
_SAMPLING_SEED = 2**34


def uniform_hash(keys: Array, seed: int = _SAMPLING_SEED) -> Array:
    """A number in [0, 1) for each integer: SplitMix64, in which every output bit depends on every input bit."""
    bits = keys.astype(np.uint64) + np.uint64(seed * 0xD1B54A32D192ED03 % 2**64)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    result: Array = (bits >> np.uint64(11)).view(np.int64) * 2.0**-53
    return result


def row_digests(columns: Sequence[Array] | Array) -> Array:
    """64 bits for each row, which rows with the same values share."""
    digests = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # Adding zero makes -0.0 and 0.0 one value.
        digests ^= (column.real + np.pi * column.imag + 0.0 if column.dtype.kind == "c" else column + 0.0).view(
            np.uint64
        )
        digests ^= digests >> np.uint64(32)
        digests *= np.uint64(0x9E3779B97F4A7C15)
    return digests
