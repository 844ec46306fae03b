"""The recurrence of a time series with a formula."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np
import scipy

from service.features import lags
from service.features.binding import to_own_levels
from service.features.faults import RowFault, faulty_rows
from service.features.schema import Feature, InputSchema
from service.features.transforms import INVERSES, Expression
from service.model.checks import Checks, is_array
from service.model.estimators.series.recurrence import Origins, Paths, Recurrence
from service.model.estimators.series.timeline import Steps
from service.model.estimators.shared_terms import SharedTerms
from service.model.fitted import FittedModel
from service.model.prediction import LEVEL, Question
from service.model.predictor import Predictor
from service.numerics.arrays import Array
from service.numerics.timeseries.errors import Errors
from service.numerics.timeseries.forecast import Forecast, convolved
from service.numerics.timeseries.stationarity import is_stationary

# Keeps the design of one call to the regression within a few megabytes.
_CHUNK_CELLS = 1 << 20


@dataclass(frozen=True)
class LaggedRegression(Recurrence):
    """A regression, with a group for each series, on the columns that `made` computes from the timeline's.

    `sigma` is each series' root mean square error. Without `errors`, as before 0.3.0, the intervals take it as constant
    and the coefficients as known, as statsmodels' AutoReg does.
    """

    regression: FittedModel
    made: tuple[Expression, ...]
    """The regression's inputs and, last, its target."""
    names: tuple[str, ...]
    """Of the timeline's columns."""
    levels: tuple[tuple[str, ...], ...]
    """Of each input, as the timeline has them: the regression may have seen fewer."""
    sigma: Array
    errors: Errors | None = None

    @property
    def inputs(self) -> list[str]:
        read = {name for expression in self.made for name in expression.columns()}
        return [name for name in self.names[:-2] if name in read]

    @property
    def width(self) -> int:
        return self.regression.encoder.width

    @property
    def response(self) -> str:
        return self.made[-1].text

    @cached_property
    def reach(self) -> int:
        return max(1, *map(lags.reach, self.made))

    def paths(self, horizon: int, interval: bool) -> int:
        return horizon if interval else 1

    @property
    def step_work(self) -> int:
        return (20_000 if self._feedback_slopes is not None else 100_000) + 10_000 * len(self._feedback)

    def in_own_units(self, fitted: Array, equations: Array) -> Array:
        return self._inverse(fitted)

    def of_series(self, series: int, names: tuple[str, ...]) -> Self:
        regression = self.regression.estimator.alone(self.regression, series)
        return replace(
            self,
            regression=regression,
            names=names,
            sigma=self.sigma[[series]],
            errors=self.errors and self.errors[series : series + 1],
        )

    def spreads(self) -> tuple[Array, Array]:
        return self.sigma, np.zeros(len(self.sigma), np.int64)

    def input_slopes(self) -> Array | None:
        names = self.inputs
        slopes = np.zeros((len(names), len(self.sigma)))
        for place, expression in enumerate(self.made[:-1]):
            if not lags.current_columns(expression).isdisjoint(names):
                if expression.function != "column" or (found := self._slopes([place])) is None:
                    return None
                slopes[names.index(expression.text)] = found[0]
        return slopes

    def fitted(self, columns: Array, series: Array, margins: bool = False) -> tuple[Array, list[RowFault]]:
        """The regression on its own inputs × rows: NaN where one is missing, or the row has a fault.

        With `margins`, the half widths of its confidence intervals instead.
        """
        model, faults, result = self.regression, list[RowFault](), np.full(len(series), np.nan)
        complete = np.flatnonzero(~np.isnan(columns).any(axis=0) & np.isfinite(self.sigma[series]))
        for rows in np.array_split(complete, len(complete) * self.width // _CHUNK_CELLS + 1) if len(complete) else ():
            values = np.vstack([columns[:, rows], *[series[rows]] * len(model.schema.keys)])
            found = [
                fault
                for place, own in self._releveled
                for fault in to_own_levels(values[place], self.levels[place], own)
            ]
            answer = model.estimator.answer(model, Question(values.T, series[rows], "confidence" if margins else None))
            result[rows] = answer.values if answer.upper is None else answer.upper - answer.values
            faults += [fault.among(rows) for fault in found + answer.faults]
        result[faulty_rows(faults, len(result))] = np.nan
        return result, faults

    def levels_fitted(self, columns: dict[str, Array], count: int) -> Array:
        """The target at the last so many steps, on the fitted scale but not differenced."""
        return lags.evaluate(self._response[len(self._undifferencing)], columns, count)

    def explodes(self, steps: Steps) -> Array:
        """Which series are not stationary, once differenced as the formula says. It is found where the target's past
        only adds multiples of itself, from what a small change of one value does to each term, near the last values.
        """
        if not self._feedback or self._feedback_slopes is None:
            return np.zeros(len(self.sigma), bool)
        last = steps.carried.columns[:, steps.stops - 1, None].repeat(2 * self.reach + 1, axis=2)
        nudged = last.copy()
        nudged[-1, :, self.reach] += 1e-5 * (np.abs(last[-1, :, 0]) + (last[-1, :, 0] == 0))
        before, after = (dict(zip(self.names, columns, strict=True)) for columns in (last, nudged))
        *terms, target = (
            lags.evaluate(self.made[at], after, self.reach + 1) - lags.evaluate(self.made[at], before, self.reach + 1)
            for at in (*self._feedback, -1)
        )
        polynomial = target - (self._feedback_slopes[..., None] * terms).sum(axis=0)
        ar = -polynomial[:, 1:] / polynomial[:, :1]
        radius = 1.0001 if self._undifferencing else 1 - 1e-9
        return np.asarray(np.isfinite(ar).all(axis=1) & ~is_stationary(np.arange(1, self.reach + 1), ar, radius))

    def _ahead(self, origins: Origins, future: Array, ticks: Array, level: float | None) -> Paths:
        """The forecasts. Beside each path run others that had one error of the usual size, each at another step.

        The variance is the sum of their squared departures: exact for a formula that is linear in its lags, and a
        fair estimate for any other.
        """
        (count, horizon), equations, name = ticks.shape, origins.equations, self.names[-1]
        errors, sigma = self.errors and self.errors[equations], self.sigma[equations]
        past = (origins.steps.carried if origins.carry else origins.steps).before(
            origins.positions, origins.series, self.reach
        )
        known = dict(zip(self.names, np.concatenate([past, future], axis=-1), strict=True))
        regression, faults = self._regression(known, equations, horizon)
        target = np.repeat(known[name][None], self.paths(horizon, bool(level)), axis=0)
        inputs = {other: known[other] for other in self._fed_with}
        centre, variance, shocks, departure = np.zeros((4, count, horizon))
        for step in range(horizon):
            now, running = self.reach + step, min(step + 1, len(target))
            columns = {other: column[:, : now + 1] for other, column in inputs.items()}
            columns[name] = target[:running, :, : now + 1]
            scaled = regression(
                step, running, [lags.evaluate(self.made[at], columns, 1)[..., 0] for at in self._feedback]
            )
            for earlier in self._undifferencing:
                scaled = scaled + lags.evaluate(earlier, columns, 1)[..., 0]
            centre[:, step], target[:running, :, now] = scaled[0], self._inverse(scaled)
            if level:
                shocks[:, step] = errors.spread(scaled[0]) if errors else sigma
            if len(scaled) > 1:
                variance[:, step] = np.fmax((scaled - scaled[0]) ** 2, 0).sum(axis=0)
                departure[:, step] = scaled[1] - scaled[0]
            if running < len(target):
                target[running] = target[0]
                target[running, :, now] = self._inverse(scaled[0] + shocks[:, step])
        variance += shocks**2
        unit = np.maximum(shocks[:, :1], 1e-300)
        response = np.nan_to_num(departure / unit) + (np.arange(horizon) == 0)
        if not (errors and level):
            return Forecast(centre, np.sqrt(variance), np.array([[np.inf]]), response, np.zeros((1, 1))), faults
        lasting = errors.lasting(response)
        variance *= (lasting**2).cumsum(axis=1) / (response**2).cumsum(axis=1)
        # The coefficients are wrong in the same way at every step, so those errors add up as they are, not in squares.
        drift = convolved(self._standard_errors(known | {name: target[0]}, equations, errors, horizon), lasting)
        return Forecast(centre, np.sqrt(variance + drift**2), errors.df[:, None], lasting, drift / unit), faults

    def _standard_errors(self, columns: dict[str, Array], equations: Array, errors: Errors, horizon: int) -> Array:
        """Of the regression's mean at each step of each path. Where its solver gives none, that of an average row."""
        found = np.full((len(equations), horizon), np.nan)
        if self._has_margins:
            values = np.array([lags.evaluate(e, columns, horizon) for e in self.made[:-1]]).reshape(-1, found.size)
            margins = self.fitted(values, equations.repeat(horizon), margins=True)[0].reshape(found.shape)
            found = margins / scipy.special.stdtrit(errors.df[:, None], (1 + LEVEL) / 2)
        return np.where(np.isfinite(found), found, errors.of_fit[:, None])

    @cached_property
    def _has_margins(self) -> bool:
        return Predictor(self.regression).offers("confidence")

    def _regression(
        self, columns: dict[str, Array], equations: Array, horizon: int
    ) -> tuple[Callable[[int, int, list[Array]], Array], list[RowFault]]:
        """A function from a step, a number of paths and their `_feedback` to their fitted values; and the faults.

        Where the feedback only adds multiples of itself, all the steps are encoded at once, with it held still.
        """
        count, feedback = len(equations), self._feedback
        values, faults = np.empty((len(self.made) - 1, count, horizon)), list[RowFault]()
        for place, expression in enumerate(self.made[:-1]):
            values[place] = lags.evaluate(expression, columns, horizon)

        def encode_step(step: int, paths: int, fed: list[Array]) -> Array:
            own = np.repeat(values[:, None, :, step], paths, axis=1)
            for place, value in zip(feedback, fed, strict=True):
                own[place] = value
            scaled, found = self.fitted(own.reshape(len(own), paths * count), np.tile(equations, paths))
            faults.extend(_at_step(fault, count, horizon, step) for fault in found if fault.rows[0] < count)
            return scaled.reshape(paths, count)

        if (
            horizon == 1
            or self._feedback_slopes is None
            or np.isnan(slopes := self._feedback_slopes[:, equations]).any()
        ):
            return encode_step, faults
        origins = np.nan_to_num(values[feedback, :, 0])
        values[feedback] = origins[..., None]
        held, found = self.fitted(values.reshape(len(values), count * horizon), equations.repeat(horizon))
        if any(fault.code == "not_estimable" for fault in found):  # Perhaps only because the feedback was held.
            return encode_step, faults
        held_steps, parts = held.reshape(1, count, horizon), list(zip(slopes, origins, strict=True))

        def add_feedback(step: int, paths: int, fed: list[Array]) -> Array:
            scaled = held_steps[..., step]
            for (slope, origin), value in zip(parts, fed, strict=True):
                scaled = scaled + slope * (value - origin)
            return scaled

        return add_feedback, found

    def _slopes(self, places: list[int]) -> Array | None:
        """The slopes of these inputs × series, if each is a term as it comes, and has no part in any other.

        They are NaN for a series with a term that has no estimate, whose rows must each be checked.
        """
        encoder, table = self.regression.encoder, self.regression.results.coefficients
        spec, terms = encoder.spec, {name: at for at, (name, _) in enumerate(table.names)}
        slopes = np.full((len(places), len(self.sigma)), np.nan)
        for own, name in zip(slopes, (encoder.schema.names[place] for place in places), strict=True):
            using = [at for at, sources in enumerate(spec.sources) if name in sources]
            effects = [[part[:2] for part in e] for e in spec.effects if any(set(using) & {*p.variables} for p in e)]
            if len(using) != 1 or effects != [[((using[0],), 1)]] or name not in terms:
                return None
            variable = spec.variables[using[0]]
            if (
                variable.categorical
                or not encoder.is_feature(variable)
                or (spec.offset and name in spec.offset.expression.columns())
            ):
                return None
            own[table.groups[table.terms == terms[name]]] = table.figures[0, table.terms == terms[name]]
        slopes[:, table.groups[np.isnan(table.figures[0])]] = np.nan
        return slopes

    @cached_property
    def _feedback(self) -> list[int]:
        """The features that are made from the target's own past."""
        return [place for place, expression in enumerate(self.made[:-1]) if self.names[-1] in expression.columns()]

    @cached_property
    def _fed_with(self) -> set[str]:
        """The other columns that those are made from."""
        return {name for place in self._feedback for name in self.made[place].columns()} - {self.names[-1]}

    @cached_property
    def _feedback_slopes(self) -> Array | None:
        return self._slopes(self._feedback)

    @cached_property
    def _undifferencing(self) -> list[Expression]:
        """What to add to a fitted difference for the target itself, still under its logarithm or root."""
        return [part._replace(function="lag") for part in takewhile(lambda it: it.function == "diff", self._response)]

    def _inverse(self, scaled: Array) -> Array:
        return INVERSES[self._response[len(self._undifferencing)].function](scaled)

    @cached_property
    def _response(self) -> list[Expression]:
        """The target's expression and its parts, outermost first."""
        return list(self.made[-1].walk())[::-1]

    @cached_property
    def _releveled(self) -> list[tuple[int, Feature]]:
        """The inputs of which the regression has seen fewer levels than the timeline, and their places."""
        return [(at, own) for at, own in enumerate(self.regression.schema.inputs) if own.levels != self.levels[at]]

    def checks(self, schema: InputSchema, names: tuple[str, ...], series: int) -> Checks:
        model, places = self.regression, dict.fromkeys(names)
        yield "columns", self.names == names
        fits = len(model.estimator.coefficients if isinstance(model.estimator, SharedTerms) else model.groups)
        yield (
            "equation",
            fits == series and not (model.classes or model.schema.is_complex or model.estimator.keeps_rows),
        )
        yield "lags", len(self.made) == len(model.schema.inputs) + 1
        yield "lags", all(lags.is_sound_in_time(e, places) for e in self.made)
        undifferenced = [part.function for part in self._response if part.function != "diff"]
        yield "target", undifferenced[0] in INVERSES and self.made[-1].columns() == [schema.target.name]
        yield "levels", self.levels == levels_in(schema, self.made[:-1])
        yield "levels", [bool(levels) for levels in self.levels] == [bool(f.levels) for f in model.schema.inputs]
        yield "sigma", self.errors is None or all(is_array(a, (series,), "f") for a in vars(self.errors).values())
        yield "sigma", self.sigma.shape == (series,) and self.sigma.dtype.kind == "f"


def levels_in(schema: InputSchema, made: tuple[Expression, ...]) -> tuple[tuple[str, ...], ...]:
    """The levels of those expressions that are one of the schema's categories."""
    return tuple(
        schema.feature(e.text).levels if e.function == "column" and e.text in schema.places else () for e in made
    )


def _at_step(fault: RowFault, count: int, horizon: int, step: int) -> RowFault:
    return RowFault(
        fault.code, fault.rows[fault.rows < count] * horizon + step, lambda row: fault.describe(row // horizon)
    )
