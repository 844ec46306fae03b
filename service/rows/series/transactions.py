"""A table of transactions as a table of steps, by group. It is read in blocks, so memory grows with the steps alone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from service.errors import Invalid, quoted
from service.features.binding import Binding
from service.features.schema import Feature, InputSchema
from service.limits import Limits
from service.model.estimators.series.rows import Aggregate, Aggregation
from service.numerics.arrays import Array
from service.numerics.calendars.aggregation import Activity, Totals
from service.numerics.calendars.calendar import DAY, MONDAY, UNITS, WEEK, Calendar
from service.numerics.calendars.odd_times import far_times
from service.numerics.calendars.spacing import find_calendars, with_local_clock
from service.numerics.distinct import distinct
from service.rows.grouping import Grouping, find_groups
from service.rows.passes import LocalPasses
from service.rows.series.limit import check_cells
from service.rows.series.tables import ROWS, Cells, table_of
from service.tabular.table import Partition, Table

# Few enough that a block's arrays stay in the processor's cache.
_BLOCK_ROWS = 1 << 16
# Past this many different times, they are the moments of single transactions.
_MOST_TIMES = 200_000
# A series that is open for 24 of a week's 168 hours has this many steps on the clock for each of its own.
_MOST_STEPS_FOR_ONE = 7


class Summed(NamedTuple):
    """The steps that have any transaction, with `ROWS` among their columns."""

    table: Table
    aggregation: Aggregation
    dropped: int
    """How many transactions lacked a time, a key or a target. Those that are planned do not count."""


def summed(
    schema: InputSchema,
    table: Table,
    how: Aggregate,
    bins: Calendar,
    limits: Limits,
    window: int | None = None,
) -> Summed:
    """The target is summed or averaged, a number is averaged, and any other input takes its commonest value.

    A table that has `ROWS` is one of steps already, of which some may be the same.
    """
    passes, time = LocalPasses(), schema.columns[-2]
    grouping = find_groups([key.name for key in schema.keys], table, passes, limits)
    reader = _Reader(schema, table, grouping, bins)
    activity, blank, first, last, repeats = reduce(_Survey.merged, passes.map(reader.survey, table.partitions))
    if not len(activity.ticks):
        raise Invalid("no_usable_rows", "No row has both a time and a target.")
    if window:
        end = np.minimum(last, activity.without_slips(bins).ticks[-1])
        first = np.maximum(first, end - _MOST_STEPS_FOR_ONE * window)
    # Where most steps have no row at all, as up to a mistyped year, only the others take room.
    slots = np.union1d(activity.ticks, blank.ticks)
    is_sparse = np.ptp(slots) > 2 * len(slots)
    starts, stops = slots.searchsorted([first, last + 1]) if is_sparse else (first, last + 1)
    check_cells(int(np.maximum(stops - starts, 0).sum()), 1, limits)
    voted = [at for at, feature in enumerate(schema.inputs) if feature.type in ("category", "boolean")]
    averaged = [at for at in range(len(schema.inputs)) if at not in voted]
    totals = Totals(starts, stops - 1, 1 + len(averaged), len(voted))
    blocks = passes.map(partial(reader.blocks, first if window else None), table.partitions)
    for series, ticks, (*inputs, _, target), rows in chain.from_iterable(blocks):
        numbers = [target, *(inputs[at] for at in averaged)]
        if rows is not None:
            numbers = [values if at == 0 and how != "mean" else values * rows for at, values in enumerate(numbers)]
        places = slots.searchsorted(ticks) if is_sparse else ticks
        totals.add(series, places, numbers, [inputs[at] for at in voted], rows)

    used = np.flatnonzero(totals.rows)
    (ticks, series), known = (part[used] for part in totals.steps()), totals.known(0)[used]
    ticks = slots[ticks] if is_sparse else ticks
    values = {at: totals.means(1 + place)[used] for place, at in enumerate(averaged)}
    values |= {at: totals.commonest(place)[used] for place, at in enumerate(voted)}
    cells = {f.name: Cells.read(reader.bindings[f.name], values[at]) for at, f in enumerate(schema.inputs)}
    for feature, own in zip(grouping.groups.features, grouping.groups.keys.values, strict=True):
        cells[feature.name] = Cells.of(feature, own[series])
    target = np.where(known > 0, totals.sums[0][used], np.nan) / (np.maximum(known, 1) if how == "mean" else 1)
    cells |= {time.name: Cells.of(time, bins.times(ticks)), schema.target.name: Cells("number", target)}
    planned = blank.rows[blank.ticks > activity.ticks[-1]].sum()
    dropped = table.info.rows - int(activity.rows.sum() + planned) - repeats
    return Summed(table_of(cells | {ROWS: Cells("number", known)}), Aggregation(how, bins, activity), dropped)


def find_bins(time: Feature, table: Table, step: Calendar | None) -> Calendar:
    """The `step` on the time's clock. Without one: the step that the times keep, or one that suits their span."""
    timezone, dated = time.timezone, time.type == "datetime"
    if step:
        return with_local_clock(step, timezone)
    times = np.zeros(0)
    for partition in table.partitions:
        (own,) = partition.read([time.name])
        # Of single transactions, only the span matters.
        own = np.array([np.fmin.reduce(own), np.fmax.reduce(own)]) if dated and len(times) > _MOST_TIMES else own
        times = np.union1d(times, distinct(own))
    if len(times) < 2 or not (dated or ((times % 1 == 0) & (np.abs(times) <= 2**53)).all()):
        detail = f"{quoted(time.name)} needs two different dates or whole numbers at least, or else a `step`."
        raise Invalid("too_few_rows" if len(times) < 2 else "irregular_time", detail)
    if not dated:
        size = int(np.gcd.reduce(np.diff(times).astype(np.int64)))
        return Calendar("number", size, int(times[0]) % size)
    times = times[~far_times(times, np.zeros(len(times), int), True)]
    if len(times) <= _MOST_TIMES and np.diff(times).min() * DAY >= 5 * UNITS["minute"] - 1:
        found = find_calendars(times, np.zeros(len(times), int), True, timezone).usual
        ticks, found = found.ticks(times), replace(found, open_steps=())
        exact = found.unit == "month" or np.allclose(found.times(found.ticks(times)), times, 0, 1 / DAY)
        if exact and np.diff(found.ticks(times)).all() and 4 * len(ticks) > np.ptp(ticks):
            # A step of days starts at midnight, whenever its rows are dated.
            is_days = found.unit != "month" and found.step >= DAY
            return replace(found, origin=found.origin // DAY * DAY) if is_days else found
    span = np.ptp(times) * DAY
    size = DAY if span >= WEEK or not (times % 1).any() else UNITS["hour" if span >= DAY / 2 else "minute"]
    return with_local_clock(Calendar("millisecond", size, MONDAY), timezone)


class _Block(NamedTuple):
    """Transactions that have a step and a series."""

    series: Array
    ticks: Array
    columns: list[Array]
    """Inputs, then the time, then the target, with NaN for what is missing."""
    rows: Array | None
    """How many transactions each stands for, if not one."""


class _Survey(NamedTuple):
    """What the first pass finds. Those of a table's partitions add up to the table's."""

    known: Activity
    blank: Activity
    """Of the rows without a target."""
    first: Array
    last: Array
    """Each series' first and last tick."""
    repeats: int
    """How many rows are in the second of an hour that the clock repeats. A step has room for one."""

    def merged(self, other: "_Survey") -> "_Survey":
        known, blank = Activity.merged([self.known, other.known]), Activity.merged([self.blank, other.blank])
        first, last = np.minimum(self.first, other.first), np.maximum(self.last, other.last)
        return _Survey(known, blank, first, last, self.repeats + other.repeats)


class _Reader:
    """A reader of a table's transactions, one partition at a time."""

    def __init__(self, schema: InputSchema, table: Table, grouping: Grouping, bins: Calendar) -> None:
        features = (*schema.inputs, *schema.columns[-2:])
        self.bindings = {f.name: Binding.of(f, table.info.column(f.name), table.info.rows) for f in features}
        self._grouping, self._bins, self._weights = grouping, bins, [ROWS] if table.info.find(ROWS) else []

    def survey(self, partition: Partition) -> _Survey:
        first, last = (np.full(len(self._grouping.groups), end) for end in (2**61, -(2**61)))
        nothing = Activity.of(np.zeros(0, np.int64), np.zeros(0))
        known, blank, repeats = [nothing], [nothing], 0
        for series, ticks, (times, target), _ in self._blocks(partition, -2):
            np.minimum.at(first, series, ticks)
            np.maximum.at(last, series, ticks)
            repeats += int(np.count_nonzero(repeated := self._bins.is_repeat(times)))
            if (gaps := np.isnan(target) & ~repeated).any():
                blank.append(Activity.of(ticks[gaps], times[gaps]))
            known.append(Activity.of(*_where(~(gaps | repeated), ticks, times)))
        return _Survey(Activity.merged(known), Activity.merged(blank), first, last, repeats)

    def blocks(self, since: Array | None, partition: Partition) -> list[_Block]:
        """Without the rows before each series' tick in `since`, or in a repeated hour."""
        blocks = []
        for series, ticks, columns, rows in self._blocks(partition, 0):
            kept = ~self._bins.is_repeat(columns[-2]) & (since is None or ticks >= since[series])
            series, ticks, *columns = _where(kept, series, ticks, *columns)
            blocks.append(_Block(series, ticks, columns, None if rows is None else rows[kept]))
        return blocks

    def _blocks(self, partition: Partition, first_column: int) -> Iterator[_Block]:
        names = [binding.column for binding in self.bindings.values()][first_column:]
        stored, owners = partition.read([*names, *self._weights]), self._grouping.finder(partition)
        time = len(names) - 2
        for start in range(0, partition.rows, _BLOCK_ROWS):
            series, *columns = (values[start : start + _BLOCK_ROWS] for values in (owners, *stored))
            series, *columns = _where((series >= 0) & ~np.isnan(columns[time]), series, *columns)
            columns = [np.where(own < 0, np.nan, own) if own.dtype.kind == "i" else own for own in columns]
            rows = np.maximum(columns.pop(), 1) if self._weights else None
            yield _Block(series, self._bins.containing(columns[time]), columns, rows)


def _where(kept: Array, *columns: Array) -> tuple[Array, ...]:
    return columns if kept.all() else tuple(values[kept] for values in columns)
