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
from service.tabular.table import Partition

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
    columns: list[Array]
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
        keep = self._sift(partition)[1]
        return np.ones(partition.rows, bool) if keep is None else keep

    def read(self, partition: Partition) -> Picked:
        values, keep, skipped = self._sift(partition)
        positions = np.arange(partition.first_row, partition.first_row + partition.rows)
        if keep is not None and not keep.all():
            rows = np.flatnonzero(keep)
            values, positions = [column.take(rows) for column in values], positions[rows]
        count = len(self.features)
        return Picked(values[:count], values[count], values[-1] if self.weights else None, positions, skipped)

    def _sift(self, partition: Partition) -> tuple[list[Array], Array | None, Skipped]:
        bindings = [*self.features, self.target, *([self.weights] if self.weights else [])]
        stored = partition.read([binding.column for binding in bindings])
        values = [binding.convert(column) for binding, column in zip(bindings, stored, strict=True)]
        tally = _Tally(partition)
        for index, binding in enumerate(bindings):
            if not binding.gaps:
                continue
            gaps = np.isnan(values[index])
            if binding.feature.fill is not None:
                values[index] = np.where(gaps, binding.feature.fill, values[index])
            elif self.missing == "error" and gaps.any():
                raise Invalid(
                    "missing_value",
                    f"{tally.place(gaps)}: {quoted(binding.column)} is missing. "
                    "Fill it in, or set `missing` to drop or impute.",
                )
            elif self.missing != "impute" or index >= len(self.features):
                tally.leave(gaps)
        missing = tally.left()
        if self.weights:
            if (negative := values[-1] < 0).any():
                message = f"{tally.place(negative)}: the weight in {quoted(self.weights.column)} is negative."
                raise Invalid("negative_weight", message)
            tally.leave(values[-1] == 0)
        weightless = tally.left()
        for keep in self.filters:
            tally.leave(~keep(partition))
        tally.left()
        for binding, column, original in zip(bindings, values, stored, strict=True):
            if binding.feature.type == "category":
                unknown = tally.among_kept(column == UNKNOWN)
                if not self.skip_unknown and unknown.any():
                    value = binding.spell(original[unknown.argmax()])
                    raise unknown_level(binding.feature, value, tally.place(unknown))
                tally.leave(unknown)
        return values, tally.keep, Skipped(missing, weightless, tally.left())


class _Tally:
    """The rows still kept; None while that is all of them."""

    def __init__(self, partition: Partition) -> None:
        self.keep: Array | None = None
        self._first_row = partition.first_row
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
        return f"Data row {self._first_row + int(rows.argmax()) + 1}"
