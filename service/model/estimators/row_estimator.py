"""The estimators that answer each row from its own terms, and their way from a score to the target's units."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import scipy

from service.errors import Invalid
from service.features.encoder import Encoded, Encoder
from service.features.faults import RowFault, faulty_rows
from service.features.schema import InputSchema
from service.model.estimators.base import Estimator
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction, Question
from service.numerics.arrays import Array
from service.numerics.classification import log_probabilities
from service.numerics.families import Family
from service.numerics.inference import critical_value

QUANTILE_WORK = 20_000
"""What a family's two quantiles cost, in multiplications."""


class RowEstimator(Estimator):
    """An estimator that gives encoded rows a score: the linear predictor, less the target's centre and any offset."""

    explains: ClassVar[bool] = False

    @abstractmethod
    def scores(self, rows: Encoded, repeatable: bool = True) -> Array:
        """A score for each row or, with more than two classes, classes × rows.

        With `repeatable`, a row's last bit does not depend on the rows around it.
        """

    def has_interval(self, kind: Interval) -> bool:
        return False

    def radius(self, rows: Encoded, kind: Interval, level: float) -> Array:
        """How far the bounds lie on either side of each score, where it `has_interval`."""
        raise NotImplementedError

    def explain(self, rows: Encoded, classes: Array | None) -> tuple[Array, Array]:
        """Each row's baseline, and rows × features of contributions, which add up to its score for that class."""
        raise NotImplementedError

    def check_rows(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        """The rows that it cannot answer, and which are unlike the training rows though each feature is in range."""
        return [], None

    def linear_predictor(self, rows: Encoded, repeatable: bool = True) -> Array:
        eta: Array = self.scores(rows, repeatable) + rows.encoder.spec.response.centre
        return eta if rows.offset is None else eta + rows.offset

    def in_target_units(self, encoder: Encoder, eta: Array) -> Array:
        """The linear predictor taken back through the link, or through the function that the target is under."""
        return self.family.link.inverse(eta) if self.family else encoder.inverse_response(eta)

    def inputs(self, model: FittedModel, interval: Interval | None) -> InputSchema:
        """A prediction interval depends on the row's weight."""
        return model.schema.with_weights if interval == "prediction" and model.mean_weight else model.schema

    def check_question(self, model: FittedModel, interval: Interval | None, level: float, explain: bool) -> None:
        if explain and not self.explains:
            detail = f"A {model.report.solver} model has no coefficients to explain a prediction with."
            raise Invalid("no_explanation", detail)
        if interval is None or self.has_interval(interval):
            return
        if model.classes or model.schema.is_complex:
            advice = "Only real-valued regression has them, and unpenalised two-class logistic has `confidence`."
        elif interval == "confidence":
            needs = "They need least squares or a family, with more rows than terms and no penalty or `absorb`."
            advice = model.report.why_no_standard_errors() or needs
        elif model.conformal is None:
            advice = 'Fit it with `validation`, such as {"holdout": 0.2}, to get them from held-out residuals.'
        elif model.conformal.radius(level) is None:
            advice = f"{model.conformal.count} held-out rows are too few for level {level}. Hold out more, or lower it."
        else:
            return
        raise Invalid("no_interval", f"This model ({model.report.solver}) has no {interval} intervals. {advice}")

    def check_means(self, model: FittedModel) -> None:
        _ = model.spec.is_plain_target or model.correction

    def answer(self, model: FittedModel, question: Question) -> Prediction:
        rows, faults = self._encoded(model, question)
        rows.groups = question.groups
        eta = self._eta(model, question, rows)
        result = self._predicted(model, eta)
        undetermined, result.extrapolated = self.check_rows(rows)
        result.faults = faults + undetermined
        if question.interval:
            result.lower, result.upper = self._bounds(model, question, rows, eta)
        if question.explain:
            self._explain(model, result, rows, eta)
        if question.actual is not None and not model.classes:
            self._add_residuals(model, result, question.actual, eta, self._family_of(question.groups))
        return result

    def _encoded(self, model: FittedModel, question: Question) -> tuple[Encoded, list[RowFault]]:
        return model.encoder.encode(question.values.T, len(question.values), question.weights)

    def _doubt(self, model: FittedModel, question: Question) -> Array:
        return doubt_of_fills(model, question)

    def _predicted(self, model: FittedModel, eta: Array) -> Prediction:
        if not model.classes:
            return Prediction(self.in_target_units(model.encoder, eta))
        if not self.gives_log_odds:
            return Prediction(eta.argmax(axis=0), eta.T)
        probabilities = np.exp(logs := log_probabilities(eta))
        return Prediction(probabilities.argmax(axis=0), probabilities.T, logs.T)

    def _eta(self, model: FittedModel, question: Question, rows: Encoded) -> Array:
        """The linear predictor, to the same last bit as by the shortcut."""
        return self.linear_predictor(rows)

    def _bounds(self, model: FittedModel, question: Question, rows: Encoded, eta: Array) -> tuple[Array, Array]:
        assert question.interval
        if self.has_interval(question.interval):
            radius = self.radius(rows, question.interval, question.level)
        else:
            radius = conformal_radius(model, question, self.in_target_units(model.encoder, eta))
        if question.gaps is not None:
            radius = np.hypot(radius, self._doubt(model, question))
        if model.classes:
            return 1 / (1 + np.exp(radius - eta)), 1 / (1 + np.exp(-eta - radius))
        return self.in_target_units(model.encoder, eta - radius), self.in_target_units(model.encoder, eta + radius)

    def _explain(self, model: FittedModel, result: Prediction, rows: Encoded, eta: Array) -> None:
        baseline, contributions = self.explain(rows, result.values if model.classes else None)
        baseline = baseline + model.spec.response.centre
        if model.spec.offset and rows.offset is not None:
            places = [model.schema.places[name] for name in model.spec.offset.expression.columns()]
            contributions[:, places] += rows.offset[:, None] / len(places)
        if not model.classes and (self.family or not model.spec.is_plain_target):
            # The way back is a curve, so the shares are scaled by its slope between the baseline and the row.
            end = np.where(np.abs(eta - baseline) > 1e-8, eta, baseline + 1e-8)
            start, baseline = baseline, self.in_target_units(model.encoder, baseline)
            contributions *= ((self.in_target_units(model.encoder, end) - baseline) / (end - start))[:, None]
        result.baseline, result.contributions = baseline, contributions

    def _family_of(self, groups: Array) -> Family | None:
        return self.family

    def _add_residuals(
        self, model: FittedModel, result: Prediction, actual: Array, eta: Array, family: Family | None
    ) -> None:
        if family:
            result.residuals = (actual - result.values) / np.sqrt(family.variance(result.values))
            result.deviances = family.deviance(actual, result.values)
        else:
            response, undefined = model.encoder.response(actual)
            result.residuals = response - eta
            result.residuals[faulty_rows(undefined, len(actual))] = np.inf


def family_bounds(family: Family, critical: Any, mean: Array, dispersion: Array, radius: Array) -> tuple[Array, Array]:
    """A family's prediction interval. The linear predictor's own has this `radius`, of `critical` standard errors."""
    # An estimated dispersion widens the tails as it does Student's.
    tail, variance = np.maximum(scipy.special.ndtr(-critical), 1e-15), (radius / critical) ** 2
    return family.quantile(tail, mean, dispersion, variance), family.quantile(1 - tail, mean, dispersion, variance)


def conformal_radius(model: FittedModel, question: Question, predicted: Array) -> Array:
    """The bound on a residual that the held-out ones give, for each row's prediction and weight."""
    assert model.conformal
    radius = (model.conformal.radius(question.level) or 0.0) * (
        spread(predicted) if (spread := model.conformal.spread) else 1
    )
    return np.asarray(radius / np.sqrt(1.0 if question.weights is None else question.weights))


def fill_spreads(encoder: Encoder, slopes: Array, covariances: Array) -> Array:
    """features × groups: how far each one's terms move a fit, from the slopes and the terms' covariances by group."""
    variances = []
    for has in encoder.by_feature(np.eye(encoder.width))[1:].T:
        terms = np.flatnonzero(has)
        variances.append(
            np.einsum("ig,ijg,jg->g", slopes[terms].conj(), covariances[np.ix_(terms, terms)], slopes[terms])
        )
    return np.asarray(np.sqrt(np.abs(variances)))


def doubt_of_fills(model: FittedModel, question: Question) -> Array:
    """What the values that were filled in add to an interval: each could have been anything that training saw."""
    if question.gaps is None:
        return np.zeros(1)
    spreads = model.fill_spreads
    if spreads is None:
        spreads = np.full(question.gaps.shape[1], ((model.target.maximum or 0) - (model.target.minimum or 0)) / 4)
    doubt: Array = critical_value(question.level, None) * np.sqrt(question.gaps @ spreads**2)
    return doubt
