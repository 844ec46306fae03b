"""Finds the columns of whole numbers that are codes, such as a store's number: their order and size mean nothing."""

import re
from itertools import compress

import numpy as np

from service.numerics.arrays import Array
from service.rows.passes import Passes
from service.rows.selection import cut
from service.tabular.schema import Column
from service.tabular.table import Table
from service.training.methods.regression.column_stats import numbers_in

_SAMPLE_ROWS = 5_000
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#")
# As the last word of a name, these say what its numbers label. In the plural they would count.
_LABELLED = frozenset(
    {"store", "shop", "outlet", "branch", "site", "plant", "warehouse", "dept", "department", "division", "team"}
    | {"region", "zone", "district", "county", "state", "country", "city", "zip", "zipcode", "postcode", "ward"}
    | {"product", "item", "sku", "brand", "category", "type", "channel", "segment", "machine", "batch", "id", "code"}
)
_NUMBER_WORDS = frozenset(["no", "nr", "num", "number", "#"])
# With fewer rows for each level, or more levels, their effects would be mostly noise.
_ROWS_A_LEVEL, _MOST_LEVELS = 5, 1_000
# Whatever its name, a column is a code if the target jumps between its neighbouring values: by this share of the
# target's variance, and by this multiple of what chance would give.
_JUMPING_SHARE, _JUMPING_EVIDENCE, _FEWEST_LEVELS = 0.25, 8, 6
# A wider table is one of measurements, and only names are looked at.
_MOST_TRIED = 200


class LeadingRows:
    """The first rows of some columns of numbers."""

    def __init__(self, table: Table, names: list[str]) -> None:
        self._places, self._columns = dict(zip(names, range(len(names)), strict=True)), table.partitions[0].read(names)
        self.positions = table.source_rows(np.arange(min(table.partitions[0].rows, _SAMPLE_ROWS)))
        """Where they stand in the dataset, of which a `where` may have left some rows out."""

    def __getitem__(self, name: str) -> Array:
        values: Array = self._columns[self._places[name]][:_SAMPLE_ROWS]
        return values

    def matrix(self, columns: list[Column], rows: int) -> Array:
        """columns × so many rows."""
        # A complex target makes the whole array complex.
        return np.asarray(cut(self._columns, slice(rows))).real[[self._places[column.name] for column in columns]]


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)] or [""]


def find_codes(
    columns: list[Column], target: Column, sample: LeadingRows, table: Table, passes: Passes, by_jumps: bool
) -> dict[str, int]:
    """The columns that are codes, with how many levels each has. They are known by name, and perhaps `by_jumps`."""
    numbers = [column for column in columns if column.type == "number"]
    whole = list(compress(numbers, np.asarray(~(sample.matrix(numbers, 20) % 1 > 0).any(axis=1)))) if numbers else []
    by_jumps &= target.type in ("number", "boolean") and len(whole) <= _MOST_TRIED
    y = sample[target.name] if by_jumps else None
    names = [c.name for c in whole if _is_named_as_code(c.name) or (y is not None and _jumps(sample[c.name], y))]
    levels = dict(zip(names, numbers_in(names, _MOST_LEVELS, table, passes), strict=True))
    most = min(_MOST_LEVELS, table.info.rows // _ROWS_A_LEVEL)
    return {name: len(found) for name, found in levels.items() if 2 < len(found) <= most and not (found % 1).any()}


def _is_named_as_code(name: str) -> bool:
    *before, last = words_of(name)
    # A name like item_07 is one of a series of columns, each a measure of that item.
    if "per" in before or name[-1:].isdigit():
        return False
    return last in _LABELLED or (last in _NUMBER_WORDS and not _LABELLED.isdisjoint(before))


def _jumps(values: Array, y: Array) -> bool:
    """Whether the target's mean at each value is far from halfway between those at the values beside it."""
    known = ~np.isnan(values + y)
    _, levels, rows = np.unique(values[known], return_inverse=True, return_counts=True)
    if not _FEWEST_LEVELS <= len(rows) <= len(levels) / _ROWS_A_LEVEL:
        return False
    means = np.bincount(levels, y[known]) / rows
    noise, sizes = np.var(y[known] - means[levels]), 1 / rows[:-2] + 4 / rows[1:-1] + 1 / rows[2:]
    # The median, as one step or peak is a shape that a number may well have. That of χ² is 0.455.
    bends = np.diff(means, 2) ** 2 / 0.455
    return bool(
        np.median(bends / sizes) > _JUMPING_EVIDENCE * noise
        and np.median(bends) / 6 > _JUMPING_SHARE * np.var(y[known])
    )
