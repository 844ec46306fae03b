"""An uploaded file in, a stored table out."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from service.errors import Notice
from service.limits import Limits
from service.memory import collecting_seldom
from service.tabular.formats.opening import open_source
from service.tabular.options import ReadOptions
from service.tabular.ranges import Extremes
from service.tabular.reading.column_warnings import describe, first_of_each_kind, similar_names
from service.tabular.reading.levels import Levels, level_attachments
from service.tabular.reading.odd_rows import Totals, refuse_ragged, refuse_second_table, refuse_units
from service.tabular.reading.plan import ColumnPlan
from service.tabular.reading.scan import Piece, Scan
from service.tabular.schema import TableInfo
from service.tabular.spelling import ExpectedColumn
from service.tabular.stored import TableWriter
from service.tabular.table import OPTIONS_KEY, SOURCE_KEY

_MOST_SOURCE_BYTES = 4 << 20
_MOST_SOURCE_CELLS = 4 << 20


@collecting_seldom()
def read_table(
    source: Path, destination: Path, options: ReadOptions, limits: Limits, expected: Sequence[ExpectedColumn] = ()
) -> TableInfo:
    """Writes the table to `destination`, which the caller makes durable. A failure leaves nothing there."""
    try:
        with open_source(source, destination.parent, options, limits) as opened:
            scan = Scan(opened, options, limits, expected=expected)
            plans, levels, notices, ranges = scan.run(scan.plans, partial(_store, scan, source, destination, limits))
    except BaseException:
        destination.unlink(missing_ok=True)
        raise
    return describe_table(scan, plans, levels, notices, ranges, limits)


def describe_table(
    scan: Scan,
    plans: dict[str, ColumnPlan],
    levels: dict[str, Levels],
    notices: list[Notice],
    ranges: dict[str, Extremes],
    limits: Limits,
) -> TableInfo:
    columns, notices = [], [*scan.source.notices, *notices]
    for name, plan in plans.items():
        column, found = describe(name, plan, levels.get(name), ranges.get(name), scan, limits)
        columns.append(column)
        notices += found
    warnings = first_of_each_kind([*notices, *similar_names(plans)])
    reading = scan.source.reading.model_copy(update={"timezone": scan.options.zone()})
    return TableInfo(rows=scan.rows, columns=columns, warnings=warnings, reading=reading)


def _store(
    scan: Scan, source: Path, destination: Path, limits: Limits, plans: dict[str, ColumnPlan], pieces: Iterator[Piece]
) -> tuple[dict[str, ColumnPlan], dict[str, Levels], list[Notice], dict[str, Extremes]]:
    levels = {name: Levels(limits.max_levels) for name, plan in plans.items() if plan.type == "category"}
    # Only people lay tables out with units and totals, and they do so in sheets.
    is_sheet = scan.source.reading.header_row is not None
    totals = Totals(plans) if is_sheet and scan.options.check_totals else None
    notices: list[Notice] = []
    with closing(TableWriter(destination, {name: plan.type for name, plan in plans.items()})) as writer:
        for number, piece in enumerate(pieces):
            if is_sheet:
                refuse_second_table(piece)
            refuse_ragged(piece)
            if is_sheet and number == 0:
                refuse_units(piece, plans)
            values = {
                name: (levels[name].encode if name in levels else plan.values)(piece.column(name))
                for name, plan in plans.items()
            }
            Levels.keep_within_memory(levels.values())
            if totals:
                totals.add(piece, values)
            writer.write(list(values.values()))
            notices += piece.notes
        renumbered = ((i, levels[name].renumbering()) for i, name in enumerate(plans) if name in levels)
        writer.finish(
            {position: codes for position, codes in renumbered if codes is not None}, _attachments(scan, source, levels)
        )
    ranges = writer.ranges.found()
    return plans, levels, notices + (totals.finish(ranges) if totals else []), ranges


def _attachments(scan: Scan, source: Path, levels: dict[str, Levels]) -> dict[str, bytes]:
    attachments = level_attachments(levels)
    # A model that is scored on this table may have to read its text in another way.
    if source.stat().st_size <= _MOST_SOURCE_BYTES and scan.rows * len(scan.cell_counts) <= _MOST_SOURCE_CELLS:
        attachments |= {SOURCE_KEY: source.read_bytes(), OPTIONS_KEY: scan.options.plain().model_dump_json().encode()}
    return attachments
