"""What is remembered about a version's new rows, and the verdict that follows from it."""

import heapq
import math
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel, Field

from service.monitoring.figures import Figures, Sums
from service.numerics.arrays import Array
from service.numerics.drift import CALM_ROWS, CalibrationTest, LossTest

MOST_GROUPS = 100
_NAMED_GROUPS = 10
# Small tables are merged up to this size, so that the recent ones stay few.
_BLOCK_ROWS = 10


class WorstGroup(BaseModel):
    group: dict[str, Any] = Field(examples=[{"store": "a"}])
    rows: int
    rmse: float | None
    bias: float | None
    log_loss: float | None
    ratio: float = Field(description="The group's error over what its own fit led one to expect.")


class Verdict(BaseModel):
    """Recent error beside what the fit led one to expect."""

    recent: Figures | None = Field(description="The latest records since the fit, as far back as makes 100 rows.")
    expected_rmse: float | None
    expected_log_loss: float | None
    expected_accuracy: float | None
    stale: bool
    reason: str = Field(description="The verdict in words.")
    worst_groups: list[WorstGroup] = Field(description="The groups that do clearly worse than expected, worst first.")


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
class Lags:
    """The last rows that a time series was scored on without learning them. The next rows' lags come from these."""

    updates: int
    """Of the version whose schema they were read through. Its successors have no use for them."""
    cells: Array
    """A `Timeline`'s columns and then each row's series, flattened."""
    height: int = 0
    """How many values each row has in `cells`. This and `reach` are 0 in what 0.2.0 stored."""
    reach: int = 0
    """How many rows of each series are worth keeping."""

    def after(self, sent: "Lags") -> "Lags":
        """These with the rows of one more table. It replaces those of its own series from its first time on."""
        if sent.updates != self.updates:
            return max(self, sent, key=lambda lags: lags.updates)
        old, new = self.cells.reshape(sent.height, -1), sent.cells.reshape(sent.height, -1)
        cells = np.hstack([rows_before(old, new[-1], new[-3]), new])
        cells = cells[:, cells[-1].argsort(stable=True)]
        following = cells[-1].searchsorted(cells[-1], "right") - np.arange(cells.shape[1])
        return replace(sent, cells=cells[:, following <= sent.reach].ravel())


def rows_before(cells: Array, series: Array, times: Array) -> Array:
    """Those of the rows of `Lags` that come before all of these rows of the same series."""
    owners = cells[-1].astype(np.intp)
    first = np.full(int(max(owners.max(initial=0), series.max(initial=0))) + 1, np.inf)
    np.minimum.at(first, series.astype(np.intp), times)
    return cells[:, cells[-3] < first[owners]]


@dataclass(frozen=True)
class Scored:
    """A table of new rows, as one version did on it."""

    sums: Sums
    rows_dropped: int
    losses: Array
    """In order, and on a scale on which every row is expected to have the same. Of a large table, a sample."""
    events: Array
    """This and `chances` are empty unless the model gives each row the chance of something."""
    chances: Array
    groups: list[GroupScore]
    first_seen: GroupSpreads
    lags: Lags | None
    """The table's own rows alone, since other tables may have been taken in while it was scored."""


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

    @property
    def stale(self) -> bool:
        return self.loss_test.alarmed or self.calibration_test.alarmed

    def after(self, scored: Scored) -> "DriftMonitor":
        blocks = [*self.blocks, scored.sums]
        if blocks[1:] and max(blocks[-2].rows, blocks[-1].rows) < _BLOCK_ROWS:
            blocks[-2:] = [blocks[-2] + blocks[-1]]
        while sum(block.rows for block in blocks[1:]) >= CALM_ROWS:
            del blocks[0]
        monitor = replace(
            self,
            loss_test=self.loss_test.after(scored.losses),
            calibration_test=self.calibration_test.after(scored.events, scored.chances),
            group_spreads=self.group_spreads + scored.first_seen,
            blocks=blocks,
            lags=self.lags.after(scored.lags) if self.lags and scored.lags else scored.lags,
        )
        groups = {group.name: group for group in self.groups}
        for group in scored.groups:
            groups[group.name] = groups[group.name] + group if group.name in groups else group
        return replace(monitor, groups=heapq.nlargest(MOST_GROUPS, groups.values(), monitor._surprise))

    def verdict(self, fewest_rows: int = 1) -> Verdict:
        """Figures of fewer than `fewest_rows` rows are left out."""
        sums = reduce(add, self.blocks) if self.blocks else None
        expected = self.expected
        if sums and expected.rmse is None:
            expected = replace(expected, rmse=sums.root_mean(sums.expected_squares))
        recent = sums.figures().of_at_least(fewest_rows) if sums else None
        # Among many groups, some always look bad by chance.
        worst = [group for group in self.groups if self._surprise(group) > 3.5 and group.sums.rows >= fewest_rows]
        return Verdict(
            recent=recent,
            expected_rmse=expected.rmse,
            expected_log_loss=expected.log_loss,
            expected_accuracy=expected.accuracy,
            stale=self.stale,
            reason=self._reason(recent, expected),
            worst_groups=[
                WorstGroup(group=group.key, ratio=self._ratio(group), **dict(group.sums.figures()))
                for group in worst[:_NAMED_GROUPS]
            ],
        )

    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self, enc_hook=lambda array: (array.dtype.str, array.tobytes()))

    @staticmethod
    def decoded(data: bytes) -> "DriftMonitor":
        return msgspec.msgpack.decode(
            data, type=DriftMonitor, dec_hook=lambda _, parts: np.frombuffer(parts[1], parts[0])
        )

    def _ratio(self, group: GroupScore) -> float:
        baseline = self.loss_test.baseline
        return min(group.loss / max(baseline.mean, 1e-300), 1e300) if baseline else 1.0

    def _surprise(self, group: GroupScore) -> float:
        return surprise(self._ratio(group), group.sums.rows)  # type: ignore[no-any-return]

    def _reason(self, recent: Figures | None, expected: Expected) -> str:
        if recent is None:
            return "No rows have been scored since the fit. Send some to /actuals or /observations."
        if self.loss_test.baseline is None:
            return "The fit does not say what error to expect, so its first new rows are setting that."
        if not self.stale:
            return "Errors are not clearly larger than the fit led one to expect."
        if self.loss_test.alarmed:
            sentences = ["Errors have grown beyond what the fit led one to expect."]
        else:
            test = self.calibration_test
            happened, chance = test.events[-recent.rows :].mean(), test.chances[-recent.rows :].mean()
            sentences = [f"{happened:.0%} of the latest rows {self.event}, where the model expected {chance:.0%}."]
        return " ".join([*sentences, *_symptoms(recent, expected), "Refit it on recent data."])


def surprise(ratio: Any, rows: Any) -> Any:
    """About a z-score for a group whose losses are `ratio` times the usual, with a doubt of its own fit's spread."""
    return (ratio - 1) / (0.6 / rows + 0.03) ** 0.5


def _symptoms(recent: Figures, expected: Expected) -> list[str]:
    name, found, usual = next(
        (
            figure
            for figure in (
                ("RMSE", recent.rmse, expected.rmse),
                ("log loss", recent.log_loss, expected.log_loss),
                ("accuracy", recent.accuracy, expected.accuracy),
            )
            if figure[1] is not None
        ),
        ("RMSE", math.inf, expected.rmse),
    )
    against = "" if usual is None else f", against {usual:.3g}"
    sentences = [f"Over the last {recent.rows:,} rows the {name} is {found:.3g}{against}."]
    if recent.bias and recent.rmse and abs(recent.bias) > recent.rmse / 3:
        sentences.append(f"Predictions are too {'low' if recent.bias > 0 else 'high'}, by {abs(recent.bias):.3g}.")
    if recent.coverage is not None and recent.coverage < 0.9:
        sentences.append(f"The 95% intervals held {recent.coverage:.0%} of the rows.")
    if (recent.out_of_range or 0) > 0.25:
        sentences.append(f"{recent.out_of_range:.0%} of them lie outside the training range.")
    return sentences
