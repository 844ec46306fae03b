"""New rows of a time series, each forecast one step ahead from the true rows before it."""

from dataclasses import replace

import numpy as np

from service.evaluation.backtest import forecast_rows, one_step_rows
from service.evaluation.predictions import Predicted
from service.evaluation.scores import Scores
from service.limits import Limits
from service.model.estimators.series.estimator import Series, series_of
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL
from service.monitoring.lags import Lags
from service.numerics.arrays import Array
from service.numerics.inference import critical_value
from service.rows.series.joining import joined, read_rows
from service.rows.series.ordering import Ordered
from service.tabular.table import Table


def predict_series(
    model: FittedModel, lags: Lags | None, table: Table, limits: Limits
) -> tuple[Predicted, int | None, Lags]:
    """The table's rows in order, how many steps its transactions made, and the next table's lags."""
    recent = lags.rows(len(model.schema.columns)) if lags and lags.updates == model.updates else None
    estimator, ordered = series_of(model), joined(model, read_rows(model, table, limits), recent)
    timeline, sent = ordered.timeline, np.flatnonzero(ordered.rows >= 0)
    found = _as_watched(estimator, forecast_rows(model, ordered, sent, limits))
    reach = max(estimator.recurrence.reach, timeline.longest_season)
    return found, ordered.new_steps, Lags.of(model.updates, timeline.rows[sent], reach)


def predict_own_rows(model: FittedModel, rows: Array, limits: Limits) -> Predicted:
    """Those rows of its own timeline, as new ones would be scored."""
    estimator = series_of(model)
    own = Ordered(estimator.timeline, np.arange(len(estimator.timeline.times)))
    return _as_watched(estimator, forecast_rows(model, own, rows, limits))


def _as_watched(estimator: Series, found: Predicted) -> Predicted:
    """The rows in order of time, with residuals as their intervals measure them, and the backtest's naive forecast."""
    assert found.times is not None
    assert found.bounds is not None
    assert found.naive is not None
    # The lower bound may have been clipped at zero, so the upper one measures both sides.
    errors, margins = found.actual - found.predicted, (found.bounds[1] - found.predicted) / critical_value(LEVEL, None)
    with np.errstate(all="ignore"):
        residuals = np.where(errors == 0, 0, errors / margins) * estimator.recurrence.spreads()[0][found.groups]
    # The backtest chose the naive forecast. Choosing again on a row or two would flatter it.
    timeline, (rows, forecasts) = estimator.timeline, estimator.tested
    backtest = one_step_rows(timeline, rows, np.tile(forecasts, (3, 1)))
    seasonal = Scores.of(backtest, len(timeline.stops)).is_seasonal[found.groups] if len(backtest) else False
    naive = np.tile(np.where(seasonal, found.naive[1], found.naive[0]), (2, 1))
    return replace(found, residuals=residuals, naive=naive).take(found.times.argsort(stable=True))
