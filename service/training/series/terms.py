"""The automatic equation's terms, named as a formula would name them."""

from dataclasses import dataclass

import numpy as np

from service.features.formula_syntax import quoted_name
from service.features.functions.calendar import CALENDAR
from service.features.schema import InputSchema, number_text
from service.features.spec import INTERCEPT
from service.model.groups.results import CoefficientTable
from service.model.report import Coefficient
from service.model.series.automatic import AutomaticEquation
from service.model.series.timeline import Timeline
from service.numerics.arrays import Array
from service.numerics.timeseries.calendar import Calendar, Cycles
from service.numerics.timeseries.equation import waves

_LONGEST_LISTED_SEASON = 24


@dataclass(frozen=True)
class Terms:
    """series × terms of coefficients, 0 where a series lacks the term. `responses` names each series' left side."""

    names: list[str]
    estimates: Array
    responses: Array

    @staticmethod
    def of(recurrence: AutomaticEquation, schema: InputSchema, timeline: Timeline, cycles: Cycles) -> "Terms":
        assert schema.time
        equations, time, target = recurrence.equations, quoted_name(schema.time.name), quoted_name(schema.target.name)
        inputs, root = recurrence.encoder.spec.names[1:], equations.root[:, None]
        season, constant = _seasonal(equations.seasonal, equations.frequencies, timeline.calendar, cycles, time)
        names = [
            INTERCEPT,
            *(f"lag({series}, {lag})" for series in (target, f"sqrt({target})") for lag in equations.lags.tolist()),
            *inputs,
            *(f"lag({name}, 1)" for name in inputs),
            *season,
        ]
        estimates = np.column_stack(
            [
                equations.intercept + constant,
                equations.ar * ~root,
                equations.ar * root,
                equations.inputs.reshape(len(equations), -1),
                *season.values(),
            ]
        )
        return Terms(names, estimates, np.where(equations.root, f"sqrt({target})", target))

    def coefficients(self, series: int) -> list[Coefficient]:
        """They were selected or averaged, so they get no standard errors or p-values."""
        pairs = zip(self.names, self.estimates[series].tolist(), self._shown[series], strict=True)
        return [Coefficient(name, None, estimate) for name, estimate, shown in pairs if shown]

    def table(self, series: Array) -> CoefficientTable:
        owners, terms = np.nonzero(self._shown[series])
        figures = np.full((6, len(terms)), np.nan)
        figures[0] = self.estimates[series[owners], terms]
        return CoefficientTable(tuple((name, None) for name in self.names), series[owners], terms, figures)

    def equation(self, series: int) -> str:
        constant, *estimates = self.estimates[series].tolist()
        parts = (
            f" {'-' if b < 0 else '+'} {abs(b):.4g} × {name}"
            for name, b in zip(self.names[1:], estimates, strict=True)
            if b
        )
        return f"{self.responses[series]} = {constant:.4g}{''.join(parts)}"

    @property
    def _shown(self) -> Array:
        return np.asarray((self.estimates != 0) | (np.arange(len(self.names)) == 0))


def _seasonal(
    coefficients: Array, frequencies: Array, calendar: Calendar, cycles: Cycles, time: str
) -> tuple[dict[str, Array], Array]:
    """Each seasonal term's coefficients, and what they add to the intercept.

    A short season is listed step by step, beside its first. A long one is sines and cosines of the time itself.
    """
    main = min(len(frequencies), cycles.harmonics)
    is_even = calendar.unit != "month" and not calendar.open_steps
    if is_even and cycles.season > _LONGEST_LISTED_SEASON:
        terms, constant = _fourier(coefficients[:, : 2 * main], frequencies[:main], calendar, time), np.zeros(1)
    else:
        ticks = np.arange(cycles.season)
        effects = coefficients[:, : 2 * main] @ waves(ticks, frequencies[:main]).T
        name, labels = _season_labels(calendar, ticks, time)
        first, *others = np.argsort(labels).tolist()
        terms = {f"{name}={labels[at]:.0f}": effects[:, at] - effects[:, first] for at in others}
        constant = effects[:, first]
    return terms | _fourier(coefficients[:, 2 * main :], frequencies[main:], calendar, time), constant


def _season_labels(calendar: Calendar, ticks: Array, time: str) -> tuple[str, Array]:
    """By the part of the date that repeats with the season, if one does; else by the step's place in the season."""
    if calendar.unit != "number":
        times = calendar.times(np.arange(50 * len(ticks))).reshape(50, -1)
        for part in ("quarter", "month", "weekday", "hour"):
            labels = CALENDAR[part](times)
            if (labels == labels[0]).all() and len(np.unique(labels)) == len(ticks):
                return f"{part}({time})", labels[0]
    return "season", ticks + (calendar.unit != "number")


def _fourier(coefficients: Array, frequencies: Array, calendar: Calendar, time: str) -> dict[str, Array]:
    """Waves of ticks, turned into waves of the time."""
    if not len(frequencies):
        return {}
    origin, following = calendar.times(np.arange(2))
    period = (following - origin) / frequencies[0]
    name = f"fourier({time}, {number_text(float(f'{period:.10g}'))}, {len(frequencies)})"
    terms: dict[str, Array] = {}
    for harmonic, (cosine, sine) in enumerate(coefficients.T.reshape(len(frequencies), 2, -1), 1):
        turned = (cosine - 1j * sine) * np.exp(-2j * np.pi * harmonic * origin / period)
        terms |= {f"{name}[sin{harmonic}]": -turned.imag, f"{name}[cos{harmonic}]": turned.real}
    return terms
