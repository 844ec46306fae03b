"""The one model format, shared by every solver."""

from dataclasses import dataclass, field
from typing import Any

from service.features.encoder import Encoder
from service.features.feature import Feature
from service.model.report import Report
from service.numerics.arrays import Array
from service.numerics.inference import Conformal
from service.numerics.neighbours import Neighbours
from service.numerics.solvers.base import History, PenaltyPath
from service.numerics.summary import Summary


@dataclass(frozen=True)
class Linear:
    """Over the encoder's columns. The report has the coefficients in the data's own units."""

    coefficients: Array
    """They give the target less its centre, or log odds. For more than two classes, classes × terms."""
    means: Array
    """Of the columns in training: the point from which contributions are measured."""
    root: Array | None = None
    """Where intervals are valid: the covariance of the coefficients is `root @ root.T`."""
    df: float | None = None
    """Of the t distribution for intervals; None for the normal one."""
    sigma: float | None = None


@dataclass(frozen=True)
class Memory:
    """What an update needs in place of the old rows."""

    summary: Summary | None = None
    log_weights: float | None = None
    """None once the past has been discounted."""
    state: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class FittedModel:
    report: Report
    encoder: Encoder
    target: Feature
    linear: Linear | None = None
    neighbours: Neighbours | None = None
    conformal: Conformal | None = None
    request: dict[str, Any] | None = None
    """The `FitRequest`; None for coefficients imported by hand."""
    updates: int = 0
    """How many tables of new rows it has taken in since that request."""
    memory: Memory | None = None
    history: History | None = None
    path: PenaltyPath | None = None
    """As in `history`, coefficients are in the data's own units, the intercept first."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for regression."""
        return self.target.levels

    @property
    def rule(self) -> Array | Neighbours:
        if self.linear:
            return self.linear.coefficients
        assert self.neighbours
        return self.neighbours
