"""The one kind of model, shared by every solver."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from service.errors import Invalid, Notice
from service.features.encoder import Encoder
from service.features.row_rule import NO_RULE, RowRule
from service.features.schema import Feature, InputSchema
from service.features.spec import ModelSpec
from service.model.estimators.base import Estimator, Shortcut
from service.model.extent import Extent
from service.model.groups import ONE_GROUP, Groups
from service.model.report import ModelMetrics, Report
from service.model.results import Results
from service.model.smearing import Correction, Smearing, normal_correction
from service.numerics.arrays import Array, conjugate
from service.numerics.inference import Conformal
from service.numerics.solvers.base import History, PenaltyPath
from service.numerics.summary import Summary
from service.tabular.spelling import ExpectedColumn

# How one group's request differs. The dataset holds every group's rows, so a refit must not go back to it.
_OF_ONE_GROUP = {"group_by": [], "pool": False, "dataset": ""}


@dataclass(frozen=True)
class UpdateState:
    """What an update needs in place of the old rows."""

    summary: Summary | None = None
    log_weights: float | None = None
    """None once the past has been discounted."""
    state: dict[str, Array] = field(default_factory=dict)
    fingerprints: Array | None = None
    """A row of sums for each table that the model has taken in, by which a repeat is known."""
    trapezoid: Array | None = None
    """In place of `summary`, for fewer rows than terms: rows × (terms + 1), the R of their weighted `[Z y]`."""

    def past(self) -> Summary | None:
        if self.trapezoid is None:
            return self.summary
        return Summary(len(self.trapezoid), conjugate(self.trapezoid).T @ self.trapezoid)


@dataclass(frozen=True)
class LastDate:
    """How far the dates of a fit's table ran, in days since 1970. The next fit's should run no less far."""

    column: str
    first: float
    last: float
    is_ordered: bool
    """Whether the rows were in order of them, which shows them to be the times of the rows."""
    wild_share: float = 0.0
    """The share of the groups whose target ended wildly. The next fit's may do so too."""
    recent: float = 0.0
    recent_groups: int = 0
    """How many groups had rows from the date `recent` on. About as many of the next fit's should."""


@dataclass(frozen=True)
class FittedModel:
    """A version of a model: how it reads rows, what it predicts with, and what it says about itself."""

    report: Report
    encoder: Encoder
    estimator: Estimator
    conformal: Conformal | None = None
    """Held-out residuals on the fitted scale; as of a row of weight 1 where there is a `mean_weight`."""
    mean_weight: float | None = None
    """Of the training rows: what an interval assumes for a row that brings none."""
    fill_spreads: Array | None = None
    """For each feature, how far its contribution varies: what is not known of a row where it is filled in."""
    smearing: Smearing | None = None
    """Under a transformed target."""
    request: dict[str, Any] | None = None
    """The `FitRequest`; None for coefficients imported by hand."""
    row_rule: RowRule = NO_RULE
    split_columns: tuple[str, ...] = ()
    """The columns by whose values a validation divided the rows; with none, it went by position."""
    last_date: LastDate | None = None
    updates: int = 0
    """How many tables of new rows it has taken in since that request."""
    update_state: UpdateState | None = None
    history: History | None = None
    path: PenaltyPath | None = None
    """As in `history`, coefficients are in the data's own units, the intercept first."""
    groups: Groups = ONE_GROUP
    by_group: Results | None = None
    """The `results` of a model with keys, whose report only sums them up."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def results(self) -> Results:
        return self.by_group or Results.of(self.report)

    @cached_property
    def extent(self) -> Extent:
        extent = self.estimator.extent(self)
        if self.encoder.is_direct or not self.spec.recurring:
            return extent
        recurs = [feature.name in self.spec.recurring for feature in (*self.schema.inputs, self.target)]
        return replace(extent, ranges=np.where(np.array(recurs)[:, None], np.nan, extent.ranges))

    @cached_property
    def shortcut(self) -> Shortcut | None:
        return self.estimator.shortcut(self)

    @cached_property
    def correction(self) -> Correction:
        """What turns each group's medians into means, under a transformed target."""
        function, train = self.spec.response.expression.function, self.results.metrics.get("train", {})
        if self.smearing:
            shared = self.estimator.shared_noise()
            return self.smearing.correction(function, shared and shared[1])
        if "mse" not in train:
            detail = (
                "Under a transformed target, a mean needs the errors of a fit, and this model was imported without."
            )
            raise Invalid("no_mean", detail)
        return normal_correction(function, train["mse"], train["rows"])

    def alone(self, group: int) -> "FittedModel":
        """One fitted group as a model of its own, which every route for a single fit can take. A new group is -1."""
        return self.estimator.alone(self, group) if self.by_group else self

    @property
    def schema(self) -> InputSchema:
        return self.encoder.schema

    @property
    def spec(self) -> ModelSpec:
        return self.encoder.spec

    @property
    def target(self) -> Feature:
        return self.encoder.schema.target

    @property
    def classes(self) -> tuple[str, ...]:
        """A classifier's labels; empty for regression."""
        return self.target.levels

    @property
    def gives_chances(self) -> bool:
        """Whether it predicts the probability of 1, or a share, as a number."""
        family = self.estimator.family  # Groups that are each fitted alone have none in common.
        return not self.classes and (family.gives_chances if family else self.report.solver == "binomial")

    def expected(self) -> list[ExpectedColumn]:
        """How to read a table that it learns from or is scored on."""
        columns = {column.name: column for column in (*self.row_rule.columns, *self.schema.expected())}
        return [column for name, column in columns.items() if name != self.row_rule.target]

    def standing_alone(self, group: int, own: "FittedModel") -> "FittedModel":
        """The model `own`, which predicts as one group does, with all that this model says of that group."""
        report, results, metrics = self.report, self.results, self.results.metrics_of(group)
        for split, figures in metrics.items():
            kind = getattr(getattr(report.metrics, split), "r2_kind", None)
            metrics[split] = getattr(own.report.metrics, split) or figures.model_copy(update={"r2_kind": kind})
        said = {
            "coefficients": results.coefficients.of_group(group).entries(),
            "metrics": ModelMetrics(**metrics),
            "warnings": list(dict.fromkeys([*own.report.warnings, *results.warnings_of(group)])),
            "formula": report.formula,
            "where": report.where,
            "fitted_on": report.fitted_on,
        }
        request = self.request and self.request | _OF_ONE_GROUP
        history = {"request": request, "split_columns": self.split_columns, "updates": self.updates}
        return replace(own, row_rule=self.row_rule, report=own.report.model_copy(update=said), **history)  # type: ignore[arg-type]

    def warned(self, notice: Notice) -> "FittedModel":
        return replace(self, report=self.report.model_copy(update={"warnings": [*self.report.warnings, notice]}))

    def bare_report(self, **facts: Any) -> Report:
        """A report with only what all the groups share, and these further `facts`."""
        shared = self.report.model_dump(include={"solver", "target", "options"})
        return Report(**shared, features=self.report.features, coefficients=[], metrics=ModelMetrics(), **facts)
