"""What a dataset tells its owner about each column: how it was read, and what deserves a look."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from service.clocks import AS_WRITTEN
from service.errors import Notice, listed, quoted
from service.limits import Limits
from service.tabular.cells.kinds import DATES, FRACTIONS, NUMBERS, Form, Kind
from service.tabular.cells.times import SECONDS
from service.tabular.options import ReadOptions
from service.tabular.ranges import Extremes
from service.tabular.reading import ambiguities
from service.tabular.reading.cell_counts import CellCounts
from service.tabular.reading.levels import Levels
from service.tabular.reading.plan import ColumnPlan, column_clock
from service.tabular.reading.scan import Scan
from service.tabular.schema import Column, fold_name
from service.tabular.spelling import ExpectedColumn, Spelling, bare_percentages

_MOST_OF_A_KIND = 20
_TIMES = {Form.HOURS_OR_MINUTES, Form.WITH_SECONDS}
_PUNCTUATION = re.compile(r"""[\s_;:!'"’]|(?<![0-9])[.,]|[.,](?![0-9])|(?<=[^\W\d])-(?=\w)""")
_DATE_NAME = re.compile(r"(?<![a-z])(date|day|datum|fecha|month|week)(?![a-z])", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")
# Three groups of digits, or a year beside another group: not an age band such as 18-24, nor 500 ml.
_LIKE_A_DATE = re.compile(r"\d+[^\d,]+\d+[^\d,]+\d\d|(?<!\d)(19|20)\d\d\D+\d\d?(?!\d)|(?<!\d)\d\d?\D+(19|20)\d\d(?!\d)")


def describe(
    name: str, plan: ColumnPlan, levels: Levels | None, extremes: Extremes | None, scan: Scan, limits: Limits
) -> tuple[Column, list[Notice]]:
    counts, expected = scan.cell_counts[name], scan.expected.get(name)
    spelling = expected.spelling if expected else None
    options = spelling.complete(scan.options) if spelling else scan.options
    filled = levels.filled if levels else counts.count(plan.filled)
    missing = options.missing_spellings()
    column = Column(
        name=name,
        type=plan.type,
        missing=scan.rows - filled,
        range=extremes.range if extremes else None,
        declared=scan.asked(name) or bool(spelling and spelling.declared),
        missing_values=None if missing is None else sorted(missing),
        problem=_stray(name, plan, counts, expected is not None),
        **(_number_spelling(plan, counts, options, spelling) if plan.type == "number" else {}),
    )
    notices: list[Notice] = []
    if levels:
        column.levels, column.level_count = levels.sorted(), levels.count
        column.identifier = levels.identifier and not scan.declared(name)
        notices += _category_notices(column, counts, scan)
        if levels.too_many and not column.problem:
            column.problem = Notice(
                "too_many_levels",
                f"Column {quoted(name)} has more than {limits.max_levels} different texts (`max_levels`), "
                "too many for a category. Group them, or leave the column out of `features`.",
            )
    elif plan.type == "number":
        if not column.problem and (doubt := next(filter(None, _doubts(column, counts, extremes, expected)), None)):
            column.problem = doubt
        notices += _number_notices(column, counts)
    elif plan.type == "datetime":
        column.date_format, column.first_year = _date_format(plan, counts, options.date_format), options.first_year
        column.proven = bool(scan.options.date_format or counts.count({Kind.DAY_FIRST, Kind.MONTH_FIRST}))
        if options.first_year is None and (spelling or not expected):
            column.problem = column.problem or ambiguities.far_years(name, counts)
        column.timezone = column_clock(counts, scan.options.zone(), expected)
        column.offsets = counts.dates.clock if counts.dates else None
        if column.timezone == AS_WRITTEN and not (scan.options.timezone or expected):
            message = f"The offsets in column {quoted(name)} are not those of one zone, so each time was taken as its "
            notices.append(Notice("mixed_offsets", message + "own clock showed it. `timezone` puts all on one clock."))
        notices += _date_notices(name, counts)
    if name in scan.source.unnamed:
        column.identifier = True
        message = f"A column without a name, such as an index, is called {quoted(name)}."
        notices.append(Notice("unnamed_column", message + " A fit uses it only if `features` names it."))
    if column.problem and not column.identifier:
        notices.insert(0, column.problem)
    return column, notices


def _number_spelling(
    plan: ColumnPlan, counts: CellCounts, options: ReadOptions, spelling: Spelling | None
) -> dict[str, Any]:
    """As fields of a `Column`."""
    mark, shown = "," if plan.other else ".", counts.has(FRACTIONS & plan.accepted)
    unit = spelling.unit if spelling else next(filter(None, counts.units), None)
    return {
        "decimal": mark if shown else None,
        "assumed_decimal": mark if not shown and (plan.other or Kind.POINT in plan.accepted) else None,
        "proven": bool(options.decimal) or counts.has((Kind.POINT, Kind.COMMA)),
        "unit": unit,
        "time_format": options.time_format if unit == SECONDS else None,
    }


def _doubts(
    column: Column, counts: CellCounts, extremes: Extremes | None, expected: ExpectedColumn | None
) -> Iterator[Notice | None]:
    """Why a column of numbers, each of them readable, may not be what it seems."""
    if not expected or not expected.spelling:
        yield _mixed_units(column.name, counts)
    elif "" in counts.units:
        yield bare_percentages(column, expected.spelling)
    if not column.time_format:
        yield ambiguities.short_times(column.name, counts)
    if not column.declared and extremes and column.missing_values != [""]:
        yield ambiguities.missing_code(column.name, extremes, counts.kinds.total())
    if not column.declared and not expected:
        yield ambiguities.dates_as_numbers(column, counts)
        yield ambiguities.spreadsheet_serials(column, counts)


def _date_format(plan: ColumnPlan, counts: CellCounts, given: str | None) -> str | None:
    if not counts.count(plan.accepted - {Kind.DATE}):
        return given
    order = "mdy" if plan.other else "dmy"
    return given if ReadOptions(date_format=given).date_order() == order else order


def _stray(name: str, plan: ColumnPlan, counts: CellCounts, expected: bool) -> Notice | None:
    first = counts.first(plan.strays) if counts.has(plan.strays) else None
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
    if len(counts.units) < 2:
        return None
    units = dict(counts.units)
    # Accountants put the currency sign on the first row only; 5 among percentages may be 5% or 500%.
    # And 850 K beside 1.2 M is no temperature.
    if "%" not in units and not counts.forms.keys() & _TIMES and not ("K" in units and Form.SUFFIX in counts.forms):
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
        meaning = "as seconds" if column.unit == SECONDS else meaning
        if not column.time_format and (short := counts.forms.get(Form.HOURS_OR_MINUTES)):
            meaning += (
                f", and {quoted(short.text)} as hours and minutes. For minutes and seconds, pass `time_format=m:ss`"
            )
        yield Notice("unit_removed", f"The numbers in column {name} were read {meaning}.")
    if suffixed := counts.forms.get(Form.SUFFIX):
        yield Notice(
            "suffix_expanded",
            f"In column {name}, K, M, B and T, as in {quoted(suffixed.text)} (row {suffixed.row}), were read as "
            "thousands, millions, billions and trillions. If they are labels, make it a category with `types`.",
        )
    if counts.rounded and counts.largest < 1e20:
        yield Notice(
            "digits_rounded",
            f"Column {name} has whole numbers of more than 15 digits, which were rounded. "
            "If they are codes, make it a category with `types`.",
        )
    settled = column.problem or column.declared
    if not settled and counts.whole and 30_000 < counts.largest < 55_000 and _DATE_NAME.search(column.name):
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
                f"In column {name}, {listed(group, 5)} differ only in case, width or punctuation, "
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
            "nor a date in a known form."
            + (" For dates, pass a `date_format`." if _LIKE_A_DATE.search(word.text) else ""),
        )


def _alike(levels: list[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[_PUNCTUATION.sub("", unicodedata.normalize("NFKC", level)).casefold()].append(level)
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
