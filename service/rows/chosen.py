"""The rows that a model learns from or is scored on: those that meet its `where`, with its target computed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, quoted
from service.features.faults import RowFault, refuse_first
from service.features.row_rule import NO_RULE, RowRule
from service.features.transforms import Expression, Program
from service.limits import Limits
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.rows.codes import with_all_levels
from service.rows.passes import Passes
from service.rows.subsets import naming_source_rows, recounted, subset
from service.tabular.reading.conform import conform
from service.tabular.schema import Column
from service.tabular.table import Columns, Partition, Table, count_missing


def model_rows(
    model: FittedModel, table: Table, passes: Passes, limits: Limits, own: bool = False
) -> AbstractContextManager[Table]:
    """Any table as a model reads it, for the length of a `with`. Its `own` is the one that it was fitted on."""
    return chosen_rows(model.row_rule, table if own else conform(table, model.expected(), limits), passes)


def rule_for(where: str | None, formula: str | None, table: Table, known: bool) -> RowRule:
    """`RowRule.of`, with its levels checked even where the table's description has too many to list."""
    names = [column.name for column in RowRule.of(where, formula, table.info, known).columns]
    return RowRule.of(where, formula, with_all_levels(table, names), known) if names else NO_RULE


def chosen_rows(rule: RowRule, table: Table, passes: Passes) -> AbstractContextManager[Table]:
    """The table under a rule, for the length of a `with`, in which refusals name rows as the whole table does."""
    if rule.condition:
        whole, table = table, subset(table, Computed.of(rule.condition, table).holds, passes)
        if not table.info.rows:
            raise Invalid("no_usable_rows", f"No row of the table meets the model's `where`, {quoted(rule.where)}.")
        table = replace(recounted(table, passes), rows_excluded=whole.info.rows - table.info.rows)
    if rule.made and (column := rule.target_column):
        with naming_source_rows(table):
            table = _with_column(table, column, Computed.of(rule.made, table).defined, passes)
    return naming_source_rows(table)


def blanked(rule: RowRule, target: str, table: Table, passes: Passes) -> Table:
    """The same rows, with the target missing where the rule would leave one out: for a second model on them."""
    if rule.condition is None:
        return table
    column = table.info.column(target)
    return _with_column(table, column, partial(_blanked, Computed.of(rule.condition, table), column.name), passes)


@dataclass(frozen=True)
class Computed:
    """An expression, bound to one table's columns and levels. It travels to where a pass runs."""

    expression: Expression
    columns: dict[str, str]
    """The table's name for each of its columns, which may differ in case."""

    @staticmethod
    def of(expression: Expression, table: Table) -> "Computed":
        info = with_all_levels(table, expression.columns())
        columns = {name: info.column(name) for name in expression.columns()}
        coded = expression.coded(lambda name: columns[name].levels or ())
        return Computed(coded, {name: column.name for name, column in columns.items()})

    def holds(self, partition: Partition) -> Array:
        return np.asarray(self.values(partition)[0] == 1)

    def defined(self, partition: Partition) -> Array:
        """Its values, with NaN for what is missing. A row where it is undefined is refused."""
        values, faults = self.values(partition)
        refuse_first(faults, lambda row: f"Data row {partition.first_row + row + 1}")
        return values

    def values(self, partition: Partition) -> tuple[Array, list[RowFault]]:
        stored = partition.read(list(self.columns.values()))
        columns = [np.where(values < 0, np.nan, values) if values.dtype.kind == "i" else values for values in stored]
        program, faults = Program([self.expression], {n: at for at, n in enumerate(self.columns)}), list[RowFault]()
        (values,) = program.with_gaps(columns, partition.rows, partial(program.note_fault, faults, columns))
        return values, faults


@dataclass(frozen=True)
class WithColumn:
    """A `Partition` with one column that is computed, perhaps in place of one of its own."""

    stored: Partition
    first_row: int
    rows: int
    name: str
    compute: Callable[[Partition], Array]

    def read(self, names: Sequence[str]) -> Columns:
        others = [name for name in names if name != self.name]
        stored = iter(self.stored.read(others) if others else ())
        return [self.compute(self.stored) if name == self.name else next(stored) for name in names]


def _with_column(table: Table, column: Column, compute: Callable[[Partition], Array], passes: Passes) -> Table:
    missing = sum(passes.map(partial(_count_missing, compute), table.partitions))
    info = table.info.with_columns(replace(column, missing=missing, range=None))
    parts = [WithColumn(part, part.first_row, part.rows, column.name, compute) for part in table.partitions]
    return replace(table, info=info, partitions=parts, attachment=table.without_source)


def _count_missing(compute: Callable[[Partition], Array], partition: Partition) -> int:
    return count_missing(compute(partition))


def _blanked(condition: Computed, name: str, partition: Partition) -> Array:
    (values,) = partition.read([name])
    return np.where(condition.holds(partition), values, -1 if values.dtype.kind == "i" else np.nan)
