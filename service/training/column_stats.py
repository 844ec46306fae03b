"""The first pass: what the training rows say about each feature, or each variable made from them."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import too_many_levels
from service.features.schema import Feature, number_text
from service.numerics.arrays import Array
from service.tabular.schema import TableInfo
from service.tabular.table import Columns, Partition, Table
from service.training.passes import Passes, merged
from service.training.selection import Picked, Selection, Skipped, no_rows


@dataclass(frozen=True)
class ColumnStats:
    """Counts, sums and ranges: an entry for each column and, last, the target."""

    rows: int
    skipped: Skipped
    counts: Array
    sums: Array
    minima: Array
    maxima: Array
    """Of a complex column, only the real parts."""
    levels: dict[int, Array]
    """Of each category that is a feature, how many rows each level has."""
    distinct: dict[int, Array]
    """Of each category that is yet to get its levels, the values."""
    heaviest: float
    """The largest weight."""

    def __add__(self, other: "ColumnStats") -> "ColumnStats":
        return ColumnStats(
            self.rows + other.rows,
            self.skipped + other.skipped,
            self.counts + other.counts,
            self.sums + other.sums,
            np.minimum(self.minima, other.minima),
            np.maximum(self.maxima, other.maxima),
            {index: counts + other.levels[index] for index, counts in self.levels.items()},
            {
                index: np.union1d(found, other.distinct[index])[:_MOST_DISTINCT]
                for index, found in self.distinct.items()
            },
            max(self.heaviest, other.heaviest),
        )

    def learned(self, index: int, feature: Feature, impute: bool = False) -> Feature:
        """The feature with its levels or its range, and its fill."""
        if not self.counts[index]:
            raise Invalid("empty_column", f"Column {quoted(feature.name)} has no values in the training rows.")
        levels, fill, low, high = feature.levels, self.mean(index) if impute else None, None, None
        if feature.type == "category":
            counts = self.levels[index]
            levels = levels if counts.all() else tuple(levels[at] for at in np.flatnonzero(counts).tolist())
            fill = float(counts[counts > 0].argmax()) if impute else None
        elif feature.type != "complex":
            low, high = self.minima.item(index), self.maxima.item(index)
        return Feature(feature.name, feature.type, levels, feature.level_type, low, high, fill, feature.spelling)

    def mean(self, index: int) -> complex:
        mean = complex(self.sums.item(index)) / self.counts.item(index)
        return complex(low, mean.imag) if (low := self.minima.item(index)) == self.maxima.item(index) else mean

    def centre(self, index: int, is_complex: bool = False) -> complex:
        """Near the mean, with few bits."""
        mean, spread = self.mean(index), self.maxima.item(index) - self.minima.item(index)
        real = _shortened(mean.real, spread)
        return complex(real, _shortened(mean.imag, spread)) if is_complex else real

    def sizes(self) -> Array:
        """How far from zero each column reaches."""
        ends = np.maximum(np.abs(self.minima), np.abs(self.maxima))
        return np.where(self.counts > 0, np.maximum(ends, np.abs(self.sums) / np.maximum(self.counts, 1)), 0)


# More than any category may have, and still little to send.
_MOST_DISTINCT = 100_001


def feature_stats(selection: Selection, table: Table, passes: Passes, *, may_be_empty: bool = False) -> ColumnStats:
    result = _from_upload(selection, table.info) or merged(
        passes.map(partial(_of_features, selection), table.partitions), operator.add
    )
    if result is None or not (result.rows or may_be_empty):
        raise no_rows()
    return result


def variable_stats(selection: Selection, table: Table, passes: Passes) -> ColumnStats:
    """Of the variables of the selection's encoder, then its offset, and the target on the fitted scale."""
    result = merged(passes.map(partial(_of_variables, selection), table.partitions), operator.add)
    assert result
    return result


def with_numeric_levels(features: Sequence[Feature], table: Table, passes: Passes, limit: int) -> list[Feature]:
    """Gives each category that is made from numbers its levels, in numeric order."""
    names = [feature.name for feature in features if feature.type == "category" and not feature.levels]
    if not names:
        return list(features)
    parts = passes.map(partial(distinct_numbers, names, limit), table.partitions)
    found = merged(parts, lambda a, b: [np.union1d(*pair)[: limit + 1] for pair in zip(a, b, strict=True)])
    levels = {name: number_levels(name, values, limit) for name, values in zip(names, found or [], strict=True)}
    return [
        feature._replace(levels=levels[feature.name]) if feature.name in levels else feature for feature in features
    ]


def number_levels(name: str, values: Array, limit: int) -> tuple[str, ...]:
    if len(values) > min(limit, _MOST_DISTINCT - 1):
        raise too_many_levels(name)
    return tuple(map(number_text, values.tolist()))


def distinct_numbers(names: Sequence[str], limit: int, partition: Partition) -> list[Array]:
    return [np.unique(column[~np.isnan(column)])[: limit + 1] for column in partition.read(names)]


def shortened(values: Array, spreads: Array) -> Array:
    """`_shortened` for many at once."""
    grid = np.ldexp(1.0, np.maximum(np.frexp(spreads)[1] - 16, -1000))
    return np.where((spreads > 0) & (np.abs(values) < grid * 2**53), np.rint(values / grid) * grid, values)


def _shortened(value: float, spread: float) -> float:
    if not 0 < spread < math.inf or not math.isfinite(value):
        return value
    grid = math.ldexp(1, max(math.frexp(spread)[1] - 16, -1000))
    return round(value / grid) * grid if abs(value) < grid * 2**53 else value


def _from_upload(selection: Selection, info: TableInfo) -> ColumnStats | None:
    """Where every row counts and every column is a number, the dataset already knows all that a pass would find."""
    bindings = [*selection.features, selection.target]
    if selection.filters or selection.weights or any(b.gaps or b.feature.type != "number" for b in bindings):
        return None
    if any(key.gaps for key in selection.keys.every):
        return None
    ranges = [found for binding in bindings if (found := info.column(binding.column).range)]
    if len(ranges) < len(bindings):
        return None
    minima, maxima, means = np.array([(found.minimum, found.maximum, found.mean) for found in ranges]).T
    counts = np.full(len(ranges), info.rows)
    return ColumnStats(info.rows, Skipped(), counts, means * info.rows, minima, maxima, {}, {}, 1.0)


def _of_features(selection: Selection, partition: Partition) -> ColumnStats:
    picked, bindings = selection.read(partition), [*selection.features, selection.target]
    categories = {at: len(b.feature.levels) for at, b in enumerate(bindings) if b.feature.type == "category"}
    gappy = {at for at, binding in enumerate(bindings) if binding.gaps and selection.missing == "impute"}
    return _stats(picked, picked.columns, [picked.y], categories, set(), gappy)


def _of_variables(selection: Selection, partition: Partition) -> ColumnStats | None:
    picked, encoder = selection.read(partition), selection.encoder
    if picked.response is None or encoder is None:
        return None
    unlevelled = {
        at for at, variable in enumerate(encoder.spec.variables) if variable.categorical and not variable.levels
    }
    last = [picked.response] if picked.offset is None else [picked.offset, picked.response]
    return _stats(picked, picked.variables, last, {}, unlevelled, set())


def _stats(
    picked: Picked,
    columns: Columns,
    last: list[Array],
    categories: dict[int, int],
    unlevelled: set[int],
    gappy: set[int],
) -> ColumnStats:
    first, size = 0, len(columns) + len(last)
    counts, sums = np.zeros(size, np.int64), np.zeros(size, np.complex128)
    minima, maxima = np.full(size, np.inf), np.full(size, -np.inf)
    levels, distinct = {}, {}
    if isinstance(columns, np.ndarray) and not gappy and not unlevelled and len(picked.y):
        first = len(columns)
        counts[:first], sums[:first] = len(picked.y), columns @ np.ones(len(picked.y))
        minima[:first], maxima[:first] = columns.min(axis=1), columns.max(axis=1)
    for index, column in enumerate([*columns[first:], *last], first):
        if index in gappy:
            column = column[~np.isnan(column)]
        counts[index] = len(column)
        if index in categories:
            levels[index] = np.bincount(column.astype(np.intp), minlength=categories[index])
            minima[index] = maxima[index] = 0
        elif len(column):
            sums[index], minima[index], maxima[index] = column.sum(), column.real.min(), column.real.max()
        if index in unlevelled:
            distinct[index] = np.unique(column)[:_MOST_DISTINCT]
    heaviest = 1.0 if picked.weights is None else float(picked.weights.max(initial=0))
    return ColumnStats(len(picked.y), picked.skipped, counts, sums, minima, maxima, levels, distinct, heaviest)
