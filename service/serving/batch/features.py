"""A chunk of a table as a model's inputs, with the first thing that is wrong with each row."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from service.errors import listed, quoted
from service.features.binding import BOOLEAN_LEVELS, UNKNOWN
from service.features.feature import Feature, number_text
from service.numerics.arrays import Array
from service.tabular.cells.classify import Cells, as_text
from service.tabular.cells.kinds import Kind, among
from service.tabular.levels import level_texts
from service.tabular.plan import ColumnPlan
from service.tabular.schema import ColumnType


def column_type(feature: Feature) -> ColumnType:
    """The type of the column that the feature was learned from."""
    return feature.level_type if feature.type == "category" else feature.type


class RowErrors:
    def __init__(self, rows: int) -> None:
        self.failed = np.zeros(rows, bool)
        self.messages: dict[int, str] = {}

    def add(self, index: int, message: str) -> None:
        self.failed[index] = True
        self.messages.setdefault(index, message)

    def add_cells(self, bad: NDArray[np.bool_], cells: Cells, explain: Callable[[int, str], str]) -> None:
        """`explain` takes a cell's kind and text."""
        indices = np.flatnonzero(bad & ~self.failed)
        if len(indices):
            texts = as_text(cells.array.take(indices)).fill_null("").to_pylist()
            messages = map(cache(explain), cells.meanings.kinds[indices].tolist(), texts)
            self.messages.update(zip(indices.tolist(), messages, strict=True))
            self.failed[indices] = True


def feature_values(feature: Feature, cells: Cells, plan: ColumnPlan, errors: RowErrors, strict: bool) -> Array:
    """NaN where a value is missing or bad. Unless `strict`, NA is a level if the model has it as one."""
    place = f"Column {quoted(feature.name)}"
    if plan.type == "category":
        values = _positions_of_text(feature, cells, strict)
    else:
        values = plan.values(cells)
        if not plan.strays.isdisjoint(cells.counts):
            stray = among(cells.meanings.kinds, plan.strays)
            errors.add_cells(stray, cells, lambda kind, text: f"{place}: {plan.fault(Kind(kind), text).message}")
        if feature.type == "category":
            values = _positions_of_numbers(feature, values)
    if feature.type == "category":
        advice = f"which the model has not seen. Its levels are {listed(feature.levels)}."
        errors.add_cells(values == UNKNOWN, cells, lambda _, text: f"{place} is {quoted(text)}, {advice}")
    if feature.fill is None:
        errors.add_cells(np.isnan(values), cells, lambda *_: f"{place} has no value.")
    return values


def _positions_of_text(feature: Feature, cells: Cells, strict: bool) -> Array:
    levels, indices = level_texts(cells)
    if not strict and None in levels:
        texts = cells.distinct()[0].to_pylist()
        levels = [text if text in feature.positions else level for text, level in zip(texts, levels, strict=True)]
    positions = [np.nan if level is None else feature.positions.get(level, UNKNOWN) for level in levels]
    return np.array(positions, np.float64)[indices]


def _positions_of_numbers(feature: Feature, values: Array) -> Array:
    def position(value: float) -> float:
        text = BOOLEAN_LEVELS[int(value)] if feature.level_type == "boolean" else number_text(value)
        return feature.positions.get(text, UNKNOWN)

    distinct, indices = np.unique(values, return_inverse=True)
    return np.array([np.nan if np.isnan(value) else position(value) for value in distinct.tolist()])[indices]
