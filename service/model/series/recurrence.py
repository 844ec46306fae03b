"""What gives a series' next values from its last ones: the automatic equation, or a formula's regression."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from service.errors import quoted
from service.features import lags
from service.features.encoder import Encoded, Encoder
from service.features.faults import RowFault, faulty_rows, unseen_level
from service.features.schema import UNKNOWN, InputSchema
from service.features.transforms import INVERSES, Expression
from service.model.estimator import is_array
from service.model.series.timeline import Steps
from service.numerics.arrays import Array
from service.numerics.timeseries.equation import Equations, Forecast

_CHUNK_CELLS = 1 << 21


@dataclass
class Outlook:
    """Forecasts in the target's own units, NaN where one needs a missing value. Bounds are NaN unless asked for.

    `figures` has three rows: the forecasts, and their lower and upper bounds. Each holds one path after another.
    """

    figures: Array
    faults: list[RowFault] = field(default_factory=list)


class Recurrence(ABC):
    """The equations of one or more series. Arrays of columns are in the order of a `Timeline`'s."""

    encoder: Encoder

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many past steps a forecast needs."""

    @abstractmethod
    def _ahead(self, equations: Array, past: Array, future: Array, ticks: Array, level: float | None) -> Outlook: ...

    @abstractmethod
    def checks(self, schema: InputSchema, names: tuple[str, ...], series: int) -> Iterator[tuple[str, bool]]: ...

    def paths(self, horizon: int, interval: bool) -> int:
        """How many paths it follows for one forecast."""
        return 1

    def ahead(
        self,
        steps: Steps,
        origins: Array,
        series: Array,
        equations: Array,
        future: Array,
        ticks: Array,
        level: float | None,
    ) -> Outlook:
        """A path from each origin, a position in `steps`, by that equation. `future` is columns × paths × steps."""
        horizon = ticks.shape[1]
        cells = (len(future) * self.reach + (len(future) + self.encoder.width) * horizon) * self.paths(
            horizon, bool(level)
        )
        size = max(_CHUNK_CELLS // cells, 1)
        outlook = Outlook(np.empty((3, ticks.size)))
        for start in range(0, len(origins), size):
            some = slice(start, start + size)
            past = steps.before(origins[some], series[some], self.reach)
            with np.errstate(all="ignore"):
                part = self._ahead(equations[some], past, future[:, some], ticks[some], level)
            places = start * horizon + np.arange(part.figures.shape[1])
            outlook.figures[:, places] = part.figures
            outlook.faults += [fault.among(places) for fault in part.faults]
        return outlook

    def one_step(self, steps: Steps, positions: Array, series: Array, equations: Array, level: float | None) -> Array:
        """The `figures` of each position's forecast from the true values before it; NaN where there is none."""
        future = steps.columns[:, positions, None]
        future[-1] = np.nan
        outlook = self.ahead(steps, positions, series, equations, future, steps.ticks[positions, None], level)
        outlook.figures[:, faulty_rows(outlook.faults, len(positions))] = np.nan
        return outlook.figures


def input_terms(encoder: Encoder, columns: Array) -> Array:
    """The encoder's terms but the constant, along a new last axis in place of the first. NaN where an input is."""
    values = columns[: len(encoder.schema.features)].reshape(len(encoder.schema.features), columns[0].size)
    terms = encoder.encode(np.nan_to_num(values), values.shape[1])[0].design.matrix()[1:].T
    terms[np.isnan(values).any(axis=0)] = np.nan
    return terms.reshape(*columns.shape[1:], encoder.width - 1)


@dataclass(frozen=True)
class AutomaticEquation(Recurrence):
    """The equations that were chosen from the data. The encoder makes their inputs."""

    encoder: Encoder
    equations: Equations

    @property
    def reach(self) -> int:
        return self.equations.reach

    def _ahead(self, equations: Array, past: Array, future: Array, ticks: Array, level: float | None) -> Outlook:
        inputs = input_terms(self.encoder, np.concatenate([past[..., -1:], future], axis=-1))
        forecast = self.equations[equations].ahead(past[-1], inputs, ticks)
        return Outlook(self.equations.in_own_units(_with_bounds(forecast, level), equations[:, None]).reshape(3, -1))

    def checks(self, schema: InputSchema, names: tuple[str, ...], series: int) -> Iterator[tuple[str, bool]]:
        e = self.equations
        own = [(feature.name, feature.levels) for feature in self.encoder.schema.features]
        yield "inputs", own == [(feature.name, feature.levels) for feature in schema.features[: len(own)]]
        yield "lags", is_array(e.lags, (None,), "i") and bool(((e.lags > 0) & (e.lags <= 2 * lags.MAX_REACH)).all())
        yield (
            "seasons",
            is_array(e.frequencies, (None,), "f") and is_array(e.seasonal, (series, 2 * len(e.frequencies)), "f"),
        )
        yield (
            "equation",
            is_array(e.ar, (series, len(e.lags)), "f") and is_array(e.inputs, (series, 2, self.encoder.width - 1), "f"),
        )
        yield "equation", all(is_array(part, (series,), "f") for part in (e.intercept, e.sigma, e.df, e.rows))
        yield "transform", e.root.shape == e.floor.shape == (series,) and e.floor.dtype.kind == "f"


@dataclass(frozen=True)
class LaggedRegression(Recurrence):
    """Each series' regression on the columns that `made` computes from the timeline's; the target's is last.

    Intervals are those of statsmodels' AutoReg: normal, from the series' root mean square error `sigma`.
    """

    encoder: Encoder
    made: tuple[Expression, ...]
    names: tuple[str, ...]
    """Of the timeline's columns."""
    levels: tuple[tuple[str, ...], ...]
    """Of each feature, as the timeline has them: the regression may have seen fewer."""
    coefficients: Array
    """series × the encoder's terms. NaN for a term that was 0 in all of a series' rows, and so is not known."""
    sigma: Array

    @cached_property
    def reach(self) -> int:
        return max(1, *map(lags.reach, self.made))

    def paths(self, horizon: int, interval: bool) -> int:
        return horizon if interval else 1

    def encoded(self, values: Array) -> tuple[Encoded, list[RowFault]]:
        """Of the regression's own features × rows, with none missing."""
        values = values.copy()
        faults = [fault for place in self._lookups for fault in self._relevel(place, values)]
        rows, undefined = self.encoder.encode(values, values.shape[1])
        return rows, faults + undefined

    def fitted(self, columns: Array, series: Array) -> tuple[Array, list[RowFault]]:
        """The regression on its own features × rows, NaN where one is missing or the row has a fault."""
        complete, result = np.flatnonzero(~np.isnan(columns).any(axis=0)), np.full(len(series), np.nan)
        if not len(complete):
            return result, []
        (rows, faults), spec = self.encoded(columns[:, complete]), self.encoder.spec
        terms = rows.design.matrix().T
        effects = np.where(terms == 0, 0, terms * self.coefficients[series[complete]])
        result[complete] = effects.sum(axis=1) + spec.response.centre + (0 if rows.offset is None else rows.offset)
        unknown: Array = np.isnan(effects) & np.isfinite(terms)
        faults += RowFault.where(
            np.asarray(unknown.any(axis=1)),
            "not_estimable",
            lambda row: (
                f"{quoted(spec.names[unknown[row].argmax()])} never had such a value, so its effect is unknown."
            ),
        )
        faults = [fault.among(complete) for fault in faults]
        result[faulty_rows(faults, len(result))] = np.nan
        return result, faults

    def _ahead(self, equations: Array, past: Array, future: Array, ticks: Array, level: float | None) -> Outlook:
        """Beside each path run others that had one error of `sigma`, each at another step. The variance is the sum of
        their squared departures: exact for a formula that is linear in its lags, and a fair estimate for any other.
        """
        (count, horizon), sigma = ticks.shape, self.sigma[equations]
        known = np.concatenate([past, future], axis=-1)
        target = np.repeat(known[-1][None], self.paths(horizon, bool(level)), axis=0)
        centre, variance, faults = np.empty((count, horizon)), np.empty((count, horizon)), []
        for step in range(horizon):
            now, running = self.reach + step, min(step + 1, len(target))
            columns = dict(zip(self.names, [*known[:-1, :, : now + 1], target[:running, :, : now + 1]], strict=True))
            scaled, found = self._next(columns, np.broadcast_to(equations, (running, count)))
            faults += [_at_step(fault, count, horizon, step) for fault in found if fault.rows[0] < count]
            centre[:, step], variance[:, step] = scaled[0], sigma**2 + np.nansum((scaled - scaled[0]) ** 2, axis=0)
            target[:running, :, now] = self._inverse(scaled)
            if running < len(target):
                target[running] = target[0]
                target[running, :, now] = self._inverse(scaled[0] + sigma)
        forecast = Forecast(centre, np.sqrt(variance), np.array([[np.inf]]))
        return Outlook(self._inverse(_with_bounds(forecast, level)).reshape(3, -1), faults)

    def _next(self, columns: dict[str, Array], series: Array) -> tuple[Array, list[RowFault]]:
        """The target at the columns' last step, still under its logarithm or root but no longer differenced."""
        values = np.empty((len(self.made) - 1, *series.shape))
        for place, expression in enumerate(self.made[:-1]):
            values[place] = lags.evaluate(expression, columns, 1)[..., 0]
        scaled, faults = self.fitted(values.reshape(len(values), series.size), series.ravel())
        scaled, response = scaled.reshape(series.shape), self.made[-1]
        while response.function == "diff":
            scaled += lags.evaluate(response._replace(function="lag"), columns, 1)[..., 0]
            (response,) = response.arguments
        return scaled, faults

    def _inverse(self, scaled: Array) -> Array:
        return INVERSES[next(part.function for part in self._response if part.function != "diff")](scaled)

    @cached_property
    def _response(self) -> list[Expression]:
        """Outermost first."""
        return list(self.made[-1].walk())[::-1]

    @cached_property
    def _lookups(self) -> dict[int, Array]:
        features = enumerate(zip(self.encoder.schema.features, self.levels, strict=True))
        return {place: feature.lookup(levels) for place, (feature, levels) in features if feature.levels != levels}

    def _relevel(self, place: int, values: Array) -> list[RowFault]:
        feature, given = self.encoder.schema.features[place], values[place].astype(np.intp)
        own = self._lookups[place][given]
        values[place] = np.maximum(own, 0)
        return RowFault.where(
            own == UNKNOWN,
            "unknown_category",
            lambda row: unseen_level(feature.name, self.levels[place][given[row]], feature.levels),
        )

    def checks(self, schema: InputSchema, names: tuple[str, ...], series: int) -> Iterator[tuple[str, bool]]:
        features, places = self.encoder.schema.features, dict.fromkeys(names)
        yield "columns", self.names == names
        yield (
            "equation",
            self.coefficients.shape == (series, self.encoder.width) and self.coefficients.dtype.kind == "f",
        )
        yield "lags", len(self.made) == len(features) + 1 and all(lags.is_sound_in_time(e, places) for e in self.made)
        undifferenced = [part.function for part in self._response if part.function != "diff"]
        yield "target", undifferenced[0] in INVERSES and self.made[-1].columns() == [schema.target.name]
        yield "levels", self.levels == levels_in(schema, self.made[:-1])
        yield "levels", [bool(levels) for levels in self.levels] == [bool(feature.levels) for feature in features]
        yield (
            "sigma",
            self.sigma.shape == (series,) and self.sigma.dtype.kind == "f" and not self.encoder.schema.target.levels,
        )


def levels_in(schema: InputSchema, made: tuple[Expression, ...]) -> tuple[tuple[str, ...], ...]:
    """The levels of those expressions that are one of the schema's categories."""
    return tuple(
        schema.feature(e.text).levels if e.function == "column" and e.text in schema.places else () for e in made
    )


def _with_bounds(forecast: Forecast, level: float | None) -> Array:
    return np.stack([forecast.centre, *(forecast.bounds(level) if level else [forecast.centre * np.nan] * 2)])


def _at_step(fault: RowFault, count: int, horizon: int, step: int) -> RowFault:
    return RowFault(
        fault.code, fault.rows[fault.rows < count] * horizon + step, lambda row: fault.describe(row // horizon)
    )
