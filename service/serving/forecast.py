"""Forecasts from a time series: a what-if for the next step, or a path of steps, for one group or many."""

from dataclasses import dataclass

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features.faults import RowFault, faulty_rows, refuse_first
from service.model.estimator import Interval
from service.model.fitted import FittedModel
from service.model.series.estimator import Series
from service.model.series.recurrence import Outlook
from service.model.series.timeline import shown_times
from service.numerics.arrays import Array
from service.serving.predictor import Prediction, Predictor

MOST_FORECASTS = 2_000_000
# A formula's interval follows a path for each step, so its cost grows with the square of the horizon.
_MOST_PATH_STEPS = 50_000_000
_MOST_RANGES_AWAY = 100
_CARRIED = Notice(
    "missing_periods",
    "The forecast needs a value that is missing among the last steps, and took the one before it in its place. The "
    "interval does not allow for that.",
)


@dataclass(frozen=True)
class Forecasts:
    """Forecasts in order of series and then time. `rows` says which of the given rows each is for."""

    series: Array
    times: Array
    rows: Array
    prediction: Prediction


class Forecaster(Predictor):
    """A time series made ready to answer. To `predict`, each row is a what-if for the step after the last."""

    def __init__(self, model: FittedModel) -> None:
        super().__init__(model)
        assert isinstance(model.estimator, Series)
        self.series = model.estimator

    def check(self, interval: Interval | None, level: float, explain: bool) -> None:
        if explain:
            detail = "A forecast rests on its history as well as on the row. The model's coefficients show how."
            raise Invalid("no_explanation", f"A time series takes no `explain`. {detail}")
        if interval == "confidence":
            raise Invalid("no_interval", "A time series has `prediction` intervals only.")

    def predict(
        self, values: Array, interval: Interval | None = None, level: float = 0.95, explain: bool = False
    ) -> Prediction:
        self.check(interval, level, explain)
        series, faults = self._route(values)
        outlook, times, warnings = self._outlook(series, values.T[..., None], level if interval else None)
        result = self._prediction(values, outlook.figures, faults + outlook.faults, interval, warnings)
        result.times = shown_times(self.series.timeline.calendar, times[:, 0])
        return result

    def forecast(self, given: Array, owners: Array, interval: Interval | None, level: float) -> Forecasts:
        """`given` is rows × the features that are not keys. Each series' rows are its next steps, in their order."""
        self.check(interval, level, explain=False)
        keys = self.model.groups.keys.values[:, owners].T if self.model.groups else given[:, :0]
        values = np.hstack([given, keys])
        order = np.argsort(owners, kind="stable")
        series, paths, lengths = np.unique(owners[order], return_inverse=True, return_counts=True)
        horizon = int(lengths.max())
        self.check_size(len(series), horizon, interval)
        steps = np.arange(len(order)) - (lengths.cumsum() - lengths)[paths]
        inputs = np.full((values.shape[1], len(series), horizon), np.nan)
        inputs[:, paths, steps] = values[order].T
        wanted = np.arange(horizon) < lengths[:, None]
        outlook, times, warnings = self._outlook(series, inputs, level if interval else None, wanted)
        places = paths * horizon + steps

        def place(at: int) -> str:
            group = f" where {self.model.groups.describe(int(series[at // horizon]))}" if self.model.groups else ""
            return f"Step {at % horizon + 1}{group}"

        refuse_first(outlook.faults, place)
        result = self._prediction(values, outlook.figures[:, places], [], interval, warnings)
        return Forecasts(owners[order], times.ravel()[places], order, result)

    def next_times(self, values: Array) -> Array:
        """The step that `predict` answers each row for. A row without a series is refused."""
        series, faults = self._route(values)
        refuse_first(faults)
        return self.series.timeline.calendar.times(self.series.future_ticks(series, 1))[:, 0]

    def check_size(self, series: int, horizon: int, interval: Interval | None) -> None:
        followed = series * horizon * self.series.recurrence.paths(horizon, interval is not None)
        if series * horizon > MOST_FORECASTS or followed > _MOST_PATH_STEPS:
            detail = f"{horizon:,} steps for each of {series:,} groups are too many for one call."
            raise Invalid("too_many_forecasts", f"{detail} Name a group, or shorten the horizon.")

    def _route(self, values: Array) -> tuple[Array, list[RowFault]]:
        groups = self.model.groups
        if groups is None:
            return np.zeros(len(values), np.int64), []
        series, faults = groups.route(values.T[-len(groups.features) :])
        return np.maximum(series, 0), faults

    def _outlook(
        self, series: Array, inputs: Array, level: float | None, wanted: Array | None = None
    ) -> tuple[Outlook, Array, list[Notice]]:
        """`inputs` is features × paths × steps. A wanted step without a finite answer has a fault."""
        steps, recurrence = self.series.steps, self.series.recurrence
        ticks = self.series.future_ticks(series, inputs.shape[2])
        times = self.series.timeline.calendar.times(ticks)
        future = np.concatenate([inputs, [times, times * np.nan]])
        warnings = []

        def unanswered(outlook: Outlook) -> Array:
            lacking = ~np.isfinite(outlook.figures[: 3 if level else 1]).all(axis=0)
            return np.asarray(lacking & ~faulty_rows(outlook.faults, ticks.size) & (wanted is None or wanted.ravel()))

        outlook = recurrence.ahead(steps, steps.stops[series], series, series, future, ticks, level)
        if (lacking := unanswered(outlook)).any() and steps.carried is not steps:
            outlook = recurrence.ahead(steps.carried, steps.stops[series], series, series, future, ticks, level)
            warnings = [_CARRIED] if (lacking & ~unanswered(outlook)).any() else []
        reason = "the forecast has no finite value: an input is out of range, or the equation explodes."
        outlook.faults += RowFault.where(unanswered(outlook), "out_of_range", lambda _: reason)
        return outlook, times, warnings

    def _prediction(
        self, values: Array, figures: Array, faults: list[RowFault], interval: Interval | None, warnings: list[Notice]
    ) -> Prediction:
        figures = np.ascontiguousarray(figures)
        result = Prediction(figures[0], faults=faults, warnings=warnings)
        if interval:
            result.lower, result.upper = figures[1:]
        result.extrapolated = self._outside(values, warnings)
        target = self.model.target
        low, high = target.minimum or 0, target.maximum or 0
        if (np.abs(figures[0] - high) > _MOST_RANGES_AWAY * max(high - low, abs(high), 1e-300)).any():
            message = f"The forecast runs far from all that {quoted(target.name)} has been, {low:.6g} to {high:.6g}."
            warnings.append(Notice("implausible_forecast", message))
        return result
