"""Where the training rows lay, beyond each feature's own range."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from service.features.faults import RowFault
from service.numerics.arrays import Array
from service.numerics.inference import critical_values


@dataclass(frozen=True)
class Support:
    """The few directions in which the design had no spread, or almost none.

    A row's distance along them shows that it extrapolates, or that the fit cannot determine it at all.
    """

    directions: Array
    """directions × terms. The constant's entry puts the training rows about zero."""
    usual: Array
    """Past this distance a row is unlike the training rows."""
    estimable: Array
    """Past this one it has no answer."""
    tied: str
    """The terms that moved together, for a message."""
    reach: float = 0.0
    """How many standard deviations out a training row lay, which an update must not forget."""

    @property
    def nbytes(self) -> int:
        return self.directions.nbytes

    def check_rows(self, distances: Array, sizes: Array) -> tuple[list[RowFault], Array | None]:
        """The rows without an answer, and the unusual ones, from `directions` times the design.

        Rounding grows with `sizes`, the same product without signs.
        """
        beyond = np.abs(distances) - 1e-9 * sizes
        unusual: Any = (beyond > self.usual[:, None]).any(axis=0)
        if not unusual.any():
            return [], None
        message = (
            f"the model cannot determine this row. In training, {self.tied} never varied apart from the other "
            "terms as here. Fit on rows like it, or leave such a term out."
        )
        refused: Any = (beyond > self.estimable[:, None]).any(axis=0)
        return RowFault.where(refused, "not_estimable", lambda _: message), unusual


def usual_distance(reach: Array | float, rows: Array | float, df: Array | float) -> Array:
    """How many standard deviations out along a thin direction a row may lie, where training rows had this `reach`."""
    # A new row from the same normal cloud lies farther out than this about once in a million.
    return np.asarray(np.maximum(1.25 * reach, critical_values(1 - 1e-6, np.atleast_1d(df)) * rows / df))
