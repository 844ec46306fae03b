"""The estimator of a model that has `time`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features.encoder import Encoder
from service.features.faults import IN_GROUP, RowFault, faulty_rows, unseen_levels
from service.features.schema import UNKNOWN, Feature, InputSchema, positions_among
from service.model.checks import Checks, is_array
from service.model.estimators.base import Estimator
from service.model.estimators.series.backtest import Backtest
from service.model.estimators.series.recurrence import Origins, Outlook, Recurrence
from service.model.estimators.series.timeline import Steps, Timeline
from service.model.estimators.shortcuts.planes import Planes
from service.model.extent import Extent
from service.model.fitted import FittedModel
from service.model.prediction import Interval, Prediction, Question
from service.model.report import Coefficient
from service.numerics.arrays import Array
from service.numerics.distinct import distinct

# A few rows from outside could otherwise stand for gaps of any size.
_MOST_CELLS = 200_000_000
# A forecast this many times the target's whole range away from it comes of an equation that explodes.
_MOST_RANGES_AWAY = 100
_CARRIED = Notice(
    "missing_periods",
    "The forecast needs a value that is missing among the last steps, and took the one before it in its place. The "
    "interval does not allow for that.",
)


@dataclass(frozen=True)
class Series(Estimator):
    """The rows so far, of one series or of one for each group, and the equations that continue them.

    It keeps every row: the last ones give the lags, and an update chooses and fits again from all.
    """

    keeps_rows: ClassVar[bool] = True

    timeline: Timeline
    recurrence: Recurrence
    backtest: Backtest
    old_backtest: tuple[Array, Array] | None = None
    """Of a version from before 0.3.0, which has no folds: `tested` itself."""
    scored_until: Array | None = None
    """Each series' last time at /actuals. It is not stored with the version, which learned nothing of those rows."""

    @property
    def kept_timeline(self) -> Timeline:
        return self.timeline

    @cached_property
    def tested(self) -> tuple[Array, Array]:
        """The rows of the timeline that the backtest forecast one step ahead, and those forecasts."""
        found = self.backtest.one_step(self.timeline)
        return self.old_backtest or (found.rows, found.figures[0])

    @cached_property
    def steps(self) -> Steps:
        return self.timeline.steps(self.recurrence.reach)

    def inputs(self, model: FittedModel, interval: Interval | None) -> InputSchema:
        return model.schema.with_time

    def check_question(self, model: FittedModel, interval: Interval | None, level: float, explain: bool) -> None:
        if explain:
            raise Invalid("no_explanation", "A time series explains its forecasts, and not rows one by one.")
        if interval == "confidence":
            raise Invalid("no_interval", "A time series has `prediction` intervals only.")

    def extent(self, model: FittedModel) -> Extent:
        timeline, inputs = self.timeline, model.schema.inputs
        columns = timeline.columns[[*range(len(inputs)), -1]]
        ranges = np.stack([end.reduceat(columns, timeline.starts, axis=1) for end in (np.fmin, np.fmax)])
        ranges[:, [at for at, feature in enumerate(inputs) if feature.levels]] = np.nan
        return Extent(ranges, np.zeros((0, len(timeline.stops))), np.ones(len(timeline.stops)))

    def alone(self, model: FittedModel, group: int) -> FittedModel:
        timeline, start = self.timeline.of_series(group, len(model.schema.inputs)), self.timeline.starts[group]
        schema, old = replace(model.schema, features=model.schema.inputs), self.old_backtest
        if old:
            own = self.timeline.series[old[0]] == group
            old = old[0][own] - start, old[1][own]
        recurrence = self.recurrence.of_series(group, timeline.names)
        series = Series(timeline, recurrence, self.backtest.of_series(self.timeline, group, timeline.names), old)
        equation = self.equation(group, model.results.coefficients.of_group(group).entries())
        report = model.bare_report(time=timeline.axis(), equation=equation)
        encoder = Encoder(with_ranges(schema, timeline.columns), model.spec)
        return model.standing_alone(group, FittedModel(report, encoder, series))

    @property
    def response(self) -> str | None:
        return self.recurrence.response

    def equation(self, group: int, coefficients: list[Coefficient]) -> str | None:
        return self.recurrence.equation(lambda: self._from_ends(np.array([group]), False), coefficients)

    def answer(self, model: FittedModel, question: Question) -> Prediction:
        """Each row is a what-if for the step after its series' last."""
        series, inputs = question.groups, question.values.T[: len(model.schema.inputs)]
        quick = self._by_planes(inputs.T, series)
        if quick is None or question.interval:
            result = self.forecast(
                model, series, inputs[..., None], question.level if question.interval else None, quick
            )
        else:
            result = Prediction(quick, warnings=_implausible(model, quick, series) + self._behind(model, series))
        times, shown = self._next_times
        if question.times is not None:
            result.faults[:0] = self.wrong_times(question.times, times[series], series)
        result.times = shown[series]
        return result

    def forecast(
        self,
        model: FittedModel,
        series: Array,
        inputs: Array,
        level: float | None,
        known: Array | None = None,
        wanted: Array | None = None,
        total: bool = False,
        explain: bool = False,
    ) -> Prediction:
        """The steps after the last, one path after another. `inputs` is inputs × paths × steps.

        Forecasts that are `known` already keep their last bit. A `wanted` step without a finite answer has a fault.
        The `total` is that of each path's wanted steps.
        """
        warnings, owners = [], series.repeat(inputs.shape[2])
        summed = wanted.reshape(inputs.shape[1:]) if total and wanted is not None else None

        def unanswered(outlook: Outlook) -> Array:
            lacking = ~np.isfinite(outlook.figures[: 3 if level else 1]).all(axis=0)
            return np.asarray(lacking & ~faulty_rows(outlook.faults, len(owners)) & (wanted is None or wanted))

        origins = self._ends[series]
        outlook = self._follow(self.recurrence, origins, inputs, level, summed)
        if (lacking := unanswered(outlook)).any() and self.steps.carried is not self.steps:
            origins = self._carried_ends[series]
            outlook = self._follow(self.recurrence, origins, inputs, level, summed)
            warnings = [_CARRIED] if (lacking & ~unanswered(outlook)).any() else []
        reason = "the forecast has no finite value: an input is out of range, or the equation explodes."
        faults = self.unseen_levels(model.schema, inputs.reshape(len(inputs), len(owners)), owners) + outlook.faults
        faults += RowFault.where(unanswered(outlook), "out_of_range", lambda _: reason)
        values = outlook.figures[0] if known is None else known
        warnings += _implausible(model, values if wanted is None else np.where(wanted, values, np.nan), owners)
        warnings += self._behind(model, series)
        lower, upper = outlook.figures[1:] if level else (None, None)
        result = Prediction(values, lower=lower, upper=upper, faults=faults, warnings=warnings)
        result.totals = outlook.totals.T if total else None
        if explain:
            result.baseline, result.contributions = self._explained(origins, inputs, outlook, model.schema.inputs)
        return result

    def wrong_times(self, given: Array, times: Array, series: Array) -> list[RowFault]:
        """The fault of the rows that name another step than theirs. A row need name none, and cannot choose it."""
        calendars, stated = self.timeline.calendars, ~np.isnan(given)
        if not stated.any():
            return []
        return RowFault.where(
            stated & (calendars.ticks(np.where(stated, given, times), series) != calendars.ticks(times, series)),
            "wrong_time",
            lambda row: (
                f"its {quoted(self.timeline.names[-2])} is not {calendars.written(times[[row]], series[[row]])[0]}. "
                "/predict is for the step after the model's last. The rows of /forecast go on from there, in order and "
                "with none left out."
            ),
        )

    def unseen_levels(self, schema: InputSchema, columns: Array, series: Array) -> list[RowFault]:
        """The fault of the rows with a level that their own series never had. A missing value is none."""
        faults, where = [], IN_GROUP if len(self.timeline.stops) > 1 else ""
        for at, feature in enumerate(schema.inputs):
            if count := len(feature.levels):
                if at not in self._levels:
                    self._levels[at] = distinct(self.timeline.series * count + self.timeline.columns[at])
                unseen = positions_among(self._levels[at], series * count + columns[at]) == UNKNOWN
                known = partial(_levels_of, feature.levels, self._levels[at], series)
                faults += unseen_levels(unseen, feature.name, columns[at], feature.levels, known, where)
        return faults

    def prepare(self) -> None:
        _ = self._next_times, self._ends, self._planes

    def work(self, width: int, interval: bool) -> int:
        return 20 * len(self.timeline.names) * (self.recurrence.reach + self.recurrence.width)

    @property
    def nbytes(self) -> int:
        return 2 * self.steps.columns.nbytes + 3 * self.steps.ticks.nbytes + 2_000 * len(self.timeline.stops)

    def checks(self, model: FittedModel) -> Checks:
        timeline, schema = self.timeline, model.schema
        time, columns, stops = schema.columns[-2], timeline.columns, timeline.stops
        yield "time", timeline.names == (*schema.names, time.name, schema.target.name)
        yield "time", time.type in ("number", "datetime")
        yield "columns", not (schema.weights or schema.target.levels or schema.is_complex or model.spec.variables)
        yield "rows", columns.ndim == 2 and len(columns) == len(timeline.names) and columns.dtype.kind == "f"
        yield "series", is_array(stops, (len(model.groups),), "i")
        yield "series", stops[-1:].tolist() == [columns.shape[1]]
        yield "series", bool((stops > timeline.starts).all()) and not np.isinf(columns).any()
        yield from timeline.checks(time.type == "datetime")
        for feature, values in zip(schema.features, columns, strict=False):
            if feature.levels:
                yield "levels", bool(np.isin(values[~np.isnan(values)], range(len(feature.levels))).all())
        if self.old_backtest:
            rows, forecasts = self.old_backtest
            yield "backtest", is_array(rows, (None,), "i") and is_array(forecasts, rows.shape, "f")
            yield "backtest", bool(((rows >= 0) & (rows < stops[-1])).all())
        yield from self.backtest.checks(schema, timeline)
        yield from self.recurrence.checks(schema, timeline.names, len(stops))
        yield "gaps", timeline.count_steps(self.recurrence.reach) * len(columns) <= max(columns.size, _MOST_CELLS)

    def _follow(
        self,
        recurrence: Recurrence,
        origins: Origins,
        inputs: Array,
        level: float | None = None,
        summed: Array | None = None,
    ) -> Outlook:
        """The outlook for each of the next times. Across a change of the clock, those are not the next ticks."""
        series, count = origins.series, inputs.shape[2]
        ahead = self.timeline.following(series, count)[1]
        ticks = origins.ticks[:, None] + np.arange(ahead.max())
        places = (np.arange(len(series))[:, None] * ticks.shape[1] + ahead - 1).ravel()
        if not (plain := bool((ahead == np.arange(1, count + 1)).all())):
            taken = [np.minimum(own.searchsorted(np.arange(1, ticks.shape[1] + 1)), count - 1) for own in ahead]
            inputs = np.take_along_axis(inputs, np.array(taken)[None], 2)
        future = np.full((len(self.timeline.names), *ticks.shape), np.nan)
        future[: len(inputs)], future[-2] = inputs, self.timeline.calendars.times(ticks, series)
        counts = None if summed is None else np.bincount(places, summed.ravel(), ticks.size).reshape(ticks.shape)
        outlook = recurrence.ahead(origins, future, ticks, level, counts)
        return outlook if plain else outlook.take(places)

    def _explained(
        self, origins: Origins, inputs: Array, outlook: Outlook, features: tuple[Feature, ...]
    ) -> tuple[Array, Array]:
        """The forecasts with usual inputs and no holidays; and steps × what each input, and last the holidays, adds.

        The inputs are put in one after another. What each does on the fitted scale, also through the lags, is its
        share of the difference in the target's units.
        """
        plain, usual = self.recurrence.without_holidays(), np.empty(inputs.shape)
        for own, values, feature in zip(usual, self.timeline.columns, features, strict=False):
            own[:] = self.timeline.usual(values, len(feature.levels))[origins.series, None]
        outlooks = [
            self._follow(plain, origins, np.concatenate([inputs[:given], usual[given:]]))
            for given in range(len(inputs) + 1)
        ]
        parts = np.diff([each.centres for each in (*outlooks, outlook)], axis=0)
        baseline, moved = outlooks[0].figures[0], parts.sum(axis=0)
        # Parts that cancel leave no difference to share, so they keep the slope there.
        reach = np.where(np.abs(moved) > 1e-6 * np.abs(parts).sum(axis=0), moved, 1e-6 * np.abs(parts).sum(axis=0))
        equations = origins.equations.repeat(inputs.shape[2])
        with np.errstate(all="ignore"):
            rise = plain.in_own_units(outlooks[0].centres + reach, equations) - baseline
            return baseline, (parts * np.where(reach == 0, 0, rise / reach)).T

    @cached_property
    def _ends(self) -> Origins:
        """Where each series' forecasts start."""
        return self._from_ends(np.arange(len(self.timeline.stops)), carry=False)

    @cached_property
    def _carried_ends(self) -> Origins:
        return self._from_ends(self._ends.series, carry=True)

    def _from_ends(self, series: Array, carry: bool) -> Origins:
        stops = self.steps.stops[series]
        origins = Origins(self.steps, carry, stops, series, series, self.steps.ticks[stops - 1] + 1)
        with np.errstate(all="ignore"):
            return self.recurrence.start(origins)

    def _behind(self, model: FittedModel, series: Array) -> list[Notice]:
        if self.scored_until is None or not (late := self.scored_until[series] > self.timeline.latest[series]).any():
            return []
        first = int(series[late.argmax()])
        last, scored = self.timeline.calendars[first].written(
            np.array([self.timeline.latest[first], self.scored_until[first]])
        )
        message = (
            f"The series{model.groups.where(first)} is behind: it ends at {last}, and /actuals has had its rows up to "
            f"{scored}. Forecasts move on only with /observations, so send those rows there."
        )
        return [Notice("series_behind", message)]

    def _by_planes(self, values: Array, series: Array) -> Array | None:
        """The next step's forecasts, if the planes can give them all."""
        if self._planes is None:
            return None
        if len(values) == 1:
            fitted = np.array([self._planes.at_one(values[0].tolist(), series.item())])
        else:
            fitted = self._planes.at(values, series)
        forecasts = self.recurrence.in_own_units(fitted, series)
        return forecasts if math.isfinite(forecasts.dot(fitted)) else None

    @cached_property
    def _planes(self) -> Planes | None:
        """The next step as a plane in the inputs, where it is one, with all that its history adds worked out."""
        timeline, names = self.timeline, self.recurrence.inputs
        if (slopes := self.recurrence.input_slopes()) is None:
            return None
        origins = np.fmin.reduceat(timeline.columns[: len(names)], timeline.starts, axis=1)
        outlook = self._follow(self.recurrence, self._ends, origins[..., None])
        centres = np.where(faulty_rows(outlook.faults, len(timeline.stops)), np.nan, outlook.centres)
        return Planes(centres, slopes, origins)

    @cached_property
    def _next_times(self) -> tuple[Array, Array]:
        """Each series' next time, and the same as users write it."""
        times = self.timeline.following(every := np.arange(len(self.timeline.stops)), 1)[0][:, 0]
        return times, self.timeline.calendars.written(times, every)

    @cached_property
    def _levels(self) -> dict[int, Array]:
        """For each category that has been asked about, `series * levels + level` of the pairs that occur."""
        return {}


def with_ranges(schema: InputSchema, columns: Array) -> InputSchema:
    """The schema with the ranges of a timeline's columns."""

    def learned(feature: Feature, values: Array) -> Feature:
        known = values[~np.isnan(values)]
        if not len(known):
            raise Invalid(
                "empty_column", f"Column {quoted(feature.name)} has no values in the rows that have a target."
            )
        return feature if feature.levels else feature._replace(minimum=float(known.min()), maximum=float(known.max()))

    time, target = map(learned, schema.columns[-2:], columns[-2:])
    return InputSchema((*map(learned, schema.inputs, columns), *schema.keys), target, time=time)


def _levels_of(levels: tuple[str, ...], pairs: Array, series: Array, row: int) -> list[str]:
    return [levels[at] for at in pairs[pairs // len(levels) == series[row]].astype(np.intp) % len(levels)]


def _implausible(model: FittedModel, forecasts: Array, series: Array) -> list[Notice]:
    """The warning about a forecast that runs far from all that its own series has been."""
    low, high = model.extent.ranges[:, -1].take(series, axis=1)
    far = np.abs(forecasts - high) > _MOST_RANGES_AWAY * np.maximum(high - low, np.abs(high) + 1e-300)
    if not np.count_nonzero(far):
        return []
    at, name = far.argmax(), quoted(model.target.name)
    message = f"The forecast runs far from all that {name} has been, {low[at]:.6g} to {high[at]:.6g}."
    return [Notice("implausible_forecast", model.groups.about(int(series[at]), message))]


def series_of(model: FittedModel) -> Series:
    if not isinstance(model.estimator, Series):
        detail = "This model was fitted without `time`. Use /predict, or fit it again with `time`."
        raise Invalid("not_a_time_series", detail)
    return model.estimator
