"""Predictions from a model with `group_by`: each row is answered as its group's own model would answer it."""

from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property, lru_cache
from operator import le
from typing import Any

import numpy as np

from service.errors import Invalid
from service.features.faults import RowFault, faulty_rows, unseen_level
from service.features.schema import UNKNOWN, Feature
from service.model.estimator import Interval
from service.model.fitted import FittedModel
from service.model.groups.alone import group_model
from service.model.groups.estimator import Grouped
from service.numerics.arrays import Array
from service.serving.predictor import Prediction, Predictor

_LOADED_MEMBERS = 2_000
_ARRAYS = [field.name for field in fields(Prediction) if field.type == Array | None or field.name == "values"]


class GroupedPredictor(Predictor):
    """Rows of stacked groups are answered all together, and the others a group at a time."""

    def __init__(self, model: FittedModel) -> None:
        super().__init__(model)
        assert isinstance(model.estimator, Grouped)
        assert model.groups
        self._grouped, self._groups = model.estimator, model.groups
        self._count = len(model.schema.features) - len(model.groups.features)
        self._member = lru_cache(_LOADED_MEMBERS)(lambda group: Predictor(group_model(model, group)))
        self._planes = _Planes.of(model, model.estimator)

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupedPredictor, (self.model,)

    @cached_property
    def nbytes(self) -> int:
        members = 30_000 * min(len(self._grouped.members), _LOADED_MEMBERS)
        return super().nbytes + members + (self._planes.nbytes if self._planes else 0)

    def predict(
        self, values: Array, interval: Interval | None = None, level: float = 0.95, explain: bool = False
    ) -> Prediction:
        if len(values) == 1 and self._planes and not interval and not explain:
            height = self._planes.at(values.tolist()[0])
            if height is not None:
                return Prediction(np.array([height]))
        return super().predict(values, interval, level, explain)

    def _find(self, values: Array) -> Array:
        return self._groups.keys.find(values.T[self._count : len(self.schema.features)])

    def target_ranges(self, values: Array) -> tuple[Array, Array]:
        low, high = self._grouped.ranges[:, -1].take(self._find(values), axis=1)
        return low, high

    def _within_range(self, values: Array) -> bool:
        return False

    def _ranges(self, values: Array) -> tuple[Array, Array]:
        groups, ends = self._find(values), np.full((2, *values.T.shape), np.nan)
        ends[:, : self._count] = self._grouped.ranges[:, :-1].take(groups, axis=-1)
        ends[..., groups < 0] = np.nan
        return ends[0].T, ends[1].T

    def _fill_values(self, values: Array) -> Array:
        fills = np.zeros_like(values)
        fills[:, : len(self._grouped.fills)] = self._grouped.fills.take(self._find(values), axis=1).T
        return fills

    def _mean_weights(self, values: Array) -> Array:
        return self._grouped.mean_weights.take(self._find(values))

    def _predict(
        self,
        values: Array,
        weights: Array | None,
        gaps: Array | None,
        interval: Interval | None,
        level: float,
        explain: bool,
    ) -> Prediction:
        groups, faults = self._groups.route(values.T[self._count :])
        fitted, stack = ~faulty_rows(faults, len(values)), self._grouped.stack
        # A group's explanations may go by its own centres.
        stacked = fitted & self._grouped.stacked[groups] & (not (explain and len(stack.centres)))
        if interval:
            detail = "its group has no more rows than terms, and so no intervals."
            faults += RowFault.where(stacked & (stack.df[groups] <= 0), "no_interval", lambda _: detail)
        if stacked.all():
            result = super()._predict(values, weights, None, interval, level, explain)
            result.faults[:0] = faults
            return result
        result = self._blank(len(values), interval, explain)
        for group, rows in _by_group(np.where(stacked, -1, groups), np.flatnonzero(fitted)):
            some = values[rows], None if weights is None else weights[rows], None if gaps is None else gaps[rows]
            if group < 0:
                part = super()._predict(some[0], some[1], None, interval, level, explain)
            else:
                part = self._ask_member(self._member(group), *some, interval, level, explain)
            faults += [fault.among(rows) for fault in part.faults]
            for name in _ARRAYS:
                if getattr(part, name) is not None and getattr(result, name) is not None:
                    getattr(result, name)[rows] = getattr(part, name)
        result.faults = faults
        result.extrapolated = result.extrapolated if np.any(result.extrapolated) else None
        return result

    def _blank(self, rows: int, interval: Interval | None, explain: bool) -> Prediction:
        classes = len(self.model.classes)
        result = Prediction(np.zeros(rows, np.intp if classes else np.float64), extrapolated=np.zeros(rows, bool))
        if classes:
            result.probabilities, result.log_probabilities = (
                np.zeros((rows, classes)),
                np.full((rows, classes), -np.inf),
            )
        if interval:
            result.lower, result.upper = np.zeros((2, rows))
        if explain:
            result.baseline, result.contributions = np.zeros(rows), np.zeros((rows, len(self.schema.features)))
        return result

    def _ask_member(
        self,
        member: Predictor,
        values: Array,
        weights: Array | None,
        gaps: Array | None,
        interval: Interval | None,
        level: float,
        explain: bool,
    ) -> Prediction:
        """A member may have fewer features, levels and classes than the whole."""
        result, every_row = self._blank(len(values), interval, explain), np.arange(len(values))
        try:
            member.check(interval, level, explain)
        except Invalid as error:
            detail = f"its group has no such answer. {error.detail}"
            result.faults = [RowFault(error.code, every_row, lambda _: detail)]
            return result
        places, faults = [self.schema.places[name] for name in member.schema.names], []
        own = values[:, places]
        for column, feature in zip(own.T, member.schema.features, strict=True):
            if feature.levels:
                faults += _to_own_levels(column, self.schema.feature(feature.name), feature)
        part = member._predict(own, weights, None if gaps is None else gaps[:, places], interval, level, explain)
        part.faults[:0] = faults
        if result.contributions is not None:
            result.contributions[:, places], part.contributions = part.contributions, result.contributions
        if result.probabilities is not None and result.log_probabilities is not None:
            classes = np.array([self.model.target.positions[label] for label in member.model.classes])
            result.probabilities[:, classes], part.probabilities = part.probabilities, result.probabilities
            result.log_probabilities[:, classes] = part.log_probabilities
            part.values, part.log_probabilities = classes[part.values], result.log_probabilities
        return part


def _by_group(groups: Array, rows: Array) -> Iterator[tuple[int, Array]]:
    rows = rows[groups[rows].argsort(stable=True)]
    for some in np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1) if len(rows) else ():
        yield int(groups[some[0]]), some


def _to_own_levels(column: Array, shared: Feature, own: Feature) -> list[RowFault]:
    """In place."""
    levels = column.astype(np.intp)
    positions = own.lookup(shared.levels)[levels]
    column[:] = np.maximum(positions, 0)
    return RowFault.where(
        positions == UNKNOWN,
        "unknown_category",
        lambda row: "in its group, " + unseen_level(own.name, shared.levels[levels[row]], own.levels),
    )


class _Planes:
    """For one row of a stack whose terms are just its features: each call of NumPy would cost more than the sum."""

    def __init__(self, grouped: Grouped) -> None:
        stack, groups = grouped.stack, np.flatnonzero(grouped.stacked)
        self._count, self._directions = len(stack.slopes), len(stack.directions)
        parts = [*grouped.ranges[:, :-1], stack.origins[:-1], stack.slopes, stack.origins[-1], stack.usual]
        parts += [stack.sums.means[:-1], *stack.directions] if self._directions else []
        self._rows = np.ascontiguousarray(np.vstack(parts)[:, groups].T)
        keys = zip(*grouped.keys.values[:, groups].tolist(), strict=True)
        self._places = dict(zip(keys, range(len(groups)), strict=True))
        self.nbytes = self._rows.nbytes + (130 + 32 * len(grouped.keys.values)) * len(groups)

    @staticmethod
    def of(model: FittedModel, grouped: Grouped) -> "_Planes | None":
        encoder, spec = model.encoder, model.spec
        features = [feature.name for feature in model.schema.features if not feature.is_key]
        direct = features == [variable.name for variable in spec.variables if encoder.is_feature(variable)]
        plain = encoder.plain_shifts is not None and spec.is_plain_target and spec.offset is None
        return (
            _Planes(grouped)
            if direct and plain and len(features) == len(spec.variables) == len(grouped.stack.slopes)
            else None
        )

    def at(self, row: list[float]) -> float | None:
        """None unless the row is a usual one. It adds up as `Stack.predict` does, to the last bit."""
        count = self._count
        place = self._places.get(tuple(row[count:]))
        if place is None:
            return None
        figures, row = self._rows[place].tolist(), row[:count]
        if not (all(map(le, figures, row)) and all(map(le, row, figures[count:]))):
            return None
        for start in range(5 * count + 2, len(figures), count) if self._directions else ():
            if abs(_combination(figures[start:], row, figures[4 * count + 2 :])) > figures[4 * count + 1]:
                return None
        height: float = _combination(figures[3 * count :], row, figures[2 * count :]) + figures[4 * count]
        return height


def _combination(weights: list[float], row: list[float], origins: list[float]) -> float:
    total = 0.0
    for weight, value, origin in zip(weights, row, origins, strict=False):
        total += weight * (value - origin)
    return total
