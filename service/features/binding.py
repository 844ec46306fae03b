"""A stored table's column, tied to the feature that it feeds."""

from collections.abc import Sequence

import numpy as np

from service.errors import Invalid, quoted
from service.features.faults import RowFault, unseen_levels
from service.features.frozen import Frozen
from service.features.schema import BOOLEAN_LEVELS, UNKNOWN, Feature, number_text
from service.numerics.arrays import Array
from service.tabular.schema import Column, ColumnType
from service.tabular.spelling import Spelling

_READABLE_AS: dict[ColumnType, set[ColumnType]] = {
    "complex": {"number", "boolean"},
    "boolean": {"number"},
}


def declared(column: Column, as_category: bool = False) -> Feature:
    """The feature that a column makes. A category made from numbers has no levels yet."""
    spelling = Spelling.of(column)
    if column.type != "category" and not as_category:
        return Feature(column.name, column.type, spelling=spelling)
    levels = BOOLEAN_LEVELS if column.type == "boolean" else levels_of(column) if column.type == "category" else ()
    return Feature(column.name, "category", levels, column.type, spelling=spelling)


class Binding(Frozen, frozen=True, gc=False):
    """A feature and its column in a table that was read through the feature's schema."""

    feature: Feature
    column: str
    gaps: bool
    """Whether any value is missing."""
    texts: tuple[str, ...] | None = None
    """The column's own levels, if it holds text."""
    lookup: Array | None = None

    @staticmethod
    def of(feature: Feature, column: Column, rows: int) -> "Binding":
        wanted = feature.source_type
        if column.type != wanted and column.type not in _READABLE_AS.get(wanted, ()) and column.missing < rows:
            raise Invalid(
                "wrong_column_type",
                f"Column {quoted(column.name)} was read as {column.type}, but the model takes it as "
                f"{wanted}. Correct its values, or upload the table with `types`.",
            )
        if column.type != "category":
            return Binding(feature, column.name, column.missing > 0)
        texts = levels_of(column)
        return Binding(feature, column.name, column.missing > 0, texts, feature.lookup(texts))

    @property
    def takes_as_stored(self) -> bool:
        return self.feature.type != "category" and not (self.gaps and self.feature.fill is not None)

    def convert(self, stored: Array) -> Array:
        """NaN where a value is missing and the feature has no fill."""
        if self.feature.source_type == "category" and self.lookup is None:
            stored = np.full(len(stored), np.nan)  # A column without values may have been stored as any type.
            values = stored
        else:
            values = self.feature.values_of(stored, self.lookup)
        fill = self.feature.fill
        return np.where(np.isnan(values), fill, values) if self.gaps and fill is not None else values

    def spell(self, stored: float) -> str:
        return number_text(float(stored)) if self.texts is None else self.texts[int(stored)]


def levels_of(column: Column) -> tuple[str, ...]:
    if column.levels is None:
        raise too_many_levels(column.name)
    return tuple(column.levels)


def too_many_levels(name: str) -> Invalid:
    return Invalid(
        "too_many_levels",
        f"Column {quoted(name)} has more distinct values than a category may (FITLINE_MAX_LEVELS). "
        "Leave it out, or group its values.",
    )


def to_own_levels(column: Array, levels: Sequence[str], own: Feature, where: str = "") -> list[RowFault]:
    """Turns positions among `levels` into those among the feature's `own`, in place. It may lack some."""
    codes = column.astype(np.intp)
    positions = own.lookup(levels)[codes]
    column[:] = np.maximum(positions, 0)
    return unseen_levels(positions == UNKNOWN, own.name, codes, levels, lambda _: own.levels, where)
