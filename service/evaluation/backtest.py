"""A time series' rows, each forecast one step ahead from the true rows before it, and set beside naive forecasts."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import scipy

from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.features.faults import faulty_rows
from service.limits import Limits
from service.model.estimators.series.estimator import series_of
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL
from service.model.results import GroupWarning, MetricColumns
from service.numerics.arrays import Array
from service.numerics.timeseries.backtest import naive_forecasts
from service.rows.series.limit import check_cells
from service.rows.series.ordering import Ordered

# A model clearly beats the naive forecast if its error is this much smaller, and chance is this unlikely a cause.
_MARGIN = 0.05
_SIGNIFICANCE = 0.05
# Past this many series, a warning that gave each one's figures would be a message stored for each.
_MOST_QUOTED_SERIES = 100


def one_step_rows(ordered: Ordered, rows: Array, figures: Array) -> tuple[Predicted, Array]:
    """Those of a timeline's rows that have a forecast among the `figures` and a naive one; and which they are."""
    timeline = ordered.timeline
    steps, series, actual = timeline.steps(timeline.longest_season), timeline.series[rows], timeline.target[rows]
    naive = naive_forecasts(steps.columns[-1], steps.positions[rows], steps.starts[series], timeline.seasons[series])
    # Where the value a season ago is missing, the seasonal naive forecast is the plain one.
    naive[1] = np.where(np.isnan(naive[1]), naive[0], naive[1])
    found = Predicted(
        actual,
        figures[0],
        positions=ordered.rows[rows],
        groups=series,
        bounds=figures[1:],
        times=timeline.times[rows],
        naive=naive,
    )
    kept = np.flatnonzero(np.isfinite([*figures, naive[0], actual]).all(axis=0))
    return found.take(kept), rows[kept]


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
        found, rows = one_step_rows(
            ordered, rows, recurrence.one_step(steps, steps.positions[rows], series, series, LEVEL)
        )
    outside = model.extent.outside(schema.inputs, timeline.columns[:, rows].T, found.groups, [])
    written = timeline.written(rows) if timeline.aggregation else None
    return replace(found, steps=written, extrapolated=np.zeros(len(found), bool) if outside is None else outside)


def against_naive(scores: Scores, fitted: Array, seasons: Array) -> list[GroupWarning]:
    """The warning for each of the `fitted` series that does not clearly beat its better naive forecast."""
    rows, advice = scores.sums["rows"], "Rely on the intervals more than on the forecasts."
    messages = defaultdict[str, list[int]](list)
    lacking = "There are too few rows for a backtest, so nothing shows that this model beats repeating the last value."
    messages[lacking] = np.flatnonzero(fitted & (rows == 0)).tolist()
    if scores.rows:
        columns, seasonal = scores.columns(None), scores.is_seasonal
        behind = np.flatnonzero(fitted & (rows > 0) & ~_beats_naive(scores, columns))
        rmse, naive_rmse = columns["rmse"], columns["naive_rmse"]
        for at in behind.tolist():
            naive = f"the value {seasons[at]} steps before" if seasonal[at] else "the last value"
            figures = f": over {rows[at]:,.0f} steps, its RMSE is {rmse[at]:.4g} against {naive_rmse[at]:.4g}"
            figures = figures if len(behind) <= _MOST_QUOTED_SERIES else ""
            messages[f"In the backtest this model does not clearly beat repeating {naive}{figures}."].append(at)
    return [
        GroupWarning("no_better_than_naive", f"{text} {advice}", np.array(at)) for text, at in messages.items() if at
    ]


def _beats_naive(scores: Scores, columns: MetricColumns) -> Array:
    """Diebold and Mariano's test. A few spikes rob it of power on squared errors, and many zeros on absolute ones."""
    rows = np.where(scores.sums["rows"] > 1, scores.sums["rows"], np.nan)
    gain, square = (
        np.where(scores.is_seasonal, scores.sums[name][:, 1], scores.sums[name][:, 0]) / rows
        for name in ("gains", "squared_gains")
    )
    standard_error = np.sqrt(np.maximum(square - gain**2, 0) / (rows - 1))
    significant = (gain > scipy.special.stdtrit(rows - 1, 1 - _SIGNIFICANCE) * standard_error).any(axis=0)
    return np.asarray(significant & (columns["rmse"] < (1 - _MARGIN) * columns["naive_rmse"]))
