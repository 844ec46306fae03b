"""Which of a partition's rows a fit or a score uses, and their values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import UNKNOWN, Binding, unknown_level
from service.features.feature import Feature
from service.numerics.arrays import Array
from service.tabular.schema import TableInfo
from service.tabular.table import Columns, Partition

Filter = Callable[[Partition], Array]
"""True for the rows to use."""


@dataclass(frozen=True)
class Skipped:
    missing: int = 0
    weightless: int = 0
    unknown: int = 0

    def __add__(self, other: "Skipped") -> "Skipped":
        return Skipped(self.missing + other.missing, self.weightless + other.weightless, self.unknown + other.unknown)


@dataclass(frozen=True)
class Picked:
    columns: Columns
    y: Array
    weights: Array | None
    positions: Array
    skipped: Skipped


@dataclass(frozen=True)
class Selection:
    features: tuple[Binding, ...]
    target: Binding
    weights: Binding | None
    missing: Literal["drop", "impute", "error"]
    skip_unknown: bool = False
    """Pass over rows with a level that the feature lacks, instead of refusing them."""
    filters: tuple[Filter, ...] = ()

    @staticmethod
    def of(
        info: TableInfo,
        features: Sequence[Feature],
        target: Feature,
        weights: str | None,
        missing: Literal["drop", "impute", "error"],
    ) -> "Selection":
        def bind(feature: Feature) -> Binding:
            return Binding.of(feature, info.column(feature.name), info.rows)

        weighting = None if weights is None else bind(Feature(weights, "boolean"))
        return Selection(tuple(map(bind, features)), bind(target), weighting, missing)

    def where(self, *filters: Filter) -> "Selection":
        return replace(self, filters=self.filters + filters)

    def usable(self, partition: Partition) -> Array:
        """This selection as a `Filter`."""
        keep = self._sift(partition)[2]
        return np.ones(partition.rows, bool) if keep is None else keep

    def read(self, partition: Partition) -> Picked:
        columns, others, keep, skipped = self._sift(partition)
        positions = np.arange(partition.first_row, partition.first_row + partition.rows)
        if keep is not None and not keep.all():
            rows = np.flatnonzero(keep)
            columns, others, positions = cut(columns, rows), cut(others, rows), positions[rows]
        return Picked(columns, others[0], others[1] if self.weights else None, positions, skipped)

    def _sift(self, partition: Partition) -> tuple[Columns, Columns, Array | None, Skipped]:
        """The features, then the target and the weights, in every row."""
        tally = _Tally(partition)
        required = [self.target, *([self.weights] if self.weights else [])]
        columns = self._values(self.features, tally, self.missing == "impute")
        others = self._values(required, tally, False)
        missing = tally.left()
        if self.weights:
            if (negative := others[1] < 0).any():
                message = f"{tally.place(negative)}: the weight in {quoted(self.weights.column)} is negative."
                raise Invalid("negative_weight", message)
            tally.leave(others[1] == 0)
        weightless = tally.left()
        for keep in self.filters:
            tally.leave(~keep(partition))
        tally.left()
        for index, binding in enumerate([*self.features, self.target]):
            if binding.feature.type == "category":
                self._leave_unknown(binding, columns[index] if index < len(columns) else others[0], tally)
        return columns, others, tally.keep, Skipped(missing, weightless, tally.left())

    def _values(self, bindings: Sequence[Binding], tally: "_Tally", keep_gaps: bool) -> Columns:
        values = tally.partition.read([binding.column for binding in bindings])
        if not isinstance(values, np.ndarray) or not all(binding.takes_as_stored for binding in bindings):
            values = [binding.convert(column) for binding, column in zip(bindings, values, strict=True)]
        for index, binding in enumerate(bindings):
            if not binding.gaps or binding.feature.fill is not None or keep_gaps:
                continue
            gaps = np.isnan(values[index])
            if self.missing == "error" and gaps.any():
                raise Invalid(
                    "missing_value",
                    f"{tally.place(gaps)}: {quoted(binding.column)} is missing. "
                    "Fill it in, or set `missing` to drop or impute.",
                )
            tally.leave(gaps)
        return values

    def _leave_unknown(self, binding: Binding, column: Array, tally: "_Tally") -> None:
        unknown = tally.among_kept(column == UNKNOWN)
        if not self.skip_unknown and unknown.any():
            value = binding.spell(tally.partition.read([binding.column])[0][unknown.argmax()])
            raise unknown_level(binding.feature, value, tally.place(unknown))
        tally.leave(unknown)


def cut(columns: Columns, rows: Array | slice) -> Columns:
    if not isinstance(columns, np.ndarray):
        return [column[rows] for column in columns]
    return columns[:, rows] if isinstance(rows, slice) else columns.take(rows, axis=1)


class _Tally:
    """The rows still kept; None while that is all of them."""

    def __init__(self, partition: Partition) -> None:
        self.keep: Array | None = None
        self.partition = partition
        self._count = partition.rows

    def leave(self, rows: Array) -> None:
        self.keep = self.among_kept(~rows)

    def among_kept(self, rows: Array) -> Array:
        return rows if self.keep is None else self.keep & rows

    def left(self) -> int:
        """How many rows went since the last call."""
        before = self._count
        self._count = before if self.keep is None else int(np.count_nonzero(self.keep))
        return before - self._count

    def place(self, rows: Array) -> str:
        return f"Data row {self.partition.first_row + int(rows.argmax()) + 1}"
