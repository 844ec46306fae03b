"""What either way of fitting a time series' equations needs, and gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from service.errors import Invalid, Notice
from service.evaluation.splits import Validation
from service.model.estimators.series.recurrence import Recurrence
from service.model.estimators.series.timeline import Steps
from service.model.report import Metrics
from service.model.results import Results
from service.numerics.arrays import Array
from service.numerics.losses import RMSE, Loss
from service.numerics.timeseries.backtest import Folds

# By default a backtest has a fifth of the rows, and at least a dozen if it can, from three origins.
_SHARE, _WANTED_ROWS, _ORIGINS = 0.2, 12, 3


@dataclass(frozen=True)
class SeriesFit:
    """The equations of one or more series, and their backtest."""

    recurrence: Recurrence
    tested: Array
    """The rows of the timeline that the backtest forecast."""
    figures: Array
    """Those forecasts, and their lower and upper bounds."""
    results: Results
    train: Metrics | None
    failures: dict[int, Notice]
    """Why a series has no equation."""
    solver: str = "autoregression"
    options: dict[str, Any] = field(default_factory=dict)
    loss: Loss = RMSE
    iterations: int | None = None


def folds_for(validation: Validation | None, usable: Array, steps: Steps, fewest: Array | int) -> Folds:
    share, count = (validation.holdout, validation.folds) if validation else (None, None)
    wanted = 0 if share else _WANTED_ROWS
    return Folds.of(usable, steps.starts, steps.stops, fewest, share or _SHARE, count or _ORIGINS, wanted)


def too_few_rows(usable: Array, needed: Array | int) -> dict[int, Notice]:
    """The series with fewer usable rows than they need. Refuses the fit if that is all of them."""
    needed = np.broadcast_to(needed, usable.shape)

    def reason(series: int) -> Notice:
        rows = f"{needed[series]:,} rows with their values and the steps before them, and has {usable[series]:,}"
        return Notice("too_few_rows", f"The equation needs {rows}. Add rows, or fill in the missing steps.")

    if (usable < needed).all():
        notice = reason(int(usable.argmax()))
        raise Invalid(notice.code, notice.message)
    return {series: reason(series) for series in np.flatnonzero(usable < needed).tolist()}
