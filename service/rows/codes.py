"""The codes of the columns that sort rows into clusters or absorbed levels. They may be far more than a category's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from service.errors import Invalid, quoted
from service.numerics.arrays import Array
from service.numerics.distinct import distinct
from service.numerics.solvers.base import Solver
from service.numerics.solvers.registry import SOLVERS
from service.rows.passes import Passes
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Partition, Table

MOST_LEVELS = 5_000_000


@dataclass(frozen=True)
class Coding:
    """How one table's column becomes codes from 0. Not every code need have rows."""

    column: str
    count: int
    gaps: bool
    first: float | None = None
    """Of whole numbers that lie close together: the code is the distance from this one."""
    numbers: Array | None = None
    """Of other numbers, all of them in rising order. Text has the table's own codes."""

    def is_missing(self, partition: Partition) -> Array:
        (stored,) = partition.read([self.column])
        missing: Array = stored < 0 if stored.dtype.kind == "i" else np.isnan(stored)
        return missing

    def codes(self, partition: Partition) -> Array:
        """Each row's code, which is arbitrary where the value is missing."""
        (stored,) = partition.read([self.column])
        if self.numbers is not None:
            stored = np.searchsorted(self.numbers, stored)
        codes: Array = (stored if self.first is None else stored - self.first).astype(np.intp, copy=False)
        return codes.clip(0, self.count - 1) if self.gaps else codes

    def numbers_at(self, codes: Array) -> Array | None:
        """The numbers behind these codes; None for text."""
        if self.first is not None:
            return codes + self.first
        return None if self.numbers is None else self.numbers[codes]


@dataclass(frozen=True)
class Codings:
    """What a fit reads beside its features, and a row must have."""

    clusters: tuple[Coding, ...] = ()
    absorbed: tuple[Coding, ...] = ()

    @property
    def every(self) -> tuple[Coding, ...]:
        return self.clusters + self.absorbed


def coded_columns(
    info: TableInfo, absorb: Sequence[str], solver: Solver[Any], options: Any, target: Column
) -> tuple[list[Column], list[Column]]:
    """The columns to cluster by, and those to absorb."""
    clusters = [key_column(info, name, "options.cluster") for name in getattr(options, "cluster", None) or ()]
    absorbed = [key_column(info, name, "absorb") for name in absorb]
    if absorbed and not solver.absorbs:
        takers = ", ".join(name for name, other in SOLVERS.items() if other.absorbs)
        detail = f"{solver.name} takes no `absorb`. Use one of {takers}, or make the column a feature."
        raise Invalid("invalid_option", detail)
    if getattr(options, "kind", None) == "cluster" and not clusters + absorbed:
        raise Invalid(
            "invalid_option", 'Clustered errors need their column in `options`, such as "cluster": ["state"].'
        )
    if any(column.name == target.name for column in absorbed):
        raise Invalid("target_as_feature", f"{quoted(target.name)} is the target; take it out of `absorb`.")
    for field, columns in (("options.cluster", clusters), ("absorb", absorbed)):
        if len({column.name for column in columns}) < len(columns):
            raise Invalid("repeated_feature", f"`{field}` names a column more than once.")
    return clusters, absorbed


def learn_codings(clusters: Sequence[Column], absorbed: Sequence[Column], table: Table, passes: Passes) -> Codings:
    keys = {
        name: _coding(column, table, passes) for name, column in {c.name: c for c in (*clusters, *absorbed)}.items()
    }
    return Codings(tuple(keys[column.name] for column in clusters), tuple(keys[column.name] for column in absorbed))


def with_all_levels(table: Table, names: Iterable[str]) -> TableInfo:
    """The table's description, in which these columns list their levels even past `max_levels`."""
    large = {column.name for column in map(table.info.find, names) if column and column.has_too_many_levels}
    if not large:
        return table.info
    columns = [
        replace(column, levels=table.levels(column.name), problem=None) if column.name in large else column
        for column in table.info.columns
    ]
    return TableInfo(**dict(table.info) | {"columns": columns})


def key_column(info: TableInfo, name: str, field: str) -> Column:
    """A column to group, cluster or absorb by, however many levels it has."""
    column = info.find(name)
    if column is None or not column.has_too_many_levels:
        column = info.column(name)
    if column.type == "complex":
        raise Invalid("wrong_column_type", f"`{field}` takes no complex column, which {quoted(column.name)} is.")
    if column.missing == info.rows:
        raise Invalid("empty_column", f"Column {quoted(column.name)} has no values.")
    return column


def _coding(column: Column, table: Table, passes: Passes) -> Coding:
    if column.type == "category":
        key = Coding(column.name, column.level_count or len(table.levels(column.name)), column.missing > 0)
    else:
        parts = passes.map(partial(_distinct, column.name), table.partitions)
        numbers = reduce(lambda ours, theirs: distinct(np.concatenate([ours, theirs]))[: MOST_LEVELS + 1], parts)
        span = numbers[-1] - numbers[0] + 1
        if span <= min(2 * len(numbers), MOST_LEVELS) and (numbers == np.rint(numbers)).all():
            return Coding(column.name, int(span), column.missing > 0, first=float(numbers[0]))
        key = Coding(column.name, len(numbers), column.missing > 0, numbers=numbers)
    if key.count > MOST_LEVELS:
        detail = f"Column {quoted(column.name)} has more than {MOST_LEVELS:,} values, too many to absorb or cluster by."
        raise Invalid("too_many_levels", detail)
    return key


def _distinct(name: str, partition: Partition) -> Array:
    return distinct(partition.read([name])[0])


def time_steps(options: Any, table: Table, passes: Passes) -> list[Column]:
    """For `hac`, the column whose values are the steps of time; none where the rows are in order, one to a step."""
    if getattr(options, "kind", None) != "hac":
        return []
    if options.order_by is None:
        dates = [c for c in table.info.columns if c.type == "datetime" and not (c.missing or c.problem)]
    elif (dates := [table.info.column(options.order_by)])[0].type not in ("number", "datetime"):
        raise Invalid(
            "wrong_column_type", f"`options.order_by` takes dates or numbers, unlike {quoted(options.order_by)}."
        )
    rises = {column.name: _least_rise(column.name, table, passes) for column in dates}
    if not dates or max(rises.values()) > 0:
        return []
    # Of several, one that the rows are sorted by is the likelier clock.
    return [max(dates, key=lambda column: rises[column.name] == 0)]


def _least_rise(name: str, table: Table, passes: Passes) -> float:
    """The least that a column rises from one row to the next; NaN if it has gaps."""
    first, last, least = np.array(list(passes.map(partial(_ends_and_rise, name), table.partitions))).T
    return float(np.append(least, first[1:] - last[:-1]).min())


def _ends_and_rise(name: str, partition: Partition) -> tuple[float, float, float]:
    (values,) = partition.read([name])
    return values[0], values[-1], np.diff(values).min(initial=np.inf)
