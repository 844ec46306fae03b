"""How each column is read: decided from all its cells and, where those allow two ways, from the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.errors import Notice, quoted
from service.tabular.cell_counts import Tally
from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import ABSENT, DATES, EITHER_NUMBER, FRACTIONS, NUMBERS, Kind, among
from service.tabular.options import ReadOptions
from service.tabular.schema import ColumnType

_ANY = frozenset(Kind)
_IMAGINARY = frozenset({Kind.COMPLEX, Kind.IMAGINARY_UNIT})
_NOUNS = {
    "number": "a number",
    "complex": "a complex number",
    "boolean": "true or false",
    "datetime": "a date",
}


@dataclass(frozen=True)
class ColumnPlan:
    type: ColumnType
    accepted: frozenset[Kind]
    """Any other kind of cell is missing or a stray."""
    other: bool = False
    """Decimal commas, or the month first."""

    def values(self, cells: Cells) -> NDArray[Any]:
        """The values of a column that is not a category, with NaN for what is missing or stray."""
        found = cells.meanings
        values: NDArray[Any] = found.other if self.other and found.other is not None else found.values
        if not cells.counts.keys() - {Kind.EMPTY} <= self.accepted:
            values = np.where(among(found.kinds, self.accepted), values, np.nan)
        if self.type == "complex":
            values = values.astype(np.complex128)
            values.imag = 0 if found.imaginary is None else np.where(np.isnan(values), 0, found.imaginary)
        return values

    @cached_property
    def strays(self) -> frozenset[Kind]:
        return _ANY - self.accepted - ABSENT

    def fault(self, kind: Kind, text: str) -> Notice:
        """What is wrong with a stray cell, as the end of a sentence."""
        value = quoted(text)
        if self.type == "number" and kind in EITHER_NUMBER:
            return Notice(
                "ambiguous_number",
                f"{value} may have a decimal mark or a thousands separator. Pass `decimal=.` or `decimal=,`.",
            )
        if self.type == "number" and kind in FRACTIONS:
            mark = "comma" if self.other else "point"
            return Notice(
                "mixed_decimal_marks",
                f"{value} is not a number with a decimal {mark}, which the column is read with. "
                "Correct the cell, or pass the right `decimal`.",
            )
        if self.type == "datetime" and kind in (Kind.EITHER_DATE, Kind.EITHER_YEAR):
            return Notice(
                "ambiguous_date",
                f"{value} can be read as more than one date. Pass `date_format=dmy`, `mdy` or `ymd`.",
            )
        if self.type == "datetime" and kind in DATES:
            return Notice(
                "mixed_date_orders",
                f"{value} is not a date with the {'month' if self.other else 'day'} first, which the "
                "column is read with. Correct the cell, or pass the right `date_format`.",
            )
        if kind is Kind.INFINITE:
            fault = "is not finite"
        else:
            fault = "is a spreadsheet error" if kind is Kind.ERROR else f"is not {_NOUNS[self.type]}"
        return Notice("stray_value", f"{value} {fault}.")


def plan_columns(
    tallies: Mapping[str, Tally],
    declared: Callable[[str], ColumnType | None],
    options: ReadOptions,
    delimiter: str | None,
) -> dict[str, ColumnPlan]:
    types = {name: declared(name) or _find_type(tally) for name, tally in tallies.items()}

    def evidence(of_type: ColumnType, *kinds: Kind) -> set[Kind]:
        columns = (tallies[name] for name, kind in types.items() if kind == of_type)
        return {kind for tally in columns if (kind := _commoner(tally, *kinds))}

    marks = evidence("number", Kind.POINT, Kind.COMMA)
    orders = evidence("datetime", Kind.DAY_FIRST, Kind.MONTH_FIRST)
    plans = {}
    for name, tally in tallies.items():
        match types[name]:
            case "number":
                plans[name] = _number_plan(tally, options.decimal, marks, delimiter)
            case "datetime":
                plans[name] = _date_plan(tally, options.date_order(), orders)
            case "complex":
                plans[name] = ColumnPlan("complex", _IMAGINARY | NUMBERS - {Kind.COMMA, Kind.EITHER_COMMA})
            case "boolean":
                plans[name] = ColumnPlan("boolean", frozenset({Kind.BOOLEAN}))
            case "category":
                plans[name] = ColumnPlan("category", _ANY if declared(name) else _ANY - {Kind.ERROR})
    return plans


def _find_type(tally: Tally) -> ColumnType:
    """The type of at least half the cells. The rest are then strays: a few words never make a category."""
    counts = tally.counts
    numbers = tally.count(NUMBERS)
    if counts[Kind.CODE] and not tally.count(FRACTIONS) and tally.whole:
        return "category"
    # One `5i` among many real numbers is a slip of the finger, and `i` among letters is a letter.
    imaginary = tally.count(_IMAGINARY) if counts[Kind.COMPLEX] or numbers else 0
    is_complex = 20 * imaginary > numbers
    typed: dict[ColumnType, int] = {
        "complex" if is_complex else "number": numbers + imaginary,
        "datetime": tally.count(DATES),
        "boolean": counts[Kind.BOOLEAN],
    }
    best = max(typed, key=typed.__getitem__)
    return best if typed[best] >= counts[Kind.WORD] + tally.count(_IMAGINARY) - imaginary else "category"


def _commoner(tally: Tally, *kinds: Kind) -> Kind | None:
    kind = max(kinds, key=tally.counts.__getitem__)
    return kind if tally.counts[kind] else None


# A wide table has thousands of columns, but only a few plans.
_plan = cache(ColumnPlan)


def _number_plan(tally: Tally, decimal: str | None, marks: set[Kind], delimiter: str | None) -> ColumnPlan:
    either_way = frozenset({Kind.NUMBER, Kind.CODE})
    mark = {".": Kind.POINT, ",": Kind.COMMA, None: _commoner(tally, Kind.POINT, Kind.COMMA)}[decimal]
    # Between commas, another column's "1,2" may as well be a list, and says too little about 1.234.
    doubtful = delimiter == "," and Kind.COMMA in marks and tally.counts[Kind.EITHER_POINT]
    if mark is None and len(marks) == 1 and not doubtful:
        (mark,) = marks
    if mark:
        return _plan("number", either_way | EITHER_NUMBER | {mark}, mark is Kind.COMMA)
    # Semicolons come from the places that write 1.234 for a thousand and more.
    if delimiter == ";" or Kind.COMMA in marks:
        return _plan("number", either_way)
    return _plan("number", either_way | {Kind.EITHER_POINT})


def _date_plan(tally: Tally, given: str | None, orders: set[Kind]) -> ColumnPlan:
    order = {"dmy": Kind.DAY_FIRST, "mdy": Kind.MONTH_FIRST}.get(given or "")
    order = order or _commoner(tally, Kind.DAY_FIRST, Kind.MONTH_FIRST)
    if order is None and len(orders) == 1:
        (order,) = orders
    if order is None:
        return _plan("datetime", frozenset({Kind.DATE}))
    return _plan("datetime", frozenset({Kind.DATE, Kind.EITHER_DATE, order}), order is Kind.MONTH_FIRST)
