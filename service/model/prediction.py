"""What a model is asked, and what it answers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

import numpy as np

from service.errors import Notice
from service.features.faults import RowFault
from service.numerics.arrays import Array

Interval = Literal["prediction", "confidence"]

LEVEL = 0.95
"""Of the intervals by which a model is scored."""


class Question(NamedTuple):
    """Some rows, ready for an estimator, and what is wanted for them beside the predictions."""

    values: Array
    """rows × features, with gaps filled."""
    groups: Array
    """-1 for a new one, where the model takes those."""
    interval: Interval | None = None
    level: float = LEVEL
    explain: bool = False
    weights: Array | None = None
    gaps: Array | None = None
    """Which of the values were filled in."""
    times: Array | None = None
    """The step that each row says it is for, or NaN."""
    actual: Array | None = None
    """The target, where the rows are being scored."""

    def take(self, rows: Array | slice) -> "Question":
        return Question(*(part[rows] if isinstance(part, np.ndarray) else part for part in self))  # type: ignore[arg-type]


@dataclass(slots=True)
class Prediction:
    """The answers for some rows, in the target's own units. The rows are the first axis of every array."""

    values: Array
    """Numbers or, from a classifier, positions in `model.classes`."""
    probabilities: Array | None = None
    """rows × classes."""
    log_probabilities: Array | None = None
    """The same, from an estimator of log odds."""
    lower: Array | None = None
    upper: Array | None = None
    """From a classifier, bounds on the probability of the second class."""
    baseline: Array | None = None
    contributions: Array | None = None
    """rows × features. With `baseline` they add up to the prediction or, from a classifier, to its score."""
    extrapolated: Array | None = None
    """Which rows are unlike the training rows; None if there are none."""
    times: Array | None = None
    """From a time series, the step that each row is for, as users write it."""
    totals: Array | None = None
    """From a forecast, series × the sum of its steps and that sum's bounds."""
    residuals: Array | None = None
    """Where the question has the target: on the fitted scale, or Pearson's under a family."""
    deviances: Array | None = None
    """Likewise, under a family."""
    faults: list[RowFault] = field(default_factory=list)
    """The figures of these rows mean nothing."""
    warnings: list[Notice] = field(default_factory=list)

    @staticmethod
    def gathered(parts: Iterable[tuple[Array, "Prediction"]], count: int) -> "Prediction":
        """One prediction for `count` rows, from those for some of the rows. What no part gives is zero."""
        arrays: dict[str, Any] = {}
        faults, warnings = list[RowFault](), dict[Notice, None]()
        for rows, part in parts:
            for name in _ARRAYS:
                if (array := getattr(part, name)) is not None:
                    if name not in arrays:
                        arrays[name] = np.zeros((count, *array.shape[1:]), array.dtype)
                    arrays[name][rows] = array
            faults += [fault.among(rows) for fault in part.faults]
            warnings |= dict.fromkeys(part.warnings)
        return Prediction(**arrays, faults=faults, warnings=list(warnings))


_ARRAYS = [each.name for each in fields(Prediction) if each.name not in ("faults", "warnings")]
