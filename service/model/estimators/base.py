"""What every kind of fitted estimator can do, so that no route asks which kind it has."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Protocol

from service.errors import Invalid
from service.features.schema import InputSchema
from service.model.checks import Checks
from service.model.extent import Extent
from service.model.prediction import Interval, Prediction, Question
from service.model.report import Coefficient
from service.numerics.arrays import Array
from service.numerics.families import Family

if TYPE_CHECKING:
    from service.model.estimators.series.timeline import Timeline
    from service.model.fitted import FittedModel


class Shortcut(Protocol):
    """A quick way to the bare predictions, with no design matrix."""

    @property
    def nbytes(self) -> int: ...

    def __call__(self, values: Array, groups: Array | list[int]) -> Array | None:
        """The predictions, or None if any row needs a remark or has no answer. A few rows' groups are a list."""


class Estimator(ABC):
    """The part of a model that predicts. It is handed the rest of the model wherever it needs that."""

    keeps_rows: ClassVar[bool] = False
    """It holds training rows as they were."""
    gives_log_odds: ClassVar[bool] = True
    """A classifier's scores are log odds; otherwise they are shares of a vote."""
    family: Family | None = None

    @property
    def kept_timeline(self) -> "Timeline | None":
        """Its rows in order of time, if it keeps them."""
        return None

    @abstractmethod
    def answer(self, model: "FittedModel", question: Question) -> Prediction:
        """Predicts rows that `check_question` has let through. One without an answer gets a fault."""

    @abstractmethod
    def check_question(self, model: "FittedModel", interval: Interval | None, level: float, explain: bool) -> None:
        """Refuses what it cannot give, whatever the rows."""

    @abstractmethod
    def inputs(self, model: "FittedModel", interval: Interval | None) -> InputSchema:
        """What it reads from a row: the model's schema, and perhaps one more value that a row may leave out."""

    def check_means(self, model: "FittedModel") -> None:
        """Refuses to give means in place of medians, unless it can."""
        raise Invalid("no_mean", "A time series has no `estimate=mean`. For a sum, forecast with `total=true`.")

    def extent(self, model: "FittedModel") -> Extent:
        return Extent.of(model.schema, model.mean_weight)

    def shortcut(self, model: "FittedModel") -> Shortcut | None:
        return None

    def alone(self, model: "FittedModel", group: int) -> "FittedModel":
        """One fitted group as a model of its own, which has no keys."""
        return model

    @property
    def response(self) -> str | None:
        """The function of the target that its terms add up to, where that is not the spec's."""
        return None

    def shared_errors(self, model: "FittedModel", group: int, own: "FittedModel") -> Array | None:
        """terms × k: how a group's `own` coefficients move with any k errors that all groups share."""
        return None

    def equation(self, group: int, coefficients: list[Coefficient]) -> str | None:
        """A group's equation as text, where it was chosen from the data and so no formula states it."""
        return None

    def shared_noise(self) -> tuple[float, Array] | None:
        """Where all share it: the variance of a row of weight 1, and what each group's fit adds, last a new one's."""
        return None

    def prepare(self) -> None:
        """Builds what the first prediction would otherwise wait for."""
        return

    @abstractmethod
    def work(self, width: int, interval: bool) -> int:
        """About how many multiplications a row takes."""

    @property
    def nbytes(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in vars(self).values())

    @abstractmethod
    def checks(self, model: "FittedModel") -> Checks:
        """For a model from outside: each part's name, and whether it fits the rest."""
