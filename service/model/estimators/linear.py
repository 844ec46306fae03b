"""The estimator of every solver that gives coefficients."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from service.features.encoder import Encoded
from service.features.faults import RowFault
from service.model.checks import Checks, is_array
from service.model.estimators.base import Shortcut
from service.model.estimators.row_estimator import (
    QUANTILE_WORK,
    RowEstimator,
    conformal_radius,
    doubt_of_fills,
    family_bounds,
)
from service.model.estimators.shortcuts.table_sums import TableSums
from service.model.estimators.shortcuts.term_sums import TermSums
from service.model.estimators.support import Support
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction, Question
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.inference import critical_value
from service.numerics.quadratic_form import QuadraticForm
from service.numerics.spread import Spread


@dataclass(frozen=True)
class Noise:
    """What a prediction interval needs beside a covariance that is not the classical one, or in place of any."""

    df: float
    """The residual degrees of freedom."""
    leverage: float
    """That of an average row, which stands in for the covariance where an update has none."""
    spread: Spread | None = None


@dataclass(frozen=True)
class Linear(RowEstimator):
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
    limits: tuple[float | None, float | None] = (None, None)
    """The least and the most that a score may be."""
    noise: Noise | None = None
    """Of least squares with sandwich errors, which do not take every row's spread to be `sigma`."""

    def scores(self, rows: Encoded, repeatable: bool = True) -> Array:
        scores = rows.design.times(self.coefficients, repeatable=repeatable)
        scores = self.within_limits(scores)
        return scores if self.coefficients.ndim == 2 else scores.reshape(-1)

    def within_limits(self, scores: Array) -> Array:
        floor, ceiling = self.limits
        scores = scores if floor is None else np.maximum(scores, floor)
        return scores if ceiling is None else np.minimum(scores, ceiling)

    def has_interval(self, kind: Interval) -> bool:
        if kind == "confidence":
            return self.root is not None
        return self.sigma is not None and (self.root is not None or self.noise is not None)

    def radius(self, rows: Encoded, kind: Interval, level: float) -> Array:
        variance: Any = (self.sigma or 0) ** 2 / (1 if rows.weights is None else rows.weights) * (kind == "prediction")
        if kind == "prediction" and (noise := self.noise):
            if noise.spread:
                variance = variance * noise.spread(self.in_target_units(rows.encoder, self.linear_predictor(rows))) ** 2
            own = critical_value(level, noise.df) * np.sqrt(variance)
            doubt = own * math.sqrt(noise.leverage) if self.root is None else self.radius(rows, "confidence", level)
            return np.asarray(np.hypot(own, doubt))
        radius: Array = critical_value(level, self.df) * np.sqrt(self._variances(rows.design) + variance)
        return radius

    @cached_property
    def _variances(self) -> QuadraticForm:
        assert self.root is not None
        return QuadraticForm(self.root)

    def explain(self, rows: Encoded, classes: Array | None) -> tuple[Array, Array]:
        encoder, design = rows.encoder, rows.design
        if self.coefficients.ndim == 2:
            coefficients = self.coefficients[classes]
            return coefficients @ self.means, encoder.by_feature(
                (design.matrix() - self.means[:, None]) * coefficients.T
            )
        usual = encoder.by_feature((self.coefficients * self.means)[:, None])
        effects = encoder.contributions(design, self.coefficients) - usual
        baseline = np.full(design.rows, self.coefficients @ self.means)
        if self.limits != (None, None):
            # Where a limit holds a score back, it holds back each contribution alike.
            moved = effects.sum(axis=1)
            start, end = self.within_limits(baseline), self.within_limits(baseline + moved)
            baseline, effects = start, effects * np.where(moved == 0, 1, (end - start) / moved)[:, None]
        return baseline, effects

    def check_rows(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        if self.support is None:
            return [], None
        design, directions = rows.design, self.support.directions
        sizes = np.abs(directions[:, design.dense_terms]) @ np.abs(design.dense)
        return self.support.check_rows(design.times(directions), sizes)

    def shortcut(self, model: FittedModel) -> Shortcut | None:
        return TableSums.of(model.encoder, self) if model.spec.smooths else TermSums.of(model.encoder, self, [])

    def answer(self, model: FittedModel, question: Question) -> Prediction:
        """A classifier's bare answer needs no design matrix either, where its terms are tables."""
        bare = not (question.interval or question.explain) and question.actual is None
        tables = model.shortcut if bare and isinstance(model.shortcut, TableSums) else None
        eta = tables.linear_predictor(question.values, usual_only=True) if tables else None
        return super().answer(model, question) if eta is None else self._predicted(model, eta)

    def _eta(self, model: FittedModel, question: Question, rows: Encoded) -> Array:
        quick = model.shortcut if question.actual is None else None
        eta = quick.linear_predictor(question.values) if isinstance(quick, TermSums | TableSums) else None
        return self.linear_predictor(rows, question.actual is None) if eta is None else eta

    def _bounds(self, model: FittedModel, question: Question, rows: Encoded, eta: Array) -> tuple[Array, Array]:
        """Under a log link, a prediction interval does not lie evenly about the linear predictor."""
        family, level = self.family, question.level
        if family is None or question.interval != "prediction":
            lower, upper = super()._bounds(model, question, rows, eta)
            return lower if self.limits[0] is None else lower.clip(self.limits[0]), upper
        mean, doubt = family.link.inverse(eta), doubt_of_fills(model, question)
        if not self.has_interval("prediction"):
            radius, low, high = (
                conformal_radius(model, question, mean),
                *map(family.link.inverse, (eta - doubt, eta + doubt)),
            )
            lower, upper = low - radius * np.sqrt(family.variance(low)), high + radius * np.sqrt(family.variance(high))
            return lower.clip(*family.limits), upper.clip(*family.limits)
        dispersion = np.full(len(mean), (self.sigma or 0) ** 2) / (1 if rows.weights is None else rows.weights)
        radius = np.hypot(self.radius(rows, "confidence", level), doubt)
        return family_bounds(family, critical_value(level, self.df), mean, dispersion, radius)

    def work(self, width: int, interval: bool) -> int:
        return width * width + QUANTILE_WORK * bool(self.family) if interval else self.coefficients.size

    def checks(self, model: FittedModel) -> Checks:
        encoder = model.encoder
        width, kind, classes = encoder.width, np.dtype(encoder.schema.dtype).kind, len(encoder.schema.target.levels)
        shape = (classes, width) if classes > 2 else (width,)
        yield "coefficients", is_array(self.coefficients, shape, kind) and is_array(self.means, (width,), kind)
        listed = (len(model.spec.plain_terms) - (not model.spec.intercept or bool(model.report.absorbed))) * (
            classes if classes > 2 else 1
        )
        yield "limits", self.limits == (None, None) or bool(model.spec.smooths and classes <= 2)
        yield "report", len(model.report.coefficients) == listed
        yield "family", self.family is None or (kind == "f" and (self.family.name == "binomial") == (classes > 0))
        if self.family:
            distributed = self.sigma is None or self.family.has_distribution
            yield "family", distributed and encoder.spec.is_plain_target and classes <= 2
        if self.root is not None:
            yield "covariance", is_array(self.root, (width, None), "f") and classes <= 2 and kind == "f"
            yield (
                "sigma",
                (self.df is None or self.df > 0)
                and bool(classes or self.family or model.conformal or self.sigma is not None),
            )
        if noise := self.noise:
            sound = noise.df > 0 and noise.leverage >= 0 and (noise.spread is None or noise.spread.is_sound())
            yield "noise", sound and kind == "f" and not (classes or self.family)
        if support := self.support:
            count = len(support.usual)
            limits = is_array(support.usual, (count,), "f") and support.estimable.shape == (count,)
            yield "support", limits and is_array(support.directions, (count, width), kind)
