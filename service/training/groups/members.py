"""The groups that are fitted one at a time, each by the code that fits one model, on a table of its own rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice
from service.model.estimator import Interval
from service.model.fitted import FittedModel
from service.model.groups.alone import as_member
from service.model.groups.results import METRICS, CoefficientTable
from service.model.storage.codec import decode, encode
from service.numerics.arrays import Array
from service.numerics.inference import Conformal
from service.tabular.schema import Column, TableInfo
from service.tabular.table import HeldPartition, Partition, Table
from service.training.assembly import finish
from service.training.groups.tally import GroupRows
from service.training.passes import LocalPasses, Passes
from service.training.resolve import Plan
from service.training.solved import solve
from service.training.update import update

# One pass gathers the rows of as many groups as have about this many cells.
_GATHERED_CELLS = 1 << 25
_GROUPS_A_TASK = 50
# With this many cells, a group's arithmetic takes about as long as the Python around it.
_LARGE_GROUP_CELLS = 100_000
# The whole table has these warnings already.
_SAID_OF_THE_TABLE = ("rows_dropped", "zero_weights")
_DATA_ROW = re.compile(r"^Data row (\d+)")


@dataclass(frozen=True)
class _Batch(HeldPartition):
    """Some groups' rows, one group after another, and what each of them starts from."""

    positions: Array
    groups: list[tuple[int, int, int]]
    """Each group, its first row and the one after its last."""
    earlier: dict[int, bytes]
    residuals: dict[int, Array]


@dataclass
class Members:
    """What came of fitting some groups alone."""

    models: dict[int, bytes] = field(default_factory=dict)
    failures: dict[int, Notice] = field(default_factory=dict)
    tables: list[CoefficientTable] = field(default_factory=list)
    metrics: dict[int, list[float | None]] = field(default_factory=dict)
    """In the order of `METRICS`."""
    features: dict[int, Array] = field(default_factory=dict)
    """The least, the most and the fill of each feature and of the target."""
    warnings: dict[str, tuple[int, int, str]] = field(default_factory=dict)
    """By code: how many groups have it, the first of them, and what it says there."""
    intervals: set[Interval] = field(default_factory=set)

    def add(self, other: "Members") -> None:
        for name in ("models", "failures", "metrics", "features", "intervals"):
            getattr(self, name).update(getattr(other, name))
        self.tables += other.tables
        for code, found in other.warnings.items():
            self.warn(code, *found)

    def warn(self, code: str, count: int, group: int, message: str) -> None:
        before, *first = self.warnings.get(code, (0, group, message))
        self.warnings[code] = (before + count, *first)  # type: ignore[assignment]


@dataclass(frozen=True)
class AloneFits:
    """Fits groups alone or, where one has an `earlier` model, updates that."""

    plan: Plan
    rows: GroupRows
    forgetting: float = 1.0
    earlier: Callable[[int], FittedModel | None] = lambda _: None
    residuals: dict[int, Array] = field(default_factory=dict)
    """Each group's held-out residuals, for conformal intervals."""

    def run(self, groups: Array, counts: Array, table: Table, passes: Passes) -> Members:
        """`counts` has the usable rows of every group."""
        schema, members = self.plan.schema, Members()
        names = [wanted.name for wanted in schema.expected()] + [key.column for key in self.plan.keys.every]
        # Ranges are the whole table's, and a fit would take them for its own.
        columns = {c.name: replace(c, range=None) for c in map(table.info.column, names)}
        task = partial(_fit_batch, self.plan, list(columns.values()), self.forgetting)
        passing = (counts[groups].cumsum() - counts[groups]) * len(columns) // _GATHERED_CELLS
        for some in np.split(groups, np.flatnonzero(np.diff(passing)) + 1) if len(groups) else ():
            large = bool(counts[some].mean() * len(columns) > _LARGE_GROUP_CELLS)
            batches = self._batches(some, 1 if large else _GROUPS_A_TASK, list(columns), table, passes)
            for found in passes.map(task, list(batches), threaded=large):
                members.add(found)
                if len(groups) > _GROUPS_A_TASK:
                    passes.stage(
                        "fitting groups one by one", (len(members.models) + len(members.failures)) / len(groups)
                    )
        return members

    def _batches(self, groups: Array, size: int, names: list[str], table: Table, passes: Passes) -> Iterator[_Batch]:
        wanted = np.zeros(len(self.rows.finder.keys), bool)
        wanted[groups] = True
        parts = passes.map(partial(_gather, self.rows, wanted, names), table.partitions)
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
                residuals={group: self.residuals[group] for group in some if group in self.residuals},
            )


def _gather(rows: GroupRows, wanted: Array, names: list[str], partition: Partition) -> list[Array]:
    """Rows that a fit will leave out come too, since a row's place decides its fold."""
    groups = rows.finder(partition)
    kept = [groups >= 0, wanted[groups], *(keep(partition) for keep in rows.selection.filters)]
    places = np.flatnonzero(np.logical_and.reduce(kept))
    return [groups[places], places + partition.first_row, *(column[places] for column in partition.read(names))]


def _fit_batch(plan: Plan, columns: list[Column], forgetting: float, batch: Partition) -> Members:
    assert isinstance(batch, _Batch)
    members, reports = Members(), {}
    for group, start, stop in batch.groups:
        rows = HeldPartition({name: column[start:stop] for name, column in batch.columns.items()}, 0, stop - start)
        table = Table(TableInfo.model_construct(rows=rows.rows, columns=columns), [rows])
        try:
            with np.errstate(all="ignore"):
                if group in batch.earlier:
                    model = update(decode(batch.earlier[group]), table, LocalPasses(), plan.limits, forgetting, True)
                else:
                    model = finish(solve(plan, table, LocalPasses()))
        except Invalid as error:
            members.failures[group] = Notice(error.code, _in_dataset(error.detail, batch.positions[start:stop]))
            continue
        if group in batch.residuals and not model.estimator.has_interval("prediction"):
            model = replace(model, conformal=Conformal.of(batch.residuals[group]))
        _note(members, group, model, plan)
        reports[group] = model.report.coefficients
    members.tables.append(CoefficientTable.of(reports))  # type: ignore[arg-type]
    return members


def _in_dataset(detail: str, positions: Array) -> str:
    """A row is named by its place in the dataset, and not among its group's."""
    return _DATA_ROW.sub(lambda found: f"Data row {positions[int(found[1]) - 1] + 1}", detail)


def _note(members: Members, group: int, model: FittedModel, plan: Plan) -> None:
    members.models[group] = as_member(model)
    members.metrics[group] = [getattr(model.report.metrics.train, name) for name in METRICS]
    own = {feature.name: feature for feature in (*model.schema.features, model.target)}
    figures = np.full((3, len(plan.schema.features) + 1), np.nan)
    for at, shared in enumerate((*plan.schema.features, plan.schema.target)):
        if feature := own.get(shared.name):
            fill = feature.fill
            if feature.levels and fill is not None:
                fill = shared.positions[str(feature.show(fill))]
            figures[:, at] = feature.minimum, feature.maximum, fill
    members.features[group] = figures
    for code, message in {notice.code: notice.message for notice in reversed(model.report.warnings)}.items():
        if code not in _SAID_OF_THE_TABLE:
            members.warn(code, 1, group, message)
    kinds: tuple[Interval, ...] = ("prediction", "confidence")
    members.intervals.update(filter(model.estimator.has_interval, kinds), kinds[:1] if model.conformal else ())
