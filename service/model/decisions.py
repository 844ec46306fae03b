"""What a caller may have in place of a model's usual answer: a mean for a median, or a class at another threshold."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from service.errors import Invalid
from service.features.transforms import LOG_BASES
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction
from service.numerics.arrays import Array
from service.numerics.inference import critical_value

Estimate = Literal["median", "mean"]
EstimateField = Annotated[Estimate, Field(description="Under a transformed target, which of the two to answer.")]
ThresholdField = Annotated[
    float | None,
    Field(gt=0, lt=1, description="Of two classes, the probability above which the second, or 1, is answered."),
]


class Decision(NamedTuple):
    """The two choices. It changes a finished prediction, so the usual request pays nothing for it."""

    estimate: Estimate = "median"
    threshold: float | None = None

    def check(self, model: FittedModel) -> None:
        train = model.report.metrics.train  # Of those that predict numbers, only a fit to 0 and 1 has a Brier score.
        if self.threshold is not None and len(model.classes) != 2 and not (train and train.brier is not None):
            raise Invalid("no_threshold", "`threshold` is for two classes, or 0 and 1, which this model does not have.")
        if self.estimate == "mean":
            model.estimator.check_means(model)

    def apply(
        self, model: FittedModel, values: Array, result: Prediction, interval: Interval | None, level: float
    ) -> None:
        """Changes the `result` for these values, in place."""
        if self.threshold is not None and result.probabilities is not None:
            result.values = (result.probabilities[:, 1] > self.threshold).astype(np.intp)
        elif self.threshold is not None:
            result.values = np.heaviside(result.values - self.threshold, 0)
        if self.estimate == "median" or model.spec.is_plain_target:
            return
        groups = model.groups.keys.find(values.T[len(model.schema.inputs) : len(model.schema.features)], len(values))
        scale, shift, _, doubt, _ = (part[groups] for part in model.correction)
        result.values = scale * result.values + shift
        if result.baseline is not None and result.contributions is not None:
            result.baseline, result.contributions = (
                scale * result.baseline + shift,
                scale[:, None] * result.contributions,
            )
        if interval == "confidence" and result.lower is not None and result.upper is not None:
            # The scale is an estimate too.
            function = model.spec.response.expression.function
            slope = LOG_BASES.get(function, 0) * (result.values + (function == "log1p"))
            more = critical_value(level, None) * np.sqrt(doubt) * slope
            result.lower = result.values - np.hypot(result.values - scale * result.lower - shift, more)
            result.upper = result.values + np.hypot(scale * result.upper + shift - result.values, more)
