"""What a grouped model says about each of its groups, in arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from service.errors import Notice, quoted
from service.features.faults import RowFault
from service.features.schema import Feature, InputSchema
from service.model.estimator import is_array
from service.model.groups.keys import GroupKeys
from service.model.report import FIGURES, Coefficient, KeyValue, Metrics
from service.numerics.arrays import Array
from service.tabular.table import Columns

METRICS = tuple(name for name, field in Metrics.model_fields.items() if field.annotation in (int, float | None))
"""The metrics that are single numbers."""

MetricColumns = dict[str, Array]
"""By name, a metric's value in each group; NaN is null."""


@dataclass(frozen=True)
class CoefficientTable:
    """Every group's coefficients, in order of group and then of that group's terms."""

    names: tuple[tuple[str, str | None], ...]
    """Each term that any group has, and its class."""
    groups: Array
    terms: Array
    """Positions in `names`."""
    figures: Array
    """`FIGURES` × coefficients; NaN is null."""

    @staticmethod
    def of(reports: dict[int, Sequence[Coefficient]]) -> "CoefficientTable":
        """From some groups' own lists."""
        names: dict[tuple[str, str | None], int] = {}
        entries = [entry for listed in reports.values() for entry in listed]
        terms = np.array([names.setdefault((entry.term, entry.label), len(names)) for entry in entries], np.intp)
        figures = np.array([[getattr(entry, name) for entry in entries] for name in FIGURES], np.float64)
        groups = np.repeat(np.array(list(reports), np.intp), np.array(list(map(len, reports.values())), np.intp))
        return CoefficientTable(tuple(names), groups, terms, figures)

    @staticmethod
    def joined(tables: Sequence["CoefficientTable"]) -> "CoefficientTable":
        """No group is in two of them."""
        filled = [table for table in tables if len(table.groups)] or tables[:1]
        if len(filled) == 1:
            return filled[0]
        names: dict[tuple[str, str | None], int] = {}
        terms = [np.array([names.setdefault(name, len(names)) for name in t.names])[t.terms] for t in filled]
        groups, figures = np.concatenate([t.groups for t in filled]), np.hstack([t.figures for t in filled])
        return CoefficientTable(tuple(names), groups, np.concatenate(terms), figures).take(groups.argsort(stable=True))

    def take(self, rows: Array | slice) -> "CoefficientTable":
        return CoefficientTable(self.names, self.groups[rows], self.terms[rows], self.figures[:, rows])

    def of_group(self, group: int) -> "CoefficientTable":
        return self.take(slice(*self.groups.searchsorted([group, group + 1])))

    def entries(self) -> list[Coefficient]:
        names = map(self.names.__getitem__, self.terms.tolist())
        return [
            Coefficient(term=term, label=label, **dict(zip(FIGURES, figures, strict=True)))
            for (term, label), figures in zip(names, nullable(self.figures.T), strict=True)
        ]


@dataclass(frozen=True)
class Groups:
    """A model's groups, fitted or not."""

    features: tuple[Feature, ...]
    """The keys, which are the last features of the model's schema."""
    keys: GroupKeys
    failures: dict[int, Notice]
    """Why each group without a fit has none."""
    coefficients: CoefficientTable
    metrics: dict[str, MetricColumns]
    """By the name of the split, as in `ModelMetrics`."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        table, columns = self.coefficients, (array for split in self.metrics.values() for array in split.values())
        arrays = (table.groups, table.terms, table.figures, *columns)
        return self.keys.nbytes + sum(array.nbytes for array in arrays) + 400 * len(self.failures)

    def failed(self, groups: Array) -> Array:
        return np.isin(groups, list(self.failures))

    def show(self, group: int) -> dict[str, KeyValue]:
        return {name: values[0] for name, values in self.key_columns(np.array([group])).items()}

    def key_columns(self, groups: Array | slice = slice(None)) -> dict[str, list[KeyValue]]:
        """The keys as users write them."""
        return {
            f.name: key_values(f, values) for f, values in zip(self.features, self.keys.values[:, groups], strict=True)
        }

    def describe(self, group: int) -> str:
        return describe_key(self.features, self.keys.values[:, group])

    def metrics_of(self, group: int) -> dict[str, Metrics]:
        found = {
            split: {name: value for name, values in columns.items() if np.isfinite(value := values.item(group))}
            for split, columns in self.metrics.items()
        }
        return {split: Metrics.model_validate(figures) for split, figures in found.items() if figures.get("rows")}

    def route(self, columns: Columns) -> tuple[Array, list[RowFault]]:
        """From the keys' columns, each row's group or -1, and the fault of the rows whose group has no fit."""
        groups = self.keys.find(columns)

        def describe(row: int) -> str:
            key = describe_key(self.features, [column[row] for column in columns])
            if groups[row] < 0:
                return f"the model has no group where {key}."
            return f"the group where {key} could not be fitted. {self.failures[groups[row]].message}"

        unknown = (groups < 0) | self.failed(groups) if self.failures else groups < 0
        return groups, RowFault.where(unknown, "unknown_group", describe)

    def checks(self, schema: InputSchema) -> Iterator[tuple[str, bool]]:
        """As `Estimator.checks`."""
        values, table, count = self.keys.values, self.coefficients, len(self.features)
        yield "keys", count > 0 and schema.features[-count:] == self.features and is_array(values, (count, None), "f")
        yield "keys", len(self) > 0 and np.array_equal(GroupKeys.of(values).values, values)
        for feature, column in zip(self.features, values, strict=True):
            known = not feature.levels or np.isin(column, np.arange(len(feature.levels))).all()
            dated = feature.type != "datetime" or -719_162 <= column.min() <= column.max() < 2_932_896
            yield "keys", bool(known and dated) and feature.fill is None and feature.type != "complex"
        yield "failures", all(0 <= group < len(self) for group in self.failures)
        yield "coefficients", is_array(table.groups, (None,), "i") and is_array(table.terms, table.groups.shape, "i")
        yield "coefficients", table.figures.shape == (len(FIGURES), len(table.groups)) and table.figures.dtype == float
        yield "coefficients", bool((np.diff([0, *table.groups.tolist(), len(self) - 1]) >= 0).all())
        yield "coefficients", bool(((table.terms >= 0) & (table.terms < len(table.names))).all())
        for split, columns in self.metrics.items():
            shaped = all(array.shape == (len(self),) and array.dtype == float for array in columns.values())
            yield (
                "metrics",
                split in ("train", "test") and "rows" in columns and columns.keys() <= set(METRICS) and shaped,
            )
            yield "metrics", not ((columns["rows"] % 1 > 0) | (np.abs(columns["rows"]) > 2**53)).any()


def key_values(feature: Feature, values: Array) -> list[Any]:
    if feature.type == "category":
        return list(map(feature.levels.__getitem__, values.astype(np.intp).tolist()))
    if feature.type == "datetime":
        return list(map(feature.show, values.tolist()))
    whole = (values % 1 == 0).all() and np.abs(values).max(initial=0) <= 2**53
    return list(values.astype(bool if feature.type == "boolean" else np.int64 if whole else float).tolist())


def describe_key(features: Sequence[Feature], values: Any) -> str:
    def shown(feature: Feature, value: float) -> str:
        return "new" if feature.levels and value < 0 else quoted(key_values(feature, np.array([value]))[0])

    return " and ".join(f"{quoted(f.name)} is {shown(f, value)}" for f, value in zip(features, values, strict=True))


def nullable(figures: Array) -> list[Any]:
    """As lists, with None for what is not a finite number."""
    finite = np.isfinite(figures)
    cells: list[Any] = (figures if finite.all() else np.where(finite, figures.astype(object), None)).tolist()  # type: ignore[call-overload]
    return cells
