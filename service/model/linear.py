"""The estimator of every solver that gives coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from service.features.encoder import Encoded, Encoder
from service.features.faults import RowFault
from service.model.estimator import Estimator, Interval, is_array
from service.model.support import Support
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.inference import critical_value

# What a family's two quantiles cost, in multiplications.
_QUANTILE_WORK = 20_000


@dataclass(frozen=True)
class Linear(Estimator):
    """Coefficients of the encoder's columns. The report has them in the data's own units."""

    explains: ClassVar[bool] = True

    coefficients: Array
    """For more than two classes, classes × terms."""
    means: Array
    """Of the columns in training: the point from which contributions are measured."""
    root: Array | None = None
    """Where intervals are valid: the covariance of the coefficients is `root @ root.T`."""
    df: float | None = None
    """Of the t distribution for intervals; None for the normal one."""
    sigma: float | None = None
    """The spread of a row of weight 1. Of a family, the root of its dispersion, where its distribution holds."""
    family: Family | None = None
    support: Support | None = None

    def predict(self, rows: Encoded, repeatable: bool = True) -> Array:
        scores = rows.design.times(self.coefficients, repeatable=repeatable)
        return scores if self.coefficients.ndim == 2 else scores.reshape(-1)

    def has_interval(self, kind: Interval) -> bool:
        return self.root is not None and (kind == "confidence" or self.sigma is not None)

    def interval(self, rows: Encoded, kind: Interval, level: float) -> Array:
        assert self.root is not None
        spread = rows.design.times(self.root.T)
        variance = np.einsum("ij,ij->j", spread, spread)
        if kind == "prediction":
            variance += (self.sigma or 0) ** 2 / (1 if rows.weights is None else rows.weights)
        radius: Array = critical_value(level, self.df) * np.sqrt(variance)
        return radius

    def explain(self, rows: Encoded, classes: Array | None) -> tuple[Array, Array]:
        coefficients = self.coefficients[classes] if self.coefficients.ndim == 2 else self.coefficients
        effects = (rows.design.matrix().T - self.means) * coefficients
        return np.full(rows.design.rows, coefficients @ self.means), rows.encoder.by_feature(effects.T)

    def judge(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        if self.support is None:
            return [], None
        design, directions = rows.design, self.support.directions
        sizes = np.abs(directions[:, design.dense_terms]) @ np.abs(design.dense)
        return self.support.judge(design.times(directions), sizes)

    def work(self, width: int, interval: bool) -> int:
        return width * width + _QUANTILE_WORK * bool(self.family) if interval else self.coefficients.size

    def checks(self, encoder: Encoder) -> Iterator[tuple[str, bool]]:
        width, kind, classes = encoder.width, np.dtype(encoder.schema.dtype).kind, len(encoder.schema.target.levels)
        shape = (classes, width) if classes > 2 else (width,)
        yield "coefficients", is_array(self.coefficients, shape, kind) and is_array(self.means, (width,), kind)
        yield "family", self.family is None or (kind == "f" and (self.family.link.name == "logit") == (classes > 0))
        if self.family:
            distributed = self.sigma is None or self.family.has_distribution
            yield "family", distributed and encoder.spec.is_plain_target and classes <= 2
        if self.root is not None:
            yield "covariance", is_array(self.root, (width, None), "f") and classes <= 2 and kind == "f"
            yield "sigma", (self.df is None or self.df > 0) and bool(classes or self.family or self.sigma is not None)
        if support := self.support:
            count = len(support.usual)
            limits = is_array(support.usual, (count,), "f") and support.estimable.shape == (count,)
            yield "support", limits and is_array(support.directions, (count, width), kind)
