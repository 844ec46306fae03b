"""A time series' rows, forecast one step ahead or over the horizon, and set beside naive forecasts."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.features.faults import faulty_rows
from service.limits import Limits
from service.model.estimators.series.backtest import Backtest, Tested
from service.model.estimators.series.estimator import series_of
from service.model.estimators.series.timeline import Steps, Timeline
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL
from service.model.report import HorizonMetrics
from service.model.results import GroupWarning
from service.numerics.arrays import Array
from service.numerics.runs import taken
from service.rows.series.limit import check_cells, steps_within
from service.rows.series.ordering import Ordered

# A model clearly beats the naive forecast if its error is this much smaller, and chance is this unlikely a cause.
_MARGIN = 0.05
_SIGNIFICANCE = 0.05
# Past this many series, a warning that gave each one's figures would be a message stored for each.
MOST_QUOTED_SERIES = 100


def one_step_rows(timeline: Timeline, rows: Array, figures: Array) -> Predicted:
    """Those of a timeline's rows that have a forecast among the `figures` and a naive one, placed by their numbers."""
    steps, series, actual = timeline.steps(timeline.longest_season), timeline.series[rows], timeline.target[rows]
    naive = _naive_forecasts(steps, steps.positions[rows], 0, series, timeline.seasons)
    found = Predicted(
        actual, figures[0], positions=rows, groups=series, bounds=figures[1:], times=timeline.times[rows], naive=naive
    )
    return found.take(np.flatnonzero(np.isfinite([*figures, naive[0], actual]).all(axis=0)))


def forecast_rows(model: FittedModel, ordered: Ordered, rows: Array, limits: Limits) -> Predicted:
    """The model's forecasts of those rows whose series has an equation, and whose lags and inputs it knows."""
    estimator, timeline, schema = series_of(model), ordered.timeline, model.schema
    recurrence = estimator.recurrence
    # Only what is new counts, so that a model at the limit can still be scored.
    reach = max(recurrence.reach, timeline.longest_season)
    check_cells(timeline.count_steps(reach) - estimator.timeline.count_steps(reach), len(timeline.names), limits)
    unseen = estimator.unseen_levels(schema, timeline.columns[:, rows], timeline.series[rows])
    rows = rows[~model.groups.failed(timeline.series[rows]) & ~faulty_rows(unseen, len(rows))]
    steps, series = timeline.steps(recurrence.reach), timeline.series[rows]
    with np.errstate(all="ignore"):
        figures = recurrence.one_step(steps, steps.positions[rows], series, series, LEVEL)
    found = one_step_rows(timeline, rows, figures)
    rows = found.positions
    outside = model.extent.outside(schema.inputs, timeline.columns[:, rows].T, found.groups, [])
    return replace(
        found,
        positions=ordered.rows[rows],
        steps=timeline.written(rows) if timeline.aggregation else None,
        extrapolated=np.zeros(len(found), bool) if outside is None else outside,
    )


@dataclass(frozen=True)
class OverHorizon:
    """A backtest's forecasts at every step up to the horizon, and the same as rows to be scored."""

    timeline: Timeline
    tested: Tested
    rows: Predicted

    @staticmethod
    def of(timeline: Timeline, backtest: Backtest, limits: Limits) -> "OverHorizon":
        steps = steps_within(timeline, max(backtest.reach, timeline.longest_season), limits)
        origins, rows, ahead, figures = tested = backtest.over_horizon(timeline, steps)
        series = timeline.series[rows]
        naive = _naive_forecasts(steps.carried, steps.positions[origins] + 1, ahead - 1, series, timeline.seasons)
        found = Predicted(timeline.target[rows], figures[0], groups=series, bounds=figures[1:], naive=naive)
        return OverHorizon(timeline, tested, found)

    @cached_property
    def scores(self) -> Scores:
        return Scores.of(self.rows, len(self.timeline.stops))

    def metrics(self) -> HorizonMetrics | None:
        found = self.scores.metrics((), None) if len(self.rows) else None
        return HorizonMetrics(**dict(found), steps=self.tested.steps.max()) if found else None

    def against_naive(self, one_step: Scores, fitted: Array) -> list[GroupWarning]:
        """The warning for each of the `fitted` series that does not clearly beat its better naive forecast."""
        scores, advice = self.scores, "Rely on the intervals more than on the forecasts."
        messages, rows = defaultdict[str, list[int]](list), scores.sums["rows"]
        lacking = (
            "There are too few rows for a backtest, so nothing shows that this model beats repeating the last value."
        )
        messages[lacking] = np.flatnonzero(fitted & (rows == 0)).tolist()
        if scores.rows:
            columns, seasonal, furthest = scores.columns(None), scores.is_seasonal, np.zeros(len(rows), np.int64)
            rmse, naive_rmse = columns["rmse"], columns["naive_rmse"]
            np.maximum.at(furthest, self.rows.groups, self.tested.steps)
            # The errors of one path go together, so the horizon's count for few. Skill one step ahead is evidence too.
            is_shown = _is_significant(scores, rows / furthest.clip(1))
            is_shown |= _is_significant(one_step, one_step.sums["rows"]) if one_step.rows else False
            is_smaller = rmse < (1 - _MARGIN) * naive_rmse
            behind = np.flatnonzero(fitted & (rows > 0) & ~(is_shown & is_smaller))
            for at in behind.tolist():
                naive = f"the last {self.timeline.seasons[at]} steps" if seasonal[at] else "the last value"
                figures = f": its RMSE is {rmse[at]:.4g} against {naive_rmse[at]:.4g}"
                figures = figures if len(behind) <= MOST_QUOTED_SERIES else ""
                ahead = f"up to {furthest[at]:,} steps" if furthest[at] > 1 else "one step"
                finding = f"In the backtest, {ahead} ahead, this model does not clearly beat repeating {naive}"
                doubt = ", as its gain may be chance in so few rows" if is_smaller[at] else ""
                messages[f"{finding}{doubt}{figures}."].append(at)
        return [
            GroupWarning("no_better_than_naive", f"{text} {advice}", np.array(at))
            for text, at in messages.items()
            if at
        ]


def _naive_forecasts(steps: Steps, origins: Array, ahead: Array | int, series: Array, seasons: Array) -> Array:
    """Two rows, for the steps so many after each origin: the last value before it, and the last at that place in the
    season. Where the second is missing, it is the first.
    """
    season, starts = seasons[series], steps.starts[series]
    plain, seasonal = (taken(steps.columns[-1], at, starts) for at in (origins - 1, origins - season + ahead % season))
    return np.stack([plain, np.where(np.isnan(seasonal), plain, seasonal)])


def _is_significant(scores: Scores, independent: Array) -> Array:
    """Diebold and Mariano's test, where each series' rows are worth so many independent ones.

    A few spikes rob it of power on squared errors, and many zeros on absolute ones.
    """
    rows, df = scores.sums["rows"].clip(1), np.where(independent > 1, independent - 1, np.nan)
    gain, square = (
        np.where(scores.is_seasonal, scores.sums[name][:, 1], scores.sums[name][:, 0]) / rows
        for name in ("gains", "squared_gains")
    )
    standard_error = np.sqrt(np.maximum(square - gain**2, 0) / df)
    return np.asarray((gain > scipy.special.stdtrit(df, 1 - _SIGNIFICANCE) * standard_error).any(axis=0))
