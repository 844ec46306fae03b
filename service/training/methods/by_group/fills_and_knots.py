"""What each stacked group learns from its own rows before it has any terms: its fills, and then its knots."""

from dataclasses import replace
from functools import partial

import numpy as np

from service.features.group_splines import GroupSplines
from service.numerics.arrays import Array
from service.numerics.grouped import GroupTotals
from service.rows.passes import Passes
from service.tabular.table import Partition, Table
from service.training.methods.by_group.group_fits import GroupFits
from service.training.methods.by_group.tally import GroupRows
from service.training.methods.regression.preparation import MOST_KNOT_ROWS


def with_own_constants(
    rows: GroupRows, fits: GroupFits, old: Array, table: Table, passes: Passes
) -> tuple[GroupRows, Array]:
    """The reader with each group's constants, and the groups whose rows cannot give them.

    They are noted in `fits`, where the `old` groups have theirs already.
    """
    lacking = np.zeros(len(old), bool)
    if len(fits.fills):
        fills = _fills(rows, table, passes)
        lacking |= np.isnan(fills).any(axis=0)
        fits.fills = np.where(old, fits.fills, np.nan_to_num(fills))
        rows = replace(rows, fills=fits.fills)
    if fits.knots:
        parts = passes.map(partial(_arguments, rows, GroupSplines(rows.encoder, ())), table.partitions)
        groups, *arguments = map(np.concatenate, zip(*parts, strict=True))
        for knots, values in zip(fits.knots, arguments, strict=True):
            found, enough = _knots(groups, values, *knots.shape)
            lacking |= ~enough
            np.copyto(knots, found, where=enough & ~old)
        rows = replace(rows, splines=GroupSplines(rows.encoder, fits.knots))
    return rows, lacking & ~old


def _fills(rows: GroupRows, table: Table, passes: Passes) -> Array:
    """features × groups: a number's mean and a category's commonest level; NaN where a group has no value."""
    parts = passes.map(partial(_feature_totals, rows), table.partitions)
    totals = next(parts)
    for part in parts:
        for (counts, means), (more, others) in zip(totals, part, strict=True):
            counts += more
            means += (others - means) * (more / counts.clip(1)).sum(axis=0)
    return np.array(
        [
            np.where(counts.any(axis=0), counts.argmax(axis=0) if feature.levels else means, np.nan)
            for feature, (counts, means) in zip(rows.encoder.schema.features, totals, strict=True)
        ]
    )


def _feature_totals(rows: GroupRows, partition: Partition) -> list[tuple[Array, Array]]:
    """For each feature: levels × groups of rows with a value, where a number has one level; and its means."""
    (picked, owners), size, found = rows.pick(partition), len(rows.finder.keys), []
    for feature, column in zip(rows.encoder.schema.features, picked.columns, strict=True):
        values, groups = (column[~gaps], owners[~gaps]) if (gaps := np.isnan(column)).any() else (column, owners)
        if levels := len(feature.levels):
            counts = np.bincount(values.astype(np.intp) * size + groups, minlength=levels * size)
            found.append((counts.reshape(levels, size), np.zeros(size)))
        else:
            total = GroupTotals(groups, size, len(groups))
            found.append(
                (total.count[None], total.moments(values, None, total.count)[0] if len(values) else np.zeros(size))
            )
    return found


def _arguments(rows: GroupRows, splines: GroupSplines, partition: Partition) -> list[Array]:
    with np.errstate(all="ignore"):
        picked, groups = rows.pick(partition)
        return [
            groups.astype(np.min_scalar_type(len(rows.finder.keys))),
            *splines.arguments(picked.columns, len(groups)),
        ]


def _knots(groups: Array, values: Array, count: int, size: int) -> tuple[Array, Array]:
    """Each group's `spline_knots`, and whether it has enough distinct values for so many."""
    order = values.argsort()
    order = order[groups[order].argsort(stable=True)]
    groups, values = groups[order], values[order]
    if not len(values):
        return np.zeros((count, size)), np.zeros(size, bool)
    first = np.append(True, (values[1:] != values[:-1]) | (groups[1:] != groups[:-1]))
    rows, distinct = (np.bincount(each, minlength=size) for each in (groups, groups[first]))
    knots = _quantiles(values, rows, count)
    knots = np.where(np.diff(knots, axis=0).all(axis=0), knots, _quantiles(values[first], distinct, count))
    return knots, (distinct >= count) & (rows <= MOST_KNOT_ROWS) & (np.diff(knots, axis=0) > 0).all(axis=0)


def _quantiles(values: Array, sizes: Array, count: int) -> Array:
    """So many evenly spaced quantiles × groups, from the groups' rising values, one group after another."""
    places, shares = np.divmod(np.arange(count)[:, None] * (sizes - 1), count - 1)
    below, above = (values.take(sizes.cumsum() - sizes + places + step, mode="clip") for step in (0, shares > 0))
    return np.asarray(below + (above - below) * shares / (count - 1))
