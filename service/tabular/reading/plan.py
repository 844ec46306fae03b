"""How each column is read: decided from all its cells and, where those allow two ways, from the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.clocks import AS_WRITTEN, clock_named
from service.errors import Notice, quoted
from service.tabular.cells.classify import Cells
from service.tabular.cells.kinds import ABSENT, DATES, EITHER_NUMBER, FRACTIONS, NUMBERS, Form, Kind, among
from service.tabular.options import ReadOptions
from service.tabular.reading.cell_counts import CellCounts
from service.tabular.schema import ColumnType
from service.tabular.spelling import ExpectedColumn

_ANY = frozenset(Kind)
_IMAGINARY = frozenset({Kind.COMPLEX, Kind.IMAGINARY_UNIT})
_SURELY_NUMBERS = NUMBERS - {Kind.CODE} | ABSENT - {Kind.NOTHING}
_NOUNS = {
    "number": "a number",
    "complex": "a complex number",
    "boolean": "true or false",
    "datetime": "a date",
}


@dataclass(frozen=True)
class _Convention:
    """Two ways to write one type: the kind of cell that proves each, by its name, and the kinds that fit both."""

    named: Mapping[str | None, Kind]
    other: Kind
    either: frozenset[Kind]
    neutral: frozenset[Kind]

    @cached_property
    def proofs(self) -> frozenset[Kind]:
        return frozenset(self.named.values())


_MARKS = _Convention({".": Kind.POINT, ",": Kind.COMMA}, Kind.COMMA, EITHER_NUMBER, frozenset({Kind.NUMBER, Kind.CODE}))
_ORDERS = _Convention(
    {"dmy": Kind.DAY_FIRST, "mdy": Kind.MONTH_FIRST},
    Kind.MONTH_FIRST,
    frozenset({Kind.EITHER_DATE}),
    frozenset({Kind.DATE}),
)


@dataclass(frozen=True)
class ColumnPlan:
    """How one column is read: its type, the kinds of cell that it takes, and which way where there are two."""

    type: ColumnType
    accepted: frozenset[Kind]
    """Any other kind of cell is missing or a stray."""
    other: bool = False
    """Decimal commas, or the month first."""
    unit: str | None = None
    """The one that a model expects."""
    timezone: str | None = None
    """The clock that dates are put on, where that can move any."""
    assumed_zone: str | None = None
    """The request's zone for times without an offset, where a model's clock is another."""

    def values(self, cells: Cells) -> NDArray[Any]:
        """The values of a column that is not a category, with NaN for what is missing or stray."""
        found = cells.meanings
        values: NDArray[Any] = found.other if self.other and found.other is not None else found.values
        if found.other is not None and any(convention.proofs <= self.accepted for convention in (_MARKS, _ORDERS)):
            values = np.where(np.isnan(values), found.values if self.other else found.other, values)
        if not cells.counts.keys() - {Kind.EMPTY} <= self.accepted:
            values = np.where(among(found.kinds, self.accepted), values, np.nan)
        if self.timezone:
            offsets = np.array(np.nan) if found.offsets is None else found.offsets
            assumed = clock_named(self.assumed_zone) if self.assumed_zone else None
            values = clock_named(self.timezone).read(values, offsets, assumed)
        if self.type == "complex":
            values = values.astype(np.complex128)
            values.imag = 0 if found.imaginary is None else np.where(np.isnan(values), 0, found.imaginary)
        return values

    @cached_property
    def strays(self) -> frozenset[Kind]:
        return _ANY - self.accepted - ABSENT

    @cached_property
    def filled(self) -> frozenset[Kind]:
        return self.accepted | self.strays

    def fault(self, kind: Kind, text: str) -> Notice:
        """What is wrong with a stray cell, as the end of a sentence."""
        value = quoted(text)
        if self.type == "number" and kind is Kind.OTHER_UNIT:
            fitted = f"numbers in {quoted(self.unit)}" if self.unit else "numbers without one"
            return Notice("wrong_unit", f"{value} has another unit: the model was fitted on {fitted}.")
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
    cell_counts: Mapping[str, CellCounts],
    declared: Callable[[str], ColumnType | None],
    options: ReadOptions,
    delimiter: str | None,
    expected: Mapping[str, ExpectedColumn],
) -> dict[str, ColumnPlan]:
    types = {name: declared(name) or _find_type(counts) for name, counts in cell_counts.items()}

    def evidence(of_type: ColumnType, *kinds: Kind) -> set[Kind]:
        columns = (cell_counts[name] for name, kind in types.items() if kind == of_type)
        return {kind for counts in columns if (kind := _commoner(counts, *kinds))}

    marks = evidence("number", Kind.POINT, Kind.COMMA)
    orders = evidence("datetime", Kind.DAY_FIRST, Kind.MONTH_FIRST)
    plans, zone = {}, options.zone()
    for name, counts in cell_counts.items():
        match types[name]:
            case "number":
                plans[name] = _number_plan(counts, options.decimal, marks, delimiter)
            case "datetime":
                plans[name] = _date_plan(counts, options.date_order(), orders)
            case "complex":
                plans[name] = ColumnPlan("complex", _IMAGINARY | NUMBERS - {Kind.COMMA, Kind.EITHER_COMMA})
            case "boolean":
                words = {Kind.WORD} if not declared(name) and _only_answers(counts) else set()
                plans[name] = ColumnPlan("boolean", frozenset({Kind.BOOLEAN, *words}))
            case "category":
                plans[name] = ColumnPlan("category", _ANY if declared(name) else _ANY - {Kind.ERROR})
    spellings = {name: column.spelling for name, column in expected.items() if column.spelling}
    if not options.decimal:
        known = {name: spelling.decimal for name, spelling in spellings.items() if types[name] == "number"}
        plans |= _remembered_plans("number", _MARKS, known, cell_counts)
    if not options.date_format:
        known_orders = {
            name: ReadOptions(date_format=spelling.date_format).date_order()
            for name, spelling in spellings.items()
            if types[name] == "datetime"
        }
        plans |= _remembered_plans("datetime", _ORDERS, known_orders, cell_counts)
    for name in (name for name, kind in types.items() if kind == "datetime"):
        plans[name] = _on_clock(plans[name], cell_counts[name], zone, expected.get(name))
    return plans | {name: replace(plans[name], unit=s.unit) for name, s in spellings.items() if s.unit}


def column_clock(counts: CellCounts, zone: str | None, expected: ExpectedColumn | None) -> str | None:
    """The clock of a column of dates: a model's, else the request's `zone`, else the one that its offsets follow."""
    if expected:
        return expected.spelling.timezone if expected.spelling else None
    return zone or (counts.dates.clock if counts.dates else None)


def _on_clock(plan: ColumnPlan, counts: CellCounts, zone: str | None, expected: ExpectedColumn | None) -> ColumnPlan:
    clock = column_clock(counts, zone, expected)
    # Times that all bring their offsets are instants already. Their zone may then show late without a second reading.
    if not (expected or zone or clock == AS_WRITTEN or (counts.dates and counts.dates.has_local_times)):
        return plan
    return replace(plan, timezone=clock, assumed_zone=None if zone == AS_WRITTEN else zone) if clock else plan


def _remembered_plans(
    of_type: ColumnType, convention: _Convention, known: Mapping[str, str | None], cell_counts: Mapping[str, CellCounts]
) -> dict[str, ColumnPlan]:
    """A cell that can be read one way is. The others follow the model, unless their table is written otherwise."""
    remembered = {name: convention.named[way] for name, way in known.items() if way in convention.named}
    proven = {name: {kind for kind in convention.proofs if cell_counts[name].kinds[kind]} for name in remembered}
    # A plain 2.5 is at home in any table, and says nothing of its neighbours.
    departures = {
        kind
        for name, way in remembered.items()
        for kind in proven[name] - {way}
        if kind is not Kind.POINT or Form.GROUPED_POINT in cell_counts[name].forms
    }
    plans = {}
    for name, way in remembered.items():
        ways = proven[name] or departures | {way}
        accepted = convention.neutral | convention.proofs | (convention.either if len(ways) == 1 else frozenset())
        plans[name] = _plan(of_type, accepted, ways == {convention.other})
    return plans


def _find_type(counts: CellCounts) -> ColumnType:
    """The type of at least half the cells. The rest are then strays: a few words never make a category."""
    kinds = counts.kinds
    if kinds.keys() <= _SURELY_NUMBERS:
        return "number"
    numbers = counts.count(NUMBERS)
    if kinds[Kind.CODE] and not counts.count(FRACTIONS) and counts.whole:
        return "category"
    if _only_answers(counts):
        return "boolean"
    # Seat 12B and the ratio 1:10 stand among their like, which are no numbers.
    labels = counts.forms.keys() & {Form.SUFFIX, Form.HOURS_OR_MINUTES} and not counts.count(FRACTIONS)
    if labels and 10 * kinds[Kind.WORD] > numbers:
        return "category"
    # One `5i` among many real numbers is a slip of the finger, and `i` among letters is a letter.
    imaginary = counts.count(_IMAGINARY) if kinds[Kind.COMPLEX] or numbers else 0
    is_complex = 20 * imaginary > numbers
    typed: dict[ColumnType, int] = {
        "complex" if is_complex else "number": numbers + imaginary,
        "datetime": counts.count(DATES),
        "boolean": kinds[Kind.BOOLEAN],
    }
    best = max(typed, key=typed.__getitem__)
    return best if typed[best] >= kinds[Kind.WORD] + counts.count(_IMAGINARY) - imaginary else "category"


def _only_answers(counts: CellCounts) -> bool:
    """Postgres's t and f, or yes and no in several spellings. Spelled one way they are two good labels."""
    answers = counts.answers or {}
    if len(set(answers.values())) < 2 or not counts.kinds.keys() <= ABSENT | {Kind.WORD, Kind.BOOLEAN}:
        return False
    words = {word.lower() for word in answers}
    # Alone, letters may stand for anything: N, F and T are no answers.
    letters = {word for word in words if len(word) == 1}
    return words == {"t", "f"} or (len(answers) > 2 and (letters <= {"y", "n"} or letters <= {"t", "f"}))


def _commoner(counts: CellCounts, *kinds: Kind) -> Kind | None:
    kind = max(kinds, key=counts.kinds.__getitem__)
    return kind if counts.kinds[kind] else None


# A wide table has thousands of columns, but only a few plans.
_plan = cache(ColumnPlan)


def _number_plan(counts: CellCounts, decimal: str | None, marks: set[Kind], delimiter: str | None) -> ColumnPlan:
    either_way = _MARKS.neutral
    mark = _MARKS.named.get(decimal) or _commoner(counts, Kind.POINT, Kind.COMMA)
    # Between commas, another column's "1,2" may as well be a list, and says too little about 1.234.
    doubtful = delimiter == "," and Kind.COMMA in marks and counts.kinds[Kind.EITHER_POINT]
    if mark is None and len(marks) == 1 and not doubtful:
        (mark,) = marks
    if mark:
        return _plan("number", either_way | EITHER_NUMBER | {mark}, mark is Kind.COMMA)
    # Semicolons come from the places that write 1.234 for a thousand and more.
    if delimiter == ";" or Kind.COMMA in marks:
        return _plan("number", either_way)
    return _plan("number", either_way | {Kind.EITHER_POINT})


def _date_plan(counts: CellCounts, given: str | None, orders: set[Kind]) -> ColumnPlan:
    order = _ORDERS.named.get(given) or _commoner(counts, Kind.DAY_FIRST, Kind.MONTH_FIRST)
    if order is None and len(orders) == 1:
        (order,) = orders
    if order is None and counts.dates and counts.kinds[Kind.EITHER_DATE]:
        order = counts.dates.even_order
    if order is None:
        return _plan("datetime", frozenset({Kind.DATE}))
    return _plan("datetime", frozenset({Kind.DATE, Kind.EITHER_DATE, order}), order is Kind.MONTH_FIRST)
