"""The automatic model's result, one linear equation for each series, and its forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from service.numerics.arrays import Array
from service.numerics.runs import places_in_runs
from service.numerics.timeseries.effects import Effects
from service.numerics.timeseries.forecast import Forecast
from service.numerics.timeseries.panel import Panel, Windows, carried, lag_sum, lagged, wave_sum
from service.numerics.timeseries.scales import on_scale
from service.numerics.timeseries.smoothing import Smoothed, Smoothers, memory
from service.numerics.timeseries.stacked import Stacked

# Below the largest number's logarithm by enough to add many such forecasts up.
_LARGEST_LOG = 690.0
# Real drifts wander, so the intercept's variance counts three times, which calibrates public series of many kinds.
_DRIFT_WEIGHT = 3


@dataclass(frozen=True)
class Past(Stacked):
    """What each path starts from: the base's last `reach` values, the last inputs and the smoother's state."""

    base: Array
    inputs: Array
    smoothed: Smoothed


@dataclass(frozen=True)
class Replaced(Stacked):
    """Each series' odd rows: the first `count` of its `ticks`, and the `values` that stand in for theirs."""

    count: Array
    ticks: Array
    values: Array

    @staticmethod
    def of(count: int, series: Array, ticks: Array, values: Array) -> "Replaced":
        """`series` is in order."""
        counts, places = np.bincount(series, minlength=count), places_in_runs(series)
        found = Replaced(counts, np.zeros((count, counts.max()), np.int64), np.zeros((count, counts.max())))
        found.ticks[series, places], found.values[series, places] = ticks, values
        return found

    def put_in(self, windows: Windows) -> Array:
        values = windows.values.copy()
        for place in range(self.count.max()):
            rows = np.flatnonzero(self.count > place)
            is_odd = (windows.ticks[rows] == self.ticks[rows, place, None]) & np.isfinite(values[rows])
            values[rows] = np.where(is_odd, self.values[rows, place, None], values[rows])
        return values


@dataclass(frozen=True)
class Equations(Stacked):
    """One equation a row. z is the series, or its square root or its logarithm where `root` or `log` is set:

        z[t] = effects(t) + base[t]
        base[t] = intercept + Σ ar·base[t - lag] + seasonal·waves(t) + inputs·(x[t], x[t - 1]) + share·smoothed(base)

    `sigma` is the error's recent standard deviation, with `df` degrees of freedom, and `rows` is how many steps were
    fitted. `floor` is 0 where the series was never below it, and `least` stands in for a later value that has no
    logarithm. The standard error that follows from the equation is multiplied by a factor that goes from 1 to
    `widening` by the middle of the `horizon`.
    """

    shared: ClassVar[tuple[str, ...]] = ("lags", "frequencies")

    lags: Array
    frequencies: Array
    intercept: Array
    ar: Array
    seasonal: Array
    inputs: Array
    root: Array
    floor: Array
    sigma: Array
    df: Array
    rows: Array
    log: Array
    least: Array
    effects: Effects
    share: Array
    smoothers: Smoothers
    replaced: Replaced
    horizon: Array
    widening: Array

    @staticmethod
    def of_lags(lags: Array, ar: Array, inputs: Array, frequencies: Array, **others: Any) -> "Equations":
        """Autoregressions in their series' own units, with no more than these and the `others` of their fields."""
        (count, _, width), waves = inputs.shape, 2 * len(frequencies)
        zeros, ones, none = np.zeros(count), np.ones(count), np.zeros(0, np.int64)
        fields: dict[str, Any] = {
            **dict.fromkeys(("intercept", "floor", "sigma", "share"), zeros),
            **dict.fromkeys(("df", "rows", "least", "widening"), ones),
            **dict.fromkeys(("root", "log"), np.zeros(count, bool)),
            "seasonal": np.zeros((count, waves)),
            "effects": Effects.none(count, width, waves),
            "smoothers": Smoothers.idle(count),
            "replaced": Replaced.of(count, none, none, none),
            "horizon": np.ones(count, np.int64),
        }
        return Equations(lags=lags, ar=ar, inputs=inputs, frequencies=frequencies, **fields | others)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """They may differ in their lags and frequencies."""
        lags = np.unique(np.concatenate([part.lags for part in parts]))
        frequencies = np.array(list(dict.fromkeys(f for part in parts for f in part.frequencies.tolist())))
        return super().joined([part._widened(lags, frequencies) for part in parts])

    def _widened(self, lags: Array, frequencies: Array) -> Self:
        same_wave = np.kron(self.frequencies[:, None] == frequencies, np.eye(2))
        effects = replace(self.effects, annual=self.effects.annual @ same_wave)
        ar, seasonal = self.ar @ (self.lags[:, None] == lags), self.seasonal @ same_wave
        return replace(self, lags=lags, frequencies=frequencies, ar=ar, seasonal=seasonal, effects=effects)

    def __len__(self) -> int:
        return len(self.intercept)

    @property
    def reach(self) -> int:
        """How many past steps the lags need."""
        return int(self.lags.max(initial=1))

    @property
    def has_base(self) -> Array:
        """Which equations have both effects and a past, so that their lags are not those of the series itself."""
        return np.asarray((self.effects.parameters > 0) & (self.ar.any(axis=1) | (self.share > 0)))

    def among_inputs(self, used: Array) -> Self:
        """The same equations for more inputs, among which theirs are those that are `used`."""
        e, places = self.effects, np.eye(len(used), dtype=bool)[used]
        parts = {name: getattr(e, name) @ places for name in ("logged", "centres", "straight", "curved")}
        return replace(self, inputs=self.inputs @ places, effects=replace(e, **parts))

    def without_unused_lags(self) -> Self:
        used = self.ar.any(axis=0)
        return replace(self, lags=self.lags[used], ar=self.ar[:, used])

    def are_sound(self, count: int, inputs: int) -> bool:
        """Whether equations from outside have the shapes and the kinds of numbers that so many of them need."""
        if self.lags.ndim != 1 or self.frequencies.ndim != 1 or self.smoothers.first_profile.ndim != 2:
            return False
        e, s, r, waves = self.effects, self.smoothers, self.replaced, 2 * len(self.frequencies)
        rates, width = (s.level_rate, s.trend_rate, s.profile_rate, s.damping), s.first_profile.shape[1]
        single = self.intercept, self.floor, self.sigma, self.df, self.rows, self.share, self.widening, self.least
        expected = [
            ("f", (), (*single, *rates, s.first_trend)),
            ("b", (), (self.root, self.log)),
            ("i", (), (self.horizon, s.period, r.count)),
            ("f", (len(self.lags),), (self.ar,)),
            ("f", (waves,), (self.seasonal, e.annual)),
            ("f", (2, inputs), (self.inputs, e.straight, e.curved)),
            ("f", (inputs,), (e.centres,)),
            ("b", (inputs,), (e.logged,)),
            ("f", (width,), (s.first_profile,)),
            ("i", r.values.shape[-1:], (r.ticks,)),
            ("f", r.ticks.shape[-1:], (r.values,)),
        ]
        return (
            all((a.dtype.kind, a.shape) == (kind, (count, *shape)) for kind, shape, some in expected for a in some)
            and (self.lags.dtype.kind, self.frequencies.dtype.kind) == ("i", "f")
            and bool(((s.period >= 1) & (s.period <= width) & (r.count >= 0) & (r.count <= r.ticks.shape[1])).all())
        )

    def in_own_units(self, fitted: Array, owners: Array) -> Array:
        """Values of z, each from the equation that `owners` names, as values of the series."""
        bounded = np.maximum(fitted, self.floor[owners])
        result = np.where(self.root[owners], bounded * bounded, bounded)
        return (
            np.where(self.log[owners], np.exp(np.minimum(fitted, _LARGEST_LOG)), result) if self.log.any() else result
        )

    def base(self, windows: Windows) -> Array:
        """Of a window for each equation."""
        values = self.replaced.put_in(windows)
        z = on_scale(np.where(self.log[:, None] & (values <= 0), self.least[:, None], values), self.root, self.log)
        return z - self.effects.total(windows.inputs, windows.ticks, self.frequencies)

    def past(self, panel: Panel, owners: Array, starts: Array, origins: Array, first: Array, carry: bool) -> Past:
        """Before each origin, a position in the panel, by the equation that `owners` names.

        Its series begins at `starts`, and its first forecast is for the tick `first`. With `carry`, a missing value is
        taken to be the one before it.
        """
        own, windows, runs, steps = self._runs(panel, owners, starts, origins, 0)
        base, inputs = own.base(windows), windows.inputs.transpose(0, 2, 1)
        smoothed = own.smoothers.follow(base, windows.ticks, runs, steps, first)[1]
        base, inputs = (carried(part) if carry else part for part in (base, inputs))
        return Past(history(base, runs, steps, self.reach), inputs[runs, :, steps - 1], smoothed)

    def one_step(self, panel: Panel, owners: Array, starts: Array, positions: Array) -> Forecast:
        """The forecasts of those positions, which have their values, each from the true steps before it."""
        own, windows, runs, steps = self._runs(panel, owners, starts, positions, 1)
        base = own.base(windows)
        expected = own.smoothers.follow(base, windows.ticks, runs[:0], steps[:0], steps[:0])[0]
        effects = own.effects.total(windows.inputs, windows.ticks, self.frequencies)
        centre = (own.fitted(windows, base, expected) + effects)[runs, steps, None]
        drift = np.sqrt(_DRIFT_WEIGHT / self.rows[owners, None])
        spread = self.sigma[owners, None] * np.sqrt(1 + drift**2)
        return Forecast(centre, spread, self.df[owners, None], np.ones(centre.shape), drift)

    def fitted(self, windows: Windows, base: Array, expected: Array) -> Array:
        """Each step of the base, from the steps before it and what the smoother `expected` of it."""
        known, share = self._known(windows.inputs, windows.ticks), self.share[:, None]
        return np.asarray(known + lag_sum(base, self.lags, self.ar) + np.where(share > 0, share * expected, 0))

    def _runs(
        self, panel: Panel, owners: Array, starts: Array, positions: Array, more: int
    ) -> tuple[Self, Windows, Array, Array]:
        """Windows that reach up to the positions and so many `more` steps, with their equations; and the window and the
        step of each position. A long series is cut into overlapping ones, which are then smoothed all at once.
        """
        size = np.maximum(memory(self.smoothers.period[owners]), self.reach + 1)
        begins = starts + np.maximum((positions - starts) // size - 1, 0) * size
        _, leaders, runs = np.unique(owners * len(panel.values) + begins, return_index=True, return_inverse=True)
        stops = begins[leaders] + 1
        np.maximum.at(stops, runs, positions + more)
        windows = panel.windows(begins[leaders], stops)
        return self[owners[leaders]], windows, runs, windows.values.shape[1] - (stops[runs] - positions)

    def ahead(self, past: Past, inputs: Array, ticks: Array, bounded: bool = True) -> Forecast:
        """Recursive forecasts for the steps at `ticks`, which have those `inputs`: a row of each for each equation."""
        centre = self.centres(past, inputs, ticks)
        if not bounded:
            return Forecast(centre, *np.full((4, 1, 1), np.nan))
        response = self.response(ticks.shape[1])
        # Errors add up through the response. So does the error in the intercept, which is repeated at every step.
        drift = response.cumsum(axis=1) * np.sqrt(_DRIFT_WEIGHT / self.rows[:, None])
        variance = np.maximum.accumulate((response**2).cumsum(axis=1) + drift**2, axis=1)
        progress = np.minimum(np.log1p(np.arange(ticks.shape[1])) / np.log(np.maximum(self.horizon / 2, 2))[:, None], 1)
        spread = self.sigma[:, None] * np.sqrt(variance) * self.widening[:, None] ** progress
        return Forecast(centre, np.maximum.accumulate(spread, axis=1), self.df[:, None], response, drift)

    def centres(self, past: Past, inputs: Array, ticks: Array) -> Array:
        """The forecasts alone."""
        # The step before the first goes in front, for the inputs' lags.
        inputs, longer = np.concatenate([past.inputs[:, None], inputs], axis=1), np.hstack([ticks[:, :1], ticks])
        base = self._follow(past.base, past.smoothed, self._known(inputs, longer)[:, 1:], ticks - ticks[:, :1])
        return np.asarray(base + self.effects.total(inputs, longer, self.frequencies)[:, 1:])

    def _known(self, inputs: Array, ticks: Array) -> Array:
        """The terms of the base that owe nothing to its past. An input whose coefficient is 0 may be missing."""
        inputs = self.effects.read(inputs)
        known = self.intercept[:, None] + wave_sum(ticks, self.frequencies, self.seasonal)
        for lag, at in zip(*np.nonzero(self.inputs.any(axis=0)), strict=True):
            slopes = self.inputs[:, lag, at, None]
            known += np.where(slopes == 0, 0, slopes * lagged(inputs[..., at], int(lag)))
        return np.asarray(known)

    def response(self, horizon: int) -> Array:
        """What one unit of error at the first step does to each step."""
        count, impulses = len(self), np.zeros((len(self), horizon))
        impulses[:, 0] = 1
        still = Smoothed(np.zeros(count), np.zeros(count), np.zeros((count, min(horizon, self.smoothers.period.max()))))
        return self._follow(np.zeros((count, self.reach)), still, impulses, np.arange(horizon)[None])

    def _follow(self, before: Array, smoothed: Smoothed, known: Array, offsets: Array) -> Array:
        """The base, step by step. `offsets` are the steps' ticks, counted from the first's."""
        reach, s, smooths = before.shape[1], self.smoothers, self.share.any()
        used = self.ar.any(axis=0)
        lags, ar = self.lags[used], np.ascontiguousarray(self.ar[:, used].T)
        path = np.concatenate([np.nan_to_num(before).T, known.T])
        if (missing := np.isnan(before)).any():
            for lag, own in zip(lags.tolist(), ar, strict=True):
                needed = (missing[:, reach - lag :] & (own != 0)[:, None]).T[: known.shape[1]]
                path[reach : reach + len(needed)][needed] = np.nan
        level, trend, profile = smoothed.level, smoothed.trend, smoothed.profile.flatten()
        places = (offsets % s.period[:, None] + smoothed.profile.shape[1] * np.arange(len(self))[:, None]).T
        for step, value in enumerate(path[reach:]):
            value += np.einsum("lp,lp->p", ar, path[reach + step - lags])
            if smooths:
                level, seasonal = level + trend, profile[places[step]]
                value += self.share * (level + seasonal)
                error = value - level - seasonal
                level, trend = level + s.level_rate * error, s.damping * trend + s.trend_rate * error
                profile[places[step]] = seasonal + s.profile_rate * error
        return np.ascontiguousarray(path[reach:].T)


def history(base: Array, series: Array, steps: Array, reach: int) -> Array:
    """The `reach` values of those series before those steps."""
    places = steps[:, None] + np.arange(-reach, 0)
    return np.where(places >= 0, base[series[:, None], np.maximum(places, 0)], np.nan)
