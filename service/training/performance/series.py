"""New rows of a time series, each forecast one step ahead from the true rows before it."""

import numpy as np

from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.performance.watch import Lags
from service.model.series.automatic import AutomaticEquation
from service.numerics.arrays import Array
from service.numerics.inference import critical_value
from service.tabular.table import Table
from service.training.series.backtest import LEVEL, OneStep
from service.training.series.ordering import in_order
from service.training.series.scoring import forecast_rows, joined, read_rows, series_of


def series_figures(
    model: FittedModel, lags: Lags | None, table: Table, limits: Limits
) -> tuple[dict[str, Array], Lags]:
    """Each scored row's part in the `Sums`, in order of time. Its loss is on the fitted scale, as its interval says."""
    (found, lags), before = _one_step(model, lags, table, limits), series_of(model).timeline
    order = found.timeline.times[found.rows].argsort(stable=True)
    y, series, errors = found.actual, found.series, found.actual - found.predicted
    margins = np.where(errors > 0, found.upper - found.predicted, found.predicted - found.lower)
    sizes = np.where(errors == 0, 0, np.abs(errors) / margins) * critical_value(LEVEL, None)
    count = len(before.names) - 2 - len(model.schema.keys)
    lowest, highest = before.extremes(count)[..., series]
    inputs = found.timeline.columns[:count, found.rows]
    plain, seasonal = found.naive_forecasts
    # The backtest chose the naive forecast. Choosing again on a row or two would flatter it.
    naive = np.where(_backtest_is_seasonal(model)[series] & np.isfinite(seasonal), seasonal, plain)
    figures = {
        "rows": np.ones(len(y)),
        "weight": np.ones(len(y)),
        "outside": ((inputs < lowest) | (inputs > highest)).any(axis=0),
        "squares": errors**2,
        "absolute": np.abs(errors),
        "errors": errors,
        "covered": (found.lower <= y) & (y <= found.upper),
        "naive_squares": (y - naive) ** 2,
        "loss": np.nan_to_num(sizes * series_spreads(model)[0][series], nan=1e300, posinf=1e300),
        "group": series,
    }
    return {name: values[order] for name, values in figures.items()}, lags


def _one_step(model: FittedModel, lags: Lags | None, table: Table, limits: Limits) -> tuple[OneStep, Lags]:
    columns, series, rows = read_rows(model, table, limits)
    count = len(series)
    if lags and lags.updates == model.updates:
        cells = lags.cells.reshape(len(columns) + 1, -1)
        first = np.full(len(series_of(model).timeline.stops), np.inf)
        np.minimum.at(first, series[rows], columns[-2, rows])
        cells = cells[:, cells[-3] < first[cells[-1].astype(np.intp)]]
        columns, series = np.hstack([columns, cells[:-1]]), np.append(series, cells[-1].astype(np.intp))
        rows = in_order(model.schema, columns, series)
    ordered = joined(model, columns, series, rows)
    timeline, sent = ordered.timeline, ordered.rows >= 0
    found = forecast_rows(model, timeline, np.flatnonzero(sent & (ordered.rows < count)), limits)
    reach = max(series_of(model).recurrence.reach, timeline.season)
    last = sent & (np.arange(len(sent)) >= timeline.stops[timeline.series] - reach)
    return found, Lags(model.updates, np.vstack([timeline.columns[:, last], timeline.series[last]]).ravel())


def series_spreads(model: FittedModel) -> tuple[Array, Array]:
    """Each series' residual spread, and which scale that is on: an update may choose another."""
    recurrence, train = series_of(model).recurrence, model.report.metrics.train
    if isinstance(recurrence, AutomaticEquation):
        return recurrence.equations.sigma, recurrence.equations.root.astype(np.int64)
    spreads = model.groups.metrics["train"]["rmse"] if model.groups else np.array([train and train.rmse], float)
    return spreads, np.zeros(len(spreads), np.int64)


def _backtest_is_seasonal(model: FittedModel) -> Array:
    series = series_of(model)
    return OneStep.of(series.timeline, series.tested, np.tile(series.backtest, (3, 1))).scores.seasonal
