"""Predictions from a model with `group_by`: each row is answered as its group's own model would answer it."""

import math
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from service.errors import Invalid
from service.features.faults import RowFault, faulty_rows, unseen_in_group
from service.features.schema import UNKNOWN, Feature
from service.model.fitted import FittedModel
from service.model.groups.alone import group_model
from service.model.groups.estimator import Grouped
from service.numerics.arrays import Array
from service.serving.group_lookup import GroupFinder
from service.serving.planes import Planes
from service.serving.predictor import Prediction, Predictor, Question
from service.serving.ranges import GroupRanges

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
        self._finder = GroupFinder(model.groups)
        self._ranges = GroupRanges(self._grouped.ranges[:, :-1], model.groups, self._finder)
        self._planes = _planes(model, self._grouped)

    def __reduce__(self) -> tuple[Any, ...]:
        """Validation sends it to Dask's workers, without its cache."""
        return GroupedPredictor, (self.model,)

    @cached_property
    def nbytes(self) -> int:
        members = 30_000 * min(len(self._grouped.members), _LOADED_MEMBERS)
        planes = sum(planes.nbytes for planes in self._planes)
        return super().nbytes + members + self._finder.nbytes + planes

    def _quick(self, values: Array) -> Array | None:
        if not self._planes:
            return None
        fits, *thin = self._planes
        if len(values) == 1:
            (row,) = values.tolist()
            group = self._finder.get(tuple(row[self._count :]))
            if group is None or any(abs(direction.at_one(row, group)) > 1 for direction in thin):
                return None
            return np.array([height]) if math.isfinite(height := fits.at_one(row, group)) else None
        groups = self._find(values)
        with np.errstate(all="ignore"):
            if (groups < 0).any() or any((np.abs(direction.at(values, groups)) > 1).any() for direction in thin):
                return None
            return heights if np.isfinite(heights := fits.at(values, groups)).all() else None

    def _find(self, values: Array) -> Array:
        return self._groups.keys.find(values.T[self._count : len(self.schema.features)])

    def target_ranges(self, values: Array) -> tuple[Array, Array]:
        low, high = self._grouped.ranges[:, -1].take(self._find(values), axis=1)
        return low, high

    def _fill_values(self, values: Array) -> Array:
        fills = np.zeros_like(values)
        fills[:, : len(self._grouped.fills)] = self._grouped.fills.take(self._find(values), axis=1).T
        return fills

    def _mean_weights(self, values: Array) -> Array:
        return self._grouped.mean_weights.take(self._find(values))

    def _predict(self, question: Question) -> Prediction:
        values = question.values
        groups, faults = self._groups.route(values.T[self._count :])
        fitted, stack = ~faulty_rows(faults, len(values)), self._grouped.stack
        # A group's explanations may go by its own centres.
        stacked = fitted & self._grouped.stacked[groups] & (not (question.explain and len(stack.centres)))
        if question.interval:
            detail = "its group has no more rows than terms, and so no intervals."
            faults += RowFault.where(stacked & (stack.df[groups] <= 0), "no_interval", lambda _: detail)
        if len(values) and stacked.all():
            result = super()._predict(question._replace(gaps=None))
            result.faults[:0] = faults
            return result
        result = self._blank(question)
        for group, rows in _by_group(np.where(stacked, -1, groups), np.flatnonzero(fitted)):
            some = question.take(rows)
            part = super()._predict(some._replace(gaps=None)) if group < 0 else self._ask_member(group, some)
            faults += [fault.among(rows) for fault in part.faults]
            for name in _ARRAYS:
                if getattr(part, name) is not None and getattr(result, name) is not None:
                    getattr(result, name)[rows] = getattr(part, name)
        result.faults = faults
        result.extrapolated = result.extrapolated if np.any(result.extrapolated) else None
        return result

    def _blank(self, question: Question) -> Prediction:
        rows, classes = len(question.values), len(self.model.classes)
        result = Prediction(np.zeros(rows, np.intp if classes else np.float64), extrapolated=np.zeros(rows, bool))
        if classes:
            result.probabilities, result.log_probabilities = (
                np.zeros((rows, classes)),
                np.full((rows, classes), -np.inf),
            )
        if question.interval:
            result.lower, result.upper = np.zeros((2, rows))
        if question.explain:
            result.baseline, result.contributions = np.zeros(rows), np.zeros((rows, len(self.schema.features)))
        return result

    def _ask_member(self, group: int, question: Question) -> Prediction:
        """A member may have fewer features, levels and classes than the whole."""
        member, values, gaps = self._member(group), question.values, question.gaps
        result, every_row = self._blank(question), np.arange(len(values))
        try:
            member.check(question.interval, question.level, question.explain)
        except Invalid as error:
            detail = f"its group has no such answer. {error.detail}"
            result.faults = [RowFault(error.code, every_row, lambda _: detail)]
            return result
        places, faults = [self.schema.places[name] for name in member.schema.names], []
        own = values[:, places]
        for column, feature in zip(own.T, member.schema.features, strict=True):
            if feature.levels:
                faults += _to_own_levels(column, self.schema.feature(feature.name), feature)
        part = member._predict(question._replace(values=own, gaps=None if gaps is None else gaps[:, places]))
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
        lambda row: unseen_in_group(own.name, shared.levels[levels[row]], own.levels),
    )


def _planes(model: FittedModel, grouped: Grouped) -> list[Planes]:
    """Of a stack whose terms are just the features: its fits, then each thin direction over its usual distance."""
    encoder, spec, stack = model.encoder, model.spec, grouped.stack
    features = [feature.name for feature in model.schema.features if not feature.is_key]
    direct = features == [variable.name for variable in spec.variables if encoder.is_feature(variable)]
    plain = encoder.plain_shifts is not None and spec.is_plain_target and spec.offset is None
    if not (direct and plain and grouped.stacked.any() and len(features) == len(spec.variables) == len(stack.slopes)):
        return []
    fits = Planes(np.where(grouped.stacked, stack.origins[-1], np.nan), stack.slopes, stack.origins[:-1])
    zeros, means = np.zeros(len(grouped.keys)), stack.sums.means[:-1]
    return [fits, *(Planes(zeros, direction / stack.usual, means) for direction in stack.directions)]
