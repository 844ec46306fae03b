"""The coordinates in which penalties, descent steps and distances are measured."""

from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array, conjugate
from service.numerics.summary import Moments


@dataclass(frozen=True)
class Scaling:
    """Each working column is `(term - shift) / scale`; the constant stays 1."""

    shift: Array
    scale: Array

    @staticmethod
    def z_scores(moments: Moments, intercept: bool) -> "Scaling":
        """Standard scores. Without an intercept nothing may be centred, so the scale is the root mean square."""
        shift = moments.means[:-1] * intercept
        scale = (moments.deviations if intercept else np.sqrt(moments.squares / moments.weight))[:-1]
        shift[0], scale[0] = 0, 1
        return Scaling(shift, np.where(scale > 0, scale, 1.0))

    @staticmethod
    def own_units(offsets: Array) -> "Scaling":
        return Scaling(-offsets[:-1], np.ones(len(offsets) - 1))

    def columns(self, matrix: Array) -> Array:
        """Working columns from `Design.matrix()`."""
        result: Array = (matrix - self.shift[:, None]) / self.scale[:, None]
        return result

    def coefficients(self, working: Array) -> Array:
        """Coefficients of the terms from those of the working columns (along the last axis)."""
        result: Array = working / self.scale
        result[..., 0] -= result @ self.shift
        return result

    def gradient(self, on_terms: Array) -> Array:
        """Zᴴv of the working columns from Zᴴv of the terms (along the last axis)."""
        result: Array = (on_terms - on_terms[..., :1] * conjugate(self.shift)) / self.scale
        return result
