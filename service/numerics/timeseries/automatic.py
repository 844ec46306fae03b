"""Chooses each series' equation for a horizon, and how wide its intervals are.

Odd rows are set aside, a scale is chosen and the effects of the inputs are taken out. What is left gets a weighted mean
of an autoregression, a smoother and, in a long season, its last cycle, which are wrong in different ways. Simpler
equations take its place where they do as well over the horizon: a plain regression on lags and inputs, or the seasonal
naive forecast.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.calendars.calendar import Cycles
from service.numerics.timeseries.autoregression import fit_autoregressions, optimism
from service.numerics.timeseries.effects import Effects, fit_effects
from service.numerics.timeseries.equation import Equations, Replaced
from service.numerics.timeseries.panel import Panel, Windows, are_rare, carried, lagged, mean_present
from service.numerics.timeseries.plans import Plan, plans_for
from service.numerics.timeseries.scales import on_scale, scale_by_changes
from service.numerics.timeseries.smoothing import LONG_SEASON, fit_smoothers
from service.numerics.timeseries.stacked import Stacked
from service.numerics.timeseries.trials import HORIZONS, Trials
from service.numerics.timeseries.unusual import unusual_values

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

LONGEST_WINDOW = 100_000
# Enough series at once that a step of the smoother is worth a call.
_BATCH_STEPS, _BATCH_SERIES = 180_000, 1024
_USUAL_HORIZONS = {1: 6, 4: 8, 5: 20, 6: 24, 7: 28, 26: 13, 52: 13}
# The smoother's shares that are tried. One within this of none or all is taken to be that, for a shorter equation.
_SHARES, _SLIGHT_SHARE = np.array([0, 0.5, 1]), 0.08
_SMOOTHER_PARAMETERS = 3
# With this share of zeros and no season, lags and trends fit only noise, and a smoothed mean stands alone.
_INTERMITTENT = 1 / 3
# A plain regression is easier to read, and is kept unless its squared error is larger by more than this.
_PLAIN_MARGIN = 1.1
# An error counts less by e for each half of the series that follows it, or sooner for each 40 steps or two cycles.
_SPREAD_STEPS, _SPREAD_CYCLES = 40, 2
# The widening is what the trials show, shrunk as if so many more horizons had shown none.
_WIDENING_DOUBT, _MOST_WIDENING = 1.5, 5
# What each horizon of the trials tells of the spread at its end, in degrees of freedom.
_DF_A_HORIZON = 2
# A handful of rows can agree by chance, so a short series' error is at least this share of its size.
_SHORT_SPREAD = 0.1


def usual_horizon(cycles: Cycles) -> int:
    """How far ahead people plan at this spacing: a week of hours, four weeks of days, a year of months."""
    return cycles.week or _USUAL_HORIZONS.get(cycles.season, cycles.season)


def fewest_rows(inputs: Array) -> Array:
    """How many steps, each with the one before it, the smallest equation needs."""
    return inputs + 3


def fit_equations(
    panel: Panel, starts: Array, stops: Array, cycles: Cycles, horizon: int, each: Mapper = map
) -> Equations:
    """An equation for each window of the panel, from that window alone. `each` may spread the batches over threads."""
    starts = np.maximum(starts, stops - LONGEST_WINDOW)
    # An input that is zero throughout a window, such as a level that its series lacks, costs it no parameter.
    width = panel.inputs.shape[1]
    counts = np.vstack([np.zeros(width, int), (np.nan_to_num(panel.inputs) != 0).cumsum(axis=0)])
    is_used = (counts[stops] > counts[starts]) | (np.arange(width) >= width - panel.holidays)
    patterns, kinds = np.unique(is_used, axis=0, return_inverse=True)
    batches: list[tuple[Array, Plan, Array]] = []
    for kind, used in enumerate(patterns):
        some, inputs = np.flatnonzero(kinds == kind), int(used.sum()) - panel.holidays
        for plan, windows in plans_for(panel, starts[some], stops[some], cycles, inputs):
            batches += [(used, plan, batch) for batch in _batches(some[windows], stops - starts)]

    def fit(work: tuple[Array, Plan, Array]) -> Equations:
        used, plan, batch = work
        windows = panel.windows(starts[batch], stops[batch])
        values = np.where(np.isfinite(windows.inputs).all(axis=2), windows.values, np.nan)
        with np.errstate(all="ignore"):
            found = _fit(
                replace(windows, values=values, inputs=windows.inputs[..., used]), panel.holidays, plan, horizon
            )
        return found.among_inputs(used)

    places = np.argsort(np.concatenate([batch for *_, batch in batches]))
    return Equations.joined(list(each(fit, batches)))[places].without_unused_lags()


def simple_equations(panel: Panel, starts: Array, stops: Array) -> Equations:
    """For windows that are too short to choose from: the last value, with a wide interval."""
    values = panel.windows(np.maximum(starts, stops - LONGEST_WINDOW), stops).values
    (count, _), rows = values.shape, np.isfinite(values).sum(axis=1).clip(1).astype(np.float64)
    changes = np.where(np.isfinite(values), values - lagged(carried(values), 1), np.nan)
    size = mean_present(np.abs(values))
    return Equations.of_lags(
        lags=np.array([1]),
        frequencies=np.zeros(0),
        ar=np.ones((count, 1)),
        inputs=np.zeros((count, 2, panel.inputs.shape[1])),
        floor=np.where((values < 0).any(axis=1), -np.inf, 0),
        sigma=np.maximum(np.sqrt(mean_present(changes**2)), np.where(size > 0, _SHORT_SPREAD * size, 1)),
        df=np.maximum(rows - 1, 2),
        rows=rows,
    )


def _batches(windows: Array, lengths: Array) -> Iterator[Array]:
    """Windows of like length."""
    windows = windows[np.argsort(-lengths[windows], kind="stable")]
    while len(windows):
        size = int(np.clip(_BATCH_STEPS // lengths[windows[0]], 1, _BATCH_SERIES))
        yield windows[:size]
        windows = windows[size:]


@dataclass(frozen=True)
class _Candidate(Stacked):
    """Equations, with the parameters that each is worth and its errors: over the horizon, and one step ahead."""

    equations: Equations
    parameters: Array
    misses: Array
    residuals: Array

    @staticmethod
    def tried(trials: Trials, equations: Equations, base: Array, parameters: Array) -> "_Candidate":
        return _Candidate(equations, parameters, trials.misses(equations, base), trials.residuals(equations, base))


def _fit(windows: Windows, holidays: int, plan: Plan, horizon: int) -> Equations:
    count, _, width = windows.inputs.shape
    series, steps, expected = unusual_values(windows, plan.cycles)
    replaced = Replaced.of(count, series, windows.ticks[series, steps], expected)
    windows = replace(windows, values=replaced.put_in(windows))
    scale = None if width > holidays else scale_by_changes(windows.values, plan.searches[-1].difference, horizon)
    effects, scale = fit_effects(windows, holidays, plan, scale)
    horizons = np.clip(np.isfinite(windows.values).sum(axis=1) // 3, 1, horizon)
    chosen, trials = _choose(
        replace(windows, values=on_scale(windows.values, *scale)), effects, holidays, plan, horizon, horizons
    )
    floor = np.where((windows.values < 0).any(axis=1) | scale[1], -np.inf, 0)
    equations = _with_spread(chosen, trials, max(plan.cycles, default=1))
    return replace(
        equations,
        root=scale[0],
        log=scale[1],
        least=np.nanmin(windows.values, axis=1) / 2,
        floor=floor,
        replaced=replaced,
        horizon=horizons,
    )


def _choose(
    windows: Windows, effects: Effects, holidays: int, plan: Plan, horizon: int, horizons: Array
) -> tuple[_Candidate, Trials]:
    """The `windows` are on the fitted scale."""
    z, ticks, inputs = windows.values, windows.ticks, effects.read(windows.inputs)
    (count, _, width), rows = inputs.shape, np.isfinite(z).sum(axis=1)
    is_holiday = np.arange(width) >= width - holidays

    def of_lags(ar: Array, **others: Array) -> Equations:
        ar, slopes = np.ones((count, 1)) * ar, np.zeros((count, 2, width))
        return Equations.of_lags(plan.lags, ar, slopes, plan.frequencies, rows=1.0 * rows, **others)

    def autoregressions(effects: Effects, used: Array) -> tuple[Equations, Array, Array]:
        """Of what those effects leave, with the inputs that are `used` as terms. Then that base, and the parameters."""
        base = z - effects.total(windows.inputs, ticks, plan.frequencies)
        found, parameters = fit_autoregressions(base, inputs[..., used], ticks, plan)
        return replace(found.among_inputs(used), effects=effects), base, parameters

    # A holiday that has yet to come has the common effect, which costs nothing more.
    unseen = (is_holiday & ~(inputs > 0).any(axis=1) & (effects.straight[:, 0] != 0)).sum(axis=1)
    lagging, base, parameters = autoregressions(effects, np.zeros(width, bool))
    rare = are_rare(z, _INTERMITTENT)
    smoothers = fit_smoothers(base, ticks, max(plan.cycles, default=1), horizons, rare)
    rare &= ~smoothers.has_profile
    trials = Trials.of(windows, base, smoothers, horizon, horizons)
    lagging, smoothing = replace(lagging, smoothers=smoothers), of_lags(0 * plan.lags, share=np.ones(count))
    share = np.where(rare, 1, _weight(trials, base, lagging, smoothing, _SHARES))
    mixed = _mixed(lagging, smoothing, share)
    if (cycle := plan.searches[-1].difference) >= LONG_SEASON:
        repeating = of_lags(_last_cycle(base, cycle, horizon, plan.lags))
        mixed = _mixed(mixed, repeating, _weight(trials, base, mixed, repeating, _SHARES[[0, -1]]) * ~rare)
    parameters = effects.parameters - unseen + (1 - share) * parameters + share * _SMOOTHER_PARAMETERS
    best = _Candidate.tried(trials, mixed, base, parameters)

    if width > holidays:
        none = Effects.none(count, width, 2 * len(plan.frequencies))
        kept = replace(none, logged=effects.logged, straight=effects.straight * is_holiday)
        found, base, parameters = autoregressions(kept, ~is_holiday)
        plain = _Candidate.tried(trials, found, base, kept.parameters - unseen + parameters)
        own, other = trials.losses(best.misses, plain.misses) * [optimism(it.parameters, rows) for it in (best, plain)]
        best = plain.where((other <= _PLAIN_MARGIN * own) & ~rare, best)
    for cycle in plan.cycles:
        naive = _Candidate.tried(trials, of_lags(plan.lags == cycle), z, np.zeros(count))
        own, other = trials.losses(best.misses, naive.misses)
        best = naive.where((other < own) & ~rare & np.isfinite(naive.residuals).any(axis=1), best)
    return best, trials


def _last_cycle(base: Array, cycle: int, horizon: int, lags: Array) -> Array:
    """The coefficients that repeat the last cycle, and let the latest departure from it fade.

    The pace is measured well into the horizon: from one step to the next, noise would make it seem far quicker.
    """
    departures, apart = base - lagged(base, cycle), max(horizon // 8, 1)
    earlier = lagged(departures, apart)
    lasting = mean_present(departures * earlier) / (mean_present(earlier**2, np.isfinite(departures)) + 1e-300)
    kept = lasting.clip(0, 1)[:, None] ** (1 / apart)
    return np.asarray((lags == cycle) + kept * (lags == 1) - kept * (lags == cycle + 1))


def _weight(trials: Trials, base: Array, first: Equations, second: Equations, tried: Array) -> Array:
    """The second equations' share of a mean: those that are `tried`, weighted by their errors over the horizon."""
    losses = trials.losses(*(trials.misses(_mixed(first, second, np.full(len(base), share)), base) for share in tried))
    weights = (losses.min(axis=0) / losses) ** np.sqrt(trials.worth)
    share = tried @ weights / weights.sum(axis=0)
    return np.asarray(np.where(np.abs(share - share.round()) < _SLIGHT_SHARE, share.round(), share))


def _mixed(first: Equations, second: Equations, weight: Array) -> Equations:
    """The weighted mean of two equations of one base. It has the first's effects and smoother."""
    means = {
        name: ((1 - weight) * getattr(first, name).T + weight * getattr(second, name).T).T
        for name in ("intercept", "ar", "seasonal", "share")
    }
    return replace(first, **means)


def _with_spread(chosen: _Candidate, trials: Trials, period: int) -> Equations:
    """Spread drifts, so later errors count more. It is widened where errors grew faster than the equation implies."""
    equations, errors = chosen.equations, chosen.residuals
    present = np.isfinite(errors)
    age = present[:, ::-1].cumsum(axis=1)[:, ::-1]
    weights = present * np.exp(-age / np.clip(age[:, :1] / 2, 0.5, max(_SPREAD_STEPS, _SPREAD_CYCLES * period)))
    weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
    variance = mean_present(errors**2, weights)
    df = (1 - chosen.parameters / equations.rows) / np.square(weights).sum(axis=1).clip(1e-300)

    implied = variance[:, None] * (equations.response(chosen.misses.shape[2]) ** 2).cumsum(axis=1)
    found = mean_present((chosen.misses**2 / np.where(implied > 0, implied, np.inf)[:, None]).reshape(len(df), -1))
    widening = np.sqrt(found).clip(1, _MOST_WIDENING) ** (trials.worth / (trials.worth + _WIDENING_DOUBT))
    # A short series has seen few whole horizons, so its far spread is known much less well than its near one.
    df, doubt = np.maximum(df, 1), np.maximum(1 / trials.worth - 1 / HORIZONS, 0) / _DF_A_HORIZON
    near, far = scipy.special.stdtrit([df, np.maximum(1 / (1 / df + doubt), np.minimum(df, 2))], 0.975)
    sigma = np.sqrt(variance * optimism(chosen.parameters, equations.rows))
    return replace(equations, sigma=sigma, df=df, widening=widening * far / near)
