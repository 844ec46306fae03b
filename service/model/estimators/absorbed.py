"""The estimator of least squares with absorbed effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.errors import quoted
from service.features.encoder import Encoded
from service.features.faults import RowFault
from service.features.schema import UNKNOWN, positions_among
from service.model.checks import Checks, is_array
from service.model.estimators.base import Shortcut
from service.model.estimators.linear import Linear
from service.model.estimators.shortcuts.term_sums import TermSums
from service.model.fitted import FittedModel
from service.model.prediction import Interval
from service.numerics.arrays import Array
from service.numerics.fixed_effects import Effects


class AbsorbedColumn(NamedTuple):
    """Where a row's level comes from."""

    place: int
    """Among the schema's features."""
    numbers: Array | None
    """The levels in rising order, unless the feature is a category and has its own."""


@dataclass(frozen=True, kw_only=True)
class AbsorbedLinear(Linear):
    """Coefficients, and an effect for each level of each absorbed column."""

    effects: Effects
    columns: tuple[AbsorbedColumn, ...] = ()
    """Empty while the training rows are scored, which bring their table's own codes."""
    anchors: tuple[Array, ...] = ()
    """For each column, directions × levels: its share of where the training rows lay along `support`."""

    def scores(self, rows: Encoded, repeatable: bool = True) -> Array:
        """A row that `check_rows` refuses gets no effect, which is about the average one."""
        scores = super().scores(rows, repeatable)
        scores += np.nan_to_num(self._effects(self._codes(rows)), copy=False)
        return scores

    def has_interval(self, kind: Interval) -> bool:
        return False

    def explain(self, rows: Encoded, classes: Array | None) -> tuple[Array, Array]:
        baseline, contributions = super().explain(rows, classes)
        for column, values, codes in zip(self.columns, self.effects.values, self._codes(rows), strict=True):
            contributions[:, column.place] += values[codes]
        return baseline, contributions

    def check_rows(self, rows: Encoded) -> tuple[list[RowFault], Array | None]:
        codes = self._codes(rows)
        faults = [
            fault for column, each in zip(self.columns, codes, strict=False) for fault in _unseen(rows, column, each)
        ]
        if self.effects.marks:
            message = "the model cannot determine this row: no chain of training rows links its absorbed levels."
            faults += RowFault.where(np.isnan(self.effects.of(codes)), "not_estimable", lambda _: message)
        if self.support is None:
            return faults, None
        parts = np.array([anchor[:, each] for anchor, each in zip(self.anchors, codes, strict=True)])
        distances = rows.design.times(self.support.directions) - parts.sum(axis=0)
        return faults + self.support.check_rows(distances, np.abs(parts).sum(axis=0))[0], None

    def shortcut(self, model: FittedModel) -> Shortcut | None:
        if self.support or self.effects.marks:
            return None
        pairs = zip(self.columns, self.effects.values, strict=True)
        return TermSums.of(model.encoder, self, [(*column, np.append(values, 0)) for column, values in pairs])

    @property
    def nbytes(self) -> int:
        numbers = [column.numbers for column in self.columns if column.numbers is not None]
        return super().nbytes + sum(
            a.nbytes for a in (*self.effects.values, *self.effects.marks, *self.anchors, *numbers)
        )

    def checks(self, model: FittedModel) -> Checks:
        encoder = model.encoder
        yield from super().checks(model)
        features, effects, count = encoder.schema.features, self.effects, len(self.columns)
        plain = self.family is None and not encoder.schema.target.levels and not encoder.schema.is_complex
        yield "effects", plain and 0 < count == len(effects.values) and len(effects.marks) in (0, count)
        yield "support", len(self.anchors) == (count if self.support else 0)
        for at, (place, numbers) in enumerate(self.columns):
            yield "effects", 0 <= place < len(features) and (numbers is None) == bool(features[place].levels)
            yield "effects", numbers is None or (is_array(numbers, (None,), "f") and bool((np.diff(numbers) > 0).all()))
            levels = len(features[place].levels if numbers is None else numbers)
            each = [effects.values[at], *effects.marks[at : at + 1]]
            yield "effects", levels > 0 and all(is_array(array, (levels,), "f") for array in each)
            yield "support", not self.support or is_array(self.anchors[at], (len(self.support.usual), levels), "f")

    def _codes(self, rows: Encoded) -> list[Array]:
        if not self.columns:
            return list(rows.absorbed)
        values = ((rows.columns[place], numbers) for place, numbers in self.columns)
        return [
            (each if numbers is None else positions_among(numbers, each)).astype(np.intp) for each, numbers in values
        ]

    def _effects(self, codes: list[Array]) -> Array:
        total = self.effects.of(codes)
        for each in codes if self.columns else ():
            total[each == UNKNOWN] = np.nan
        return total


def _unseen(rows: Encoded, column: AbsorbedColumn, codes: Array) -> list[RowFault]:
    def describe(row: int) -> str:
        feature = rows.encoder.schema.features[column.place]
        value = str(feature.show(rows.columns[column.place][row])).removesuffix(".0")
        return f"{quoted(feature.name)} is {quoted(value)}, which the model has not seen, so it has no effect for it."

    return RowFault.where(codes == UNKNOWN, "unknown_category", describe)
