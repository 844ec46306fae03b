"""Absorbed fixed effects, once fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array


@dataclass(frozen=True)
class Effects:
    """What each level of each absorbed column adds to a prediction. Only their sum for a row has a meaning."""

    values: tuple[Array, ...]
    """NaN for a level that had no rows."""
    marks: tuple[Array, ...] = ()
    """Whole numbers whose sum over a row's levels is zero if the training rows link those levels, so that the sum
    of their effects is determined. Empty where all levels are linked."""

    def of(self, codes: Sequence[Array]) -> Array:
        """For each row; NaN where the training rows do not determine it."""
        total: Array = sum(values.take(each) for values, each in zip(self.values, codes, strict=True))  # type: ignore[assignment]
        if self.marks:
            total[sum(marks.take(each) for marks, each in zip(self.marks, codes, strict=True)) != 0] = np.nan
        return total
