"""A likelihood without a maximum: which levels cause it, and how `auto` gets round it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from service.errors import Invalid, Notice, listed
from service.features.schema import BOOLEAN_LEVELS
from service.numerics.arrays import Array
from service.numerics.families import Family
from service.numerics.methods.cached_blocks import add_each
from service.rows.selection import Filter, Selection
from service.tabular.table import Columns, Partition
from service.training.methods.regression.blocks import EncodedRows, TableBlock
from service.training.resolve import Plan

PENALISED = Notice(
    "penalised", "The features separate the classes, so the fit has a ridge penalty (alpha 1), and no standard errors."
)
_MOST_CELLS = 100_000

_Table = list[tuple[int, tuple[str, ...]]]
"""An effect's variables, each with its levels."""


def with_light_penalty(plan: Plan) -> Plan:
    options = replace(plan.options, alpha=1.0)
    return replace(plan, options=options, spec=replace(plan.spec, centred_products=plan.solver.any_basis(options)))


class SeparatedLevels(Invalid):
    """Some levels, or combinations of levels, have a target that is always at an end."""

    others: Filter
    """It keeps the other rows."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Invalid, (self.code, self.detail)


def with_levels_named(error: Invalid, data: EncodedRows, family: Family) -> Invalid:
    """The error itself, unless it comes of `SeparatedLevels`."""
    schema, spec = data.encoder.schema, data.encoder.spec
    levels = [
        v.levels or (BOOLEAN_LEVELS if data.encoder.is_feature(v) and schema.feature(v.name).type == "boolean" else ())
        for v in spec.variables
    ]
    tables = [[(part.variables[0], levels[part.variables[0]]) for part in effect] for effect in spec.effects]
    tables = [table for table in tables if 1 < math.prod(len(each) for _, each in table) <= _MOST_CELLS]
    if not tables or len(schema.target.levels) > 2:
        return error
    counts = data.reduce(partial(_counts, family, tables), add_each)
    for table, (rows, pulls) in zip(tables, counts, strict=True):
        cells = np.flatnonzero((rows > 0) & (np.abs(pulls) == rows))
        if len(cells):
            places = zip(*np.unravel_index(cells, [len(each) for _, each in table]), strict=True)
            names = (
                ":".join(
                    f"{spec.variables[at].name}={each[level]}" for (at, each), level in zip(table, cell, strict=True)
                )
                for cell in places
            )
            what = "has only one class" if family.link.name == "logit" else "is zero"
            named = SeparatedLevels(
                "separation",
                f"No finite estimate exists: the target {what} in the training rows with {listed(names)}. Merge such "
                'a level with another, leave out its rows, or add a penalty, such as "options": {"alpha": 1}.',
            )
            named.others = partial(_outside, data.selection, table, cells)
            return named
    return error


def _cells(table: _Table, variables: Columns) -> Array:
    codes = [variables[at].astype(np.intp) for at, _ in table]
    return np.asarray(np.ravel_multi_index(codes, [len(each) for _, each in table], mode="clip"))


def _counts(family: Family, tables: list[_Table], block: TableBlock) -> tuple[Array, ...]:
    """For each table, its cells' rows, and the sums of the directions in which those rows pull without end."""
    values = block.encoded.encoder.variables(block.encoded.columns, len(block.y)).values
    directions, counts = family.free_direction(block.y), []
    for table in tables:
        cells, size = _cells(table, values), math.prod(len(each) for _, each in table)
        counts.append(np.array([np.bincount(cells, each, size) for each in (None, directions)]))
    return tuple(counts)


def _outside(selection: Selection, table: _Table, cells: Array, partition: Partition) -> Array:
    picked, keep = selection.read(partition), np.ones(partition.rows, bool)
    if len(picked.y):
        keep[picked.positions - partition.first_row] = ~np.isin(_cells(table, picked.variables), cells)
    return keep
