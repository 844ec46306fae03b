"""What a model says about each of its groups, in arrays."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from service.errors import Notice
from service.features.schema import complex_text
from service.model.checks import Checks, is_array
from service.model.report import FIGURES, Coefficient, Metrics, Report
from service.numerics.arrays import Array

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
    def of(entries: Sequence[Coefficient]) -> "CoefficientTable":
        """The table of one group, from its report's list."""
        figures = [list(map(attrgetter(name), entries)) for name in FIGURES]
        if is_complex := str in set(map(type, figures[0])):
            figures[0] = [None if text is None else complex(text) for text in figures[0]]
        names = tuple(map(attrgetter("term", "label"), entries))
        return CoefficientTable.listing(names, np.array(figures, complex if is_complex else float)[..., None])

    @staticmethod
    def listing(
        names: tuple[tuple[str, str | None], ...], figures: Array, shown: Array | None = None
    ) -> "CoefficientTable":
        """The table of `FIGURES` × terms × groups, with the terms × groups that are `shown`: by default, all."""
        listed = np.ones(figures.shape[:0:-1], bool) if shown is None else shown.T
        groups, terms = np.nonzero(listed)
        return CoefficientTable(names, groups, terms, np.array([figure.T[listed] for figure in figures]))

    @staticmethod
    def joined(tables: Sequence["CoefficientTable"]) -> "CoefficientTable":
        """One table, from several of which no two have the same group."""
        filled = [table for table in tables if len(table.groups)] or [CoefficientTable.of([])]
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
        estimates, *others = nullable(self.figures.real)
        if self.figures.dtype.kind == "c":
            estimates = [None if np.isnan(value) else complex_text(value) for value in self.figures[0].tolist()]
        names = zip(*map(self.names.__getitem__, self.terms.tolist()), strict=True)
        return list(map(Coefficient, *names, estimates, *others)) if estimates else []


@dataclass(frozen=True)
class GroupWarning:
    """A warning, and the groups whose fit has it."""

    code: str
    message: str
    groups: Array


@dataclass(frozen=True)
class Results:
    """The coefficients, metrics and warnings of each of a model's groups."""

    coefficients: CoefficientTable
    metrics: dict[str, MetricColumns]
    """By the name of the split, as in `ModelMetrics`."""
    warnings: list[GroupWarning] = field(default_factory=list)

    @staticmethod
    def of(report: Report) -> "Results":
        """The results of a model's only group, which its report holds."""
        splits = {"train": report.metrics.train, "test": report.metrics.test}
        metrics = {
            split: {name: np.array([value], float) for name in METRICS if (value := getattr(figures, name)) is not None}
            for split, figures in splits.items()
            if figures
        }
        warnings = [GroupWarning(notice.code, notice.message, np.zeros(1, np.intp)) for notice in report.warnings]
        return Results(CoefficientTable.of(report.coefficients), metrics, warnings)

    @staticmethod
    def gathered(parts: Iterable[tuple[Array, "Results"]], size: int) -> "Results":
        """The results of `size` groups. Each part comes with where its own groups stand among those, or -1."""
        tables, metrics = [], defaultdict[str, MetricColumns](dict)
        warned = defaultdict[tuple[str, str], list[Array]](list)
        for places, part in parts:
            table, kept = replace(part.coefficients, groups=places[part.coefficients.groups]), places >= 0
            tables.append(table if kept.all() else table.take(table.groups >= 0))
            for split, columns in part.metrics.items():
                for name, values in columns.items():
                    if name not in metrics[split]:
                        metrics[split][name] = np.full(size, np.nan)
                    metrics[split][name][places[kept]] = values[kept]
            for warning in part.warnings:
                warned[warning.code, warning.message].append(places[warning.groups])
        every = ((text, np.sort(np.concatenate(groups))) for text, groups in warned.items())
        warnings = [GroupWarning(*text, groups[groups >= 0]) for text, groups in every if groups[-1] >= 0]
        return Results(CoefficientTable.joined(tables), {k: measured(v) for k, v in metrics.items()}, warnings)

    @property
    def nbytes(self) -> int:
        table, columns = self.coefficients, (array for split in self.metrics.values() for array in split.values())
        warned = sum(300 + warning.groups.nbytes for warning in self.warnings)
        return warned + sum(array.nbytes for array in (table.groups, table.terms, table.figures, *columns))

    def metrics_of(self, group: int) -> dict[str, Metrics]:
        found = {split: metrics_at(columns, group) for split, columns in self.metrics.items()}
        return {split: metrics for split, metrics in found.items() if metrics}

    def warnings_of(self, group: int) -> list[Notice]:
        return [Notice(warning.code, warning.message) for warning in self.warnings if group in warning.groups]

    def checks(self, size: int) -> Checks:
        table = self.coefficients
        yield "coefficients", is_array(table.groups, (None,), "i") and is_array(table.terms, table.groups.shape, "i")
        yield "coefficients", table.figures.shape == (len(FIGURES), len(table.groups)) and table.figures.dtype == float
        yield "coefficients", bool((np.diff([0, *table.groups.tolist(), size - 1]) >= 0).all())
        yield "coefficients", bool(((table.terms >= 0) & (table.terms < len(table.names))).all())
        for split, columns in self.metrics.items():
            shaped = all(array.shape == (size,) and array.dtype == float for array in columns.values())
            yield "metrics", split in ("train", "test") and shaped and {"rows"} <= columns.keys() <= set(METRICS)
            yield "metrics", not ((columns["rows"] % 1 > 0) | (np.abs(columns["rows"]) > 2**53)).any()
        for groups in (warning.groups for warning in self.warnings):
            yield (
                "warnings",
                is_array(groups, (None,), "i") and len(groups) > 0 and 0 <= groups.min() <= groups.max() < size,
            )


def metrics_at(columns: MetricColumns, group: int, **others: Any) -> Metrics | None:
    """One group's metrics, with any `others` that are not numbers; None if it has no rows."""
    figures = {name: value for name, values in columns.items() if math.isfinite(value := values.item(group))}
    return Metrics(**figures, **others) if figures.get("rows") else None


def measured(columns: MetricColumns) -> MetricColumns:
    """The columns without the metrics that no group has."""
    return {name: values for name, values in columns.items() if name == "rows" or np.isfinite(values).any()}


def nullable(figures: Array) -> list[Any]:
    """The figures as lists, with None for what is not a finite number."""
    finite = np.isfinite(figures)
    cells: list[Any] = (figures if finite.all() else np.where(finite, figures.astype(object), None)).tolist()  # type: ignore[call-overload]
    return cells
