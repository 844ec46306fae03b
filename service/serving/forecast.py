"""Forecasts from a time series: a what-if for the next step, or a path of steps, for one group or many."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features.faults import RowFault, faulty_rows, refuse_first
from service.features.schema import InputSchema
from service.model.estimator import Interval
from service.model.fitted import FittedModel
from service.model.series.estimator import Series
from service.model.series.recurrence import Outlook
from service.model.series.timeline import Steps, shown_times
from service.numerics.arrays import Array
from service.serving.group_lookup import GroupFinder, GroupLevels
from service.serving.planes import Planes
from service.serving.predictor import Prediction, Predictor
from service.serving.ranges import GroupRanges

MOST_FORECASTS = 2_000_000
# A formula's interval follows a path for each step, so its cost grows with the square of the horizon.
_MOST_PATH_STEPS = 50_000_000
_MOST_RANGES_AWAY = 100
# About how many paths cost as much in one step as taking the step at all.
_PATHS_A_STEP = 400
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
        assert model.schema.time
        self.series, self.time = model.estimator, model.schema.time._replace(fill=math.nan)
        """The step that a row says it is for, which it need not."""
        self._with_time = replace(self.schema, features=(*self.schema.features, self.time))
        self._count = len(self.schema.features) - len(self.schema.keys)
        self._finder = GroupFinder(model.groups)
        every, calendar = np.arange(len(self.series.timeline.stops)), self.series.timeline.calendar
        self._next_times = calendar.times(self.series.future_ticks(every, 1)[:, 0])
        self._next_shown = shown_times(calendar, self._next_times)
        self._planes = self._next_step_planes(every)
        self._group_levels, timeline = {}, self.series.timeline
        if model.groups is not None:
            self._ranges = GroupRanges(timeline.extremes(self._count), model.groups, self._finder)
            for at, feature in enumerate(self.schema.features[: self._count]):
                if feature.levels:
                    self._group_levels[at] = GroupLevels(feature, timeline.columns[at], timeline.series)

    @cached_property
    def nbytes(self) -> int:
        parts = self._finder, self._next_times, self._next_shown, self._planes, *self._group_levels.values()
        return super().nbytes + sum(part.nbytes for part in parts if part is not None)

    def inputs(self, interval: Interval | None) -> InputSchema:
        return self._with_time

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
        values, given = values[:, : len(self.schema.features)], values[:, len(self.schema.features) :]
        with np.errstate(all="ignore"):
            series, faults, figures = self._next_step(values)
        faults += self._unseen_levels(values, series)
        if given.size:
            faults += self.wrong_times(given[:, 0], self._next_times[series])
        warnings: list[Notice] = []
        if interval or figures is None:
            outlook, _, warnings = self._outlook(series, values.T[..., None], level if interval else None)
            if figures is not None:  # So that a row's last bit does not depend on what else was asked.
                outlook.figures[0] = figures[0]
            figures, faults = outlook.figures, faults + outlook.faults
        result = self._prediction(values, figures, faults, interval, warnings)
        result.times = self._next_shown[series]
        return result

    def wrong_times(self, given: Array, times: Array) -> list[RowFault]:
        """A row need not say which step it is for. One that does must be right, since it cannot choose the step."""
        calendar, stated = self.series.timeline.calendar, ~np.isnan(given)
        if not stated.any():
            return []
        return RowFault.where(
            stated & (calendar.ticks(np.where(stated, given, times)) != calendar.ticks(times)),
            "wrong_time",
            lambda row: (
                f"its {quoted(self.time.name)} is not {shown_times(calendar, times[[row]])[0]}. /predict is for the "
                "step after the model's last. The rows of /forecast go on from there, in order and with none left out."
            ),
        )

    def forecast(self, given: Array, owners: Array, interval: Interval | None, level: float) -> Forecasts:
        """`given` is rows × the features that are not keys. Each series' rows are its next steps, in their order."""
        self.check(interval, level, explain=False)
        keys = self.model.groups.keys.values[:, owners].T if self.model.groups else given[:, :0]
        values = np.hstack([given, keys])
        order = np.argsort(owners, kind="stable")
        ordered, owners = values[order], owners[order]
        series, paths, lengths = np.unique(owners, return_inverse=True, return_counts=True)
        horizon = int(lengths.max())
        self.check_size(len(series), horizon, interval)
        steps = np.arange(len(order)) - (lengths.cumsum() - lengths)[paths]
        inputs = np.full((values.shape[1], len(series), horizon), np.nan)
        inputs[:, paths, steps] = ordered.T
        wanted = np.arange(horizon) < lengths[:, None]
        outlook, times, warnings = self._outlook(series, inputs, level if interval else None, wanted)
        places = paths * horizon + steps

        def place(at: int) -> str:
            group = f" where {self.model.groups.describe(int(series[at // horizon]))}" if self.model.groups else ""
            return f"Step {at % horizon + 1}{group}"

        unseen = self._unseen_levels(ordered, owners)
        refuse_first([*(fault.among(places) for fault in unseen), *outlook.faults], place)
        result = self._prediction(values, outlook.figures[:, places], [], interval, warnings)
        return Forecasts(owners, times.ravel()[places], order, result)

    def forecast_cost(self, count: int, horizon: int, interval: bool) -> tuple[int, int]:
        """As `row_cost`, for so many forecasts in all. Each is shown with its time and its group."""
        recurrence, (work, size) = self.series.recurrence, self.row_cost(interval, False)
        work += recurrence.paths(horizon, interval) * recurrence.step_work // _PATHS_A_STEP
        return count * work + horizon * recurrence.step_work, count * (size + 50 * (1 + len(self.schema.keys)))

    def check_size(self, series: int, horizon: int, interval: Interval | None) -> None:
        followed = series * horizon * self.series.recurrence.paths(horizon, interval is not None)
        if series * horizon > MOST_FORECASTS or followed > _MOST_PATH_STEPS:
            detail = f"{horizon:,} steps for each of {series:,} groups are too many for one call."
            raise Invalid("too_many_forecasts", f"{detail} Name a group, or shorten the horizon.")

    def _unseen_levels(self, values: Array, series: Array) -> list[RowFault]:
        return [fault for at, levels in self._group_levels.items() for fault in levels.unseen(values[:, at], series)]

    def _next_step_planes(self, series: Array) -> Planes | None:
        """Where the next step is linear in the inputs, all that its history adds can be worked out in advance."""
        features, groups = self.schema.features[: self._count], self.model.groups
        slopes = self.series.recurrence.input_slopes([feature.name for feature in features])
        if slopes is None:
            return None
        origins = np.array([feature.minimum or 0.0 for feature in features]).reshape(-1, 1)
        inputs = np.vstack([origins.repeat(len(series), axis=1), *(groups.keys.values if groups else ())])
        outlook = self._follow(self.series.steps, series, inputs[..., None], None)[0]
        return Planes(np.where(faulty_rows(outlook.faults, len(series)), np.nan, outlook.centres), slopes, origins)

    def _next_step(self, values: Array) -> tuple[Array, list[RowFault], Array | None]:
        """Each row's series, the rows without one and, if the planes can give them all, the forecasts as one row."""
        planes, groups, faults = self._planes, self.model.groups, list[RowFault]()
        row = values[0].tolist() if len(values) == 1 else None
        if planes and row is not None and (own := self._finder.get(tuple(row[self._count :]))) is not None:
            series, fitted = np.array([own]), np.array([planes.at_one(row, own)])
        else:
            series, faults = groups.route(values.T[self._count :]) if groups else (np.zeros(len(values), int), [])
            series = np.maximum(series, 0)
            if planes is None:
                return series, faults, None
            fitted = planes.at(values, series)
        forecasts = self.series.recurrence.in_own_units(fitted, series)
        return series, faults, forecasts[None] if math.isfinite(forecasts.dot(fitted)) else None

    def _follow(self, steps: Steps, series: Array, inputs: Array, level: float | None) -> tuple[Outlook, Array]:
        """With the time of each step. `inputs` is features × paths × steps."""
        ticks = self.series.future_ticks(series, inputs.shape[2])
        times = self.series.timeline.calendar.times(ticks)
        future = np.concatenate([inputs, [times, times * np.nan]])
        return self.series.recurrence.ahead(steps, steps.stops[series], series, series, future, ticks, level), times

    def _outlook(
        self, series: Array, inputs: Array, level: float | None, wanted: Array | None = None
    ) -> tuple[Outlook, Array, list[Notice]]:
        """A wanted step without a finite answer has a fault."""
        steps, warnings = self.series.steps, []
        outlook, times = self._follow(steps, series, inputs, level)

        def unanswered(outlook: Outlook) -> Array:
            lacking = ~np.isfinite(outlook.figures[: 3 if level else 1]).all(axis=0)
            return np.asarray(lacking & ~faulty_rows(outlook.faults, times.size) & (wanted is None or wanted.ravel()))

        if (lacking := unanswered(outlook)).any() and steps.carried is not steps:
            outlook, _ = self._follow(steps.carried, series, inputs, level)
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
        if not self._ranges.plainly_hold(values):
            result.extrapolated = self._outside(values, warnings)
        target = self.model.target
        low, high = target.minimum or 0, target.maximum or 0
        if np.count_nonzero(abs(result.values - high) > _MOST_RANGES_AWAY * max(high - low, abs(high), 1e-300)):
            message = f"The forecast runs far from all that {quoted(target.name)} has been, {low:.6g} to {high:.6g}."
            warnings.append(Notice("implausible_forecast", message))
        return result
