"""The first pass: what the training rows say about each feature, or each variable made from them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import compress

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import too_many_levels
from service.features.schema import Feature, number_text
from service.numerics.arrays import Array
from service.numerics.distinct import distinct
from service.rows.passes import Passes, merged
from service.rows.selection import Picked, Selection, Skipped, no_rows
from service.tabular.schema import TableInfo
from service.tabular.table import Columns, Partition, Table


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

    def learned(self, features: Sequence[Feature], impute: bool = False) -> list[Feature]:
        """The features and, last, the target, with their levels or ranges. To `impute`, the features get fills."""
        for index in np.flatnonzero(self.counts == 0).tolist():
            raise Invalid("empty_column", f"Column {quoted(features[index].name)} has no values in the training rows.")
        fills = [*self.means()[:-1].tolist(), None] if impute else [None] * len(features)
        learned = [
            Feature(f.name, f.type, f.levels, f.level_type, low, high, fill, f.spelling, is_open=f.is_open)
            for f, low, high, fill in zip(features, self.minima.tolist(), self.maxima.tolist(), fills, strict=True)
        ]
        for index, counts in self.levels.items():
            f = learned[index]
            levels = f.levels if counts.all() else tuple(compress(f.levels, counts))
            fill = f.fill if f.fill is None or f.keeps_gaps else float(counts[counts > 0].argmax())
            learned[index] = f._replace(levels=levels, minimum=None, maximum=None, fill=fill)
        return [f._replace(minimum=None, maximum=None) if f.type == "complex" else f for f in learned]

    def means(self) -> Array:
        real = np.where(self.minima == self.maxima, self.minima, self.sums.real / self.counts)
        means: Array = real + 1j * (self.sums.imag / self.counts)
        return means

    def centres(self) -> tuple[Array, Array]:
        """Points near the means, with few bits: the real parts, and the imaginary."""
        means, spreads = self.means(), self.maxima - self.minima
        return shortened(means.real, spreads), shortened(means.imag, spreads)

    def sizes(self) -> Array:
        """How far from zero each column reaches."""
        ends = np.maximum(np.abs(self.minima), np.abs(self.maxima))
        return np.where(self.counts > 0, np.maximum(ends, np.abs(self.sums) / np.maximum(self.counts, 1)), 0)


# More than any category may have, and still little to send.
_MOST_DISTINCT = 100_001


def feature_stats(selection: Selection, table: Table, passes: Passes) -> ColumnStats:
    result = _from_upload(selection, table.info) or merged(
        passes.map(partial(_of_features, selection), table.partitions), operator.add
    )
    if result is None or not result.rows:
        raise no_rows()
    return result


def variable_stats(selection: Selection, table: Table, passes: Passes) -> ColumnStats:
    """The statistics of the variables of the selection's encoder, its offset, and the fitted target."""
    result = merged(passes.map(partial(_of_variables, selection), table.partitions), operator.add)
    assert result
    return result


def with_numeric_levels(features: Sequence[Feature], table: Table, passes: Passes, limit: int) -> list[Feature]:
    """Gives each category that is made from numbers its levels, in numeric order."""
    names = [feature.name for feature in features if feature.type == "category" and not feature.levels]
    found = numbers_in(names, limit, table, passes)
    levels = {name: number_levels(name, values, limit) for name, values in zip(names, found, strict=True)}
    return [
        feature._replace(levels=levels[feature.name]) if feature.name in levels else feature for feature in features
    ]


def number_levels(name: str, values: Array, limit: int) -> tuple[str, ...]:
    if len(values) > min(limit, _MOST_DISTINCT - 1):
        raise too_many_levels(name)
    return tuple(map(number_text, values.tolist()))


def numbers_in(names: Sequence[str], limit: int, table: Table, passes: Passes) -> list[Array]:
    """Each of these columns' distinct numbers in rising order, up to one more than the `limit`."""

    def union(ours: list[Array], theirs: list[Array]) -> list[Array]:
        return [distinct(np.concatenate(pair))[: limit + 1] for pair in zip(ours, theirs, strict=True)]

    return reduce(union, passes.map(partial(distinct_numbers, names, limit), table.partitions)) if names else []


def distinct_numbers(names: Sequence[str], limit: int, partition: Partition) -> list[Array]:
    return [distinct(column)[: limit + 1] for column in partition.read(names)]


def shortened(values: Array, spreads: Array) -> Array:
    """The values rounded to 16 bits of each one's spread, so that subtracting them seldom rounds."""
    grid = np.ldexp(1.0, np.maximum(np.frexp(spreads)[1] - 16, -1000))
    return np.where((spreads > 0) & (np.abs(values) < grid * 2**53), np.rint(values / grid) * grid, values)


def _from_upload(selection: Selection, info: TableInfo) -> ColumnStats | None:
    """The statistics that the dataset knows already, where every row counts and every column is a number."""
    bindings = [*selection.features, selection.target]
    if selection.filters or selection.weights or any(b.gaps or b.feature.type != "number" for b in bindings):
        return None
    if any(key.gaps for key in selection.codings.every):
        return None
    ranges = [column.range for column in info.usable([binding.column for binding in bindings]) if column.range]
    if len(ranges) < len(bindings):
        return None
    minima, maxima, means = (
        np.fromiter(map(operator.attrgetter(part), ranges), float) for part in ("minimum", "maximum", "mean")
    )
    counts = np.full(len(ranges), info.rows)
    return ColumnStats(info.rows, Skipped(), counts, means * info.rows, minima, maxima, {}, {}, 1.0)


def _of_features(selection: Selection, partition: Partition) -> ColumnStats:
    picked, bindings = selection.read(partition), [*selection.features, selection.target]
    categories = {at: len(b.feature.levels) for at, b in enumerate(bindings) if b.feature.type == "category"}
    gappy = {
        at
        for at, binding in enumerate(bindings)
        if binding.gaps and (selection.missing == "impute" or binding.feature.is_open)
    }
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
    levels, values = {}, {}
    if isinstance(columns, np.ndarray) and len(picked.y):
        first = len(columns)
        counts[:first], sums[:first] = len(picked.y), columns @ np.ones(len(picked.y))
        minima[:first], maxima[:first] = columns.min(axis=1), columns.max(axis=1)
    for index in sorted({*categories, *unlevelled, *gappy, *range(first, size)}):
        column = columns[index] if index < len(columns) else last[index - len(columns)]
        if index in gappy:
            column = column[~np.isnan(column)]
        counts[index] = len(column)
        if index in categories:
            levels[index] = np.bincount(column.astype(np.intp), minlength=categories[index])
            sums[index] = minima[index] = maxima[index] = 0
        else:
            sums[index] = column.sum()
            minima[index], maxima[index] = column.real.min(initial=np.inf), column.real.max(initial=-np.inf)
        if index in unlevelled:
            values[index] = distinct(column)[:_MOST_DISTINCT]
    heaviest = 1.0 if picked.weights is None else float(picked.weights.max(initial=0))
    return ColumnStats(len(picked.y), picked.skipped, counts, sums, minima, maxima, levels, values, heaviest)
