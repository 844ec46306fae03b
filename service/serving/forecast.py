"""A time series' forecasts several steps ahead, for one group or many, and what they cost."""

from dataclasses import dataclass

import numpy as np

from service.errors import Invalid, Notice
from service.features.faults import refuse_first
from service.model.estimators.series.estimator import series_of
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.numerics.runs import places_in_runs

MOST_FORECASTS = 2_000_000
# A formula's interval follows a path for each step, so its cost grows with the square of the horizon.
_MOST_PATH_STEPS = 50_000_000
# About how many paths cost as much in one step as taking the step at all.
_PATHS_A_STEP = 400
# A step this many horizons ahead is far past what the backtest shows.
_MOST_HORIZONS = 3


@dataclass(frozen=True)
class Forecasts:
    """Forecasts in order of series and then time. `rows` says which of the given rows each is for."""

    series: Array
    times: Array
    rows: Array
    prediction: Prediction


def forecast_ahead(
    model: FittedModel,
    given: Array,
    owners: Array,
    interval: Interval | None,
    level: float,
    total: bool = False,
    explain: bool = False,
) -> Forecasts:
    """`given` is rows × inputs, and `owners` has each row's series. A series' rows are its next steps, in order."""
    estimator = series_of(model)
    estimator.check_question(model, interval, level, explain=False)
    warnings: list[Notice] = []
    outside = model.extent.outside(model.schema.inputs, given, owners, warnings)
    order = np.argsort(owners, kind="stable")
    series, paths, lengths = np.unique(owners[order], return_inverse=True, return_counts=True)
    horizon = int(lengths.max())
    check_forecast_size(model, len(series), horizon, "prediction" if total else interval)
    steps = places_in_runs(paths)
    inputs = np.full((given.shape[1], len(series), horizon), np.nan)
    inputs[:, paths, steps] = given[order].T
    wanted = (np.arange(horizon) < lengths[:, None]).ravel()
    found = estimator.forecast(
        model, series, inputs, level if interval or total else None, None, wanted, total, explain
    )
    refuse_first(found.faults, lambda at: f"Step {at % horizon + 1}{model.groups.where(int(series[at // horizon]))}")
    if found.totals is not None and not np.isfinite(found.totals).all():
        raise Invalid("out_of_range", "The total has no finite value, as its interval explodes. Shorten the horizon.")
    figures = ("values", *("lower", "upper") * bool(interval), *("baseline", "contributions") * explain)
    warnings += found.warnings + _beyond_horizon(model, series, lengths)
    result = Prediction(
        **{name: getattr(found, name)[wanted] for name in figures},
        totals=found.totals,
        extrapolated=outside,
        warnings=warnings,
    )
    times = estimator.timeline.following(series, horizon)[0]
    return Forecasts(owners[order], times.ravel()[wanted], order, result)


def _beyond_horizon(model: FittedModel, series: Array, lengths: Array) -> list[Notice]:
    """The warning about a forecast that runs far past the horizon for which its model was made."""
    estimator = series_of(model)
    horizons = estimator.backtest.horizons[series]
    if estimator.old_backtest or not (far := np.flatnonzero(lengths > _MOST_HORIZONS * horizons)).size:
        return []
    message = (
        f"The forecast runs {lengths[far[0]]:,} steps ahead, and the model was chosen and backtested for "
        f"{horizons[far[0]]:,}. Fit it with that `horizon` to learn how good it is so far out."
    )
    return [Notice("beyond_horizon", message)]


def forecast_cost(predictor: Predictor, count: int, horizon: int, interval: bool, explain: bool) -> tuple[int, int]:
    """As `Predictor.row_cost`, for so many forecasts in all. Each is shown with its time and its group."""
    recurrence, (work, size) = series_of(predictor.model).recurrence, predictor.row_cost(interval, explain)
    work += recurrence.paths(horizon, interval) * recurrence.step_work // _PATHS_A_STEP
    passes, keys = 1 + interval + explain * (1 + len(predictor.schema.inputs)), predictor.schema.keys
    shown = sum(len(key.name) + max(map(len, key.levels), default=20) + 6 for key in keys) + 30
    return count * work * (1 + explain * passes) + passes * horizon * recurrence.step_work, count * (size + shown)


def check_forecast_size(model: FittedModel, series: int, horizon: int, interval: Interval | None) -> None:
    followed = series * horizon * series_of(model).recurrence.paths(horizon, interval is not None)
    if series * horizon > MOST_FORECASTS or followed > _MOST_PATH_STEPS:
        detail = f"{horizon:,} steps for each of {series:,} groups are too many for one call."
        raise Invalid("too_many_forecasts", f"{detail} Name a group, or shorten the horizon.")
