"""What a dataset tells its owner about each column: how it was read, and what deserves a look."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from service.errors import Notice, listed, quoted
from service.limits import Limits
from service.tabular.cell_counts import CellCounts
from service.tabular.cells.kinds import DATES, FRACTIONS, NUMBERS, Kind
from service.tabular.levels import Levels
from service.tabular.options import ReadOptions
from service.tabular.plan import ColumnPlan
from service.tabular.scan import Scan
from service.tabular.schema import Column, Range, fold_name
from service.tabular.spelling import Spelling

_MOST_OF_A_KIND = 20
_PUNCTUATION = re.compile(r"""[\s_;:!'"’]|(?<![0-9])[.,]|[.,](?![0-9])|(?<=[^\W\d])-(?=\w)""")
_DATE_NAME = re.compile(r"(?<![a-z])(date|day|datum|fecha|month|week)(?![a-z])", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")


def describe(
    name: str, plan: ColumnPlan, levels: Levels | None, span: Range | None, scan: Scan, limits: Limits
) -> tuple[Column, list[Notice]]:
    counts = scan.cell_counts[name]
    filled = levels.filled if levels else counts.count(plan.accepted | plan.strays)
    column = Column(name=name, type=plan.type, missing=scan.rows - filled, range=span)
    column.problem = _stray(name, plan, counts, name in scan.expected)
    spelling = scan.expected[name].spelling if name in scan.expected else None
    remembered = spelling or Spelling()
    missing = remembered.missing_values if scan.options.missing_values is None else scan.options.missing_spellings()
    column.missing_values = None if missing is None else sorted(missing)
    notices: list[Notice] = []
    if levels:
        column.levels, column.identifier = levels.sorted(), levels.identifier and not scan.declared(name)
        notices += _category_notices(column, counts, scan)
        if levels.too_many and not column.problem:
            column.problem = Notice(
                "too_many_levels",
                f"Column {quoted(name)} has more than {limits.max_levels} different texts (`max_levels`), "
                "too many for a category. Group them, or leave the column out of `features`.",
            )
    elif plan.type == "number":
        if counts.count(FRACTIONS & plan.accepted):
            column.decimal = "," if plan.other else "."
        elif plan.other or Kind.POINT in plan.accepted:
            column.assumed_decimal = "," if plan.other else "."
        column.unit = spelling.unit if spelling else next(filter(None, counts.units), None)
        if not column.problem:
            column.problem = bare_percentages(column, spelling) if spelling and "" in counts.units else None
        column.problem = column.problem or (None if spelling else _mixed_units(name, counts))
        notices += _number_notices(column, counts)
    elif plan.type == "datetime":
        column.date_format = _date_format(plan, counts, scan.options.date_format or remembered.date_format)
        notices += _date_notices(name, counts)
    if name in scan.source.unnamed:
        column.identifier = True
        message = f"A column without a name, such as an index, is called {quoted(name)}."
        notices.append(Notice("unnamed_column", message + " A fit uses it only if `features` names it."))
    if column.problem and not column.identifier:
        notices.insert(0, column.problem)
    return column, notices


def _date_format(plan: ColumnPlan, counts: CellCounts, given: str | None) -> str | None:
    if not counts.count(plan.accepted - {Kind.DATE}):
        return given
    order = "mdy" if plan.other else "dmy"
    return given if ReadOptions(date_format=given).date_order() == order else order


def bare_percentages(column: Column, spelling: Spelling) -> Notice | None:
    """A plain number is a fraction. But rows that teach or judge a model of 5% must not be taken for 500%."""
    if spelling.largest_share is None or column.range is None:
        return None
    size = max(column.range.minimum, column.range.maximum, key=abs)
    if abs(size) <= min(10 * spelling.largest_share, max(1, 2 * spelling.largest_share)):
        return None
    return Notice(
        "ambiguous_percentage",
        f"Column {quoted(column.name)} has numbers such as {size:g} without a sign, but the model was fitted on "
        f"percentages up to {100 * spelling.largest_share:g}%. "
        f"Write {size:g}% or {size / 100:g}, or else {100 * size:g}%.",
    )


def _stray(name: str, plan: ColumnPlan, counts: CellCounts, expected: bool) -> Notice | None:
    first = counts.first(plan.strays)
    if first is None:
        return None
    fault = plan.fault(first.kind, first.text)
    message = f"Row {first.row}, column {quoted(name)}: {fault.message}"
    if fault.code == "stray_value":
        more = counts.count(plan.strays) - 1
        message += f" {more} more of its cells cannot be read." if more else ""
        message += " Correct the cell, name it in `missing_values`, or leave the row out with `skip_rows`."
        message += "" if expected else " `types` can make the column a category."
    return Notice(fault.code, message)


def _mixed_units(name: str, counts: CellCounts) -> Notice | None:
    units = dict(counts.units)
    # Accountants put the currency sign on the first row only; 5 among percentages may be 5% or 500%.
    if "%" not in units:
        units.pop("", None)
    if len(units) < 2:
        return None
    first, second = sorted(units.values())[:2]
    return Notice(
        "mixed_units",
        f"Row {second.row}, column {quoted(name)}: {quoted(second.text)} is not in the unit of "
        f"{quoted(first.text)} in row {first.row}. Use one unit, or make the column a category with `types`.",
    )


def _number_notices(column: Column, counts: CellCounts) -> Iterator[Notice]:
    name = quoted(column.name)
    if column.unit and not column.problem:
        meaning = "as fractions: 5% is 0.05" if column.unit == "%" else f"without their {quoted(column.unit)}"
        yield Notice("unit_removed", f"The numbers in column {name} were read {meaning}.")
    if counts.rounded and counts.largest < 1e20:
        yield Notice(
            "digits_rounded",
            f"Column {name} has whole numbers of more than 15 digits, which were rounded. "
            "If they are codes, make it a category with `types`.",
        )
    first = counts.first([Kind.NUMBER]) if counts.whole and 19e6 < counts.largest < 21e6 else None
    if first and re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?", first.text):
        yield Notice(
            "dates_as_numbers",
            f"Column {name} was read as numbers. If {quoted(first.text)} is a date, make it a datetime with `types`.",
        )
    if _DATE_NAME.search(column.name) and counts.whole and 30_000 < counts.largest < 55_000:
        yield Notice(
            "dates_as_numbers",
            f"Column {name} was read as numbers. If they are a spreadsheet's dates, make it a datetime with "
            "`types` and pass `date_format=serial`.",
        )


def _date_notices(name: str, counts: CellCounts) -> Iterator[Notice]:
    """A spreadsheet set to another order leaves 13/01 as text, and quietly turns 01/02 into the wrong day."""
    stored, text = counts.first([Kind.DATE]), counts.first([Kind.DAY_FIRST, Kind.MONTH_FIRST])
    if stored and text and stored.text[:4].isdigit() and not counts.kinds[Kind.EITHER_DATE]:
        yield Notice(
            "mixed_date_spellings",
            f"Column {quoted(name)} has both {quoted(stored.text)} (row {stored.row}) and {quoted(text.text)} "
            f"(row {text.row}). Check that no spreadsheet has swapped the days and months of the first kind.",
        )


def _category_notices(column: Column, counts: CellCounts, scan: Scan) -> Iterator[Notice]:
    name, levels = quoted(column.name), column.levels or []
    if scan.options.missing_values is None and (missing := counts.first([Kind.MISSING])):
        yield Notice(
            "read_as_missing",
            f"In column {name}, {quoted(missing.text)} (row {missing.row}) was read as missing, in all "
            f"{counts.kinds[Kind.MISSING]} such cells. If it is a name, pass `missing_values` without it; "
            "`missing_values=` leaves only empty cells missing.",
        )
    if scan.options.missing_values is None and (nothing := counts.first([Kind.NOTHING])):
        yield Notice(
            "read_as_level",
            f"In column {name}, {quoted(nothing.text)} (row {nothing.row}) was read as a level. "
            "If it stands for a missing value, name it in `missing_values`.",
        )
    if not scan.declared(column.name):
        yield from _why_text(column, counts)
    if not column.identifier:
        for group in _alike(levels)[:3]:
            yield Notice(
                "similar_levels",
                f"In column {name}, {listed(group, 5)} differ only in case or punctuation, "
                "and count as different levels.",
            )


def _why_text(column: Column, counts: CellCounts) -> Iterator[Notice]:
    name, word = quoted(column.name), counts.first([Kind.WORD])
    if code := counts.first([Kind.CODE]):
        yield Notice(
            "codes_as_text",
            f"Column {name} is a category, since {quoted(code.text)} (row {code.row}) starts with a zero. "
            "`types` can make it a number.",
        )
    elif word and (figure := counts.first(NUMBERS | DATES)):
        yield Notice(
            "numbers_as_text",
            f"Column {name} is a category: most of it is text such as {quoted(word.text)} (row {word.row}), "
            f"though row {figure.row} has {quoted(figure.text)}. If that text stands for a missing value, "
            "name it in `missing_values`.",
        )
    elif word and all(map(_STARTS_AS_NUMBER.match, column.levels or [word.text])):
        yield Notice(
            "numbers_as_text",
            f"Column {name} is a category, since {quoted(word.text)} (row {word.row}) is neither a number "
            "nor a date in a known form. For dates, pass a `date_format`.",
        )


def _alike(levels: list[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[_PUNCTUATION.sub("", level).casefold()].append(level)
    return [group for group in groups.values() if len(group) > 1]


def similar_names(names: Iterable[str]) -> Iterator[Notice]:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(fold_name(name), name)) != name:
            yield Notice("similar_names", f"{quoted(other)} and {quoted(name)} are different columns.")


def first_of_each_kind(notices: Iterable[Notice]) -> list[Notice]:
    """A wide table would otherwise answer with thousands."""
    by_code = defaultdict(list)
    for notice in notices:
        by_code[notice.code].append(notice)
    shown = []
    for code, alike in by_code.items():
        shown += alike[:_MOST_OF_A_KIND]
        if len(alike) > _MOST_OF_A_KIND:
            shown.append(Notice(code, f"There are {len(alike) - _MOST_OF_A_KIND} more warnings of this kind."))
    return shown
