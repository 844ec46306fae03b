"""A smooth's table in SQL: straight pieces between a curve's knots, or a case for each level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.exports.sql_expressions import double, factor
from service.numerics.arrays import Array
from service.numerics.grids import NOWHERE
from service.numerics.smoothing.priors import Axis


class Side(NamedTuple):
    """One variable of a table."""

    axis: Axis
    value: str
    """NULL where it is missing."""
    levels: Sequence[str]


def table_sql(sides: Sequence[Side], cells: Array) -> str:
    """A row's value in a table with an axis for each side. Each side's value is written once."""
    named = [side._replace(value=name) for side, name in zip(sides, "ab", strict=False)]
    inputs = ", ".join(f"{side.value} AS {name}" for side, name in zip(sides, "ab", strict=False))
    if len(sides) == 1:
        return f"(SELECT {_line(named[0], cells)} FROM (SELECT {inputs}) AS inputs)"
    down, across = named
    position = _line(down, np.arange(float(down.axis.size)), NOWHERE)
    rows = " + ".join(
        f"CASE WHEN ABS(p - {at}) < 1 THEN (1 - ABS(p - {at})) * {_line(across, row)} ELSE 0 END"
        for at, row in enumerate(cells)
    )
    # With an OFFSET, neither database writes the position out again wherever it is used.
    placed = f"SELECT {position} AS p, b FROM (SELECT {inputs}) AS inputs LIMIT 1 OFFSET 0"
    return f"(SELECT {rows} FROM ({placed}) AS placed)"


def _line(side: Side, table: Array, nowhere: float = 0.0) -> str:
    (axis, x, levels), heights = side, table.tolist()
    cases = [f"WHEN {x} IS NULL THEN {heights[-1] if axis.gap else nowhere!r}"]
    if axis.knots is None:
        cases += [f"WHEN {x} = {level} THEN {height!r}" for level, height in zip(levels, heights, strict=False)]
        return double(f"CASE {' '.join(cases)} ELSE {nowhere!r} END")
    knots, slopes = axis.knots.tolist(), (np.diff(table[: axis.count]) / np.diff(axis.knots)).tolist()
    cases.append(f"WHEN {x} < {knots[0]!r} THEN {heights[0]!r}")
    cases += [
        f"WHEN {x} < {end!r} THEN {height!r} + {slope!r} * {factor(x, start, 1e-150)}"
        for start, end, height, slope in zip(knots, knots[1:], heights, slopes, strict=False)
    ]
    return double(f"CASE {' '.join(cases)} ELSE {heights[axis.count - 1]!r} END")
