"""The test that a smooth is zero everywhere, after Wood (2013), "On p-values for smooth components of an extended
generalized additive model".

A Wald test would count the directions that the penalty has all but removed. This one keeps only as many as the smooth
has degrees of freedom, the last of them in part.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from service.numerics.arrays import Array
from service.numerics.smoothing.fit import SmoothFit


class SmoothTest(NamedTuple):
    """What is known of one smooth as a whole."""

    edf: float
    """Its effective degrees of freedom."""
    df: float
    """Those of its test."""
    statistic: float
    """A χ², or an F where the dispersion is estimated."""
    p_value: float


def smooth_tests(fit: SmoothFit, df_residual: float | None, centred: bool) -> list[SmoothTest]:
    """With `centred`, each is tested about its mean: a category's levels also span the constant, the first column."""
    found, tests = fit.posterior, []
    whitened = found.inverse.T @ found.inverse
    # The diagonal of 2F - F², where F takes unpenalised estimates to the penalised ones.
    freedom = 1 - found.held * (whitened**2 @ found.held)
    for span in fit.columns.spans:
        own = slice(*found.active.searchsorted([span.start, span.stop]))
        columns, scales = found.active[own], found.scales[own]
        edf = max(float(found.freedom[span].sum()), 0.0)
        if not len(columns):
            tests.append(SmoothTest(0.0, 0.0, 0.0, 1.0))
            continue
        covariance = whitened[own, own] * np.outer(scales, scales) * found.dispersion
        rank = float(np.clip(freedom[own].sum(), 1, len(columns)))
        gram, sums = fit.gram[np.ix_(columns, columns)], fit.gram[0, columns]
        if centred:
            gram -= np.outer(sums, sums / fit.gram[0, 0])
        tests.append(SmoothTest(edf, *_test(found.coefficients[columns], covariance, gram, rank, df_residual)))
    return tests


def _test(estimates: Array, covariance: Array, gram: Array, rank: float, df: float | None) -> tuple[float, ...]:
    sizes, axes = np.linalg.eigh(gram)
    to_rows = (axes * np.sqrt(sizes.clip(0))).T
    variances, directions = np.linalg.eigh(to_rows @ covariance @ to_rows.T)
    usable = variances > 1e-13 * variances[-1]
    scores = ((to_rows @ estimates @ directions)[usable] / np.sqrt(variances[usable]))[::-1]
    rank = min(rank, len(scores))
    if not rank:
        return 0.0, 0.0, 1.0
    whole, part = int(rank), rank % 1
    statistic, cross = float(scores[:whole] @ scores[:whole]), 0.0
    if part:
        statistic += part * scores[whole] ** 2
        cross = math.sqrt(2 * part * (1 - part)) * scores[whole - 1] * scores[whole]
    # Under the null it has the mean and the variance of a χ² of `rank` degrees. The directions' signs are arbitrary.
    both = np.array([statistic + cross, statistic - cross]).clip(0)
    p_values = scipy.special.chdtrc(rank, both) if df is None else scipy.special.fdtrc(rank, df, both / rank)
    return rank, statistic if df is None else statistic / rank, float(p_values.mean())
