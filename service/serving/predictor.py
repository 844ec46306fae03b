"""The one implementation of prediction. Every route decodes its input to a matrix and comes here."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.errors import Invalid, Notice, listed, quoted
from service.features.encoder import Encoded
from service.features.faults import RowFault
from service.features.schema import InputSchema
from service.model.estimator import Interval
from service.model.family_bounds import conformal_bounds, own_bounds
from service.model.fitted import FittedModel
from service.model.linear import Linear
from service.numerics.arrays import Array
from service.numerics.inference import critical_value
from service.numerics.metrics import log_probabilities
from service.serving.additive import Additive
from service.serving.planes import FEW_VALUES
from service.serving.ranges import GroupRanges, Ranges

_CHUNK_CELLS = 1 << 20
# A number in JSON, with the signs around it.
_FIGURE_BYTES = 24
_MOST_NAMED_FEATURES = 100


@dataclass(slots=True)
class Prediction:
    """The answers for some rows, in the target's own units."""

    values: Array
    """Numbers or, from a classifier, positions in `model.classes`."""
    probabilities: Array | None = None
    """rows × classes."""
    log_probabilities: Array | None = None
    """The same, from an estimator of log odds."""
    lower: Array | None = None
    upper: Array | None = None
    """From a classifier, bounds on the probability of the second class."""
    baseline: Array | None = None
    contributions: Array | None = None
    """rows × features. With `baseline` they add up to the prediction or, from a classifier, to its score."""
    extrapolated: Array | None = None
    """Which rows are unlike the training rows; None if there are none."""
    faults: list[RowFault] = field(default_factory=list)
    """The figures of these rows mean nothing."""
    warnings: list[Notice] = field(default_factory=list)
    times: Array | None = None
    """From a time series, the step that each row is for, as users write it."""


class Question(NamedTuple):
    """Some rows, ready for the estimator, and what is wanted for them beside the predictions."""

    values: Array
    weights: Array | None
    gaps: Array | None
    """Which of the values were filled in."""
    interval: Interval | None
    level: float
    explain: bool

    def take(self, rows: Array | slice) -> "Question":
        weights, gaps = (None if array is None else array[rows] for array in (self.weights, self.gaps))
        return self._replace(values=self.values[rows], weights=weights, gaps=gaps)


_FIGURES = ("values", "probabilities", "lower", "upper", "baseline", "contributions")


class Predictor:
    """A model made ready to answer: it fills gaps, warns, and takes the estimator's scores to the target's units.

    A time series and a grouped model need subclasses, so make one with `predictor_for`.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model, self.schema = model, model.schema
        features = model.schema.features
        self._ranged = np.array([feature.minimum is not None for feature in features], bool)
        self._ranges: Ranges | GroupRanges = Ranges(features)
        self._additive = Additive.of(model)
        self._fills = np.array([np.nan if f.fill is None else f.fill for f in features], model.schema.dtype)
        self._chunk_rows = max(_CHUNK_CELLS // model.encoder.width, 1)
        self._work = [model.estimator.work(model.encoder.width, interval) for interval in (False, True)]
        labels = [len(label.encode()) for label in model.classes]
        answer_bytes = (1 + len(labels)) * _FIGURE_BYTES + sum(labels) + max(labels, default=0)
        self._row_bytes = self._fills.nbytes + answer_bytes
        self._explanation_bytes = sum(len(name.encode()) + _FIGURE_BYTES for name in ["", *model.schema.names])
        # Models are loaded off the event loop, so this is the time for slow work.
        model.estimator.prepare()

    @cached_property
    def nbytes(self) -> int:
        """Roughly, with the Python objects of the report."""
        model, state = self.model, self.model.update_state
        parts = model.conformal, model.history, model.path, state, state and state.summary
        arrays = sum(getattr(value, "nbytes", 0) for part in parts if part for value in vars(part).values())
        arrays += self._ranges.nbytes + (model.groups.nbytes if model.groups else 0)
        levels = sum(len(feature.levels) for feature in self.schema.features)
        return 8_000 + 2_000 * len(model.report.coefficients) + 150 * levels + model.estimator.nbytes + arrays

    def inputs(self, interval: Interval | None) -> InputSchema:
        """What to read from each row: the `schema`, and perhaps one more value that a row may leave out.

        A prediction interval depends on the row's weight.
        """
        return self.schema.with_weights if interval == "prediction" and self.model.mean_weight else self.schema

    def row_cost(self, interval: bool, explain: bool) -> tuple[int, int]:
        """About how many multiplications a row takes, and how many bytes its values and its answer."""
        size = self._row_bytes + interval * 2 * _FIGURE_BYTES + explain * self._explanation_bytes
        return self._work[interval] or 1, size

    def check(self, interval: Interval | None, level: float, explain: bool) -> None:
        """Refuses what this model cannot give, whatever the rows."""
        model = self.model
        if explain and not model.estimator.explains:
            detail = f"A {model.report.solver} model has no coefficients to explain a prediction with."
            raise Invalid("no_explanation", detail)
        if interval is None or model.estimator.has_interval(interval):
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

    def offers(self, interval: Interval, level: float = 0.95) -> bool:
        try:
            self.check(interval, level, explain=False)
        except Invalid:
            return False
        return True

    def predict(
        self, values: Array, interval: Interval | None = None, level: float = 0.95, explain: bool = False
    ) -> Prediction:
        """`values` is rows × the features of `schema` or of `inputs`: finite, or NaN where the feature has a `fill`."""
        warnings: list[Notice] = []
        faults: list[RowFault] = []
        weights = gaps = outside = None
        if interval or explain:
            self.check(interval, level, explain)
            if interval == "prediction" and self.model.mean_weight:
                values, weights = self._split_weights(values, faults, warnings)
        if values.size > FEW_VALUES:
            values = np.asfortranarray(values)  # NumPy is slow along short rows.
        if not self._ranges.plainly_hold(values.real):
            values, gaps = self._filled(values, warnings)
            outside = self._outside(values, warnings)
        if not interval and not explain and (quick := self._quick(values)) is not None:
            return Prediction(quick, extrapolated=outside, warnings=warnings) if warnings else Prediction(quick)
        question = Question(values, weights, gaps, interval, level, explain)
        with np.errstate(all="ignore"):
            result = self._predict(question) if len(values) <= self._chunk_rows else self._in_chunks(question)
        hidden = result.extrapolated
        if hidden is not None and (outside is None or (hidden := hidden & ~outside).any()):
            message = (
                f"Row {hidden.argmax() + 1}: each feature is within its range, but no training row was near this "
                f"combination of them.{_in_all(hidden, 'are like that')}"
            )
            warnings.append(Notice("extrapolation", message))
        if outside is not None:
            result.extrapolated = outside if hidden is None else outside | hidden
        result.faults += faults + self._overflows(result, values)
        result.warnings = warnings
        return result

    def _quick(self, values: Array) -> Array | None:
        """The predictions without a design matrix, if the model allows it and no row needs a remark."""
        return self._additive.predict(values) if self._additive else None

    def target_ranges(self, values: Array) -> tuple[Array, Array]:
        """For each row, the least and the most that the target was in training; NaN where that is not known."""
        low, high = np.full((len(values), 2), [self.model.target.minimum, self.model.target.maximum], float).T
        return low, high

    def _fill_values(self, values: Array) -> Array:
        """This and the next are what training learned, for each row or once for all."""
        return self._fills

    def _mean_weights(self, values: Array) -> Array:
        return np.full(len(values), self.model.mean_weight)

    def _split_weights(self, values: Array, faults: list[RowFault], warnings: list[Notice]) -> tuple[Array, Array]:
        assert self.schema.weights
        name, count = self.schema.weights.name, len(self.schema.features)
        place = self.schema.places.get(name, count)
        weights = values[:, place].real if place < values.shape[1] else np.full(len(values), np.nan)
        faults += RowFault.where(weights < 0, "negative_weight", lambda _: f"the weight {quoted(name)} is negative.")
        if not (given := weights > 0).all():
            weights = np.where(given, weights, self._mean_weights(values))
            message = (
                f"Row {given.argmin() + 1} has no weight {quoted(name)}, so its interval is for the mean weight in "
                f"training, {weights[given.argmin()]:.6g}."
            )
            warnings.append(Notice("mean_weight", message))
        return values[:, :count], weights

    def _filled(self, values: Array, warnings: list[Notice]) -> tuple[Array, Array | None]:
        gaps = np.isnan(values)
        if not gaps.any():
            return values, None
        names = listed(self.schema.names[index] for index in np.flatnonzero(gaps.any(axis=0)))
        warnings.append(Notice("imputed", f"Missing values of {names} were filled in as in training."))
        return np.where(gaps, self._fill_values(values), values), gaps

    def _outside(self, values: Array, warnings: list[Notice]) -> Array | None:
        lowest, highest = self._ranges.of(values)
        places = np.flatnonzero(((values.real < lowest) | (values.real > highest)) & self._ranged)
        if not len(places):
            return None
        rows, (found, indices) = np.zeros(len(values), bool), np.divmod(places, values.shape[1])
        rows[found] = True
        # Each feature's first row, in the order in which they come.
        firsts = np.sort(np.unique(indices, return_index=True)[1]) if len(places) > 1 else np.zeros(1, np.intp)
        named, sentences = firsts[:_MOST_NAMED_FEATURES], []
        for row, index in zip(found[named].tolist(), indices[named].tolist(), strict=True):
            feature = self.schema.features[index]
            low, high = (feature.show(ends.item(row % len(ends), index)) for ends in (lowest, highest))
            sentences.append(f"Row {row + 1}: {quoted(feature.name)} is outside the training range, {low} to {high}.")
        if len(firsts) > len(named):
            sentences.append(f"So are {len(firsts) - len(named):,} more features.")
        warnings.append(Notice("extrapolation", " ".join(sentences) + _in_all(rows, "have a value outside its range")))
        return rows

    def _overflows(self, result: Prediction, values: Array) -> list[RowFault]:
        def describe(row: int) -> str:
            index = int(np.nan_to_num(np.abs(values[row])).argmax())
            name, size = quoted(self.schema.names[index]), abs(values[row, index])
            return f"{name} is so large ({size:.3g}) that the answer overflows."

        faults = []
        for figure in _FIGURES:
            array = getattr(result, figure)
            if array is not None and np.count_nonzero(finite := np.isfinite(array)) < array.size:
                faults += RowFault.where(~finite.reshape(len(array), -1).all(axis=1), "out_of_range", describe)
        return faults

    def _in_chunks(self, question: Question) -> Prediction:
        parts, faults, extrapolated = [], [], np.zeros(len(question.values), bool)
        for start in range(0, len(extrapolated), self._chunk_rows):
            rows = slice(start, start + self._chunk_rows)
            parts.append(part := self._predict(question.take(rows)))
            faults += [fault.among(np.arange(start, start + len(part.values))) for fault in part.faults]
            extrapolated[rows] = False if part.extrapolated is None else part.extrapolated
        result = parts[0]
        for name in (*_FIGURES, "log_probabilities"):
            if getattr(result, name) is not None:
                setattr(result, name, np.concatenate([getattr(part, name) for part in parts]))
        result.faults, result.extrapolated = faults, extrapolated if extrapolated.any() else None
        return result

    def _predict(self, question: Question) -> Prediction:
        values, weights, gaps, interval, level, explain = question
        model, estimator = self.model, self.model.estimator
        rows, faults = model.encoder.encode(values.T, len(values), weights)
        # The quick way where there is one, so that a row's last bit does not depend on what else was asked.
        eta = self._additive.linear_predictor(values) if self._additive else None
        if eta is None:
            eta = estimator.linear_predictor(rows, estimator.predict(rows))
        if not model.classes:
            result = Prediction(estimator.in_target_units(model.encoder, eta))
        elif estimator.gives_log_odds:
            probabilities = np.exp(logs := log_probabilities(eta))
            result = Prediction(probabilities.argmax(axis=0), probabilities.T, logs.T)
        else:
            result = Prediction(eta.argmax(axis=0), eta.T)
        undetermined, result.extrapolated = estimator.judge(rows)
        result.faults = faults + undetermined
        if interval == "prediction" and estimator.family:
            result.lower, result.upper = self._family_bounds(rows, gaps, result.values, level)
        elif interval:
            radius = self._radius(rows, gaps, interval, level)
            result.lower, result.upper = (
                1 / (1 + np.exp(-bound)) if model.classes else estimator.in_target_units(model.encoder, bound)
                for bound in (eta - radius, eta + radius)
            )
        if explain:
            self._explain(result, rows, eta)
        return result

    def _radius(self, rows: Encoded, gaps: Array | None, interval: Interval, level: float) -> Array:
        model = self.model
        if model.estimator.has_interval(interval):
            radius = model.estimator.interval(rows, interval, level)
        else:
            assert model.conformal
            radius = (model.conformal.radius(level) or 0.0) / np.sqrt(1.0 if rows.weights is None else rows.weights)
        return radius if gaps is None else np.hypot(radius, self._doubt(gaps, level))

    def _family_bounds(self, rows: Encoded, gaps: Array | None, mean: Array, level: float) -> tuple[Array, Array]:
        linear = self.model.estimator
        assert isinstance(linear, Linear)
        assert linear.family
        if linear.has_interval("prediction"):
            return own_bounds(linear, mean, self._radius(rows, gaps, "confidence", level), rows.weights, level)
        doubt = 0.0 if gaps is None else self._doubt(gaps, level)
        return conformal_bounds(linear.family, mean, self._radius(rows, None, "prediction", level), doubt)

    def _doubt(self, gaps: Array, level: float) -> Array:
        """A value that was filled in could have been anything that training saw."""
        model, spreads = self.model, self.model.fill_spreads
        if spreads is None:
            spreads = np.full(gaps.shape[1], ((model.target.maximum or 0) - (model.target.minimum or 0)) / 4)
        doubt: Array = critical_value(level, None) * np.sqrt(gaps @ spreads**2)
        return doubt

    def _explain(self, result: Prediction, rows: Encoded, eta: Array) -> None:
        model, estimator = self.model, self.model.estimator
        baseline, contributions = estimator.explain(rows, result.values if model.classes else None)
        baseline = baseline + model.spec.response.centre
        if model.spec.offset and rows.offset is not None:
            places = [self.schema.places[name] for name in model.spec.offset.expression.columns()]
            contributions[:, places] += rows.offset[:, None] / len(places)
        if not model.classes and (estimator.family or not model.spec.is_plain_target):
            # The way back is a curve, so the shares are scaled by its slope between the baseline and the row.
            end = np.where(np.abs(eta - baseline) > 1e-8, eta, baseline + 1e-8)
            start, baseline = baseline, estimator.in_target_units(model.encoder, baseline)
            contributions *= ((estimator.in_target_units(model.encoder, end) - baseline) / (end - start))[:, None]
        result.baseline, result.contributions = baseline, contributions


def _in_all(rows: Array, what: str) -> str:
    count = np.count_nonzero(rows)
    return f" In all, {count:,} rows {what}." if count > 1 else ""
