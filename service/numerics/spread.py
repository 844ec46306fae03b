"""How the errors' spread varies with the prediction, so that an interval holds for small ones as for large."""

from dataclasses import dataclass
from functools import partial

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
        """The spread of errors of these sizes, whose multiples have a mean square of 1; None if it seems constant."""
        return Spread.of_groups(predicted[None], sizes[None], np.ones((1, len(sizes)), bool)).get(0)

    @staticmethod
    def of_groups(predicted: Array, sizes: Array, real: Array) -> dict[int, "Spread"]:
        """The same by group, from groups × rows, of which those that are not `real` are padding.

        It follows the log of the mean size in bins of the predictions, less what the bins' own noise accounts for.
        """
        count, sizes = real.sum(axis=1, keepdims=True), np.where(real, sizes, 0)
        wanted = np.minimum(count // _BIN_ROWS, np.sqrt(count).astype(int) // 2).clip(1, _MOST_BINS)
        if (most := int(wanted.max())) == 1:
            return {}
        cuts = np.minimum((count - 1) * np.arange(1, most) // wanted, count - 1)
        edges = np.take_along_axis(np.sort(np.where(real, predicted, np.inf)), cuts, axis=1)
        bins = most * np.arange(len(count))[:, None] + sum(predicted > edge[:, None] for edge in edges.T)
        rows, totals, heights = (
            np.bincount(bins[real], each, len(count) * most).reshape(-1, most)
            for each in (None, sizes[real], predicted[real])
        )
        total, filled = partial(np.sum, axis=1, keepdims=True), np.count_nonzero(rows, axis=1, keepdims=True)
        means = np.maximum(totals / rows.clip(1), _LEAST_SHARE * total(totals) / count).clip(1e-300)
        noise = total(real * (sizes / means.take(bins) - 1) ** 2) / (count - filled).clip(1) + 1e-12
        logs, ranks = np.log(means), rows.cumsum(axis=1) - rows / 2 - count / 2
        logs -= total(rows * logs) / count
        trend = ranks * total(rows * ranks * logs) / total(rows * ranks**2).clip(1)
        kept = sum(
            part * (1 - evidence * noise / total(rows * part**2).clip(1e-100)).clip(0)
            for part, evidence in ((trend, _TREND_EVIDENCE), (logs - trend, _BEND_EVIDENCE * (filled - 2).clip(1)))
        )
        knots, multiples, used = heights / rows.clip(1), np.exp(kept), rows > 0
        return {
            at: Spread._through(knots[at, used[at]], multiples[at, used[at]], predicted[at, real[at]])
            for at in np.flatnonzero(np.any(kept, axis=1) & (filled[:, 0] > 1) & totals.any(axis=1)).tolist()
        }

    @staticmethod
    def _through(knots: Array, multiples: Array, predicted: Array) -> "Spread":
        # The outer bins' own rows lie on both sides of their means. A rise goes on over those, and a fall does not.
        ends, slopes = np.array([predicted.min(), predicted.max()]), (np.diff(multiples) / np.diff(knots))[[0, -1]]
        outer = np.clip(
            multiples[[0, -1]] + slopes * (ends - knots[[0, -1]]), multiples[[0, -1]], 3 * multiples[[0, -1]]
        )
        found = Spread(np.concatenate([ends[:1], knots, ends[1:]]), np.concatenate([outer[:1], multiples, outer[1:]]))
        return Spread(found.knots, found.multiples / np.sqrt(np.mean(found(predicted) ** 2)))

    def is_sound(self) -> bool:
        shaped = self.knots.ndim == 1 and self.knots.shape == self.multiples.shape and len(self.knots) > 0
        real = self.knots.dtype == self.multiples.dtype == float
        return shaped and real and bool(np.isfinite([self.knots, self.multiples]).all() and self.multiples.min() > 0)
