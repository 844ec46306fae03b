"""Chooses a series' transform, differencing, lags and seasonality, and writes the result as one linear equation.

Autoregressions are fitted to the series' levels, to its changes and to its seasonal changes. Each kind is an equation
in the series' own lags, so a weighted mean of them is one too, and it forecasts better than any single choice. With
inputs the best single candidate is taken instead, in the series' own units, so that its coefficients can be read.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.timeseries.calendar import Cycles
from service.numerics.timeseries.candidates import Candidates, Search, dependent_columns, fit_candidates, lagged
from service.numerics.timeseries.equation import Equations, waves
from service.numerics.timeseries.panel import Panel, taken
from service.numerics.timeseries.stationarity import is_stationary

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

LONGEST_WINDOW = 100_000
_BATCH_STEPS = 30_000
_YEARLY_HARMONICS = 2
_SEASONAL_CHANGE_LAGS = 2
# The likelihood ratio at which levels are as credible as changes: the square of Dickey and Fuller's 5% value.
_UNIT_ROOT = 2.86**2
# What the square root must gain in -2 log likelihood, as AIC asks of any parameter.
_ROOT_EVIDENCE = 2.0
_SLIGHT = 0.02
# The error variance of an exact fit, in a series that runs from 0 to 1.
_EXACT = 1e-18


def fit_equations(panel: Panel, starts: Array, stops: Array, cycles: Cycles, each: Mapper = map) -> Equations:
    """An equation for each window of the panel, from that window alone. `each` may spread the batches over threads."""
    starts = np.maximum(starts, stops - LONGEST_WINDOW)
    frequencies, inputs = _frequencies(cycles), panel.inputs.shape[1]
    # An input that is zero throughout a window, such as a level that its series lacks, costs it no parameter.
    counts = np.vstack([np.zeros(inputs, int), (np.nan_to_num(panel.inputs) != 0).cumsum(axis=0)])
    patterns, kinds = np.unique(counts[stops] > counts[starts], axis=0, return_inverse=True)
    batches: list[tuple[Panel, Array, list[Search], Array]] = []
    for kind, used in enumerate(patterns):
        own, some = replace(panel, inputs=panel.inputs[:, used]), np.flatnonzero(kinds == kind)
        for searches, windows in _plans(own, starts[some], stops[some], cycles):
            batches += [(own, used, searches, batch) for batch in _batches(some[windows], stops - starts)]
    lags = np.unique([1, *(lag for _, _, searches, _ in batches for search in searches for lag in _own_lags(search))])
    parts = each(lambda b: _fit_batch(b[0], b[1], b[2], starts[b[3]], stops[b[3]], lags, frequencies), batches)
    places = np.argsort(np.concatenate([batch for *_, batch in batches]))
    coefficients, *rest = (np.concatenate(part)[places] for part in zip(*parts, strict=True))
    intercept, seasonal, slopes, ar = np.split(coefficients, np.cumsum([1, 2 * len(frequencies), 2 * inputs]), axis=1)
    slopes = slopes.reshape(len(starts), 2, inputs)
    return Equations(lags, frequencies, intercept[:, 0], ar, seasonal, slopes, *rest).without_unused_lags()


def fewest_rows(inputs: Array) -> Array:
    """How many steps, each with the one before it, the smallest equation needs."""
    return inputs + 3


def _frequencies(cycles: Cycles) -> Array:
    yearly = np.arange(1, _YEARLY_HARMONICS + 1) / cycles.year if cycles.year else np.zeros(0)
    return np.append(np.arange(1, cycles.harmonics + 1) / cycles.period, yearly)


def _own_lags(search: Search) -> set[int]:
    return {lag + shift for lag in (0, *search.lags, *search.seasonal_lags) for shift in (0, search.difference)} - {0}


def _plans(panel: Panel, starts: Array, stops: Array, cycles: Cycles) -> Iterator[tuple[list[Search], Array]]:
    """Windows by the searches that they have rows for. No lag may cost most of a window's rows through its gaps."""
    inputs = panel.inputs.shape[1]
    rows = panel.complete_rows((), starts, stops)
    spare = 2 * inputs
    order = np.zeros(len(starts), np.int64)
    for lag in range(1, (3 if cycles.season in (1, 4) else 6) + 1):
        order += panel.complete_rows(range(1, lag + 2), starts, stops) >= np.maximum(5 * lag + spare, rows / 2)
    traits = [order, stops - starts >= 2 * (cycles.year or np.inf)]
    for cycle in (cycles.season, cycles.week or 1):
        left = np.zeros(len(starts), np.int64)
        for count in np.unique(order) if cycle > 1 else ():
            lags = (*range(1, max(count + 1, _SEASONAL_CHANGE_LAGS) + 1), cycle, cycle + 1, cycle + 2)
            left[order == count] = panel.complete_rows(lags, starts[order == count], stops[order == count])
        seen = (cycle > 1) & (rows >= 1.5 * cycle)
        traits += [seen, seen & (left >= np.maximum(6, rows / 5)), left >= np.maximum(3 * cycle + spare, rows / 3)]
    distinct, places = np.unique(np.stack(traits, axis=1), axis=0, return_inverse=True)
    for place, plan in enumerate(distinct.tolist()):
        yield _searches(cycles, inputs, *plan), np.flatnonzero(places == place)


def _searches(cycles: Cycles, inputs: int, order: int, yearly: int, *by_cycle: int) -> list[Search]:
    """Levels first, then changes, then any seasonal changes."""
    seen, differenced, lagging = by_cycle[0], by_cycle[1::3], by_cycle[2::3]
    lengths = (cycles.season, cycles.week or 1)
    short = tuple(range(1, order + 1))
    far = {cycle + more for cycle, enough in zip(lengths, lagging, strict=True) if enough for more in (0, 1)}
    harmonics = cycles.harmonics
    counts = sorted({min(count, harmonics) for count in (0, 1, 2, 4, harmonics)}) if seen else [0]
    wave_sets = [tuple(range(min(2 * count, cycles.season - 1))) for count in counts]
    if yearly:
        wave_sets += [(*chosen, *range(2 * harmonics, 2 * (harmonics + _YEARLY_HARMONICS))) for chosen in wave_sets]
    searches = [Search(step, short, tuple(sorted(far - set(short))), tuple(wave_sets)) for step in (0, 1)]
    for cycle, enough in zip(lengths, differenced, strict=True):
        if enough and not inputs:
            searches.append(Search(cycle, short[:_SEASONAL_CHANGE_LAGS]))
    return searches


def _batches(windows: Array, lengths: Array) -> Iterator[Array]:
    """Windows of like length, few enough to stay in the processor's cache."""
    windows = windows[np.argsort(-lengths[windows], kind="stable")]
    while len(windows):
        size = int(np.clip(_BATCH_STEPS // lengths[windows[0]], 1, 256))
        yield windows[:size]
        windows = windows[size:]


def _fit_batch(
    panel: Panel, used: Array, searches: list[Search], starts: Array, stops: Array, lags: Array, frequencies: Array
) -> tuple[Array, ...]:
    positions = stops[:, None] + np.arange(-(stops - starts).max(), 0)
    values = taken(panel.values, positions, starts[:, None])
    inputs = taken(panel.inputs, positions, starts[:, None]).transpose(0, 2, 1)
    count = inputs.shape[1]
    root = np.zeros(len(values), bool) if count else _spread_grows(values, searches[-1].difference)
    z, z_origin, z_unit = _standardised(np.where(root[:, None], np.sqrt(np.abs(values)), values))
    x, x_origin, x_unit = _standardised(inputs)
    x[dependent_columns(x)] *= 0
    seasonal = waves(panel.ticks[np.maximum(positions, 0)], frequencies).transpose(0, 2, 1)
    known = np.concatenate([np.ones_like(z)[:, None], seasonal, x, lagged(x, 1)], axis=1)

    regression = _Regression(z, np.concatenate([known, np.stack([lagged(z, lag) for lag in lags], axis=1)], 1), lags)
    kinds = [fit_candidates(search, z, known, count) for search in searches]
    coefficients, parameters, rows = regression.blend(kinds, np.full(len(z), count > 0))
    # A mean of stable equations is nearly always stable. Where it is not, the best single one stands.
    explosive = ~is_stationary(lags, coefficients[:, known.shape[1] :], radius=1.0001)
    if explosive.any():
        coefficients, parameters, rows = regression.blend(kinds, explosive | (count > 0))
    sigma, df = _recent_spread(regression.residuals(coefficients), parameters, rows)

    intercept, seasonal, slopes, ar = np.split(coefficients, np.cumsum([1, seasonal.shape[1], 2 * count]), axis=1)
    slopes = slopes * z_unit / np.tile(x_unit[..., 0], 2)
    carried = 1 - ar.sum(axis=1, keepdims=True)
    carried[np.abs(carried) < 1e-12] = 0  # Differencing makes the lags' sum exactly 1, but for rounding.
    intercept = intercept * z_unit + carried * z_origin - (slopes * np.tile(x_origin[..., 0], 2)).sum(1, keepdims=True)
    floor = np.where(np.nanmin(values, axis=1) >= 0, 0, -np.inf)
    every = np.zeros((len(z), 2 * len(used)))
    every[:, np.tile(used, 2)] = slopes
    return np.hstack([intercept, seasonal * z_unit, every, ar]), root, floor, sigma * z_unit[:, 0], df, rows


def _standardised(values: Array) -> tuple[Array, Array, Array]:
    """Moved and scaled to run from 0 to 1 along the last axis, which leaves a constant at exactly 0."""
    origin = np.nanmin(values, axis=-1, keepdims=True)
    unit = np.nanmax(values, axis=-1, keepdims=True) - origin
    unit[unit == 0] = 1
    return (values - origin) / unit, origin, unit


def _spread_grows(values: Array, difference: int) -> Array:
    """Whether a positive series' changes are more even on the square root, by Box and Cox's likelihood."""
    positive = np.nanmin(values, axis=1) > 0
    relative = np.where(positive[:, None], values, 1)
    relative /= np.nanmax(relative, axis=1, keepdims=True)
    both = np.stack([relative, 2 * np.sqrt(relative)])
    changes = both - lagged(both, difference)
    present = np.isfinite(changes[0])
    plain, rooted = np.log(np.square(changes).mean(axis=2, where=present) + 1e-24)
    jacobian = np.log(relative * lagged(relative, difference)).sum(axis=1, where=present) / 2
    result: Array = present.sum(axis=1) * (plain - rooted) - jacobian > _ROOT_EVIDENCE
    return result


@dataclass(frozen=True)
class _Regression:
    """A batch of series, and every term that an equation may have: series × terms × steps, with z at `lags` last."""

    z: Array
    terms: Array
    lags: Array

    def residuals(self, coefficients: Array) -> Array:
        used = np.where(coefficients[..., None] == 0, 0, self.terms)
        result: Array = self.z - (coefficients[:, None] @ used)[:, 0]
        return result

    def blend(self, kinds: list[Candidates], only_best: Array) -> tuple[Array, Array, Array]:
        """The equations, with the parameters and the rows that each is worth."""
        seasonal = np.minimum(kinds[0].seasonal_evidence(), kinds[1].seasonal_evidence()) > 0
        weights = [kind.weights(seasonal, only_best) for kind in kinds]
        equations = np.stack([kind.averaged(own, self.lags) for kind, own in zip(kinds, weights, strict=True)])
        parameters = np.stack([own @ kind.parameters for kind, own in zip(kinds, weights, strict=True)])
        rows = np.stack([kind.rows for kind in kinds])

        errors = np.stack([self.residuals(equation) for equation in equations])
        errors[2:, ~seasonal] = 0
        common = np.isfinite(errors).all(axis=0)
        # Akaike's final prediction error, on the rows that all kinds have.
        variances = np.square(errors).mean(axis=2, where=common) * _optimism(parameters, rows) + _EXACT
        variances[2:, ~seasonal] = np.inf
        # Levels always fit at least as well as changes, so they must reject a unit root to take their place.
        ratio = common.sum(axis=1) * np.log(variances[1] / variances[0])
        levels = np.where(variances[0] < 10 * _EXACT, 1, scipy.special.expit((ratio - _UNIT_ROOT) / 4))
        # Nearly even, as suits a few rows, and surer of the best kind as the rows grow.
        shares = (variances.min(axis=0) / variances) ** np.maximum(3, np.sqrt(common.sum(axis=1)) / 5)
        shares[:2] *= [levels, 1 - levels]
        shares[shares < 0.1 * shares.max(axis=0)] = 0
        shares[:, only_best] = np.eye(len(kinds))[:, shares[:, only_best].argmax(axis=0)]
        shares /= shares.sum(axis=0)
        blended = (shares[..., None] * equations).sum(axis=0)
        blended = np.where(only_best[:, None], blended, self.pruned(blended))
        return blended, (shares * parameters).sum(axis=0), (shares * rows).sum(axis=0)

    def pruned(self, coefficients: Array) -> Array:
        """Without the slight lags that averaging leaves, unless the fit needs them. The largest takes their sum."""
        pruned = coefficients.copy()
        ar = pruned[:, -len(self.lags) :]
        slight, largest = np.where(np.abs(ar) < _SLIGHT, ar, 0), np.abs(ar).argmax(axis=1)
        ar -= slight
        ar[np.arange(len(ar)), largest] += slight.sum(axis=1)
        errors = np.stack([self.residuals(coefficients), self.residuals(pruned)])
        before, after = np.square(errors).sum(axis=2, where=np.isfinite(errors).all(axis=0))
        return np.where((after <= 1.005 * before)[:, None], pruned, coefficients)


def _optimism(parameters: Array, rows: Array) -> Array:
    """How much larger the squared error is on new rows than on the fitted ones."""
    result: Array = (rows + parameters) / np.maximum(rows - parameters, 1)
    return result


def _recent_spread(errors: Array, parameters: Array, rows: Array) -> tuple[Array, Array]:
    """The errors' standard deviation and its degrees of freedom. Spread drifts, so later errors count more."""
    present = np.isfinite(errors)
    age = present[:, ::-1].cumsum(axis=1)[:, ::-1]
    weights = present * np.exp(-2 * age / age[:, :1])
    weights /= weights.sum(axis=1, keepdims=True)
    variance = (weights * np.square(errors)).sum(axis=1, where=present) * _optimism(parameters, rows)
    return np.sqrt(variance), np.maximum((1 - parameters / rows) / np.square(weights).sum(axis=1), 1)
