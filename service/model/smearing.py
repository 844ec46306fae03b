"""The way from a median to a mean, under a transformed target. Taking the fit back through a log gives the median."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.features.transforms import LOG_BASES
from service.model.checks import Checks, is_array
from service.numerics.arrays import Array


class Correction(NamedTuple):
    """For each group, and last for a new one: a mean is `scale` times the median, plus `shift`."""

    scale: Array
    shift: Array
    spread: Array
    """The variance on the fitted scale that, times the squared slope of the way back, is a row's own."""
    doubt: Array
    """The variance that estimating `scale` adds to the intercept's."""
    df: Array
    """Of `spread`, which under heavy tails rests on a few large rows."""


@dataclass(frozen=True)
class Smearing:
    """Sums over each group's training rows, of their targets and medians. They add up over partitions and updates."""

    sums: Array
    """`terms` × groups."""

    @staticmethod
    def terms(function: str, actual: Array, median: Array, residuals: Array) -> list[Array]:
        """What each row adds to the sums."""
        if function == "log1p":
            actual, median = actual + 1, median + 1
        ratio = np.exp(residuals * LOG_BASES.get(function, 0))
        return [
            np.ones(len(ratio)),
            residuals**2,
            ratio,
            ratio**2,
            ratio**4,
            actual,
            median,
            actual**2,
            actual * median,
            median**2,
        ]

    def checks(self, size: int) -> Checks:
        yield "smearing", is_array(self.sums, (len(self.terms("log", *np.ones((3, 1)))), size), "f")

    def correction(self, function: str, pooled: Array | None) -> Correction:
        """Duan's smearing factor, the mean ratio of a target to its median.

        That assumes errors of one size. Where it misses the training total by more than a standard error, they are
        not, and the factor that meets the total takes its place.

        `pooled` groups come with the variances of their fits. They share the factor that meets the total, as their own
        would undo the shrinkage, and the mean of one that is less well known lies further above its median.
        """
        total = self.sums.sum(axis=1, keepdims=True)
        sums = np.hstack([self.sums if pooled is None else np.broadcast_to(total, self.sums.shape), total])
        rows = np.maximum(sums[0], 1)
        variance, duan, ratios, fourths, actual, median, actuals, products, medians = sums[1:] / rows
        if function not in LOG_BASES:
            return Correction(np.ones(len(rows)), actual - median, variance, np.zeros(len(rows)), rows)
        with np.errstate(all="ignore"):
            matched = actual / median
            missed = (actuals - 2 * matched * products + matched**2 * medians).clip(0)
            alike = ~((actual - duan * median) ** 2 > missed / rows) & (pooled is None)
            scale, base = np.where(alike, duan, matched), LOG_BASES[function]
            if pooled is not None:
                growths = np.exp(np.nan_to_num(pooled) * base**2 / 2)
                scale = scale * growths / np.average(growths[:-1], weights=self.sums[0])
            spread = np.where(alike, ratios / duan**2 - 1, missed / (matched**2 * medians)).clip(0) / base**2
            of_total = np.where(alike, spread, missed / (actual * base) ** 2)
            df = 2 * rows * ratios**2 / fourths  # Satterthwaite's, for a mean of squares.
        return Correction(scale, (scale - 1) * (function == "log1p"), spread, (of_total - variance).clip(0) / rows, df)


def normal_correction(function: str, variance: Array, rows: Array) -> Correction:
    """The correction for normal errors of this variance, for a model that has no `Smearing`."""
    variance, rows = np.append(variance, np.nansum(variance * rows) / np.nansum(rows)), np.append(rows, np.nansum(rows))
    if function not in LOG_BASES:
        return Correction(np.ones(len(rows)), variance, variance, np.zeros(len(rows)), rows)
    base = LOG_BASES[function]
    scale = np.exp(variance * base**2 / 2)
    spread, doubt = (scale**2 - 1) / base**2, (variance * base) ** 2 / (2 * rows)
    return Correction(scale, (scale - 1) * (function == "log1p"), spread, doubt, rows)
