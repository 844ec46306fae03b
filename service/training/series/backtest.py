"""A time series' backtest, and what it shows beside the naive forecast."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.errors import Notice
from service.model.report import Metrics
from service.model.series.timeline import Steps, Timeline
from service.numerics.arrays import Array
from service.numerics.timeseries.backtest import Folds, Scores, naive_forecasts, score
from service.training.request import Validation
from service.training.scores import finite

LEVEL = 0.95
_SHARE, _ORIGINS = 0.2, 3


def folds_for(validation: Validation | None, usable: Array, steps: Steps, fewest: int) -> Folds:
    share, count = (validation.holdout, validation.folds) if validation else (None, None)
    return Folds.of(usable, steps.starts, steps.stops, fewest, share or _SHARE, count or _ORIGINS, 0 if share else 12)


@dataclass(frozen=True)
class OneStep:
    """Rows of a timeline, each forecast one step ahead, with 95% bounds."""

    timeline: Timeline
    rows: Array
    predicted: Array
    lower: Array
    upper: Array
    naive_forecasts: Array
    """The plain ones, and the seasonal ones."""

    @staticmethod
    def of(timeline: Timeline, rows: Array, figures: Array) -> "OneStep":
        """Without the rows that have no forecast, or no naive one to compare it with."""
        steps = timeline.steps(timeline.season)
        starts = steps.starts[timeline.series[rows]]
        naive = naive_forecasts(steps.columns[-1], steps.positions[rows], starts, timeline.season)
        kept = np.isfinite([*figures, naive[0], timeline.target[rows]]).all(axis=0)
        predicted, lower, upper = figures[:, kept]
        return OneStep(timeline, rows[kept], predicted, lower, upper, naive[:, kept])

    @property
    def actual(self) -> Array:
        return np.asarray(self.timeline.target[self.rows])

    @property
    def series(self) -> Array:
        return np.asarray(self.timeline.series[self.rows])

    @cached_property
    def scores(self) -> Scores:
        covered = (self.lower <= self.actual) & (self.actual <= self.upper)
        return score(self.actual, self.predicted, covered, self.naive_forecasts, self.series, len(self.timeline.stops))

    def metrics(self) -> Metrics | None:
        """Pooled over the series. There is no R²: a series' own level would earn most of it."""
        scores, rows = self.scores, len(self.rows)
        if not rows:
            return None
        rss, absolute, covered, naive = (
            np.nansum(scores.rows * figure)
            for figure in (scores.rmse**2, scores.mae, scores.coverage, scores.naive_rmse**2)
        )
        kinds = set(scores.seasonal[scores.rows > 0].tolist())
        return Metrics(
            rows=rows,
            rss=finite(rss),
            mse=finite(rss / rows),
            rmse=finite(np.sqrt(rss / rows)),
            mae=finite(absolute / rows),
            coverage=covered / rows,
            naive_rmse=finite(np.sqrt(naive / rows)),
            naive="mixed" if len(kinds) > 1 else "seasonal" if True in kinds else "plain",
        )


def about_backtest(backtest: OneStep, fitted: Array, name: Callable[[int], str] | None) -> Iterator[Notice]:
    """`fitted` marks the series that have an equation, and `name` names one of several."""
    scores = backtest.scores
    behind = np.flatnonzero(fitted & ~scores.beats_naive)
    if not len(behind):
        return
    if name:
        some = "; ".join(map(name, behind[:5].tolist())) + ("; …" if len(behind) > 5 else "")
        finding = f"{len(behind):,} of {fitted.sum():,} groups do not clearly beat the naive forecast: {some}."
    elif not scores.rows[0]:
        finding = (
            "There are too few rows for a backtest, so nothing shows that this model beats repeating the last value."
        )
    else:
        naive = f"the value {backtest.timeline.season} steps before" if scores.seasonal[0] else "the last value"
        finding = (
            f"In the backtest this model does not clearly beat repeating {naive}: over {scores.rows[0]:,} steps, "
            f"its RMSE is {scores.rmse[0]:.4g} against {scores.naive_rmse[0]:.4g}."
        )
    yield Notice("no_better_than_naive", f"{finding} Rely on the intervals more than on the forecasts.")
