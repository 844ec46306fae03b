"""The estimator of a regression with `group_by`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, get_args

import numpy as np

from service.errors import Invalid
from service.features.binding import to_own_levels
from service.features.encoder import Encoded
from service.features.faults import IN_GROUP, RowFault, unseen_levels
from service.features.spec import Effect, Variable
from service.model.checks import Checks, is_sound_conformal
from service.model.estimators.alone import from_stack
from service.model.estimators.base import Estimator, Shortcut
from service.model.estimators.borrowing import borrowed_errors
from service.model.estimators.planes import GroupPlanes, Planes
from service.model.estimators.regression import QUANTILE_WORK, RowEstimator, family_bounds
from service.model.estimators.stack import Stack, level_starts, own_terms
from service.model.extent import Extent
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction, Question
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.inference import Conformal, critical_value, critical_values
from service.numerics.spread import Spread

# So many bytes of members are kept decoded. Each takes about this much, and twice what it takes stored.
_LOADED_BYTES, _MEMBER_BYTES = 60_000_000, 30_000


@dataclass(frozen=True)
class Grouped(RowEstimator):
    """A fit for each group. The usual ones are in the `stack`, and are answered together.

    The others are `members`: whole models with their own encoders, each of which is asked about its own rows.
    """

    explains: ClassVar[bool] = True

    effects: tuple[Effect, ...]
    """As they were asked for. With a stack, the model's own spec has every level of each."""
    stack: Stack
    stacked: Array
    """Whether each group's fit is in the stack."""
    members: dict[int, bytes]
    """By group, each as it would be stored alone, less its coefficients' report."""
    ranges: Array
    fills: Array
    mean_weights: Array
    """These three are the model's `Extent`."""
    intervals: tuple[Interval, ...]
    """The kinds that any group has."""
    common: Stack | None = None
    """With `pool`: the fit of a new group, as a stack of one."""
    family: Family | None = None
    """Of the stack."""
    conformals: dict[int, Conformal] = field(default_factory=dict)
    """The held-out residuals of the stacked groups that have no prediction intervals of their own."""
    spreads: dict[int, Spread] = field(default_factory=dict)
    """Under HC3 errors, those of the stacked groups whose errors vary with the prediction."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def shared_errors(self, model: FittedModel, group: int, own: FittedModel) -> Array | None:
        if self.common is None:
            return None
        terms = np.flatnonzero(own_terms(model.spec, self.effects, self.stack.seen[:, [group]]))
        return borrowed_errors(self.stack, self.common, group, terms, own.encoder)

    def extent(self, model: FittedModel) -> Extent:
        """Pooled groups have all learned from all the rows."""
        whole = np.broadcast_to(Extent.of(model.schema, None).ranges, self.ranges.shape)
        return Extent(whole if self.common else self.ranges, self.fills, self.mean_weights)

    def alone(self, model: FittedModel, group: int) -> FittedModel:
        return model.standing_alone(group, self._own_model(model, group))

    def answer(self, model: FittedModel, question: Question) -> Prediction:
        groups, count = question.groups, len(question.groups)
        # A group's explanations may go by its own centres, which the stack's terms lack.
        together = self.stacked[groups] & (groups >= 0) & (not (question.explain and len(self.stack.centres)))
        if question.interval == "prediction" and self.conformals:
            together &= ~self._is_calibrated[groups]
        if count and together.all():
            return self._of_stack(model, question)
        parts = [(groups[:0], _blank(model, question.take(slice(0))))]
        for group, rows in _by_group(groups, ~together & ~model.groups.failed(groups) & (groups >= 0)):
            parts.append((rows, _ask_alone(model, self._own_model(model, group), question.take(rows))))
        if len(rows := np.flatnonzero(together)):
            parts.append((rows, self._of_stack(model, question.take(rows))))
        if self.common and len(rows := np.flatnonzero(groups < 0)):
            common = replace(self, stack=self.common, stacked=np.ones(1, bool), common=None)
            new = question.take(rows)._replace(groups=np.zeros_like(rows))
            if question.explain and len(self.stack.centres):
                parts.append((rows, _ask_alone(model, from_stack(model, common, 0), new)))
            else:
                parts.append((rows, common._of_stack(model, new)))
        return Prediction.gathered(parts, count)

    def scores(self, rows: Encoded, repeatable: bool = True) -> Array:
        return self.stack.predict(rows.design.matrix()[1:], rows.groups)

    def has_interval(self, kind: Interval) -> bool:
        return kind in self.intervals

    def radius(self, rows: Encoded, kind: Interval, level: float) -> Array:
        weights = rows.weights
        if kind == "prediction" and self.spreads:
            predicted = self.in_target_units(rows.encoder, self.linear_predictor(rows))
            weights = np.ones(len(predicted)) if weights is None else weights.copy()
            for group, some in _by_group(rows.groups, self._is_uneven[rows.groups]):
                weights[some] /= self.spreads[group](predicted[some]) ** 2
        return self.stack.radius(rows.design.matrix()[1:], rows.groups, weights, kind, level)

    def explain(self, rows: Encoded, classes: Array | None) -> tuple[Array, Array]:
        effects, means = np.zeros((rows.design.width, rows.design.rows)), self.stack.sums.means[:-1, rows.groups]
        effects[1:] = (rows.design.matrix()[1:] - means) * self.stack.slopes.take(rows.groups, axis=1)
        return self.stack.predict(means, rows.groups), rows.encoder.by_feature(effects)

    def check_rows(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        groups, spec, faults = rows.groups, rows.encoder.spec, []
        if not self._sees_every_level:
            values = rows.encoder.variables(rows.columns, len(groups)).values
            for variable, start, column in zip(spec.variables, level_starts(spec), values, strict=False):
                if variable.levels:
                    faults += _unseen(variable, self.stack.seen[start:], column, groups)
        if not len(self.stack.directions):
            return faults, None
        return faults, self.stack.distances(rows.design.matrix()[1:], groups) > self.stack.usual.take(groups)

    def shortcut(self, model: FittedModel) -> Shortcut | None:
        encoder, spec, stack = model.encoder, model.spec, self.stack
        inputs = [feature.name for feature in model.schema.inputs]
        direct = inputs == [variable.name for variable in spec.variables if encoder.is_feature(variable)]
        plain = encoder.plain_shifts is not None and spec.is_plain_target and spec.offset is None and not self.family
        if not (direct and plain and self.stacked.any() and len(inputs) == len(spec.variables) == len(stack.slopes)):
            return None
        fits = Planes(np.where(self.stacked, stack.origins[-1], np.nan), stack.slopes, stack.origins[:-1])
        zeros, means = np.zeros(len(self.stacked)), stack.sums.means[:-1]
        return GroupPlanes(fits, [Planes(zeros, direction / stack.usual, means) for direction in stack.directions])

    def prepare(self) -> None:
        _ = self.stack.estimates or self.stack.is_wide or self.stack.inverse, self.stack.usual

    def work(self, width: int, interval: bool) -> int:
        """A row may have to load its member, or to factor its group."""
        if interval and self.stack.is_wide and not self.stack.estimates:
            return width**3 // 2 + 50_000
        if self.members or (interval and self.conformals):
            return 500_000
        return 10 * width * width + QUANTILE_WORK * bool(self.family) if interval else 10 * width

    @property
    def nbytes(self) -> int:
        stored = sum(map(len, self.members.values())) + 150 * len(self.members) + 700 * len(self.spreads)
        stored += sum(600 + 2 * conformal.sizes.nbytes for conformal in self.conformals.values())
        loaded = _MEMBER_BYTES * (len(self.members) + len(self.conformals)) + 2 * stored
        return self.stack.nbytes + stored + min(loaded, _LOADED_BYTES)

    def checks(self, model: FittedModel) -> Checks:
        size, spec, inputs = len(model.groups), model.spec, model.schema.inputs
        bare = [[part[:2] for part in effect] for effect in (*self.effects, *spec.effects)]
        yield "terms", bare[: len(self.effects)] == bare[len(self.effects) :]
        yield from self.stack.checks(spec, size)
        yield "groups", self.stacked.shape == (size,) and self.stacked.dtype == bool
        yield "groups", sorted([*model.groups.failures, *self.members]) == np.flatnonzero(~self.stacked).tolist()
        train = model.results.metrics.get("train")
        yield (
            "groups",
            train is not None and bool(((train["rows"] > 0) & (self.stack.sums.weight > 0))[self.stacked].all()),
        )
        classes = 2 if self.family and self.family.name == "binomial" else 0
        yield (
            "stack",
            not self.stacked.any()
            or (len(self.stack.slopes) == model.encoder.width - 1 and len(model.classes) == classes),
        )
        if self.family:
            yield "family", spec.is_plain_target and self.stack.estimates is not None
            yield "family", self.family.has_distribution or not self.stack.sigmas.any()
        yield "stack", bool(self.stack.estimates or np.isfinite(self.stack.inverse[..., self.stacked]).all())
        for group, conformal in self.conformals.items():
            yield "residuals", group < size and bool(self.stacked[group]) and is_sound_conformal(conformal)
        yield "noise", all(spread.is_sound() for spread in self.spreads.values())
        yield "groups", model.groups.takes_new == bool(self.common)
        if self.common:
            yield from self.common.checks(spec, 1)
            yield "stack", len(self.common.slopes) == len(self.stack.slopes) and self.common.sums.weight.item() > 0
            yield "stack", bool(self.common.estimates) and not self.fills.size
        shapes = (2, len(inputs) + 1, size), (len(inputs) if self.fills.size else 0, size), (size,)
        for array, shape in zip((self.ranges, self.fills, self.mean_weights), shapes, strict=True):
            yield "ranges", array.shape == shape and array.dtype == float
        for feature, fills in zip(inputs, self.fills, strict=False):
            yield "fills", not feature.levels or bool(np.isin(fills, np.arange(len(feature.levels))).all())

    def _family_of(self, groups: Array) -> Family | None:
        return self.family and self.stack.family_of(self.family, groups)

    def _bounds(self, model: FittedModel, question: Question, rows: Encoded, eta: Array) -> tuple[Array, Array]:
        family, groups, level = self._family_of(question.groups), question.groups, question.level
        if family is None or question.interval != "prediction":
            return super()._bounds(model, question, rows, eta)
        lacking = self._lacking["prediction"][groups]
        if lacking.all():
            return np.zeros(len(eta)), np.zeros(len(eta))
        critical = (
            critical_values(level, self.stack.df[groups])
            if family.estimates_dispersion
            else critical_value(level, None)
        )
        dispersion = self.stack.sigmas[groups] ** 2 / (1 if rows.weights is None else rows.weights)
        variance = (self.radius(rows, "confidence", level) / critical) ** 2
        # A row without a mean costs no search for its quantiles.
        return family_bounds(
            family, critical, np.where(lacking, np.nan, family.link.inverse(eta)), dispersion, variance
        )

    def _of_stack(self, model: FittedModel, question: Question) -> Prediction:
        result = super().answer(model, question._replace(gaps=None))
        if question.interval:
            reason = "a fit without them, and no held-out rows" if self.stack.estimates else "no more rows than terms"
            detail, lacking = f"its group has no such intervals: it has {reason}.", self._lacking[question.interval]
            result.faults[:0] = RowFault.where(lacking[question.groups], "no_interval", lambda _: detail)
        return result

    def _own_model(self, model: FittedModel, group: int) -> FittedModel:
        from service.model.storage.codec import decode  # The stored format knows this class in turn.

        if group not in self.members and group not in self.conformals:
            return from_stack(model, self, group)
        if (member := self._loaded.get(group)) is None:
            stored = self.members.get(group, b"")
            if len(self._loaded) * (_MEMBER_BYTES + 2 * len(stored)) >= _LOADED_BYTES:
                self._loaded.clear()
            member = self._loaded[group] = decode(stored) if stored else from_stack(model, self, group)
        return member

    @cached_property
    def _loaded(self) -> dict[int, FittedModel]:
        return {}

    @cached_property
    def _lacking(self) -> dict[Interval, Array]:
        return {kind: ~self.stack.offers(kind, self.family) for kind in get_args(Interval)}

    @cached_property
    def _is_calibrated(self) -> Array:
        return np.isin(np.arange(len(self.stacked)), list(self.conformals))

    @cached_property
    def _is_uneven(self) -> Array:
        return np.isin(np.arange(len(self.stacked)), list(self.spreads))

    @cached_property
    def _sees_every_level(self) -> bool:
        return bool(self.stack.seen[:, self.stacked].all())


def _by_group(groups: Array, wanted: Array) -> Iterator[tuple[int, Array]]:
    """Each group among the `wanted` rows, with its rows."""
    rows = np.flatnonzero(wanted)
    rows = rows[groups[rows].argsort(stable=True)]
    for own in np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1) if len(rows) else ():
        yield int(groups[own[0]]), own


def _unseen(variable: Variable, seen: Array, codes: Array, groups: Array) -> list[RowFault]:
    def known(row: int) -> list[str]:
        return list(compress(variable.levels, seen[:, groups[row]]))

    return unseen_levels(~seen[codes.astype(np.intp), groups], variable.name, codes, variable.levels, known, IN_GROUP)


def _blank(model: FittedModel, question: Question) -> Prediction:
    """An answer of zeros, with every array that the question asks for."""
    rows, classes = len(question.values), len(model.classes)
    result = Prediction(np.zeros(rows, np.intp if classes else np.float64))
    if classes:
        result.probabilities, result.log_probabilities = np.zeros((rows, classes)), np.full((rows, classes), -np.inf)
    if question.interval:
        result.lower, result.upper = np.zeros((2, rows))
    if question.explain:
        result.baseline, result.contributions = np.zeros(rows), np.zeros((rows, len(model.schema.features)))
    return result


def _ask_alone(model: FittedModel, member: FittedModel, question: Question) -> Prediction:
    """The answer of one group's own model, which may have fewer features, levels and classes than the whole."""
    blank, faults = _blank(model, question), list[RowFault]()
    try:
        member.estimator.check_question(member, question.interval, question.level, question.explain)
    except Invalid as error:
        detail = f"its group has no such answer. {error.detail}"
        faults.append(RowFault(error.code, np.arange(len(question.values)), lambda _: detail))
        question = question._replace(interval=None)
    places = [model.schema.places[name] for name in member.schema.names]
    values, gaps = question.values[:, places], None if question.gaps is None else question.gaps[:, places]
    for column, own in zip(values.T, member.schema.features, strict=True):
        if own.levels:
            faults += to_own_levels(column, model.schema.feature(own.name).levels, own, IN_GROUP)
    if model.classes and question.actual is not None:
        faults += to_own_levels(question.actual.copy(), model.classes, member.target, IN_GROUP)
    result = member.estimator.answer(member, question._replace(values=values, gaps=gaps))
    result.faults[:0] = faults
    if blank.contributions is not None:
        blank.contributions[:, places], result.contributions = result.contributions, blank.contributions
    if blank.probabilities is not None and blank.log_probabilities is not None:
        classes = np.array([model.target.positions[label] for label in member.classes])
        blank.probabilities[:, classes], result.probabilities = result.probabilities, blank.probabilities
        blank.log_probabilities[:, classes] = result.log_probabilities
        result.values, result.log_probabilities = classes[result.values], blank.log_probabilities
    return result


def as_grouped(estimator: Estimator) -> Grouped:
    assert isinstance(estimator, Grouped)
    return estimator
