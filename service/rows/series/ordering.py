"""Puts a table's rows in time order on their calendars, sets some aside, and refuses times that are on none."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from service.clocks import AS_WRITTEN, clock_named, zones_that_repeat
from service.errors import Invalid, quoted
from service.features.schema import Feature, InputSchema
from service.limits import Limits
from service.model.estimators.series.rows import Aggregation, SeriesRows
from service.model.estimators.series.timeline import Timeline
from service.numerics.arrays import Array
from service.numerics.calendars.by_series import Calendars
from service.numerics.calendars.calendar import DAY, Calendar
from service.numerics.calendars.odd_times import far_times, uneven_spacing
from service.numerics.calendars.spacing import find_calendars
from service.rows.series.filling import complete_steps, open_calendars, steps_between, with_zeros
from service.rows.series.limit import check_cells

_REGULAR = "Set `aggregate` to sum or average the rows of each `step`, or set `time` to a column that numbers them."
_IN_PARTS = 'For a year with a fraction, give its parts, as ["year", "month"], or number the rows in a column.'
_UNEVEN = {
    "twice_monthly": "comes twice a month, and half months are no calendar's steps. Set `aggregate` with the `step` "
    "month, or number the rows in a column, and set `time` to that with a `season` of 24.",
    "4-4-5": "follows periods of 4, 4 and 5 weeks (4-4-5), which differ in length. Number the periods in a column, and "
    "set `time` to that with a `season` of 12.",
}
# A table's series are spaced alike, so a few of them tell.
_MOST_EXAMINED = 20


class RepeatedTime(Invalid):
    """Two rows of a series with one time. Whoever has the table can say what would tell them apart."""

    def __init__(self, detail: str, times: Array) -> None:
        super().__init__("repeated_time", detail)
        self.times = times


@dataclass(frozen=True)
class Layout:
    """What a request says about its steps."""

    season: int | None = None
    step: Calendar | None = None
    window: int | None = None
    time_parts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ordered:
    """A timeline, and which row of the table each of its rows was, counted from 0."""

    timeline: Timeline
    rows: Array
    odd: dict[str, SeriesRows] = field(default_factory=dict)
    """The rows that were set aside, by the cause: `far`, `closed`, `first` or `last`."""
    unused: int = 0
    """How many rows were left out for no fault: those set aside, and those before the window."""

    @staticmethod
    def of(timeline: Timeline, places: Array) -> "Ordered":
        """A step of transactions is no row of the table. It gets a number that the same step has in any fit."""
        if not (aggregation := timeline.aggregation):
            return Ordered(timeline, places)
        kind = zlib.crc32(f"{aggregation.how} {aggregation.bins} {len(timeline.stops)}".encode()) % 2**10 + 1
        steps = (kind << 52) + (timeline.series << 28) + aggregation.bins.containing(timeline.times) % 2**28
        return Ordered(timeline, np.where(places < 0, -1, steps))

    @property
    def new_steps(self) -> int | None:
        """How many steps were made of the table's rows, if those are transactions."""
        return int(np.count_nonzero(self.rows >= 0)) if self.timeline.aggregation else None

    def place(self, row: int) -> str:
        timeline = self.timeline
        if timeline.aggregation:
            return f"The step {timeline.written([row])[0]}"
        return f"Data row {self.rows[row] + 1}"


def in_order(time: Feature, rows: SeriesRows) -> SeriesRows:
    """The rows that have a time and a series, by series and then time."""
    rows, name, clock = rows[~np.isnan(rows.times) & (rows.series >= 0)], quoted(time.name), time.clock
    if time.type == "number" and (odd := (rows.times % 1 != 0) | (np.abs(rows.times) > 2**53)).any():
        row = odd.argmax()
        detail = f"Data row {rows.places[row] + 1}: {name} is {rows.times[row]:.15g}"
        raise Invalid("irregular_time", f"{detail}, and `time` takes dates or whole numbers. {_IN_PARTS}")
    repeats = _repeats(rows := rows.in_order())
    if clock and repeats.any():
        local = clock.local(rows.times[repeats])
        if len(clock.changes[0]):
            # Of two rows in the hour that the clock repeats, the later in the table is of its second time.
            columns = rows.columns.copy()
            columns[-2, repeats] = clock.instants(local, second_time=True)
            rows = replace(rows, columns=columns).in_order()
        elif (clock.name == AS_WRITTEN or clock.fixed_offset is not None) and zones_that_repeat(local, each=False):
            rows = rows[~repeats | np.append(False, repeats[:-1]) | np.append(repeats[1:], False)]
        repeats = _repeats(rows)
    if repeats.any():
        first, second = rows.places[repeats.argmax() - 1 :][:2] + 1
        shown = _shown(time, rows.times[repeats.argmax()])
        detail = f"Data rows {first} and {second} both have {name} {shown}. A series has one row for each time."
        raise RepeatedTime(detail, rows.times[repeats])
    return rows


def arrange(schema: InputSchema, rows: SeriesRows, count: int, layout: Layout) -> Ordered:
    """The timeline of so many series. Each runs from its first row with a target to its last, if it has any."""
    time = schema.columns[-2]
    every, dated, clock = rows, time.type == "datetime", clock_named(time.timezone or "UTC")
    rows = in_order(time, rows)
    if not (present := np.bincount(rows.series, minlength=count)).all():
        row = np.isin(every.series, np.flatnonzero(present == 0)).argmax()
        detail = (
            f"Data row {every.places[row] + 1}: {quoted(time.name)} is missing, as in every other row of its series."
        )
        raise Invalid("missing_value", detail)
    far = np.zeros(len(rows), bool)
    far[rows.has_target] = far_times(rows.times[rows.has_target], rows.series[rows.has_target], dated)
    telling = rows[_spans(rows, ~far & ~clock.is_repeat(rows.times), count)]
    gaps = np.diff(telling.times)[np.diff(telling.series) == 0]
    if not len(gaps):
        raise Invalid("too_few_rows", "No series has two rows with a time and a target, so there is no step to find.")
    if dated and gaps.min() * DAY < 0.9:
        raise Invalid("irregular_time", f"Some rows are less than a millisecond apart. {_REGULAR}")
    calendars = find_calendars(telling.times, telling.series, dated, time.timezone, layout.step)
    _refuse_uneven(time, telling, calendars)
    closed = calendars.is_closed(rows.times, rows.series) & rows.has_target & ~far
    ordered = _ordered(schema, rows, calendars, layout, {"far": far, "closed": closed}, None)
    check_on_calendar(time, ordered)
    return ordered


def arrange_steps(
    schema: InputSchema, rows: SeriesRows, count: int, layout: Layout, aggregation: Aggregation, limits: Limits
) -> Ordered:
    """The timeline of steps that were made of transactions, with their zeros and without an incomplete end."""
    rows, bins = rows.in_order(), aggregation.bins
    ticks, sound = bins.containing(rows.times), aggregation.sound
    first, last = complete_steps(aggregation, sound)
    far = ((ticks < sound.ticks[0]) | (ticks > sound.ticks[-1])) & rows.has_target
    known = rows.has_target & ~far
    calendars = open_calendars(rows[known], count, bins)
    whole = known & (ticks >= first) & (ticks <= last)
    odd = {
        "far": far,
        "first": known & (ticks < first),
        "last": known & (ticks > last),
        "closed": whole & calendars.is_closed(rows.times, rows.series),
    }
    if aggregation.fills:
        aside, until = np.logical_or.reduce(list(odd.values())), bins.times(np.array([last + 1]))[0]
        starts, stops = steps_between(calendars, rows.earliest(count, known & ~aside), until)
        starts = np.maximum(starts, stops - layout.window) if layout.window else starts
        check_cells(int((stops - starts).sum()), len(rows.columns), limits)
        kept = with_zeros(rows[~aside], calendars, starts, stops)
        odd = {cause: np.append(np.zeros(len(kept), bool), marked[aside]) for cause, marked in odd.items()}
        rows = kept + rows[aside]
    return _ordered(schema, rows, calendars, layout, odd, aggregation)


def check_on_calendar(time: Feature, ordered: Ordered) -> None:
    timeline = ordered.timeline
    times, series = timeline.times, timeline.series
    shares_step = np.append(False, (np.diff(timeline.ticks) == 0) & (np.diff(series) == 0))
    if (off := timeline.calendars.each(Calendar.is_off, times, series) | shares_step).any():
        row = int(off.argmax())
        raise Invalid(
            "irregular_time",
            f"{ordered.place(row)}: {quoted(time.name)} is {_shown(time, times[row])}, which is not a step of its "
            f"own where the other rows come every {timeline.calendars[series[row]].name}. {_REGULAR}",
        )


def _shown(time: Feature, value: float) -> str:
    return str(int(value) if time.type == "number" else time.show(value))


def _repeats(rows: SeriesRows) -> Array:
    """Which rows have the time and the series of the one before."""
    return np.append(False, (np.diff(rows.times) == 0) & (np.diff(rows.series) == 0))[: len(rows)]


def _spans(rows: SeriesRows, among: Array, count: int) -> Array:
    """Which of those rows lie from their series' first target to its last. A series without any keeps its first row."""
    first, last = rows.earliest(count, among & rows.has_target), rows.latest(count, among & rows.has_target)
    within = among & (rows.times >= first[rows.series]) & (rows.times <= last[rows.series])
    if (lacking := np.isinf(first)).any():
        within |= rows.times == np.where(lacking, rows.earliest(count), np.nan)[rows.series]
    return np.asarray(within)


def _ordered(
    schema: InputSchema,
    rows: SeriesRows,
    calendars: Calendars,
    layout: Layout,
    odd: dict[str, Array],
    aggregation: Aggregation | None,
) -> Ordered:
    """The timeline of the rows that are not `odd`. Those, and the planned ones at the ends, go beside it."""
    count = len(calendars.chosen)
    aside = np.logical_or.reduce([calendars.is_repeat(rows.times, rows.series), *odd.values()])
    within = _spans(rows, ~aside, count)
    aside |= ~rows.has_target & (rows.times > rows.latest(count, within)[rows.series])
    old = np.zeros(len(rows), bool)
    if layout.window:
        last = calendars.ticks(rows.latest(count, within), np.arange(count))
        old = calendars.ticks(rows.times, rows.series) <= last[rows.series] - layout.window
    kept = rows[within & ~old]
    if (hidden := aside[within & ~old]).any():
        # A series whose every row is odd still needs a row, which then has no target.
        kept = replace(kept, columns=kept.columns.copy(), counts=np.where(hidden, 0, kept.counts))
        kept.columns[-1, hidden] = np.nan
        ticks = calendars.ticks(kept.times[hidden], kept.series[hidden])
        kept.columns[-2, hidden] = calendars.times(ticks, kept.series[hidden])
    kept, beside = kept.in_order(), rows[aside & ~old]
    timeline = Timeline(
        calendars,
        layout.season,
        tuple(feature.name for feature in schema.columns),
        kept.columns,
        np.bincount(kept.series).cumsum(),
        SeriesRows.kept(beside.columns, beside.series, beside.counts).in_order(),
        aggregation,
        kept.counts if aggregation else None,
        layout.time_parts,
    )
    odd_rows = {cause: rows[marked & ~old] for cause, marked in odd.items() if (marked & ~old).any()}
    return replace(Ordered.of(timeline, kept.places), odd=odd_rows, unused=int((aside | old).sum()))


def _refuse_uneven(time: Feature, rows: SeriesRows, calendars: Calendars) -> None:
    likely = [
        c.step == 1 if c.unit == "month" else c.unit != "number" and 7 * DAY <= c.step <= 35 * DAY
        for c in calendars.distinct
    ]
    for series in np.flatnonzero(np.array(likely)[calendars.chosen])[:_MOST_EXAMINED]:
        times = rows.times[slice(*np.searchsorted(rows.series, [series, series + 1]))]
        if spacing := uneven_spacing(calendars[series].clock.local(times)):
            raise Invalid("irregular_time", f"{quoted(time.name)} {_UNEVEN[spacing]}")
