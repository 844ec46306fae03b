"""What either way of fitting a time series' equations needs, and gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from service.errors import Invalid, Notice
from service.model.estimators.series.backtest import Backtest
from service.model.estimators.series.recurrence import Recurrence
from service.model.estimators.series.timeline import Steps, Timeline
from service.model.report import Metrics
from service.model.results import Results
from service.numerics.arrays import Array
from service.numerics.losses import RMSE, Loss
from service.numerics.timeseries.automatic import usual_horizon
from service.numerics.timeseries.backtest import Folds
from service.training.request import FitRequest

# By default a backtest has a fifth of the rows, and if it can a dozen or two horizons, in three folds.
_SHARE, _WANTED_ROWS, _ORIGINS = 0.2, 12, 3


@dataclass(frozen=True)
class SeriesFit:
    """The equations of one or more series, and their backtest."""

    recurrence: Recurrence
    backtest: Backtest
    results: Results
    train: Metrics | None
    failures: dict[int, Notice]
    """Why a series has no equation."""
    solver: str = "autoregression"
    options: dict[str, Any] = field(default_factory=dict)
    loss: Loss = RMSE
    iterations: int | None = None


def horizons_for(request: FitRequest, timeline: Timeline) -> Array:
    """Each series' horizon: the one that is asked for, or the one that suits its step."""
    usual = [usual_horizon(calendar.cycles(timeline.given_season)) for calendar in timeline.calendars.distinct]
    return np.asarray(np.array([request.horizon or steps for steps in usual])[timeline.calendars.chosen])


def folds_for(
    request: FitRequest, usable: Array, steps: Steps, fewest: Array | int, origins: Array | int = _ORIGINS
) -> Folds:
    share, count = (request.validation.holdout, request.validation.folds) if request.validation else (None, None)
    wanted = 0 if share else max(_WANTED_ROWS, 2 * (request.horizon or 0))
    return Folds.of(usable, steps.starts, steps.stops, fewest, share or _SHARE, count or origins, wanted)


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
