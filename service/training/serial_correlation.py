"""The warning that a fit's errors follow each other, in a table that has dates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from service.evaluation.predictions import Predicted, predictions_of
from service.model.fitted import FittedModel
from service.model.results import GroupWarning, MetricColumns
from service.numerics.arrays import Array
from service.rows.passes import Passes
from service.rows.selection import Filter, select_for
from service.rows.series.tables import read_columns
from service.tabular.table import Partition, Table
from service.training.fit_warnings import by_figure

# The first rows are evidence enough: about so many cells of each group, and so many rows in all.
_CELLS_A_GROUP, _FEWEST_ROWS, _MOST_ROWS = 1 << 18, 2_000, 1 << 20
# Below this, standard errors are too small by less than a third.
_MOST_CORRELATION = 0.3


def assumes_independence(train: MetricColumns, options: Any, is_mixed: bool) -> Array:
    """Which groups have standard errors that take the rows for independent.

    They are those of least squares, a family, or a mixed model, as smooths and pooled groups are.
    """
    if is_mixed and "rss" in train:
        return np.isfinite(train["rss"])
    of_family = "rss" in train and "dispersion" in train and not getattr(options, "is_sandwich", True)
    return np.isfinite(train.get("df_residual" if of_family else "f_statistic", np.nan))


def about_order(
    model: FittedModel,
    checked: Array,
    dates: list[str],
    training: Sequence[Filter],
    table: Table,
    passes: Passes,
    advice: Callable[[str], str],
) -> Iterator[GroupWarning]:
    """The warning for each of the `checked` groups, by the first of the `dates` that shows it. It ends in that
    date's `advice`.
    """
    size = len(model.groups)
    count = min(size * max(_CELLS_A_GROUP // max(model.encoder.width, 8), _FEWEST_ROWS), _MOST_ROWS)
    first = replace(table, partitions=[partition for partition in table.partitions if partition.first_row < count])
    selection = select_for(model, table).where(*training, partial(_before, count)).lenient()
    parts = predictions_of(model, selection, first, passes, bounded=False).map(_residuals)
    positions, groups, residuals = map(np.concatenate, zip(*parts, strict=True))
    order = groups.astype(np.min_scalar_type(size)).argsort(stable=True)
    positions, groups, residuals = positions[order], groups[order], residuals[order]
    follows, rows = groups[1:] == groups[:-1], np.bincount(groups, minlength=size)
    for name, days in zip(dates, read_columns(first, dates), strict=True):
        ordered = residuals[_by_date(days[positions], groups, follows, size)]
        products = np.bincount(groups[1:], ordered[1:] * ordered[:-1] * follows, size)
        correlations = products / np.bincount(groups, ordered**2, size)
        found = checked & (correlations > np.maximum(_MOST_CORRELATION, 4 / np.sqrt(rows)))
        yield from by_figure(found, "autocorrelated_errors", partial(_message, advice, name), correlations)
        checked = checked & ~found


def _message(advice: Callable[[str], str], date: str, correlation: float) -> str:
    return (
        f"Each row's error follows the one before (correlation {correlation:.2f}), so the standard errors are too "
        f"small and intervals will not hold later.{advice(date)}"
    )


def _by_date(days: Array, groups: Array, follows: Array, size: int) -> Array | slice:
    """The order of each group's rows by date. Several series side by side repeat their dates, and keep theirs."""
    if not (follows & (days[1:] < days[:-1])).any():
        return slice(None)
    order = np.lexsort((days, groups))
    repeats = np.bincount(groups[1:], follows & (np.diff(days[order]) == 0), size) > 0
    return np.where(repeats[groups], np.arange(len(order)), order)


def _before(count: int, partition: Partition) -> Array:
    return np.arange(partition.first_row, partition.first_row + partition.rows) < count


def _residuals(rows: Predicted) -> tuple[Array, Array, Array]:
    residuals = np.zeros(0) if rows.residuals is None else rows.residuals
    return rows.positions, rows.groups, residuals if rows.weights is None else residuals * np.sqrt(rows.weights)
