"""The automatic equation's terms, named as a formula would name them."""

import numpy as np

from service.features.formula_syntax import quoted_name
from service.features.functions.calendar import CALENDAR
from service.features.schema import number_text
from service.features.spec import INTERCEPT
from service.model.estimators.series.automatic import BASE, AutomaticEquation
from service.model.estimators.series.timeline import Timeline
from service.model.results import CoefficientTable
from service.numerics.arrays import Array
from service.numerics.calendars.calendar import Calendar, Cycles
from service.numerics.timeseries.equation import Equations
from service.numerics.timeseries.panel import waves
from service.numerics.timeseries.plans import frequencies_of
from service.training.inference import coefficient_figures

_LONGEST_LISTED_SEASON = 24


Term = tuple[str, Array]
"""A name, and each series' coefficient of it: 0 for a series that lacks the term."""


def coefficient_table(recurrence: AutomaticEquation, timeline: Timeline) -> CoefficientTable:
    """The terms that each series has. They were selected or averaged, so they get no errors."""
    tables = []
    for calendar, series in timeline.calendars.split(np.arange(len(timeline.stops))):
        terms = _terms(
            recurrence.equations[series], recurrence.terms.names, timeline.names, calendar, timeline.given_season
        )
        estimates = np.array([estimate for _, estimate in terms])
        shown = (estimates != 0) | (np.arange(len(terms)) == 0)[:, None]
        used = np.flatnonzero(shown.any(axis=1))
        figures = coefficient_figures(estimates[used], None, None, np.zeros(1, bool))
        table = CoefficientTable.listing(tuple((terms[at][0], None) for at in used), figures, shown[used])
        names = {name: at for at, name in enumerate(dict.fromkeys(table.names))}
        places = np.array([names[name] for name in table.names])
        tables.append(CoefficientTable(tuple(names), series[table.groups], places[table.terms], table.figures))
    return CoefficientTable.joined(tables)


def _terms(
    e: Equations, inputs: list[str], columns: tuple[str, ...], calendar: Calendar, season: int | None
) -> list[Term]:
    """The intercept, then the effects, and then the terms of the base."""
    (time, target), cycles, effects = map(quoted_name, columns[-2:]), calendar.cycles(season), e.effects
    main, yearly = np.split(frequencies_of(cycles), [cycles.harmonics])
    # Squares are about a centre, and are shown multiplied out. The base takes the constant that this leaves.
    straight = effects.straight - 2 * effects.curved * effects.centres[:, None]
    seasonal, constant = _seasonal(_of_waves(e.seasonal, e.frequencies, main), main, calendar, cycles, time)
    terms = [(INTERCEPT, e.intercept + constant + effects.constant * (1 - e.ar.sum(axis=1) - e.share))]
    terms += _of_inputs(inputs, straight, effects.logged)
    terms += _of_inputs([f"{name}^2" for name in inputs], effects.curved, effects.logged)
    terms += _fourier(_of_waves(effects.annual, e.frequencies, yearly), yearly, calendar, time).items()

    scales = {target: ~(e.root | e.log), f"sqrt({target})": e.root, f"log({target})": e.log}
    for series, has in ({name: has & ~e.has_base for name, has in scales.items()} | {BASE: e.has_base}).items():
        s, share = e.smoothers, e.share * has
        terms += [(f"lag({series}, {lag})", ar * has) for lag, ar in zip(e.lags.tolist(), e.ar.T, strict=True)]
        terms += [(f"level({series})", share), (f"trend({series})", share * s.has_trend)]
        terms += [(f"profile({series}, {n})", share * s.has_profile * (s.period == n)) for n in np.unique(s.period)]
    return [*terms, *_of_inputs(inputs, e.inputs, effects.logged), *seasonal.items()]


def _of_inputs(names: list[str], coefficients: Array, logged: Array) -> list[Term]:
    """From series × 2 × inputs, at this step and at the one before."""
    return [
        (step.format(form.format(name)), own[:, at] * (logged[:, at] == is_logged))
        for step, own in zip(("{}", "lag({}, 1)"), coefficients.transpose(1, 0, 2), strict=True)
        for at, name in enumerate(names)
        for is_logged, form in enumerate(("{}", "log({})"))
    ]


def _of_waves(coefficients: Array, frequencies: Array, wanted: Array) -> Array:
    """The coefficients of the `wanted` frequencies."""
    return np.asarray(coefficients @ np.kron(frequencies[:, None] == wanted, np.eye(2)))


def _seasonal(
    coefficients: Array, frequencies: Array, calendar: Calendar, cycles: Cycles, time: str
) -> tuple[dict[str, Array], Array]:
    """Each seasonal term's coefficients, and what they add to the intercept.

    A short season is listed step by step, beside its first. A long one is sines and cosines of the time itself.
    """
    is_even = calendar.unit != "month" and not calendar.open_steps
    if is_even and cycles.season > _LONGEST_LISTED_SEASON:
        return _fourier(coefficients, frequencies, calendar, time), np.zeros(1)
    ticks = np.arange(cycles.season)
    effects = coefficients @ waves(ticks, frequencies).T
    name, labels = _season_labels(calendar, ticks, time)
    first, *others = np.argsort(labels).tolist()
    return {f"{name}={labels[at]:.0f}": effects[:, at] - effects[:, first] for at in others}, effects[:, first]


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
