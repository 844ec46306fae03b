"""What a way of fitting can do, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from service.errors import Notice
from service.evaluation.predictions import Predictions
from service.evaluation.splits import ALL_ROWS, Round, Validation
from service.evaluation.validate import HeldOut
from service.features.encoder import Encoder
from service.features.row_rule import NO_RULE, RowRule
from service.limits import Limits
from service.model.estimators.base import Estimator
from service.model.estimators.row_estimator import RowEstimator
from service.model.fitted import FittedModel, UpdateState
from service.model.groups import ONE_GROUP, Groups
from service.model.report import (
    CommonCoefficient,
    DroppedFeature,
    HorizonMetrics,
    Importance,
    Metrics,
    SmoothEffect,
    TimeAxis,
)
from service.model.results import GroupWarning, Results
from service.model.smearing import Smearing
from service.numerics.arrays import Array
from service.numerics.inference import Conformal
from service.numerics.losses import RMSE, Loss
from service.numerics.solvers.base import History, PenaltyPath
from service.rows.grouping import Grouping, find_groups
from service.rows.passes import Passes
from service.rows.subsets import renumbered
from service.tabular.table import Table
from service.training.resolve import Plan


@dataclass(frozen=True)
class Fit:
    """What a method made of some rows: the parts of a model, and the facts that its report will state."""

    encoder: Encoder
    estimator: Estimator
    results: Results
    train: Metrics | None
    """Of all groups together."""
    solver: str
    options: dict[str, Any] = field(default_factory=dict)
    groups: Groups = ONE_GROUP
    loss: Loss = RMSE
    """By which it is compared with another."""
    notices: Sequence[Notice] = ()
    """The warnings about the table. Those about a group's fit are among the `results`."""
    held_out: HeldOut | None = None
    fitted_on: Literal["all_rows", "training_rows"] | None = "all_rows"
    rows_dropped: int = 0
    rows_excluded: int = 0
    dropped_features: Sequence[DroppedFeature] = ()
    absorbed: dict[str, int] = field(default_factory=dict)
    smooths: Sequence[SmoothEffect] = ()
    importance: Sequence[Importance] = ()
    iterations: int | None = None
    time: TimeAxis | None = None
    horizon: HorizonMetrics | None = None
    common: list[CommonCoefficient] | None = None
    correlations: list[list[float | None]] | None = None
    """These two are as in a `GroupsSummary`."""
    conformal: Conformal | None = None
    """This and the rest are as in a `FittedModel`."""
    row_rule: RowRule = NO_RULE
    mean_weight: float | None = None
    fill_spreads: Array | None = None
    smearing: Smearing | None = None
    update_state: UpdateState | None = None
    history: History | None = None
    path: PenaltyPath | None = None

    @property
    def needs_conformal(self) -> bool:
        """Whether only held-out errors could give a fit without groups its prediction intervals."""
        assert isinstance(self.estimator, RowEstimator)
        return not (self.estimator.has_interval("prediction") or self.conformal or self.encoder.schema.is_complex)

    def warned(self, warnings: Iterable[GroupWarning]) -> "Fit":
        return replace(self, results=replace(self.results, warnings=[*self.results.warnings, *warnings]))

    def under(self, rule: RowRule, table: Table, excluded_before: int = 0) -> "Fit":
        """The fit of a table that a rule chose. It remembers the rule, and names rows as the dataset does."""

        def named(message: str) -> str:
            return renumbered(message, table.source_rows, table.info.rows) if table.rows_excluded else message

        failures = {group: Notice(it.code, named(it.message)) for group, it in self.groups.failures.items()}
        warnings = [replace(it, message=named(it.message)) for it in self.results.warnings]
        return replace(
            self,
            row_rule=rule,
            rows_excluded=excluded_before + table.rows_excluded,
            notices=[Notice(it.code, named(it.message)) for it in self.notices],
            groups=replace(self.groups, failures=failures) if failures else self.groups,
            results=replace(self.results, warnings=warnings),
        )


class Trial(NamedTuple):
    """A round's fit, and its predictions for the rows that it did not see."""

    fit: Fit
    predictions: Predictions


@dataclass(frozen=True)
class Observations:
    """New rows for a model, read through its schema."""

    table: Table
    passes: Passes
    limits: Limits
    forgetting: float = 1.0
    """It multiplies the weight of every earlier row, in each group that gets new ones."""
    force: bool = False
    """Rows are taken in though they look like a repeat, or leave a gap."""


@dataclass(frozen=True)
class Method(ABC):
    """A way of fitting, bound to a plan and a table."""

    plan: Plan
    table: Table
    passes: Passes

    @abstractmethod
    def fit(self, rows: Round = ALL_ROWS) -> Fit:
        """Fits the round's training rows."""

    @staticmethod
    @abstractmethod
    def update(model: FittedModel, new: Observations) -> Fit:
        """The next version of a model that this method made."""

    @staticmethod
    def takes_updates(model: FittedModel) -> bool:
        return model.update_state is not None

    @abstractmethod
    def trial(self, rows: Round) -> Trial: ...

    @abstractmethod
    def as_it_is(self, model: FittedModel, table: Table, rows: Round) -> Predictions:
        """What a stored model says of the rows that a `trial` predicts. `table` was read through its schema."""

    @abstractmethod
    def divide(self, validations: Sequence[Validation], rival: "Method") -> list[Round]:
        """The rounds of the first of these validations that the rows allow, which suit a `rival` too."""

    def ungrouped(self, rows: Round, fit: Fit) -> Predictions | None:
        """What one fit for all of this `fit`'s groups predicts in that round, where the question arises."""
        return None

    def completed(self, fit: Fit, rows: Round) -> Fit:
        """The fit that is to be stored, with what only that one needs. It was made on these `rows`."""
        return fit

    def with_later_rows(self, fit: Fit, request: dict[str, Any], earlier: FittedModel) -> Fit | None:
        """The fit again, with the rows that an `earlier` version keeps from after this table's; None without any."""
        return None

    @cached_property
    def grouping(self) -> Grouping:
        return find_groups(self.plan.request.group_by, self.table, self.passes, self.plan.limits)
