"""A dataset at a glance, from two passes."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.analysis.profile_report import ColumnProfile, Correlation, LevelCount, Profile
from service.errors import Notice
from service.features.schema import BOOLEAN_LEVELS, Feature
from service.numerics.arrays import Array, finite, squared
from service.numerics.exact import ceiling
from service.numerics.methods.cached_blocks import add_each
from service.rows.passes import Passes, merged
from service.tabular.schema import Column
from service.tabular.table import Partition, Table
from service.training.methods.regression.blocks import BLOCK_CELLS

MOST_CORRELATED = 500
_REAL = ("number", "boolean", "datetime")


@dataclass(frozen=True)
class _Ranges:
    """For each column. Of a complex one, the range covers both parts."""

    minima: Array
    maxima: Array
    means: Array
    levels: tuple[Array, ...]

    def __add__(self, other: "_Ranges") -> "_Ranges":
        minima, maxima = np.fmin(self.minima, other.minima), np.fmax(self.maxima, other.maxima)
        return _Ranges(minima, maxima, self.means + other.means, add_each(self.levels, other.levels))


def profile(table: Table, passes: Passes) -> Profile:
    info = table.info
    usable = [column for column in info.columns if column.problem is None and column.missing < info.rows]
    numeric = [column for column in usable if column.type != "category"]
    labelled = [column for column in usable if column.levels is not None]
    real = [index for index, column in enumerate(numeric) if column.type in _REAL]
    paired = real[:MOST_CORRELATED]
    with np.errstate(all="ignore"):
        ranges = merged(passes.map(partial(_ranges, numeric, labelled, info.rows), table.partitions), operator.add)
        assert ranges
        # Values are measured from the mean, in units near their range, so that no square overflows or cancels.
        constant = ranges.minima == ranges.maxima
        centres = np.where(constant & (ranges.means.imag == 0), ranges.minima, ranges.means)
        units = ceiling((ranges.maxima / 4 - ranges.minima / 4).clip(1e-300))
        task = partial(_deviations, numeric, paired, centres, units)
        found = merged(passes.map(task, table.partitions), add_each)
        assert found
        sums, squares, pairs = found
        counts = np.array([info.rows - column.missing for column in numeric])
        means = centres + sums / counts * units
        deviations = np.sqrt((squares - squared(sums) / counts).clip(0) / (counts - 1)) * units
        matrix = _correlations(pairs)

    entries = {
        c.name: ColumnProfile(name=c.name, type=c.type, missing=c.missing, problem=c.problem) for c in info.columns
    }
    for index, column in enumerate(numeric):
        entry, show = entries[column.name], Feature(column.name, column.type).show
        entry.mean, entry.std = show(means[index]), finite(deviations[index])
        if column.type != "complex":
            entry.minimum, entry.maximum = show(ranges.minima[index]), show(ranges.maxima[index])
        if column.type == "boolean":
            trues = round(means[index].real * counts[index])
            entry.levels = _counted(BOOLEAN_LEVELS, [counts[index] - trues, trues])
    for column, tally in zip(labelled, ranges.levels, strict=True):
        entries[column.name].levels = _counted(column.levels or (), tally.tolist())
    warnings = []
    if len(paired) < len(real):
        message = f"The correlation matrix has the first {MOST_CORRELATED} of {len(real):,} numeric columns."
        warnings.append(Notice("correlation_cut_short", message))
    shown = [list(map(finite, row)) for row in matrix.tolist()]
    correlation = Correlation(columns=[numeric[index].name for index in paired], matrix=shown)
    return Profile(rows=info.rows, columns=list(entries.values()), correlation=correlation, warnings=warnings)


def _counted(levels: Sequence[str], counts: Sequence[int]) -> list[LevelCount]:
    return [LevelCount(level=level, count=count) for level, count in zip(levels, counts, strict=True)]


def _ranges(numeric: list[Column], labelled: list[Column], rows: int, partition: Partition) -> _Ranges:
    minima, maxima = np.full((2, len(numeric)), np.nan)
    means = np.zeros(len(numeric), np.complex128)
    for index, values in enumerate(partition.read([column.name for column in numeric])):
        column = numeric[index]
        values = values[~np.isnan(values)] if column.missing else values
        if len(values):
            parts = np.append(values.real, values.imag) if column.type == "complex" else values
            minima[index], maxima[index] = parts.min(), parts.max()
            count, huge = rows - column.missing, max(maxima[index], -minima[index]) > 1e300
            means[index] = (values / count).sum() if huge else values.sum() / count
    codes = partition.read([column.name for column in labelled])
    levels = (
        np.bincount(c + 1, minlength=len(column.levels or ()) + 1)[1:]
        for column, c in zip(labelled, codes, strict=True)
    )
    return _Ranges(minima, maxima, means, tuple(levels))


def _deviations(
    numeric: list[Column], paired: list[int], centres: Array, units: Array, partition: Partition
) -> tuple[Array, ...]:
    """Each column's sum and sum of squares, and the same for each pair over the rows that have both."""
    columns = partition.read([column.name for column in numeric])
    sums, squares = np.zeros(len(numeric), np.complex128), np.zeros(len(numeric))
    for index in set(range(len(numeric))) - set(paired):
        values = np.nan_to_num(columns[index] / units[index] - centres[index] / units[index])
        sums[index], squares[index] = values.sum(), squared(values).sum()
    pairs = np.zeros((4, len(paired), len(paired)))
    gappy = [row for row, index in enumerate(paired) if numeric[index].missing]
    size = BLOCK_CELLS // (len(paired) + 1)
    for start in range(0, partition.rows, size):
        block = np.empty((len(paired), min(size, partition.rows - start)))
        for row, index in enumerate(paired):
            np.multiply(columns[index][start : start + size], 1 / units[index], out=block[row])
        block -= (centres.real / units)[paired, None]
        pairs += _pair_sums(block, gappy)
    sums[paired], squares[paired] = pairs[1].diagonal(), pairs[2].diagonal()
    return sums, squares, pairs


def _pair_sums(block: Array, gappy: list[int]) -> Array:
    """At [i, j], over the rows where column j has a value too: the count, Σxᵢ, Σxᵢ² and Σxᵢxⱼ."""
    present = ~np.isnan(block[gappy])
    block[gappy] = np.where(present, block[gappy], 0)
    pairs = np.empty((4, len(block), len(block)))
    pairs[3] = block @ block.T
    counts = np.full(len(block), block.shape[1])
    counts[gappy] = present.sum(axis=1)
    pairs[:3] = np.stack([counts, block.sum(axis=1), pairs[3].diagonal()])[:, :, None]
    if gappy:
        has, own = np.ones_like(block), present.T.astype(np.float64)
        has[gappy] = present
        for total, values in zip(pairs, (has, block, block * block), strict=False):
            total[:, gappy] = values @ own
    return pairs


def _correlations(pairs: Array) -> Array:
    counts, sums, squares, products = pairs
    variation = squares - sums**2 / counts
    spread = np.sqrt(np.where(variation > 1e-12 * squares, variation, np.nan))
    matrix: Array = ((products - sums * sums.T / counts) / (spread * spread.T)).clip(-1, 1)
    np.fill_diagonal(matrix, matrix.diagonal().round())
    return matrix
