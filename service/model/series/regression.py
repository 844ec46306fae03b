"""The recurrence of a time series with a formula."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from service.errors import quoted
from service.features import lags
from service.features.encoder import Encoded, Encoder
from service.features.faults import RowFault, faulty_rows, unseen_level
from service.features.schema import UNKNOWN, InputSchema
from service.features.transforms import INVERSES, Expression
from service.model.series.recurrence import Paths, Recurrence
from service.numerics.arrays import Array
from service.numerics.timeseries.equation import Forecast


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

    @property
    def step_work(self) -> int:
        return (20_000 if self._feedback_slopes is not None else 100_000) + 10_000 * len(self._feedback)

    def in_own_units(self, fitted: Array, equations: Array) -> Array:
        return self._inverse(fitted)

    def input_slopes(self, names: list[str]) -> Array | None:
        slopes = np.zeros((len(names), len(self.coefficients)))
        for place, expression in enumerate(self.made[:-1]):
            if not lags.current_columns(expression).isdisjoint(names):
                if expression.function != "column" or (found := self._slopes([place])) is None:
                    return None
                slopes[names.index(expression.text)] = found[0]
        return slopes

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

    def _ahead(self, equations: Array, past: Array, future: Array, ticks: Array, level: float | None) -> Paths:
        """Beside each path run others that had one error of `sigma`, each at another step. The variance is the sum of
        their squared departures: exact for a formula that is linear in its lags, and a fair estimate for any other.
        """
        (count, horizon), sigma, name = ticks.shape, self.sigma[equations], self.names[-1]
        known = np.concatenate([past, future], axis=-1)
        regression, faults = self._regression(dict(zip(self.names, known, strict=True)), equations, horizon)
        target = np.repeat(known[-1][None], self.paths(horizon, bool(level)), axis=0)
        inputs = {other: known[self.names.index(other)] for other in self._fed_with}
        centre, variance = np.empty((count, horizon)), np.zeros((count, horizon))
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
            if running > 1:
                variance[:, step] = np.fmax((scaled - scaled[0]) ** 2, 0).sum(axis=0)
            if running < len(target):
                target[running] = target[0]
                target[running, :, now] = self._inverse(scaled[0] + sigma)
        return Forecast(centre, np.sqrt(variance + sigma[:, None] ** 2), np.array([[np.inf]])), faults

    def _regression(
        self, columns: dict[str, Array], equations: Array, horizon: int
    ) -> tuple[Callable[[int, int, list[Array]], Array], list[RowFault]]:
        """From a step, a number of paths and their values of the `_feedback`, their fitted values; and the faults.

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
        held, faults = self.fitted(values.reshape(len(values), count * horizon), equations.repeat(horizon))
        held_steps, parts = held.reshape(1, count, horizon), list(zip(slopes, origins, strict=True))

        def add_feedback(step: int, paths: int, fed: list[Array]) -> Array:
            scaled = held_steps[..., step]
            for (slope, origin), value in zip(parts, fed, strict=True):
                scaled = scaled + slope * (value - origin)
            return scaled

        return add_feedback, faults

    def _slopes(self, places: list[int]) -> Array | None:
        """Of these features × series, if each is a term as it comes, and has no part in any other."""
        spec, terms = self.encoder.spec, []
        for name in (self.encoder.schema.names[place] for place in places):
            using = {at for at, variable in enumerate(spec.variables) if name in variable.expression.columns()}
            own = [at for at, term in enumerate(spec.terms) if any(factor.variable in using for factor in term)]
            if len(own) != 1 or (spec.offset and name in spec.offset.expression.columns()):
                return None
            ((variable, level), *others) = spec.terms[own[0]]
            if others or level is not None or not self.encoder.is_feature(spec.variables[variable]):
                return None
            terms += own
        return self.coefficients[:, terms].T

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


def _at_step(fault: RowFault, count: int, horizon: int, step: int) -> RowFault:
    return RowFault(
        fault.code, fault.rows[fault.rows < count] * horizon + step, lambda row: fault.describe(row // horizon)
    )
