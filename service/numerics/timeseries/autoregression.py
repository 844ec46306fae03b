"""The automatic equation's lags: autoregressions of a series' levels, of its changes and of its seasonal changes.

Each kind is an equation in the series' own lags, so a weighted mean of them is one too, and it forecasts better than
any single choice. With inputs among the terms the best single candidate is taken, so that its coefficients can be read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.timeseries.calendar import Cycles
from service.numerics.timeseries.candidates import Candidates, Search, dependent_columns, fit_candidates
from service.numerics.timeseries.panel import Panel, lag_sum, lagged, standardised, waves
from service.numerics.timeseries.stacked import Stacked
from service.numerics.timeseries.stationarity import is_stationary

# The time of year can be learned once half of it has recurred.
_YEARLY_HARMONICS, _FEWEST_YEARS = 6, 1.5
_SEASONAL_CHANGE_LAGS = 2
# The likelihood ratio at which levels are as credible as changes: the square of Dickey and Fuller's 5% value.
_UNIT_ROOT = 2.86**2
_SLIGHT = 0.02
# The error variance of an exact fit, in a series that runs from 0 to 1.
_EXACT = 1e-18


@dataclass(frozen=True)
class Plan:
    """What some windows have rows enough for. `searches` has levels first, then changes, then any seasonal changes.

    `cycles` are the lengths of those that were seen to repeat. `waves` and `annual` index those waves of the
    `frequencies` that can be fitted.
    """

    searches: tuple[Search, ...]
    cycles: tuple[int, ...]
    waves: tuple[int, ...]
    annual: tuple[int, ...]
    frequencies: Array

    @property
    def lags(self) -> Array:
        """All that its equations may use."""
        searched = (lag for search in self.searches for lag in _own_lags(search))
        return np.unique([1, *self.cycles, self.searches[-1].difference + 1, *searched])


@dataclass(frozen=True)
class Autoregressions(Stacked):
    """Coefficients, named as in `Equations`, with the parameters and the rows that each equation is worth."""

    intercept: Array
    seasonal: Array
    inputs: Array
    ar: Array
    parameters: Array
    rows: Array


def fit_autoregressions(values: Array, inputs: Array, ticks: Array, plan: Plan) -> Autoregressions:
    """`values` and `ticks` are series × steps, and `inputs` has a further axis."""
    searches = plan.searches
    if inputs.shape[2]:
        # A single choice takes the season whole or not at all, or a long one's two broad harmonics.
        sets = tuple(
            chosen
            for chosen in searches[0].wave_sets
            if len(chosen) in (0, len(plan.waves)) or len(chosen) == 4 < len(plan.waves) / 2
        )
        searches = tuple(replace(search, wave_sets=sets) for search in searches[:2])
    return _fit(values, inputs, ticks, searches, plan.lags, plan.frequencies)


def frequencies_of(cycles: Cycles) -> Array:
    """The season's harmonics and then the year's, in cycles a step."""
    yearly = np.arange(1, _YEARLY_HARMONICS + 1) / cycles.year if cycles.year else np.zeros(0)
    return np.append(np.arange(1, cycles.harmonics + 1) / cycles.period, yearly)


def _own_lags(search: Search) -> set[int]:
    return {lag + shift for lag in (0, *search.lags, *search.seasonal_lags) for shift in (0, search.difference)} - {0}


def plans_for(panel: Panel, starts: Array, stops: Array, cycles: Cycles, inputs: int) -> Iterator[tuple[Plan, Array]]:
    """Windows by the searches that they have rows for. No lag may cost most of a window's rows through its gaps."""
    rows = panel.complete_rows((), starts, stops)
    spare = 2 * inputs
    order = np.zeros(len(starts), np.int64)
    for lag in range(1, (3 if cycles.season in (1, 4) else 6) + 1):
        order += panel.complete_rows(range(1, lag + 2), starts, stops) >= np.maximum(5 * lag + spare, rows / 2)
    traits = [order, stops - starts >= _FEWEST_YEARS * (cycles.year or np.inf)]
    for cycle in (cycles.season, cycles.week or 1):
        left = np.zeros(len(starts), np.int64)
        for count in np.unique(order) if cycle > 1 else ():
            lags = (*range(1, max(count + 1, _SEASONAL_CHANGE_LAGS) + 1), cycle, cycle + 1, cycle + 2)
            left[order == count] = panel.complete_rows(lags, starts[order == count], stops[order == count])
        seen = (cycle > 1) & (rows >= 1.5 * cycle)
        traits += [seen, seen & (left >= np.maximum(6, rows / 5)), left >= np.maximum(3 * cycle + spare, rows / 3)]
    distinct, places = np.unique(np.stack(traits, axis=1), axis=0, return_inverse=True)
    for place, plan in enumerate(distinct.tolist()):
        yield _plan(cycles, *plan), np.flatnonzero(places == place)


def _plan(cycles: Cycles, order: int, yearly: int, *by_cycle: int) -> Plan:
    seen, differenced, lagging = by_cycle[0::3], by_cycle[1::3], by_cycle[2::3]
    lengths = (cycles.season, cycles.week or 1)
    short = tuple(range(1, order + 1))
    far = {cycle + more for cycle, enough in zip(lengths, lagging, strict=True) if enough for more in (0, 1)}
    harmonics = cycles.harmonics
    counts = sorted({min(count, harmonics) for count in (0, 1, 2, 4, harmonics)}) if seen[0] else [0]
    wave_sets = tuple(tuple(range(min(2 * count, cycles.season - 1))) for count in counts)
    searches = [Search(step, short, tuple(sorted(far - set(short))), wave_sets) for step in (0, 1)]
    searches += [Search(cycle, short[:_SEASONAL_CHANGE_LAGS]) for cycle in compress(lengths, differenced)]
    annual = tuple(range(2 * harmonics, 2 * (harmonics + _YEARLY_HARMONICS))) if yearly else ()
    return Plan(tuple(searches), tuple(compress(lengths, seen)), wave_sets[-1], annual, frequencies_of(cycles))


def _fit(
    values: Array, inputs: Array, ticks: Array, searches: tuple[Search, ...], lags: Array, frequencies: Array
) -> Autoregressions:
    count, used = inputs.shape[2], max(searches[0].wave_sets[-1], default=-1) + 1
    z, z_origin, z_unit = standardised(values)
    x, x_origin, x_unit = standardised(np.ascontiguousarray(inputs.transpose(0, 2, 1)))
    x[dependent_columns(x)] *= 0
    seasonal = waves(ticks, frequencies[: (used + 1) // 2])[..., :used].transpose(0, 2, 1)
    known = np.concatenate([np.ones_like(z)[:, None], seasonal, x, lagged(x, 1)], axis=1)

    regression = _Regression(z, known, lags)
    kinds = [fit_candidates(search, z, known, count) for search in searches]
    coefficients, parameters, rows = regression.blend(kinds, np.full(len(z), count > 0))
    # A mean of stable equations is nearly always stable. Where it is not, the best single one stands.
    explosive = ~is_stationary(lags, coefficients[:, known.shape[1] :], radius=1.0001)
    if explosive.any():
        coefficients, parameters, rows = regression.blend(kinds, explosive | (count > 0))

    intercept, seasonal, slopes, ar = np.split(coefficients, np.cumsum([1, used, 2 * count]), axis=1)
    slopes = slopes * z_unit / np.tile(x_unit[..., 0], 2)
    carried = 1 - ar.sum(axis=1, keepdims=True)
    carried[np.abs(carried) < 1e-12] = 0  # Differencing makes the lags' sum exactly 1, but for rounding.
    intercept = intercept * z_unit + carried * z_origin - (slopes * np.tile(x_origin[..., 0], 2)).sum(1, keepdims=True)
    seasonal = np.pad(seasonal * z_unit, [(0, 0), (0, 2 * len(frequencies) - used)])
    return Autoregressions(intercept[:, 0], seasonal, slopes.reshape(len(z), 2, count), ar, parameters, rows)


@dataclass(frozen=True)
class _Regression:
    """A batch of series, and their equations' terms: the `known` ones, as series × terms × steps, then z at `lags`."""

    z: Array
    known: Array
    lags: Array

    def residuals(self, coefficients: Array) -> Array:
        known, ar = np.split(coefficients, [self.known.shape[1]], axis=1)
        return np.asarray(self.z - (known[:, None] @ self.known)[:, 0] - lag_sum(self.z, self.lags, ar))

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
        variances = np.square(errors).mean(axis=2, where=common) * optimism(parameters, rows) + _EXACT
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
        if not only_best.all():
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


def optimism(parameters: Array, rows: Array) -> Array:
    """How much larger the squared error is on new rows than on the fitted ones."""
    result: Array = (rows + parameters) / np.maximum(rows - parameters, 1)
    return result
