"""The estimator of a regression with `group_by`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, TypeVar, cast, get_args

import numpy as np

from service.features.encoder import Encoded
from service.features.faults import IN_GROUP, RowFault, unseen_levels
from service.features.group_splines import GroupSplines
from service.features.spec import Effect, Variable
from service.model.checks import Checks, is_array, is_sound_conformal
from service.model.estimators.base import Estimator, Shortcut
from service.model.estimators.by_group.members import ask_alone, blank_answer, rows_by_group
from service.model.estimators.by_group.shared_errors import borrowed_errors
from service.model.estimators.by_group.stack import Stack, level_starts, own_terms
from service.model.estimators.by_group.unstacking import from_stack
from service.model.estimators.row_estimator import QUANTILE_WORK, RowEstimator, family_bounds, fill_spreads
from service.model.estimators.shortcuts.planes import GroupPlanes, Planes
from service.model.extent import Extent
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction, Question
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.inference import Conformal, critical_value, critical_values
from service.numerics.spread import Spread

# So many bytes of members are kept decoded. Each takes about this much, and twice what it takes stored.
_LOADED_BYTES, _MEMBER_BYTES = 60_000_000, 30_000


T = TypeVar("T")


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
    knots: tuple[Array, ...] = ()
    """Of the stacked groups, as in `GroupSplines`."""
    spreads: dict[int, Spread] = field(default_factory=dict)
    """Under HC3 errors, those of the stacked groups whose errors vary with the prediction."""
    shared_spread: Spread | None = None
    """With `pool`: that of all groups, and of new ones, if the errors vary with the prediction."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_loaded", "_kept")}

    def shared_errors(self, model: FittedModel, group: int, own: FittedModel) -> Array | None:
        if self.common is None:
            return None
        seen = self.common.seen if group < 0 else self.stack.seen[:, [group]]
        terms = np.flatnonzero(own_terms(model.spec, self.effects, seen))
        return borrowed_errors(self.stack, self.common, group, terms, own.encoder)

    def shared_noise(self) -> tuple[float, Array] | None:
        if self.common is None:
            return None
        own = np.where(self.stacked, self.stack.usual_variances, np.nan)
        return self.common.sigmas.item() ** 2, np.append(own, self.common.usual_variances)

    def extent(self, model: FittedModel) -> Extent:
        """Pooled groups have all learned from all the rows."""
        whole = np.broadcast_to(Extent.of(model.schema, None).ranges, self.ranges.shape)
        return Extent(whole if self.common else self.ranges, self.fills, self.mean_weights)

    def alone(self, model: FittedModel, group: int) -> FittedModel:
        if group < 0:
            return from_stack(model, self._of_new_group(), 0)
        return model.standing_alone(group, self._own_model(model, group))

    def answer(self, model: FittedModel, question: Question) -> Prediction:
        groups, count = question.groups, len(question.groups)
        # A group's explanations may go by its own centres, which the stack's terms lack.
        together = self.stacked[groups] & (groups >= 0) & (not (question.explain and len(self.stack.centres)))
        if question.interval and question.gaps is not None and len(self.stack.centres):
            together &= ~question.gaps.any(axis=1)  # So does the doubt of a value that was filled in.
        if question.interval == "prediction" and self.conformals:
            together &= ~self._is_calibrated[groups]
        if count and together.all():
            return self._of_stack(model, question)
        parts = [(groups[:0], blank_answer(model, question.take(slice(0))))]
        for group, rows in rows_by_group(groups, ~together & ~model.groups.failed(groups) & (groups >= 0)):
            parts.append((rows, ask_alone(model, self._own_model(model, group), question.take(rows))))
        if len(rows := np.flatnonzero(together)):
            parts.append((rows, self._of_stack(model, question.take(rows))))
        if self.common and len(rows := np.flatnonzero(groups < 0)):
            common, new = self._of_new_group(), question.take(rows)._replace(groups=np.zeros_like(rows))
            if question.explain and len(self.stack.centres):
                parts.append((rows, ask_alone(model, from_stack(model, common, 0), new)))
            else:
                parts.append((rows, common._of_stack(model, new)))
        return Prediction.gathered(parts, count)

    def scores(self, rows: Encoded, repeatable: bool = True) -> Array:
        return self.stack.predict(rows.design.matrix()[1:], rows.groups)

    def has_interval(self, kind: Interval) -> bool:
        return kind in self.intervals

    def radius(self, rows: Encoded, kind: Interval, level: float) -> Array:
        weights = rows.weights
        if kind == "prediction" and (self.spreads or self.shared_spread):
            predicted = self.in_target_units(rows.encoder, self.linear_predictor(rows))
            weights = np.ones(len(predicted)) if weights is None else weights.copy()
            if self.shared_spread:
                weights /= self.shared_spread(predicted) ** 2
            for group, some in rows_by_group(rows.groups, self._is_uneven[rows.groups]):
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
        pieces = sum(4 * len(knots) * knots.nbytes for knots in self.knots)
        return self.stack.nbytes + pieces + stored + min(loaded, _LOADED_BYTES)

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
        yield "knots", len(self.knots) == (0 if self.common or not len(self.stack.slopes) else len(spec.learners))
        for knots, call in zip(self.knots, spec.learners, strict=False):
            yield (
                "knots",
                is_array(knots, (len(call.constants), size), "f") and bool((np.diff(knots, axis=0) > 0).all()),
            )
        yield "noise", all(spread.is_sound() for spread in (*self.spreads.values(), self.shared_spread) if spread)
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

    def splines(self, model: FittedModel) -> GroupSplines:
        return self._made("splines", lambda: GroupSplines(model.encoder, self.knots))

    def _made(self, name: str, make: Callable[[], T]) -> T:
        """What needs the model to be made, and is then kept."""
        if name not in self._kept:
            self._kept[name] = make()
        return cast(T, self._kept[name])

    def _encoded(self, model: FittedModel, question: Question) -> tuple[Encoded, list[RowFault]]:
        if not self.knots:
            return super()._encoded(model, question)
        encoder, columns = model.encoder, question.values.T
        values, offset, faults = self.splines(model).variables(columns, question.groups)
        return Encoded(encoder, columns, encoder.design(values, len(question.groups)), offset, question.weights), faults

    def _doubt(self, model: FittedModel, question: Question) -> Array:
        if question.gaps is None:
            return np.zeros(1)
        slopes, sums = self.stack.slopes, self.stack.sums
        spreads = self._made("fills", lambda: fill_spreads(model.encoder, slopes, sums.matrices() / sums.weight))
        variances = np.einsum("rf,fr->r", question.gaps, spreads.take(question.groups, axis=1) ** 2)
        return np.asarray(critical_value(question.level, None) * np.sqrt(variances))

    def _family_of(self, groups: Array) -> Family | None:
        return self.family and self.stack.family_of(self.family, groups)

    def _bounds(self, model: FittedModel, question: Question, rows: Encoded, eta: Array) -> tuple[Array, Array]:
        family, groups, level = self._family_of(question.groups), question.groups, question.level
        if family is None or question.interval != "prediction":
            return super()._bounds(model, question, rows, eta)
        lacking = self._lacking["prediction"][groups]
        if lacking.all():
            return np.zeros(len(eta)), np.zeros(len(eta))
        dispersion = self.stack.sigmas[groups] ** 2 / (1 if rows.weights is None else rows.weights)
        radius = np.hypot(self.radius(rows, "confidence", level), self._doubt(model, question))
        # A row without a mean costs no search for its quantiles.
        mean = np.where(lacking, np.nan, family.link.inverse(eta))
        return family_bounds(family, critical_values(level, self.stack.df[groups]), mean, dispersion, radius)

    def _of_stack(self, model: FittedModel, question: Question) -> Prediction:
        result = super().answer(model, question)
        if question.interval:
            reason = "a fit without them, and no held-out rows" if self.stack.estimates else "no more rows than terms"
            detail, lacking = f"its group has no such intervals: it has {reason}.", self._lacking[question.interval]
            result.faults[:0] = RowFault.where(lacking[question.groups], "no_interval", lambda _: detail)
        return result

    def _of_new_group(self) -> "Grouped":
        """The common fit, as the only group."""
        assert self.common
        return replace(self, stack=self.common, stacked=np.ones(1, bool), common=None)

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
    def _kept(self) -> dict[str, Any]:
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


def _unseen(variable: Variable, seen: Array, codes: Array, groups: Array) -> list[RowFault]:
    def known(row: int) -> list[str]:
        return list(compress(variable.levels, seen[:, groups[row]]))

    return unseen_levels(~seen[codes.astype(np.intp), groups], variable.name, codes, variable.levels, known, IN_GROUP)


def as_grouped(estimator: Estimator) -> Grouped:
    assert isinstance(estimator, Grouped)
    return estimator
