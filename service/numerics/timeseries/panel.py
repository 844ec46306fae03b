"""Many series in flat arrays, so that work on all of them is one array operation."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.numerics.arrays import Array
from service.numerics.runs import taken
from service.numerics.timeseries.stacked import Stacked

GOLDEN = (5**0.5 - 1) / 2
"""Its multiples, less their whole parts, spread evenly and keep no cycle."""


@dataclass(frozen=True)
class Panel:
    """Series laid end to end, one position a step, with NaN at the steps that are missing.

    `inputs` has a column for each value that is known ahead; the last so many are `holidays`. `ticks` number the steps
    on the calendar, and so give each one's place in a season. Series `s` fills positions `starts[s]` to `stops[s]`.
    """

    values: Array
    inputs: Array
    ticks: Array
    starts: Array
    stops: Array
    holidays: int = 0

    @cached_property
    def present(self) -> Array:
        result: Array = np.isfinite(self.values) & np.isfinite(self.inputs).all(axis=1)
        return result

    def complete_rows(self, lags: Iterable[int], starts: Array, stops: Array) -> Array:
        """For each window, how many steps are present, and have all those lags present within it."""
        complete, reach = self.present.copy(), 0
        for lag in lags:
            complete[lag:] &= self.present[:-lag]
            reach = max(reach, lag)
        totals = np.append(0, complete.cumsum())
        counts: Array = totals[stops] - totals[np.minimum(starts + reach, stops)]
        return counts

    def windows(self, starts: Array, stops: Array) -> "Windows":
        positions = stops[:, None] + np.arange(-(stops - starts).max(), 0)
        values, inputs = (taken(part, positions, starts[:, None]) for part in (self.values, self.inputs))
        return Windows(values, inputs, self.ticks[np.maximum(positions, 0)], stops - starts)


@dataclass(frozen=True)
class Windows(Stacked):
    """Stretches of series, as windows × steps. They end together, and the shorter ones begin with NaN."""

    values: Array
    inputs: Array
    ticks: Array
    lengths: Array


def lagged(values: Array, lag: int) -> Array:
    """Moved later along the last axis, with NaN in front."""
    moved = np.full(values.shape, np.nan)
    moved[..., lag:] = values[..., : max(values.shape[-1] - lag, 0)]
    return moved


def lag_sum(values: Array, lags: Array, coefficients: Array) -> Array:
    """series × steps: the lags times each series' coefficients. One whose coefficient is 0 may be missing."""
    total = np.zeros(values.shape)
    for lag, own in zip(lags.tolist(), coefficients.T, strict=True):
        rows = slice(None) if own.all() else np.flatnonzero(own)
        total[rows, :lag] = np.nan
        total[rows, lag:] += own[rows, None] * values[rows, :-lag]
    return total


def mean_present(values: Array, weights: Array | float = 1.0) -> Array:
    """The weighted mean along the last axis of the values that are not missing, or 0 if none is."""
    weights = np.isfinite(values) * weights
    result: Array = np.where(weights > 0, weights * values, 0).sum(axis=-1) / np.maximum(weights.sum(axis=-1), 1e-300)
    return result


def recency(values: Array, share: float, shortest: float = 1) -> Array:
    """Weights for series × steps. They fall by e over that share of a series' rows, or the `shortest` span."""
    spans = np.maximum(share * np.isfinite(values).sum(axis=1, keepdims=True), shortest)
    return np.asarray(np.exp(np.arange(-values.shape[1], 0) / spans))


def are_rare(values: Array, share: float = 0.5) -> Array:
    """Which series have more than that share of zeros, as the sales of a slow seller do."""
    result: Array = (values == 0).sum(axis=1) > share * np.isfinite(values).sum(axis=1)
    return result


def standardised(values: Array) -> tuple[Array, Array, Array]:
    """Moved and scaled to run from 0 to 1 along the last axis, which leaves a constant at exactly 0."""
    origin = np.fmin.reduce(values, axis=-1, keepdims=True)
    unit = np.fmax.reduce(values, axis=-1, keepdims=True) - origin
    unit[unit == 0] = 1
    return (values - origin) / unit, origin, unit


def waves(ticks: Array, frequencies: Array) -> Array:
    """A cosine and a sine of each frequency, in cycles a step, along a new last axis."""
    if not len(frequencies):
        return np.zeros((*ticks.shape, 0))
    first, span = ticks.min(), np.ptp(ticks) + 1
    is_dense = span <= ticks.size
    distinct, places = (first + np.arange(span), ticks - first) if is_dense else np.unique(ticks, return_inverse=True)
    angles = 2 * np.pi * (distinct[:, None] * frequencies % 1)
    table = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(distinct), -1)
    table[np.abs(table) < 1e-12] = 0  # The sine of half a cycle a step is no regressor, only rounding.
    return table.take(places, 0)


def wave_sum(ticks: Array, frequencies: Array, coefficients: Array) -> Array:
    """series × steps: the sum of the waves times each series' coefficients."""
    used = coefficients.any(axis=0).reshape(-1, 2).any(axis=1)
    if not used.any():
        return np.zeros(ticks.shape)
    first, span = ticks.min(), np.ptp(ticks) + 1
    if span <= 8 * ticks.shape[1]:  # The series share their steps, so one product serves them all.
        table = coefficients[:, used.repeat(2)] @ waves(first + np.arange(span), frequencies[used]).T
        return np.asarray(table.take(ticks + (span * np.arange(len(table)) - first)[:, None]))
    return np.asarray(waves(ticks, frequencies[used]) @ coefficients[:, used.repeat(2), None])[..., 0]


def carried(values: Array, starts: Array | None = None) -> Array:
    """With each missing value replaced by the one before it along the last axis, but not across the `starts`."""
    missing = np.isnan(values)
    if starts is not None:
        missing[..., starts] = False
    if not (missing[..., 1:] > missing[..., :-1]).any():
        return values
    latest = np.maximum.accumulate(np.where(missing, 0, np.arange(values.shape[-1])), axis=-1)
    return np.take_along_axis(values, latest, -1)


def every_tick(ticks: Array, present: Array) -> Array:
    """The ticks along the last axis, where a step that is not `present` follows on from the one before it."""
    steps = np.arange(ticks.shape[-1])
    return np.asarray(np.nan_to_num(carried(np.where(present, ticks - steps, np.nan))).astype(np.int64) + steps)
