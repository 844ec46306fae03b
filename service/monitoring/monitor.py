"""What is remembered about a version's new rows, and whether they show it to be stale."""

import heapq
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from service.monitoring.figures import Sums
from service.monitoring.lags import Lags
from service.monitoring.seen_rows import SeenRows
from service.numerics.arrays import Array
from service.numerics.drift import CALM_ROWS, BiasTest, CalibrationTest, LossTest

MOST_GROUPS = 100
# Small tables are merged up to this size, so that the recent ones stay few.
_BLOCK_ROWS = 10
_FEWEST_UNSCORED = 20


@dataclass(frozen=True)
class Expected:
    """The error that a fit led one to expect on new rows, in the target's own units."""

    rmse: float | None = None
    log_loss: float | None = None
    accuracy: float | None = None


@dataclass(frozen=True)
class GroupSpreads:
    """Each group's spread before its first new row. An update would let a change pass for the usual spread."""

    names: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    spreads: Array = field(default_factory=lambda: np.zeros(0))

    def __add__(self, later: "GroupSpreads") -> "GroupSpreads":
        if not len(later.names):
            return self
        names, first = np.unique(np.append(self.names, later.names), return_index=True)
        return GroupSpreads(names, np.append(self.spreads, later.spreads)[first])

    def find(self, names: Array) -> Array:
        """NaN for a group that is not here."""
        at = self.names.searchsorted(names)
        return np.where(np.append(self.names, 0)[at] == names, np.append(self.spreads, np.nan)[at], np.nan)


@dataclass(frozen=True)
class GroupScore:
    """How one group has done lately."""

    name: int
    key: dict[str, Any]
    sums: Sums
    loss: float
    """The mean of its rows' losses."""

    def __add__(self, later: "GroupScore") -> "GroupScore":
        if later.sums.rows >= CALM_ROWS:
            return later
        sums = self.sums.at_most(CALM_ROWS - later.sums.rows) + later.sums
        return GroupScore(self.name, self.key, sums, self.loss + (later.loss - self.loss) * later.sums.rows / sums.rows)


@dataclass(frozen=True)
class Unscored:
    """How many of some rows with a target could not be scored, by the code of their fault."""

    rows: float = 0
    causes: dict[str, float] = field(default_factory=dict)

    @property
    def count(self) -> float:
        return sum(self.causes.values())

    def __add__(self, later: "Unscored") -> "Unscored":
        """The earlier rows keep only the say that it takes to make `CALM_ROWS`."""
        say = min(max(CALM_ROWS - later.rows, 0) / max(self.rows, 1), 1)
        causes = {code: say * count + later.causes.get(code, 0) for code, count in self.causes.items() if say}
        return Unscored(say * self.rows + later.rows, later.causes | causes)


@dataclass(frozen=True)
class Evidence:
    """What the verdict takes from a table: the rows that the version has not had before."""

    sums: Sums
    losses: Array
    """In order, and on a scale on which every row is expected to have the same. Of a large table, a sample."""
    events: Array
    """This and `chances` are empty unless the model gives each row the chance of something."""
    chances: Array
    groups: list[GroupScore]
    first_seen: GroupSpreads
    seen: SeenRows
    unscored: Unscored


@dataclass(frozen=True)
class Scored:
    """A table of new rows, as one version did on it."""

    sums: Sums
    rows_dropped: int
    rows_excluded: int
    evidence: Evidence | None
    """None if the version has had every row before."""
    lags: Lags | None
    """The table's own rows alone, since other tables may have been taken in while it was scored."""

    def learned(self) -> "Scored":
        """As of an update, which takes in the levels and groups that could not be scored."""
        return replace(self, evidence=self.evidence and replace(self.evidence, unscored=Unscored(self.sums.rows)))


@dataclass(frozen=True)
class DriftMonitor:
    """The state of the tests on a version's new rows. An update inherits it, and a fit starts its own."""

    expected: Expected
    loss_test: LossTest
    calibration_test: CalibrationTest
    event: str = ""
    """What the calibration test counts, to follow "of the rows"."""
    mean_weight: float = 1.0
    spread: float | None = None
    """Of a new row's error on the fitted scale. This and `mean_weight` are the fit's, whatever updates follow."""
    by_group_spread: bool = False
    """Whether each loss is measured in its group's spread."""
    group_spreads: GroupSpreads = field(default_factory=GroupSpreads)
    blocks: list[Sums] = field(default_factory=list)
    """The latest tables."""
    groups: list[GroupScore] = field(default_factory=list)
    """The worst, in order."""
    lags: Lags | None = None
    bias_test: BiasTest | None = None
    """This and the next two come from the rows of the fit, where those are still kept."""
    inflation: float = 1.0
    """How many errors in a run are worth one that is independent."""
    seen: SeenRows = field(default_factory=SeenRows)
    unscored: Unscored = field(default_factory=Unscored)
    usual_unscored: float = 0.0
    """The share of its own rows that the fit had to drop."""

    @property
    def stale(self) -> bool:
        leans = bool(self.bias_test and self.bias_test.alarmed)
        return self.loss_test.alarmed or self.calibration_test.alarmed or leans or self.misses_rows

    @property
    def misses_rows(self) -> bool:
        """Whether it cannot score a third of the rows that it should."""
        return self.unscored.count >= max(_FEWEST_UNSCORED, self.unscored.rows * (1 + 2 * self.usual_unscored) / 3)

    def after(self, scored: Scored) -> "DriftMonitor":
        lags = self.lags.after(scored.lags) if self.lags and scored.lags else scored.lags
        if (new := scored.evidence) is None:
            return replace(self, lags=lags)
        blocks = [*self.blocks, new.sums]
        if blocks[1:] and max(blocks[-2].rows, blocks[-1].rows) < _BLOCK_ROWS:
            blocks[-2:] = [blocks[-2] + blocks[-1]]
        while sum(block.rows for block in blocks[1:]) >= CALM_ROWS:
            del blocks[0]
        monitor = replace(
            self,
            loss_test=self.loss_test.after(np.abs(new.losses), self.inflation),
            bias_test=self.bias_test and self.bias_test.after(new.losses, self.inflation),
            calibration_test=self.calibration_test.after(new.events, new.chances, self.inflation),
            group_spreads=self.group_spreads + new.first_seen,
            blocks=blocks,
            lags=lags,
            seen=self.seen + new.seen,
            unscored=self.unscored + new.unscored,
        )
        groups = {group.name: group for group in self.groups}
        for group in new.groups:
            groups[group.name] = groups[group.name] + group if group.name in groups else group
        return replace(monitor, groups=heapq.nlargest(MOST_GROUPS, groups.values(), monitor.surprise))

    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self, enc_hook=lambda array: (array.dtype.str, array.tobytes()))

    @staticmethod
    def decoded(data: bytes) -> "DriftMonitor":
        return msgspec.msgpack.decode(
            data, type=DriftMonitor, dec_hook=lambda _, parts: np.frombuffer(parts[1], parts[0])
        )

    def ratio(self, group: GroupScore) -> float:
        baseline = self.loss_test.baseline
        return min(group.loss / max(baseline.mean, 1e-300), 1e300) if baseline else 1.0

    def surprise(self, group: GroupScore) -> float:
        return surprise(self.ratio(group), group.sums.rows)  # type: ignore[no-any-return]


def surprise(ratio: Any, rows: Any) -> Any:
    """About a z-score for a group whose losses are `ratio` times the usual, with a doubt of its own fit's spread."""
    return (ratio - 1) / (0.6 / rows + 0.03) ** 0.5
