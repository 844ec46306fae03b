"""Reads a dataset's column as a model's feature."""

from dataclasses import dataclass

import numpy as np

from service.errors import Invalid, listed, quoted
from service.features.feature import Feature, number_text
from service.numerics.arrays import Array
from service.tabular.schema import Column

UNKNOWN = -1.0
"""The value of a level that the feature does not have."""

BOOLEAN_LEVELS = ("false", "true")
_READABLE_AS = {
    "number": {"number"},
    "complex": {"number", "complex", "boolean"},
    "boolean": {"boolean", "number"},
    "datetime": {"datetime"},
    "category": {"category", "number", "boolean"},
}


def unknown_level(feature: Feature, value: object, place: str) -> Invalid:
    return Invalid(
        "unknown_category",
        f"{place}: {quoted(feature.name)} is {quoted(value)}, which the model has not seen. "
        f"Its levels are {listed(feature.levels)}.",
    )


@dataclass(frozen=True)
class Binding:
    feature: Feature
    column: str
    gaps: bool
    """Whether any value is missing."""
    texts: tuple[str, ...] | None = None
    """For a category: the column's own levels, or None if it holds numbers."""
    lookup: Array | None = None

    @staticmethod
    def of(feature: Feature, column: Column, rows: int) -> "Binding":
        if column.type not in _READABLE_AS[feature.type] and column.missing < rows:
            raise Invalid(
                "wrong_column_type",
                f"Column {quoted(column.name)} was read as {column.type}, but the model takes it as "
                f"{feature.type}. Correct its values, or upload the table with `types`.",
            )
        if feature.type != "category" or column.type not in ("category", "boolean"):
            return Binding(feature, column.name, column.missing > 0)
        texts = levels_of(column)
        positions = [feature.position(text) for text in texts]
        lookup = np.array([UNKNOWN if position is None else position for position in positions] + [np.nan])
        return Binding(feature, column.name, column.missing > 0, texts, lookup)

    @property
    def takes_as_stored(self) -> bool:
        return self.feature.type != "category" and not (self.gaps and self.feature.fill is not None)

    def convert(self, stored: Array) -> Array:
        """NaN where a value is missing and the feature has no fill."""
        values, fill = self._numbers(stored), self.feature.fill
        return np.where(np.isnan(values), fill, values) if self.gaps and fill is not None else values

    def _numbers(self, stored: Array) -> Array:
        if self.feature.type != "category":
            return stored if stored.dtype.kind != "i" else np.full(len(stored), np.nan)
        if self.lookup is not None:
            codes = stored if stored.dtype.kind == "i" else np.nan_to_num(stored, nan=-1).astype(np.intp)
            values: Array = self.lookup[codes]
            return values
        distinct = np.unique(stored)
        positions = self.feature.positions
        found = [np.nan if np.isnan(v) else positions.get(number_text(v), UNKNOWN) for v in distinct.tolist()]
        return np.array(found, np.float64)[np.searchsorted(distinct, stored)]

    def spell(self, stored: float) -> str:
        return number_text(float(stored)) if self.texts is None else self.texts[int(stored)]


def levels_of(column: Column) -> tuple[str, ...]:
    if column.type == "boolean":
        return BOOLEAN_LEVELS
    if column.levels is None:
        raise too_many_levels(column.name)
    return tuple(column.levels)


def too_many_levels(name: str) -> Invalid:
    return Invalid(
        "too_many_levels",
        f"Column {quoted(name)} has more distinct values than a category may (FITLINE_MAX_LEVELS). "
        "Leave it out, or group its values.",
    )
