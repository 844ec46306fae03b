"""Which pairs of variables are worth fitting, and which of those earn their place.

Both are asked of a pair's evidence: the log of how much likelier the target is with the pair than without.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array
from service.numerics.grids import Grid, Places
from service.numerics.smoothing.fit import SmoothFit
from service.numerics.smoothing.priors import Margin

# How many of a curve's directions, and of a category's, the screen looks along.
_CURVE_DIRECTIONS, _LEVEL_DIRECTIONS = 6, 30
# The prior variances that the screen tries, against the variance of a mean of all the rows.
_VARIANCES = (1, 4, 16, 64, 256, 1024)
# What taking the best of those adds to the evidence of a pair that does nothing.
_OPTIMISM = 0.7
_CERTAIN = 10.0
# About one useless pair in a hundred has the first evidence. Each real pair lowers that floor, to the second.
_FLOOR, _LOWEST_FLOOR, _FLOOR_STEP = 2.5, 0.5, 0.25
# Pairs of related features share their evidence, so once one has met the whole bar, this share of it will do.
_LENIENCE = 0.6


@dataclass(frozen=True)
class Screen:
    """Estimates the evidence of every pair at once, from the residuals, by two matrix products."""

    directions: Array
    """Those of every variable × rows."""
    variances: Array
    starts: Array
    """Each variable's first direction."""

    @staticmethod
    def of(places: Sequence[Places], margins: Sequence[Margin]) -> "Screen":
        counts = [_CURVE_DIRECTIONS if each.between else _LEVEL_DIRECTIONS for each in places]
        directions = [
            Grid(0, (each,)).times(side.directions[:, :count].T).astype(np.float32)
            for each, side, count in zip(places, margins, counts, strict=True)
        ]
        variances = np.concatenate([side.variances[:count] for side, count in zip(margins, counts, strict=True)])
        return Screen(np.concatenate(directions), variances, np.cumsum([0, *map(len, directions[:-1])]))

    def evidence(self, scores: Array, weights: Array) -> Array:
        """variables × variables, from each row's score over the root of the dispersion, and its working weight."""
        scores, weights = scores / np.sqrt(weights.mean()), weights / weights.mean()
        sums = (self.directions * scores.astype(np.float32)) @ self.directions.T
        # Half is what the family expects and half what the rows show, so that a few wild ones do not make a pair.
        squares = self.directions**2 * np.sqrt((weights + scores**2) / 2).astype(np.float32)
        information = squares @ squares.T + 1e-9
        strengths, tries = np.outer(self.variances, self.variances) * information / len(scores), []
        for variance in _VARIANCES:
            known = variance * strengths
            each = (sums**2 / information * known / (1 + known) - np.log1p(known)) / 2
            tries.append(np.add.reduceat(np.add.reduceat(each, self.starts, 0), self.starts, 1))
        best: Array = np.max(tries, axis=0)
        return best


def least_evidence(candidates: Array, kept: int) -> float:
    """The evidence at which a pair is as likely real as not, given how many of this table's pairs seem to be.

    Where few stand out it is the log of the number of candidates, so that the best of many useless ones stays out.
    """
    evidence = np.append(candidates, [_CERTAIN] * kept) - _OPTIMISM
    shares = np.geomspace(0.5 / len(evidence), 0.5, 30)
    likelihoods = np.logaddexp(np.log1p(-shares)[:, None], np.log(shares)[:, None] + evidence).sum(axis=1)
    share = shares[likelihoods.argmax()]
    floor = max(_FLOOR - _FLOOR_STEP * np.count_nonzero(evidence > _CERTAIN / 2), _LOWEST_FLOOR)
    return float(max(np.log((1 - share) / share) * (_LENIENCE if kept else 1), floor))


def earning(fit: SmoothFit, first: int, least: float, most: int) -> list[int]:
    """At most so many of a fit's smooths from `first` on, each with the `least` evidence beside all the others.

    The weakest goes first, and the rest are judged again without it: of two that say the same, one stays.
    """
    found, spans = fit.posterior, fit.columns.spans
    start = int(found.active.searchsorted(spans[first].start))
    owners = np.searchsorted([span.stop for span in spans], found.active[start:], "right")
    covariance = found.inverse[start:, start:].T @ found.inverse[start:, start:]
    means = (found.coefficients[found.active] / found.scales)[start:] / np.sqrt(found.dispersion)
    places = {smooth: np.flatnonzero(owners == smooth) for smooth in np.unique(owners).tolist()}

    def evidence(smooth: int) -> float:
        """The prior's density at zero over the posterior's, as Savage and Dickey found."""
        own = covariance[np.ix_(places[smooth], places[smooth])]
        return (
            float(np.linalg.slogdet(own)[1] + means[places[smooth]] @ np.linalg.solve(own, means[places[smooth]])) / 2
        )

    while places:
        weakest, smooth = min((evidence(smooth), smooth) for smooth in places)
        if weakest > least and len(places) <= most:
            break
        gone = places.pop(smooth)
        shares = np.linalg.solve(covariance[np.ix_(gone, gone)], covariance[gone]).T
        means, covariance = means - shares @ means[gone], covariance - shares @ covariance[gone]
    return list(places)
