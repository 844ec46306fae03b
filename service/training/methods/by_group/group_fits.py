"""Every group's fit while it is being made: nothing at first or, in an update, what the version before held."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import starmap
from typing import Any, get_args

import numpy as np

from service.copying import copied
from service.errors import Notice
from service.evaluation.scores import Scores
from service.features.encoder import Encoder
from service.features.schema import Feature
from service.features.spec import Factor, ModelSpec, term_key
from service.features.transforms import Expression
from service.model.estimators.by_group.estimator import Grouped, as_grouped
from service.model.estimators.by_group.stack import Estimates, Stack, centred_count, level_starts
from service.model.fitted import FittedModel
from service.model.groups import Groups
from service.model.prediction import Interval
from service.model.report import Metrics
from service.model.results import MetricColumns, Results
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.grouped import GroupSums
from service.numerics.inference import Conformal
from service.numerics.losses import Loss
from service.numerics.spread import Spread
from service.training.methods.base import Fit
from service.training.resolve import Plan


@dataclass
class GroupFits:
    """The parts of `Grouped` and its results, open to change. The groups are the last axis."""

    stack: Stack
    stacked: Array
    ranges: Array
    fills: Array
    knots: tuple[Array, ...]
    members: dict[int, bytes] = field(default_factory=dict)
    failures: dict[int, Notice] = field(default_factory=dict)
    results: list[tuple[Array, Results]] = field(default_factory=list)
    """As `Results.gathered` takes them."""
    intervals: set[Interval] = field(default_factory=set)
    common: Stack | None = None
    family: Family | None = None
    loss: Loss | None = None
    """These two are of the first stacked group."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The options that were left to the solver, as the stack took them."""
    conformals: dict[int, Conformal] = field(default_factory=dict)
    spreads: dict[int, Spread] = field(default_factory=dict)
    shared_spread: Spread | None = None

    @staticmethod
    def empty(encoder: Encoder, size: int, fills: bool, splines: Sequence[Expression]) -> "GroupFits":
        """The fits of groups without rows. `encoder` is the stack's, in which the `splines` have knots by group."""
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
        knots = tuple(np.repeat(np.array(call.constants)[:, None], size, axis=1) for call in splines)
        return GroupFits(stack, np.zeros(size, bool), ranges, np.zeros((features * fills, size)), knots)

    def take_over(self, model: FittedModel, encoder: Encoder, places: Array) -> None:
        """Starts from the version before, whose groups now stand at `places`, and whose levels may be fewer."""
        grouped, groups = as_grouped(model.estimator), model.groups
        old, new = grouped.stack, self.stack
        terms, levels = _places(model.spec, encoder.spec) if len(old.slopes) else (np.zeros(0, int),) * 2
        new.sums.put(places, old.sums.among(np.append(terms, len(new.slopes)), len(new.slopes) + 1))
        new.seen[np.ix_(levels, places)] = old.seen
        new.kept[np.ix_(terms, places)], new.slopes[np.ix_(terms, places)] = old.kept, old.slopes
        for name in ("log_weights", "centres", "rss", "reach"):
            getattr(new, name)[..., places] = getattr(old, name)
        directions = np.zeros((len(old.directions), *new.slopes.shape))
        directions[:, terms[:, None], places] = old.directions
        self.stack = replace(new, directions=directions, estimates=_moved(old.estimates, terms, places, new))
        self.stacked[places], self.ranges[..., places] = grouped.stacked, grouped.ranges
        for at, (fills, was) in enumerate(zip(grouped.fills, model.schema.features, strict=False)):
            now = encoder.schema.features[at]
            self.fills[at, places] = now.lookup(was.levels)[fills.astype(int)] if was.levels else fills
        for knots, earlier in zip(self.knots, grouped.knots, strict=True):
            knots[:, places] = earlier
        self.members = {int(places[group]): member for group, member in grouped.members.items()}
        self.conformals = {int(places[group]): conformal for group, conformal in grouped.conformals.items()}
        self.spreads = {int(places[group]): spread for group, spread in grouped.spreads.items()}
        self.failures = {int(places[group]): notice for group, notice in groups.failures.items()}
        self.intervals, self.shared_spread = set(grouped.intervals), grouped.shared_spread

    def forget(self, touched: Array) -> None:
        """Drops what new rows make untrue of these groups."""
        for by_group in (self.failures, self.spreads):
            for group in [group for group in by_group if touched[group]]:
                del by_group[group]

    def finished(self, plan: Plan, spec: ModelSpec, groups: Groups) -> Fit:
        """The fit of all groups, which share this `spec`."""
        sums, results = self.stack.sums, Results.gathered(self.results, len(groups))
        if self.common:
            groups = replace(groups, features=tuple(key._replace(is_open=True) for key in groups.features))
        *features, target = starmap(self._learned, enumerate(plan.schema.columns))
        schema = replace(plan.schema, features=(*features, *groups.features), target=target)
        offered = {kind for kind in get_args(Interval) if self.stack.offers(kind, self.family)[self.stacked].any()}
        mean_weights = np.where(sums.rows > 0, sums.weight / sums.rows, 1.0)
        intervals = tuple(sorted(self.intervals | offered))
        lacking = self.stacked & ~self.stack.offers("prediction", self.family)
        self.conformals = {group: conformal for group, conformal in self.conformals.items() if lacking[group]}
        return Fit(
            Encoder(schema, spec),
            copied(self, Grouped, effects=plan.spec.effects, mean_weights=mean_weights, intervals=intervals),
            results,
            _pooled(results.metrics["train"], sums, spec.intercept) if results.metrics else None,
            plan.solver.name,
            asdict(plan.options) | (self.chosen if self.stacked.any() else {}),
            replace(groups, failures=self.failures),
            mean_weight=float(sums.weight.sum() / sums.rows.sum()) if schema.weights else None,
        )

    def _learned(self, at: int, feature: Feature) -> Feature:
        """A feature over all groups. A row is held to its own group's range, and gets its own group's fill."""
        low, high = np.fmin.reduce(self.ranges[0, at]), np.fmax.reduce(self.ranges[1, at])
        ends = (None, None) if np.isnan(low + high) else (float(low), float(high))
        fill = self.fills.item(at, min(self.members, default=0)) if at < len(self.fills) else None
        return feature._replace(minimum=ends[0], maximum=ends[1], fill=fill)


def _pooled(train: MetricColumns, sums: GroupSums, centred: bool) -> Metrics | None:
    """The metrics of all rows, each under its own group's fit. Older rows are known only by those groups' metrics."""
    fitted = sums.weight > 0
    weight, columns = sums.weight[fitted], {name: values[fitted] for name, values in train.items()}
    if not len(weight):
        return None
    scores = Scores.restored(columns, weight, sums.means[-1, fitted], sums.squares()[-1, fitted]).pooled()
    summed = {name: columns[name].sum(keepdims=True) for name in ("df_residual", "null_deviance") if name in columns}
    return scores.metrics((), centred, scores.columns(centred) | summed)


def _moved(old: Estimates | None, terms: Array, places: Array, new: Stack) -> Estimates | None:
    """The estimates with their terms and groups at these places among those of the `new` stack."""
    if old is None:
        return None
    heights, df, sigmas = np.zeros((3, len(new.rss)))
    heights[places], df[places], sigmas[places] = old.heights, old.df, old.sigmas
    roots = np.zeros((len(new.slopes) + 1, old.roots.shape[1], len(new.rss)))
    roots[np.append(0, terms + 1)[:, None], :, places] = old.roots.transpose(0, 2, 1)
    return Estimates(heights, roots, df, sigmas)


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
