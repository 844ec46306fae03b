"""The estimator of a model with `group_by`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from service.features.encoder import Encoded, Encoder
from service.features.faults import RowFault, unseen_in_group
from service.features.spec import Effect, Variable
from service.model.estimator import Estimator, Interval, is_array
from service.model.groups.keys import GroupKeys
from service.model.groups.stack import Stack, level_starts
from service.numerics.arrays import Array


@dataclass(frozen=True)
class Grouped(Estimator):
    """A fit for each group. The usual ones are in the `stack`, and it answers for those.

    The others are `members`: whole models with their own encoders, to which the predictor takes their rows.
    """

    explains: ClassVar[bool] = True

    keys: GroupKeys
    effects: tuple[Effect, ...]
    """As they were asked for. With a stack, the model's own spec has every level of each."""
    stack: Stack
    stacked: Array
    """Whether each group's fit is in the stack."""
    members: dict[int, bytes]
    """By group, each as it would be stored alone, less its coefficients' report."""
    ranges: Array
    """2 × columns × groups: the least and the most of each feature that is no key and, last, of the target."""
    fills: Array
    """features × groups, if gaps are filled; otherwise empty."""
    mean_weights: Array
    intervals: tuple[Interval, ...]
    """The kinds that any group has."""

    def groups_of(self, rows: Encoded) -> Array:
        return self.keys.find(rows.columns[-len(self.keys.values) :])

    def predict(self, rows: Encoded, repeatable: bool = True) -> Array:
        return self.stack.predict(rows.design.matrix()[1:], self.groups_of(rows))

    def has_interval(self, kind: Interval) -> bool:
        return kind in self.intervals

    def interval(self, rows: Encoded, kind: Interval, level: float) -> Array:
        return self.stack.interval(rows.design.matrix()[1:], self.groups_of(rows), rows.weights, kind, level)

    def explain(self, rows: Encoded, classes: Array | None) -> tuple[Array, Array]:
        groups, effects = self.groups_of(rows), np.zeros((rows.design.width, rows.design.rows))
        means = self.stack.sums.means[:-1].take(groups, axis=1)
        effects[1:] = (rows.design.matrix()[1:] - means) * self.stack.slopes.take(groups, axis=1)
        return self.stack.predict(means, groups), rows.encoder.by_feature(effects)

    def judge(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        groups, spec, faults = self.groups_of(rows), rows.encoder.spec, []
        if not self._sees_every_level:
            values = rows.encoder.variables(rows.columns, len(groups)).values
            for variable, start, column in zip(spec.variables, level_starts(spec), values, strict=False):
                if variable.levels:
                    seen = self.stack.seen[start : start + len(variable.levels)]
                    faults += _unseen(variable, seen, column.astype(np.intp), groups)
        if not len(self.stack.directions):
            return faults, None
        unusual = self.stack.distances(rows.design.matrix()[1:], groups) > self.stack.usual.take(groups)
        return faults, unusual if unusual.any() else None

    def prepare(self) -> None:
        _ = self.stack.inverse, self.stack.usual, self.keys.find(self.keys.values[:, :1])

    def work(self, width: int, interval: bool) -> int:
        """A row may have to load its member."""
        return 500_000 if self.members else 10 * width * (width if interval else 1)

    @property
    def nbytes(self) -> int:
        return super().nbytes + sum(map(len, self.members.values())) + 150 * len(self.members)

    def checks(self, encoder: Encoder) -> Iterator[tuple[str, bool]]:
        yield "keys", is_array(self.keys.values, (len(encoder.schema.keys), None), "f")
        size, spec, count = len(self.keys), encoder.spec, len(encoder.schema.features) - len(self.keys.values)
        bare = [[part[:2] for part in effect] for effect in (*self.effects, *spec.effects)]
        yield "terms", bare[: len(self.effects)] == bare[len(self.effects) :]
        yield from self.stack.checks(spec, size)
        yield "groups", self.stacked.shape == (size,) and all(0 <= group < size for group in self.members)
        yield (
            "groups",
            not self.stacked[list(self.members)].any() and bool((self.stack.sums.weight[self.stacked] > 0).all()),
        )
        yield (
            "stack",
            not self.stacked.any()
            or (len(self.stack.slopes) == encoder.width - 1 and not encoder.schema.target.levels),
        )
        yield "stack", bool(np.isfinite(self.stack.inverse[..., self.stacked]).all())
        arrays = self.ranges, self.fills, self.mean_weights
        shapes = (2, count + 1, size), (count if self.fills.size else 0, size), (size,)
        yield (
            "ranges",
            self.fills.ndim == 2
            and all(a.shape == shape and a.dtype == float for a, shape in zip(arrays, shapes, strict=True)),
        )
        for feature, fills in zip(encoder.schema.features, self.fills, strict=False):
            yield "fills", not feature.levels or bool(np.isin(fills, np.arange(len(feature.levels))).all())

    @cached_property
    def _sees_every_level(self) -> bool:
        return bool(self.stack.seen[:, self.stacked].all())


def _unseen(variable: Variable, seen: Array, levels: Array, groups: Array) -> list[RowFault]:
    def describe(row: int) -> str:
        own = [variable.levels[at] for at in np.flatnonzero(seen[:, groups[row]])]
        return unseen_in_group(variable.name, variable.levels[levels[row]], own)

    return RowFault.where(~seen[levels, groups], "unknown_category", describe)
