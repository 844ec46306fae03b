"""Sequential tests of whether a model's errors have changed. They give one answer however the rows are batched.

Each row's loss is capped and scaled into [0, 1], so that no tail of the errors can raise an alarm alone. After every
row, the latest rows, in windows of several lengths, are set against a baseline by a quasi-binomial likelihood ratio.
The baseline is a sample too: the fit's own rows, joined by the stream's first. So a small fit needs more evidence.
Where errors follow each other, `inflation` rows count as one.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from service.numerics.arrays import Array
from service.numerics.error_pattern import ErrorPattern

WARM_UP_ROWS = 50
"""Where the fit gives no usual loss, this many rows set it."""
CALM_ROWS = 100
"""An alarm ends once this many rows have passed since its last sign, and look as usual."""

_WINDOWS = np.array([8, 12, 16, 20, 30, 45, 70, 100, 150, 200])[:, None]
LONGEST_WINDOW = int(_WINDOWS.max())
# Later rows stay out of the baseline, or it would follow a slow drift.
_LEARNED_ROWS = 300
# No baseline counts for more, so a change too slight to matter is never significant.
_SUREST_ROWS = 200
_CAP = 3.5
# Log likelihood ratios, set by simulation. Noise in the baseline gets one chance to mislead, and noise in a window a
# new one with every row. A small fit's estimate has longer tails than its rows alone suggest.
_BASELINE_THRESHOLD, _SMALL_FIT_THRESHOLD, _WINDOW_THRESHOLD = 2.2, 90, 15
_CALM_THRESHOLD = 1.0
# In standard errors, set by simulation. A long window gets fewer fresh chances to mislead than a short one.
_BIAS_THRESHOLD, _BIAS_RELIEF, _SMALL_FIT_BIAS = 5.05, 0.4, 25
_SHORT_SIDE_RELIEF = 0.45
# On the short side of a skewed mean, no more skew than this is relied on.
_LEAST_SKEW = -0.1
_SHORTEST_BIAS_WINDOW, _SUREST_MEAN_ROWS = 16, 1_000


def _no_rows() -> Array:
    return np.zeros(0, np.float32)


@dataclass(frozen=True)
class Baseline:
    """What a fit says about the loss of a new row."""

    mean: float
    rows: float
    """How many rows' worth of evidence that rests on."""
    cap: float
    """A larger loss counts as this."""
    dispersion: float = 0.0
    """The variance of the scaled loss over the most that its mean allows, if it is known."""

    @staticmethod
    def of_errors(mean: float, rows: float) -> "Baseline":
        """For the absolute errors of a regression."""
        mean = max(mean, 1e-300)
        return Baseline(mean, rows, _CAP * mean)

    @staticmethod
    def of_sample(losses: Array, cap: float | None = None) -> "Baseline":
        """The `cap` follows from the losses unless it is given."""
        tamed = np.minimum(losses, np.quantile(losses, 0.95))
        cap = cap or Baseline.of_errors(float(tamed.mean()), 0).cap
        scaled = np.minimum(losses, cap) / cap
        mean = float(scaled.mean())
        return Baseline(mean * cap, len(losses), cap, float(scaled.var()) / max(mean * (1 - mean), 1e-9))


@dataclass(frozen=True)
class LossTest:
    """Whether the losses have grown."""

    baseline: Baseline | None
    """None until the warm-up is over."""
    seen: int = 0
    first: Array = field(default_factory=_no_rows)
    """The scaled losses that have joined the baseline; in the warm-up, the losses so far."""
    latest: Array = field(default_factory=_no_rows)
    last_sign: int | None = None
    """During an alarm, the last row at which the test rejected."""

    @property
    def alarmed(self) -> bool:
        return self.last_sign is not None

    def after(self, losses: Array, inflation: float = 1.0) -> "LossTest":
        """The `inflation` is that of the errors. Their sizes follow each other less than they do."""
        if self.baseline is None:
            losses = np.append(self.first, losses)
            if len(losses) < WARM_UP_ROWS:
                return replace(self, first=losses)
            return LossTest(Baseline.of_sample(losses[:WARM_UP_ROWS])).after(losses[WARM_UP_ROWS:], inflation)
        if not len(losses):
            return self
        scaled = (np.minimum(losses, self.baseline.cap) / self.baseline.cap).astype(np.float32)
        stream, times = np.append(self.latest, scaled), self.seen + np.arange(1, len(scaled) + 1)
        means, counts = _window_means(stream, len(scaled))
        learning = len(self.first) == self.seen
        first = np.append(self.first, scaled)[:_LEARNED_ROWS] if learning else self.first
        evidence = partial(self._evidence, max((inflation + 1 / inflation) / 2, 0.7 * inflation))
        ratios, excess = evidence(first, means, counts, times)
        if learning and (excess > 0).any():
            # From the first alarm on, the rows that raised it must not pass for usual.
            at = int((excess > 0).any(axis=0).argmax())
            first = first[: max(times[at] - 2 * counts[excess[:, at].argmax(), at], 0)]
            later = np.s_[:, at + 1 :]
            ratios[later], excess[later] = evidence(first, means[later], counts[later], times[at + 1 :])
        last_sign = _last_sign(self.last_sign, ratios, excess, times)
        return LossTest(self.baseline, int(times[-1]), first, stream[-LONGEST_WINDOW:], last_sign)

    def _evidence(
        self, inflation: float, first: Array, means: Array, counts: Array, times: Array
    ) -> tuple[Array, Array]:
        """windows × times: the log likelihood ratio of a rise, and how far it is past its threshold."""
        assert self.baseline
        prior, mean = min(self.baseline.rows, _SUREST_ROWS * inflation), min(self.baseline.mean / self.baseline.cap, 1)
        square = mean * mean + max(self.baseline.dispersion, _least_dispersion(mean)) * mean * (1 - mean)
        learned = np.minimum(times - counts, len(first))
        sums, squares = (np.append(0, np.cumsum(part, dtype=float))[learned] for part in (first, first * first))
        rows = prior + learned
        usual = ((prior * mean + sums) / rows).clip(1e-9, 1 - 1e-9)
        dispersion = ((prior * square + squares) / rows - usual**2) / (usual * (1 - usual))
        rows, worth = np.minimum(_worth(rows, inflation), _SUREST_ROWS), _worth(counts, inflation)
        pooled = (rows * usual + worth * means) / (rows + worth)
        ratios = worth * _divergence(means, pooled) + rows * _divergence(usual, pooled)
        ratios *= (means > usual) / np.maximum(dispersion, _least_dispersion(usual))
        return ratios, _excess(ratios, rows, counts, worth)


@dataclass(frozen=True)
class BiasTest:
    """Whether the errors have come to lean one way. Counts that fall to zero do so without growing."""

    usual: ErrorPattern
    seen: int = 0
    latest: Array = field(default_factory=_no_rows)
    """The errors, clipped, in standard deviations from their usual mean."""
    last_sign: int | None = None
    is_above: bool = False
    """Whether the last sign was of targets above their predictions."""

    @property
    def alarmed(self) -> bool:
        return self.last_sign is not None

    def after(self, errors: Array, inflation: float) -> "BiasTest":
        if not len(errors):
            return self
        usual, times = self.usual, self.seen + np.arange(1, len(errors) + 1)
        scores = ((errors.clip(-usual.clip, usual.clip) - usual.mean) / usual.spread).astype(np.float32)
        stream = np.append(self.latest, scores)
        means, counts = _window_means(stream, len(errors))
        rows, worth = min(float(_worth(usual.rows, inflation)), _SUREST_MEAN_ROWS), _worth(counts, inflation)
        variance = 1 / worth + 1 / rows
        # Wilson and Hilferty's cube root makes a skewed mean normal.
        z, skew = means / np.sqrt(variance), usual.skew * (1 / worth**2 - 1 / rows**2) / variance**1.5
        skew = np.maximum(skew * np.sign(z), _LEAST_SKEW) + 1e-9
        z = np.maximum(6 / skew * (np.cbrt(1 + skew * np.abs(z) / 2) - 1) + skew / 6, 0)
        # The spread of skewed errors, such as those of rare counts, rests on the few that are large.
        doubt = _SMALL_FIT_BIAS * (1 + usual.skew**2) / rows
        thresholds = _BIAS_THRESHOLD - _BIAS_RELIEF * np.log(counts / _SHORTEST_BIAS_WINDOW) + doubt
        # A lean to the long side makes errors grow, which the loss test sees too. The short side has this test alone.
        thresholds += _SHORT_SIDE_RELIEF * np.sign(means * usual.skew) * np.clip(2 * abs(usual.skew) - 0.6, 0, 1)
        excess = np.where(counts < _SHORTEST_BIAS_WINDOW, -np.inf, z - thresholds)
        signs, is_above = np.flatnonzero((excess > 0).any(axis=0)), self.is_above
        if len(signs):
            is_above = bool(means[excess[:, signs[-1]].argmax(), signs[-1]] > 0)
        last_sign = _last_sign(self.last_sign, z * z / 2, excess, times)
        return BiasTest(usual, int(times[-1]), stream[-LONGEST_WINDOW:], last_sign, is_above)


@dataclass(frozen=True)
class CalibrationTest:
    """Whether an event, such as a class, happens as often as the model says."""

    rows: float
    """The rows' worth of evidence behind the model's chances."""
    seen: int = 0
    events: Array = field(default_factory=_no_rows)
    chances: Array = field(default_factory=_no_rows)
    last_sign: int | None = None

    @property
    def alarmed(self) -> bool:
        return self.last_sign is not None

    def after(self, events: Array, chances: Array, inflation: float = 1.0) -> "CalibrationTest":
        new = len(events)
        if not new:
            return self
        events = np.append(self.events, events.astype(np.float32))
        chances = np.append(self.chances, chances.astype(np.float32))
        (happened, counts), (expected, _), (variance, _) = (
            _window_means(stream, new) for stream in (events, chances, chances * (1 - chances))
        )
        rows, worth = min(float(_worth(self.rows, inflation)), _SUREST_ROWS), _worth(counts, inflation)
        pooled = (rows * expected + worth * happened) / (rows + worth)
        ratios = worth * _divergence(happened, pooled) + rows * _divergence(expected, pooled)
        # Chances near 0 and 1 leave less to luck than their mean does, but are not taken at their word.
        ratios /= (variance / np.maximum(expected * (1 - expected), 1e-9)).clip(0.6, 1)
        times = self.seen + np.arange(1, new + 1)
        last_sign = _last_sign(self.last_sign, ratios, _excess(ratios, rows, counts, worth), times)
        return CalibrationTest(
            self.rows, int(times[-1]), events[-LONGEST_WINDOW:], chances[-LONGEST_WINDOW:], last_sign
        )


def _window_means(stream: Array, new: int) -> tuple[Array, Array]:
    """windows × the last `new` rows: the mean of the window that ends there, and its rows."""
    sums, ends = np.append(0, np.cumsum(stream, dtype=float)), np.arange(len(stream) - new, len(stream)) + 1
    counts = np.minimum(_WINDOWS, ends)
    return (sums[ends] - sums[ends - counts]) / counts, counts


def _worth(rows: Array | float, inflation: float) -> Array:
    """How many independent rows so many in a run are worth."""
    return np.asarray(1 + (rows - 1) / inflation)


def _least_dispersion(mean: Array | float) -> Array | float:
    """About that of normal errors at their usual mean, and near a coin's where losses are rare and large."""
    return 1 / (1 + 12 * mean)


def _divergence(share: Array, chance: Array) -> Array:
    """Kullback and Leibler's, between two coins."""
    share, chance = share.clip(1e-9, 1 - 1e-9), chance.clip(1e-9, 1 - 1e-9)
    result: Array = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    return result


def _excess(ratios: Array, rows: Array | float, counts: Array, worth: Array) -> Array:
    of_baseline = _BASELINE_THRESHOLD + _SMALL_FIT_THRESHOLD / np.maximum(rows, 10)
    thresholds = (worth * of_baseline + rows * _WINDOW_THRESHOLD) / (rows + worth)
    return np.where(counts < _WINDOWS.min(), -np.inf, ratios - thresholds)


def _last_sign(before: int | None, ratios: Array, excess: Array, times: Array) -> int | None:
    signs = times[(excess > 0).any(axis=0)]
    last = int(signs[-1]) if len(signs) else before
    if last is None:
        return None
    calm = ratios[_WINDOWS[:, 0] == CALM_ROWS][0] < _CALM_THRESHOLD
    return None if (calm & (times >= last + CALM_ROWS)).any() else last
