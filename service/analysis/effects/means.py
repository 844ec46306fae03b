"""One fit's mean prediction as a smooth function of its coefficients, which is all that the delta method needs."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from service.errors import Invalid, Notice
from service.features.binding import to_own_levels
from service.features.encoder import Encoded
from service.features.faults import IN_GROUP, RowFault
from service.features.transforms import LOG_BASES
from service.model.estimators.linear import Linear
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.tabular.table import Columns


class Curve(NamedTuple):
    """Some rows' means, and their first two derivatives in the linear predictor."""

    mean: Array
    """With more than two classes, classes × rows. Such a model has no covariance, and its derivatives are zero."""
    slope: Array
    bend: Array | None
    """None under a straight line."""


class Cell(NamedTuple):
    """Some rows that share their fit and their item of the answer."""

    columns: list[Array]
    """The fit's own features, with gaps filled."""
    counts: Array
    """How much each row counts."""
    actual: Array
    weights: Array | None


@dataclass
class Sums:
    """Some quantities summed over rows, with their gradients in one fit's coefficients. They add up over partitions."""

    values: Array
    """quantities × classes, of which a model without more than two has one."""
    gradients: Array
    """quantities × terms."""
    noise: float = 0.0
    """The variance of the sum of the rows' targets about their means."""
    taken: float = 0.0
    """What a sum of predictions under a logarithm is short of its positive part: any actual targets, and log1p's 1."""
    faults: dict[int, Notice] = field(default_factory=dict)
    """Why a quantity has no value."""

    def __add__(self, other: "Sums") -> "Sums":
        values, gradients = self.values + other.values, self.gradients + other.gradients
        return Sums(values, gradients, self.noise + other.noise, self.taken + other.taken, other.faults | self.faults)

    def note(self, quantity: int, faults: list[RowFault]) -> None:
        for fault in faults[:1]:
            self.faults.setdefault(quantity, Notice(fault.code, fault.describe(int(fault.rows[0]))))


class Means:
    """The fit of one of a model's groups (-1 for a new one), as the mean in the target's units or a probability."""

    def __init__(self, whole: FittedModel, group: int) -> None:
        self._whole, self.group, self.model = whole, group, whole.alone(group)
        model, estimator = self.model, self.model.estimator
        if not isinstance(estimator, Linear) or model.schema.is_complex:
            raise Invalid(
                "no_effects", f"Effects need real coefficients, which this model ({model.report.solver}) lacks."
            )
        self.linear = estimator
        link = estimator.family.link.name if estimator.family else model.spec.response.expression.function
        self._link = "logit" if model.classes else link
        plain = model.spec.is_plain_target
        correction = [1.0, 0, 0, 0, math.inf] if plain else [part.item(group) for part in whole.correction]
        self._scale, self._shift, self._spread, self._doubt, df = correction
        self.df = min(estimator.df or math.inf, df)

    def zeros(self, quantities: int) -> Sums:
        """The sums of no rows."""
        classes = len(self._whole.classes)
        sums = Sums(
            np.zeros((quantities, classes if classes > 2 else 1)), np.zeros((quantities, self.model.encoder.width))
        )
        if self.model.classes != self._whole.classes:
            sums.faults = dict.fromkeys(
                range(quantities), Notice("not_estimable", f"{IN_GROUP}some class never occurs.")
            )
        return sums

    def own_columns(self, columns: Columns) -> tuple[list[Array], list[RowFault]]:
        """From the whole model's features to this fit's own, with their gaps filled."""
        whole, own, faults = self._whole, list[Array](), list[RowFault]()
        for feature in self.model.schema.features:
            place = whole.schema.places[feature.name]
            column, levels = columns[place], whole.schema.features[place].levels
            if len(fills := whole.extent.fills):
                column = np.where(np.isnan(column), fills[place, self.group], column)
            if levels != feature.levels:
                faults += to_own_levels(column := column.copy(), levels, feature, IN_GROUP)
            own.append(column)
        return own, faults

    def encode(self, columns: Columns, count: int) -> tuple[Encoded, list[RowFault]]:
        """The rows, and the faults of those that the fit cannot answer."""
        rows, faults = self.model.encoder.encode(columns, count)
        return rows, faults + (
            self.linear.check_rows(rows)[0] if self.refuses_rows or self.model.report.absorbed else []
        )

    @cached_property
    def refuses_rows(self) -> bool:
        """Whether some terms always moved together, so that the fit cannot tell what one does alone."""
        return self.linear.support is not None and bool(np.isfinite(self.linear.support.estimable).any())

    def linear_predictor(self, rows: Encoded) -> Array:
        """Before any limits hold it back."""
        return replace(self.linear, limits=(None, None)).linear_predictor(rows, repeatable=False)

    def curve(self, eta: Array, offset: Array | None) -> Curve:
        if self.linear.limits == (None, None):
            return self._unlimited(eta)
        origin = self.model.spec.response.centre + (0 if offset is None else offset)
        scores = np.clip(eta - origin, *self.linear.limits)
        (mean, slope, bend), free = self._unlimited(scores + origin), scores == eta - origin
        return Curve(mean, slope * free, None if bend is None else bend * free)

    def _unlimited(self, eta: Array) -> Curve:
        if eta.ndim == 2:
            return Curve(scipy.special.softmax(eta, axis=0), np.zeros(eta.shape[1]), None)
        if self._link == "logit":
            mean = scipy.special.expit(eta)
            slope = mean * (1 - mean)
            return Curve(mean, slope, slope * (1 - 2 * mean))
        if base := LOG_BASES.get(self._link):
            grown = self._scale * np.exp(base * eta)
            return Curve(grown - (self._link == "log1p"), base * grown, base**2 * grown)
        if self._link == "sqrt":
            return Curve(eta.clip(0) ** 2 + self._shift, 2 * eta.clip(0), 2.0 * (eta > 0))
        return Curve(eta, np.ones(len(eta)), None)

    def noise(self, curve: Curve, weights: Array | None) -> Array:
        """The variance of each row's target about its mean; NaN where the fit says nothing of it."""
        model, family, train = self.model, self.linear.family, self.model.report.metrics.train
        if model.classes:
            return curve.slope  # p(1 - p)
        if not model.spec.is_plain_target:
            return np.asarray(self._spread * curve.slope**2)
        weight = (model.mean_weight or 1) if weights is None else weights
        shape = family.variance(curve.mean) if family else np.ones(len(curve.slope))
        if model.spec.smooths and self.linear.sigma is None and model.conformal:
            # The errors of rows left out: so flexible a fit makes its own residuals too small.
            return model.conformal.variance(curve.mean) * shape / weight
        variance = (self.linear.sigma or math.nan) ** 2
        if family:
            variance = train.dispersion if train and train.dispersion is not None else variance
        spread = self.linear.noise and self.linear.noise.spread
        return variance * (spread(curve.mean) ** 2 if spread else shape) / weight

    @cached_property
    def dependence(self) -> float:
        """How many times the variance of a long sum of errors exceeds that of independent ones: the design effect.

        Least squares shows it in the variance of its mean fitted value, if its errors are clustered or HAC.
        """
        model, linear, train = self.model, self.linear, self.model.report.metrics.train
        if linear.root is None or linear.family or not (linear.sigma and train and model.spec.intercept):
            return 1.0
        of_mean = float(np.sum((linear.means @ linear.root) ** 2))
        return max(of_mean * train.rows * (model.mean_weight or 1) / linear.sigma**2, 1.0)

    def shared(self, gradients: Array) -> Array:
        """quantities × k: how they move with the errors that all the model's groups share."""
        moves = self._whole.estimator.shared_errors(self._whole, self.group, self.model)
        return gradients[:, :0] if moves is None else gradients @ moves

    def variances(self, gradients: Array) -> Array:
        """Of the quantities that have these gradients; NaN without standard errors."""
        if self.linear.root is None:
            return np.full(len(gradients), np.nan)
        if self.model.report.absorbed:
            # The effects have no covariance. They hold the mean of the fitted values, whatever the coefficients are.
            gradients = gradients - gradients[:, :1] * self.linear.means
        return np.asarray(np.sum((gradients @ self.linear.root) ** 2, axis=1) + self._doubt * gradients[:, 0] ** 2)
