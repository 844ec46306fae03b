"""What a fit's own errors show of those to come: their lean, skew and tails, and how far each follows the last."""

import math
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array

FEWEST_ERRORS = 20
# In mean absolute errors: four standard deviations of a normal error.
_CLIP = 5.0
_MOST_CORRELATION = 0.97
# Set by simulation. A short run of errors that follow each other closely can look far more independent than it is.
_SHORT_RUN_ROWS = 150
_BLOCKS, _FEWEST_BLOCKS, _BLOCK_EVIDENCE = (4, 16, 64), 20, 2.5


@dataclass(frozen=True)
class ErrorPattern:
    """The distribution of a steady stream's errors, once they are clipped to ± `clip`."""

    clip: float
    mean: float
    spread: float
    skew: float
    rows: float
    """How many rows the `mean` rests on."""
    tail: float = 0.0
    """The size of one error in a thousand, unclipped, over the root mean square of all."""

    @staticmethod
    def of(errors: Array, optimism: float) -> "ErrorPattern":
        """New rows' errors are larger than these by the factor `optimism`."""
        sizes = np.abs(errors)
        clip = _CLIP * float(sizes.mean())
        clipped = errors.clip(-clip, clip)
        mean, spread = float(clipped.mean()), max(float(clipped.std()), 1e-300)
        skew = float(np.mean(((clipped - mean) / spread) ** 3))
        tail = float(np.quantile(sizes / clip, 0.999) / np.sqrt(np.mean((sizes / clip) ** 2)))
        return ErrorPattern(clip * optimism, mean * optimism, spread * optimism, skew, len(errors), tail)


def variance_inflation(errors: Array) -> float:
    """How many of these errors, in their order, tell as much about their mean as one independent error would.

    It errs high. Means of blocks show what the next row alone does not, such as a shock that a whole day shares.
    """
    clip = _CLIP * np.abs(errors).mean()
    centred = errors.clip(-clip, clip) / max(clip, 1e-300)
    centred -= centred.mean()
    if not centred.any():
        return 1.0
    found = _long_run(centred, is_of_blocks=False)
    for size in _BLOCKS:
        if (count := len(centred) // size) >= _FEWEST_BLOCKS:
            means = centred[: count * size].reshape(count, size).mean(axis=1)
            ratio = size * means.var() / centred.var()
            if ratio > 1 + _BLOCK_EVIDENCE * math.sqrt(2 / count):
                found = max(found, ratio * _long_run(means - means.mean(), is_of_blocks=True))
    return float(found)


def _long_run(centred: Array, is_of_blocks: bool) -> float:
    """(1 + ρ) / (1 − ρ), with ρ corrected for its bias. That of rows is raised for its doubt; blocks need evidence."""
    count = len(centred)
    correlation = float(centred[1:] @ centred[:-1] / (centred @ centred))
    if correlation < is_of_blocks * _BLOCK_EVIDENCE / math.sqrt(count):
        return 1.0
    doubt = math.sqrt((1 - correlation**2) / count) * (1 + _SHORT_RUN_ROWS * correlation**2 / count)
    correlation += (1 + 3 * correlation) / count + (0 if is_of_blocks else min(correlation, doubt))
    correlation = min(correlation, _MOST_CORRELATION)
    return (1 + correlation) / (1 - correlation)
