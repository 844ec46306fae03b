"""The scale on which a series is fitted: its own units, their square root or their logarithm."""

import numpy as np

from service.numerics.arrays import Array
from service.numerics.timeseries.panel import are_rare, lagged, mean_present, recency

# What each scale must gain over the series' own units, in -2 log likelihood. AIC asks 2 of any parameter. A logarithm
# must gain more, since a wrong one compounds.
_EVIDENCE = np.array([0.0, 2.0, 6.0])
# Growth over the horizon, as a logarithm, below which compounding it can do little harm.
_SLIGHT_GROWTH = 0.12
# Faster growth is compounded only if its mean is this many standard deviations above none.
_STEADY = 6.0
# Counts and exponential amounts come out above this; rainfall and bulk orders below.
_CLEARLY_NEARER = 0.85


def on_scale(values: Array, root: Array, log: Array) -> Array:
    """Of series × steps."""
    scaled = values.copy()
    scaled[root] = np.sqrt(np.maximum(values[root], 0))
    scaled[log] = np.log(values[log])
    return scaled


def every_scale(values: Array) -> Array:
    """series × 3 × steps, in Box and Cox's units, in which the errors of the three scales compare.

    A series that is not positive has its own units three times.
    """
    positive = np.nanmin(values, axis=1, keepdims=True) > 0
    logs = np.log(np.where(positive, values, 1))
    logs -= mean_present(logs)[:, None]
    relative = np.exp(logs)
    scaled = np.stack([relative, 2 * np.sqrt(relative), logs], axis=1)
    return np.where(positive[..., None], scaled, values[:, None])


def best_scale(variances: Array, rows: Array) -> tuple[Array, Array]:
    """Which series take the root and which the logarithm, given the error variance on `every_scale`."""
    best = (rows[:, None] * np.log(variances + 1e-24) + _EVIDENCE).argmin(axis=1)
    return best == 1, best == 2


def scale_by_changes(values: Array, difference: int, horizon: int) -> tuple[Array, Array]:
    """The scale on which a series' changes are most even. Fast growth seldom lasts, so the root takes the logarithm's
    place unless the growth is steady and, of late, compounding it has forecast better.
    """
    scaled = every_scale(values)
    changes = scaled - lagged(scaled, difference)
    drift = mean_present(changes)
    variances = mean_present((changes - drift[..., None]) ** 2)
    # The units suit all the steps, and a change is between two of those that remain.
    positive = np.nanmin(values, axis=1) > 0
    size = mean_present(scaled[:, 2] + lagged(scaled[:, 2], difference)) / 2 * positive
    root, log = best_scale(variances * np.exp(size[:, None] * np.arange(3)), np.isfinite(changes[:, 0]).sum(axis=1))

    repeats = max(round(horizon / difference), 1)
    _, roots, logs = (lagged(scaled[log], repeats * difference) + repeats * drift[log, :, None]).transpose(1, 0, 2)
    forecasts = np.stack([(roots / 2) ** 2, np.exp(np.minimum(logs, 300))])
    by_root, by_log = mean_present(np.abs(forecasts - scaled[log, 0]), recency(values[log], 0.1))
    growth, spread = drift[log, 2], np.sqrt(variances[log, 2])
    compounds = log.copy()
    compounds[log] = (repeats * growth < _SLIGHT_GROWTH) | ((growth > _STEADY * spread) & (by_log < by_root))
    return root | (log & ~compounds) | _is_skewed_from_zero(values), compounds


def _is_skewed_from_zero(values: Array) -> Array:
    """Of a series with some zeros, which has no likelihood to compare: whether a few large values so raise its mean
    that the mean of its roots is a clearly nearer forecast. Rare sales keep their mean.
    """
    skewed: Array = (np.nanmin(values, axis=1) == 0) & ~are_rare(values)
    own = values[skewed]
    typical = np.stack([mean_present(own), mean_present(np.sqrt(own)) ** 2])
    by_mean, by_root = mean_present(np.abs(own - typical[..., None]))
    skewed[skewed] = by_root < _CLEARLY_NEARER * by_mean
    return skewed
