"""The effects of what is known ahead: inputs, straight or curved, holidays and the time of year."""

from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.timeseries.candidates import dependent_columns, grams_of
from service.numerics.timeseries.panel import (
    Windows,
    carried,
    lagged,
    mean_present,
    standardised,
    wave_sum,
    waves,
)
from service.numerics.timeseries.plans import Plan
from service.numerics.timeseries.scales import best_scale, every_scale, on_scale
from service.numerics.timeseries.stacked import Stacked

# How much of an error may last into the next step.
_PERSISTENCES = np.array([0, 0.3, 0.6, 0.8, 0.95, 1])
# Allowing for errors that last learns what a change of an input does at once, but over a horizon its lasting effect
# matters too. So the terms are chosen with that allowance, and then fitted without it, unless errors last this well.
_WANDERING = 0.9
# Under a logarithm, a constant elasticity is the usual law. It stands unless BIC is strongly against it.
_ELASTICITY_FAVOUR = 6.0
# The time of year is so many broad waves, and finer ones that are shrunk.
_BROAD_WAVES = 4
# A wide prior on each effect, in ranges of the target. Without it, an input that moves almost as the line and the
# others do gets a huge effect that they cancel, until one day they do not.
_LARGEST_EFFECT = 3.0
_EXACT = 1e-9
# A penalty that leaves a term no coefficient.
_EXCLUDED = 1e30
_SHRINKING_ROUNDS = 3


@dataclass(frozen=True)
class Effects(Stacked):
    """Each series' effects. An input x is read as its logarithm where it is `logged`.

    `straight` has the coefficients of x, and `curved` those of (x - centre)², as series × 2 × inputs: at this step and
    at the one before. `annual` has those of the waves.
    """

    logged: Array
    centres: Array
    straight: Array
    curved: Array
    annual: Array

    @staticmethod
    def none(count: int, inputs: int, waves: int) -> "Effects":
        straight, curved = np.zeros((2, count, 2, inputs))
        return Effects(
            np.zeros((count, inputs), bool), np.zeros((count, inputs)), straight, curved, np.zeros((count, waves))
        )

    def read(self, inputs: Array) -> Array:
        """series × steps × inputs. A value that has no logarithm is missing."""
        if not self.logged.any():
            return inputs
        return np.where(self.logged[:, None], np.log(np.where(inputs > 0, inputs, np.nan)), inputs)

    def total(self, inputs: Array, ticks: Array, frequencies: Array) -> Array:
        """series × steps: the sum of the effects."""
        inputs, total = self.read(inputs), wave_sum(ticks, frequencies, self.annual)
        for step, at in zip(*np.nonzero(self.straight.any(axis=0)), strict=True):
            straight, curved = self.straight[:, step, at, None], self.curved[:, step, at, None]
            values = _before(inputs[..., at]) if step else inputs[..., at]
            effect = straight * values
            if curved.any():
                effect += curved * (values - self.centres[:, at, None]) ** 2
            effect[straight[:, 0] == 0] = 0
            total += effect
        return total

    @property
    def constant(self) -> Array:
        """What the squares leave when they are multiplied out."""
        return np.asarray((self.curved * self.centres[:, None] ** 2).sum(axis=(1, 2)))

    @property
    def parameters(self) -> Array:
        return np.asarray(
            ((self.straight != 0) * 1 + (self.curved != 0)).sum(axis=(1, 2)) + (self.annual != 0).sum(axis=1)
        )


def fit_effects(
    windows: Windows, holidays: int, plan: Plan, scale: tuple[Array, Array] | None
) -> tuple[Effects, tuple[Array, Array]]:
    """A regression on the inputs, a line and the season, whose errors may persist; and its scale, if none is given.

    Each input is a term. Its square or its logarithm, its lag and the time of year are terms where BIC says so. The
    holidays share one effect, and each one's departure from it is shrunk. So is what the last of their columns
    adds, which marks those on a weekend.
    """
    count, year = len(windows.values), plan.annual and round(1 / plan.frequencies[plan.annual[0] // 2])
    recurs = _recurs(windows.values, year) if year else np.zeros(count, bool)
    parts = [np.flatnonzero(recurs == some) for some in np.unique(recurs)]
    found = [
        _fit(windows[at], holidays, plan, plan.annual * int(recurs[at[0]]), scale and (scale[0][at], scale[1][at]))
        for at in parts
    ]
    places = np.concatenate(parts).argsort()
    root, log = np.hstack([own for _, own in found])[:, places]
    return Effects.joined([effects for effects, _ in found])[places], (root, log)


def _fit(
    windows: Windows, holidays: int, plan: Plan, annual: tuple[int, ...], scale: tuple[Array, Array] | None
) -> tuple[Effects, tuple[Array, Array]]:
    values, count, inputs = windows.values, len(windows.values), windows.inputs.shape[2] - holidays
    if scale and not annual and not windows.inputs.size:
        return Effects.none(count, 0, 2 * len(plan.frequencies)), scale
    given, days = np.split(np.ascontiguousarray(windows.inputs.transpose(0, 2, 1)), [inputs], axis=1)
    x, origin, unit = standardised(given)
    x[dependent_columns(x)] *= 0
    # A curve needs rows between the ends: a few would let it swing freely there.
    bends = ((np.abs(x - 0.5) < 0.35).sum(axis=2) >= np.maximum(8, windows.lengths[:, None] / 5))[..., None]
    # An input whose least value is under a fifth of its greatest might well reach zero, which has no logarithm.
    squares, has_log = (x - 0.5) ** 2 * bends, bends & (origin > unit / 4)
    logs, _, log_unit = standardised(np.log(np.where(has_log, given, 1)))
    line = np.arange(-values.shape[1], 0) / windows.lengths[:, None]
    used = max(plan.waves + annual, default=0) // 2 + 1
    seasonal = waves(windows.ticks, plan.frequencies[:used]).transpose(0, 2, 1)
    targets, _, sizes = standardised(every_scale(values) if scale is None else on_scale(values, *scale)[:, None])
    blocks = [
        np.concatenate([np.stack([np.ones_like(line), line], axis=1), seasonal[:, list(plan.waves)]], axis=1),
        *(part for now in (x, squares, logs) for part in (now, _before(now))),
        seasonal[:, list(annual)],
        days[:, :-1].sum(axis=1, keepdims=True)[:, :holidays],
        days[:, :-1],
        days[:, -1:],
    ]
    ends = np.cumsum([block.shape[1] for block in blocks])
    _, *forms, yearly, common, each, weekend = np.split(np.arange(ends[-1]), ends[:-1])
    straight, curved, logarithmic = np.reshape(forms, (3, 2, inputs))
    optional = np.r_[straight[1], curved[1], logarithmic.ravel()]
    grams, rows, best, persistence = _whitened([*blocks, targets], ends[-1], sizes[..., 0], optional)
    scale = scale or (best == 1, best == 2)

    fit, penalties = _Penalised(grams[persistence, np.arange(count)], rows), np.zeros((count, ends[-1]))
    penalties[:, np.r_[optional, curved[0], yearly]] = _EXCLUDED
    penalties[:, np.r_[common, each, weekend]] = 1
    broad, fine = np.split(yearly, [_BROAD_WAVES])
    if annual:
        penalties = fit.better(penalties, _freed(penalties, broad))
        penalties[:, fine] = np.maximum(penalties[:, broad[:1]], 1)
    can_log = has_log[..., 0].T & scale[1]
    for line_terms, curve_terms, log_terms, can in zip(straight.T, curved.T, logarithmic.T, can_log, strict=True):
        swapped = _freed(penalties, log_terms[:1])
        swapped[:, line_terms[0]] = _EXCLUDED
        bent = fit.better(penalties, _freed(penalties, curve_terms[:1]))
        penalties = np.where(can[:, None], fit.better(bent, swapped, _ELASTICITY_FAVOUR), bent)
        now = [line_terms[0], curve_terms[0], log_terms[0]]
        lagging = penalties.copy()
        lagging[:, [line_terms[1], curve_terms[1], log_terms[1]]] = penalties[:, now]
        penalties = fit.better(penalties, lagging)
    for _ in range(_SHRINKING_ROUNDS if holidays or annual else 0):
        penalties = fit.shrunk(penalties, (common, each, weekend, fine))
    if inputs:
        fit = _Penalised(
            grams[np.where(_PERSISTENCES[persistence] > _WANDERING, persistence, 0), np.arange(count)], rows
        )

    found = fit.solve(penalties)[0] * (penalties < _EXCLUDED) * standardised(on_scale(values, *scale))[2]
    origin, unit, log_unit = (part.transpose(0, 2, 1) for part in (origin, unit, log_unit))
    effects = Effects.none(count, inputs + holidays, 2 * len(plan.frequencies))
    effects.logged[:, :inputs] = penalties[:, logarithmic[0]] == 0
    effects.centres[:, :inputs] = (origin + unit / 2)[:, 0]
    effects.straight[..., :inputs] = found[:, straight] / unit + found[:, logarithmic] / log_unit
    effects.straight[:, 0, inputs:] = np.hstack([found[:, each] + found[:, common], found[:, weekend]])
    effects.curved[..., :inputs] = found[:, curved] / unit**2
    effects.annual[:, list(annual)] = found[:, yearly]
    return effects, scale


def _recurs(values: Array, year: int) -> Array:
    """Whether each series' rises and falls over two months are like those of a year before, by a standard error.

    A level that only wanders fits a wave or two as well, but does not repeat itself.
    """
    month = year // 13
    sums = np.nancumsum(carried(values) - mean_present(values)[:, None], axis=1)
    sums[np.isfinite(values).cumsum(axis=1) == 0] = np.nan
    months = sums - lagged(sums, month)
    moves = months - lagged(months, 2 * month)
    pairs = np.stack([moves, lagged(moves, year)])
    both = np.isfinite(pairs).all(axis=0)
    now, before = standardised(np.where(both, pairs, np.nan))[0]
    now, before = now - mean_present(now)[:, None], before - mean_present(before)[:, None]
    correlation = mean_present(now * before) / np.sqrt(mean_present(now**2) * mean_present(before**2) + 1e-30)
    result: Array = correlation * np.sqrt(both.sum(axis=1) / (2 * month)) > 1
    return result


def _before(now: Array) -> Array:
    """The step before's values. Where one is missing, the step's own stands in."""
    before = lagged(now, 1)
    return np.where(np.isnan(before), now, before)


def _freed(penalties: Array, terms: Array) -> Array:
    freed = penalties.copy()
    freed[:, terms] = 0
    return freed


def _whitened(blocks: list[Array], terms: int, sizes: Array, optional: Array) -> tuple[Array, Array, Array, Array]:
    """For each persistence, the cross-products of the terms and the best target, each less that share of its last
    value. Then their rows, and which target and which persistence fit best without the `optional` terms.
    """
    series, width = np.arange(len(sizes)), terms + sizes.shape[1]

    def columns(some: slice) -> Array:
        return np.concatenate([block[some, :, at] for at in (np.s_[1:], np.s_[:-1]) for block in blocks], axis=1)

    both, rows = grams_of(columns, len(series), 2 * blocks[0].shape[2])
    now, cross, before = both[:, :width, :width], both[:, :width, width:], both[:, width:, width:]
    share = _PERSISTENCES[:, None, None, None]
    grams = now - share * (cross + cross.transpose(0, 2, 1)) + share**2 * before
    diagonal = np.einsum("psii->psi", grams)
    diagonal += 1e-11 * np.einsum("sii->si", now) + 1e-12
    kept = np.setdiff1d(np.arange(terms), optional)
    products = grams[:, :, kept, terms:]
    rss = diagonal[..., terms:] - (products * np.linalg.solve(grams[:, :, kept[:, None], kept], products)).sum(axis=2)
    rss = np.maximum(rss, _EXACT * diagonal[0, :, terms:])
    best = np.zeros(len(series), np.int64)
    if width > terms + 1:
        root, log = best_scale(rss.min(axis=0) * sizes**2, rows - 2)
        best = root + 2 * log
    chosen = np.column_stack([np.tile(np.arange(terms), (len(series), 1)), terms + best])
    grams = grams[:, series[:, None, None], chosen[:, :, None], chosen[:, None]]
    variances = rss[:, series, best] / np.maximum(rows, 1)
    np.einsum("psii->psi", grams)[..., 1:-1] += variances[..., None] / _LARGEST_EFFECT**2
    return grams, rows, best, variances.argmin(axis=0)


@dataclass(frozen=True)
class _Penalised:
    """Ridge regressions of the Gram matrices' last column, with a penalty for each series and term."""

    gram: Array
    rows: Array

    def matrix(self, penalties: Array) -> Array:
        result: Array = self.gram[:, :-1, :-1] + penalties[:, None] * np.eye(penalties.shape[1])
        return result

    def solve(self, penalties: Array) -> tuple[Array, Array]:
        """The coefficients, and the sum of squares that is left."""
        coefficients = np.linalg.solve(self.matrix(penalties), self.gram[:, :-1, -1:])[..., 0]
        total = self.gram[:, -1, -1]
        return coefficients, np.maximum(total - (coefficients * self.gram[:, :-1, -1]).sum(axis=1), _EXACT * total)

    def better(self, penalties: Array, others: Array, favour: float = 0) -> Array:
        """The `others` for the series whose BIC they lower, or raise by less than `favour`."""
        terms, other_terms = ((part == 0).sum(axis=1) for part in (penalties, others))
        gain = np.maximum(self.rows - other_terms, 0) * np.log(self.solve(penalties)[1] / self.solve(others)[1])
        return np.where((gain + favour > (other_terms - terms) * np.log(self.rows).clip(2))[:, None], others, penalties)

    def shrunk(self, penalties: Array, blocks: tuple[Array, ...]) -> Array:
        """One of MacKay's steps towards each block's penalty: the errors' variance over that of its effects."""
        coefficients, rss = self.solve(penalties)
        learned = 1 - penalties * np.einsum("sii->si", np.linalg.inv(self.matrix(penalties)))
        variance = rss / np.maximum(self.rows - learned.sum(axis=1), 1)
        penalties = penalties.copy()
        for block in blocks:
            ratio = variance * learned[:, block].sum(axis=1) / (np.square(coefficients[:, block]).sum(axis=1) + 1e-30)
            penalties[:, block] = np.where(penalties[:, block] < _EXCLUDED, ratio.clip(1e-6, 1e6)[:, None], _EXCLUDED)
        return penalties
