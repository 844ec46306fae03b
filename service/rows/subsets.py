"""Some of a table's rows as a table of their own, so that what reads it need know nothing of the choice."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from service.errors import Invalid
from service.numerics.arrays import Array
from service.rows.passes import Passes
from service.tabular.ranges import Ranges
from service.tabular.schema import Column, TableInfo
from service.tabular.table import Columns, Partition, Table, count_missing

# What samples a table reads its first partition, so sparse ones are joined: up to this many rows, or this many of them.
_ENOUGH_ROWS, _MOST_PIECES = 5_000, 64
_DATA_ROWS = re.compile(r"(?<=[Dd]ata row)s? \d+(?:(?:,| and| or) \d+)*")


@dataclass(frozen=True)
class _Piece:
    """The chosen rows of one partition."""

    whole: Partition
    chosen: bytes
    """A bit for each row, so that a partition stays a small handle."""
    rows: int

    def places(self) -> Array:
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.chosen, np.uint8)).view(bool))

    def read(self, names: Sequence[str]) -> list[Array]:
        places = self.places()
        return [column.take(places) for column in self.whole.read(names)]


@dataclass(frozen=True)
class _SomeRows:
    """A `Partition` of the chosen rows."""

    pieces: tuple[_Piece, ...]
    first_row: int
    rows: int
    codes: Mapping[str, Array] = field(default_factory=dict)
    """For a category that has lost levels, the new code of each old one, and then -1 for a missing value."""

    def read(self, names: Sequence[str]) -> Columns:
        parts = zip(*(piece.read(names) for piece in self.pieces), strict=True)
        columns = zip(names, (part[0] if len(part) == 1 else np.concatenate(part) for part in parts), strict=True)
        return [self.codes[name][column] if name in self.codes else column for name, column in columns]

    def positions(self) -> Array:
        """Where its rows stand in the whole table."""
        return np.concatenate([piece.places() + piece.whole.first_row for piece in self.pieces])


def subset(table: Table, keep: Callable[[Partition], Array], passes: Passes) -> Table:
    """The rows for which `keep` is true. Their description is the whole table's, less its ranges."""
    runs, sizes = list[list[_Piece]](), list[int]()
    for whole, (chosen, rows) in zip(table.partitions, passes.map(partial(_bits, keep), table.partitions), strict=True):
        if rows and (not runs or sizes[-1] >= _ENOUGH_ROWS or len(runs[-1]) == _MOST_PIECES):
            runs.append([])
            sizes.append(0)
        if rows:
            runs[-1].append(_Piece(whole, chosen, rows))
            sizes[-1] += rows
    starts = np.cumsum([0, *sizes]).tolist()
    parts = list(map(_SomeRows, map(tuple, runs), starts, sizes))

    def source_rows(rows: Array) -> Array:
        owners, found = np.searchsorted(starts, rows, "right") - 1, np.empty_like(rows)
        for at in np.unique(owners):
            found[owners == at] = parts[at].positions()[rows[owners == at] - starts[at]]
        return table.source_rows(found)

    columns = [replace(column, range=None) for column in table.info.columns]
    info = TableInfo(rows=starts[-1], columns=columns, warnings=table.info.warnings)
    return Table(info, parts, table.without_source, source_rows, table.rows_excluded)


def recounted(table: Table, passes: Passes) -> Table:
    """A `subset` with its own missing values and levels, and the range by which later percentages are judged."""
    changing = {c.name: c for c in table.info.columns if (c.missing or c.levels or c.unit == "%") and _has_values(c)}
    shares = [name for name, column in changing.items() if column.unit == "%"]
    sizes, ranges, codes = {name: len(c.levels or ()) for name, c in changing.items()}, Ranges(shares), {}
    counts = {name: np.zeros(size + 1, np.int64) for name, size in sizes.items()}
    for found in passes.map(partial(_counts, sizes), table.partitions) if changing else ():
        for name, part in zip(sizes, found, strict=True):
            counts[name] += part
    for partition in table.partitions if shares else ():
        ranges.add(np.array(partition.read(shares)))
    for name, column in changing.items():
        changing[name] = column = replace(column, missing=int(counts[name][0]))
        if column.levels and not (used := counts[name][1:] > 0).all():
            column.levels, column.level_count = [column.levels[at] for at in np.flatnonzero(used)], int(used.sum())
            codes[name] = np.append(used.cumsum() - 1, -1).astype(np.int32)
    for name, extremes in ranges.found().items():
        changing[name].range = extremes.range
    columns = [changing.get(column.name, column) for column in table.info.columns]
    info = TableInfo(rows=table.info.rows, columns=columns, warnings=table.info.warnings)
    parts = [replace(part, codes=codes) for part in table.partitions if isinstance(part, _SomeRows)]
    return replace(table, info=info, partitions=parts)


def renumbered(message: str, source_rows: Callable[[Array], Array], rows: int) -> str:
    """A message about some `rows`, in which each data row has the number that it has in their source."""

    def source(number: re.Match[str]) -> str:
        at = int(number[0][:18]) - 1
        return str(source_rows(np.array([at]))[0] + 1) if 0 <= at < rows else number[0]

    return _DATA_ROWS.sub(lambda named: re.sub(r"\d+", source, named[0]), message)


@contextmanager
def naming_source_rows(table: Table) -> Iterator[Table]:
    """Makes a refusal of one of the table's rows name it as its dataset does."""
    try:
        yield table
    except Invalid as error:
        raise type(error)(error.code, renumbered(error.detail, table.source_rows, table.info.rows)) from None


def _bits(keep: Callable[[Partition], Array], partition: Partition) -> tuple[bytes, int]:
    chosen = keep(partition)
    return np.packbits(chosen).tobytes(), int(np.count_nonzero(chosen))


def _has_values(column: Column) -> bool:
    return column.problem is None or (column.has_too_many_levels and column.level_count is not None)


def _counts(sizes: Mapping[str, int], partition: Partition) -> list[Array]:
    """Of each column with so many levels: how many values are missing, and then how many have each level."""
    return [
        np.bincount(values + np.intp(1), minlength=size + 1) if size else np.array([count_missing(values)])
        for size, values in zip(sizes.values(), partition.read(list(sizes)), strict=True)
    ]
