"""The first pass: what the training rows say about each feature."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import Binding, too_many_levels
from service.features.feature import Feature, number_text
from service.numerics.arrays import Array
from service.tabular.schema import TableInfo
from service.tabular.table import Partition, Table
from service.training.passes import Passes, merged
from service.training.rows import no_rows
from service.training.selection import Selection, Skipped


@dataclass(frozen=True)
class Survey:
    """One entry for each feature and, last, the target."""

    rows: int
    skipped: Skipped
    counts: Array
    sums: Array
    minima: Array
    maxima: Array
    """Of a complex column, only the real parts."""
    levels: dict[int, Array]
    heaviest: float
    """The largest weight."""

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.rows + other.rows,
            self.skipped + other.skipped,
            self.counts + other.counts,
            self.sums + other.sums,
            np.minimum(self.minima, other.minima),
            np.maximum(self.maxima, other.maxima),
            {index: counts + other.levels[index] for index, counts in self.levels.items()},
            max(self.heaviest, other.heaviest),
        )

    def learned(self, index: int, feature: Feature, impute: bool = False) -> Feature:
        if not self.counts[index]:
            raise Invalid("empty_column", f"Column {quoted(feature.name)} has no values in the training rows.")
        if feature.type == "category":
            counts = self.levels[index]
            levels = tuple(level for level, count in zip(feature.levels, counts, strict=True) if count)
            return replace(feature, levels=levels, fill=float(counts[counts > 0].argmax()) if impute else None)
        low, high = float(self.minima[index]), float(self.maxima[index])
        mean = complex(self.sums[index] / self.counts[index])
        if low == high:
            mean = complex(low, mean.imag)
        centre, fill = _shortened(mean.real, high - low), mean if impute else None
        if feature.type == "complex":
            return replace(feature, centre=complex(centre, _shortened(mean.imag, high - low)), fill=fill)
        return replace(feature, centre=centre, minimum=low, maximum=high, fill=fill)


def survey(selection: Selection, table: Table, passes: Passes, *, may_be_empty: bool = False) -> Survey:
    result = _from_upload(selection, table.info) or merged(
        passes.map(partial(_survey, selection), table.partitions), operator.add
    )
    if result is None or not (result.rows or may_be_empty):
        raise no_rows()
    return result


def with_numeric_levels(features: Sequence[Feature], table: Table, passes: Passes, limit: int) -> list[Feature]:
    """Gives each category that is made from numbers its levels, in numeric order."""
    names = [feature.name for feature in features if feature.type == "category" and not feature.levels]
    if not names:
        return list(features)
    parts = passes.map(partial(distinct_numbers, names, limit), table.partitions)
    found = merged(parts, lambda a, b: [np.union1d(*pair)[: limit + 1] for pair in zip(a, b, strict=True)])
    levels = {}
    for name, values in zip(names, found or [], strict=True):
        if len(values) > limit:
            raise too_many_levels(name)
        levels[name] = tuple(map(number_text, values.tolist()))
    return [replace(feature, levels=levels.get(feature.name, feature.levels)) for feature in features]


def distinct_numbers(names: Sequence[str], limit: int, partition: Partition) -> list[Array]:
    return [np.unique(column[~np.isnan(column)])[: limit + 1] for column in partition.read(names)]


def _shortened(value: float, spread: float) -> float:
    if not 0 < spread < math.inf or not math.isfinite(value):
        return value
    grid = math.ldexp(1, max(math.frexp(spread)[1] - 16, -1000))
    return round(value / grid) * grid if abs(value) < grid * 2**53 else value


def _from_upload(selection: Selection, info: TableInfo) -> Survey | None:
    """Where every row counts and every column is a number, the dataset already knows all that a pass would find."""
    bindings = [*selection.features, selection.target]
    if selection.filters or selection.weights or any(b.gaps or b.feature.type != "number" for b in bindings):
        return None
    ranges = [found for binding in bindings if (found := info.column(binding.column).range)]
    if len(ranges) < len(bindings):
        return None
    minima, maxima, means = np.array([(found.minimum, found.maximum, found.mean) for found in ranges]).T
    return Survey(info.rows, Skipped(), np.full(len(ranges), info.rows), means * info.rows, minima, maxima, {}, 1.0)


def _survey(selection: Selection, partition: Partition) -> Survey:
    picked = selection.read(partition)
    bindings: list[Binding] = [*selection.features, selection.target]
    size = len(bindings)
    counts, sums = np.zeros(size, np.int64), np.zeros(size, np.complex128)
    minima, maxima = np.full(size, np.inf), np.full(size, -np.inf)
    levels = {}
    one_by_one = range(size)
    if isinstance(matrix := picked.columns, np.ndarray) and selection.missing != "impute" and len(picked.y):
        counts[:-1], sums[:-1] = len(picked.y), matrix @ np.ones(len(picked.y))
        minima[:-1], maxima[:-1] = matrix.min(axis=1), matrix.max(axis=1)
        one_by_one = one_by_one[-1:]
    for index in one_by_one:
        binding, column = bindings[index], picked.columns[index] if index < size - 1 else picked.y
        if binding.gaps and selection.missing == "impute":
            column = column[~np.isnan(column)]
        counts[index] = len(column)
        if binding.feature.type == "category":
            levels[index] = np.bincount(column.astype(np.intp), minlength=len(binding.feature.levels))
        elif len(column):
            sums[index], minima[index], maxima[index] = column.sum(), column.real.min(), column.real.max()
    heaviest = 1.0 if picked.weights is None else float(picked.weights.max(initial=0))
    return Survey(len(picked.y), picked.skipped, counts, sums, minima, maxima, levels, heaviest)
