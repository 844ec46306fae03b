"""Chooses an additive model's family and link, by how well each predicts rows that it leaves out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.families import Family, Gamma, Gaussian, NegativeBinomial, Poisson, Tweedie
from service.numerics.smoothing.fit import SmoothFit

# Whole numbers larger than this are prices or weights, sooner than counts.
_LARGEST_USUAL_COUNT = 1_000
# Amounts whose variance grows about as their mean does. A power of 1 is for counts alone.
_GENTLE_POWER = 1.1
# Errors this close to the least are as good, and the spread of the residuals decides between them.
_AS_GOOD = 1.01
# A steeper variance attends less to the large targets, which make most of the error, so it must gain this much.
_PLAINLY_LIKELIER = 15.0


@dataclass(frozen=True)
class _Trial:
    """A family's fit, and its predictions of rows left out."""

    fit: SmoothFit
    means: Array

    def misfit(self, rows: Block, floor: float, family: Family | None = None) -> float:
        """Minus the normal log likelihood of the residuals, if they vary as its own family says, or as another."""
        variances = (family or self.fit.family).variance(np.maximum(self.means, floor))
        squares = weighted((rows.y - self.means) ** 2 / variances, rows.weights).sum()
        return float(len(variances) * np.log(squares) + np.log(variances).sum()) / 2


def best_family(fit: Callable[[Family, SmoothFit | None], SmoothFit], rows: Block, lowest: float) -> SmoothFit:
    """The best of the fits that suit a target whose least value is `lowest`. Each may start from an earlier one."""
    y, weights = rows.y, rows.weights

    def trial(family: Family, start: SmoothFit | None = None) -> _Trial:
        found = fit(family, start)
        return _Trial(found, family.link.inverse(found.left_out(rows)).clip(y.min(), y.max()))

    if lowest < 0 or y.min() == y.max():
        return fit(Gaussian(), None)
    counts = bool((y == np.rint(y)).all()) and np.median(y) <= _LARGEST_USUAL_COUNT
    trials = [first := trial(Poisson() if counts else Tweedie(parameter=_GENTLE_POWER))]
    # An offset stands for an exposure, which multiplies.
    if rows.offset is None:
        trials.append(trial(Gaussian()))
    floor = float(np.quantile(y, 0.02) + 0.05 * y.mean())
    scale = np.maximum(np.mean([each.means for each in trials], axis=0), floor)

    def error(each: _Trial) -> float:
        return float(weighted((y - each.means) ** 2 / scale, weights).sum())

    least = min(map(error, trials))
    best = min((each for each in trials if error(each) <= _AS_GOOD * least), key=lambda each: each.misfit(rows, floor))
    steeper = _steeper(first, rows, counts, lowest) if error(first) <= _AS_GOOD * least else None
    if steeper and best.misfit(rows, floor) - first.misfit(rows, floor, steeper) > _PLAINLY_LIKELIER:
        other = trial(steeper, first.fit)
        return other.fit if error(other) <= _AS_GOOD * least else best.fit
    return best.fit


def _steeper(first: _Trial, rows: Block, counts: bool, lowest: float) -> Family | None:
    """A family under the same link whose variance grows faster with the mean."""
    if not counts:
        return Gamma() if lowest > 0 else Tweedie()
    if first.fit.posterior.dispersion < 1.2:
        return None
    means = np.maximum(first.means, 1e-9)
    excess = float(np.sum((rows.y - means) ** 2 / means - 1) / means.sum())
    return NegativeBinomial(parameter=1 / excess) if excess > 0 else None
