"""What either way of fitting a time series' equations needs, and gives."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from service.errors import Invalid, Notice
from service.model.estimators.series.backtest import Backtest
from service.model.estimators.series.recurrence import Recurrence
from service.model.estimators.series.timeline import Steps, Timeline
from service.model.report import Metrics
from service.model.results import Results
from service.numerics.arrays import Array
from service.numerics.losses import RMSE, Loss
from service.numerics.runs import ranges
from service.numerics.timeseries.automatic import usual_horizon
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


class Spans(NamedTuple):
    """A backtest's folds. Each is fitted on its series' positions before its origin, and forecasts up to its stop."""

    series: Array
    origins: Array
    stops: Array


def folds_for(
    request: FitRequest, usable: Array, steps: Steps, fewest: Array | int, origins: Array | int = _ORIGINS
) -> Spans:
    """The last of each series' `usable` positions, from up to so many `origins`, each with `fewest` to fit on.

    A short series gives up to a third of them, since a handful of errors can show nothing.
    """
    share, count = (request.validation.holdout, request.validation.folds) if request.validation else (None, None)
    wanted = 0 if share else max(_WANTED_ROWS, 2 * (request.horizon or 0))
    positions = np.flatnonzero(usable)
    first, last = np.searchsorted(positions, [steps.starts, steps.stops])
    rows = last - first
    tested = np.maximum(np.round((share or _SHARE) * rows).astype(int), np.minimum(rows // 3, wanted))
    tested = np.minimum(tested, rows - fewest)
    counts = tested.clip(0, count or origins)
    fold, series = ranges(np.zeros_like(counts), counts)
    begin, end = ((last - tested)[series] + tested[series] * (fold + more) // counts[series] for more in (0, 1))
    return Spans(series, positions[begin], positions[end - 1] + 1)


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
