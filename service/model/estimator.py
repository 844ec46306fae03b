"""What every kind of fitted estimator can do, so that no route asks which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from service.errors import Invalid
from service.features.encoder import Encoded, Encoder
from service.features.faults import RowFault
from service.features.transforms import INVERSES
from service.numerics.arrays import Array
from service.numerics.families import Family

Interval = Literal["prediction", "confidence"]


class Estimator(ABC):
    """Turns encoded rows into scores: the linear predictor, less the target's centre and any offset."""

    explains: ClassVar[bool] = False
    keeps_rows: ClassVar[bool] = False
    """It holds training rows as they were."""
    gives_log_odds: ClassVar[bool] = True
    """A classifier's scores are log odds; otherwise they are probabilities already."""
    family: Family | None = None

    @abstractmethod
    def predict(self, rows: Encoded, repeatable: bool = True) -> Array:
        """A score for each row or, with more than one, classes × rows.

        With `repeatable`, a row's last bit does not depend on the rows around it.
        """

    def has_interval(self, kind: Interval) -> bool:
        return False

    def interval(self, rows: Encoded, kind: Interval, level: float) -> Array:
        """How far the bounds lie on either side of each score, where it `has_interval`."""
        raise NotImplementedError

    def explain(self, rows: Encoded, classes: Array | None) -> tuple[Array, Array]:
        """Each row's baseline, and rows × features of contributions, which add up to its score for that class."""
        raise Invalid("no_explanation", "This model has no coefficients to explain a prediction with.")

    def judge(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        """The rows that it cannot answer, and which are unlike the training rows though each feature is in range."""
        return [], None

    def prepare(self) -> None:
        """Builds what the first prediction would otherwise wait for."""
        return

    @abstractmethod
    def work(self, width: int, interval: bool) -> int:
        """About how many multiplications a row takes."""

    @property
    def nbytes(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in vars(self).values())

    @abstractmethod
    def checks(self, encoder: Encoder) -> Iterator[tuple[str, bool]]:
        """For a model from outside: each part's name, and whether it fits the encoder."""

    def linear_predictor(self, rows: Encoded, scores: Array) -> Array:
        eta: Array = scores + rows.encoder.spec.response.centre
        return eta if rows.offset is None else eta + rows.offset

    def in_target_units(self, encoder: Encoder, eta: Array) -> Array:
        """Back through the link, or through the function that the target is under."""
        if self.family:
            return self.family.link.inverse(eta)
        return INVERSES[encoder.spec.response.expression.function](eta)


def is_array(array: Array, shape: tuple[int | None, ...], kind: str) -> bool:
    """Whether it is finite, and of this kind and shape. None stands for any size."""
    fits = array.ndim == len(shape) and all(size in (None, got) for size, got in zip(shape, array.shape, strict=True))
    return fits and array.dtype.kind == kind and bool(np.isfinite(array).all())
