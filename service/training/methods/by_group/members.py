"""The groups that are fitted one at a time, each by the code that fits one model, on a table of its own rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args

import numpy as np

from service.errors import Invalid, Notice
from service.evaluation.splits import Round
from service.model.estimators.row_estimator import RowEstimator
from service.model.fitted import FittedModel
from service.model.prediction import Interval
from service.model.results import CoefficientTable, Results
from service.model.storage.codec import decode, encode
from service.numerics.arrays import Array
from service.numerics.losses import Loss
from service.rows.grouping import GroupFinder
from service.rows.passes import LocalPasses, Passes
from service.rows.subsets import renumbered
from service.tabular.schema import Column, TableInfo
from service.tabular.table import HeldPartition, Partition, Table
from service.training.methods.base import Fit, Observations
from service.training.methods.regression.method import Regression
from service.training.methods.regression.update import updated
from service.training.report import assemble
from service.training.resolve import Plan

# One pass gathers the rows of as many groups as have about this many cells.
_GATHERED_CELLS = 1 << 25
_GROUPS_A_TASK = 50
# With this many cells, a group's arithmetic takes about as long as the Python around it.
_LARGE_GROUP_CELLS = 100_000
_NO_COEFFICIENTS = CoefficientTable.of([])


@dataclass(frozen=True)
class _Batch(HeldPartition):
    """Some groups' rows, one group after another, and what each of them starts from."""

    positions: Array
    groups: list[tuple[int, int, int]]
    """Each group, its first row and the one after its last."""
    earlier: dict[int, bytes]


@dataclass
class Members:
    """What came of fitting some groups alone."""

    models: dict[int, bytes] = field(default_factory=dict)
    failures: dict[int, Notice] = field(default_factory=dict)
    results: list[tuple[Array, Results]] = field(default_factory=list)
    """As `Results.gathered` takes them."""
    features: dict[int, Array] = field(default_factory=dict)
    """The least, the most and the fill of each feature and of the target."""
    intervals: set[Interval] = field(default_factory=set)
    loss: Loss | None = None
    """That of the first."""

    def add(self, other: "Members") -> None:
        for name in ("models", "failures", "features", "intervals"):
            getattr(self, name).update(getattr(other, name))
        self.results += other.results
        self.loss = self.loss or other.loss


@dataclass(frozen=True)
class AloneFits:
    """The fits of groups on their own training `rows` or, where one has an `earlier` model, the update of that."""

    plan: Plan
    finder: GroupFinder
    rows: Round
    forgetting: float
    earlier: Callable[[int], FittedModel | None]

    def run(self, groups: Array, counts: Array, table: Table, passes: Passes) -> Members:
        """Fits these groups. `counts` has the usable rows of every group."""
        schema, members = self.plan.schema, Members()
        names = [wanted.name for wanted in schema.expected()] + [each.column for each in self.plan.codings.every]
        # Ranges are the whole table's, and a fit would take them for its own.
        columns = {c.name: replace(c, range=None) for c in map(table.info.column, names)}
        # A batch holds its rows' parts as one of its columns.
        task = partial(_fit_batch, self.plan, list(columns.values()), replace(self.rows, parts=None), self.forgetting)
        for some in in_passes(groups, counts[groups] * len(columns)):
            large = bool(counts[some].mean() * len(columns) > _LARGE_GROUP_CELLS)
            batches = self._batches(some, 1 if large else _GROUPS_A_TASK, [*columns, *self.rows.columns], table, passes)
            for found in passes.map(task, list(batches), threaded=large):
                members.add(found)
                if len(groups) > _GROUPS_A_TASK:
                    passes.stage(
                        "fitting groups one by one", (len(members.models) + len(members.failures)) / len(groups)
                    )
        return members

    def _batches(self, groups: Array, size: int, names: list[str], table: Table, passes: Passes) -> Iterator[_Batch]:
        wanted = np.zeros(len(self.finder.keys), bool)
        wanted[groups] = True
        parts = passes.map(partial(_gather, self.finder, wanted, names), table.partitions)
        owners, positions, *columns = map(np.concatenate, zip(*parts, strict=True))
        order = owners.argsort(stable=True)
        starts = np.append(owners[order].searchsorted(groups), len(order))
        for first in range(0, len(groups), size):
            some, edges = groups[first : first + size].tolist(), starts[first : first + size + 1]
            rows, edges = order[edges[0] : edges[-1]], (edges - edges[0]).tolist()
            yield _Batch(
                {name: column[rows] for name, column in zip(names, columns, strict=True)},
                0,
                len(rows),
                positions=positions[rows],
                groups=list(zip(some, edges, edges[1:], strict=False)),
                earlier={group: encode(model) for group in some if (model := self.earlier(group))},
            )


def in_passes(groups: Array, cells: Array) -> list[Array]:
    """The groups, which have so many cells each, in runs whose rows one pass may gather."""
    passing = (cells.cumsum() - cells) // _GATHERED_CELLS
    return np.split(groups, np.flatnonzero(np.diff(passing)) + 1) if len(groups) else []


def _gather(finder: GroupFinder, wanted: Array, names: list[str], partition: Partition) -> list[Array]:
    """The wanted groups' rows. Those that a fit will leave out come too, since a row's place decides its fold."""
    groups = finder(partition)
    places = np.flatnonzero((groups >= 0) & wanted[groups])
    return [groups[places], places + partition.first_row, *(column[places] for column in partition.read(names))]


def _fit_batch(plan: Plan, columns: list[Column], rows: Round, forgetting: float, batch: Partition) -> Members:
    assert isinstance(batch, _Batch)
    members, results, passes = Members(), [], LocalPasses()
    for place, (group, start, stop) in enumerate(batch.groups):
        own = HeldPartition({name: column[start:stop] for name, column in batch.columns.items()}, 0, stop - start)
        table = Table(TableInfo.model_construct(rows=own.rows, columns=columns), [own])
        try:
            with np.errstate(all="ignore"):
                if group in batch.earlier:
                    fit = updated(
                        decode(batch.earlier[group]), Observations(table, passes, plan.limits, forgetting, True)
                    )
                else:
                    fit = Regression(plan, table, passes).fit(rows)
        except Invalid as error:
            detail = renumbered(error.detail, batch.positions[start:stop].take, own.rows)
            members.failures[group] = Notice(error.code, detail)
            continue
        _note(members, group, fit, plan)
        results.append((np.array([place]), fit.results))
    members.results.append(
        (np.array([group for group, _, _ in batch.groups]), Results.gathered(results, len(batch.groups)))
    )
    return members


def _note(members: Members, group: int, fit: Fit, plan: Plan) -> None:
    # A member is stored without what the whole model holds for it, or what only a plot of its path would read.
    bare = replace(fit, results=replace(fit.results, coefficients=_NO_COEFFICIENTS), history=None, path=None)
    members.models[group], members.loss = encode(assemble(bare)), members.loss or fit.loss
    own = {feature.name: feature for feature in fit.encoder.schema.columns}
    figures = np.full((3, len(plan.schema.features) + 1), np.nan)
    for at, shared in enumerate(plan.schema.columns):
        if feature := own.get(shared.name):
            fill = feature.fill
            if feature.levels and fill is not None:
                fill = shared.positions[str(feature.show(fill))]
            figures[:, at] = feature.minimum, feature.maximum, fill
    members.features[group] = figures
    assert isinstance(fit.estimator, RowEstimator)
    members.intervals.update(filter(fit.estimator.has_interval, get_args(Interval)))
