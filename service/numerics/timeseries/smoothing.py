"""Exponential smoothing: a level, a damped trend and a seasonal profile that each take a share of every error."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from service.numerics.arrays import Array
from service.numerics.timeseries.panel import GOLDEN, lagged, mean_present, recency, standardised
from service.numerics.timeseries.stacked import Stacked

# The rates that are tried. The profile's is a share of what the level leaves of an error. A long season also tries a
# level that hardly moves within it, and so leaves the profile to follow the last cycle.
_LEVEL_RATES, _PROFILE_RATES = (0.02, 0.06, 0.15, 0.3, 0.6, 1.0), (0.03, 0.45)
LONG_SEASON, _LONG_LEVEL_RATES, _LONG_PROFILE_RATES = 20, (0.001, 0.005, 0.02, 0.1, 0.3, 1.0), (0.05, 0.3, 0.8)
# The trend's rate as a share of the level's, its damping, and the share of the series' mean slope that it starts at.
_TRENDS = ((0.0, 0.95, 0.0), (0.03, 0.98, 1.0), (0.2, 0.9, 1.0), (1.0, 1.0, 1.0))
# The log odds against a trend that follows every change, which only a very smooth series should have.
_AGAINST_QUICK_TRENDS = 16.0
# A trend with less than this share of the weight is left out, for a shorter equation.
_SLIGHT_TREND = 0.03
# Rare sales say little about their own rate. Theirs are scaled so that the middle one is about a mean of the last
# half of the rows, or at most the usual rate of Croston's method, and they keep near that.
_MIDDLE_RATE, _RARE_RATE, _RARE_RATE_ROWS, _RARE_FIRMNESS = 0.15, 0.1, 4, 2.0
# In under so many cycles, a few sales easily pass for a season. It must then be so many times as clear.
_RARE_CYCLES, _RARE_DOUBT = 5, 4
# What a row's errors weigh, one step ahead and over the horizon, where a likelihood's would weigh a half. Past a
# horizon of so many steps the first step matters less and less. These were chosen on public series.
_NEAR_WEIGHT, _FAR_WEIGHT, _SHORT_HORIZON = 0.25, 0.3, 20


@dataclass(frozen=True)
class Smoothed(Stacked):
    """What a smoother knows before some step. `profile` begins with that step's own place in the season."""

    level: Array
    trend: Array
    profile: Array


@dataclass(frozen=True)
class Smoothers(Stacked):
    """One smoother a row. It expects level + trend + profile[tick % period], and misses by some error. Then

        level ← level + trend + level_rate·error
        trend ← damping·trend + trend_rate·error
        profile[tick % period] ← profile[tick % period] + profile_rate·error

    It starts from `first_trend` and `first_profile`. The level is a plain mean until its rate would outweigh that, so
    it needs no start of its own. A missing step changes nothing.
    """

    level_rate: Array
    trend_rate: Array
    profile_rate: Array
    damping: Array
    period: Array
    first_trend: Array
    first_profile: Array

    @staticmethod
    def idle(count: int) -> "Smoothers":
        zeros = np.zeros(count)
        return Smoothers(zeros, zeros, zeros, zeros, np.ones(count, np.int64), zeros, zeros[:, None])

    @property
    def has_trend(self) -> Array:
        return np.asarray((self.trend_rate != 0) | (self.first_trend != 0))

    @property
    def has_profile(self) -> Array:
        return np.asarray(self.first_profile.any(axis=1))

    def run(self, values: Array, ticks: Array) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
        """Before each step of series × steps, and after the last: level, trend and profile, and the forecast and the
        error of the step before.

        The rates may have a further axis, of variants. The profile is flat, with a row for each series and place.
        """
        count, width = self.first_profile.shape
        variants = self.level_rate.shape[1:]
        shape = (-1, count, *(1 for _ in variants))
        present = np.isfinite(values.T).reshape(shape)
        seen = present.cumsum(axis=0)
        has_gap, floors = ~present.all(axis=1).ravel(), 1 / np.maximum(seen, 1)
        slowest = self.level_rate.reshape(count, -1).min(axis=1).reshape(shape)
        is_starting = (floors > slowest).any(axis=1).ravel().tolist()
        is_first = (seen <= 1).any(axis=1).ravel().tolist()
        places = np.ascontiguousarray((ticks % self.period[:, None] + width * np.arange(count)[:, None]).T)
        level, trend = np.zeros(self.level_rate.shape, values.dtype), self.first_trend
        profile = np.broadcast_to(self.first_profile.reshape(-1, *shape[2:]), (count * width, *variants)).copy()
        forecast = error = level
        for step, value in enumerate(np.ascontiguousarray(values.T).reshape(shape)):
            yield level, trend, profile, forecast, error
            seasonal, expected = profile.take(places[step], 0), level + trend
            forecast = expected + seasonal
            error = value - forecast
            rate = np.maximum(self.level_rate, floors[step]) if is_starting[step] else self.level_rate
            following = self.damping * trend
            if has_gap[step]:
                error = np.where(present[step], error, 0)
                expected = np.where(present[step], expected, level)
                following = np.where(present[step], following, trend)
            level = expected + rate * error
            if is_first[step]:
                error = error * (seen[step] > 1)
            trend = following + self.trend_rate * error
            profile[places[step]] = seasonal + self.profile_rate * error
        yield level, trend, profile, forecast, error

    def follow(self, values: Array, ticks: Array, series: Array, steps: Array, first: Array) -> tuple[Array, Smoothed]:
        """What it expects of each step of series × steps, from the steps before, and NaN until there has been one. Then
        its state before those `steps` of those `series`, whose ticks are `first`.
        """
        width, expected = self.first_profile.shape[1], np.full((values.shape[1] + 1, len(values)), np.nan)
        places = (first[:, None] + np.arange(width)) % self.period[series, None] + width * series[:, None]
        found = Smoothed(np.zeros(len(series)), np.zeros(len(series)), np.zeros(places.shape))
        order = np.argsort(steps, kind="stable")
        ends = np.searchsorted(steps[order], np.arange(len(expected) + 1)).tolist()
        states = self.run(values, ticks) if self.level_rate.any() else ()
        for step, (level, trend, profile, last, _) in enumerate(states):
            expected[step] = last
            if ends[step + 1] > ends[step]:
                at = order[ends[step] : ends[step + 1]]
                found.level[at], found.trend[at] = level[series[at]], trend[series[at]]
                found.profile[at] = profile[places[at]]
        return np.where(lagged(np.isfinite(values).cumsum(axis=1), 1) > 0, expected[1:].T, np.nan), found


def memory(period: Array | int) -> Array:
    """How many steps a smoother needs to forget how it started."""
    return np.asarray(np.maximum(600, 8 * period))


def fit_smoothers(values: Array, ticks: Array, period: int, horizons: Array, rare: Array) -> Smoothers:
    """The mean of a grid of rates, each weighted by how well it forecast over each series' horizon."""
    values, ticks = values[:, -memory(period) :], ticks[:, -memory(period) :]
    z, _, unit = standardised(values)
    count, length = z.shape
    slope = mean_present(z - lagged(z, period)) / period
    known = np.isfinite(z).sum(axis=1)
    doubt = np.where(rare & (known < _RARE_CYCLES * period), _RARE_DOUBT, 1)
    profile = _mean_profile(z - slope[:, None] * np.arange(length), ticks, period, doubt)
    is_long = period >= LONG_SEASON
    levels, profiles = (_LONG_LEVEL_RATES, _LONG_PROFILE_RATES) if is_long else (_LEVEL_RATES, _PROFILE_RATES)
    grid = np.array([(a, *trend, g) for a, trend, g in product(levels, _TRENDS, profiles if period > 1 else [0])])
    periods, seasonal = np.full(count, period), np.asarray(profile.any(axis=1))
    scales = np.where(rare & ~seasonal, np.minimum(_RARE_RATE_ROWS / known, _RARE_RATE) / _MIDDLE_RATE, 1)

    def smoothers(settings: Array, slope: Array, seasonal: Array, profile: Array) -> Smoothers:
        level, trend, damping, start, rate = np.ascontiguousarray(np.moveaxis(settings, -1, 0))
        level = level * scales.reshape(slope.shape)
        return Smoothers(level, level * trend, (1 - level) * rate * seasonal, damping, periods, start * slope, profile)

    tried = smoothers(np.broadcast_to(grid, (count, *grid.shape)), slope[:, None], seasonal[:, None], profile)
    near, far, rows = _errors(tried, z, ticks, horizons)
    near_weight = _NEAR_WEIGHT * np.minimum(_SHORT_HORIZON / horizons[:, None], 1) ** 2
    # Errors over a horizon overlap, so they are worth fewer rows than those of one step.
    against = rows * (near_weight * np.log(near) + _FAR_WEIGHT * np.log(far) / np.sqrt(horizons[:, None]))
    against += _AGAINST_QUICK_TRENDS * grid[:, 1]
    against[rare & ~seasonal] += np.where(grid[:, 1], np.inf, _RARE_FIRMNESS * np.log(grid[:, 0] / _MIDDLE_RATE) ** 2)
    weights = np.exp(against.min(axis=1, keepdims=True) - against)
    settings = weights @ grid / weights.sum(axis=1, keepdims=True)
    settings[np.ix_(settings[:, 3] < _SLIGHT_TREND, [1, 3])] = 0
    return smoothers(settings, slope * unit[:, 0], seasonal, profile * unit)


def _errors(tried: Smoothers, z: Array, ticks: Array, horizons: Array) -> tuple[Array, Array, Array]:
    """series × variants: the squared errors one step ahead and over the horizon; and the rows that they are worth.

    Each origin is scored at one distance, and the golden ratio spreads the distances evenly.
    """
    count, length = z.shape
    age, series, width = np.arange(length, 0, -1), np.arange(count)[:, None], tried.first_profile.shape[1]
    ahead = (age * GOLDEN % 1 * np.minimum(horizons[:, None], age)).astype(np.int64)
    targets, later = (part[series, np.arange(length) + ahead] for part in (z, ticks))
    weights = (lagged(np.isfinite(z).cumsum(axis=1), 1) >= 2) * recency(z, 1)
    near_weights, far_weights = ((weights * np.isfinite(part)).T[..., None].copy() for part in (z, targets))
    targets, ahead, places = (part.T.copy() for part in (np.nan_to_num(targets), ahead, later % width + width * series))
    growth = (tried.damping[0] ** np.arange(horizons.max())[:, None]).cumsum(axis=0)
    near, far = np.full((2, *tried.level_rate.shape), 1e-20)
    for step, (level, trend, profile, _, error) in enumerate(tried.run(z, ticks)):
        if step:
            near += near_weights[step - 1] * np.square(error)
        if step < length:
            expected = level + growth.take(ahead[step], 0) * trend + profile.take(places[step], 0)
            far += far_weights[step] * np.square(targets[step, :, None] - expected)
    return near, far, near_weights.sum(axis=0)


def _mean_profile(z: Array, ticks: Array, period: int, doubt: Array) -> Array:
    """Each place's mean departure from a moving average, with each harmonic shrunk by its share of noise."""
    count, length = z.shape
    if period == 1:
        return np.zeros((count, 1))
    present, series = np.isfinite(z), np.arange(count)[:, None]
    begins = np.minimum(np.maximum(np.arange(length) - period // 2, present.argmax(axis=1)[:, None]), length - period)
    sums, counts = (np.pad(part.cumsum(axis=1), [(0, 0), (1, 0)]) for part in (np.where(present, z, 0), present))
    sums, counts = (part[series, begins + period] - part[series, begins] for part in (sums, counts))
    departures = (z - sums / np.maximum(counts, 1))[present]
    places = (ticks % period + period * series)[present]
    rows, totals, squares = (
        np.bincount(places, part, count * period).reshape(count, period) for part in (None, departures, departures**2)
    )
    means = totals / np.maximum(rows, 1)
    variance = (squares - totals * means).sum(axis=1) / np.maximum(rows.sum(axis=1) - (rows > 0).sum(axis=1), 1)
    noise = variance * (1 / np.maximum(rows, 1)).sum(axis=1)
    harmonics = np.fft.rfft(means)
    harmonics[:, 0] = 0
    power = np.abs(harmonics) ** 2 + 1e-300
    harmonics *= np.maximum(1 - noise[:, None] / power, 0)
    # Noise alone leaves a few harmonics standing, so together they must be well above it.
    ratio = power[:, 1:].mean(axis=1) / (noise + 1e-24)
    return np.asarray(np.fft.irfft(harmonics, period) * (ratio > 1 + 2 * doubt * np.sqrt(2 / (period - 1)))[:, None])
