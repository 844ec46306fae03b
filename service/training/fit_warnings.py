"""What a user should know about a fit, or about each of many. The groups are the last axis of every array."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress

import numpy as np

from service.errors import Notice, listed, quoted
from service.features.encoder import Encoder
from service.model.report import Importance
from service.model.results import GroupWarning, MetricColumns
from service.numerics.arrays import Array
from service.rows.selection import Selection, Skipped

_TOTAL_GAP = 0.05
# Fewer rows are often told apart by chance.
_FEWEST_TOLD_APART = 100


def about_skipped(selection: Selection, skipped: Skipped, gappy_keys: Sequence[str] = ()) -> Iterator[Notice]:
    if skipped.missing:
        features = [b for b in selection.features if selection.missing != "impute" and not b.feature.is_open]
        names = [b.column for b in (*features, selection.target, selection.weights) if b and b.gaps]
        sparse = listed(dict.fromkeys([*names, *(c.column for c in selection.codings.every if c.gaps), *gappy_keys]))
        yield Notice("rows_dropped", f"{_count_rows(skipped.missing)} left out for a missing value in {sparse}.")
    if skipped.weightless:
        yield Notice("zero_weights", f"{_count_rows(skipped.weightless)} left out for a weight of zero.")


def about_constants(encoder: Encoder, features: Array, terms: Array) -> Iterator[GroupWarning]:
    """The warnings about the `features` that never vary, and the `terms` that have no estimate for that reason."""
    for at in np.flatnonzero(features.any(axis=1) & encoder.spec.intercept):
        message = f"{quoted(encoder.schema.names[at])} is constant, so it explains nothing."
        yield from in_groups(features[at], "constant_term", message)
    for at in np.flatnonzero(terms.any(axis=1)):
        message = f"{quoted(encoder.spec.names[at])} has no estimate: it is constant in the training rows."
        yield from in_groups(terms[at], "constant_term", message)


def about_metrics(target: str, columns: MetricColumns) -> Iterator[GroupWarning]:
    if "df_residual" in columns:
        message = (
            "There are no more rows than terms, so the fit passes through every row and says nothing of its own "
            "accuracy. Add rows, or use ridge."
        )
        yield from in_groups(columns["df_residual"] == 0, "no_residual_freedom", message)
    if "r2" in columns:
        constant = np.isnan(columns["r2"]) & np.isfinite(columns["rss"])
        yield from in_groups(constant, "constant_target", f"The target {quoted(target)} is constant: R² is undefined.")


def about_total(excess: Array) -> Iterator[GroupWarning]:
    """The warning about a family whose fitted total is far from the actual one, as by `Scores.excess`."""

    def message(share: float) -> str:
        return (
            f"The fitted values add up to {abs(share):.0%} {'more' if share > 0 else 'less'} than the target does, so "
            "sums of predictions will be off too. A term may be missing. `poisson` always meets the total, and an "
            "exposure may do better as the `weights` of a rate, such as I(cost / years), than as an offset."
        )

    return by_figure(np.abs(excess) > _TOTAL_GAP, "total_mismatch", message, excess)


def about_leaks(
    encoder: Encoder, exact: Array, slopes: Array, intercepts: Array, deviations: Array
) -> Iterator[GroupWarning]:
    """The warning about the `exact` fits that a few of the features make, or where they simply add up to the target.

    `slopes` are of the terms after the constant. `deviations` are those terms' and, last, the target's.
    """
    groups = np.flatnonzero(exact)
    slopes, deviations = np.abs(slopes[:, groups]), deviations[:, groups]
    matters = slopes * deviations[:-1] > 1e-8 * deviations[-1]
    is_sum = (np.isclose(slopes, 1) | ~matters).all(axis=0) & (np.abs(intercepts[groups]) < 1e-8 * deviations[-1])
    used = encoder.by_feature(np.vstack([np.zeros(len(groups)), matters])) > 0
    suspect = used.any(axis=1) & (is_sum | ~used.all(axis=1))
    patterns, places = np.unique(used[suspect], axis=0, return_inverse=True)
    for place, pattern in enumerate(patterns):
        yield _leak(encoder, compress(encoder.schema.names, pattern), groups[suspect][places == place])


def about_smooth_leaks(encoder: Encoder, columns: MetricColumns, ranked: Sequence[Importance]) -> list[GroupWarning]:
    """The same for a fit of smooths, whose shrinkage leaves a trace of error even where it is exact."""
    is_exact, least = "r2" in columns and columns["r2"].item() > 1 - 1e-10, 1e-5
    if "auc" in columns:  # Two classes that are told apart in every row.
        is_exact, least = columns["auc"].item() == 1 and columns["rows"].item() >= _FEWEST_TOLD_APART, 0.1
    used = [entry.feature for entry in ranked if entry.importance > least * ranked[0].importance]
    return [_leak(encoder, used, np.zeros(1, np.intp))] if is_exact and 0 < len(used) < len(ranked) else []


def _leak(encoder: Encoder, features: Iterable[str], groups: Array) -> GroupWarning:
    message = (
        f"The target {quoted(encoder.schema.target.name)} is exactly a function of {listed(features)}. If that is "
        "only known once the target is, leave it out with `exclude`."
    )
    return GroupWarning("target_leak", message, groups)


def of_one_fit(notices: Iterable[Notice]) -> list[GroupWarning]:
    return [GroupWarning(notice.code, notice.message, np.zeros(1, np.intp)) for notice in notices]


def by_figure(having: Array, code: str, message: Callable[[float], str], figures: Array) -> Iterator[GroupWarning]:
    """The warnings of the groups `having` one, whose message states each one's figure."""
    alike = defaultdict[str, list[int]](list)
    for group in np.flatnonzero(having).tolist():
        alike[message(figures.item(group))].append(group)
    return (GroupWarning(code, text, np.array(groups)) for text, groups in alike.items())


def in_groups(having: Array, code: str, message: str) -> list[GroupWarning]:
    return [GroupWarning(code, message, np.flatnonzero(having))] if having.any() else []


def _count_rows(count: int) -> str:
    return "1 row was" if count == 1 else f"{count:,} rows were"
