"""The rows that effects are averaged over, and the cells that they fall into."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from service.analysis.effects.report import OverRows
from service.analysis.fitted_rows import fitted_round
from service.errors import Invalid
from service.features.binding import declared
from service.features.row_rule import RowRule
from service.features.transforms import Expression
from service.limits import Limits
from service.model.fitted import FittedModel
from service.model.groups import key_values
from service.numerics.arrays import Array
from service.rows.chosen import Computed, rule_for
from service.rows.codes import key_column, with_all_levels
from service.rows.passes import Passes
from service.rows.selection import Filter, Picked, Selection, select_for
from service.tabular.schema import Column
from service.tabular.table import Partition, Table

Key = tuple[float, ...]
"""A cell's values in some columns, with `_GAP` for a missing one."""

_GAP = np.inf


@dataclass(frozen=True)
class Averaged:
    """The rows of a table that a request is about."""

    table: Table
    selection: Selection
    filters: tuple[Filter, ...]
    """Those that give the fit's own rows."""
    condition: Expression | None
    by: list[Column]

    @staticmethod
    def of(
        model: FittedModel, table: Table, request: OverRows, with_target: bool, passes: Passes, limits: Limits
    ) -> "Averaged":
        """`table` is under the model's rule. Without `with_target`, its rows need only the features."""
        filters: tuple[Filter, ...] = ()
        clusters: Sequence[str] = ()
        if request.dataset is None:
            fitted, clusters = fitted_round(model, table, passes, limits), model.report.options.get("cluster") or ()
            table, filters = fitted.marked(table), tuple(fitted.training)
        schema = model.schema
        if request.weighted and not (schema.weights and table.info.find(schema.weights.name)):
            raise Invalid("invalid_request", "`weighted` needs a model with `weights`, and rows that have that column.")
        if not with_target and schema.features:  # A selection reads some target, so a feature stands in.
            model = replace(model, encoder=replace(model.encoder, schema=replace(schema, target=schema.features[0])))
        # A row without its cluster lacks a value, so it is wanted and then dropped, as in the fit.
        selection = select_for(model, table).where(*(partial(_has, table.info.column(name).name) for name in clusters))
        if not with_target and schema.features:
            selection = replace(selection, target=selection.features[0])
        by = [key_column(table.info, name, "by") for name in dict.fromkeys(request.by)]
        condition = rule_for(request.where, None, table, known=False).condition
        return Averaged(table, selection if request.dataset else selection.lenient(), filters, condition, by)

    def reader(self, filtered: bool = True) -> Callable[[Partition], tuple[Picked, int]]:
        """A function from a partition to its usable rows, and the count of those that were wanted."""
        where = [Computed.of(self.condition, self.table).holds] if self.condition and filtered else []
        return partial(_read, self.selection, (*self.filters, *where))

    def keys(self, partition: Partition, picked: Picked) -> list[Array]:
        """The rows' values of `by`."""
        return values_at(partition.read([column.name for column in self.by]) if self.by else [], partition, picked)

    def shown(self, keys: list[Key]) -> list[dict[str, Any]]:
        """Each cell's values as users write them."""
        info, shown = with_all_levels(self.table, [column.name for column in self.by]), [dict[str, Any]() for _ in keys]
        for column, values in zip(self.by, np.array(keys).T, strict=True):
            known = iter(key_values(declared(info.column(column.name)), values[values != _GAP]))
            for group, value in zip(shown, values, strict=True):
                group[column.name] = None if value == _GAP else next(known)
        return shown


def rule_over(model: FittedModel, table: Table, request: OverRows, with_target: bool, passes: Passes) -> RowRule:
    """The model's rule, for these rows. Its `where` is set aside for a `dataset` whose wanted rows all fail it."""
    rule = model.row_rule if with_target else replace(model.row_rule, target=None)
    if request.dataset is None or rule.condition is None:
        return rule
    if all(map(table.info.find, rule.condition.columns())):
        asked = rule_for(request.where, None, table, known=False).condition
        if asked is None:
            return rule
        own, both = Computed.of(rule.condition, table), Computed.of(asked, table)
        if any(passes.map(lambda rows: (own.holds(rows) & both.holds(rows)).any(), table.partitions)):
            return rule
    return replace(rule, where=None)


def values_at(columns: Iterable[Array], partition: Partition, picked: Picked) -> list[Array]:
    """Of a partition's stored columns, the picked rows' values, fit to be keys."""
    values = (column[picked.positions - partition.first_row] for column in columns)
    return [np.where(each < 0 if each.dtype.kind == "i" else np.isnan(each), _GAP, each) for each in values]


def cells(columns: list[Array], count: int) -> tuple[Array, Array]:
    """The rows in order of their values in these columns, and where each run of like ones starts and the last ends."""
    order = np.lexsort(columns[::-1]) if columns else np.arange(count)
    ends = np.zeros(count + 1, bool)
    ends[[0, -1]] = True
    for column in (column[order] for column in columns):
        ends[1:-1] |= column[1:] != column[:-1]
    return order, np.flatnonzero(ends)


def _read(selection: Selection, filters: tuple[Filter, ...], partition: Partition) -> tuple[Picked, int]:
    if not filters:
        return selection.read(partition), partition.rows
    wanted = np.logical_and.reduce([keep(partition) for keep in filters])
    return selection.where(lambda _: wanted).read(partition), int(np.count_nonzero(wanted))


def _has(name: str, partition: Partition) -> Array:
    (values,) = partition.read([name])
    return np.asarray(values >= 0 if values.dtype.kind == "i" else ~np.isnan(values))
