"""Every group's fit while it is being made: nothing at first or, in an update, what the version before held."""

from dataclasses import dataclass, field, replace

import numpy as np

from service.errors import Notice
from service.features.encoder import Encoder
from service.features.spec import Factor, ModelSpec, term_key
from service.model.estimator import Interval
from service.model.fitted import FittedModel
from service.model.groups.estimator import Grouped
from service.model.groups.results import CoefficientTable, MetricColumns
from service.model.groups.stack import Stack, centred_count, level_starts
from service.numerics.arrays import Array
from service.numerics.grouped import GroupSums


@dataclass
class GroupFits:
    """The parts of `Grouped` and `Groups`, open to change. The groups are the last axis."""

    stack: Stack
    stacked: Array
    ranges: Array
    fills: Array
    members: dict[int, bytes] = field(default_factory=dict)
    failures: dict[int, Notice] = field(default_factory=dict)
    tables: list[CoefficientTable] = field(default_factory=list)
    metrics: MetricColumns = field(default_factory=dict)
    intervals: set[Interval] = field(default_factory=set)

    @staticmethod
    def empty(encoder: Encoder, size: int, fills: bool) -> "GroupFits":
        """`encoder` is the stack's."""
        spec, features = encoder.spec, len(encoder.schema.features)
        terms = len(spec.terms) - 1
        stack = Stack(
            spec.intercept,
            GroupSums.empty(terms + 1, size),
            np.zeros(size),
            np.zeros((level_starts(spec)[-1], size), bool),
            np.zeros((centred_count(spec), size)),
            np.zeros((terms, size), bool),
            np.zeros((terms, size)),
            np.zeros(size),
            np.zeros((0, terms, size)),
            np.zeros(size),
        )
        ranges = np.full((2, features + 1, size), np.nan)
        return GroupFits(stack, np.zeros(size, bool), ranges, np.zeros((features * fills, size)))

    def take_over(self, model: FittedModel, encoder: Encoder, places: Array) -> None:
        """From the version before, whose groups now stand at `places`, and whose levels may be fewer."""
        grouped, groups = model.estimator, model.groups
        assert isinstance(grouped, Grouped)
        assert groups
        old, new = grouped.stack, self.stack
        terms, levels = _places(model.spec, encoder.spec) if len(old.slopes) else (np.zeros(0, int),) * 2
        new.sums.put(places, old.sums.among(np.append(terms, len(new.slopes)), len(new.slopes) + 1))
        new.seen[np.ix_(levels, places)] = old.seen
        new.kept[np.ix_(terms, places)], new.slopes[np.ix_(terms, places)] = old.kept, old.slopes
        for name in ("log_weights", "centres", "rss", "reach"):
            getattr(new, name)[..., places] = getattr(old, name)
        directions = np.zeros((len(old.directions), *new.slopes.shape))
        directions[:, terms[:, None], places] = old.directions
        self.stack = replace(new, directions=directions)
        self.stacked[places], self.ranges[..., places] = grouped.stacked, grouped.ranges
        for at, (fills, was) in enumerate(zip(grouped.fills, model.schema.features, strict=False)):
            now = encoder.schema.features[at]
            self.fills[at, places] = now.lookup(was.levels)[fills.astype(int)] if was.levels else fills
        self.members = {int(places[group]): member for group, member in grouped.members.items()}
        self.failures = {int(places[group]): notice for group, notice in groups.failures.items()}
        self.tables = [replace(groups.coefficients, groups=places[groups.coefficients.groups])]
        self.set_metrics(places, groups.metrics["train"])
        self.intervals = set(grouped.intervals)

    def forget_results(self, groups: Array) -> None:
        """Of the groups that are true here, as they are about to get new ones."""
        self.tables = [table.take(~groups[table.groups]) for table in self.tables]
        self.failures = {group: notice for group, notice in self.failures.items() if not groups[group]}
        for values in self.metrics.values():
            values[groups] = np.nan

    def set_metrics(self, groups: Array, metrics: MetricColumns) -> None:
        for name, values in metrics.items():
            if not np.isnan(values).all():
                self.metrics.setdefault(name, np.full(len(self.stacked), np.nan))[groups] = values


def _places(old: ModelSpec, new: ModelSpec) -> tuple[Array, Array]:
    """Where the old terms, without the constant, and the old levels stand among the new."""
    positions = [{level: at for at, level in enumerate(variable.levels)} for variable in new.variables]
    moved = [[now[level] for level in was.levels] for was, now in zip(old.variables, positions, strict=True)]
    terms = [
        new.positions[term_key(Factor(index, None if level is None else moved[index][level]) for index, level in term)]
        for term in old.terms[1:]
    ]
    levels = [start + at for start, own in zip(level_starts(new), moved, strict=False) for at in own]
    return np.array(terms, int) - 1, np.array(levels, int)
