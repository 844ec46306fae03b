"""The one implementation of prediction. Every route decodes its input to a matrix and comes here."""

from dataclasses import dataclass, field
from functools import cached_property
from operator import le
from typing import Literal, NamedTuple

import numpy as np

from service.errors import Invalid, Notice, listed, quoted
from service.model.fitted import FittedModel, Linear
from service.numerics.arrays import Array
from service.numerics.design import Design
from service.numerics.inference import critical_value
from service.numerics.metrics import log_probabilities

Interval = Literal["prediction", "confidence"]

_CHUNK_CELLS = 1 << 20
# Multiplications that take a few milliseconds: more would hold up other requests.
_SLOW_WORK = 5_000_000
# Sums of products of numbers below this cannot overflow.
_TAME = 1e140


@dataclass(slots=True)
class Prediction:
    values: Array
    """Numbers or, from a classifier, positions in `model.classes`."""
    probabilities: Array | None = None
    """rows × classes."""
    lower: Array | None = None
    upper: Array | None = None
    """From a classifier, bounds on the probability of the second class."""
    baseline: Array | None = None
    contributions: Array | None = None
    """rows × features. With `baseline` they add up to the prediction or, from a classifier, to its score."""
    overflowed: Array | None = None
    """Which rows have no finite answer; None if all have one."""
    warnings: list[Notice] = field(default_factory=list)


_PER_ROW = ("values", "probabilities", "lower", "upper", "baseline", "contributions")


class _Plane(NamedTuple):
    """A regression whose terms are just its features, which needs no design matrix."""

    centres: Array
    slopes: Array
    height: Array

    @staticmethod
    def of(model: FittedModel) -> "_Plane | None":
        encoder, linear = model.encoder, model.linear
        if linear is None or model.classes or encoder.is_complex or np.abs(linear.coefficients).max() > _TAME:
            return None
        if encoder.plain_shifts is None:
            return None
        return _Plane(encoder.plain_shifts.T, linear.coefficients[1:], linear.coefficients[:1] + model.target.centre)

    def at(self, values: Array) -> Array:
        # Each row is summed alone, so its last bit does not depend on the rows around it.
        if len(values) == 1:
            sums = (values - self.centres).dot(self.slopes)
        else:
            sums = np.vecdot(np.subtract(values, self.centres, order="C"), self.slopes)
        heights: Array = sums + self.height
        return heights


class Predictor:
    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.features = features = model.encoder.features
        self.names = [feature.name for feature in features]
        self.name_set = frozenset(self.names)
        self.dtype = model.encoder.dtype
        self.all_numbers = all(feature.type == "number" for feature in features) and not model.encoder.is_complex
        self._ranged = np.array([feature.minimum is not None for feature in features])
        self._lowest = np.array([[-_TAME if f.minimum is None else f.minimum for f in features]])
        self._highest = np.array([[_TAME if f.maximum is None else f.maximum for f in features]])
        self._bounds = self._lowest[0].tolist(), self._highest[0].tolist()
        self._plane = _Plane.of(model)
        # Models are loaded off the event loop, so this is the time to build a search tree.
        self._places = model.neighbours and model.neighbours.places
        self._fills = np.array([np.nan if f.fill is None else f.fill for f in features], self.dtype)
        self._chunk_rows = max(_CHUNK_CELLS // len(model.encoder.terms), 1)

    @cached_property
    def nbytes(self) -> int:
        """Roughly, with the Python objects of the report."""
        model = self.model
        parts = model.linear, model.neighbours, model.conformal, model.history, model.path
        summary = model.memory and model.memory.summary
        arrays = (value for part in (*parts, summary) if part for value in vars(part).values())
        tree = 3 * model.neighbours.points.nbytes if model.neighbours else 0
        return 8_000 + 2_000 * len(model.report.coefficients) + tree + sum(getattr(a, "nbytes", 0) for a in arrays)

    def is_slow(self, rows: int, interval: bool) -> bool:
        width, neighbours = len(self.model.encoder.terms), self.model.neighbours
        return rows * (neighbours.points.size if neighbours else width * width if interval else width) > _SLOW_WORK

    def check(self, interval: Interval | None, level: float, explain: bool) -> None:
        """Refuses what this model cannot give, whatever the rows."""
        model, linear = self.model, self.model.linear
        if explain and linear is None:
            raise Invalid("no_explanation", "A knn model has no coefficients to explain a prediction with.")
        if interval is None:
            return
        has_formula = linear is not None and linear.root is not None
        if model.classes or model.encoder.is_complex:
            if has_formula and interval == "confidence":
                return
            advice = "Only real-valued regression has them, and unpenalised two-class logistic has `confidence`."
        elif has_formula:
            return
        elif interval == "confidence":
            advice = "They need a least-squares fit with more rows than terms."
        elif model.conformal is None:
            advice = 'Fit it with `validation`, such as {"holdout": 0.2}, to get them from held-out residuals.'
        elif model.conformal.radius(level) is None:
            advice = f"{model.conformal.count} held-out rows are too few for level {level}. Hold out more, or lower it."
        else:
            return
        raise Invalid("no_interval", f"This model ({model.report.solver}) has no {interval} intervals. {advice}")

    def predict(
        self, values: Array, interval: Interval | None = None, level: float = 0.95, explain: bool = False
    ) -> Prediction:
        """`values` is rows × features, of `dtype`: finite, or NaN where the feature has a `fill`."""
        if interval or explain:
            self.check(interval, level, explain)
        warnings: list[Notice] = []
        if not self._within_range(values.real):
            values = self._unusual(values, warnings)
        elif self._plane and not interval and not explain:
            return Prediction(self._plane.at(values))
        with np.errstate(all="ignore"):
            if len(values) <= self._chunk_rows:
                result = self._predict(values, interval, level, explain)
            else:
                starts = range(0, len(values), self._chunk_rows)
                parts = [self._predict(values[at : at + self._chunk_rows], interval, level, explain) for at in starts]
                result = _joined(parts)
        result.warnings = warnings
        for name in _PER_ROW:
            array = getattr(result, name)
            if array is not None and not np.isfinite(array).all():
                bad = ~np.isfinite(array).reshape(len(array), -1).all(axis=1)
                result.overflowed = bad if result.overflowed is None else result.overflowed | bad
        return result

    def overflow(self, row: Array, place: str) -> Invalid:
        """The error for a row that `Prediction.overflowed` marks."""
        index = int(np.nan_to_num(np.abs(row)).argmax())
        name, value = quoted(self.features[index].name), abs(row[index])
        return Invalid("out_of_range", f"{place}: {name} is so large ({value:.3g}) that the answer overflows.")

    def _within_range(self, values: Array) -> bool:
        if len(values) == 1:  # For one row, each call of NumPy costs more than the whole loop.
            (row,), (lowest, highest) = values.tolist(), self._bounds
            return all(map(le, lowest, row)) and all(map(le, row, highest))
        inside = np.count_nonzero(values >= self._lowest) + np.count_nonzero(values <= self._highest)
        return bool(inside == 2 * values.size)

    def _unusual(self, values: Array, warnings: list[Notice]) -> Array:
        gaps = np.isnan(values)
        if gaps.any():
            values = np.where(gaps, self._fills, values)
            names = listed(self.features[index].name for index in np.flatnonzero(gaps.any(axis=0)))
            warnings.append(Notice("imputed", f"Missing values of {names} were filled in as in training."))
        outside = ((values.real < self._lowest) | (values.real > self._highest)) & self._ranged
        if count := int(np.count_nonzero(outside.any(axis=1))):
            row, index = divmod(int(outside.argmax()), len(self.features))
            feature = self.features[index]
            low, high = feature.show(self._lowest[0, index]), feature.show(self._highest[0, index])
            more = f" In all, {count:,} rows have a value outside its range." if count > 1 else ""
            message = f"Row {row + 1}: {quoted(feature.name)} is outside the training range, {low} to {high}.{more}"
            warnings.append(Notice("extrapolation", message))
        return values

    def _predict(self, values: Array, interval: Interval | None, level: float, explain: bool) -> Prediction:
        model, linear = self.model, self.model.linear
        if self._plane and not interval and not explain:
            return Prediction(self._plane.at(values))
        design = model.encoder.design(values.T, len(values))
        if not model.classes:
            result = Prediction(self._plane.at(values) if self._plane else self._scores(design) + model.target.centre)
        else:
            scores = self._scores(design)
            probabilities = scores if linear is None else np.exp(log_probabilities(scores))
            result = Prediction(probabilities.argmax(axis=0), probabilities.T)
        if interval:
            radius = self._radius(design, interval, level)
            middle = scores if model.classes else result.values
            result.lower, result.upper = middle - radius, middle + radius
            if model.classes:
                result.lower, result.upper = (1 / (1 + np.exp(-bound)) for bound in (result.lower, result.upper))
        if explain and linear:
            self._explain(result, linear, design)
        return result

    def _scores(self, design: Design) -> Array:
        model = self.model
        if model.linear is None:
            assert model.neighbours
            return model.neighbours.predict(design.matrix())
        scores = design.times(model.linear.coefficients, repeatable=True)
        return scores if len(model.classes) > 2 else scores.reshape(-1)

    def _radius(self, design: Design, interval: Interval, level: float) -> Array | float:
        linear = self.model.linear
        if linear is None or linear.root is None:
            return (self.model.conformal and self.model.conformal.radius(level)) or 0.0
        spread = design.times(linear.root.T)
        variance = np.einsum("ij,ij->j", spread, spread)
        if interval == "prediction":
            variance += (linear.sigma or 0) ** 2
        radius: Array = critical_value(level, linear.df) * np.sqrt(variance)
        return radius

    def _explain(self, result: Prediction, linear: Linear, design: Design) -> None:
        # With more than two classes, each row explains the score of the class that it was given.
        coefficients = linear.coefficients[result.values] if linear.coefficients.ndim == 2 else linear.coefficients
        effects = (design.matrix().T - linear.means) * coefficients
        result.contributions = np.zeros((design.rows, len(self.features)), self.dtype)
        terms, features, shares = self._shares
        np.add.at(result.contributions.T, features, (effects[:, terms] * shares).T)
        result.baseline = np.full(design.rows, coefficients @ linear.means + self.model.target.centre)

    @cached_property
    def _shares(self) -> tuple[Array, ...]:
        """Each term's effect goes to its features in equal parts."""
        terms = self.model.encoder.terms
        shares = [(at, factor.feature, 1 / len(term)) for at, term in enumerate(terms) for factor in term]
        return tuple(np.array([share[part] for share in shares], kind) for part, kind in enumerate((int, int, float)))


def _joined(parts: list[Prediction]) -> Prediction:
    result = parts[0]
    for name in _PER_ROW:
        if getattr(result, name) is not None:
            setattr(result, name, np.concatenate([getattr(part, name) for part in parts]))
    return result
