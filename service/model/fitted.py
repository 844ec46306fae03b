"""The one kind of model, shared by every solver."""

from dataclasses import dataclass, field
from typing import Any

from service.features.encoder import Encoder
from service.features.schema import Feature, InputSchema
from service.features.spec import ModelSpec
from service.model.estimator import Estimator
from service.model.groups.results import Groups
from service.model.report import Report
from service.numerics.arrays import Array, conjugate
from service.numerics.inference import Conformal
from service.numerics.solvers.base import History, PenaltyPath
from service.numerics.summary import Summary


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
    request: dict[str, Any] | None = None
    """The `FitRequest`; None for coefficients imported by hand."""
    split_columns: tuple[str, ...] = ()
    """The columns by whose values a validation divided the rows; with none, it went by position."""
    updates: int = 0
    """How many tables of new rows it has taken in since that request."""
    update_state: UpdateState | None = None
    history: History | None = None
    path: PenaltyPath | None = None
    """As in `history`, coefficients are in the data's own units, the intercept first."""
    groups: Groups | None = None
    """With `group_by`: each group's coefficients and metrics, which the report only sums up."""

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
        """Empty for regression."""
        return self.target.levels
