"""How the errors' spread varies with the prediction, so that an interval holds for small ones as for large."""

import math
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array

# A bin's mean error is known to about a quarter from this many rows, and past a dozen bins the curve gains little.
_BIN_ROWS, _MOST_BINS = 12, 12
# A trend or a bend is kept as far as it exceeds this multiple of its own noise, which is chance one time in twenty.
_TREND_EVIDENCE, _BEND_EVIDENCE = 3.0, 2.0
# No bin counts as less than this share of the usual error, or a few exact rows would shut its intervals.
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Spread:
    """A multiple of the usual error, as a function of the prediction: straight between knots, and level beyond."""

    knots: Array
    multiples: Array

    def __call__(self, predicted: Array) -> Array:
        return np.asarray(np.interp(predicted, self.knots, self.multiples))

    @staticmethod
    def of(predicted: Array, sizes: Array) -> "Spread | None":
        """The spread of errors of these sizes, whose multiples have a mean square of 1; None if it seems constant.

        It follows the log of the mean size in bins of the predictions, less what the bins' own noise accounts for.
        """
        count = min(len(sizes) // _BIN_ROWS, math.isqrt(len(sizes)) // 2, _MOST_BINS)
        edges = np.unique(np.quantile(predicted, np.arange(1, count) / count)) if count > 1 else predicted[:0]
        bins = np.unique(edges.searchsorted(predicted), return_inverse=True)[1]
        if bins.max(initial=0) == 0 or not sizes.any():
            return None
        rows = np.bincount(bins)
        means = np.maximum(np.bincount(bins, sizes) / rows, _LEAST_SHARE * sizes.mean())
        noise = np.mean((sizes / means[bins] - 1) ** 2) * len(sizes) / (len(sizes) - len(rows)) + 1e-12
        logs, ranks = np.log(means), rows.cumsum() - rows / 2
        logs, ranks = logs - np.average(logs, weights=rows), ranks - len(sizes) / 2
        trend = ranks * ((rows * ranks) @ logs / (rows @ ranks**2))
        bend = logs - trend
        kept = trend * max(1 - _TREND_EVIDENCE * noise / max(rows @ trend**2, 1e-300), 0)
        kept += bend * max(1 - _BEND_EVIDENCE * noise * max(len(rows) - 2, 1) / max(rows @ bend**2, 1e-300), 0)
        if not kept.any():
            return None
        knots, multiples = np.bincount(bins, predicted) / rows, np.exp(kept)
        # The outer bins' own rows lie on both sides of their means. A rise goes on over those, and a fall does not.
        ends, slopes = np.array([predicted.min(), predicted.max()]), (np.diff(multiples) / np.diff(knots))[[0, -1]]
        outer = np.clip(
            multiples[[0, -1]] + slopes * (ends - knots[[0, -1]]), multiples[[0, -1]], 3 * multiples[[0, -1]]
        )
        found = Spread(np.r_[ends[0], knots, ends[1]], np.r_[outer[0], multiples, outer[1]])
        return Spread(found.knots, found.multiples / np.sqrt(np.mean(found(predicted) ** 2)))

    def is_sound(self) -> bool:
        shaped = self.knots.ndim == 1 and self.knots.shape == self.multiples.shape and len(self.knots) > 0
        real = self.knots.dtype == self.multiples.dtype == float
        return shaped and real and bool(np.isfinite([self.knots, self.multiples]).all() and self.multiples.min() > 0)
