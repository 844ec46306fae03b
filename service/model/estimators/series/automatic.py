"""The recurrence of a time series without a formula."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from service.copying import copied
from service.errors import quoted
from service.features import lags
from service.features.encoder import Encoder
from service.features.faults import RowFault
from service.features.formula_syntax import quoted_name
from service.features.functions.holidays import Holidays
from service.features.schema import InputSchema
from service.model.checks import Checks
from service.model.estimators.series.recurrence import Origins, Paths, Recurrence
from service.model.estimators.series.timeline import Steps
from service.model.report import Coefficient
from service.numerics.arrays import Array
from service.numerics.runs import run_ends
from service.numerics.timeseries.equation import Equations, Past
from service.numerics.timeseries.panel import Panel

BASE = "base"
"""The name of what is left of a series without the effects of its inputs, its holidays and the time of year."""
# As many origins as keep their series' steps within a few tens of megabytes.
_CHUNK_STEPS = 500_000


@dataclass(frozen=True)
class Inputs:
    """What the equations are told of each step: the encoder's terms but the constant, and then any holidays."""

    encoder: Encoder
    holidays: Holidays | None = None

    @property
    def holiday_count(self) -> int:
        return len(self.holidays.names) if self.holidays else 0

    @property
    def names(self) -> list[str]:
        named = self.holidays.names if self.holidays else ()
        return [*self.encoder.spec.names[1:], *(f"holiday={name}" for name in named)]

    def of(self, steps: Steps, columns: Array, series: Array) -> Array:
        """For columns × steps, each of that series: steps × inputs, with NaN where a value is missing."""
        values = columns[: len(self.encoder.schema.features)]
        terms = self.encoder.encode(np.nan_to_num(values), len(series))[0].design.matrix()[1:].T
        terms[np.isnan(values).any(axis=0)] = np.nan
        if self.holidays is None:
            return terms
        return np.hstack([terms, self.holidays.counts(*steps.days(np.nan_to_num(columns[-2]), series))])

    def panel(self, steps: Steps, first: int = 0, stop: int | None = None) -> Panel:
        """Of the positions from `first` up to `stop`, which it counts from 0."""
        columns, ticks = steps.columns[:, first:stop], steps.ticks[first:stop]
        inputs = self.of(steps, columns, np.searchsorted(steps.stops, first + np.arange(len(ticks)), "right"))
        return Panel(columns[-1], inputs, ticks, steps.starts - first, steps.stops - first, self.holiday_count)


@dataclass(frozen=True)
class _Started(Origins):
    past: Past


@dataclass(frozen=True)
class AutomaticEquation(Recurrence):
    """The equations that were chosen from the data."""

    terms: Inputs
    equations: Equations

    @property
    def reach(self) -> int:
        return self.equations.reach

    @property
    def inputs(self) -> list[str]:
        return self.terms.encoder.schema.names

    @property
    def width(self) -> int:
        return self.terms.encoder.width + self.terms.holiday_count

    @property
    def response(self) -> str:
        target = quoted_name(self.terms.encoder.schema.target.name)
        return " or ".join((target, f"sqrt({target})", f"log({target})")[at] for at in np.unique(self.spreads()[1]))

    @property
    def step_work(self) -> int:
        return 40_000

    def of_series(self, series: int, names: tuple[str, ...]) -> Self:
        return replace(self, equations=self.equations[series : series + 1])

    def spreads(self) -> tuple[Array, Array]:
        return self.equations.sigma, self.equations.root + 2 * self.equations.log

    def equation(self, origin: Callable[[], Origins], coefficients: list[Coefficient]) -> str | None:
        """The coefficients are in the order in which `terms.py` lists them."""
        start = origin()
        assert isinstance(start, _Started)
        e = self.equations[start.equations]
        left = replace(self, equations=e).response
        constant, *terms = [(entry.term, float(entry.estimate or 0)) for entry in coefficients]
        parts = [f" {'-' if estimate < 0 else '+'} {abs(estimate):.4g} × {name}" for name, estimate in terms]
        effects, s, now = e.effects.parameters[0] * e.has_base[0], e.smoothers, start.past.smoothed
        left += f" = {BASE}{''.join(parts[:effects])}, where {BASE}" if effects else ""
        smoothed = [
            f"level is {now.level[0] + e.effects.constant[0]:.6g} (rate {s.level_rate[0]:.3g})",
            f"trend {now.trend[0]:.6g} (rate {s.trend_rate[0]:.3g}, damping {s.damping[0]:.3g})",
            f"profile {now.profile[0, 0]:.6g} (rate {s.profile_rate[0]:.3g})",
        ]
        state = "; next, " + ", ".join(compress(smoothed, (True, s.has_trend[0], s.has_profile[0])))
        return f"{left} = {constant[1]:.4g}{''.join(parts[effects:])}{state if e.share[0] else ''}"

    def in_own_units(self, fitted: Array, equations: Array) -> Array:
        return self.equations.in_own_units(fitted, equations)

    def unbounded(self, fitted: Array, equations: Array) -> Array:
        is_scaled = (self.equations.root | self.equations.log)[equations]
        return np.where(is_scaled, self.in_own_units(fitted, equations), fitted)

    def without_holidays(self) -> Self:
        if self.terms.holidays is None:
            return self
        return replace(self, terms=replace(self.terms, holidays=replace(self.terms.holidays, days=(), kinds=())))

    def input_slopes(self) -> Array | None:
        encoder, e = self.terms.encoder, self.equations
        if not encoder.is_direct or encoder.plain_shifts is None or e.effects.logged.any() or e.effects.curved.any():
            return None
        return np.asarray(e.inputs + e.effects.straight)[:, 0, : encoder.width - 1].T

    def start(self, origins: Origins) -> Origins:
        parts = [
            self.equations.past(panel, own.equations, panel.starts[own.series], at, own.ticks, own.carry)
            for own, panel, at in self._by_stretch(origins)
        ]
        return copied(origins, _Started, past=Past.joined(parts))

    def one_step(self, steps: Steps, positions: Array, series: Array, equations: Array, level: float | None) -> Array:
        figures = [np.zeros((3, 0))]
        for own, panel, at in self._by_stretch(Origins(steps, False, positions, series, equations, positions)):
            with np.errstate(all="ignore"):
                forecast = self.equations.one_step(panel, own.equations, panel.starts[own.series], at)
                figures.append(self._figures(forecast, own.equations[:, None], level))
        return np.hstack(figures)

    def _by_stretch(self, origins: Origins) -> Iterator[tuple[Origins, Panel, Array]]:
        """The origins of a few series at a time, with those series' panel and their positions in it."""
        steps = origins.steps
        for start, stop in zip(*run_ends(steps.starts[origins.series] // _CHUNK_STEPS), strict=True):
            own = origins[start:stop]
            first = int(steps.starts[own.series].min())
            yield own, self.terms.panel(steps, first, int(own.positions.max()) + 1), own.positions - first

    def _ahead(self, origins: Origins, future: Array, ticks: Array, level: float | None) -> Paths:
        assert isinstance(origins, _Started)
        equations, series = self.equations[origins.equations], origins.series.repeat(ticks.shape[1])
        inputs = self.terms.of(origins.steps, future.reshape(len(future), -1), series).reshape(
            *ticks.shape, self.width - 1
        )
        undefined = (equations.effects.logged[:, None] & (inputs <= 0)).reshape(ticks.size, self.width - 1)
        faults = RowFault.where(
            np.asarray(undefined.any(axis=1)),
            "invalid_value",
            lambda row: (
                f"{quoted(self.terms.names[undefined[row].argmax()])} must be above 0: the equation has its log."
            ),
        )
        return equations.ahead(origins.past, inputs, ticks, bool(level)), faults

    def checks(self, schema: InputSchema, names: tuple[str, ...], series: int) -> Checks:
        e, holidays = self.equations, self.terms.holidays
        own = [(feature.name, feature.levels) for feature in self.terms.encoder.schema.features]
        yield "inputs", own == [(feature.name, feature.levels) for feature in schema.features[: len(own)]]
        yield "holidays", holidays is None or (holidays.is_sound() and schema.columns[-2].type == "datetime")
        yield "equation", e.are_sound(series, self.width - 1)
        yield "lags", bool(((e.lags > 0) & (e.lags <= 2 * lags.MAX_REACH)).all())
