"""The figures that follow from a fit's errors, for one fit or many. The groups are the last axis of every array."""

from functools import partial

import numpy as np
import scipy

from service.evaluation.scores import Scores
from service.features.spec import ModelSpec
from service.model.report import FIGURES
from service.model.results import MetricColumns
from service.numerics.arrays import Array
from service.numerics.inference import critical_values, p_values
from service.rows.passes import in_threads


def exact_fits(columns: MetricColumns, df: Array, target_ranges: Array, spec: ModelSpec) -> Array:
    """Which least-squares fits leave only rounding, so that no test on their residuals means anything."""
    size, r2 = np.abs(target_ranges).max(axis=0) if spec.is_plain_target else 1, columns["r2"]
    return np.asarray((r2 > 1 - 1e-12) & ((r2 >= 1) | (columns["rmse"] <= 1e-14 * size)) & (df > 0))


def least_squares_metrics(
    scores: Scores, count: Array, rank: Array, intercept: bool, untested: Array, classical: bool
) -> MetricColumns:
    """R's figures for a least-squares fit of `rank` parameters, with `count` rows to go by.

    The `untested` fits get no F, AIC or BIC, and only `classical` standard errors have an F.
    """
    rows, rss, total = scores.sums["rows"], scores.sums["squares"], scores.total(intercept)
    df, total = np.where(count > rank, count - rank, np.nan), np.where(total > 0, total, np.nan)
    tested = np.where(np.isfinite(total + df) & (rss > 0) & ~untested, rss, np.nan)
    deviance = rows * (np.log(2 * np.pi * tested / rows) + 1) - scores.sums["log_weights"]
    columns = {
        "df_residual": np.maximum(count - rank, 0),
        "sigma": np.sqrt(rss / df),
        "adjusted_r2": 1 - rss / total * (count - intercept) / df,
        **information_criteria(deviance, rank + 1, rows),
    }
    if classical:
        slopes = np.where(rank > intercept, rank - intercept, np.nan)
        statistic = np.maximum(total - rss, 0) / slopes / (tested / df)
        columns |= {"f_statistic": statistic, "f_p_value": scipy.special.fdtrc(slopes, df, statistic)}
    return columns


def information_criteria(deviance: Array | float, parameters: Array | float, rows: Array) -> MetricColumns:
    """AIC and BIC, from -2 log likelihood."""
    return {"aic": deviance + 2 * parameters * np.ones_like(rows), "bic": deviance + np.log(rows) * parameters}


def coefficient_figures(estimates: Array, errors: Array | None, df: Array | None, exact: Array | None = None) -> Array:
    """`FIGURES` × terms × groups. `df` is infinite for normal tests, and None where no distribution holds."""
    figures = np.full((len(FIGURES), *estimates.shape), np.nan, estimates.dtype)
    figures[0] = estimates
    if errors is None:
        return figures
    figures[1] = errors = np.where(np.isnan(estimates), np.nan, errors)
    if estimates.dtype.kind != "c":
        # In an exact fit these would be ratios of rounding errors.
        figures[2] = statistics = estimates / np.where((errors > 0) & (exact is None or ~exact), errors, np.nan)
        if df is not None:
            margins, tests = critical_values(0.95, df) * errors, partial(p_values, df=df)
            # Student's distribution is slow, and many groups' are worth the threads.
            figures[3] = list(in_threads(tests, statistics)) if len(df) > 1_000 else tests(statistics)
            figures[4], figures[5] = estimates - margins, estimates + margins
    return figures
