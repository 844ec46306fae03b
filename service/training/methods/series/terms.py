"""The automatic equation's terms, named as a formula would name them."""

from collections import defaultdict
from itertools import repeat

import numpy as np

from service.features.formula_syntax import quoted_name
from service.features.functions.calendar import CALENDAR
from service.features.schema import number_text
from service.features.spec import INTERCEPT
from service.model.estimators.series.automatic import AutomaticEquation
from service.model.estimators.series.timeline import Timeline
from service.model.results import CoefficientTable
from service.numerics.arrays import Array
from service.numerics.timeseries.calendar import Calendar, Cycles
from service.numerics.timeseries.equation import waves
from service.training.inference import coefficient_figures

_LONGEST_LISTED_SEASON = 24


def coefficient_table(
    recurrence: AutomaticEquation, timeline: Timeline, frequencies: dict[Cycles, slice], fitted: Array
) -> CoefficientTable:
    """The terms that each of the `fitted` series has. They were selected or averaged, so they get no errors.

    `frequencies` says which of the equations' belong to each set of cycles.
    """
    equations, time, target = recurrence.equations, *map(quoted_name, timeline.names[-2:])
    inputs, root = recurrence.encoder.spec.names[1:], equations.root[:, None]
    season, constant = defaultdict[str, Array](lambda: np.zeros(len(equations))), np.zeros(len(equations))
    for calendar, places in timeline.calendars.split(fitted):
        own, cycles = fitted[places], calendar.cycles(timeline.given_season)
        coefficients = equations.seasonal[own, 2 * frequencies[cycles].start : 2 * frequencies[cycles].stop]
        terms, constant[own] = _seasonal(
            coefficients, equations.frequencies[frequencies[cycles]], calendar, cycles, time
        )
        for name, values in terms.items():
            season[name][own] = values
    names = [
        INTERCEPT,
        *(f"lag({series}, {lag})" for series in (target, f"sqrt({target})") for lag in equations.lags.tolist()),
        *inputs,
        *(f"lag({name}, 1)" for name in inputs),
        *season,
    ]
    parts = equations.intercept + constant, equations.ar * ~root, equations.ar * root
    estimates = np.column_stack([*parts, equations.inputs.reshape(len(equations), -1), *season.values()]).T
    shown = np.isin(np.arange(len(equations)), fitted) & ((estimates != 0) | (np.arange(len(names)) == 0)[:, None])
    figures = coefficient_figures(estimates, None, None, np.zeros(1, bool))
    return CoefficientTable.listing(tuple(zip(names, repeat(None))), figures, shown)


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
    """A name and labels for a season's steps: the part of the date that repeats with it, or else their places."""
    if calendar.unit != "number":
        times = calendar.local_times(np.arange(50 * len(ticks))).reshape(50, -1)
        for part in ("quarter", "month", "weekday", "hour"):
            labels = CALENDAR[part](times)
            if (labels == labels[0]).all() and len(np.unique(labels)) == len(ticks):
                return f"{part}({time})", labels[0]
    return "season", ticks + (calendar.unit != "number")


def _fourier(coefficients: Array, frequencies: Array, calendar: Calendar, time: str) -> dict[str, Array]:
    """Waves of ticks, turned into waves of the time."""
    if not len(frequencies):
        return {}
    origin, following = calendar.local_times(np.arange(2))
    period = (following - origin) / frequencies[0]
    name = f"fourier({time}, {number_text(float(f'{period:.10g}'))}, {len(frequencies)})"
    terms: dict[str, Array] = {}
    for harmonic, (cosine, sine) in enumerate(coefficients.T.reshape(len(frequencies), 2, -1), 1):
        turned = (cosine - 1j * sine) * np.exp(-2j * np.pi * harmonic * origin / period)
        terms |= {f"{name}[sin{harmonic}]": -turned.imag, f"{name}[cos{harmonic}]": turned.real}
    return terms
